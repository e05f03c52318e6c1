"""A DuckDB connection with what every job needs beside it: limits, progress, a scratch folder and transactions."""

import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb

from recduck.results import Result
from recduck.runtime.limits import Limits
from recduck.runtime.quoting import quote_identifier
from recduck.runtime.sandbox import Sandbox

type Advance = Callable[[float], None]
type Progress = Callable[[str, float | None], AbstractContextManager[Advance]]
_BYTES_A_SLOT = 512  # several times what the sums of a group take


@contextmanager
def ignore_progress(label: str, total: float | None) -> Iterator[Advance]:
    yield lambda done: None


class Session:
    """DuckDB can use no file but the database and those under `scratch`."""

    def __init__(
        self, con: duckdb.DuckDBPyConnection, path: Path | None, limits: Limits, progress: Progress = ignore_progress
    ) -> None:
        self.con = con
        self.path = path
        self.limits = limits
        self.progress = progress
        self.is_closed = False
        self.id = uuid.uuid4().hex
        with suppress(duckdb.InvalidInputException):  # in Jupyter without ipywidgets, where no bar is drawn anyway
            con.execute("set enable_progress_bar = false")
        self.sandbox = Sandbox.register_connection(con, limits)
        self._scratch = self.sandbox.directory / self.id
        self._loans: list[Path] = []

    @property
    def temp_directory(self) -> Path:
        for folder in (self.sandbox.directory, self._scratch):
            folder.mkdir(mode=0o700, exist_ok=True)
        return self._scratch

    def create_temp_directory(self) -> Path:
        """A new folder under `scratch`, which lasts until the present work ends."""
        self._loans.append(Path(tempfile.mkdtemp(dir=self.temp_directory)))
        return self._loans[-1]

    @contextmanager
    def run_operation(self) -> Iterator[None]:
        """Around each call: this connection's limits hold, whatever others ask for, and its loans end with it."""
        earlier = len(self._loans)
        try:
            with self.sandbox.activate_limits(self.con, self.limits):
                yield
        finally:
            while len(self._loans) > earlier:
                shutil.rmtree(self._loans.pop(), ignore_errors=True)

    def is_database_file(self, path: Path) -> bool:
        """Python must not open that file: closing it again would release this process's lock on it."""
        return self.path is not None and self.path.exists() and path.samefile(self.path)

    def fetch_rows(self, sql: str, *params: object) -> list[tuple[Any, ...]]:
        return self.con.execute(sql, params).fetchall()

    def fetch_value(self, sql: str, *params: object) -> Any:
        rows = self.fetch_rows(sql, *params)
        return rows[0][0] if rows else None

    def fetch_arrays(self, sql: str, *params: object) -> list[Any]:
        """One NumPy array a column."""
        return list(self.con.execute(sql, params).fetchnumpy().values())

    def fetch_result(self, sql: str, *params: object) -> Result:
        return Result.from_cursor(self.con.execute(sql, params))

    @contextmanager
    def begin_transaction(self, mode: str = "") -> Iterator[None]:
        self.con.execute(f"begin transaction {mode}")
        try:
            yield
            self.con.execute("commit")
        except BaseException:
            with suppress(duckdb.Error):
                self.con.execute("rollback; reset perfect_ht_threshold")  # which a failed `tally` leaves set
            raise

    @contextmanager
    def create_temp_table(self, name: str, sql: str, kind: str = "table") -> Iterator[str]:
        """A temporary table or view for the length of a block."""
        self.con.execute(f"create or replace temp {kind} {name} as {sql}")
        try:
            yield name
        finally:
            with suppress(duckdb.Error):  # in a failed transaction, the rollback drops it
                self.con.execute(f"drop {kind} if exists temp.{name}")

    @contextmanager
    def create_aggregate_table(self, name: str, sql: str) -> Iterator[str]:
        """A temporary table, from a query that groups a whole table by one number.

        An array is then up to three times as quick as a hash table. For a few rows it would be far slower.
        """
        slots = self.limits.duckdb_bytes // self.limits.threads // _BYTES_A_SLOT
        self.con.execute(f"set perfect_ht_threshold = {min(slots.bit_length(), 32)}")
        with self.create_temp_table(name, sql) as table:
            self.con.execute("reset perfect_ht_threshold")
            yield table

    def register_arrays(self, name: str, **columns: Any) -> AbstractContextManager[str]:
        """NumPy arrays as a table, for the length of a block."""
        return self.register_table(name, columns)

    @contextmanager
    def register_table(self, name: str, table: Any) -> Iterator[str]:
        """A data frame or a relation as a table, for the length of a block."""
        self.con.register(name, table)
        try:
            yield name
        finally:
            with suppress(duckdb.Error):  # in a failed transaction, the rollback drops it
                self.con.unregister(name)

    @contextmanager
    def open_scratch_database(self) -> Iterator[Session]:
        """A session on a new, empty database in memory, from which this one can be read by its catalog name."""
        name = quote_identifier(f"recduck_{uuid.uuid4().hex}")
        inner = Session(self.con.cursor(), None, self.limits, self.progress)
        inner.con.execute(f"attach ':memory:' as {name} (read_write); use {name}")
        try:
            yield inner
        finally:
            inner.close()
            with suppress(duckdb.Error):
                self.con.execute(f"detach {name}")

    @property
    def catalog_name(self) -> str:
        return quote_identifier(self.fetch_value("select current_database()"))

    def close(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            shutil.rmtree(self._scratch, ignore_errors=True)
            self.sandbox.close_connection(self.con, self.limits)
