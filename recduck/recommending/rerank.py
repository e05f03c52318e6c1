"""Boosts, group limits and variety, which reorder a list before it is cut. See sql/recommending/rerank.sql."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

lazy import numpy as np

from recduck.errors import UsageError
from recduck.models.alike import Alike
from recduck.recommending.expressions import build_item_query
from recduck.runtime.quoting import quote_text_list
from recduck.store.cache import Source, cached
from recduck.store.ids import parse_pairs
from recduck.store.snapshot import Snapshot
lazy from recduck.engine.csr import CsrMatrix
lazy from recduck.engine.ranker import Ranker
lazy from recduck.engine.rerank import Reranker

type MaxPer = Mapping[str, int | str] | str | Iterable[str] | None

_GENRE_COLUMN_NAMES = ("genres", "category", "categories")  # a load stores such a column as the genres


class RerankOptions(NamedTuple):
    max_per: tuple[str, ...] = ()  # each is COLUMN=N
    variety: float = 0
    boost: str | None = None

    @property
    def is_greedy(self) -> bool:
        """Whether an item's rank depends on the items above it."""
        return bool(self.max_per or self.variety)

    def build_boost_sql(self, snapshot: Snapshot, candidate_sql: str) -> str:
        """Return a query for (item_no, item_id, factor). Only the candidates need a valid factor."""
        requirement = "--boost must be a SQL expression for a number above 0"
        columns = "item_id, ({}) * 1::double as raw_factor"
        query = build_item_query(snapshot.session, columns, "true", self.boost or "1", requirement)
        return f"""select item_no, item_id, recduck_validate_boost(item_id, raw_factor) as factor
            from ({query}) join ({candidate_sql}) using (item_id)"""

    def build_max_per_sql(self, snapshot: Snapshot) -> str:
        """Return `max_per` as a SQL list, with its column names validated."""
        known_columns, rules = _list_group_columns(snapshot), []
        for column, _, limit in (rule.rpartition("=") for rule in self.max_per):
            name = column.strip().lower()
            name = "genre" if name in _GENRE_COLUMN_NAMES and name not in known_columns else name
            if name not in known_columns:
                listed = ", ".join(known_columns) or "its columns"
                raise UsageError(f"no item has a '{column}'; give --max-per one of {listed}")
            rules.append(f"{name}={limit}")
        return quote_text_list(rules)

    def build_sql(self, snapshot: Snapshot, full_list_sql: str, n: int | None) -> str:
        """Return a query for the first `n` rows of `full_list_sql`, reranked. It reads the CTE `recduck_candidates`."""
        tables, source = [f"recduck_full_list as ({full_list_sql})"], "recduck_full_list"
        if self.boost:
            tables.append(f"recduck_factors as ({self.build_boost_sql(snapshot, 'from recduck_candidates')})")
            tables.append("recduck_boosted_list as (from recduck_apply_boost('recduck_full_list', 'recduck_factors'))")
            source = "recduck_boosted_list"
        if self.is_greedy:
            self._validate_variety(snapshot)
            source = f"recduck_rerank('{source}', {n}, {self.build_max_per_sql(snapshot)}, {self.variety!r}::double)"
        return f"with {', '.join(tables)} from {source} where rank <= {n or 'rank'}"

    def apply(self, snapshot: Snapshot, ranker: Ranker, candidate_sql: str) -> Ranker:
        """The engine's form of `build_sql`."""
        if self.boost:
            query = f"select item_no, factor from ({self.build_boost_sql(snapshot, candidate_sql)})"
            ranker = ranker.apply_boost(snapshot.fetch_item_values(query))
        return replace(ranker, reranker=self._build_reranker(snapshot, ranker)) if self.is_greedy else ranker

    def _validate_variety(self, snapshot: Snapshot) -> None:
        if self.variety:
            Alike().validate_data(snapshot)

    def _build_reranker(self, snapshot: Snapshot, ranker: Ranker) -> Reranker:
        self._validate_variety(snapshot)
        numbers, groups, limits = snapshot.fetch_arrays(f"""
            select item_no, dense_rank() over (order by name, value) - 1, max_count
            from recduck_group_limits({self.build_max_per_sql(snapshot)}) join recduck_stored_catalog using (item_id)
        """)
        group_limits = np.zeros(groups.max(initial=0) + 1, np.int64)
        group_limits[groups] = limits
        shape = snapshot.item_count, len(group_limits)
        item_groups = CsrMatrix.from_coordinates(snapshot.item_map.get_indexes(numbers), groups, shape)
        term_vectors = snapshot.term_vectors if self.variety else CsrMatrix.create_empty(0, 0)
        return Reranker(item_groups, group_limits, term_vectors, self.variety, ranker.mask.is_fallback)


@cached(Source.CATALOG, prefetch=False)
def _list_group_columns(snapshot: Snapshot) -> list[str]:
    return [name for (name,) in snapshot.fetch_rows("select distinct name from recduck_item_values order by 1")]


def parse_rerank_options(max_per: MaxPer, variety: float, boost: str | None) -> RerankOptions | None:
    """Return None if the list needs no reranking."""
    if max_per is None and variety == 0 and boost is None:
        return None
    rules = parse_pairs(max_per)
    for rule in rules:
        column, _, limit = rule.rpartition("=")
        if not (column and limit.strip().isascii() and limit.strip().isdigit() and 0 < int(limit) < 10**9):
            raise UsageError(f"cannot read '{rule}'; give a column and a whole number from 1, as in --max-per genre=2")
    if not (hasattr(variety, "__float__") and 0 <= variety <= 1):
        raise UsageError(f"--variety must be a number from 0 to 1, not {variety!r}")
    if not isinstance(boost, str | None):
        raise UsageError("--boost must be SQL text, such as 'case when price < 5 then 2 else 1 end'")
    return RerankOptions(rules, float(variety), boost) if rules or variety or boost else None
