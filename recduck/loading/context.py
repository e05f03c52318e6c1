"""The state that the steps of one load share, and formatting helpers for their messages."""

import itertools
from contextlib import ExitStack
from pathlib import Path
from shutil import copyfile

from recduck.errors import RecduckError
from recduck.loading.options import LoadOptions
from recduck.runtime.quoting import quote_literal
from recduck.runtime.session import Session

MAX_LISTED_BAD_ROWS = 20
_TEMP_TABLE_NAMES = map("recduck_load_{}".format, itertools.count())


class LoadContext(ExitStack):
    """The session, options, notes and bad rows of one load. Its temporary tables are dropped on exit."""

    def __init__(self, session: Session, options: LoadOptions) -> None:
        super().__init__()
        self.session, self.options = session, options
        self.notes: list[str] = []
        self.bad_rows: list[str] = []
        self.bad_row_count = 0

    def create_temp_table(self, query: str, kind: str = "table") -> str:
        """Create a temporary table or view from `query`, and return its qualified name."""
        return "temp.main." + self.enter_context(
            self.session.create_temp_table(next(_TEMP_TABLE_NAMES), query, kind=kind)
        )

    def create_temp_path(self) -> Path:
        """Return a file path in a new temporary directory."""
        return self.session.create_temp_directory() / "data"

    def ensure_readable(self, path: Path) -> Path:
        """Return `path`, or a copy of it, inside the only directory that DuckDB may read."""
        return path if path.is_relative_to(self.session.temp_directory) else copyfile(path, self.create_temp_path())

    def add_note(self, text: str) -> None:
        """Add a note for the summary, unless it is a duplicate."""
        if text not in self.notes:
            self.notes.append(text)

    def report_bad_row(self, cause: str, hint: str = "correct it") -> None:
        """Raise `RecduckError` for a row that cannot be parsed, or record the row under --skip-bad-rows."""
        if self.options.fixed_hint:
            raise RecduckError(f"{cause}; correct it")
        if not self.options.skip_bad_rows:
            raise RecduckError(f"{cause}; {hint}, or pass --skip-bad-rows to load the rest")
        self.bad_row_count += 1
        if len(self.bad_rows) < MAX_LISTED_BAD_ROWS:
            self.bad_rows.append(cause)


def format_value(value: object) -> str:
    """Return `value` quoted, escaped and truncated for a one-line message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def format_names(names: list[str], max_count: int = 20, max_length: int | None = 60) -> str:
    """Join the first `max_count` names. One that is unprintable or over `max_length` is quoted and truncated."""
    printable_names = [
        name if name.isprintable() and name == name[:max_length] else format_value(name) for name in names[:max_count]
    ]
    return ", ".join(printable_names) + (f" and {len(names) - max_count:,} more" if len(names) > max_count else "")


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless `count` is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def summarize_error(error: Exception) -> str:
    """Return the first line of a library's error, without DuckDB's category prefix."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0].split(" Error: ", 1)[-1].rstrip(". ")


class StagedTables(dict[str, str]):
    """The item and user tables as the load will leave them. Nothing is written until all are ready.

    Maps the name of a stored table to its temporary replacement, or to itself if it is unchanged.
    """

    def __init__(self, context: LoadContext) -> None:
        self.context = context

    def __missing__(self, table: str) -> str:
        return table

    def stage_table(self, table: str, query: str) -> None:
        """Stage the result of `query` as the new contents of `table`."""
        self[table] = self.context.create_temp_table(query)

    def stage_empty_tables(self, *tables: str) -> None:
        """Stage each of `tables` as empty. `items` also loses its attribute columns."""
        for table in tables:
            self.stage_table(table, f"select {'item_id, title' if table == 'items' else '*'} from {table} limit 0")

    def count_rows(self, table: str, expression: str = "*") -> int:
        return self.context.session.fetch_value(f"select count({expression}) from {self[table]}")

    def write_tables(self) -> None:
        """Replace the contents of each stored table with its staged rows."""
        session = self.context.session
        if "items" in self:  # its columns may change, so it is recreated
            comment = session.fetch_value("""
                select comment from duckdb_tables()
                where database_name = current_database() and schema_name = 'main' and table_name = 'items'""")
            session.fetch_rows(f"""
                create or replace table items as from {self["items"]} limit 0;
                alter table items alter item_id set not null;
                comment on table items is {quote_literal(comment or "")}""")
        for table, staged_table in self.items():
            session.fetch_rows(f"delete from {table}; insert into {table} by name from {staged_table}")


def get_column_types(context: LoadContext, table: str, *, non_empty_only: bool = False) -> dict[str, str]:
    """Return the type of each column of `table`.

    `non_empty_only` omits the columns that are all null, whose type is arbitrary.
    """
    counts = context.session.fetch_rows(f"select count(columns(*)) from {table}")[0] if non_empty_only else ()
    return {
        row[0]: row[1]
        for index, row in enumerate(context.session.fetch_rows(f"describe {table}"))
        if not non_empty_only or counts[index]
    }
