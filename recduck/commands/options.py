"""Options and arguments that commands share, and the helpers that open the database and write a result."""

import inspect
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, fields
from enum import StrEnum
from functools import partial, wraps
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any
lazy from concurrent.futures import ThreadPoolExecutor

import typer

from recduck.commands import render
from recduck.commands.progress import PROGRESS_BARS
from recduck.database import Database, check_targets, connect
from recduck.errors import UsageError
from recduck.results import Result
from recduck.runtime.temp_paths import register_temp_path, remove_temp_path
from recduck.store.connection import translate_errors
from recduck.store.files import ConcurrentCreationError, create_atomically
lazy from recduck.engine.csr import CsrMatrix

DEFAULT_DB = Path("recduck.duckdb")
_COMMON_PANEL = "Database and output"


class OutputFormat(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def _declare_common_option(help_text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help_text, rich_help_panel=_COMMON_PANEL, **settings)


Db = Annotated[Path, _declare_common_option("Database file.", "--db", envvar="RECDUCK_DB", metavar="FILE")]
Threads = Annotated[int | None, _declare_common_option("Thread count. Default: all cores.", metavar="N")]
MemoryLimit = Annotated[str | None, _declare_common_option("Total memory limit. Default: 2GB.", metavar="SIZE")]
Into = Annotated[str | None, typer.Option(metavar="TABLE", help="Store the rows in this database table.")]
ListLength = Annotated[int, typer.Option("-n", "--n", help="Number of results.")]
Seed = Annotated[int, typer.Option(help="Random seed for the split.")]
User = Annotated[str, typer.Argument(help="User id.")]
Item = Annotated[str, typer.Argument(help="Item id or title.")]
Items = Annotated[list[str], typer.Argument(help="Item ids or titles.")]


def _connect(path: Path | None, threads: int | None, memory_limit: str | None, **connect_options: Any) -> Database:
    if threads:  # NumPy's BLAS reads these variables on first import
        os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = str(threads)
    return connect(
        path, threads=threads, memory_limit=memory_limit, progress=PROGRESS_BARS.track_task, **connect_options
    )


def run_with_write_lock[T](
    db: Path,
    action: Callable[[Database], T],
    *,
    create: bool = True,
    threads: int | None = None,
    memory_limit: str | None = None,
    adopt: bool = False,
) -> T:
    """Call `action` on the database `db` under the write lock, and return its result.

    A missing file is created only if `create` is true and `action` succeeds.
    """
    db = db.expanduser()
    if not db.exists():
        if not create:
            _connect(db, threads, memory_limit, read_only=True).close()  # raises the missing-database error
        try:
            with (
                translate_errors(db),
                create_atomically(db) as temp_file,
                _connect(temp_file, threads, memory_limit) as database,
            ):
                return action(database)
        except ConcurrentCreationError:
            pass
    with _connect(db, threads, memory_limit, adopt=adopt) as database:
        return action(database)


@dataclass(frozen=True)
class CommonOptions:
    """The database and output options of every command that returns rows."""

    db: Db = DEFAULT_DB
    data: Annotated[
        str | None, _declare_common_option("Load this into memory instead of opening --db.", metavar="SOURCE")
    ] = None
    items: Annotated[str | None, _declare_common_option("Item metadata for --data.", metavar="FILE")] = None
    format: Annotated[OutputFormat | None, _declare_common_option("Default: table on a terminal, else csv.")] = None
    output: Annotated[
        Path | None, _declare_common_option("Write a .csv, .json or .parquet file.", "--output", "-o", metavar="FILE")
    ] = None
    threads: Threads = None
    memory_limit: MemoryLimit = None

    @property
    def stdout_format(self) -> OutputFormat | None:
        """The format of the rows on stdout, or None if they go to `--output`."""
        return None if self.output else self.format or (OutputFormat.table if sys.stdout.isatty() else OutputFormat.csv)

    @contextmanager
    def open_database(self, write: bool = False, needs_engine: bool = False) -> Iterator[Database]:
        """Open `--db`, or load `--data` into memory. If `needs_engine`, numba starts during that load."""
        if self.items and not self.data:
            raise UsageError(
                f"--items {self.items} requires --data; to store the items, run `recduck load --items FILE`"
            )
        if self.data and write:
            raise UsageError(
                f"--data {self.data} is loaded in memory, but this command writes to the database;"
                " run `recduck load` first, and omit --data"
            )
        if self.output and self.format and self.output.suffix.lower() != f".{self.format}":
            raise UsageError(
                f"--format {self.format} does not match the suffix of --output {self.output}; omit --format"
            )
        read_only = not self.data and not (write and self.db.exists())
        with _connect(None if self.data else self.db, self.threads, self.memory_limit, read_only=read_only) as database:
            if self.data:
                with _start_engine_in_background() if needs_engine else nullcontext():
                    database.load(self.data, items=self.items)
            yield database

    def run_query(
        self,
        query: Callable[[Database], Result],
        print_result: Callable[..., None] = render.print_result,
        with_genres: bool = False,
        write: bool = False,
        inputs: Sequence[object] = (),
    ) -> Result:
        """Call `query`, write its rows to `--output` or stdout, print its notes, and return its result.

        The database is closed before anything is printed, so that a slow reader of stdout holds no lock.
        `print_result` renders the table format. `inputs` are sources that `--output` must not overwrite.
        """
        if self.stdout_format == OutputFormat.table:
            render.preload_rich()
        with self._spool_to_stdout() as spool_file:
            with self.open_database(write) as database:
                check_targets(database, self.output, inputs)
                result = query(database)
                if result.types and (file := self.output or spool_file):
                    database.export(result, file)
                elif with_genres:
                    genres = database.genres([row.item_id for row in result])
                    print_result = partial(render.print_result, genres=genres, hidden_columns=["user_id"])
            if self.stdout_format == OutputFormat.table:
                print_result(result)
        for note in result.notes:
            render.print_note(note)
        return result

    def run_streaming_query(
        self,
        query: Callable[[Database, Path | None], Result],
        into: str | None = None,
        exact: bool = False,
        needs_engine: bool = False,
    ) -> None:
        """Like `run_query`, for results that may not fit in memory: `query` writes its rows to the path it receives.

        That path is None if the rows go only to the table `into`, or are printed in the table format.
        """
        with self._spool_to_stdout() as spool_file:
            with self.open_database(into is not None, needs_engine) as database:
                result = query(database, self.output or (None if into else spool_file))
            render.print_result(result, exact=exact)
        for note in result.notes:
            if not (spool_file and str(spool_file) in note):
                render.print_note(note)

    @contextmanager
    def _spool_to_stdout(self) -> Iterator[Path | None]:
        """Yield a temporary path that is copied to stdout on exit, or None unless stdout takes CSV or JSON."""
        if self.stdout_format in (None, OutputFormat.table):
            yield None
            return
        directory = register_temp_path(Path(tempfile.mkdtemp(prefix="recduck-")))
        try:
            yield (file := directory / f"rows.{self.stdout_format}")
            if file.exists():
                _print_file(file)
        finally:
            remove_temp_path(directory)


@contextmanager
def _start_engine_in_background() -> Iterator[None]:
    """Initialize numba in another thread. That takes 0.3 s, and Python is idle while DuckDB loads the data."""

    def run_first_kernel() -> None:
        CsrMatrix.create_identity(1).transpose_pattern()

    import_module("numpy")  # the load also needs it, and two threads must not import it concurrently
    with ThreadPoolExecutor(1) as pool:
        pool.submit(run_first_kernel)
        yield


def _print_file(path: Path) -> None:
    if sys.stdout.isatty():
        with path.open(encoding="utf-8", newline="\n") as lines:
            for line in lines:
                sys.stdout.write(render.escape_control_characters(line.lstrip("\t"), keep_newlines=True))
    else:
        with path.open("rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)
    sys.stdout.flush()


def flatten_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap `command` so that typer sees each field of a dataclass parameter as a separate option."""
    parameters = inspect.signature(command).parameters.values()
    group_types = {p.name: p.annotation for p in parameters if hasattr(p.annotation, "__dataclass_fields__")}

    @wraps(command)
    def call_with_groups(**values: Any) -> None:
        group_values = {
            name: group_type(**{f.name: values.pop(f.name) for f in fields(group_type)})
            for name, group_type in group_types.items()
        }
        command(**group_values, **values)

    flat_parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in parameters if p.name not in group_types] + [
        inspect.Parameter(f.name, inspect.Parameter.KEYWORD_ONLY, default=f.default, annotation=f.type)
        for group_type in group_types.values()
        for f in fields(group_type)
    ]
    call_with_groups.__signature__ = inspect.Signature(flat_parameters)  # type: ignore[attr-defined]
    call_with_groups.__annotations__ = {p.name: p.annotation for p in flat_parameters}
    return call_with_groups
