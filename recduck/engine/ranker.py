"""A model under one set of filters, in immutable arrays that any number of threads can share."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, repeat
from typing import NamedTuple

import numpy as np
from numpy import ndarray as Array

from recduck.engine import kernel
from recduck.engine.csr import CsrMatrix, TopK
from recduck.engine.rerank import Reranker, rank_among_columns
from recduck.engine.top_k import TopKProduct


class Mask(NamedTuple):
    """Which items are candidates, and how they rank for a query with no history. All but one array are by item."""

    divisors: Array  # of the score; infinite for an item that is not a candidate
    tie_ranks: Array  # of two items with equal scores, the one with the lower value comes first
    default_order: Array  # the item indexes that complete a short list
    default_scores: Array  # the score that an item has there
    is_fallback: Array  # whether that score comes from the fallback model

    @classmethod
    def create_empty(cls, item_count: int) -> Mask:
        divisors, tie_ranks = np.full(item_count, np.inf), np.zeros(item_count, np.uint32)
        return cls(divisors, tie_ranks, tie_ranks[:0], np.zeros(item_count), np.ones(item_count, bool))

    @property
    def nbytes(self) -> int:
        return 5 * self.divisors.nbytes


class Ranking(NamedTuple):
    """One list per row. Its first `scored_counts[row]` items were scored by the query, and the rest by the mask."""

    top: TopK
    scored_counts: Array


class ScoreParts(NamedTuple):
    features: list[int]
    contributions: list[float]  # of each feature, before the mask's divisor
    rank: int | None
    is_fallback: bool


@dataclass(frozen=True)
class Ranker:
    """An item's score is the product of a query vector and the item's column of `feature_weights`."""

    item_ids: list[str]
    titles: list[str | None]
    feature_weights: CsrMatrix
    mask: Mask
    model_name: str
    fallback_model: str
    reranker: Reranker | None = None
    default_ranks: Array | None = None  # by item. If set, a query's "excluded" items are the only ones listed

    def apply_boost(self, factors: Array) -> Ranker:
        """As `recduck_apply_boost`."""
        divisors, tie_ranks, order, scores, is_fallback = self.mask
        scores, tie_ranks = scores * factors, np.argsort(np.lexsort((tie_ranks, -factors))).astype(np.uint32)
        order = order[np.lexsort((-factors[order], -np.floor(scores[order] * 1e9 + 0.5), is_fallback[order]))]
        return replace(self, mask=Mask(divisors / factors, tie_ranks, order, scores, is_fallback))

    def invert_exclusions(self) -> Ranker:
        """Return a ranker that lists only the items that this one would exclude."""
        default_ranks = np.full(len(self.item_ids), -1)
        default_ranks[self.mask.default_order] = np.arange(len(self.mask.default_order))
        return replace(self, default_ranks=default_ranks)

    def create_product(self, query_vectors: CsrMatrix, excluded: CsrMatrix) -> TopKProduct:
        mask = self.mask
        return TopKProduct(query_vectors, self.feature_weights, excluded, mask.tie_ranks, column_norms=mask.divisors)

    def rank(self, product: TopKProduct, rows: Array, n: int, threads: int = 1) -> Ranking:
        if self.reranker is None:
            return self._find_top_k(product, threads, rows, n)
        return Ranking(*self.reranker.apply(partial(self._find_top_k, product, threads), rows, n))

    def _find_top_k(self, product: TopKProduct, threads: int, rows: Array, n: int) -> Ranking:
        mask = self.mask
        if self.default_ranks is not None:
            arrays = mask.divisors, mask.tie_ranks, self.default_ranks, mask.default_scores
            return Ranking(*rank_among_columns(product, rows, n, *arrays, threads))
        top = product.compute_top_k(rows, n, threads)
        if len(rows) == 1 and top.counts.item() == n:
            return Ranking(top, top.counts)
        scored_counts, markers, excluded = top.counts.copy(), np.zeros(len(self.item_ids), np.int64), product.excluded
        kernel.append_fallback_items(
            rows, mask.default_order, mask.default_scores, excluded.indptr, excluded.indices, markers, *top
        )
        return Ranking(top, scored_counts)

    def list_rows(self, product: TopKProduct, row: int, n: int | None, key: object) -> Iterator[tuple[object, ...]]:
        """Rank one row of `product`, and yield (`key`, rank, item id, title, score, model name) for each item."""
        top, scored_counts = self.rank(product, np.array((row,), np.uint32), n or len(self.item_ids))
        (items,), scored_count = top.indices.tolist(), scored_counts.item()
        del items[top.counts.item() :]
        sources, is_fallback = [self.model_name] * scored_count, self.mask.is_fallback.item
        sources += (self.fallback_model if is_fallback(item) else self.model_name for item in items[scored_count:])
        item_ids, titles = map(self.item_ids.__getitem__, items), map(self.titles.__getitem__, items)
        return zip(repeat(key), count(1), item_ids, titles, top.scores.tolist()[0], sources)

    def decompose_score(self, product: TopKProduct, row: int, item: int) -> ScoreParts:
        """Return what each feature of one row contributes to `item`, and the item's rank in that row's list."""
        vector, weights, mask = product.left.get_row(row), self.feature_weights, self.mask
        scores, contributions = np.zeros(len(self.item_ids)), np.zeros(len(vector.indices))
        kernel.explain_score(
            vector.indices,
            vector.explicit_data,
            weights.indptr,
            weights.indices,
            weights.data,
            item,
            scores,
            contributions,
        )
        is_allowed = np.ones(len(scores), bool)
        is_allowed[product.excluded.get_row(row).indices] = False
        scores /= mask.divisors
        is_scored, rank = is_allowed & (scores > 0), None
        if is_scored[item]:
            keys = np.floor(scores * 1e9 + 0.5)
            is_ahead = (keys > keys[item]) | ((keys == keys[item]) & (mask.tie_ranks < mask.tie_ranks[item]))
            rank = 1 + int(np.count_nonzero(is_ahead & is_scored))
        else:
            unscored_order = mask.default_order[(is_allowed & ~is_scored)[mask.default_order]]
            for position in np.flatnonzero(unscored_order == item):
                rank = 1 + int(np.count_nonzero(is_scored) + position)
        is_used = contributions != 0
        return ScoreParts(vector.indices[is_used].tolist(), contributions[is_used].tolist(), rank, not is_scored[item])
