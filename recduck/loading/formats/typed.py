"""Tables that have a schema: Parquet, JSON, DuckDB files and in-memory objects."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import duckdb
lazy import polars

from recduck.errors import RecduckError, UsageError
from recduck.loading.columns.aliases import TableSchema
from recduck.loading.columns.header import matches_schema
from recduck.loading.context import MAX_LISTED_BAD_ROWS, LoadContext, format_names, format_value, summarize_error
from recduck.loading.formats.encoding import MAX_LINE_BYTES, TextFile, iterate_nonblank_lines
from recduck.loading.formats.text_table import format_cell
from recduck.loading.options import LoadOptions
from recduck.loading.table import SAMPLE_ROWS, LocationFormatter, Record, Table, check_column_count, quote_path
from recduck.runtime import named_files
from recduck.runtime.quoting import quote_identifier, quote_literal
from recduck.runtime.sandbox import confine_connection

MAX_JSON_OBJECT_BYTES = 64 << 20


@dataclass
class TypedTable(Table):
    query: str = field(kw_only=True)
    format_location: LocationFormatter | None = None

    def iterate_records(self, context: LoadContext) -> Iterator[Record]:
        cells = [
            f"to_json(#{index})" if "[]" in column_type else f"#{index}"
            for index, column_type in enumerate(self.types, 1)
        ]
        with translate_read_errors(self.name):
            rows = context.session.fetch_rows(f"select [{'::varchar, '.join(cells)}::varchar] from ({self.query})")
        return ((number, list(map(format_cell, row))) for number, (row,) in enumerate(rows, 1))

    def copy_columns(self, context: LoadContext, indexes: dict[str, int]) -> tuple[str, LocationFormatter]:
        select_list = ", ".join(f"#{index + 1} as {name}" for name, index in indexes.items())
        with translate_read_errors(self.name):
            table = context.create_temp_table(f"select {select_list} from ({self.query})")
        return table, self.format_location or (lambda row: f"{self.row_unit} {row + 1}")


@contextmanager
def translate_read_errors(name: str) -> Iterator[None]:
    """Convert DuckDB's errors from reading the source `name` to `RecduckError`."""
    try:
        yield
    except duckdb.InterruptException, duckdb.OutOfMemoryException, duckdb.PermissionException:
        raise
    except duckdb.Error as error:
        reason = re.sub(r" in file \".*?\",?", "", summarize_error(error))
        raise RecduckError(f"{name} cannot be read ({reason}); check that it is complete and valid") from None


def open_typed_table(
    context: LoadContext, name: str, description: str, query: str, names: list[str] | None = None
) -> TypedTable:
    """Return the result of `query` as a table. `names` overrides its column names."""
    with translate_read_errors(name):
        schema_rows = context.session.fetch_rows(f"describe {query}")
        check_column_count(context, name, len(schema_rows))
        rows = context.session.fetch_rows(f"select columns(*)::varchar from ({query}) limit {SAMPLE_ROWS}")
    columns = names or [row[0] for row in schema_rows]
    # pandas numbers unnamed columns from 0, DuckDB from column0 and Polars from column_1.
    has_header = any(column not in (f"{n}", f"column{n}", f"column_{n + 1}") for n, column in enumerate(columns))
    sample = [[(cell or "").strip() for cell in row] for row in rows]
    types = [row[1] for row in schema_rows]
    return TypedTable(
        name, description, columns if has_header else [""] * len(columns), types, has_header, sample, query=query
    )


def open_parquet(context: LoadContext, path: Path, name: str) -> Table:
    query = f"from read_parquet({quote_path(path)}, hive_partitioning = false)"
    # An error here does not abort the transaction.
    with (
        translate_read_errors(name),
        context.session.con.cursor() as con,
    ):
        con.execute(f"describe {query}")
    return open_typed_table(context, name, "Parquet", query)


def open_database(context: LoadContext, path: Path, name: str, schema: TableSchema, options: LoadOptions) -> Table:
    """Open a table of a DuckDB file, or the result of --query on it."""
    is_own_file = context.session.is_database_file(path)
    with translate_read_errors(name), context.session.con.cursor() if is_own_file else duckdb.connect() as con:
        if not is_own_file:
            con.execute("set autoinstall_known_extensions = false")
            con.execute(
                f"attach {quote_literal(path.absolute())} as source_file (read_only, type duckdb); use source_file"
            )
            confine_connection(con, context.session.temp_directory)
        query = options.query or f"select * from {_select_table(con, name, schema, options)}"
        try:
            if [statement.type for statement in con.extract_statements(query)] != [duckdb.StatementType.SELECT]:
                raise UsageError(f"--query takes one select statement, not {format_value(query)}")
            # Only the user's own query may name other files. A table name is untrusted, and may be a path.
            rows = (
                named_files.run_with_named_files(context.session, lambda sql, _: con.sql(sql), query)
                if options.query
                else con.sql(query)
            )
        except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException) as error:
            raise RecduckError(f"the query on {name} failed: {summarize_error(error)}; check --query") from None
        return _open_frame(context, _wrap_arrow_stream(rows), name, "DuckDB, " + query.removeprefix("select * from "))


