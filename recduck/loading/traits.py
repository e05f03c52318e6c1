"""Read user traits, and the table of affinities between traits and genres."""

import re
from dataclasses import replace
from typing import Any

from recduck.errors import RecduckError
from recduck.loading.columns.aliases import (
    CODE_COLUMN_NAME,
    TRAITS_SCHEMA,
    USER_NOUNS,
    TableSchema,
    normalize_name,
    to_column_name,
)
from recduck.loading.columns.matching import NUMBER, find_columns, match_aliases
from recduck.loading.context import StagedTables, format_names
from recduck.loading.formats.sources import SourceReader
from recduck.loading.items.labels import (
    align_labels,
    build_canonical_labels_sql,
    build_clean_label_sql,
    build_label_key_sql,
)
from recduck.loading.options import LoadOptions
from recduck.loading.table import RawTable, Table, copy_raw_columns
from recduck.loading.values.attributes import build_attribute_parser
from recduck.loading.values.convert import (
    ColumnParser,
    build_is_missing_sql,
    build_text_parser,
    convert_rows,
    note_skipped_rows,
)
from recduck.loading.values.ids import build_id_parser
from recduck.loading.values.numbers import build_weight_parser
from recduck.runtime.quoting import quote_literal

_PERSONAL_COLUMN = re.compile(
    "(user|first|last|full|sur|customer)?name|.*(email|phone|address|password).*|(unnamed0)?"
    f"|({USER_NOUNS.replace(' ', '|')})?(id|number)"
)
_DEMOGRAPHIC_COLUMN = re.compile(r"(country|province|state|region|city|zip|postal)(code)?$|marketing")
_DATE_TO_YEAR_SQL = r"regexp_replace(cell::varchar, '^(\d{4})-\d\d-\d\d.*', '\1')"


def add_traits(staged: StagedTables, source: Any, options: LoadOptions, join_column: str | None) -> None:
    """Stage traits from (user, trait, weight) rows, or from a table with one column per attribute.

    `join_column` is the user column of the events. A column of that name takes priority over the aliases.
    """
    context, (user, trait, weight) = staged.context, TRAITS_SCHEMA.roles
    if name := normalize_name(join_column or ""):
        user = replace(user, aliases=(frozenset({name, name + "id"}), *user.aliases))
    schema = replace(TRAITS_SCHEMA, roles=(user, trait, weight))
    first, *_ = tables = SourceReader(context, schema, options).open_tables(source)
    if match_aliases(dict(enumerate(first.columns)), trait.aliases) if first.has_header else len(first.columns) < 4:
        return add_weighted_pairs(staged, "user_traits", schema, tables, options, schema.hint_suffix)
    parts = []
    for table in tables:
        indexes = find_columns(table, TableSchema((user,), 1), options, schema.hint_suffix)
        other_indexes = [index for index in range(len(table.columns)) if index != indexes["user"]]
        keys = {index: normalize_name(table.columns[index]) for index in other_indexes if table.has_header}
        if personal_indexes := [
            index
            for index, name in keys.items()
            if _PERSONAL_COLUMN.fullmatch(name) and not _DEMOGRAPHIC_COLUMN.search(name)
        ]:
            personal_names = format_names([table.get_label(index) for index in personal_indexes])
            context.add_note(f"{table.name}: personal columns not loaded as traits: {personal_names}.")
        parts.append(
            (table, indexes | {f"trait{index}": index for index in other_indexes if index not in personal_indexes})
        )
    raw = copy_raw_columns(context, parts)
    if len(raw.types) == 1:
        raise RecduckError(f"{first.name} has only users; add a column of traits, or one for each attribute")
    parsers = {
        role: (build_id_parser if role == "user" else build_attribute_parser)(context, raw, role) for role in raw.types
    }
    note_skipped_rows(context, raw, rows := convert_rows(context, raw, parsers, ("user",)))
    add_attributes(staged, raw, rows.table_name)


