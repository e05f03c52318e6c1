"""Two other ways to cut a list: among some columns alone, and under caps and a penalty on repeating oneself."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy import ndarray as Array

from recduck.engine.csr import CsrMatrix, TopK
from recduck.engine.jit import jit
from recduck.engine.top_k import TopKProduct, run_in_chunks

type Ranking = Callable[[Array, int], tuple[TopK, Array]]  # some rows' top k, and how many of each its ballots scored

ONE = np.uint64(1)
_FIRST_POOL = 48
_CELLS_A_STEP = 2_000_000


@dataclass(frozen=True)
class Reranker:
    """`recduck_rerank`, for the engine."""

    groups: CsrMatrix  # of each item
    most: Array  # that a list may hold of each group
    terms: CsrMatrix  # of each item, sorted, at unit length
    variety: float
    is_fill: Array  # of each item, where the ballots do not score it

    def apply(self, ranking: Ranking, rows: Array, n: int, pool: int = 0) -> tuple[TopK, Array]:
        """Picks from the start of each list, and from more of it only where that could change the result."""
        groups, terms, width = self.groups, self.terms, len(self.is_fill)
        pool, out = min(pool or max(_FIRST_POOL, 3 * n), width), TopK.create_empty(len(rows), min(n, width))
        own, step = np.zeros(len(rows), np.int64), max(1, _CELLS_A_STEP // pool)
        for first in range(0, len(rows), step):
            part = slice(first, first + step)
            lists, scored = ranking(rows[part], pool)
            _pick(
                *lists, scored, self.is_fill, groups.indptr, groups.indices, self.most, terms.indptr, terms.indices,
                terms.data, self.variety, out.indices[part], out.scores[part], out.counts[part], own[part],
            )  # fmt: skip
        if len(short := (out.counts < 0).nonzero()[0]):
            longer, own[short] = self.apply(ranking, rows[short], n, 6 * pool)
            out.indices[short], out.scores[short], out.counts[short] = longer
        return out, own


def rank_among_columns(
    askers: TopKProduct, rows: Array, k: int, divisors: Array, ties: Array, places: Array, fallback: Array, threads: int
) -> tuple[TopK, Array]:
    """Each row's best among the columns of `askers.skip`. Those with no score follow by `places`, unless it is -1."""
    a, b, only = askers.left, askers.right, askers.excluded
    out, own = TopK.create_empty(len(rows), max(1, min(k, b.column_count))), np.zeros(len(rows), np.int64)

    def step(first: int, last: int) -> None:
        _among(
            rows[first:last], a.indptr, a.indices, a.data, b.indptr, b.indices, b.data, only.indptr, only.indices,
            divisors, ties, places, fallback, *(part[first:last] for part in (*out, own)),
        )  # fmt: skip

    if len(rows) == 1:
        step(0, 1)
    else:
        run_in_chunks(step, askers.count_operations(rows), threads, lambda done: None)
    return out, own


@jit
def _key(score: float) -> float:
    return np.floor(score * 1e9 + 0.5)


@jit
def _among(
    rows: Array,
    a_starts: Array,
    a_columns: Array,
    a_values: Array,
    b_starts: Array,
    b_columns: Array,
    b_values: Array,
    only_starts: Array,
    only_columns: Array,
    divisors: Array,
    ties: Array,
    places: Array,
    fallback: Array,
    columns: Array,
    scores: Array,
    counts: Array,
    own: Array,
) -> None:
    sums, k = np.zeros(len(divisors)), columns.shape[1]  # only the sums that are wanted are ever cleared
    keys = np.empty(k)
    for at, row in enumerate(rows):
        wanted, size, best = only_columns[only_starts[row] : only_starts[row + ONE]], 0, columns[at]
        for column in wanted:
            sums[column] = 0
        for edge in range(a_starts[row], a_starts[row + ONE]):
            via, vote = a_columns[edge], a_values[edge] if len(a_values) else 1.0
            for p in range(b_starts[via], b_starts[via + ONE]):
                sums[b_columns[p]] += vote * b_values[p] if len(b_values) else vote
        for column in wanted:
            score = sums[column] / divisors[column]
            if not score > 0 and places[column] < 0:
                continue
            key, place = _key(score) if score > 0 else -1.0 - places[column], size
            while place and (
                key > keys[place - 1] or (key == keys[place - 1] and ties[column] < ties[best[place - 1]])
            ):
                if place < k:
                    best[place], keys[place] = best[place - 1], keys[place - 1]
                place -= 1
            if place < k:
                best[place], keys[place], size = column, key, min(size + 1, k)
        for place, column in enumerate(best[:size]):
            scores[at, place] = sums[column] / divisors[column] if keys[place] >= 0 else fallback[column]
            own[at] += keys[place] >= 0
        counts[at] = size


@jit
def _dot(starts: Array, columns: Array, values: Array, one: np.uint32, other: np.uint32) -> float:
    p, q, total = starts[one], starts[other], 0.0
    while p < starts[one + ONE] and q < starts[other + ONE]:
        left, right = columns[p], columns[q]
        if left == right:
            total += values[p] * values[q]
        p += np.uint64(left <= right)
        q += np.uint64(left >= right)
    return total


@jit
def _pick(
    pool: Array,
    pool_scores: Array,
    sizes: Array,
    scored: Array,
    is_fill: Array,
    group_starts: Array,
    groups: Array,
    most: Array,
    term_starts: Array,
    terms: Array,
    weights: Array,
    variety: float,
    columns: Array,
    scores: Array,
    counts: Array,
    own: Array,
) -> None:
    """A count of -1 says that a row needs a larger pool.

    A pick can only lower scores. So the walk down the pool stops at the first that cannot beat the best so far, and an
    entry takes in the picks that it has missed only when it could win.
    """
    used, missed = np.zeros(len(most), np.int64), np.empty(pool.shape[1], np.int64)  # missed: the first; -1 when out
    for at in range(len(pool)):
        items, first_scores, values = pool[at], pool_scores[at], pool_scores[at].copy()
        size, count, is_short = sizes[at], 0, False
        missed[:] = 0
        while count < columns.shape[1]:
            best, best_key, best_is_fill, is_settled = -1, -1.0, False, size < len(items) or size == len(is_fill)
            for p in range(size):
                item = items[p]
                fills = p >= scored[at] and is_fill[item]
                if best >= 0 and (fills != best_is_fill or _key(first_scores[p]) <= best_key):
                    is_settled = True
                    break
                if missed[p] < 0 or _key(values[p]) <= best_key:
                    continue
                for q in range(group_starts[item], group_starts[item + ONE]):
                    if used[groups[q]] >= most[groups[q]]:
                        missed[p] = -1
                while variety > 0 and 0 <= missed[p] < count:
                    values[p] *= max(1 - variety * _dot(term_starts, terms, weights, columns[at, missed[p]], item), 0)
                    missed[p] += 1
                if missed[p] >= 0 and _key(values[p]) > best_key:
                    best, best_key, best_is_fill = p, _key(values[p]), fills
            is_short = not is_settled
            if is_short or best < 0:
                break
            item = items[best]
            columns[at, count], scores[at, count], missed[best] = item, values[best], -1
            count += 1
            own[at] += best < scored[at]
            for q in range(group_starts[item], group_starts[item + ONE]):
                used[groups[q]] += 1
        for item in columns[at, :count]:
            for q in range(group_starts[item], group_starts[item + ONE]):
                used[groups[q]] = 0
        counts[at] = -1 if is_short else count
