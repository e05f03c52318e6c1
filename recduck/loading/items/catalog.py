"""Read items from an item file or from the events, and merge them into the stored catalog."""

from dataclasses import dataclass

from recduck.loading.columns.aliases import normalize_name
from recduck.loading.context import LoadContext, StagedTables, get_column_types
from recduck.loading.events.read import StagedEvents
from recduck.loading.items.columns import find_item_columns
from recduck.loading.items.labels import align_labels, build_split_labels_sql, create_label_table
from recduck.loading.options import LoadOptions
from recduck.loading.table import Table, copy_raw_columns
from recduck.loading.values.attributes import build_attribute_parser
from recduck.loading.values.convert import (
    ColumnParser,
    build_clean_text_sql,
    build_text_parser,
    convert_rows,
    is_numeric_type,
    note_skipped_rows,
)
from recduck.loading.values.ids import build_id_parser
from recduck.loading.values.numbers import build_weight_parser
from recduck.runtime.quoting import quote_identifier, quote_literal

_TITLE_YEAR_SQL = r"try_cast(regexp_extract(title, '\((1[89]\d\d|20\d\d)\)$', 1) as bigint)"


@dataclass
class StagedItems:
    """The parsed items of one source, in temporary tables."""

    source: Table
    table_name: str  # one row per item: item_id and the other columns of the source
    columns: dict[str, str]  # the source column of each role, for the summary
    genres: str | None = None  # (item_id, genre, weight); None if the source has no genres
    tags: str | None = None
    erasable_columns: tuple[str, ...] = ()  # columns, or "genres", in which a null erases the stored value

    def is_catalog(self, context: LoadContext) -> bool:
        """Return whether the source has more than genres or tags."""
        return len(get_column_types(context, self.table_name)) > 1 or not (self.genres or self.tags)


def read_items(context: LoadContext, table: Table, options: LoadOptions, join_column: str | None) -> StagedItems:
    """Parse an item file. `join_column` is the item column of the events."""
    roles, flags, attributes = find_item_columns(table, options, join_column)
    other_columns = {f"flag{index}": index for index in flags} | {f"x{index}": index for index in attributes.values()}
    raw = copy_raw_columns(context, [(table, roles | other_columns)])
    parsers = {"item": build_id_parser(context, raw, "item")}
    if parsers["item"].has_nulls and other_columns:  # a row of units or comments must not affect type inference
        cleared = ", ".join(f"raw_{role} = null" for role in other_columns)
        context.session.fetch_rows(f"update {raw.table_name} set {cleared} where {parsers['item'].sql} is null")
    output_columns = {name: f"x{index}" for name, index in attributes.items()}
    stored_types = {} if options.replace else get_column_types(context, "items", non_empty_only=True)
    parsers |= {
        role: build_attribute_parser(context, raw, role, stored_types.get(name, "VARCHAR"))
        for name, role in output_columns.items()
    }
    parsers |= {
        f"flag{index}": build_weight_parser(context, raw, f"flag{index}", required_sql="false") for index in flags
    }
    label_roles = [role for role in ("genres", "tags") if role in roles]
    parsers |= {role: ColumnParser(f"raw_{role}") for role in label_roles}
    if "title" in roles:
        parsers["title"], output_columns = build_text_parser(raw, "title"), {"title": "title"} | output_columns
    if "weight" in roles:
        hint = "correct it, pass --weight-col none if it is not a genre weight"
        parsers["weight"] = build_weight_parser(context, raw, "weight", hint, f"raw_{label_roles[0]} is not null")
    rows = convert_rows(context, raw, parsers, ("item",))
    note_skipped_rows(context, raw, rows)

    first_values = "".join(
        f", arg_min({role}_value, row_index) as {quote_identifier(name)}" for name, role in output_columns.items()
    )
    item_table = context.create_temp_table(
        f"select item_value as item_id{first_values} from {rows.table_name} group by 1 order by min(row_index)"
    )
    items = StagedItems(table, item_table, {role: table.get_label(index) for role, index in roles.items()})
    items.erasable_columns = (
        "genres",
        *(name for name, index in attributes.items() if index != attributes.get("description")),
    )
    if "title" in output_columns and "year" not in output_columns:
        items.table_name = _add_year_column(context, item_table)
    for role in label_roles:
        weight = "weight_value" if "weight" in roles and role == label_roles[0] else "1"
        cells = (
            f"select row_index, item_value as item_id, {role}_value as cell, {weight} as weight from {rows.table_name}"
        )
        names = build_split_labels_sql(
            raw, role, cells, keep_commas=weight != "1" or normalize_name(raw.get_label(role)) == "tag"
        )
        setattr(items, role, create_label_table(context, names, role.removesuffix("s")))
    if flags:
        names = ", ".join(quote_literal(name) for name in flags.values())
        weights = ", ".join(f"flag{index}_value" for index in flags)
        unpivot_query = (
            f"select row_index, item_value as item_id, unnest([{names}]) as name, unnest([{weights}]) as weight"
        )
        items.genres = create_label_table(context, f"{unpivot_query} from {rows.table_name}", "genre")
        items.columns["genres"] = f"{len(flags)} flag columns"
    return items


def _add_year_column(context: LoadContext, items: str) -> str:
    """Copy the table `items`, adding `year` if most titles end with one, as in MovieLens."""
    has_years = context.session.fetch_value(f"select 2 * count({_TITLE_YEAR_SQL}) > count(title) from {items}")
    return context.create_temp_table(f"select *{f', {_TITLE_YEAR_SQL} as year' if has_years else ''} from {items}")


