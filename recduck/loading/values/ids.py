"""Parse columns of ids. An id keeps its source text, so `007` differs from `7`."""

import re

from recduck.loading.context import LoadContext
from recduck.loading.table import RawTable
from recduck.loading.values.convert import ColumnParser, RowCheck, build_trim_sql
from recduck.runtime.quoting import quote_literal

WHOLE_NUMBER = r"-?[0-9]+(\.0+)?"
NULL_ID_MARKERS = ["NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "None", "<NA>", "\\N", "(not set)"]
QUOTED_STRING = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
# The text of a flat list. PostgreSQL and DuckDB quote an element only where they must, and NumPy writes no commas.
LIST_ELEMENT = rf"""({QUOTED_STRING}|[^\s,"'\[\]{{}}](?:[^,\[\]{{}}]*[^\s,\[\]{{}}])?)"""
LIST_TEXT = re.compile(rf"[\[{{]\s*({LIST_ELEMENT}\s*,\s*|{QUOTED_STRING}\s+)*({LIST_ELEMENT}\s*)?[\]}}]")
SPREADSHEET_ERROR = "#(N/A|DIV/0!|NAME[?]|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!)"
ROUNDED_NUMBER = r"-?[0-9][.,][0-9]+[eE]\+[0-9]{2}"
_TOTAL_LABELS = ["total", "totals", "grand total", "total:", "sum", "summe", "gesamt"]


def build_id_parser(context: LoadContext, raw: RawTable, role: str) -> ColumnParser:
    """Return the parser that converts the column of `role` to text ids."""
    column, column_type = f"raw_{role}", raw.types[role]
    if (
        column_type.endswith("]")
        or _are_lists(raw.source.get_sample_values(raw.indexes[role]))
        or column_type.startswith(("STRUCT", "MAP", "UNION", "JSON"))
    ):
        hint = f"use one {role} per row, or pass --layout baskets or --layout sequences"
        raise context.options.build_ambiguity_error(
            f"{raw.describe_column(role)} contains lists or objects, not ids", hint
        )
    if column_type.endswith(("INT", "INTEGER")):
        null_count = context.session.fetch_value(f"select count(*) - count({column}) from {raw.table_name}")
        return ColumnParser(f"{column}::varchar", has_nulls=null_count > 0)
    if column_type in ("FLOAT", "DOUBLE"):
        max_exact = 2 ** (24 if column_type == "FLOAT" else 53)
        precision_check = RowCheck(
            f"abs({column}) > {max_exact}", "is too large for a float to hold exactly", "store the ids as text"
        )
        integer_text = f"case when {column} = trunc({column}) then try_cast({column} as hugeint)::varchar end"
        return ColumnParser(
            f"case when isfinite({column}) then coalesce({integer_text}, {column}::varchar) end", [precision_check]
        )

    if column_type == "BLOB":  # some writers of Parquet store text as bytes
        is_text = f"coalesce(not regexp_matches(try(decode({column})), '\\p{{Cc}}'), {column} is null)"
        if not context.session.fetch_value(f"select bool_and({is_text}) from {raw.table_name}"):
            return ColumnParser(f"nullif(lower(hex({column})), '')")
    return _build_text_id_parser(
        context, raw, role, f"decode({column})" if column_type == "BLOB" else f"{column}::varchar"
    )


def _are_lists(values: list[str]) -> bool:
    """Return whether `values` are the text of lists. Brackets alone do not suffice: `[REC]` and `{3F25}` are ids."""
    lists = list(filter(LIST_TEXT.fullmatch, values))
    evidence = "[,\"' ]" if 2 * len(lists) > len(values) else r"""^.(["']|\d+,)"""  # a minority must be unambiguous
    return any(re.search(evidence, text) for text in lists)


def _build_text_id_parser(context: LoadContext, raw: RawTable, role: str, text: str) -> ColumnParser:
    """Return a parser for the SQL expression `text`, with only the steps and checks that its values need."""
    header, null_markers = quote_literal(raw.get_label(role)), f"({', '.join(map(quote_literal, NULL_ID_MARKERS))})"
    totals = _TOTAL_LABELS + ["all"] * raw.source.is_wide  # the margins of a crosstab
    profile = context.session.fetch_result(f"""
        select bool_or(id <> raw_value) as needs_trim, bool_or(id is null) as has_nulls,
               bool_or(id in {null_markers}) as has_null_markers,
               bool_or(contains(id, '.')) as has_points, bool_or(id = {header}) as has_headers,
               bool_or(lower(id) in {totals}) as has_totals, bool_or(contains(id, chr(10))) as has_newlines,
               bool_or(regexp_full_match(id, '{WHOLE_NUMBER}')) and bool_and(
                   regexp_full_match(id, '{WHOLE_NUMBER}') or id = {header}
                   or lower(id) in {totals} or id in {null_markers}
               ) as is_numeric,
               bool_or(regexp_full_match(id, '{SPREADSHEET_ERROR}')) as has_errors,
               bool_or(regexp_full_match(id, '{ROUNDED_NUMBER}')) as has_rounded
        from (select raw_value, {build_trim_sql(raw, "raw_value")} as id
              from (select distinct {text} as raw_value from {raw.table_name}))""")[0]
    parser = ColumnParser(
        build_trim_sql(raw, text) if profile.needs_trim or profile.has_nulls else text,
        has_nulls=bool(profile.has_nulls),
    )
    if profile.has_null_markers:  # NA can be an item's title, but not a user id
        null_markers = null_markers if role != "item" or profile.is_numeric else "('(not set)')"
        parser.sql, parser.has_nulls = f"case when {parser.sql} not in {null_markers} then {parser.sql} end", True
    if profile.has_points and profile.is_numeric:  # integers that were exported as floats
        parser.sql = f"split_part({parser.sql}, '.', 1)"
    parser.is_expensive = bool(profile.needs_trim or profile.has_points and profile.is_numeric)
    value, delimiter = f"{role}_value", raw.source.delimiter
    if profile.has_errors:
        parser.checks.append(
            RowCheck(f"regexp_full_match({value}, '{SPREADSHEET_ERROR}')", "is a spreadsheet error value, not an id")
        )
    if profile.has_rounded:
        cause = "is an id that a spreadsheet has rounded"
        parser.checks.append(
            RowCheck(f"regexp_full_match({value}, '{ROUNDED_NUMBER}')", cause, "export the ids as text")
        )
    if profile.has_newlines and delimiter:
        cause = "spans several rows, probably because of an unmatched quote"
        parser.checks.append(
            RowCheck(f"contains({value}, chr(10)) and contains({value}, {quote_literal(delimiter)})", cause)
        )
    if profile.has_totals and (raw.source.is_wide or raw.indexes[role] == 0):
        is_total = f"lower({parser.sql}) in {totals}"
        first_total_row = context.session.fetch_value(
            f"select min({raw.row_index_sql}) from {raw.table_name} where {is_total}"
        )
        if raw.source.is_wide or first_total_row == raw.row_count - 1:
            parser.checks.append(RowCheck(is_total, "looks like a totals row", "remove it"))
    if profile.has_headers and raw.source.has_header:
        parser.skip_condition = f"{value} = {header}"
    return parser
