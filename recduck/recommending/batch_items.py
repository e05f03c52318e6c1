"""A list for every item at once, by the engine. Each equals the list of a single request."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy import ndarray as Array

from recduck.engine.association import AssociationScores
from recduck.engine.csr import TopK
from recduck.engine.overlap import Overlaps
from recduck.models.spec import Spec
from recduck.recommending import rankers
from recduck.recommending.filters import Filters
from recduck.recommending.model_resolution import resolve_neighbor_specs
from recduck.recommending.sql_backend import SqlBackend
from recduck.results import Result
from recduck.store.snapshot import Snapshot

_CELLS_PER_BLOCK = 4_000_000


@contextmanager
def open_batch_similar_items(snapshot: Snapshot, n: int, model: str, filters: Filters) -> Iterator[str]:
    """Yield a query for rows of `SimilarItemFor`. Each item gets the first model that has any neighbor for it."""
    specs, threads = resolve_neighbor_specs(snapshot, model, filters.new_items), snapshot.limits.threads
    overlaps = Overlaps(snapshot.interactions.item_users)
    with _create_item_list_table(snapshot, "co_count::bigint") as (table, remaining_items, query):
        for spec in specs:
            without_neighbors = [remaining_items[:0]]
            for items in _iterate_blocks(snapshot, spec, remaining_items, n):
                if (product := rankers.build_neighbor_product(snapshot, spec, items)) is None:
                    _insert_lists_by_sql(snapshot, table, items, n, spec, filters)
                    continue
                ranker, filtered = rankers.build_neighbor_ranker(snapshot, product, filters)
                top, _ = ranker.rank(filtered, np.arange(len(items), dtype=np.uint32), n, threads)
                _insert_lists(
                    snapshot, table, items, top, co_count=overlaps.count_shared_rows(items, top)[top.valid_mask]
                )
                empty_rows = np.flatnonzero(top.counts == 0).astype(np.uint32)
                without_neighbors.append(items[empty_rows[product.compute_top_k(empty_rows, 1, threads).counts == 0]])
            remaining_items = np.concatenate(without_neighbors)
        yield query


@contextmanager
def open_batch_bought_together(snapshot: Snapshot, spec: Spec, n: int, filters: Filters) -> Iterator[str]:
    """Yield a query for rows of `CompanionFor`."""
    mask = rankers.build_mask(snapshot, spec, filters)
    ranker = rankers.build_ranker(snapshot, spec, filters, mask, rankers.get_scorer(snapshot, spec))
    with _create_item_list_table(snapshot, "orders::bigint", "lift::double") as (table, all_items, query):
        for items in _iterate_blocks(snapshot, spec, all_items, n):
            product = rankers.build_neighbor_product(snapshot, spec, items)
            assert product is not None and isinstance(product.left, AssociationScores)
            rows = np.arange(len(items), dtype=np.uint32)
            top, _ = ranker.rank(
                ranker.create_product(product.left, product.excluded), rows, n, snapshot.limits.threads
            )
            order_counts, lifts = product.left.get_statistics(top)[top.valid_mask].T
            _insert_lists(snapshot, table, items, top, orders=order_counts.copy(), lift=lifts.copy())
        yield query


@contextmanager
def _create_item_list_table(snapshot: Snapshot, *extra_columns: str) -> Iterator[tuple[str, Array, str]]:
    """Yield an empty table, the index of every item, and the query that reads the table. A column is NAME::TYPE."""
    columns = ["for_no::bigint", "rank::bigint", "item_no::bigint", "score::double", *extra_columns]
    typed_nulls = ", ".join("null::{2} as {0}".format(*column.partition("::")) for column in columns)
    (numbers,) = snapshot.fetch_arrays("select item_no from recduck_stored_catalog")
    with snapshot.create_temp_table("recduck_item_lists", f"select {typed_nulls} limit 0") as table:
        yield (
            table,
            np.sort(snapshot.item_map.get_indexes(numbers)),
            f"""select for_item_id, rank, item_id, title, lists.* exclude (for_no, rank, item_no)
            from {table} as lists
            join recduck_stored_catalog using (item_no)
            join (select item_no as for_no, item_id as for_item_id from recduck_stored_catalog) using (for_no)
            order by for_item_id, rank""",
        )


def _iterate_blocks(snapshot: Snapshot, spec: Spec, items: Array, n: int) -> Iterator[Array]:
    cells_per_item = min(n, snapshot.item_count) if spec.ranking_model.is_general else snapshot.item_count
    block_size = max(1, _CELLS_PER_BLOCK // max(1, cells_per_item))
    with snapshot.report_progress(f"Comparing items by {spec.name}", len(items)) as advance:
        for start in range(0, len(items), block_size):
            yield (block := items[start : start + block_size])
            advance(len(block))


def _insert_lists(snapshot: Snapshot, table: str, items: Array, top: TopK, **extra_columns: Array) -> None:
    numbers, (rows, positions) = snapshot.item_map.numbers, np.nonzero(top.valid_mask)
    with snapshot.register_arrays(
        "recduck_block",
        for_no=numbers[items[rows]],
        rank=positions + 1,
        item_no=numbers[top.indices[rows, positions]],
        score=top.scores[rows, positions],
        **extra_columns,
    ) as block:
        snapshot.session.con.execute(f"insert into {table} by name from {block}")


def _insert_lists_by_sql(snapshot: Snapshot, table: str, items: Array, n: int, spec: Spec, filters: Filters) -> None:
    """One query per item, for a model whose neighbors only SQL can compute."""
    backend, item_numbers = SqlBackend(snapshot), snapshot.catalog.item_numbers
    rows = [
        (item_no, rank, item_numbers[str(item_id)], score, co_count)
        for item_no in snapshot.item_map.numbers[items].tolist()
        for rank, item_id, _, score, co_count in backend.find_similar_items((spec,), item_no, n, filters)
    ]
    query, parameters = Result(snapshot.session.fetch_result(f"from {table} limit 0").types, rows).select()
    snapshot.session.con.execute(f"insert into {table} {query}", parameters)