def _select_table(con: duckdb.DuckDBPyConnection, name: str, schema: TableSchema, options: LoadOptions) -> str:
    """Return the quoted name of the table that --table names, or else of the only one that matches `schema`."""
    catalog_rows = con.sql("""
        select schema_name, table_name, list(column_name order by column_index) from duckdb_columns()
        where database_name = current_database() and not internal and not starts_with(table_name, 'recduck_')
        group by all order by all""").fetchall()
    tables = {
        (table if namespace == "main" else f"{namespace}.{table}"): (namespace, table)
        for namespace, table, _ in catalog_rows
    }
    if options.table:
        requested_name = options.table.casefold()
        matches = [
            pair for label, pair in tables.items() if requested_name in (label.casefold(), ".".join(pair).casefold())
        ]
    else:
        matches = [
            row[:2] for row in catalog_rows if len(catalog_rows) == 1 or matches_schema([row[2]], schema, options)
        ]
    if len(matches) != 1:
        cause = f"has no table {options.table!r}" if options.table else "has no unique table with the expected columns"
        raise options.build_ambiguity_error(
            f"{name} {cause} ({format_names(list(tables))})", f"pass --table or --query{schema.hint_suffix}"
        )
    return ".".join(map(quote_identifier, matches[0]))


def _wrap_arrow_stream(frame: Any) -> Any:
    """Expose only the Arrow stream of `frame`, which DuckDB reads without pyarrow and from any connection."""
    return SimpleNamespace(__arrow_c_stream__=frame.__arrow_c_stream__)


def open_object(context: LoadContext, source: Any) -> Table:
    """Open a pandas, Polars or Arrow table, or a DuckDB relation."""
    library = type(source).__module__.partition(".")[0].lstrip("_")
    name = "the relation" if library == "duckdb" else f"the {type(source).__name__}"
    if library == "polars" and hasattr(source, "lazy"):
        source = source.lazy().cast({polars.Null: polars.String}).collect()  # DuckDB rejects Null columns
    if library == "pandas" and hasattr(source, "columns"):
        source = _normalize_pandas_frame(source, is_wide=context.options.layout == "wide")
    elif library != "pyarrow":
        if not hasattr(source, "__arrow_c_stream__"):
            raise UsageError(f"cannot load {name}; pass a path, a pandas, Polars or Arrow table, a relation or a list")
        source = _wrap_arrow_stream(source)
    return _open_frame(context, source, name, library)


def _normalize_pandas_frame(frame: Any, *, is_wide: bool) -> Any:
    """Return `frame` with a meaningful index as columns, and with object columns as text.

    DuckDB would infer the type of an object column from a sample, and round the other values to fit. Text is exact.
    """
    frame = frame.set_axis(frame.columns.get_level_values(-1), axis=1) if is_wide else frame  # as in a pivot table
    has_row_labels = is_wide and type(frame.index).__name__ != "RangeIndex"
    has_ids = has_row_labels or any(level is not None and level not in frame.columns for level in frame.index.names)
    frame = frame.reset_index() if has_ids else frame.copy(deep=False)
    for index, (_, column) in enumerate(list(frame.items())):
        if column.dtype.kind in "Oc" and column.dtype.name not in ("str", "string"):
            first_value = next(iter(column.dropna()), "")
            if isinstance(first_value, str) or not hasattr(first_value, "__len__"):  # lists and bytes keep their types
                frame.isetitem(index, column.astype("string"))
    return frame


def _open_frame(context: LoadContext, frame: Any, name: str, description: str) -> Table:
    """Copy `frame` into a temporary table and open that, because a stream can be read only once."""
    with translate_read_errors(name), context.session.register_table("recduck_frame", frame) as view:
        return open_typed_table(context, name, description, f"from {context.create_temp_table(f'from {view}')}")


