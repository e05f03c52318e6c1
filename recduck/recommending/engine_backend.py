"""The backend that ranks in arrays, with the numba kernels. Once its caches are warm, a request runs no SQL."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy import ndarray as Array

from recduck.engine.association import AssociationScores
from recduck.engine.csr import CsrMatrix
from recduck.engine.overlap import Overlaps
from recduck.engine.ranker import Ranker
from recduck.engine.top_k import TopKProduct
from recduck.errors import UsageError
from recduck.models.item_model import ItemScorer
from recduck.models.spec import Spec
from recduck.models.user_cf import UserScorer
from recduck.recommending import rankers, search_index
from recduck.recommending.backend import Backend, Explanation, Rows
from recduck.recommending.filters import Filters, get_catalog_view
from recduck.recommending.query import Query, QueryHistory, resolve_items
from recduck.recommending.rankers import PreparedModel, get_ranker_sources
from recduck.recommending.sql_backend import SqlBackend
from recduck.rows import Reason
from recduck.store.cache import Source, cached
from recduck.store.history import BatchHistory
from recduck.store.snapshot import Snapshot

_CELLS_PER_AUDIENCE_BLOCK = 20_000_000


class EngineBackend(Backend):
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def recommend(self, spec: Spec, query: Query, n: int | None, filters: Filters) -> Rows:
        model, product, row = self._prepare_query(spec, query, filters)
        return model.ranker.list_rows(product, row, n, query.user_id)

    def explain_score(self, spec: Spec, query: Query, item_no: int, filters: Filters) -> Explanation:
        snapshot, item = self._snapshot, self._snapshot.item_map.get_index(item_no)
        (ranker, scorer, _), product, row = self._prepare_query(spec, query, filters)
        parts = ranker.decompose_score(product, row, item)
        multiplier = rankers.load_score_multipliers(snapshot, spec).item(item)
        if sum(parts.contributions) * multiplier > 0:
            assert isinstance(scorer, ItemScorer)
            contributions = [contribution * multiplier for contribution in parts.contributions]
            reasons = scorer.label_contributions(snapshot, item, parts.features, contributions)
            reasons.sort(key=lambda reason: (-round(reason.contribution, 9), reason.via))
        else:
            reason_indexes, fallback_reasons = _load_fallback_reasons(snapshot, spec)
            reasons = [fallback_reasons[int(reason_indexes[item])]]
        return Explanation(
            ranker.titles[item] or f"Item {ranker.item_ids[item]}", reasons, parts.rank, parts.is_fallback
        )

    def find_bought_together(self, spec: Spec, cart: Query, n: int, filters: Filters) -> Rows:
        (ranker, *_), product, row = self._prepare_query(spec, cart, filters)
        top, _ = ranker.rank(product, np.array([row], np.uint32), n)
        assert isinstance(product.left, AssociationScores)
        items, statistics = top.indices[0, : top.counts[0]].tolist(), product.left.get_statistics(top)[0].tolist()
        return [
            (rank, ranker.item_ids[item], ranker.titles[item], score, int(order_count), lift)
            for rank, item, score, (order_count, lift) in zip(count(1), items, top.scores[0].tolist(), statistics)
        ]

    def find_similar_items(self, specs: tuple[Spec, ...], item_no: int, n: int, filters: Filters) -> Rows:
        snapshot, item = self._snapshot, self._snapshot.item_map.get_index(item_no)
        ranker, product = _prepare_neighbors(snapshot, specs[0], filters.without_exclude())
        rows = seed = np.array([item], np.uint32)
        if filters.exclude:
            excluded = self._add_exclusions(product.excluded.get_row(item), filters)
            product, rows = ranker.create_product(product.left.get_row(item), excluded), np.zeros(1, np.uint32)
        top, _ = ranker.rank(product, rows, n)
        if not (items := top.indices.tolist()[0][: top.counts.item()]):  # the other models of `auto` may have some
            return SqlBackend(snapshot).find_similar_items(specs, item_no, n, filters) if len(specs) > 1 else []
        co_counts = _load_overlaps(snapshot).count_shared_rows(seed, top, _load_pending_item_users(snapshot))
        item_ids, titles = map(ranker.item_ids.__getitem__, items), map(ranker.titles.__getitem__, items)
        return zip(count(1), item_ids, titles, top.scores.tolist()[0], co_counts.tolist()[0])

    def find_similar_users(self, spec: Spec, query: Query, n: int) -> Rows:
        snapshot, history = self._snapshot, QueryHistory(self._snapshot, query)
        scorer, user_ids, seen = _get_user_scorer(snapshot, spec), snapshot.user_ids, snapshot.interactions.seen
        neighbors, is_own_item = scorer.find_neighbors(history, n), np.zeros(snapshot.item_count, bool)
        is_own_item[history.interactions.seen.indices] = True
        return [
            (rank, user_ids[user], score, int(is_own_item[seen.get_row(user).indices].sum()))
            for rank, user, score in zip(count(1), neighbors.indices.tolist(), neighbors.data.tolist())
        ]

    def find_audience(self, spec: Spec, item_no: int, n: int, include_seen: bool) -> Rows:
        snapshot, row = self._snapshot, np.array([self._snapshot.item_map.get_index(item_no)], np.uint32)
        only_block, users = _load_only_audience_block(snapshot, spec, include_seen), list[tuple[str, float]]()
        for block in [only_block] if only_block else _iterate_audience_blocks(snapshot, spec, include_seen):
            columns, scores, (user_count,) = block.product.compute_top_k(row, n)
            users += zip(block.user_ids[columns[0, :user_count]].tolist(), scores[0].tolist(), strict=False)
        if not only_block:
            users.sort(key=lambda user: (-round(user[1], 9), user[0]))
        return [(rank, *user) for rank, user in enumerate(users[:n], 1)]

    def search_items(self, words: list[str], n: int) -> Rows:
        return search_index.search_items(self._snapshot, words, n)

    def _prepare_query(self, spec: Spec, query: Query, filters: Filters) -> tuple[PreparedModel, TopKProduct, int]:
        """Return the model, a product whose scores include those of `query`, and the row that has them."""
        model = rankers.prepare_model(self._snapshot, spec, filters.without_exclude())
        if model.stored_users is not None and query.user_no is not None and query.has_only_stored_events:
            if not filters.exclude:
                return model, model.stored_users, query.user_no
            vector, excluded = (
                model.stored_users.left.get_row(query.user_no),
                model.stored_users.excluded.get_row(query.user_no),
            )
        else:
            history = QueryHistory(self._snapshot, query)
            vector = model.scorer.build_query_vectors(history)
            excluded = rankers.get_excluded_items(history.interactions, filters)
        return model, model.ranker.create_product(vector, self._add_exclusions(excluded, filters)), 0

    def _add_exclusions(self, excluded: CsrMatrix, filters: Filters) -> CsrMatrix:
        """Apply `filters.exclude` to one row of excluded items, which with `again` are the only allowed ones."""
        if not filters.exclude:
            return excluded
        item_map = self._snapshot.item_map
        items = np.array([item_map.get_index(no) for no in resolve_items(self._snapshot, filters.exclude)], np.uint32)
        if filters.again:
            return excluded.drop_columns(items, item_map.size)
        items = np.concatenate([excluded.indices, items])
        return CsrMatrix(np.array([0, len(items)], np.uint64), items, item_map.size)


@cached(get_ranker_sources)
def _load_fallback_reasons(snapshot: Snapshot, spec: Spec) -> tuple[Array, list[Reason]]:
    """Return the distinct rows that `why` gives for unscored items, and each item's index into them."""
    reasons = f"recduck_fallback_explanations('{get_catalog_view(spec.uses_stored_counts)}', {spec.sql})"
    indexes = snapshot.fetch_item_values(
        f"select item_no, dense_rank() over (order by label, contribution) - 1 from {reasons}"
    )
    rows = snapshot.fetch_rows(f"select distinct via, label, contribution from {reasons} order by all")
    return indexes, list(map(Reason._make, rows))


