"""Edge lists in the form that the kernel reads."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray as Array
lazy from scipy.sparse import csr_array

from recduck.engine import kernel


def _starts(counts: Array) -> Array:
    starts = np.zeros(len(counts) + 1, np.uint64)
    starts[1:] = np.cumsum(counts)
    return starts


def _tally(keys: Array, size: int) -> Array:
    counts = np.zeros(size, np.uint64)
    kernel.count_keys(keys, counts)
    return counts


@dataclass(frozen=True)
class CsrMatrix:
    """Row r has the columns `columns[starts[r]:starts[r + 1]]`. No values means all ones, and no column twice."""

    indptr: Array
    indices: Array
    column_count: int
    data: Array = field(default_factory=lambda: np.empty(0))

    @classmethod
    def from_coordinates(
        cls, rows: Array, columns: Array, shape: tuple[int, int], values: Array | None = None
    ) -> CsrMatrix:
        rows = np.asarray(rows, np.uint32)
        starts = _starts(_tally(rows, shape[0]))
        if (rows[1:] < rows[:-1]).any():
            order = np.empty(len(rows), np.uint32)  # by a counting sort, several times quicker than NumPy's stable one
            kernel.scatter_rows(np.arange(len(rows) + 1, dtype=np.uint64), rows, starts.copy(), order)
            columns, values = columns[order], None if values is None else values[order]
        weights = np.empty(0) if values is None else np.ascontiguousarray(values, np.float64)
        return cls(starts, np.ascontiguousarray(columns, np.uint32), shape[1], weights)

    @classmethod
    def create_identity(cls, size: int) -> CsrMatrix:
        return cls(np.arange(size + 1, dtype=np.uint64), np.arange(size, dtype=np.uint32), size)

    @classmethod
    def create_one_hot(cls, columns: Array, column_count: int) -> CsrMatrix:
        """Return a matrix whose row i has a single 1, at `columns[i]`."""
        return cls(np.arange(len(columns) + 1, dtype=np.uint64), np.asarray(columns, np.uint32), column_count)

    @classmethod
    def create_empty(cls, height: int, width: int) -> CsrMatrix:
        return cls(np.zeros(height + 1, np.uint64), np.empty(0, np.uint32), width)

    @classmethod
    def from_top_k(cls, lists: TopK, width: int) -> CsrMatrix:
        """In the lists' own memory, so they are of no more use."""
        (rows, k), starts = lists.indices.shape, _starts(lists.counts)
        columns, values = lists.indices.ravel(), lists.scores.ravel()
        runs = _starts(np.column_stack([lists.counts, k - lists.counts]).ravel())  # each list, and then its padding
        for each in (columns, values):
            kernel.gather_rows(np.arange(0, 2 * rows, 2, dtype=np.uint32), runs, each, each)
        return cls(starts, columns[: starts[-1]], width, values[: starts[-1]])

    @classmethod
    def from_dense(cls, scores: Array) -> CsrMatrix:
        height, width = scores.shape
        columns = np.tile(np.arange(width, dtype=np.uint32), (height, 1))
        return replace(cls.from_column_grid(columns, width), data=scores.ravel())

    @classmethod
    def from_column_grid(cls, columns: Array, width: int) -> CsrMatrix:
        """Equally many columns in each row."""
        return cls(np.arange(len(columns) + 1, dtype=np.uint64) * np.uint64(columns.shape[1]), columns.ravel(), width)

    @classmethod
    def from_scipy(cls, matrix: Any) -> CsrMatrix:
        """From a SciPy sparse array."""
        rows = matrix.tocsr()
        return cls(rows.indptr.astype(np.uint64), rows.indices.astype(np.uint32), rows.shape[1], rows.data)

    @classmethod
    def stack_rows(cls, parts: list[CsrMatrix]) -> CsrMatrix:
        """The rows of each in turn. Either all that have edges have values, or none has."""
        if len(parts) == 1:
            return parts[0]
        starts = _starts(np.concatenate([part.row_lengths for part in parts]))
        values = np.concatenate([part.data for part in parts if len(part.data)] or [parts[0].data])
        return cls(starts, np.concatenate([part.indices for part in parts]), parts[-1].column_count, values)

    @property
    def nbytes(self) -> int:
        return self.indptr.nbytes + self.indices.nbytes + self.data.nbytes

    @property
    def row_count(self) -> int:
        return len(self.indptr) - 1

    @property
    def row_lengths(self) -> Array:
        return np.diff(self.indptr).astype(np.int64)

    @property
    def row_indices(self) -> Array:
        return np.repeat(np.arange(self.row_count, dtype=np.uint32), self.row_lengths)

    @property
    def explicit_data(self) -> Array:
        """The values, with the ones spelled out."""
        return self.data if len(self.data) else np.ones(len(self.indices))

    @property
    def matrix(self) -> Any:
        """As a SciPy sparse array."""
        return csr_array(
            (self.explicit_data, self.indices, self.indptr), (self.row_count, self.column_count), copy=True
        )

    def count_operations(self, onward: CsrMatrix, rows: Array) -> Array:
        """How many edges some rows have once joined to `onward`."""
        work = np.zeros(len(rows), np.uint64)
        kernel.count_row_operations(np.asarray(rows, np.uint32), self.indptr, self.indices, onward.indptr, work)
        return work

    def transpose_pattern(self) -> CsrMatrix:
        """Without values. Each row of the result is sorted."""
        starts = _starts(_tally(self.indices, self.column_count))
        columns = np.empty_like(self.indices)
        kernel.scatter_rows(self.indptr, self.indices, starts.copy(), columns)
        return CsrMatrix(starts, columns, self.row_count)

    def transpose(self) -> CsrMatrix:
        """Transposed, with its values."""
        return CsrMatrix.from_coordinates(
            self.indices, self.row_indices, (self.column_count, self.row_count), self.data if len(self.data) else None
        )

    def select_rows(self, rows: Array) -> CsrMatrix:
        """The given rows, renumbered from 0."""
        rows = np.asarray(rows, np.uint32)
        starts = _starts(self.indptr[rows + 1] - self.indptr[rows])
        columns, values = (np.empty(starts[-1] if len(x) else 0, x.dtype) for x in (self.indices, self.data))
        kernel.gather_rows(rows, self.indptr, self.indices, columns)
        if len(values):
            kernel.gather_rows(rows, self.indptr, self.data, values)
        return CsrMatrix(starts, columns, self.column_count, values)

    def get_row(self, row: int) -> CsrMatrix:
        first, last = self.indptr[row], self.indptr[row + 1]
        starts = np.array([0, last - first], np.uint64)
        return CsrMatrix(starts, self.indices[first:last], self.column_count, self.data[first:last])

    def drop_columns(self, columns: Array, width: int) -> CsrMatrix:
        """Of a single row."""
        wanted = np.ones(width, bool)
        wanted[columns] = False
        kept = wanted[self.indices]
        columns, values = self.indices[kept], self.data[kept] if len(self.data) else self.data
        return CsrMatrix(np.array([0, len(columns)], np.uint64), columns, width, values)

    def resize(self, height: int, width: int) -> CsrMatrix:
        """With room for rows and columns that have no edge."""
        starts = self.indptr if height == self.row_count else np.pad(self.indptr, (0, height - self.row_count), "edge")
        return CsrMatrix(starts, self.indices, width, self.data)

    def subsample_rows(self, most: int) -> CsrMatrix:
        """At most so many edges of each row, evenly spaced."""
        wanted = np.ones(len(self.indices), bool)
        for row in np.flatnonzero(self.row_lengths > most):
            own = wanted[self.indptr[row] : self.indptr[row + 1]]
            own[:] = False
            own[np.linspace(0, len(own) - 1, most).astype(int)] = True
        return self.filter_entries(wanted)

    def mask_first_entries(self, k: int) -> Array:
        """Of each edge, within its row."""
        leading = np.minimum(self.row_lengths, k)
        runs = np.column_stack([leading, self.row_lengths - leading])
        return np.repeat(np.tile([True, False], self.row_count), runs.ravel())

    def keep_first_entries(self, k: int) -> CsrMatrix:
        return self.filter_entries(self.mask_first_entries(k))

    def filter_entries(self, wanted: Array) -> CsrMatrix:
        """The edges for which `wanted` is true."""
        if wanted.all():
            return self
        starts, size = np.zeros_like(self.indptr), np.count_nonzero(wanted)
        columns, values = (np.empty(size + 1 if len(x) else 0, x.dtype) for x in (self.indices, self.data))
        kernel.filter_entries(self.indptr, wanted, self.indices, starts, columns)
        if len(values):
            kernel.filter_entries(self.indptr, wanted, self.data, starts, values)
        return CsrMatrix(starts, columns[:size], self.column_count, values[:size])


class TopK(NamedTuple):
    """One ranked list a row: its first `counts[row]` columns and scores."""

    indices: Array
    scores: Array
    counts: Array

    @classmethod
    def create_empty(cls, rows: int, k: int) -> TopK:
        return cls(np.zeros((rows, k), np.uint32), np.zeros((rows, k)), np.zeros(rows, np.int64))

    @property
    def valid_mask(self) -> Array:
        return np.arange(self.indices.shape[1]) < self.counts[:, None]
