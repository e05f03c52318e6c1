"""Parse columns of timestamps. The unit and the order of day and month are inferred once for the whole column."""

import re

from recduck.loading.context import LoadContext, format_value
from recduck.loading.table import RawTable
from recduck.loading.values.convert import (
    LOOKUP_SQL,
    ColumnParser,
    RowCheck,
    build_is_missing_sql,
    build_trim_sql,
    is_numeric_type,
    parse_numeric_markers,
)
from recduck.runtime.quoting import quote_literal

_ISO_TIMESTAMP = r"(19|20)\d\d-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?(Z|[+-]\d\d(:\d\d)?)?)?)?"
# These are removed from dates and times of day before parsing.
_DATE_NOISE = r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(\d)(st|nd|rd|th|T$)|\bat\b|[-/.,]"
_TIME_NOISE = r"(?i)UTC|GMT|^T|Z$|[\s\p{Zs}]"
_UNAMBIGUOUS_DATE_FORMATS = [f"{day} {year}" for day in ("%d %b", "%d %B", "%b %d", "%B %d") for year in ("%y", "%Y")]
_UNAMBIGUOUS_DATE_FORMATS += ["%Y %m %d", "%Y %b %d"]
_DATE_FORMATS_BY_ORDER = {"dmy": ["%d %m %y", "%d %m %Y"], "mdy": ["%m %d %y", "%m %d %Y"], "ymd": ["%y %m %d"]}
_TIME_FORMATS = [
    template.format(seconds) + zone
    for template in ("%H:%M{}", "%I:%M{}%p", "%H:%M{}AM")
    for seconds in (":%S", "", ":%S.%f")
    for zone in ("", "%z")
]


def build_timestamp_parser(context: LoadContext, raw: RawTable, role: str) -> ColumnParser:
    """Return the parser that converts the column of `role` to UTC timestamps."""
    column, column_type, missing = f"raw_{role}", raw.types[role], context.options.missing
    if column_type.startswith(("TIMESTAMP", "DATE")) and not column_type.endswith("]"):
        value = f"make_timestamp(epoch_us({column}))" if "ZONE" in column_type else f"{column}::timestamp"
        return ColumnParser(f"case when isfinite({column}) then {value} end")
    text = column if is_numeric_type(column_type) else f"{column}::varchar"
    if re.fullmatch(_ISO_TIMESTAMP, next(iter(raw.source.get_sample_values(raw.indexes[role])), "")):
        # A cast to timestamp ignores a zone, and even PM, so it is trusted only with text of a known format.
        is_valid, has_offsets = context.session.fetch_rows(f"""
            select bool_and(regexp_full_match({text}, {quote_literal(_ISO_TIMESTAMP)})
                            and try_cast({text} as timestamp) is not null),
                   bool_or({text} like '%:%+%' or {text} like '%:%-%')
            from {raw.table_name} where {column} is not null""")[0]
        if is_valid and not any("-" in marker[1:] for marker in missing):
            value = f"make_timestamp(epoch_us({text}::timestamptz))" if has_offsets else f"{text}::timestamp"
            return ColumnParser(value, is_expensive=has_offsets)
    else:
        number = f"try_cast({text} as double)"
        value_count, number_count, low, high = context.session.fetch_rows(
            f"select count({column}), count(n), min(n), max(n) from (select *, {number} as n from {raw.table_name})"
        )[0]
        if value_count == number_count and not low and not high:
            contents = "0" if value_count else "empty"
            context.add_note(f"{raw.describe_column(role)} is all {contents}, so the rows are stored with no time.")
            return ColumnParser("null::timestamp")
        if value_count == number_count and not any(
            low <= sentinel <= high for sentinel in parse_numeric_markers(missing)
        ):
            for units_per_second in (1, 1000, 10**6):
                is_low_valid = 1e8 * units_per_second <= low or low == 0 and units_per_second == 1
                if is_low_valid and 1e8 <= high / units_per_second < 7e9:
                    return ColumnParser(f"make_timestamp(({number} * {10**6 // units_per_second})::bigint)")
    return _build_lookup_parser(context, raw, role)


