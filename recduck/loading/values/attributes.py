"""Infer the type of an item or user attribute column."""

import re

from recduck.loading.columns.aliases import CODE_COLUMN_NAME, to_column_name
from recduck.loading.context import LoadContext
from recduck.loading.table import RawTable
from recduck.loading.values.convert import (
    ColumnParser,
    RowCheck,
    build_ascii_forms_sql,
    build_is_missing_sql,
    build_text_parser,
    is_numeric_type,
)
from recduck.loading.values.numbers import build_number_parser
from recduck.loading.values.timestamps import build_timestamp_parser
from recduck.runtime.quoting import quote_literal

_NUMBER_VALUE = r"[-+]?(\p{Sc} ?)?[\d.,][\d.,' ]*([eE][-+]?\d+)?\p{Sc}?"
_CODE_VALUE = r"(0\d|\+\d{7}|\d{16}).*"
_ISO_DATE_VALUE = r"\d{4}-\d\d-\d\d.*"
_MONTH_NAME = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_VALUE = (
    rf"(\d{{4}}([-/.]\d\d?){{2}}|(\d\d?[-/.]){{2}}\d{{4}}|(\d\d?/){{2}}\d\d|\d\d?[- ]{_MONTH_NAME}[-, ]+\d{{2,4}}"
)
_DATE_VALUE += rf"|{_MONTH_NAME}\.? \d\d?(st|nd|rd|th)?,? \d{{4}})([T, ].*:.*)?"


def build_attribute_parser(
    context: LoadContext, raw: RawTable, role: str, stored_type: str = "VARCHAR"
) -> ColumnParser:
    """Return a parser that converts the column of `role` to booleans, dates, numbers or text.

    `stored_type` is the column's existing type. Unless that is text, a value that does not fit it is a bad row.
    """
    if raw.types[role] != "VARCHAR" and stored_type in ("VARCHAR", raw.types[role]):
        return ColumnParser(f"raw_{role}")
    text_parser, name = build_text_parser(raw, role), to_column_name(raw.get_label(role))
    markers = [marker for marker in context.options.missing if not re.search(r"\d", marker)]
    counts = [
        f"count(*) filter (regexp_full_match(text, {quote_literal(pattern)}))"
        for pattern in (_NUMBER_VALUE, _CODE_VALUE, _DATE_VALUE, _ISO_DATE_VALUE)
    ]
    profile = context.session.fetch_rows(f"""
        select count(*), {", ".join(counts)}, bool_and(lower(text) in ('true', 'false')), bool_or(contains(text, ':'))
        from (select {build_ascii_forms_sql("cleaned")} as text
              from (select {text_parser.sql} as cleaned from {raw.table_name}))
        where not {build_is_missing_sql("text", markers)}""")[0]
    value_count, number_count, code_count, date_count, iso_date_count, are_booleans, has_times = profile
    if not value_count:
        return ColumnParser("null::varchar")
    if are_booleans and stored_type == "VARCHAR" or stored_type == "BOOLEAN":
        boolean_check = RowCheck(
            f"{role}_value is null and not {build_is_missing_sql(text_parser.sql, markers)}", "is not true or false"
        )
        return ColumnParser(f"try_cast({text_parser.sql} as boolean)", [boolean_check])
    is_mostly_dates = 2 * date_count > value_count and not CODE_COLUMN_NAME.search(name)
    is_temporal = stored_type.startswith(("DATE", "TIMESTAMP")) or (stored_type == "VARCHAR" and is_mostly_dates)
    if is_temporal:
        parser = build_timestamp_parser(context, raw, role)
        parser.sql = parser.sql if has_times else f"({parser.sql})::date"
        if date_count > iso_date_count and stored_type == "VARCHAR":  # as text, these would compare wrongly
            return parser
    elif not is_numeric_type(stored_type) and (
        code_count or not number_count or 2 * number_count < value_count or CODE_COLUMN_NAME.search(name)
    ):
        return text_parser
    else:
        parser = build_number_parser(context, raw, role, markers, allow_grouping=True)
    for check in parser.checks:
        if stored_type != "VARCHAR":
            check.hint += ", load the whole catalog with --replace to change the column's type"
        elif (
            row_index := context.session.fetch_value(
                f"select min({raw.row_index_sql}) from {raw.table_name} where {check.condition}"
            )
        ) is not None:
            context.add_note(f"{raw.describe_cell(context, row_index, role)} {check.cause}, so {name} is kept as text.")
            return text_parser
    are_integers_query = (
        f"select bool_and(v = trunc(v) and abs(v) < 1e15) from (select {parser.sql} as v from {raw.table_name})"
    )
    if not is_temporal and context.session.fetch_value(are_integers_query):
        parser.sql = f"({parser.sql})::bigint"
    return parser
