"""Fit and recommend from events in a Spark DataFrame. See docs/spark.md.

Events are partitioned by user. A task stores its partition in an ordinary recduck database, and runs recduck's SQL and
engine on it. The driver holds only data whose size depends on the catalog.
"""

from importlib.util import find_spec

for _package in ("pyspark", "pyarrow", "pandas"):
    if find_spec(_package) is None:
        raise ImportError(f"recduck.spark needs {_package}; install the extra recduck[spark]", name=_package)

from recduck.spark.recommend import recommend_all  # noqa: E402
from recduck.spark.runtime import session  # noqa: E402
from recduck.spark.training import fit  # noqa: E402

__all__ = ["fit", "recommend_all", "session"]