def open_json(context: LoadContext, text_file: TextFile, name: str) -> Table:
    """Open JSON or JSON Lines. The fields of a nested object become columns such as `user.id`."""
    path = _unwrap_json(context, text_file.path)
    with path.open("rb") as file:
        is_json_lines = bool(re.fullmatch(rb"\s*\{.*\}\s*", file.readline(MAX_LINE_BYTES)))
    # An invalid line is then null.
    json_format = "'newline_delimited', ignore_errors = true" if is_json_lines else "'auto'"
    settings = f"format = {json_format}, compression = 'uncompressed', hive_partitioning = false"
    objects = f"read_json_objects({quote_path(path)}, {settings})"
    # An error here does not abort the transaction.
    with (
        translate_read_errors(name),
        context.session.con.cursor() as con,
    ):
        key_lists = [
            key_list for (key_list,) in con.execute(f"select distinct json_keys(json) from {objects}").fetchall()
        ]
    invalid_rows_query = (
        f"select row from (select row_number() over () - 1 as row, json from {objects}) where json is null"
    )
    invalid_rows = [row for (row,) in context.session.fetch_rows(invalid_rows_query)] if None in key_lists else []
    for row in invalid_rows[:MAX_LISTED_BAD_ROWS]:
        context.report_bad_row(f"{name}, line {next(iterate_nonblank_lines(path, 1, row))} is not valid JSON")
    context.bad_row_count += len(invalid_rows[MAX_LISTED_BAD_ROWS:])
    objects += " where json is not null"
    keys = dict.fromkeys(key for _, key in sorted(pair for key_list in key_lists for pair in enumerate(key_list or [])))
    if not keys:
        raise RecduckError(f'{name} contains no records; JSON must be objects such as {{"user_id": 1, "item_id": 2}}')
    sample_query = f"select json(json) from {objects} limit {SAMPLE_ROWS}"  # json() drops trailing commas
    sample = [json.loads(row[0]) for row in context.session.fetch_rows(sample_query)]
    fields: dict[tuple[str, ...], bool] = {}  # the key path of each value, and whether it is a list
    for key in keys:
        values = [record.get(key) for record in sample if isinstance(record, dict)]
        if nested_keys := [(key, part) for value in values if isinstance(value, dict) for part in value]:
            fields.update(dict.fromkeys(nested_keys, False))
        else:
            fields[key,] = any(isinstance(value, list) for value in values)
    cells = [f"{'to_json' * is_list}(cells[{index}]) as c{index}" for index, is_list in enumerate(fields.values(), 1)]
    pointers = ["".join("/" + key.replace("~", "~0").replace("/", "~1") for key in field) for field in fields]
    extracted = f"select json_extract_string(json, [{', '.join(map(quote_literal, pointers))}]) as cells from {objects}"
    names = [".".join(field) for field in fields]
    table = open_typed_table(
        context, name, "JSON" + text_file.encoding_note, f"select {', '.join(cells)} from ({extracted})", names
    )
    table.row_unit = "record"
    if is_json_lines:
        valid_counts_before = [row - count for count, row in enumerate(invalid_rows)]
        table.format_location = lambda row: (
            f"line {next(iterate_nonblank_lines(path, 1, row + bisect_right(valid_counts_before, row)))}"
        )
    return table


def _unwrap_json(context: LoadContext, path: Path) -> Path:
    """Return `path`, or a copy as an array if it is one object that wraps the records or holds them by column."""
    with path.open(encoding="utf-8") as file:
        start = file.read(MAX_LINE_BYTES).lstrip()
        if not start.startswith("{") or "}\n{" in start or path.stat().st_size > MAX_JSON_OBJECT_BYTES:
            return path
        try:
            records = _extract_records(json.loads(start + file.read()))
        except ValueError, RecursionError, TypeError:
            return path  # DuckDB reads it, or reports the error
    (path := context.create_temp_path()).write_text(json.dumps(records), encoding="utf-8")
    return path


def _extract_records(document: dict[str, Any]) -> list[Any]:
    values = list(document.values())
    if {"columns", "data"} <= document.keys():
        return [dict(zip(document["columns"], row, strict=True)) for row in document["data"]]
    record_lists = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(record_lists) == 1:
        return record_lists[0]
    if values and all(isinstance(value, list | dict) for value in values):
        columns = {
            name: dict(enumerate(column)) if isinstance(column, list) else column for name, column in document.items()
        }
        rows = dict.fromkeys(row for column in columns.values() for row in column)
        return [{name: column.get(row) for name, column in columns.items()} for row in rows]
    return [document]
