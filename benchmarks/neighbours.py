"""From a sparse matrix to the top 80 cosine neighbours of each row, by three libraries in one process."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import similaripy
from implicit.nearest_neighbours import all_pairs_knn, normalize
from scipy.sparse import csr_matrix

from recduck.engine.csr import CsrMatrix
from recduck.engine.top_k import TopKProduct

K = 80


def read_matrix(path: str, rows: str, columns: str) -> csr_matrix:
    ratings = pd.read_csv(path, usecols=[rows, columns])
    places = pd.factorize(ratings[rows])[0], pd.factorize(ratings[columns])[0]
    return csr_matrix((np.ones(len(ratings)), places))


def by_recduck(matrix: csr_matrix, threads: int) -> np.ndarray:
    own = CsrMatrix(matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.shape[1])
    rows, norms = np.arange(own.row_count, dtype=np.uint32), np.sqrt(own.row_lengths)
    product = TopKProduct(
        own,
        own.transpose_pattern(),
        CsrMatrix.create_identity(own.row_count),
        rows,
        row_norms=norms,
        column_norms=norms,
    )
    return product.compute_top_k(rows, K, threads).scores


def contestants(matrix: csr_matrix, threads: int) -> dict[str, Callable[[], object]]:
    """Each peer gets the type and layout that it prefers. They count a row as its own neighbour, hence K + 1."""
    single, by_column = matrix.astype(np.float32), matrix.T.tocsr()
    return {
        "recduck": lambda: by_recduck(matrix, threads),
        "implicit": lambda: all_pairs_knn(
            normalize(by_column.T).T.tocsr(), K + 1, show_progress=False, num_threads=threads
        ),
        "similaripy": lambda: similaripy.cosine(single, k=K + 1, num_threads=threads, verbose=False),
    }


def check_agreement(answers: dict, rows: int) -> None:
    """All three must have found the same similarities."""
    ours = answers["recduck"].sum(axis=1)
    for peer in ("implicit", "similaripy"):
        theirs = np.asarray(answers[peer].tocsr().sum(axis=1)).ravel()[:rows] - 1
        np.testing.assert_allclose(theirs, ours, rtol=1e-3, atol=1e-3, err_msg=peer)
