"""Read source tables as events."""

from dataclasses import dataclass

from recduck.errors import RecduckError
from recduck.loading.columns.aliases import ITEM_ALIASES, normalize_name
from recduck.loading.context import LoadContext
from recduck.loading.events.columns import find_event_columns
from recduck.loading.events.kinds import RETURN_KINDS, SALE_KINDS, build_kind_parser, count_kinds, get_meaning
from recduck.loading.options import LoadOptions
from recduck.loading.table import RawTable, Table, copy_raw_columns
from recduck.loading.validation import check_guest_id, check_id_column_order, detect_reused_order_ids
from recduck.loading.values.attributes import build_attribute_parser
from recduck.loading.values.convert import (
    ColumnParser,
    ConvertedRows,
    convert_rows,
    is_numeric_type,
    parse_numeric_markers,
)
from recduck.loading.values.ids import build_id_parser
from recduck.loading.values.numbers import build_number_parser
from recduck.loading.values.timestamps import build_timestamp_parser
from recduck.runtime.quoting import quote_literal
from recduck.store.settings import Scale

SEQUENCES_END = "2020-01-01"
MAX_AMOUNT = 1e15


@dataclass
class StagedEvents:
    """The parsed events of a load, in temporary tables."""

    view: str
    """(event_id, user_id, item_id, rating, amount, rated_at, kind, order_id); event_id is the row index in `raw`."""
    raw: RawTable
    rows: ConvertedRows
    has_ratings: bool
    may_be_unrated: bool
    kinds: dict[str, int]
    count_sql: str = "count(*)"  # the aggregate that counts the events in rows of `view`
    native_id_view: str | None = None  # `view` with ids in their source type, which may be faster to group