class _PreparedNeighbors(NamedTuple):
    ranker: Ranker
    product: TopKProduct  # a row for each item

    @property
    def nbytes(self) -> int:
        return self.ranker.mask.nbytes


@cached(get_ranker_sources)
def _prepare_neighbors(snapshot: Snapshot, spec: Spec, filters: Filters) -> _PreparedNeighbors:
    if (product := rankers.build_neighbor_product(snapshot, spec, np.arange(snapshot.item_count))) is None:
        raise UsageError(f"{spec.name} has no item weights")
    return _PreparedNeighbors(*rankers.build_neighbor_ranker(snapshot, product, filters))


@cached(Source.STORED)
def _load_overlaps(snapshot: Snapshot) -> Overlaps:
    return Overlaps(snapshot.stored_interactions.item_users)


@cached(Source.ALL_DATA)
def _load_pending_item_users(snapshot: Snapshot) -> CsrMatrix:
    """Return the users that `incoming` adds to each item, in sorted rows."""
    if not snapshot.has_incoming_rows:
        return CsrMatrix.create_empty(0, 0)
    item_numbers, user_numbers = snapshot.fetch_arrays("select item_no, user_no from recduck_pending_seen_pairs")
    users, items = snapshot.user_map.get_indexes(user_numbers), snapshot.item_map.get_indexes(item_numbers)
    return CsrMatrix.from_coordinates(users, items, (snapshot.user_map.size, snapshot.item_count)).transpose_pattern()


