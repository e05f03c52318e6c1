"""Apply column parsers to a raw table, reporting or skipping bad rows. Also SQL for cleaning text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from recduck.errors import RecduckError
from recduck.loading.context import MAX_LISTED_BAD_ROWS, LoadContext, format_count
from recduck.loading.table import RawTable
from recduck.runtime.quoting import FORMULA_START, PLAIN_NUMBER, quote_literal

LOOKUP_SQL = "(select any_value(value) from {1} where raw_value = raw_{0})"  # {0}: role, {1}: lookup table
NULL_MARKERS = ("", "na", "n/a", "nan", "nat", "null", "none", "<na>", "\\n", "(not set)")
WHITESPACE = " \t\n\r\u00a0\u202f\u3000\ufeff"


@dataclass
class RowCheck:
    """A condition that makes a row bad, with the two parts of its error message."""

    condition: str  # SQL over `raw_<role>` and `<role>_value`
    cause: str
    hint: str = "correct it"


@dataclass
class ColumnParser:
    """The SQL that converts one raw column, and its checks. A column that is known to be valid has no checks."""

    sql: str
    checks: list[RowCheck] = field(default_factory=list)
    is_expensive: bool = False
    has_nulls: bool = True
    is_empty: bool = False
    skip_condition: str | None = None  # SQL for rows that are not data, such as a repeated header


@dataclass
class ConvertedRows:
    table_name: str  # a table or view with `row_index` and a column `<role>_value` for each role
    row_count: int
    skipped_counts: dict[str, int]  # by the required role that the rows lack


def convert_rows(
    context: LoadContext, raw: RawTable, parsers: dict[str, ColumnParser], required: tuple[str, ...]
) -> ConvertedRows:
    """Apply `parsers` to `raw`, skipping the rows that lack a `required` role. An order line needs no user."""
    values = ", ".join(f"{parser.sql} as {role}_value" for role, parser in parsers.items())
    names = ", ".join(f"{role}_value" for role in parsers)
    rows = f"select {raw.row_index_sql} as row_index, *, {values} from {raw.table_name}"
    checks = [(role, check) for role, parser in parsers.items() for check in parser.checks]
    nullable_roles = [role for role in required if parsers[role].has_nulls]
    skip_conditions = [parsers[role].skip_condition for role in required]
    if raw.row_count and not (
        checks or nullable_roles or all(skip_conditions) or any(parser.is_expensive for parser in parsers.values())
    ):
        return ConvertedRows(
            context.create_temp_table(f"select row_index, {names} from ({rows})", "view"), raw.row_count, {}
        )

    # A negative error code identifies a missing required role. Any other is the index of the failed check.
    exemptions = {"user": " and order_value is null"} if "order" in parsers else {}
    cases = [
        f"when {role}_value is null{exemptions.get(role, '')} then {-1 - index}"
        for index, role in enumerate(nullable_roles)
    ]
    cases += [f"when {check.condition} then {code}" for code, (_, check) in enumerate(checks)]
    error_code = f"case {' '.join(cases)} end" if cases else "null"
    is_data_row = f"({' and '.join(map(str, skip_conditions))}) is not true" if all(skip_conditions) else "true"
    table = context.create_temp_table(
        f"select row_index, {names}, ({error_code})::smallint as error_code from ({rows}) where {is_data_row}"
    )
    counts = dict(context.session.fetch_rows(f"select error_code, count(*) from {table} group by error_code"))
    bad_row_count = sum(count for code, count in counts.items() if code is not None and code >= 0)
    if bad_row_count:
        first_bad_rows = context.session.fetch_rows(
            f"select row_index, error_code from {table} where error_code >= 0 order by 1 limit {MAX_LISTED_BAD_ROWS}"
        )
        for row_index, code in first_bad_rows:
            role, check = checks[code]
            context.report_bad_row(f"{raw.describe_cell(context, row_index, role)} {check.cause}", check.hint)
        context.bad_row_count += bad_row_count - len(first_bad_rows)
    skipped_counts = {role: counts[-1 - index] for index, role in enumerate(nullable_roles) if -1 - index in counts}
    if None not in counts:
        causes = [f"{raw.get_label(role)} is empty; check which column is the {role}" for role in skipped_counts]
        cause = next(iter(context.bad_rows + causes), "check the export that produced it")
        raise RecduckError(f"{raw.source.name} has no rows that can be loaded: {cause}")
    return ConvertedRows(
        context.create_temp_table(f"from {table} where error_code is null", "view"), counts[None], skipped_counts
    )


def note_skipped_rows(context: LoadContext, raw: RawTable, rows: ConvertedRows) -> None:
    """Add a note with the number of rows that lack each required role."""
    for role, count in rows.skipped_counts.items():
        context.add_note(f"{raw.source.name}: {format_count(count, 'row')} with no {role} skipped.")


def is_numeric_type(column_type: str) -> bool:
    return bool(re.fullmatch(r"\w*INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)", column_type))


def build_trim_sql(raw: RawTable, sql: str) -> str:
    """Return SQL for `sql` without outer whitespace or CSV formula escaping, or null if that is empty."""
    text = f"trim({sql}::varchar, {quote_literal(WHITESPACE)})"
    if raw.source.delimiter:
        is_escaped_formula = f"starts_with({text}, '''') and regexp_matches({text}[2:], {quote_literal(FORMULA_START)})"
        text_formula_case = f"""{text} like '="%"' then {text}[3:-2]"""  # exports use this to preserve leading zeros
        text = f"case when {is_escaped_formula} then {text}[2:] when {text_formula_case} else {text} end"
    # Trimming a set of characters is slow, and a range comparison shows that most values do not need it.
    is_trimmed = f"{sql}::varchar between '0' and 'zz' and right({sql}::varchar, 1) between '#' and '~'"
    return f"case when {is_trimmed} then {sql}::varchar else nullif({text}, '') end"


def build_ascii_forms_sql(sql: str) -> str:
    """Return SQL that maps full-width characters, no-break spaces and the minus sign to ASCII."""
    variants = "".join(chr(code + 0xFEE0) for code in range(33, 127)) + "\u2212\u00a0\u202f"
    ascii_forms = "".join(map(chr, range(33, 127))) + "-  "
    translated = f"translate({sql}, {quote_literal(variants)}, {quote_literal(ascii_forms)})"
    return f"if(strlen({sql}) = length({sql}), {sql}, {translated})"


def build_clean_text_sql(raw: RawTable, sql: str) -> str:
    """Return SQL for `sql` trimmed and in NFC, with no-break spaces as spaces."""
    return f"nfc_normalize(replace({build_trim_sql(raw, sql)}, chr(160), ' '))"


def build_text_parser(raw: RawTable, role: str) -> ColumnParser:
    return ColumnParser(build_clean_text_sql(raw, f"raw_{role}"), is_expensive=True)


def build_is_missing_sql(text: str, missing: Sequence[str]) -> str:
    """Return SQL that tests whether the trimmed `text` is a null marker or one of `missing`."""
    markers = ", ".join(quote_literal(marker.lower()) for marker in (*NULL_MARKERS, *missing))
    condition = f"lower(coalesce({text}, '')) in ({markers})"
    if numbers := parse_numeric_markers(missing):
        condition += f" or coalesce(try_cast(replace({text}, ',', '.') as double) in {numbers}, false)"
    return f"({condition})"


def parse_numeric_markers(missing: Sequence[str]) -> list[float]:
    """Return the values of `missing` that are numbers."""
    return [float(marker) for marker in missing if re.match(PLAIN_NUMBER, marker)]