def read_events(context: LoadContext, tables: list[Table], options: LoadOptions, scale: Scale | None) -> StagedEvents:
    """Parse and validate `tables` as events. A rating outside `scale` is a bad row."""
    raw = copy_raw_columns(context, [(table, find_event_columns(table, options)) for table in tables])
    raw.date_order = options.stored_date_order
    parsers = {role: ColumnParser(f"raw_{role}") for role in raw.types}  # titles and genres are cleaned later
    parsers |= {role: build_attribute_parser(context, raw, role) for role in raw.types if role.startswith("trait")}
    parsers |= {role: build_id_parser(context, raw, role) for role in ("user", "item", "order") if role in raw.types}
    # A number that means "no rating" is a valid amount or id.
    missing = [text for text in options.missing if "rating" not in raw.types or not parse_numeric_markers([text])]
    if missing and (user_parser := parsers.get("user")):
        user_parser.sql = (
            f"case when {user_parser.sql} not in ({', '.join(map(quote_literal, missing))}) then {user_parser.sql} end"
        )
        user_parser.has_nulls = True
    if (
        parsers["item"].has_nulls
        and "title" in raw.types
        and normalize_name(raw.get_label("title")) in ITEM_ALIASES[1] - {"title"}
    ):
        parsers["item"].sql = f"coalesce({parsers['item'].sql}, {build_id_parser(context, raw, 'title').sql})"
    if options.as_user is not None:
        parsers["user"] = ColumnParser(quote_literal(str(options.as_user).strip()), has_nulls=False)
    if "rating" in raw.types:
        hint = "correct it, pass it to --missing if it means no rating, widen --scale"
        bounds = scale and (*scale, f"is outside the scale {scale[0]:g} to {scale[1]:g}", hint)
        parsers["rating"] = build_number_parser(context, raw, "rating", options.missing, bounds)
    if "amount" in raw.types:
        bounds = (-MAX_AMOUNT, MAX_AMOUNT, "is too large for an amount", "correct it")
        parsers["amount"] = build_number_parser(context, raw, "amount", missing, bounds, allow_grouping=True)
    if "time" in raw.types:
        parsers["time"] = build_timestamp_parser(context, raw, "time")
    if "event" in raw.types:
        parsers["event"] = build_kind_parser(raw)
    if options.order_col is None and {"user", "order"} <= raw.types.keys():
        counts = context.session.fetch_rows(f"""
            select approx_count_distinct(hash(user_id, order_id)), approx_count_distinct(order_id)
            from (select {parsers["user"].sql} as user_id, {parsers["order"].sql} as order_id from {raw.table_name})
            where user_id is not null and order_id is not null""")
        if detect_reused_order_ids(context, raw.get_label("order"), *counts[0]):
            del parsers["order"], raw.types["order"], raw.indexes["order"]
    numeric_id_roles = [role for role in ("user", "item") if is_numeric_type(raw.types.get(role, ""))]
    numeric_id_roles = [role for role in numeric_id_roles if parsers[role].sql == f"raw_{role}::varchar"]
    parsers |= {f"{role}_key": ColumnParser(f"raw_{role}") for role in numeric_id_roles}
    rows = convert_rows(context, raw, parsers, ("user" if "user" in parsers else "order", "item"))
    if not (raw.source.has_header or options.append or options.fixed_hint or options.user_col or options.item_col):
        check_id_column_order(context, raw, rows)
    if "user" in raw.types and "rating" not in raw.types and not (options.user_col or options.fixed_hint):
        check_guest_id(context, raw, rows)
    kinds = count_kinds(context, raw, rows.table_name, options) if "event" in parsers else {}

    expressions = dict.fromkeys(("user", "event", "order"), "null::varchar") | {"time": "null::timestamp"}
    expressions |= dict.fromkeys(("rating", "amount"), "null::double")
    expressions |= {role: f"{role}_value" for role in parsers}
    if kinds and "amount" in parsers:  # a return is negative, and an amount of 0 counts only for a sale
        expressions["amount"] = f"""case when event_value similar to '{RETURN_KINDS}' then -abs(amount_value)
            when (amount_value = 0 and event_value !~ '.*({SALE_KINDS.pattern}).*') is not true then amount_value end"""
    if options.layout == "sequences":
        steps_from_end = "row_number() over (partition by user_value order by row_index desc) - 1"
        expressions["time"] = f"timestamp '{SEQUENCES_END}' - to_days(({steps_from_end})::int)"
        context.add_note(
            f"Sequences have no times, so they get synthetic ones: one day apart, ending on {SEQUENCES_END}."
        )
    ignored_kinds = [kind for kind in kinds if get_meaning(kind, options) == "ignore"]
    if sum(kinds[kind] for kind in ignored_kinds) == rows.row_count:
        raise RecduckError(f"every row of {raw.source.name} has an ignored event kind; pass --event KIND=MEANING")
    query = """
        select row_index as event_id, {user} as user_id, {item} as item_id, {rating} as rating, {amount} as amount,
               {time} as rated_at, {event} as kind, {order} as order_id"""
    where = (
        f"where (event_value in ({', '.join(map(quote_literal, ignored_kinds))})) is not true" if ignored_kinds else ""
    )
    rating_parser = parsers.get("rating", ColumnParser("null", is_empty=True))
    view, native_id_view = (
        context.create_temp_table(f"{query.format_map(expressions | overrides)} from {rows.table_name} {where}", "view")
        for overrides in ({}, {role: f"{role}_key_value" for role in numeric_id_roles})
    )
    return StagedEvents(
        view, raw, rows, not rating_parser.is_empty, rating_parser.has_nulls, kinds, native_id_view=native_id_view
    )


def complete_orders(context: LoadContext, events: StagedEvents) -> None:
    """Fill a null user or time from the other lines of its order. Many exports give them only on the first line."""
    if "order" in events.raw.types and context.session.fetch_rows(
        f"select 1 from {events.view} where user_id is null limit 1"
    ):
        orders = context.create_temp_table(f"""
            select order_id, if(min(user_id) = max(user_id), min(user_id), null) as order_user_id,
                   if(min(rated_at) = max(rated_at), min(rated_at), null) as order_time
            from {events.view} group by order_id""")
        replacements = "coalesce(user_id, order_user_id) as user_id, coalesce(rated_at, order_time) as rated_at"
        query = f"select line.* replace ({replacements}) from {events.view} as line left join {orders} using (order_id)"
        events.view, events.native_id_view = context.create_temp_table(query, "view"), None