def add_attributes(staged: StagedTables, raw: RawTable, rows: str, *, replace: bool = False) -> None:
    """Stage each value of a role `trait<n>` as a trait such as `country=France`.

    It replaces that user's stored value of the attribute, or with `replace` the values of all users.
    """
    context = staged.context
    for role in [role for role in raw.types if role.startswith("trait")]:
        name = to_column_name(raw.get_label(role))
        value = "text" if CODE_COLUMN_NAME.search(name) or "occupation" in name else "recduck_bucket_value(text)"
        new_traits = context.create_temp_table(f"""
            select min(row_index) as row_index, user_id,
                   {quote_literal(name + "=")} || {value} as trait, 1::double as weight
            from (select row_index, user_value as user_id, {_DATE_TO_YEAR_SQL} as text
                  from (select min(row_index) as row_index, user_value, {role}_value as cell from {rows} group by all))
            where user_id is not null and not {build_is_missing_sql("text", context.options.missing)} group by all""")
        _canonicalize_labels(staged, new_traits, "trait", "user_traits")
        is_replaced = "true" if replace else f"user_id in (select user_id from {new_traits})"
        is_attribute = f"starts_with(trait, {quote_literal(name + '=')})"
        retained_traits = f"from {staged['user_traits']} where not ({is_attribute} and {is_replaced})"
        staged.stage_table(
            "user_traits",
            f"{retained_traits} union all (select distinct user_id, trait, weight from {new_traits} order by all)",
        )


def add_weighted_pairs(
    staged: StagedTables,
    target_table: str,
    schema: TableSchema,
    tables: list[Table],
    options: LoadOptions,
    hint: str = "",
) -> None:
    """Upsert rows of two keys and a weight into `target_table`. Of duplicate keys, the last row is kept."""
    context, (first, second, weight_role) = staged.context, (role.name for role in schema.roles)
    raw = copy_raw_columns(context, [(table, find_columns(table, schema, options, hint)) for table in tables])
    parsers = {
        role: build_id_parser(context, raw, role) if role == "user" else build_text_parser(raw, role)
        for role in (first, second)
    }
    parsers[weight_role] = (
        build_weight_parser(context, raw, weight_role) if weight_role in raw.types else ColumnParser("1::double")
    )
    for index, name in enumerate(raw.source.columns if weight_role not in raw.types else []):
        if (
            index not in raw.indexes.values()
            and name
            and all(map(NUMBER.fullmatch, raw.source.get_sample_values(index) or [""]))
        ):
            raise RecduckError(f"{raw.source.name} has a numeric column {name!r}; rename it to weight, or remove it")
    note_skipped_rows(context, raw, rows := convert_rows(context, raw, parsers, (first, second)))
    pair = f"{first.replace('user', 'user_id')}, {second}"
    columns = f"row_index, {first}_value, {second}_value, {weight_role}_value"
    new_rows = context.create_temp_table(
        f"from (select {columns} from {rows.table_name}) as new_rows(row_index, {pair}, {weight_role})"
    )
    for column in {first, second} - {"user"}:
        _canonicalize_labels(staged, new_rows, column, target_table)
    latest_rows = f"""(
        select {pair}, arg_max({weight_role}, row_index) as {weight_role}
        from {new_rows} group by all order by min(row_index))"""
    staged.stage_table(
        target_table,
        f"from {latest_rows} union all by name from {staged[target_table]} anti join {latest_rows} using ({pair})",
    )


def _canonicalize_labels(staged: StagedTables, table: str, column: str, target_table: str) -> None:
    """Give each label in `column` its form in `target_table`, or else its most frequent form in `table`."""
    staged.context.session.fetch_rows(f"update {table} set {column} = {build_clean_label_sql(column)}")
    keyed_labels = f"(select *, {build_label_key_sql(column)} as label_key from {table})"
    align_labels(staged.context, table, column, f"({build_canonical_labels_sql(keyed_labels, column)})")
    align_labels(staged.context, table, column, staged[target_table])


def align_affinity_labels(staged: StagedTables) -> None:
    """Match the traits and genres of `trait_affinity` to the tables it joins, and note those with no match."""
    if not (staged.keys() & {"user_traits", "trait_affinity", "item_genres"} and staged.count_rows("trait_affinity")):
        return
    staged.stage_table("trait_affinity", f"from {staged['trait_affinity']}")
    context = staged.context
    traits = staged["user_traits"]
    affinity = staged["trait_affinity"]
    genres = staged["item_genres"]
    align_labels(context, affinity, "genre", genres)
    align_labels(context, affinity, "trait", traits)
    for column, table, other_table, description in (
        ("trait", traits, affinity, "Traits with no affinity"),
        ("genre", affinity, genres, "Genres with an affinity but no item"),
    ):
        query = f"select distinct {column} from {table} anti join {other_table} using ({column}) order by 1"
        if unmatched_rows := context.session.fetch_rows(query):
            context.add_note(f"{description}: {format_names([row[0] for row in unmatched_rows], 8)}.")
