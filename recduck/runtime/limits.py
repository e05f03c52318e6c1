"""The threads and memory that an operation may use, shared between DuckDB and the kernels."""

import math
import os
import re
from dataclasses import dataclass

from recduck.errors import RecduckError, UsageError

DEFAULT_MEMORY = "2GB"
_UNIT_BYTES = {"mb": 10**6, "gb": 10**9, "tb": 10**12, "mib": 2**20, "gib": 2**30, "tib": 2**40}
_MIN_MEMORY_BYTES = 200 * 10**6
_PYTHON_BYTES = 300 * 10**6
_BYTES_PER_THREAD = 125 * 10**6  # what DuckDB needs to sort and join without failing


@dataclass(frozen=True)
class Limits:
    threads: int
    memory_bytes: int
    table_scale: float = 1  # the fraction of their default size at which the blend and EASE build their matrices
    max_fetch_rows: int = 2**62  # per query; DuckDB holds the GIL while it converts a result to arrays

    @property
    def duckdb_bytes(self) -> int:
        """DuckDB's share, about half, past which it spills to disk. The rest is for Python, numba and the arrays."""
        return max(self.memory_bytes // 3, (self.memory_bytes - _PYTHON_BYTES) * 3 // 5)

    @property
    def array_bytes(self) -> int:
        """The size of a handle's cache."""
        return (self.memory_bytes - self.duckdb_bytes) * 2 // 3

    @property
    def max_dense_size(self) -> int:
        """The row count of the largest square matrix that a model may hold."""
        return math.isqrt(self.memory_bytes // 5 // 8)

    def scale_table_size(self, size: float) -> int:
        return math.ceil(size * self.table_scale)

    def check_top_k_memory(self, row_count: int, k: int) -> None:
        if (required_bytes := row_count * k * 12) > self.memory_bytes // 2:
            raise RecduckError(
                f"{k:,} neighbours for each of {row_count:,} rows need {required_bytes / 1e9:.1f} GB; lower k, or raise"
                " --memory-limit to twice that"
            )

    def count_passes(self, row_count: int) -> int:
        """Return the number of queries in which to fetch 64-bit values, which take three times their size meanwhile."""
        return 1 + max(row_count * 24 // (self.memory_bytes // 4), row_count // self.max_fetch_rows)


def parse_limits(threads: int | None, memory_limit: str | None) -> Limits:
    match = re.fullmatch(r"([0-9]+\.?[0-9]*) *([mgt]i?b)", str(memory_limit or DEFAULT_MEMORY).strip().lower())
    memory_bytes = int(float(match[1]) * _UNIT_BYTES[match[2]]) if match else 0
    if memory_bytes < _MIN_MEMORY_BYTES:
        raise UsageError(f"the memory limit must be a size from 200MB, such as 4GB, not '{memory_limit}'")
    if threads is not None and not 1 <= threads <= 1024:
        raise UsageError(f"threads must be from 1 to 1024, not {threads}")
    affordable_threads = Limits(1, memory_bytes).duckdb_bytes // _BYTES_PER_THREAD
    return Limits(threads or max(1, min(os.process_cpu_count() or 1, affordable_threads)), memory_bytes)
