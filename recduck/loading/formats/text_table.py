"""Tables of untyped text whose header must be detected: delimited files, sheets and Python lists."""

import csv
import re
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from recduck.errors import RecduckError, UsageError
from recduck.loading.columns.aliases import TableSchema
from recduck.loading.columns.header import find_header
from recduck.loading.context import LoadContext, format_count, format_value
from recduck.loading.formats.encoding import MAX_LINE_BYTES, TextFile, iterate_nonblank_lines
from recduck.loading.options import LoadOptions
from recduck.loading.table import SAMPLE_ROWS, LocationFormatter, Record, Table, check_column_count, quote_path
from recduck.runtime.quoting import quote_literal

UNCALCULATED = "#UNCALCULATED!"
"""The placeholder for a workbook formula that was saved without its result."""
_INTEGER_CANDIDATE_COLUMNS = ("raw_user", "raw_item", "raw_rating", "raw_time")


@dataclass
class TextTable(Table):
    read_records: Callable[[], Iterator[Record]] = field(kw_only=True)
    skip_count: int = 0  # the number of records before the data
    text_file: TextFile | None = None

    def iterate_records(self, context: LoadContext) -> Iterator[Record]:
        for line, fields in islice(self.read_records(), self.skip_count, None):
            if fields:
                yield line, fields
            else:
                context.report_bad_row(f"{self.name}, line {line}: unclosed quote", "check that the file is complete")

    def copy_columns(self, context: LoadContext, indexes: dict[str, int]) -> tuple[str, LocationFormatter]:
        if self.skip_count > self.has_header:
            context.add_note(
                f"{self.name}: {format_count(self.skip_count - self.has_header, 'line')} above the table skipped."
            )
        inferred_types = {
            name: _infer_integer_type(self.get_sample_values(indexes[name]))
            for name in _INTEGER_CANDIDATE_COLUMNS
            if name in indexes
        }
        integer_types = {name: column_type for name, column_type in inferred_types.items() if column_type}
        return self._copy_with_read_csv(context, indexes, integer_types) or self._copy_by_record(context, indexes)

    def _copy_with_read_csv(
        self, context: LoadContext, indexes: dict[str, int], integer_types: dict[str, str]
    ) -> tuple[str, LocationFormatter] | None:
        """Copy the columns with DuckDB's `read_csv`. Return None unless every non-blank line became one row.

        A column in `integer_types` gets that type, which takes far less memory, if every value survives a round trip.
        """
        if not (self.text_file and self.delimiter and self.sample) or self.text_file.has_space_before_quote:
            return None
        path, (first_line, _) = self.text_file.path, next(islice(self.read_records(), self.skip_count, None))
        integer_casts = "".join(
            f", try_cast(c{indexes[name]} as {column_type}) as {name}_number"
            for name, column_type in integer_types.items()
        )
        exact_integer_sql = (
            "case when c{1} = {0}_number::varchar then {0}_number when c{1} is not null then -1 end as {0}"
        )
        select_list = ", ".join(
            (exact_integer_sql if name in integer_types else "c{1} as {0}").format(name, index)
            for name, index in indexes.items()
        )
        scan = _build_read_csv_sql(path, len(self.columns), self.delimiter, first_line - 1, True)
        table = context.create_temp_table(f"select {select_list} from (select *{integer_casts} from {scan})")
        valid_types = {
            name: integer_types[name]
            for name in integer_types
            if not context.session.fetch_rows(f"from {table} where {name} < 0 limit 1")
        }
        if valid_types != integer_types:
            context.session.fetch_rows(f"drop table {table}")
            return self._copy_with_read_csv(context, indexes, valid_types)
        # With a space delimiter, an empty field indicates consecutive spaces, which DuckDB does not merge.
        is_empty_row = (" or " if self.delimiter == " " else " and ").join(f"{name} is null" for name in indexes)
        row_count, has_empty_rows = context.session.fetch_rows(
            f"select count(*), exists (from {table} where {is_empty_row}) from {table}"
        )[0]
        if not has_empty_rows and (
            row_count == self.text_file.line_count - first_line + 1
            or row_count == sum(1 for _ in iterate_nonblank_lines(path, first_line))
        ):
            return table, lambda row: f"line {next(iterate_nonblank_lines(path, first_line, row))}"
        context.session.fetch_rows(f"drop table {table}")
        return None

    def _copy_by_record(self, context: LoadContext, indexes: dict[str, int]) -> tuple[str, LocationFormatter]:
        """Copy the columns by parsing each record in Python. This is slower, but reports each malformed row."""
        path = context.create_temp_path()
        positions = list(indexes.values())
        line_numbers = array("q")
        width = len(self.columns)
        min_width = (
            max(index + 1 for index, name in enumerate(self.columns) if name or index in positions)
            if self.has_header
            else width
        )
        with path.open("w", encoding="utf-8", newline="") as file:
            write_row = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL).writerow
            for line, fields in self.iterate_records(context):
                if len(fields) != width and (len(fields) < min_width or "".join(fields[width:]).strip()):
                    cause = f"{format_count(len(fields), 'field')} where {width} are expected"
                    row = format_value((self.delimiter or ",").join(fields))
                    context.report_bad_row(
                        f"{self.name}, {self.row_unit} {line}: {cause} ({row})", "correct it, check --delimiter"
                    )
                elif UNCALCULATED in (cells := [fields[position] for position in positions]):
                    location = f"{self.name}, row {line}, column {self.get_label(positions[cells.index(UNCALCULATED)])}"
                    context.report_bad_row(
                        f"{location}: a formula has no result", "open the workbook in a spreadsheet and save it"
                    )
                else:
                    write_row(cells)
                    line_numbers.append(line)
        select_list = ", ".join(f"c{index} as {name}" for index, name in enumerate(indexes))
        table = context.create_temp_table(
            f"select {select_list} from {_build_read_csv_sql(path, len(indexes), ',', 0, False)}"
        )
        return table, lambda row: f"{self.row_unit} {line_numbers[row]}"


