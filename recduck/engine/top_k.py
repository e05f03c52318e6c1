"""Run the kernel in short steps on a pool of threads, so that it can show progress and be stopped."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy import ndarray as Array

from recduck.engine import kernel
from recduck.engine.csr import CsrMatrix, TopK

type Advance = Callable[[float], None]
type Progress = Callable[[float], AbstractContextManager[Advance]]

_WORK_A_STEP = 50_000_000
_WORK_A_ROW = 200
_ONES = np.empty(0)


def _quietly(total: float) -> AbstractContextManager[Advance]:
    return nullcontext(lambda done: None)


class TopKProduct:
    """The arguments of `kernel.top_k`. A missing weight or norm is 1; an infinite norm rules a column out."""

    def __init__(
        self,
        a: CsrMatrix,
        b: CsrMatrix,
        skip: CsrMatrix,
        tie: Array,
        feature_weights: Array = _ONES,
        row_norms: Array = _ONES,
        column_norms: Array | None = None,
        shrink: float = 0.0,
    ) -> None:
        self.left, self.right, self.excluded, self.tie_ranks = a, b, skip, tie
        self._weighing = feature_weights, row_norms, column_norms, shrink
        self._arguments = (
            *(a.indptr, a.indices, a.data, feature_weights, b.indptr, b.indices, b.data, row_norms),
            *(np.ones(b.column_count) if column_norms is None else column_norms, float(shrink)),
            *(skip.indptr, skip.indices, np.ascontiguousarray(tie, np.uint32)),
        )

    def with_divisors(self, divisors: Array, tie: Array) -> TopKProduct:
        """With each column's scores divided, and ties broken another way."""
        feature_weights, row_norms, norms, shrink = self._weighing
        b, norms = self.right, np.ones(len(divisors)) if norms is None else norms
        if shrink and ((divisors != 1) & np.isfinite(divisors)).any():  # a norm would leave the shrink undivided
            values = (b.data if len(b.data) else 1) / divisors[b.indices]
            b, divisors = (
                CsrMatrix(b.indptr, b.indices, b.column_count, values),
                np.where(np.isfinite(divisors), 1, np.inf),
            )
        return TopKProduct(self.left, b, self.excluded, tie, feature_weights, row_norms, norms * divisors, shrink)

    def count_operations(self, rows: Array) -> Array:
        """The joined edges of each row: known before any is computed."""
        return self.left.count_operations(self.right, rows)

    def iterate_sums(self, blocks: Iterable[Array]) -> Iterator[Any]:
        """For each block of rows, all its sums as a SciPy array: before any norm, so that they can be added up."""
        feature_weights, onward = self._weighing[0], self.right.matrix
        for rows in blocks:
            own = self.left.select_rows(rows).resize(len(rows), self.right.row_count).matrix
            own.data *= feature_weights[own.indices] if len(feature_weights) else 1
            yield own @ onward

    def with_sums(self, rows: Array, sums: Any) -> TopKProduct:
        """Ready to rank some rows by the given sums, in place of its own."""
        picks = CsrMatrix.from_coordinates(rows, np.arange(len(rows)), (self.left.row_count, len(rows)))
        return TopKProduct(picks, CsrMatrix.from_scipy(sums), self.excluded, self.tie_ranks, _ONES, *self._weighing[1:])

    def compute_top_k(self, rows: Array, k: int, threads: int = 1, progress: Progress = _quietly) -> TopK:
        """`rows` are of uint32. `progress` is given the total work."""
        out = TopK.create_empty(len(rows), min(k, self.right.column_count) or 1)
        if len(rows) == 1:
            kernel.compute_top_k(rows, *self._arguments, *out)
        else:
            with progress(float((work := self.count_operations(rows)).sum())) as advance:
                run_in_chunks(partial(self._step, rows, out), work, threads, advance)
        return out

    def _step(self, rows: Array, out: TopK, first: int, last: int) -> None:
        kernel.compute_top_k(rows[first:last], *self._arguments, *(part[first:last] for part in out))


def compute_product_at(a: CsrMatrix, b: CsrMatrix, at: CsrMatrix, threads: int) -> Array:
    """The product of two edge lists, for each edge of a third."""
    out, edges = (
        np.empty(len(at.indices), np.float32),
        (a.indptr, a.indices, a.explicit_data, b.indptr, b.indices, b.explicit_data),
    )

    def step(first: int, last: int) -> None:
        kernel.compute_product_at(first, last, *edges, b.column_count, at.indptr, at.indices, out)

    run_in_chunks(step, a.count_operations(b, np.arange(at.row_count)), threads, lambda done: None)
    return out


def run_in_chunks(step: Callable[[int, int], None], work: Array, threads: int, advance: Advance) -> None:
    """Call `step(first, last)` on runs of rows with about equal work."""
    if not len(work):
        return
    done = np.cumsum(work + np.uint64(_WORK_A_ROW))
    steps = int(max(done[-1] // _WORK_A_STEP, min(16 * threads, done[-1] // 1_000_000), 1))
    cuts = np.unique([0, *np.searchsorted(done, np.linspace(0, done[-1], steps + 1)[1:-1]), len(work)]).tolist()
    pool = ThreadPoolExecutor(threads)
    try:
        for (first, last), _ in zip(pairwise(cuts), pool.map(step, cuts[:-1], cuts[1:]), strict=True):
            advance(float(work[first:last].sum()))
    finally:
        pool.shutdown(cancel_futures=True)
