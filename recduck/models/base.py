"""The interface of a model: its options, its SQL, and its scorer for the engine.

A model reads a `Dataset` and a `History`, and knows no cache, session or backend. NumPy and the engine are imported
lazily, so that a request which SQL answers starts quickly.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar, Literal

lazy from numpy import ndarray as Array

from recduck.errors import RecduckError
from recduck.rows import Reason
from recduck.store.sql_files import read_sql_file
lazy from recduck.engine.csr import CsrMatrix
lazy from recduck.engine.top_k import TopKProduct
lazy from recduck.models.spec import Spec
lazy from recduck.store.dataset import Dataset
lazy from recduck.store.history import History

type Task = Literal["rank", "predict"]
type OptionValue = float | str
MIN_POSITIVE = 1e-300  # the lower bound of an option that must be above 0


@dataclass(frozen=True)
class Option:
    default: OptionValue
    low: float = 0
    high: float = 1e15
    is_integer: bool = False
    choices: tuple[str, ...] = ()
    is_serving: bool = False  # it applies to each request, and does not affect the weights
    needs_times: bool = False  # when its value is above 0

    @property
    def description(self) -> str:
        """The allowed values, for error messages."""
        if self.choices:
            return " or ".join(self.choices)
        lower_bound = "above 0" if self.low == MIN_POSITIVE else f"from {self.low:g}"
        return f"a {'whole ' * self.is_integer}number {lower_bound}" + (f" to {self.high:g}" * (self.high < 1e15))

    def parse_value(self, value: OptionValue) -> OptionValue | None:
        """Return None if `value` is not allowed."""
        if self.choices:
            return value if value in self.choices else None
        try:
            number = float(value)
        except ValueError:
            number = math.nan
        return abs(number) if self.low <= number <= self.high and (number.is_integer() or not self.is_integer) else None


def create_count_option(default: int) -> Option:
    return Option(default, low=1, is_integer=True)


class Model:
    name: ClassVar[str]
    summary: ClassVar[str]
    task: ClassVar[Task]
    options: ClassVar[Mapping[str, Option]] = {}
    sql_files: ClassVar[tuple[str, ...]] = ()  # in sql/models
    needs_genres: ClassVar[bool] = False
    has_coefficients: ClassVar[bool] = False  # which `fit` learns on validation folds

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            MODELS[cls.task][cls.name] = cls()

    @property
    def all_options(self) -> Mapping[str, Option]:
        return self.options

    def read_sql(self) -> list[str]:
        """Return the scripts that create the model's views and macros."""
        return [read_sql_file(f"models/{name}") for name in self.sql_files]

    def get_macro_name(self, suffix: str = "") -> str:
        return f"recduck_{self.name.replace('-', '_')}{suffix}"

    def reads_other_users(self, spec: Spec) -> bool:
        """Whether a request needs other users' events, beyond the fitted weights and each item's counts."""
        return True

    def validate_data(self, dataset: Dataset) -> None:
        """Raise if the model cannot run on `dataset`."""
        if self.needs_genres and not dataset.has_genres:
            raise RecduckError(
                f"{self.name} needs genres, and this data has none; add them with `recduck load --items FILE`"
            )

    def describe_coefficients(self, spec: Spec) -> list[str]:
        """Return notes on what the model has learned."""
        return []


MODELS: dict[Task, dict[str, Model]] = {"rank": {}, "predict": {}}


class Scorer:
    """A model in the engine's form: scores = query vectors @ `feature_weights`.

    A feature is whatever connects a query to items: one of its own items, a similar user, a term or a genre set.
    """

    feature_weights: CsrMatrix  # a row for each feature, and a column for each item
    entries_per_query: int = 0  # of a query vector, or 0 if that is about the length of the history
    bytes_per_pair: int = 0  # that query vectors need for each pair of a history, beyond the history itself

    @property
    def nbytes(self) -> int:
        return self.feature_weights.nbytes

    def build_query_vectors(self, history: History) -> CsrMatrix:
        """Return a matrix with a row for each query of `history`, and a column for each feature."""
        raise NotImplementedError

    def estimate_operations(self, user_indexes: Array) -> Array | None:
        """Return the cost of each user's query vector for progress reports, or None if the costs are about equal."""
        return None


