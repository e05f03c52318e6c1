"""The backend that runs each request as a query on the macros of sql/. It imports neither NumPy nor numba."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from recduck.models.macros import FITTED_NEIGHBOR_SQL, build_fitted_score_sql
from recduck.models.spec import Spec
from recduck.recommending.backend import Backend, Explanation, Rows
from recduck.recommending.filters import Filters, get_catalog_view
from recduck.recommending.query import Query, QueryHistory
from recduck.rows import Reason
from recduck.store.snapshot import Snapshot

_STORED_VIEWS = """
    recduck_pairs as not materialized (from recduck_stored_pairs),
    recduck_seen_pairs as not materialized (from recduck_stored_seen_pairs),
    recduck_catalog as not materialized (from recduck_stored_catalog),
    recduck_user_sizes as not materialized (from recduck_user_codes),
    recduck_item_sizes as not materialized (from recduck_item_codes where users > 0),
"""


def build_with_clause(snapshot: Snapshot, query: Query) -> str:
    """Return a `with` clause for the CTEs of `query`.

    While `incoming` is empty, it also shadows the views that merge that table in, because they are slow to plan.
    """
    return f"with {'' if snapshot.has_incoming_rows else _STORED_VIEWS} {query.build_tables_sql()}"


class SqlBackend(Backend):
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._session = snapshot, snapshot.session

    def recommend(self, spec: Spec, query: Query, n: int | None, filters: Filters) -> Rows:
        with self._open_ranking(spec, query, filters, n) as tables:
            rows = self._session.fetch_rows(f"{tables} select rank, item_id, title, score, source from recduck_ranked")
        return [(query.user_id, *row) for row in sorted(rows)]

    def explain_score(self, spec: Spec, query: Query, item_no: int, filters: Filters) -> Explanation:
        session, catalog = self._session, get_catalog_view(spec.uses_stored_counts)
        with self._open_ranking(spec, query, filters) as tables:
            ranks = session.fetch_rows(f"{tables} select rank, is_fill from recduck_ranked where item_no = {item_no}")
            rows = session.fetch_rows(f"""
                {tables}, recduck_target as (select {item_no}::bigint as item_no)
                from recduck_explain_score('recduck_contributions', 'recduck_target', '{catalog}', 'recduck_spec')
                order by round(contribution, 9) desc, via
            """)
        reasons = list(map(Reason._make, rows))
        if reasons[0].via == "":  # the model computed only the total
            history = QueryHistory(self._snapshot, query)
            reasons = spec.ranking_model.explain_score(spec, history, item_no, reasons[0].contribution)
        item_name = session.fetch_value(
            f"select coalesce(title, 'Item ' || item_id) from recduck_stored_catalog where item_no = {item_no}"
        )
        return Explanation(item_name, reasons, *(ranks[0] if ranks else (None, False)))

    def find_bought_together(self, spec: Spec, cart: Query, n: int, filters: Filters) -> Rows:
        with self._open_ranking(spec, cart, filters, n) as tables:
            return self._session.fetch_rows(f"""
                {tables} select rank, item_id, title, score, orders, lift
                from recduck_ranked join recduck_strongest_associations('recduck_contributions') using (item_no)
                order by rank
            """)

    def find_similar_items(self, specs: tuple[Spec, ...], item_no: int, n: int, filters: Filters) -> Rows:
        ranked = "from recduck_rank_neighbors('recduck_seed_item', 'recduck_neighbors', 'recduck_seed_co_counts', {})"
        result = ranked.format(n)
        if filters.rerank:
            reranked = filters.rerank.build_sql(self._snapshot, f"select *, false as is_fill {ranked.format(2**62)}", n)
            result = f"select * exclude (is_fill) from ({reranked})"
        return self._session.fetch_rows(f"""
            with recduck_candidates as materialized ({filters.build_candidate_sql(self._snapshot, True)}),
            recduck_seed_item as materialized (
                select item_no, item_id from recduck_stored_catalog where item_no = {item_no}
            ),
            recduck_seed_co_counts as materialized (from recduck_co_counts('recduck_seed_item')),
            recduck_neighbors as (from ({self._build_neighbor_sql(specs)}) semi join recduck_candidates using (item_id))
            {result}
            order by rank
        """)

    def find_similar_users(self, spec: Spec, query: Query, n: int) -> Rows:
        return self._session.fetch_rows(f"""
            {build_with_clause(self._snapshot, query)}
            select rank, other_id, similarity, co_count from ({spec.ranking_model.build_user_neighbor_sql(spec.sql)})
            where rank <= {n} order by rank
        """)

    def find_audience(self, spec: Spec, item_no: int, n: int, include_seen: bool) -> Rows:
        return self._session.fetch_rows(f"""
            with recduck_target as (select {item_no}::bigint as item_no)
            from recduck_audience('recduck_target', {n}, {spec.sql}, {include_seen}) order by rank
        """)

    def search_items(self, words: list[str], n: int) -> Rows:
        return self._session.fetch_rows(f"from recduck_search_items($1, $2) limit {n}", " ".join(words), words)

    def _build_neighbor_sql(self, specs: tuple[Spec, ...]) -> str | None:
        if len(specs) == 1:
            return (
                FITTED_NEIGHBOR_SQL
                if specs[0].is_stored
                else specs[0].ranking_model.build_item_neighbor_sql(specs[0].sql)
            )
        if self._snapshot.settings.has_only_anonymous_orders:
            return "from recduck_order_neighbors('recduck_seed_item')"
        return "from recduck_auto_neighbors('recduck_seed_item', 'recduck_seed_co_counts')"

    @contextmanager
    def _open_ranking(self, spec: Spec, query: Query, filters: Filters, n: int | None = None) -> Iterator[str]:
        """Yield a `with` clause that has the CTEs `recduck_spec`, `recduck_contributions` and `recduck_ranked`."""
        snapshot, model = self._snapshot, spec.ranking_model
        candidates = filters.build_candidate_sql(snapshot, spec.uses_stored_counts)
        if filters.again:
            candidates = f"""with recduck_allowed as ({candidates})
                from recduck_liked_candidates('recduck_query_history', 'recduck_allowed')"""
        ranked = f"""
            from recduck_rank_items(
                'recduck_query_history', 'recduck_contributions', 'recduck_candidates', 'recduck_spec',
                {bool(filters.include_seen or filters.again)}, max_rows := {n if n and not filters.rerank else "null"}
            )
            where {bool(filters.fill) and model.uses_fallback(spec)} or not is_fill"""
        fitted_sql = build_fitted_score_sql(spec, spec.sql)
        with (
            nullcontext(fitted_sql)
            if fitted_sql
            else model.open_score_query(spec, QueryHistory(snapshot, query)) as scores
        ):
            yield f"""
                {build_with_clause(snapshot, query)},
                recduck_spec as (select {spec.sql} as spec),
                recduck_contributions as ({scores}),
                recduck_candidates as ({candidates}),
                recduck_ranked as ({filters.rerank.build_sql(snapshot, ranked, n) if filters.rerank else ranked})
            """
