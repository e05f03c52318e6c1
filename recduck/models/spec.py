"""A model with its options, such as `user-iif:k=40`. Only this module decides what a model name means."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

from recduck.errors import RecduckError, UsageError
from recduck.models.base import MODELS, Model, OptionValue, RankingModel, RatingModel, Task
from recduck.runtime.quoting import quote_literal
lazy from recduck.store.dataset import Dataset

DEFAULT_MODEL = "blend"  # the one that `fit` trains

# What `auto` means where the fitted model does not apply.
UNFITTED_MODEL = "user-iif"
BASKET_MODEL = "item-cf:k=100,shrink=10,min_likes=1"  # the nearest users of a short basket have few other items
NEW_ITEM_MODEL = "alike"
TRAIT_MODEL = "fuzzy"  # for a stored user who has traits and no events
REORDER_MODEL = "reorder"
COLD_START_MODEL = "peers"  # for traits that come with the request
ANONYMOUS_ORDER_MODEL = "bought-together:min_orders=1"  # where almost no order has a user
RATING_MODEL = "item-knn"


@dataclass(frozen=True)
class Spec:
    model: Model
    options: Mapping[str, OptionValue]
    fitted: Spec | None = None  # the database's fitted spec, if it is of the same model
    coefficients: Mapping[str, float] = field(default_factory=dict)  # what `fit` has learned, beyond the options
    source_text: str = field(default="auto", compare=False)  # what it was parsed from, to parse again after a fit

    def __hash__(self) -> int:
        return hash(self.canonical_text)

    def __str__(self) -> str:
        return self.format_label()

    def __getitem__(self, option: str) -> float:
        return float(self.options[option])

    @property
    def name(self) -> str:
        return self.model.name

    @cached_property
    def ranking_model(self) -> RankingModel:
        assert isinstance(self.model, RankingModel)
        return self.model

    @property
    def rating_model(self) -> RatingModel:
        assert isinstance(self.model, RatingModel)
        return self.model

    @cached_property
    def canonical_text(self) -> str:
        """Every option and coefficient. This form is stored, so that a new default changes no fitted model."""
        return _format_spec(self.name, self.options) + self._coefficient_text

    @property
    def _coefficient_text(self) -> str:
        return _format_spec("", self.coefficients).replace(":", ";")

    @property
    def sql(self) -> str:
        return quote_literal(_format_spec(self.name, self.options))

    @property
    def training_options(self) -> dict[str, OptionValue]:
        """The options that the weights depend on."""
        return {name: value for name, value in self.options.items() if not self.model.all_options[name].is_serving}

    @property
    def needs_times(self) -> bool:
        return any(option.needs_times and self.options[name] for name, option in self.model.all_options.items())

    @property
    def needs_training(self) -> bool:
        return self.model.has_coefficients and not self.coefficients

    @cached_property
    def uses_stored_counts(self) -> bool:
        """Whether ties and fallback items use the counts of the last load or fit, which are faster to read."""
        return self.fitted is not None and self.ranking_model.has_weights

    @cached_property
    def is_stored(self) -> bool:
        """Whether the database holds its weights."""
        return self.fitted is not None and self.uses_stored_counts and self.has_same_weights(self.fitted)

    def has_same_weights(self, other: Spec) -> bool:
        return (self.training_options, self.coefficients) == (other.training_options, other.coefficients)

    def format_label(self, *required_options: str) -> str:
        """Return the shortest text that means this spec, apart from its coefficients, and has `required_options`."""
        all_options = self.model.all_options
        shown = {
            name: value
            for name, value in self.options.items()
            if value != all_options[name].default or name in required_options
        }
        if not shown and self.fitted:  # the bare name would mean the fitted model
            shown = {name: value for name, value in self.options.items() if value != self.fitted.options[name]}
        return _format_spec(self.name, shown)

    def format_with_coefficients(self, fitted: str | None) -> str:
        """Return the shortest text that means this spec in a database whose fitted model is `fitted`."""
        return str(self.bind_fitted(fitted)) + self._coefficient_text

    def with_options(self, **changes: OptionValue) -> Spec:
        options = dict(self.options)
        for name, raw_value in changes.items():
            if (option := self.model.all_options.get(name)) is None:
                raise UsageError(f"{self.name} has no option '{name}'; it takes {', '.join(options) or 'none'}")
            if (value := option.parse_value(raw_value)) is None:
                example = f"{self.name}:{name}={option.default}"
                raise UsageError(f"{name} must be {option.description}, not '{raw_value}'; write it as {example}")
            options[name] = value
        return replace(self, options=options)

    def bind_fitted(self, fitted: str | None) -> Spec:
        """Return the same model and options, for a database whose fitted model is `fitted`."""
        return replace(self, fitted=parse_spec(self.name, fitted=fitted).fitted if fitted else None)

    def validate_data(self, dataset: Dataset) -> Spec:
        """Raise if the spec cannot run on `dataset`, and otherwise return it."""
        if self.needs_times and dataset.settings.newest_at is None:
            raise RecduckError(
                f"{self} needs times, and this data has none; load a time column, or choose another model"
            )
        if self.model.reads_other_users(self):
            dataset.settings.require_events(f"that {self} reads")
        self.model.validate_data(dataset)
        return self


def is_auto(text: str) -> bool:
    return _normalize_spec(text) == "auto"


def parse_spec(text: str, task: Task = "rank", fitted: str | None = None) -> Spec:
    """`fitted` is the database's fitted model. Both `auto` and that model's bare name mean it."""
    return _parse_spec(str(text), task, fitted)


@lru_cache(maxsize=256)  # cache keys hold specs, and identical objects compare fastest
def _parse_spec(source_text: str, task: Task, fitted: str | None) -> Spec:
    text = source_text
    if is_auto(text):
        text = RATING_MODEL if task == "predict" else fitted or UNFITTED_MODEL
    model_text, _, coefficient_text = _normalize_spec(text).partition(";")
    name, _, option_text = model_text.partition(":")
    if (model := MODELS[task].get(name)) is None:
        kind = "ranking" if task == "rank" else "prediction"
        raise UsageError(f"unknown {kind} model '{name}'; choose from auto, {', '.join(MODELS[task])}")
    assignments = [part.partition("=")[::2] for part in option_text.split(",") if part]
    if len(dict(assignments)) < len(assignments):
        raise UsageError(f"'{text}' gives an option twice; keep one")
    stored = parse_spec(fitted) if fitted and task == "rank" and re.split("[:;]", fitted)[0] == name else None
    options: Mapping[str, OptionValue] = {key: option.default for key, option in model.all_options.items()}
    coefficients = stored.coefficients if stored else {}
    if coefficient_text:
        coefficients = _parse_coefficients(model, coefficient_text)
    elif stored and not assignments:
        options = stored.options
    return Spec(model, options, stored, coefficients, source_text).with_options(**dict(assignments))


def choose_basket_model(fitted: str | None) -> str:
    """Return what `auto` means for a basket. The result `auto` is the fitted model."""
    spec = parse_spec("auto", fitted=fitted)
    return "auto" if spec.ranking_model.is_personalized and not spec.model.reads_other_users(spec) else BASKET_MODEL


def choose_reorder_model(fitted: str | None) -> str:
    """Return what `auto` means for --again. The result `auto` is the fitted model."""
    spec = parse_spec("auto", fitted=fitted)
    return "auto" if spec.ranking_model.predicts_reorders(spec) else REORDER_MODEL


def describe_models() -> list[tuple[str, str, str, str]]:
    """Return each model's task, name, default options and summary."""
    return [
        (task, name, parse_spec(name, task).canonical_text.partition(":")[2].replace(",", ", "), model.summary)
        for task, models in MODELS.items()
        for name, model in models.items()
    ]


def _parse_coefficients(model: Model, text: str) -> dict[str, float]:
    try:
        coefficients = {name: float(value) for name, value in (part.split("=") for part in text.split(","))}
    except ValueError:
        coefficients = {}
    if not (model.has_coefficients and coefficients and math.isfinite(sum(coefficients.values()))):
        raise UsageError(f"cannot read ';{text}' after {model.name}; options follow a colon, as in ease:l2=50,k=100")
    return coefficients


def _normalize_spec(text: str) -> str:
    return str(text).strip().lower().replace(" ", "")


def _format_spec(name: str, values: Mapping[str, OptionValue]) -> str:
    assignments = ",".join(f"{key}={str(value).removesuffix('.0')}" for key, value in values.items())
    return f"{name}:{assignments}" if assignments else name
