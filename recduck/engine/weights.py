"""The result of fitting an item model."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from numpy import ndarray as Array

from recduck.engine.csr import CsrMatrix


@dataclass(frozen=True)
class Weights:
    """Row i of `matrix` holds what a like of item i adds to the scores of other items."""

    matrix: CsrMatrix
    entry_values: Mapping[str, Array] = field(default_factory=dict)  # further data arrays for `matrix`, by name
    item_values: Mapping[str, Array] = field(default_factory=dict)  # arrays by item index, by name

    @property
    def nbytes(self) -> int:
        arrays = *self.entry_values.values(), *self.item_values.values()
        return self.matrix.nbytes + sum(array.nbytes for array in arrays)

    def get_matrix(self, name: str) -> CsrMatrix:
        """Return `matrix` with `entry_values[name]` as its data."""
        return replace(self.matrix, data=self.entry_values[name])
