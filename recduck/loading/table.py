"""The format-independent interface of a source table, and the copy of its raw columns into DuckDB."""

import glob
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from recduck.loading.context import LoadContext, format_value, get_column_types
from recduck.runtime.quoting import quote_literal

MAX_COLUMNS = 2_000
SAMPLE_ROWS = 200

type Record = tuple[int, list[str]]
"""A line number and its fields. An empty list of fields marks an unclosed quote."""
type LocationFormatter = Callable[[int], str]
"""Maps the index of a copied row to its location in the source, such as `line 7`."""


@dataclass
class Table(ABC):
    """One table of a source. `columns` holds empty names if it has no header."""

    name: str
    format_description: str  # for the summary
    columns: list[str]
    types: list[str]
    has_header: bool
    sample: list[list[str]]  # the first rows, as trimmed text
    row_unit: str = "row"
    delimiter: str | None = None
    is_wide: bool = False  # reshaped from a matrix, where the column of a rating is named after its item

    def get_label(self, index: int) -> str:
        """Return the name of the column at `index`, or `column N` if it has none."""
        return self.columns[index] or f"column {index + 1}"

    def get_sample_values(self, index: int) -> list[str]:
        """Return the non-empty sample values of the column at `index`."""
        return [row[index] for row in self.sample if index < len(row) and row[index]]

    @abstractmethod
    def iterate_records(self, context: LoadContext) -> Iterator[Record]:
        """Yield the data rows as text."""

    @abstractmethod
    def copy_columns(self, context: LoadContext, indexes: dict[str, int]) -> tuple[str, LocationFormatter]:
        """Copy the columns at `indexes`, named by its keys, into a temporary table in file order.

        Returns the table's name and a function that formats the source location of a row.
        """


@dataclass
class RawTable:
    """A temporary table with a column `raw_<role>` for each role. `source` is the first of its source tables."""

    source: Table
    indexes: dict[str, int]
    types: dict[str, str]
    table_name: str = ""
    row_count: int = 0
    row_index_sql: str = ""  # SQL for a row's index, from 0
    date_order: str | None = None  # inferred from an earlier column or load
    parts: list[tuple[int, Table, dict[str, int], LocationFormatter]] = field(default_factory=list)

    def get_label(self, role: str) -> str:
        return self.source.get_label(self.indexes[role])

    def describe_column(self, role: str) -> str:
        """Return the file and column of `role`, for a message."""
        return f"{self.source.name}, column {self.source.columns[self.indexes[role]] or self.indexes[role] + 1}"

    def describe_cell(self, context: LoadContext, row_index: int, role: str) -> str:
        """Return the file, line, column and value of a cell, for a message."""
        part_index = bisect_right(self.parts, row_index, key=lambda part: part[0]) - 1
        start, table, indexes, format_location = self.parts[part_index]
        label_sql = "raw_item" if table.is_wide and role == "rating" else quote_literal(table.columns[indexes[role]])
        query = (
            f"select {label_sql}, raw_{role}::varchar from {self.table_name} where {self.row_index_sql} = {row_index}"
        )
        column, value = context.session.fetch_rows(query)[0]
        location = f"{table.name}, {format_location(row_index - start)}"
        return f"{location}, column {column or indexes[role] + 1}: {format_value(value or '')}"


def copy_raw_columns(context: LoadContext, parts: list[tuple[Table, dict[str, int]]]) -> RawTable:
    """Concatenate the (table, column indexes) `parts`, so that each column's format is inferred from all rows."""
    session, (first, roles) = context.session, parts[0]
    for table, indexes in parts:
        prefix = f"only one of {first.name} and {table.name} has"
        if unshared_roles := sorted(indexes.keys() ^ roles.keys()):
            hint = f"pass --{unshared_roles[0]}-col none, or load them one at a time with --append"
            raise context.options.build_ambiguity_error(f"{prefix} a column for the {unshared_roles[0]}", hint)
        if table.has_header != first.has_header and indexes != roles:
            hint = "give both a header, or give positions with --user-col and --item-col"
            raise context.options.build_ambiguity_error(f"{prefix} a header, and their columns may differ", hint)
    types_by_role = {role: {table.types[indexes[role]] for table, indexes in parts} for role in roles}
    common_types = {role: types.pop() if len(types) == 1 else "VARCHAR" for role, types in types_by_role.items()}
    raw = RawTable(first, roles, common_types)
    casts = ", ".join(f"raw_{role}::{column_type} as raw_{role}" for role, column_type in raw.types.items())
    for table, indexes in parts:
        part_table, format_location = table.copy_columns(context, {f"raw_{role}": indexes[role] for role in roles})
        raw.parts.append((raw.row_count, table, indexes, format_location))
        raw.row_count += session.fetch_value(f"select count(*) from {part_table}")
        raw.table_name = raw.table_name or (
            part_table if len(parts) == 1 else context.create_temp_table(f"select {casts} from {part_table} limit 0")
        )
        if raw.table_name != part_table:
            session.fetch_rows(
                f"insert into {raw.table_name} select {casts} from {part_table}; drop table {part_table}"
            )
    types = get_column_types(context, raw.table_name)
    raw.types |= {role: types[f"raw_{role}"] for role, column_type in raw.types.items() if column_type == "VARCHAR"}
    # Inside a transaction, row ids start far from 0.
    raw.row_index_sql = f"(rowid - {session.fetch_value(f'select rowid from {raw.table_name} limit 1') or 0})"
    return raw


def check_column_count(context: LoadContext, name: str, column_count: int) -> None:
    """Raise `RecduckError` if `column_count` exceeds `MAX_COLUMNS` and no --layout is given."""
    if column_count > MAX_COLUMNS and not context.options.layout:
        hint = "export only those you need, or pass --layout wide if each is an item"
        raise context.options.build_ambiguity_error(
            f"{name} has {column_count:,} columns; the limit is {MAX_COLUMNS:,}", hint
        )


def quote_path(path: Path) -> str:
    """Return `path` as a SQL literal for DuckDB's readers, which would treat `[`, `*` and `?` as a glob."""
    return quote_literal(glob.escape(str(path.absolute())))