def _build_lookup_parser(context: LoadContext, raw: RawTable, role: str) -> ColumnParser:
    """Return a parser for any supported format, through a lookup table of the distinct values.

    Text is split into date and time of day, so that only the few distinct values of each are parsed.
    """
    texts = f"(select distinct raw_{role} as raw_value from {raw.table_name})"
    parts = context.create_temp_table(f"""
        with texts as materialized (select raw_value, {build_trim_sql(raw, "raw_value")} as text from {texts})
        select raw_value, try_cast(text as double) as number, strpos(text, ':') as colon,
               if(colon > 3, left(text, colon - 3), text) as day,
               if(colon > 3, substr(text, colon - 2), '0:0') as time_text
        from texts where not {build_is_missing_sql("text", context.options.missing)}
            and not starts_with(text, '0000-00-00')""")
    parses_by_order = ", ".join(
        f"try_strptime(tokens, {formats}) as {order}" for order, formats in _DATE_FORMATS_BY_ORDER.items()
    )
    dates = context.create_temp_table(f"""
        select day, {parses_by_order},
               if(regexp_matches(tokens, '[a-zA-Z]|^[0-9]{{4}}'),
                  try_strptime(replace(tokens, 'Sept ', 'Sep '), {_UNAMBIGUOUS_DATE_FORMATS}), null) as unambiguous
        from (select day, trim(regexp_replace(day, {quote_literal(_DATE_NOISE)}, '\\2 ', 'g')) as tokens
              from (select distinct day from {parts} where number is null))""")
    values = context.create_temp_table(rf"""
        with times as (
            select time_text, epoch_us(try_strptime(regexp_replace(
                regexp_replace(time_text, {quote_literal(_TIME_NOISE)}, '', 'g'), '[.,](\d{{1,6}})\d*', '.\1'),
                {_TIME_FORMATS}
            )) - epoch_us(timestamp '1900-01-01') as since_midnight
            from (select distinct time_text from {parts})
        )
        select raw_value, case when year(parsed) between 1000 and 2200 then parsed end as value
        from (select raw_value, case when number is not null then {_build_numeric_time_sql(context, parts)} else
                     coalesce(unambiguous, {_resolve_date_order(context, raw, role, dates)})
                     + to_microseconds(since_midnight)
                  end as parsed
              from {parts} left join {dates} using (day) left join times using (time_text))""")
    parsed_count = context.session.fetch_value(f"select count(value) from {values}")
    cause = "is not a timestamp" + " in the column's format" * bool(parsed_count)
    hint = "correct it, pass it to --missing if it means no value" + ", pass --time-col none" * (role == "time")
    parse_check = RowCheck(f"raw_{role} in (select raw_value from {values} where value is null)", cause, hint)
    return ColumnParser(LOOKUP_SQL.format(role, values), [parse_check], is_expensive=True)


def _build_numeric_time_sql(context: LoadContext, parts: str) -> str:
    """Return SQL that converts the column `number` to a timestamp. Its median in `parts` determines the unit."""
    median, low, high, is_mostly_dates = context.session.fetch_rows(f"""
        select coalesce(quantile_disc(abs(number), 0.5) filter (number <> 0 and isfinite(number)), 0),
               min(number), max(number), 2 * count(number) < count(*) from {parts}""")[0]
    for date_format, scale in (("%Y%m%d", 1), ("%Y%m%d%H%M%S", 1e6)):
        if 19_000_101 <= median / scale <= 21_001_231:
            return f"try_strptime(try_cast(number as bigint)::varchar, '{date_format}')"
    if 20_000 <= median <= 60_000 and low >= 10_000 and high < 80_000:
        context.add_note("Times are read as spreadsheet serial dates.")
        return "make_timestamp(try_cast(round((number - 25569) * 86400) * 1e6 as bigint))"
    if 0 < median < 1e8 and not is_mostly_dates:
        context.add_note("Times are small numbers, and are read as Unix seconds, which preserves their order.")
    units_per_second = next((unit for unit in (1, 1e3, 1e6) if median < 1e10 * unit), 1e9)
    # Seconds among milliseconds would be read as January 1970.
    is_in_range = f"abs(number) < {1e10 * units_per_second}" + (
        " and number not between 1e8 and 7e9" if units_per_second > 1 else ""
    )
    if median >= 1e8 or is_mostly_dates:  # as would a truncated number or a bare year
        is_in_range += f" and number not between 1 and {1e7 * units_per_second}"
    microseconds = f"try_cast(number * {1e6 / units_per_second}::double as bigint)"
    return f"case when {is_in_range} then make_timestamp({microseconds}) end"


def _resolve_date_order(context: LoadContext, raw: RawTable, role: str, dates: str) -> str:
    """Return `dmy`, `mdy` or `ymd` for the table `dates`. Raise `RecduckError` if the order is ambiguous."""
    location, dates = raw.describe_column(role), f"{dates} where coalesce(dmy, mdy, ymd) is not null"
    if context.options.date_order:
        return context.options.date_order
    if raw.date_order and not context.session.fetch_rows(f"from {dates} and {raw.date_order} is null"):
        return raw.date_order
    day_first, month_first, ambiguous, year_first, may_be_year_first, is_dotted = context.session.fetch_rows(f"""
        select min(trim(day)) filter (mdy is null and dmy is not null),
               min(trim(day)) filter (dmy is null and mdy is not null),
               min(trim(day)) filter (dmy <> mdy),
               min(trim(day)) filter (ymd is not null),
               -- A first field that changes less than the last may be the year.
               count(ymd) = count(*)
                   and (bool_or(contains(day, '-')) or count(distinct year(ymd)) < count(distinct day(ymd))),
               bool_and(contains(day, '.'))
        from {dates}""")[0]
    if year_first and may_be_year_first:
        cause = f"the position of the year is ambiguous in {format_value(year_first)}"
        raise context.options.build_ambiguity_error(f"{location}: {cause}", "pass --date-order ymd, dmy or mdy")
    if day_first and month_first:
        cause = f"{format_value(day_first)} has the day first and {format_value(month_first)} the month"
        raise context.options.build_ambiguity_error(
            f"{location}: {cause}", "correct one, or pass --date-order dmy or mdy"
        )
    if ambiguous and not (day_first or month_first or is_dotted):
        cause = f"the order of day and month is ambiguous in {format_value(ambiguous)}"
        raise context.options.build_ambiguity_error(
            f"{location}: {cause}", "pass --date-order dmy (day first) or --date-order mdy"
        )
    raw.date_order = "mdy" if month_first else "dmy" if day_first else None
    return raw.date_order or "dmy"
