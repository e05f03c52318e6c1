"""Start Spark, validate what can run on it, and transfer Python values through it."""

import os
import pickle
import shutil
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import pyarrow as pa
from pyspark import RDD, SparkContext, StorageLevel
from pyspark.errors import PythonException
from pyspark.sql import DataFrame, SparkSession

from recduck.errors import RecduckError, UsageError
from recduck.models.base import MODELS
from recduck.models.spec import Spec, parse_spec
from recduck.runtime.limits import Limits, parse_limits

_CHUNK_BYTES = 2**20  # the JVM holds a whole record in memory, and rejects one over 2 GB


def session() -> SparkSession:
    """Return the active Spark session, or a new one configured by `spark-submit` or Spark's own settings."""
    _check_java()
    return SparkSession.builder.getOrCreate()


def _check_java() -> None:
    if SparkSession.getActiveSession() or "PYSPARK_GATEWAY_PORT" in os.environ:  # the JVM is already running
        return
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(home, "bin") if home else None):
        cause = f"JAVA_HOME, {home}, has none" if home else "there is none on PATH"
        raise RecduckError(f"Spark needs Java 17 or later, and {cause}; install it, or set JAVA_HOME to its directory")


def get_task_limits(events: DataFrame, memory_limit: str | None) -> Limits:
    """Return the thread and memory limits of one task. Raise `UsageError` if `events` is unsupported."""
    if not isinstance(events, DataFrame):
        _check_java()
        raise UsageError(f"events must be a Spark DataFrame, not {type(events).__name__}; db.load() reads other tables")
    if ".connect." in type(events).__module__:
        raise UsageError("Spark Connect has no RDDs, which recduck needs; run this job with spark-submit")
    if events.isStreaming:
        raise UsageError("events is a streaming DataFrame; pass a batch one from spark.read")
    return parse_limits(max(1, int(float(events.sparkSession.conf.get("spark.task.cpus", "1")))), memory_limit)


def check_model_supported(spec: Spec) -> None:
    """Raise `UsageError` if recommending with `spec` needs the events of other users."""
    if spec.model.reads_other_users(spec):
        names = [
            name for name, model in MODELS["rank"].items() if not model.reads_other_users(parse_spec(name, fitted=name))
        ]
        raise UsageError(
            f"{spec} cannot run on Spark, because its recommendations need other users' events;"
            f" fit one of {', '.join(names)}"
        )


def check_executors(spark: SparkSession) -> None:
    """Run one trivial task, and raise `RecduckError` if the executor cannot import recduck or its dependencies."""
    try:
        map_partition_tables(spark.range(0, 1, 1, 1), len).collect()
    except PythonException as error:
        if not (lines := [line for line in str(error).splitlines() if line.startswith("ModuleNotFoundError")]):
            raise
        raise RecduckError(
            f"an executor's Python lacks a package ({lines[-1]}); install recduck[spark] there, and name that Python"
            " in PYSPARK_PYTHON"
        ) from None


def capture_error[T](task: Callable[..., T], *arguments: Any) -> T | RecduckError:
    """Return the result of `task`, or its `RecduckError`. Spark would retry a raised one, and wrap it in a trace."""
    try:
        return task(*arguments)
    except RecduckError as error:
        return error


def unwrap_result[T](value: T | RecduckError) -> T:
    """Return `value`, or raise it if it is an error from `capture_error`."""
    if isinstance(value, RecduckError):
        raise value
    return value


def serialize_value(value: object) -> bytes:
    return zstd.compress(pickle.dumps(value, pickle.HIGHEST_PROTOCOL), level=1)


def deserialize_value(data: bytes) -> Any:
    return pickle.loads(zstd.decompress(data))


def serialize_to_chunks(value: object) -> Iterator[bytes]:
    """Return the serialized `value` in chunks of at most `_CHUNK_BYTES`."""
    data = serialize_value(value)
    return (data[offset : offset + _CHUNK_BYTES] for offset in range(0, len(data), _CHUNK_BYTES))


def deserialize_partitions(chunked: RDD) -> RDD:
    """Return an RDD with one value for each non-empty partition of `chunked`."""
    return chunked.mapPartitions(lambda chunks: [deserialize_value(data)] if (data := b"".join(chunks)) else [])


@contextmanager
def persist_chunks(chunked: RDD) -> Iterator[RDD]:
    """Persist `chunked` on the executors' disks, and yield its values. Spark recomputes lost partitions."""
    try:
        yield deserialize_partitions(chunked.persist(StorageLevel.DISK_ONLY))
    finally:
        chunked.unpersist()


@contextmanager
def broadcast_value(context: SparkContext, value: object) -> Iterator[Any]:
    """Yield a broadcast variable of `value`, and destroy it on exit."""
    broadcast = context.broadcast(value)
    try:
        yield broadcast
    finally:
        broadcast.destroy()


def combine_batches(batches: Iterable[pa.RecordBatch]) -> list[pa.Table]:
    """Return a list with `batches` as one table, or an empty list if they have no rows."""
    non_empty_batches = [batch for batch in batches if batch.num_rows]
    return [pa.Table.from_batches(non_empty_batches)] if non_empty_batches else []


def map_partition_tables(frame: DataFrame, task: Callable[[pa.Table], object]) -> DataFrame:
    """Apply `task` to each non-empty partition, and return the serialized results in a column `chunk`."""

    def run_task(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for table in combine_batches(batches):
            for chunk in serialize_to_chunks(capture_error(task, table)):
                yield pa.record_batch({"chunk": [chunk]})

    return frame.mapInArrow(run_task, "chunk binary")


def shuffle_blocks[T](
    spark: SparkSession,
    partitions: RDD,
    split: Callable[[Any], Iterable[Any]],
    combine: Callable[[int, Iterator[Any]], T],
    task_count: int,
) -> Iterator[T]:
    """Split each partition's value into blocks, and yield `combine(block_index, blocks)` for each block index.

    `combine` receives that block of every partition, one at a time and in a fixed order, so that a retried task gives
    identical floating-point sums.
    """

    def emit_blocks(partition_index: int, values: Iterable[Any]) -> Iterator[tuple[int, int, bytes]]:
        return (
            (block_index, partition_index, serialize_value(block))
            for value in values
            for block_index, block in enumerate(split(value))
        )

    def combine_blocks(rows: Iterable[Any]) -> Iterator[tuple[int, bytes]]:
        for block_index, group in groupby(rows, lambda row: row.block_index):
            yield block_index, serialize_value(combine(block_index, (deserialize_value(row.block) for row in group)))

    blocks = spark.createDataFrame(
        partitions.mapPartitionsWithIndex(emit_blocks), "block_index int, partition_index int, block binary"
    )
    results = (
        blocks.repartition(task_count, "block_index")
        .sortWithinPartitions("block_index", "partition_index")
        .rdd.mapPartitions(combine_blocks)
    )
    return (deserialize_value(data) for _, data in sorted(results.collect()))
