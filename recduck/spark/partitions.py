"""The Spark implementation of the map-reduce protocol through which models read users."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy import ndarray as Array
from pyspark import RDD
from pyspark.sql import SparkSession
from scipy import sparse

from recduck.engine.csr import TopK
from recduck.engine.interactions import Interactions
from recduck.engine.top_k import TopKProduct
from recduck.errors import UsageError
from recduck.runtime.limits import Limits
from recduck.runtime.session import Session
from recduck.spark.runtime import broadcast_value, persist_chunks, serialize_to_chunks, shuffle_blocks
from recduck.spark.transfer import DatabaseContents, open_database, store_event_partition
from recduck.store.dataset import Dataset
from recduck.store.partitions import Partitioned
from recduck.store.snapshot import Snapshot

MAX_BLOCK_CELLS = 2_000_000  # the maximum number of sums in one shuffled block


@dataclass(frozen=True)
class SparkPartitions[T](Partitioned[T]):
    """Each partition is a recduck file that Spark stores as bytes. A task opens a copy and applies all `steps`."""

    spark: SparkSession
    files: RDD
    limits: Limits
    empty_value: Any  # the result for a partition with no users, computed on the driver; it gives the shape
    steps: tuple[Callable[[Any], Any], ...] = ()

    def map[U](self, function: Callable[[T], U]) -> Partitioned[U]:
        mapped = replace(self, empty_value=function(self.empty_value), steps=(*self.steps, function))
        return cast(Partitioned[U], mapped)

    def sum(self) -> Array:
        total = np.zeros(np.shape(self.empty_value), np.result_type(np.asarray(self.empty_value), np.int64))
        if total.size * self.files.getNumPartitions() <= MAX_BLOCK_CELLS:
            return sum(self._compute_values().collect(), total)
        flat, boundaries = total.reshape(-1), range(MAX_BLOCK_CELLS, total.size, MAX_BLOCK_CELLS)
        block_sums = self._shuffle_blocks(
            lambda value: np.split(np.ravel(value), boundaries), lambda _, blocks: sum(blocks)
        )
        for target, block in zip(np.split(flat, boundaries), block_sums, strict=True):
            target[:] = block
        return total

    def find_top_k(self, rows: Array, k: int, label: str) -> TopK:
        product, rows, threads = cast(TopKProduct, self.empty_value), np.asarray(rows, np.uint32), self.limits.threads
        self.limits.check_top_k_memory(len(rows), min(k, product.right.column_count))
        if not len(rows):
            return product.compute_top_k(rows, k)
        blocks = self._split_rows(rows, product.right.column_count)

        def compute_block_top_k(block_index: int, partial_sums: Iterator[Any]) -> TopK:
            return product.with_sums(blocks[block_index], _sum_sparse_blocks(partial_sums)).compute_top_k(
                blocks[block_index], k, threads
            )

        results = self._shuffle_blocks(
            lambda partition_product: partition_product.iterate_sums(blocks), compute_block_top_k
        )
        return TopK(*map(np.concatenate, zip(*results, strict=True)))

    def _split_rows(self, rows: Array, column_count: int) -> list[Array]:
        """Split `rows` into blocks of at most about `MAX_BLOCK_CELLS` sums.

        For a large catalog, an extra pass gives an upper bound on the nonzero sums of each row.
        """
        sizes, task_count = np.full(len(rows), column_count), self.files.getNumPartitions()
        if sizes.sum() > 100 * MAX_BLOCK_CELLS:
            sizes = 1 + np.minimum(
                self.map(lambda product: cast(TopKProduct, product).count_operations(rows).astype(np.int64)).sum(),
                column_count,
            )
        block_indexes = (np.cumsum(sizes) - sizes) // max(1, min(MAX_BLOCK_CELLS, sizes.sum() // (4 * task_count)))
        return np.split(rows, 1 + np.flatnonzero(np.diff(block_indexes)))

    def _shuffle_blocks[U](
        self, split: Callable[[Any], Iterable[Any]], combine: Callable[[int, Iterator[Any]], U]
    ) -> Iterator[U]:
        return shuffle_blocks(self.spark, self._compute_values(), split, combine, self.files.getNumPartitions())

    def _compute_values(self) -> RDD:
        """Return an RDD with the result of `steps` for each partition."""
        limits, steps = self.limits, self.steps

        def apply_steps(files: Iterable[bytes]) -> Iterator[Any]:
            for data in files:
                with _create_temp_database_path() as path:
                    path.write_bytes(data)
                    with (
                        open_database(limits, path, read_only=True) as connection,
                        connection.lock_session() as session,
                    ):
                        value = Snapshot.from_session(session)
                        for step in steps:
                            value = step(value)
                yield value

        return self.files.mapPartitions(apply_steps)


def _sum_sparse_blocks(blocks: Iterable[Any]) -> Any:
    """Return the sum of the sparse `blocks`. Several are added at once, because each addition reads the whole sum."""

    def add_blocks(pending: list[Any]) -> Any:
        return sparse.hstack([sparse.eye_array(pending[0].shape[0])] * len(pending), "csr") @ sparse.vstack(
            pending, "csr"
        )

    pending = []
    for block in blocks:
        pending.append(block)
        if sum(matrix.nnz for matrix in pending) > 4 * MAX_BLOCK_CELLS:
            pending = [add_blocks(pending)]
    return add_blocks(pending)


class DriverDataset(Snapshot):
    """The driver's dataset, which has the items. Users are reachable only through `partitions`."""

    user_partitions: Partitioned[Dataset]

    @property
    def partitions(self) -> Partitioned[Dataset]:
        return self.user_partitions

    @property
    def interactions(self) -> Interactions:
        raise UsageError(
            "this model reads all users at once, so it cannot run on Spark; sum through dataset.partitions"
        )


@contextmanager
def distribute_partitions(
    spark: SparkSession, session: Session, events: RDD, limits: Limits
) -> Iterator[DriverDataset]:
    """Build one database file per partition of `events`, each starting from the contents of `session`."""

    def build_partition_file(partition: Any) -> Iterator[bytes]:
        with _create_temp_database_path() as path:
            with open_database(limits, path) as connection:
                store_event_partition(connection, contents.value, partition)
            return serialize_to_chunks(path.read_bytes())

    with (
        broadcast_value(spark.sparkContext, DatabaseContents.read_from(session)) as contents,
        persist_chunks(events.flatMap(build_partition_file)) as files,
    ):
        dataset = DriverDataset.from_session(session)
        dataset.user_partitions = SparkPartitions(spark, files, limits, Snapshot.from_session(session))
        yield dataset


@contextmanager
def _create_temp_database_path() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="recduck-") as directory:
        yield Path(directory) / "partition.duckdb"
