"""Lists for many users at once, by the engine. Each has the order, filters and fallback items of a single request."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager

import numpy as np
from numpy import ndarray as Array

from recduck.engine.ranker import Ranking
from recduck.errors import UnknownUserError
from recduck.models.base import MODELS, Scorer
from recduck.models.spec import Spec
from recduck.recommending import rankers
from recduck.recommending.filters import Filters
from recduck.recommending.model_resolution import resolve_spec
from recduck.recommending.query import Query, QueryHistory
from recduck.runtime.quoting import quote_literal
from recduck.runtime.session import Session
from recduck.store.history import BatchHistory
from recduck.store.snapshot import Snapshot

_USERS_PER_BLOCK = 20_000
_CELLS_PER_BLOCK = 2_000_000
_UNKNOWN_USER_NO = -1


@contextmanager
def open_batch_recommendations(
    snapshot: Snapshot, user_table: str | None, n: int, model: str, filters: Filters, allow_new_users: bool
) -> Iterator[str]:
    """Yield a query for the lists of the users in `user_table`, which is (position, user_id), or with None of all."""
    session = snapshot.session
    users_sql = "select user_no, user_id, items, row_number() over (order by user_id) as position from recduck_users"
    if user_table:
        users_sql = f"""
            select coalesce(user_no, {_UNKNOWN_USER_NO}) as user_no, user_id, items, position
            from (select user_id, min(position) as position from {user_table} group by user_id)
            left join recduck_users using (user_id)"""
    with session.create_temp_table("recduck_list_users", users_sql) as users, create_list_table(session) as lists:
        _write_all_lists(snapshot, users, lists, n, model, filters, allow_new_users)
        yield f"""
            select * replace (rank::bigint as rank, source::varchar as source) from (
                select user_id, rank, item_id, title, score, source
                from {lists} join {users} using (user_no) join recduck_stored_catalog using (item_no)
                order by position, rank
            )
        """


def create_list_table(session: Session) -> AbstractContextManager[str]:
    """Create an empty temporary table for `write_lists`. Its types are narrow, because all its rows get sorted."""
    columns = (
        f"0::bigint as user_no, 0 as rank, 0::bigint as item_no, 0::double as score, {_cast_source('null')} as source"
    )
    return session.create_temp_table("recduck_lists", f"select {columns} limit 0")


def _cast_source(model_name_sql: str) -> str:
    return f"{model_name_sql}::enum({', '.join(map(quote_literal, MODELS['rank']))})"


def write_lists(
    snapshot: Snapshot,
    spec: Spec,
    user_numbers: Array | None,
    n: int,
    filters: Filters,
    table: str,
    scorer: Scorer | None = None,
    tie_ranks: Array | None = None,
) -> None:
    """Insert the lists of `user_numbers`, or with None that of an unknown user, into a table of `create_list_table`.

    `scorer` replaces the cached scorer of `spec`, and `tie_ranks` replaces the default tie order.
    """
    session, mask = snapshot.session, rankers.build_mask(snapshot, spec, filters)
    scorer = scorer or rankers.get_scorer(snapshot, spec)
    ranker = rankers.build_ranker(snapshot, spec, filters, mask, scorer)
    if tie_ranks is not None:
        ranker = rankers.replace_tie_ranks(ranker, tie_ranks)
    n = max(1, min(n, snapshot.item_count))
    block_size = max(1, min(_USERS_PER_BLOCK, _CELLS_PER_BLOCK // max(n, scorer.entries_per_query)))
    if user_numbers is None:
        users, numbers, costs = None, np.array([_UNKNOWN_USER_NO]), None
    else:
        users = np.sort(snapshot.user_map.get_indexes(user_numbers))
        numbers, costs = snapshot.user_map.numbers[users], scorer.estimate_operations(users)
    costs = np.ones(len(numbers)) if costs is None else costs
    model_name, fallback_name = (_cast_source(quote_literal(name)) for name in (spec.name, ranker.fallback_model))

    def submit_block(start: int) -> tuple[slice, Future[Ranking]]:
        block = slice(start, start + block_size)
        history = QueryHistory(snapshot, Query()) if users is None else BatchHistory(snapshot, users[block])
        vectors, excluded = (
            scorer.build_query_vectors(history),
            rankers.get_excluded_items(history.interactions, filters),
        )
        rows = np.arange(history.query_count, dtype=np.uint32)
        return block, pool.submit(
            ranker.rank, ranker.create_product(vectors, excluded), rows, n, snapshot.limits.threads
        )

    with session.progress(f"Recommending by {spec.name}", float(costs.sum())) as advance, ThreadPoolExecutor(1) as pool:
        for block, future in _prefetch_one(map(submit_block, range(0, len(numbers), block_size))):
            top, scored_counts = future.result()
            is_valid, ranks = top.valid_mask, np.arange(1, top.indices.shape[1] + 1, dtype=np.int32)
            items = top.indices[is_valid]
            with session.register_arrays(
                "recduck_block",
                user_no=numbers[block].repeat(top.counts),
                rank=np.broadcast_to(ranks, is_valid.shape)[is_valid],
                item_no=snapshot.item_map.numbers[items],
                score=top.scores[is_valid],
                is_fallback=(ranks > scored_counts[:, None])[is_valid] & ranker.mask.is_fallback[items],
            ) as rows:
                source = f"case when is_fallback then {fallback_name} else {model_name} end"
                session.con.execute(f"insert into {table} select user_no, rank, item_no, score, {source} from {rows}")
            advance(float(costs[block].sum()))


def _prefetch_one[T](values: Iterable[T]) -> Iterator[T]:
    """Yield each value once the next exists, so that the kernel ranks one block while SQL reads or writes another."""
    previous: list[T] = []
    for value in values:
        yield from previous
        previous = [value]
    yield from previous


def _write_all_lists(
    snapshot: Snapshot, users: str, lists: str, n: int, model: str, filters: Filters, allow_new_users: bool
) -> None:
    event_spec = resolve_spec(snapshot, model, filters=filters)
    trait_spec = resolve_spec(snapshot, model, Query(has_only_traits=True), filters)
    filters.build_candidate_sql(snapshot, True)  # an invalid filter is an error even if there are no users
    if unknown := snapshot.fetch_rows(f"select user_id from {users} where items is null order by position limit 4"):
        if not allow_new_users:
            listed = ", ".join(f"'{user_id}'" for (user_id,) in unknown[:3]) + (" and more" * (len(unknown) > 3))
            raise UnknownUserError(
                f"unknown user {listed}; check the ids, or pass --new-user to treat them as newcomers"
            )
        write_lists(snapshot, event_spec, None, n, filters, lists)
    for spec, condition in ((event_spec, "items > 0"), (trait_spec, "items = 0")):
        (user_numbers,) = snapshot.fetch_arrays(f"select user_no from {users} where {condition}")
        if len(user_numbers):
            write_lists(snapshot, spec, user_numbers, n, filters, lists)
