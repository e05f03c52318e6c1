"""Match the columns of an event table to roles."""

from dataclasses import replace

from recduck.errors import UsageError
from recduck.loading.columns.aliases import (
    EVENTS_SCHEMA,
    ITEM_ALIASES,
    ORDER_ALIASES,
    USER_ALIASES,
    TableSchema,
    normalize_name,
)
from recduck.loading.columns.matching import (
    NUMBER,
    are_timestamps,
    find_columns,
    is_none,
    match_aliases,
    require_column_index,
)
from recduck.loading.options import LoadOptions
from recduck.loading.table import Table
from recduck.loading.validation import check_unused_rating_column, check_unused_user_column, find_kind_column


def find_event_columns(table: Table, options: LoadOptions) -> dict[str, int]:
    """Return the column index of each role. Raise `RecduckError` if ignoring a column could misread the data."""
    names, keys = dict(enumerate(table.columns)), [normalize_name(name) for name in table.columns]
    if options.order_col is None and {"name", "lineitemname"} <= set(keys):  # in a shop export, `Name` is the order
        options = options.with_changes(order_col=keys.index("name") + 1)
    has_users = bool(match_aliases(names, USER_ALIASES))
    has_orders = match_aliases(names, ORDER_ALIASES) if options.order_col is None else not is_none(options.order_col)
    user, *roles = EVENTS_SCHEMA.roles
    if options.as_user is not None and has_users:
        raise UsageError(f"{table.name} has a user column; omit --as-user {options.as_user!r}")
    if options.as_user is None:
        roles.insert(0, replace(user, required=not has_orders))
    schema = replace(EVENTS_SCHEMA, roles=tuple(roles), positional_count=len(roles) - 5)
    if not table.has_header:
        schema = _get_positional_schema(table, schema, options)
    numeric_indexes = [index for index in list(names)[1:] if any(map(NUMBER.fullmatch, table.get_sample_values(index)))]
    hint = ", or pass --as-user ID if this is one person's export" * (not has_users)
    if not match_aliases(names, ITEM_ALIASES) and table.has_header and 2 * len(numeric_indexes) > len(names):
        hint = ", or pass --layout wide if each column is an item"
    indexes = find_columns(table, schema, options, hint * (options.as_user is None))
    indexes |= {
        f"trait{n}": require_column_index(table, name, "--trait-col") for n, name in enumerate(options.trait_col)
    }
    is_retail_export = "sku" in keys or match_aliases(names, ORDER_ALIASES[:-1])
    if is_retail_export and options.amount_col is None and "amount" in indexes and keys[indexes["amount"]] == "weight":
        del indexes["amount"]  # a shipping weight
    unused = {index: name for index, name in enumerate(keys) if name and index not in indexes.values()}
    if options.user_col is None and options.as_user is None:
        check_unused_user_column(table, unused, indexes, options)
    needs_kinds = "event" not in indexes and options.event_col is None
    if needs_kinds and (kind_index := find_kind_column(table, unused, "rating" in indexes, options)) is not None:
        indexes["event"] = kind_index
        del unused[kind_index]
    if "rating" not in indexes and options.rating_col is None and options.amount_col is None:
        check_unused_rating_column(table, unused, bool(indexes.keys() & {"amount", "event"}), options)
    return indexes


def _get_positional_schema(table: Table, schema: TableSchema, options: LoadOptions) -> TableSchema:
    """Return the schema of a headerless table: (user, item, rating, time) or (user, item, time)."""
    width = max((index + 1 for index in range(len(table.columns)) if table.get_sample_values(index)), default=0)
    # (row number, user, item, rating) is as wide as (user, item, rating, time).
    first_column = table.get_sample_values(0)
    is_consecutive = len(first_column) > 2 and any(
        first_column == [str(start + n) for n in range(len(first_column))] for start in (0, 1)
    )
    has_row_numbers = (
        width == 4 and is_consecutive and all(len(value) < 4 and value != "0" for value in table.get_sample_values(3))
    )
    if width > schema.positional_count or has_row_numbers:
        if options.item_col is None or options.user_col is options.as_user is None:
            hint = "give each role's position from 1 with --user-col, --item-col, --rating-col and so on; or pass "
            hint += "--layout baskets or --layout sequences"
            raise options.build_ambiguity_error(f"{table.name} has {width} columns and no header", hint)
        return replace(schema, positional_count=0)
    if width == schema.positional_count - 1 and are_timestamps(table.get_sample_values(width - 1)):
        *ids, rating, time = schema.roles[: schema.positional_count]
        return replace(
            schema, roles=(*ids, time, rating, *schema.roles[schema.positional_count :]), positional_count=width
        )
    return schema
