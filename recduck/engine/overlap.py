"""How many rows two columns share, in microseconds even for the busiest."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy import ndarray as Array

from recduck.engine.csr import CsrMatrix, TopK
from recduck.engine.jit import jit

ONE, SIX, LOW_BITS = map(np.uint64, (1, 6, 63))
_NO_ROWS = CsrMatrix.create_empty(0, 0)


class Overlaps:
    """A column that one row in 64 has also gets a set of bits, which is at most twice the size of its list."""

    def __init__(self, by_column: CsrMatrix) -> None:
        words, busy = (
            by_column.column_count // 64 + 1,
            np.flatnonzero(by_column.row_lengths * 64 >= by_column.column_count),
        )
        slots, bits = np.full(by_column.row_count, -1), np.zeros((len(busy), words), np.uint64)
        slots[busy] = np.arange(len(busy))
        for slot, column in enumerate(busy.tolist()):
            _mark(by_column.get_row(column).indices, bits[slot])
        self.by_column, self.nbytes = by_column, bits.nbytes
        self._arguments = by_column.indptr, by_column.indices, slots, bits

    def count_shared_rows(self, columns: Array, lists: TopK, added: CsrMatrix = _NO_ROWS) -> Array:
        """Return how many rows each of `columns` (uint32) shares with each entry of its list.

        `added` has further rows for each column, sorted, and none of them in `by_column`.
        """
        out = np.zeros(lists.indices.shape, np.int64)
        _count(columns, lists.indices, lists.counts, *self._arguments, added.indptr, added.indices, out)
        return out


@intrinsic
def _popcount(typing_context: Any, word: Any) -> Any:
    return types.uint64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@jit
def _mark(rows: Array, bits: Array) -> None:
    for row in rows:
        bits[row >> SIX] |= ONE << (row & LOW_BITS)


@jit
def _marked(rows: Array, bits: Array) -> np.uint64:
    total = np.uint64(0)
    for row in rows:
        total += (bits[row >> SIX] >> (row & LOW_BITS)) & ONE
    return total


@jit
def _count(
    columns: Array,
    others: Array,
    sizes: Array,
    starts: Array,
    rows: Array,
    slots: Array,
    bits: Array,
    added_indptr: Array,
    added: Array,
    out: Array,
) -> None:
    if len(added):
        _count_added(columns, others, sizes, starts, rows, added_indptr, added, out)
    spare = np.zeros(bits.shape[1], np.uint64)
    for line, column in enumerate(columns):
        if column >= len(slots):
            continue
        is_busy, listed = slots[column] >= 0, rows[starts[column] : starts[column + ONE]]
        own = bits[slots[column]] if is_busy else spare
        if not is_busy:
            _mark(listed, spare)
        for at, other in enumerate(others[line, : sizes[line]]):
            if other >= len(slots):
                continue
            if slots[other] < 0:
                out[line, at] += np.int64(_marked(rows[starts[other] : starts[other + ONE]], own))
            elif not is_busy:
                out[line, at] += np.int64(_marked(listed, bits[slots[other]]))
            else:
                theirs, total = bits[slots[other]], np.uint64(0)
                for word in range(len(own)):
                    total += _popcount(own[word] & theirs[word])
                out[line, at] += np.int64(total)
        if not is_busy:
            for row in listed:
                spare[row >> SIX] = 0


@jit
def _count_added(
    columns: Array,
    others: Array,
    sizes: Array,
    indptr: Array,
    rows: Array,
    added_indptr: Array,
    added: Array,
    out: Array,
) -> None:
    for index, column in enumerate(columns):
        own, own_added = _get_rows(indptr, rows, column), _get_rows(added_indptr, added, column)
        for position, other in enumerate(others[index, : sizes[index]]):
            other_added = _get_rows(added_indptr, added, other)
            out[index, position] += (
                _count_common(own_added, _get_rows(indptr, rows, other))
                + _count_common(other_added, own)
                + _count_common(other_added, own_added)
            )


@jit
def _get_rows(indptr: Array, rows: Array, column: int) -> Array:
    return rows[indptr[column] : indptr[column + 1]] if column + 1 < len(indptr) else rows[:0]


@jit
def _count_common(values: Array, sorted_values: Array) -> int:
    return (np.searchsorted(sorted_values, values, "right") - np.searchsorted(sorted_values, values)).sum()
