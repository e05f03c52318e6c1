"""One module per model. A model class that has a `name` adds itself to `base.MODELS`, which every interface reads."""

from importlib import import_module
from pkgutil import iter_modules

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
