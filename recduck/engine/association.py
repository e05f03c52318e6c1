"""Which columns of a table of ones go together more than chance, as `recduck_associations` defines it."""

from dataclasses import dataclass, field

import numpy as np
from numpy import ndarray as Array

from recduck.engine.csr import CsrMatrix, TopK
from recduck.engine.jit import jit

ONE = np.uint64(1)


@dataclass(frozen=True)
class AssociationScores(CsrMatrix):
    """Each row's summed correlations. `figures` has, for each edge, the shared count and lift of its strongest pair."""

    figures: Array = field(default_factory=lambda: np.empty((0, 2)))

    def get_statistics(self, lists: TopK) -> Array:
        """For each entry of some lists that were drawn from these rows."""
        return _look_up(self.indptr, self.indices, self.column_count, self.figures, lists.indices, lists.counts)


class Associations:
    def __init__(self, by_row: CsrMatrix, least_lift: float) -> None:
        by_column = by_row.transpose_pattern()
        self._arguments = (
            *(by_column.indptr, by_column.indices, by_row.indptr, by_row.indices),
            *(by_column.row_lengths.astype(float), least_lift),
        )
        self.column_count, self.nbytes = by_row.column_count, by_row.nbytes + by_column.nbytes

    def compute_scores(self, anchors: CsrMatrix, least_shared: int) -> AssociationScores:
        starts, columns, values, figures = _associate(anchors.indptr, anchors.indices, least_shared, *self._arguments)
        return AssociationScores(starts, columns, self.column_count, values, figures)


@jit(error_model="numpy")
def _associate(
    anchor_starts: Array,
    anchors: Array,
    least_shared: int,
    row_starts: Array,
    rows: Array,
    starts: Array,
    columns: Array,
    sizes: Array,
    least_lift: float,
) -> tuple[Array, Array, Array, Array]:
    height, width, total = len(anchor_starts) - 1, len(sizes), float(len(starts) - 1)
    out_starts, out = np.zeros(height + 1, np.uint64), np.empty(height * width, np.uint32)
    sums, figures, strongest = np.empty(len(out)), np.empty((len(out), 2)), np.empty(width)
    shared, found, slots, end = np.zeros(width, np.uint32), np.empty(width + 1, np.uint32), np.full(width, -1), 0
    for at in range(height):
        first = end
        for anchor in anchors[anchor_starts[at] : anchor_starts[at + 1]]:
            for row in rows[row_starts[anchor] : row_starts[anchor + ONE]]:
                for p in range(starts[row], starts[row + ONE]):
                    shared[columns[p]] += np.uint32(1)
            shared[anchor], size, many = 0, sizes[anchor], 0
            for column in range(width):  # with no branch to mispredict
                found[many] = column
                many += shared[column] >= least_shared
            for column in found[:many]:
                both, other = float(shared[column]), sizes[column]
                lift = both * total / (size * other)
                if not lift > least_lift:
                    continue
                phi = (both * total - size * other) / np.sqrt(size * (total - size) * other * (total - other))
                if slots[column] < first:
                    slots[column], out[end], sums[end], strongest[column] = end, column, 0, -1
                    end += 1
                slot, key = slots[column], np.floor(phi * 1e9 + 0.5)
                sums[slot] += phi
                if key > strongest[column] or (
                    key == strongest[column] and (both, lift) > (figures[slot, 0], figures[slot, 1])
                ):
                    strongest[column], figures[slot, 0], figures[slot, 1] = key, both, lift
            shared[:] = 0
        out_starts[at + 1] = end
    return out_starts, out[:end], sums[:end], figures[:end]


@jit
def _look_up(starts: Array, columns: Array, width: int, figures: Array, wanted: Array, counts: Array) -> Array:
    out, slots = np.zeros((*wanted.shape, 2)), np.empty(width, np.uint64)
    for row in range(len(wanted)):
        for p in range(starts[row], starts[row + 1]):
            slots[columns[p]] = p
        for place in range(counts[row]):
            out[row, place] = figures[slots[wanted[row, place]]]
    return out