def extract_items_from_events(context: LoadContext, events: StagedEvents, options: LoadOptions) -> StagedItems | None:
    """Return each item's most frequent title and its genres, or None if the events have neither."""
    raw, rows = events.raw, events.rows.table_name
    items = genres = None
    columns = {}
    if "title" in raw.types:
        titles = context.create_temp_table(f"""
            select item_id, arg_min(title, (-row_count, row_index)) as title,
                   max(row_count) as top_count, sum(row_count) as total_count
            from (select item_id, title, sum(row_count) as row_count, min(row_index) as row_index
                  from (select item_value as item_id, {build_clean_text_sql(raw, "title_value")} as title,
                               count(*) as row_count, min(row_index) as row_index
                        from {rows} group by item_value, title_value)
                  where title is not null group by all)
            group by item_id order by arg_min(row_index, (-row_count, row_index))""")
        # The headline of a review is also called a title, and differs from row to row.
        is_consistent = context.session.fetch_value(
            f"select coalesce(2 * sum(top_count - 1) >= sum(total_count - 1), true) from {titles}"
        )
        if is_consistent or options.title_col is not None:
            items = _add_year_column(context, f"(select item_id, title from {titles})")
            columns["title"] = raw.get_label("title")
        else:
            context.add_note(
                f"{raw.get_label('title')} varies within an item, so it is ignored; pass --title-col to use it."
            )
    if "genres" in raw.types:
        cells = (
            f"select min(row_index) as row_index, item_value as item_id, genres_value as cell, 1 as weight from {rows}"
        )
        genres = create_label_table(context, build_split_labels_sql(raw, "genres", cells + " group by 2, 3"), "genre")
        columns["genres"] = raw.get_label("genres")
        genre_item_ids = context.create_temp_table(f"select distinct item_id from {genres} order by 1")
        items = (
            context.create_temp_table(f"from {items} full join {genre_item_ids} using (item_id) order by item_id")
            if items
            else genre_item_ids
        )
    return StagedItems(raw.source, items, columns, genres) if items else None


def add_item_files(staged: StagedTables, files: list[StagedItems], *, replace: bool) -> None:
    """Stage `files`. With `replace`, first empty the tables that they supply."""
    context = staged.context
    for file in files if replace else []:
        staged.stage_empty_tables(*["items", "item_genres"] * file.is_catalog(context))
        staged.stage_empty_tables(*["item_genres"] * bool(file.genres), *["recduck_tags"] * bool(file.tags))
    non_tag_genres_query = "select 1 from {item_genres} anti join {recduck_tags} on genre = tag limit 1".format_map(
        staged
    )
    use_tags_as_genres = not any(file.genres for file in files) and not context.session.fetch_rows(non_tag_genres_query)
    for file in files:
        add_items(staged, file)
    if use_tags_as_genres and files and staged.count_rows("recduck_tags"):
        staged.stage_table(
            "item_genres",
            f"select item_id, tag as genre, least(weight, 1) as weight from {staged['recduck_tags']}",
        )


def _get_common_type(types: set[str]) -> str:
    """Return a SQL type that holds the values of all `types`."""
    if len(types) == 1:
        return next(iter(types))
    if types == {"DATE", "TIMESTAMP"}:
        return "TIMESTAMP"
    return "DOUBLE" if all(map(is_numeric_type, types)) else "VARCHAR"


def add_items(staged: StagedTables, new: StagedItems, *, overwrite: bool = True) -> None:
    """Upsert `new` into the staged catalog. Without `overwrite`, stored items get only the values that they lack."""
    context = staged.context
    stored_types = get_column_types(context, staged["items"])
    new_types = get_column_types(context, new.table_name)
    stored_types = {
        name.lower() if name.lower() in new_types else name: column_type for name, column_type in stored_types.items()
    }
    non_empty_columns = [
        *get_column_types(context, table, non_empty_only=True).items() for table in (staged["items"], new.table_name)
    ]
    columns = []
    for name, column_type in (stored_types | new_types | stored_types).items():
        observed_types = {
            observed_type for column, observed_type in non_empty_columns if column.lower() == name.lower()
        } or {column_type}
        column_type = _get_common_type(observed_types)
        operands = [f"loaded.{quote_identifier(name)}::{column_type}"] * (name in new_types)
        keep_stored = "loaded.item_id is null" if name in new.erasable_columns else "true"
        if name in stored_types:
            operands.append(f"if({keep_stored}, stored.{quote_identifier(name)}, null)::{column_type}")
        if name == "title" and name not in new_types and "description" in new_types:
            operands.append("loaded.description::varchar")
        columns.append(
            f"coalesce({', '.join(operands if overwrite else reversed(operands))}) as {quote_identifier(name)}"
        )
    joined_tables = (
        f"{staged['items']} as stored full join {new.table_name} as loaded on stored.item_id = loaded.item_id"
    )
    staged.stage_table("items", f"select {', '.join(columns)} from {joined_tables} order by stored.rowid, loaded.rowid")
    if new.genres:
        align_labels(context, new.genres, "genre", stored_table := staged["item_genres"])
        preferred, fallback = (new.genres, stored_table) if overwrite else (stored_table, new.genres)
        replaced_items = new.table_name if "genres" in new.erasable_columns else preferred
        staged.stage_table(
            "item_genres",
            f"from {fallback} anti join {replaced_items} using (item_id) union all by name from {preferred}",
        )
    if new.tags:
        align_labels(context, new.tags, "tag", stored_table := staged["recduck_tags"])
        staged.stage_table(
            "recduck_tags",
            f"from {stored_table} anti join {new.tags} using (item_id, tag) union all by name from {new.tags}",
        )