@cached(Source.ALL_DATA)
def _get_user_scorer(snapshot: Snapshot, spec: Spec) -> UserScorer:
    scorer = rankers.get_scorer(snapshot, spec)
    assert isinstance(scorer, UserScorer)
    return scorer


class _AudienceBlock(NamedTuple):
    """The transpose of a product for some users: a row for each item, and a column for each of `user_ids`."""

    product: TopKProduct
    user_ids: Array

    @property
    def nbytes(self) -> int:
        return self.product.left.nbytes + self.product.right.nbytes + self.product.excluded.nbytes


@cached(Source.ALL_DATA)
def _load_only_audience_block(snapshot: Snapshot, spec: Spec, include_seen: bool) -> _AudienceBlock | None:
    """Return None if the users need several blocks, which would be too large to keep."""
    if rankers.get_scorer(snapshot, spec).entries_per_query * snapshot.user_map.size > _CELLS_PER_AUDIENCE_BLOCK:
        return None
    return next(_iterate_audience_blocks(snapshot, spec, include_seen))


def _iterate_audience_blocks(snapshot: Snapshot, spec: Spec, include_seen: bool) -> Iterator[_AudienceBlock]:
    filters, scorer = Filters(include_seen=include_seen), rankers.get_scorer(snapshot, spec)
    ranker = rankers.build_ranker(snapshot, spec, filters, rankers.build_mask(snapshot, spec, filters), scorer)
    (user_numbers,) = snapshot.fetch_arrays("select user_no from recduck_user_sizes order by user_id")
    users, item_features = snapshot.user_map.get_indexes(user_numbers), ranker.feature_weights.transpose()
    block_size = max(
        1, _CELLS_PER_AUDIENCE_BLOCK // scorer.entries_per_query if scorer.entries_per_query else len(users)
    )
    for start in range(0, max(1, len(users)), block_size):
        history = BatchHistory(snapshot, block := users[start : start + block_size])
        feature_users = scorer.build_query_vectors(history).transpose().resize(item_features.column_count, len(block))
        excluded = rankers.get_excluded_items(history.interactions, filters).transpose_pattern()
        excluded = excluded.resize(item_features.row_count, len(block))
        product = TopKProduct(
            item_features, feature_users, excluded, np.arange(len(block)), row_norms=ranker.mask.divisors
        )
        yield _AudienceBlock(product, snapshot.user_ids[block])
