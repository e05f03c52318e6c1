"""The engine's own parts, against dense NumPy."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from recduck.engine.csr import CsrMatrix, TopK
from recduck.engine.overlap import Overlaps


@given(st.integers(0, 10**6))
@settings(max_examples=30)
def test_overlaps_of_busy_and_rare_columns(seed):
    rng = np.random.default_rng(seed)
    seen = rng.random((12, 700)) < rng.choice([0, 0.01, 0.4], (12, 1))
    columns = rng.integers(13, size=20, dtype=np.uint32)  # 12 is an item that the store has not numbered
    lists = TopK(rng.integers(13, size=(20, 6), dtype=np.uint32), np.zeros((20, 6)), rng.integers(7, size=20))
    shared = np.pad(seen.astype(int) @ seen.T, (0, 1))
    found = Overlaps(CsrMatrix.from_scipy(csr_array(seen))).count_shared_rows(columns, lists)
    assert np.array_equal(found, shared[columns[:, None], lists.indices] * lists.valid_mask)


@given(st.lists(st.lists(st.integers(0, 9), unique=True), min_size=1, max_size=6), st.integers(0, 5))
def test_the_first_edges_of_each_row(rows, k):
    lines, columns = [at for at, row in enumerate(rows) for _ in row], np.array(sum(rows, []))
    first = CsrMatrix.from_coordinates(lines, columns, (len(rows), 10)).keep_first_entries(k)
    assert [first.get_row(at).indices.tolist() for at in range(len(rows))] == [row[:k] for row in rows]


@given(st.integers(0, 10**6))
@settings(max_examples=30)
def test_padding_and_unwanted_edges_are_dropped(seed):
    rng = np.random.default_rng(seed)
    columns = np.array([rng.permutation(9)[:4] for _ in range(6)], np.uint32)
    lists, expected = TopK(columns, rng.random((6, 4)), rng.integers(5, size=6)), np.zeros((6, 9))
    np.put_along_axis(expected, columns, lists.scores * lists.valid_mask, axis=1)
    edges = CsrMatrix.from_top_k(lists, 9)
    assert np.array_equal(edges.matrix.toarray(), expected)
    assert np.array_equal(edges.filter_entries(edges.data > 0.5).matrix.toarray(), expected * (expected > 0.5))
