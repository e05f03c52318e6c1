"""Dense linear algebra on the first so many columns of an edge list."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy import ndarray as Array
lazy from scipy.linalg import lapack

from recduck.engine import kernel
from recduck.engine.csr import CsrMatrix
from recduck.engine.top_k import Advance, TopKProduct, run_in_chunks

_BLOCK = 256


def compute_gram_matrix(
    x: CsrMatrix, transposed: CsrMatrix, link: Array, size: int, threads: int, advance: Advance
) -> Array:
    """The lower triangle of X'WX, where `link` is the diagonal of W. The rows of `x` must be sorted.

    `advance` is given shares of the whole.
    """
    lower, work = np.zeros((size, size)), TopKProduct(transposed, x, x, link).count_operations(np.arange(size))
    total = max(float(work.sum()), 1)

    def step(first: int, last: int) -> None:
        kernel.accumulate_dense_rows(
            first, last, transposed.indptr, transposed.indices, link, x.indptr, x.indices, lower
        )

    run_in_chunks(step, work, threads, lambda done: advance(done / total))
    return lower


def invert_in_place(lower: Array) -> None:
    """Turn the lower triangle of a positive definite matrix into that of its inverse, in place."""
    factor, failed = lapack.dpotrf(lower.T, overwrite_a=True, clean=False)
    if failed:
        raise np.linalg.LinAlgError
    lapack.dpotri(factor, overwrite_c=True)


def _full_rows(lower: Array, first: int, last: int) -> Array:
    corner = np.tril(lower[first:last, first:last])
    return np.hstack([lower[first:last, :first], corner + np.tril(corner, -1).T, lower[last:, first:last].T])


def get_weights_at(inverse: Array, rows: Array, columns: Array) -> Array:
    """Some of the values that `largest` picks from."""
    return -inverse[np.maximum(rows, columns), np.minimum(rows, columns)] / inverse.diagonal()[columns]


def select_largest_weights(inverse: Array, k: int, threads: int) -> Iterator[tuple[Array, Array, Array]]:
    """Of an inverse, each column over minus its diagonal: each row's k largest by size, as (row, column, value)."""
    size, diagonal = len(inverse), inverse.diagonal()

    def block(first: int) -> tuple[Array, Array, Array]:
        weights = _full_rows(inverse, first, min(first + _BLOCK, size))
        weights /= -diagonal
        # The kernel rounds to 9 places, and so these to 12: the last bits of the solve choose between no equal weights.
        rows, sizes = np.arange(len(weights), dtype=np.uint32), CsrMatrix.from_dense(np.abs(weights) * 1e3)
        own = CsrMatrix.from_coordinates(rows, rows + first, weights.shape)
        found = TopKProduct(CsrMatrix.create_identity(len(rows)), sizes, own, np.arange(size)).compute_top_k(rows, k)
        at, place = np.nonzero(found.scores >= 0.5e-9)
        return rows[at] + first, found.indices[at, place], weights[at, found.indices[at, place]]

    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(block, range(0, size, _BLOCK))
