"""Split cells into labels (genres, tags or traits), and give each label one canonical form."""

from recduck.loading.context import LoadContext
from recduck.loading.table import RawTable
from recduck.loading.values.convert import build_ascii_forms_sql, build_trim_sql
from recduck.loading.values.ids import LIST_ELEMENT, LIST_TEXT, QUOTED_STRING
from recduck.runtime.quoting import quote_literal

_NULL_LABELS_SQL = "('', 'nogenreslisted', 'nogenre', 'unknown', 'na', 'n/a', 'nan', 'null', 'none', '\\n')"
_NAME_FIELD = rf"""["']name["']: *({QUOTED_STRING})"""


def build_label_key_sql(sql: str) -> str:
    """Return SQL for a label without case and spacing, so that `Sci-Fi`, `sci fi` and `SciFi` are equal."""
    return rf"regexp_replace(lower({build_ascii_forms_sql(sql)}), '[\s_()\p{{Pd}}''’]|\.$', '', 'g')"


def build_clean_label_sql(sql: str) -> str:
    """Return SQL for a label in NFC, with its whitespace collapsed and trimmed."""
    return rf"trim(regexp_replace(nfc_normalize({sql}), '[\s\p{{Zs}}]+', ' ', 'g'))"


def build_split_labels_sql(raw: RawTable, role: str, rows: str, *, keep_commas: bool = False) -> str:
    """Return a query for (row_index, item_id, name, weight) from `rows`, which has `cell` in place of `name`.

    A cell is a list, the text of a JSON, Python or SQL list, or delimited names. With `keep_commas`, commas and
    semicolons are not delimiters, because a weighted genre or a single tag may contain one.
    """
    text = build_trim_sql(raw, "cell") if raw.types[role] == "VARCHAR" else "(to_json(cell)->>'$')"
    separators = "[|]" if keep_commas else "[|,; ]" if raw.get_label(role).endswith(":token_seq") else "[|,;]"

    def build_extract_sql(pattern: str) -> str:
        unquoted = "coalesce(try_cast(part as json)->>'$', replace(part[2:-2], '\\''', ''''))"
        unquoted = f"""case when part[1] in ('"', '''') then {unquoted} else part end"""
        return f"list_transform(regexp_extract_all(text, {quote_literal(pattern)}, 1), lambda part: {unquoted})"

    names = rf"""case
        when regexp_matches(text, '^\[\s*\{{') then {build_extract_sql(_NAME_FIELD)}
        when regexp_matches(text, '[\[{{,]\s*["'']') and regexp_full_match(text, {quote_literal(LIST_TEXT.pattern)})
            then {build_extract_sql(LIST_ELEMENT)}
        when regexp_matches(text, '^[\[{{(]+\s*["'']') then {build_extract_sql(f"({QUOTED_STRING})")}
        else regexp_split_to_array(regexp_replace(text, '^[\[{{](.*)[\]}}]$', '\1'), '{separators}')
        end"""
    return f"select row_index, item_id, unnest({names}) as name, weight from (select *, {text} as text from ({rows}))"


def create_label_table(context: LoadContext, query: str, column: str) -> str:
    """Create a table (item_id, `column`, weight) from the split labels in `query`. Repeats of a tag are summed."""
    return context.create_temp_table(f"""
        with labels as (
            select row_index, item_id, {build_clean_label_sql("name")} as {column}, weight,
                   {build_label_key_sql(column)} as label_key
            from ({query}) where weight > 0 and label_key not in {_NULL_LABELS_SQL}
        )
        select item_id, canonical.{column}, {"sum" if column == "tag" else "max"}(weight)::double as weight
        from labels join ({build_canonical_labels_sql("labels", column)}) as canonical using (label_key)
        group by all order by min(row_index), canonical.{column}""")


def build_canonical_labels_sql(table: str, column: str) -> str:
    """Return a query for the most frequent form of each label. A tie goes to the plainest form.

    `table` has the columns `label_key`, `row_index` and `column`.
    """
    return f"""
        select label_key, {column} from {table} group by label_key, {column}
        qualify row_number() over (
            partition by label_key
            order by count(*) desc, {column} = upper({column}), strlen({column}) > length({column}),
                suffix({column}, '.'), min(row_index), {column}) = 1"""


def align_labels(context: LoadContext, table: str, column: str, reference_table: str) -> None:
    """Update each label in `column` of `table` to its form in the same column of `reference_table`."""
    context.session.fetch_rows(f"""
        update {table} as target set {column} = canonical.label
        from (select {build_label_key_sql("label")} as label_key, min(label) as label
              from (select distinct {column} as label from {reference_table}) group by all) as canonical
        where {build_label_key_sql(f"target.{column}")} = canonical.label_key and target.{column} <> canonical.label""")