class RankingModel(Model):
    """A model that has a macro `recduck_<name>_contributions`, as in sql/models/common.sql, needs nothing else.

    The `build_*_sql` methods take the spec as a SQL expression, and return a query on the CTEs `recduck_queries`,
    `recduck_query_history` and `recduck_seed_item`. They return None if the model has no such query.
    """

    task = "rank"
    is_personalized: ClassVar[bool] = True  # otherwise every query gets the same scores
    is_general: ClassVar[bool] = True  # otherwise it serves one kind of list, and may score few items
    has_weights: ClassVar[bool] = False  # `fit` stores them; see `ItemModel`
    reads_content: ClassVar[bool] = False  # so it can score an item that has no events

    @property
    def all_options(self) -> Mapping[str, Option]:
        return {**self.options, "freshness": Option(0, high=10, is_serving=True, needs_times=True)}

    def uses_fallback(self, spec: Spec) -> bool:
        """Whether the fallback model may complete a short list."""
        return True

    def predicts_reorders(self, spec: Spec) -> bool:
        """Whether the fitted model has learned to rank a user's own items, for --again."""
        return False

    def build_score_sql(self, spec_sql: str) -> str | None:
        arguments = f"'recduck_queries', 'recduck_query_history', {spec_sql}"
        return f"from {self.get_macro_name('_contributions')}({arguments})"

    def build_item_neighbor_sql(self, spec_sql: str) -> str | None:
        """See sql/recommending/similar.sql."""
        return None

    def build_user_neighbor_sql(self, spec_sql: str) -> str | None:
        """See `recduck_user_neighbors`."""
        return None

    @contextmanager
    def open_score_query(self, spec: Spec, history: History) -> Iterator[str]:
        """Yield a query for the contributions of a single query. A model can compute them in Python first."""
        query = self.build_score_sql(spec.sql)
        assert query is not None
        yield query

    def explain_score(self, spec: Spec, history: History, item_no: int, score: float) -> list[Reason]:
        """Return the parts of `score`, for a model whose `open_score_query` yields only totals."""
        return []

    def build_scorer(self, dataset: Dataset, spec: Spec) -> Scorer:
        return SqlScorer(self, spec, dataset.item_count)

    def build_neighbor_product(self, dataset: Dataset, spec: Spec, item_indexes: Array) -> TopKProduct | None:
        """Return the engine's form of `build_item_neighbor_sql`, with a row for each of `item_indexes`, or None."""
        return None


class SqlScorer(Scorer):
    """Each item is its own feature, and the model's SQL computes the query vectors."""

    def __init__(self, model: RankingModel, spec: Spec, item_count: int) -> None:
        self.feature_weights = CsrMatrix.create_identity(item_count)
        self._score_sql = model.build_score_sql(spec.sql) if model.is_personalized else None
        self.entries_per_query = item_count * model.is_personalized

    def build_query_vectors(self, history: History) -> CsrMatrix:
        if self._score_sql is None:  # the scores are equal for every query, so they are in the fallback order
            return CsrMatrix.create_empty(history.query_count, self.feature_weights.row_count)
        return history.fetch_item_matrix(f"({self._score_sql})", "contribution")


class RatingModel(Model):
    """Predicts ratings, by default with a macro `recduck_<name>` as in sql/models/baseline.sql."""

    task = "predict"
    # The id whose neighbors the macro finds; long jobs are partitioned by it. None for a model without a macro.
    neighbor_column: ClassVar[Literal["user_id", "item_id"] | None] = "user_id"

    @contextmanager
    def open_prediction_query(self, dataset: Dataset, spec: Spec, pairs: str) -> Iterator[str | None]:
        """For a model without a macro, yield a query for (user_id, item_id, rating) on the table `pairs`."""
        yield None
