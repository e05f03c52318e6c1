"""Map-reduce over partitions of the users: the only way in which `fit_weights` may aggregate over users.

On one machine there is one partition, and each function runs at once. On Spark there are many, and a function runs
later on another machine. So a function that is passed to `map` must read only its argument and plain values.
"""

from collections.abc import Callable
from typing import Protocol, cast

from numpy import ndarray as Array

from recduck.engine.csr import TopK
from recduck.engine.top_k import TopKProduct
lazy from recduck.store.dataset import Dataset


class Partitioned[T](Protocol):
    """One value per partition. Partitions share their item numbers and settings, and no user."""

    def map[U](self, function: Callable[[T], U]) -> Partitioned[U]: ...

    def sum(self) -> Array:
        """Add up the values, which are numbers or arrays of one shape."""

    def find_top_k(self, rows: Array, k: int, label: str) -> TopK:
        """Return the top `k` of `rows` in the sum of the values, which are products whose features are users.

        The norms, excluded columns and tie order of the products must be equal in every partition.
        """


class LocalPartition[T](Partitioned[T]):
    def __init__(self, dataset: Dataset, value: T) -> None:
        self.dataset, self.value = dataset, value

    def map[U](self, function: Callable[[T], U]) -> Partitioned[U]:
        return LocalPartition(self.dataset, function(self.value))

    def sum(self) -> Array:
        return cast(Array, self.value)

    def find_top_k(self, rows: Array, k: int, label: str) -> TopK:
        return self.dataset.find_top_k(cast(TopKProduct, self.value), rows, k, label)