def _infer_integer_type(values: list[str]) -> str | None:
    """Return the SQL integer type that holds `values`, or None unless all are plain non-negative integers."""
    if not values or not all(re.fullmatch("0|[1-9][0-9]{0,17}", value) for value in values):
        return None
    return "integer" if max(map(int, values)) < 2e9 else "bigint"


def _build_read_csv_sql(path: Path, width: int, delimiter: str, skip_count: int, ignore_errors: bool) -> str:
    columns = ", ".join(f"c{position}: 'varchar'" for position in range(width))
    quote = quote_literal("" if delimiter == "::" else '"')
    return f"""read_csv({quote_path(path)}, auto_detect = false, header = false, skip = {skip_count},
        columns = {{{columns}}}, delim = {quote_literal(delimiter)}, quote = {quote}, escape = {quote}, comment = '',
        new_line = '\\n', compression = 'none', hive_partitioning = false, strict_mode = true,
        ignore_errors = {ignore_errors}, max_line_size = {2 * MAX_LINE_BYTES}, buffer_size = {4 * MAX_LINE_BYTES})"""


def open_text_table(
    context: LoadContext,
    name: str,
    description: str,
    read_records: Callable[[], Iterator[Record]],
    schema: TableSchema,
    options: LoadOptions,
) -> TextTable:
    """Sample the first records, detect the header, and return the table."""
    first_records = []
    for line, fields in islice(read_records(), SAMPLE_ROWS):
        check_column_count(context, name, len(fields))
        first_records.append((line, [cell.strip() for cell in fields]))
    if not first_records:
        raise RecduckError(f"{name} is empty; check the export that produced it")
    names, skip_count = find_header(name, first_records, schema, options)
    description += "" if (has_header := any(names)) else ", no header"
    sample = [fields for _, fields in first_records[skip_count:]]
    return TextTable(
        name,
        description,
        names,
        ["VARCHAR"] * len(names),
        has_header,
        sample,
        read_records=read_records,
        skip_count=skip_count,
    )


def open_rows(context: LoadContext, rows: list[Any], schema: TableSchema, options: LoadOptions) -> TextTable:
    """Open a Python list of tuples or of dicts."""
    has_keys = isinstance(rows[0], dict)
    if any(isinstance(row, dict) != has_keys for row in rows):
        raise UsageError("the list mixes dicts with other rows; use one row type")
    if has_keys:
        names = list(dict.fromkeys(name for row in rows for name in row))
        rows = [names, *([row.get(name) for name in names] for row in rows)]
    records = [(number, list(map(format_cell, row))) for number, row in enumerate(rows, not has_keys) if row]
    options = options.with_changes(header=has_keys or bool(options.header))
    return open_text_table(context, "the list", "Python", records.__iter__, schema, options)


def format_cell(cell: object) -> str:
    """Return `cell` as text. None and the missing values of NumPy and pandas give an empty string."""
    text = str(cell)
    return "" if text in ("None", "nan", "NaN", "NaT", "<NA>") and not isinstance(cell, str) else text
