"""`why`: split one score into its contributions, and report the item's rank or why it is not in the list."""

from recduck.recommending.backend import Explanation, select_backend
from recduck.recommending.filters import Filters
from recduck.recommending.lists import recommend_items
from recduck.recommending.model_resolution import resolve_spec
from recduck.recommending.query import Query
from recduck.recommending.rerank import RerankOptions
from recduck.results import Result
from recduck.rows import Reason
from recduck.runtime.quoting import quote_literal, quote_text_list
from recduck.store.snapshot import Snapshot

_MAX_RERANK_DEPTH = 200  # how far down a list with group limits or variety the item is searched for


def explain_recommendation(
    snapshot: Snapshot, query: Query, item_no: int, model: str, filters: Filters
) -> Result[Reason]:
    spec = resolve_spec(snapshot, model, query, filters)
    base_filters = filters._replace(rerank=None, again=False, include_seen=filters.include_seen or filters.again)
    backend = select_backend(snapshot, "explain", spec, query=query)
    explanation, exclusion_reason = backend.explain_score(spec, query, item_no, base_filters), None
    if (filters.rerank or filters.again) and explanation.rank is not None:
        explanation, exclusion_reason = _explain_rerank(snapshot, query, item_no, model, filters, explanation)
    item_name, reasons, rank, is_fallback = explanation
    if rank is None:
        exclusion_reason = exclusion_reason or _find_exclusion_reason(snapshot, query, item_no, base_filters)
        status = f"is not recommended: {exclusion_reason or f'{spec} gives it no score'}"
    elif is_fallback:
        status = f"gets no score from {spec}; it is ranked {rank} as a fill from {reasons[0].via}"
    else:
        status = f"is ranked {rank} by {spec}, with a score of {sum(reason.contribution for reason in reasons):.6g}"
    return Result.from_rows(Reason, reasons, [f"{item_name} {status}.", *query.notes])


def _explain_rerank(
    snapshot: Snapshot, query: Query, item_no: int, model: str, filters: Filters, base: Explanation
) -> tuple[Explanation, str | None]:
    """Return `base` with the rank in the final list and a row for each change of score, and any exclusion reason."""
    options, reasons = filters.rerank or RerankOptions(), list(base.reasons)
    item_id = snapshot.fetch_value(f"select item_id from recduck_stored_catalog where item_no = {item_no}")
    score, is_this_item = sum(reason.contribution for reason in reasons), f"item_id = {quote_literal(item_id)}"
    if options.boost:
        factors = options.build_boost_sql(snapshot, f"from recduck_stored_catalog where {is_this_item}")
        if (factor := snapshot.fetch_value(f"select factor from ({factors})")) != 1:
            reasons.append(Reason("boost", f"its score is multiplied by {factor:.6g}", score * (factor - 1)))
            score *= factor
    if filters.again and not snapshot.fetch_rows(
        f"with {query.build_tables_sql()} from recduck_query_history where item_no = {item_no} and standing = 2"
    ):
        return base._replace(rank=None), "the user has not bought it"
    for n in (10, _MAX_RERANK_DEPTH) if options.is_greedy else (None,):
        item_ids = [row.item_id for row in recommend_items(snapshot, query, n, model, filters)]
        if item_id in item_ids or len(item_ids) != n:
            break
    rank = item_ids.index(item_id) + 1 if item_id in item_ids else None
    items_above = quote_text_list(item_ids[: rank and rank - 1])
    if rank is None:
        exclusion_reason = f"it is not among the first {n}"
        for column, value, limit in snapshot.fetch_rows(f"""
            select name, value, max_count from recduck_group_limits({options.build_max_per_sql(snapshot)}) group by all
            having bool_or({is_this_item}) and count(*) filter (where item_id in {items_above}) >= max_count
            order by all limit 1
        """):
            exclusion_reason = f"the list already has {limit} with the {column} '{value}', the most allowed"
        return base._replace(reasons=reasons, rank=None), exclusion_reason
    for other_id, title, similarity in snapshot.fetch_rows(f"""
        with recduck_seed_item as (select {item_no}::bigint as item_no)
        select item_id, coalesce(title, item_id), similarity
        from recduck_content_similarity('recduck_seed_item')
        join recduck_stored_catalog as other on other.item_no = other_no
        where {options.variety > 0} and item_id in {items_above} order by list_position({items_above}, item_id)
    """):
        penalty = score * min(options.variety * similarity, 1)
        reasons.append(
            Reason("variety", f"{similarity:.0%} like {title} (item {other_id}), which is above it", -penalty)
        )
        score -= penalty
    return base._replace(reasons=reasons, rank=rank), None


def _find_exclusion_reason(snapshot: Snapshot, query: Query, item_no: int, filters: Filters) -> str | None:
    seen = snapshot.fetch_rows(f"""with {query.build_tables_sql()}
        select rating from recduck_query_history where item_no = {item_no} and standing <> 1""")
    if seen and not filters.include_seen:
        return "already seen" + ("" if seen[0][0] is None else f", and rated {seen[0][0]:g}")
    conditions = {"blocked_items": "item_id not in (from recduck_blocked)", **filters.build_conditions(snapshot)}
    for option, condition in conditions.items():
        if not snapshot.fetch_rows(f"from recduck_catalog where item_no = {item_no} and {condition}"):
            return f"filtered out by {option}"
    return None
