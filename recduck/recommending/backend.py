"""The interface of the two backends, and the one function that selects between them.

SQL needs no start-up, and reads only the rows of one request. The engine is about a thousand times faster per request,
but must first import numba and load the model and all histories into arrays.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from recduck.models.spec import Spec
from recduck.recommending.filters import NO_FILTERS, Filters
from recduck.recommending.query import Query
from recduck.rows import Reason
from recduck.store.cache import Source, cached
from recduck.store.snapshot import Snapshot
lazy from recduck.recommending.engine_backend import EngineBackend
lazy from recduck.recommending.sql_backend import SqlBackend

type Rows = Iterable[tuple[object, ...]]
type Operation = Literal["list", "explain", "similar_items", "similar_users", "audience", "search"]

SQL_REQUEST_COUNT = 2  # a handle's first requests for a model go to SQL, so that a single command starts quickly
_MAX_ENGINE_LIST_LENGTH = 1000  # SQL sorts a longer list faster
_MAX_SQL_RERANK_LENGTH = 50  # each reranked item is one step of a recursive query
_MAX_SQL_AUDIENCE_PAIRS = 1_000_000  # SQL scores every history
_ANONYMOUS = Query()


class Explanation(NamedTuple):
    item_name: str
    reasons: list[Reason]
    rank: int | None  # None if the item is not in the list
    is_fallback: bool


class Backend(Protocol):
    """Each method returns rows of the type in `recduck.rows` that it names. Tests hold the two backends equal."""

    def recommend(self, spec: Spec, query: Query, n: int | None, filters: Filters) -> Rows:
        """`Recommendation`. With `n=None`, every candidate."""

    def explain_score(self, spec: Spec, query: Query, item_no: int, filters: Filters) -> Explanation:
        """`filters` has neither `rerank` nor `again`."""

    def find_bought_together(self, spec: Spec, cart: Query, n: int, filters: Filters) -> Rows:
        """`Companion`."""

    def find_similar_items(self, specs: tuple[Spec, ...], item_no: int, n: int, filters: Filters) -> Rows:
        """`SimilarItem`, from the first of `specs` that has a neighbor for the item."""

    def find_similar_users(self, spec: Spec, query: Query, n: int) -> Rows:
        """`SimilarUser`."""

    def find_audience(self, spec: Spec, item_no: int, n: int, include_seen: bool) -> Rows:
        """`Prospect`."""

    def search_items(self, words: list[str], n: int) -> Rows:
        """`FoundItem`."""


def select_backend(
    snapshot: Snapshot,
    operation: Operation,
    spec: Spec | None,
    n: int | None = 1,
    query: Query = _ANONYMOUS,
    filters: Filters = NO_FILTERS,
) -> Backend:
    """`spec` is None for `search`."""
    if spec and not _is_supported_by_engine(operation, spec):
        return SqlBackend(snapshot)
    usage = _get_usage(snapshot, spec)
    is_warm = snapshot.is_live or usage.sql_request_count >= SQL_REQUEST_COUNT
    if is_warm and n is not None and n <= _MAX_ENGINE_LIST_LENGTH and _fits_in_memory(snapshot):
        return EngineBackend(snapshot)
    if spec and not _is_supported_by_sql(operation, spec, n, filters):
        return EngineBackend(snapshot)
    sql_backend = SqlBackend(snapshot)  # this raises without the connection, so a repeated request counts once
    usage.sql_request_count += 1
    return EngineBackend(snapshot) if spec and _is_slow_in_sql(snapshot, operation, spec, query) else sql_backend


@dataclass
class _Usage:
    sql_request_count: int = 0


def _get_usage_sources(snapshot: Snapshot, spec: Spec | None) -> Source:
    """A write restarts the count if the engine would have to compute the model again."""
    return Source.ALL_DATA if spec and spec.ranking_model.is_general and not spec.is_stored else Source.STORED


@cached(_get_usage_sources)
def _get_usage(snapshot: Snapshot, spec: Spec | None) -> _Usage:
    return _Usage()


@cached(Source.STORED | Source.WEIGHTS)
def _fits_in_memory(snapshot: Snapshot) -> bool:
    required_bytes = snapshot.fetch_value("""
        select (select coalesce(sum(10 * items + 130), 0) from recduck_user_codes)
            + (select 400 * count(*) from recduck_item_codes)
            + (select 12 * count(*) + 76 * count(overall) from recduck_weights)
    """)
    return bool(required_bytes <= snapshot.limits.array_bytes)


def _is_supported_by_engine(operation: Operation, spec: Spec) -> bool:
    if operation == "similar_items":  # an unfitted item-cf is not cut to k neighbors here, so it has no weights
        return spec.is_stored or spec.ranking_model.build_item_neighbor_sql(spec.sql) is None
    return operation != "explain" or spec.ranking_model.has_weights


def _is_supported_by_sql(operation: Operation, spec: Spec, n: int | None, filters: Filters) -> bool:
    is_long_rerank = filters.rerank and filters.rerank.is_greedy and (n is None or n > _MAX_SQL_RERANK_LENGTH)
    if operation == "list" and is_long_rerank:
        return False
    model = spec.ranking_model
    return spec.is_stored or (
        operation != "audience" and (not model.has_weights or bool(model.build_score_sql(spec.sql)))
    )


def _is_slow_in_sql(snapshot: Snapshot, operation: Operation, spec: Spec, query: Query) -> bool:
    """Whether this one request would take SQL longer than it takes the engine to start."""
    if operation == "audience":
        return snapshot.fetch_value("select coalesce(sum(items), 0) from recduck_user_codes") > _MAX_SQL_AUDIENCE_PAIRS
    if spec.is_stored or not spec.ranking_model.has_weights:
        return False
    return snapshot.fetch_value(
        f"with {query.build_tables_sql()} from recduck_is_expensive_history('recduck_query_history')"
    )
