"""Parse columns of numbers. The decimal separator is inferred once for the whole column."""

from collections.abc import Sequence

from recduck.loading.context import LoadContext
from recduck.loading.table import RawTable
from recduck.loading.values.convert import (
    LOOKUP_SQL,
    ColumnParser,
    RowCheck,
    build_ascii_forms_sql,
    build_is_missing_sql,
    build_trim_sql,
    is_numeric_type,
    parse_numeric_markers,
)
from recduck.runtime.quoting import quote_literal

type Bounds = tuple[float, float, str, str]
"""The minimum and maximum value, and the cause and hint to report for a value outside them."""


def build_number_parser(
    context: LoadContext,
    raw: RawTable,
    role: str,
    missing: Sequence[str] = (),
    bounds: Bounds | None = None,
    *,
    allow_grouping: bool = False,
) -> ColumnParser:
    """Return the parser that converts the column of `role` to doubles.

    `allow_grouping` is for quantities and prices: it accepts thousands separators, a currency sign and accounting
    negatives.
    """
    column, column_type = f"raw_{role}", raw.types[role]
    if is_numeric_type(column_type) or column_type == "BOOLEAN":
        # Through text, a 32-bit 3.7 stays 3.7.
        value = f"{column}::varchar::double" if column_type == "FLOAT" else f"{column}::double"
        parser = ColumnParser(
            f"case when not isnan({value}) and {value} not in {parse_numeric_markers(missing)} then {value} end"
        )
        values = f"(select {parser.sql} as value from {raw.table_name})"
    else:
        values = _create_number_lookup(context, raw, role, missing, allow_grouping)
        is_castable, has_nulls, has_unparsed = context.session.fetch_rows(f"""
            select bool_and(value is not distinct from try_cast(raw_value::varchar as double)), count(*) > count(text),
                   count(text) > count(value) from {values}""")[0]
        sql = f"try_cast({column}::varchar as double)" if is_castable else LOOKUP_SQL.format(role, values)
        parser = ColumnParser(sql, is_expensive=not is_castable, has_nulls=has_nulls)
        if has_unparsed:
            is_unparsed = f"{column} in (select raw_value from {values} where value is null and text not null"
            ambiguity_message = (
                "has an ambiguous decimal or thousands separator",
                "pass --decimal point or --decimal comma",
            )
            hint = "correct it" + f", pass it to --missing, pass --{role}-col none" * (role in ("rating", "amount"))
            parser.checks.append(RowCheck(f"{is_unparsed} and point <> comma)", *ambiguity_message))
            parser.checks.append(RowCheck(f"{is_unparsed})", "is not a number", hint))
    low, high, has_null_values = context.session.fetch_rows(
        f"select min(value), max(value), count(*) > count(value) from {values}"
    )[0]
    parser.has_nulls &= has_null_values
    parser.is_empty, bounds = low is None, bounds or (-1e300, 1e300, "is not a number", "correct it")
    if low is not None and (low < bounds[0] or high > bounds[1]):
        parser.checks.append(RowCheck(f"{role}_value not between {bounds[0]!r} and {bounds[1]!r}", *bounds[2:]))
    return parser


def build_weight_parser(
    context: LoadContext, raw: RawTable, role: str, hint: str = "correct it", required_sql: str = "true"
) -> ColumnParser:
    """Return a parser for numbers from 0 to 1. `required_sql` selects the rows that must have one."""
    parser = build_number_parser(context, raw, role, bounds=(0, 1, "is outside 0 to 1", hint))
    parser.checks.append(RowCheck(f"{role}_value is null and {required_sql}", "is not a number from 0 to 1", hint))
    return parser


def _create_number_lookup(
    context: LoadContext, raw: RawTable, role: str, missing: Sequence[str], allow_grouping: bool
) -> str:
    """Create a table with one row per distinct `raw_value`, and return its name.

    `text` is null for a missing value. `point` and `comma` are the number under each decimal separator, and `value` is
    the selected one.
    """
    texts = context.create_temp_table(f"""
        select raw_value, {build_trim_sql(raw, "raw_value")} as trimmed,
               case when not {build_is_missing_sql("trimmed", missing)}
                    then {build_ascii_forms_sql("trimmed")} end as text
        from (select distinct raw_{role} as raw_value from {raw.table_name})""")
    text = "if(lower(text) in ('true', 'yes'), '1', if(lower(text) in ('false', 'no'), '0', text))"
    if allow_grouping:  # `(3)` and `3-` are -3, and a currency sign is removed if the column has only one
        currency_count = context.session.fetch_value(
            rf"select count(distinct nullif(regexp_extract(text, '\p{{Sc}}'), '')) from {texts}"
        )
        text = rf"regexp_replace({text}, ' ?\p{{Sc}} ?', '')" if currency_count == 1 else text
        text = rf"regexp_replace({text}, '^\((.*)\)$|^(\d.*)-$', '-\1\2')"
    point, comma = (_build_parse_number_sql(separator, allow_grouping) for separator in ".,")
    candidates = context.create_temp_table(
        f"select *, {point} as point, {comma} as comma from (select raw_value, {text} as text from {texts})"
    )
    has_points, has_commas, has_grouping = context.session.fetch_rows(f"""
        select bool_or(comma is null and point is not null), bool_or(point is null and comma is not null),
               bool_or(abs(point) > abs(comma)) from {candidates}""")[0]
    # If no value disambiguates it, 1.234 has a decimal point, unless the delimiter suggests a decimal-comma locale.
    default_separator = "point" if raw.source.delimiter in (None, ",") and not (has_commas or has_grouping) else None
    separator = context.options.decimal or (
        default_separator if has_points == has_commas else "point" if has_points else "comma"
    )
    value = f"coalesce({separator}, point, comma)" if separator else "if(point <> comma, null, coalesce(point, comma))"
    return context.create_temp_table(f"select *, {value} as value from {candidates}")


def _build_parse_number_sql(decimal_separator: str, allow_grouping: bool) -> str:
    """Return SQL that parses the column `text` with `decimal_separator`, or gives null."""
    group_separators = " '" + {".": ",", ",": "."}[decimal_separator]
    grouped_digits = rf"|[1-9][0-9]?[0-9]?([{group_separators}][0-9]{{3}})+" if allow_grouping else ""
    pattern = rf"[+-]?(\d*{grouped_digits})([{decimal_separator}]\d*)?([eE][+-]?\d+)?"
    number = f"try_cast(translate(text, {quote_literal(decimal_separator + group_separators)}, '.') as double)"
    return f"case when regexp_full_match(text, {quote_literal(pattern)}) and isfinite({number}) then {number} end"
