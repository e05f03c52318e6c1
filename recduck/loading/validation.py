"""Checks for ambiguous input, which could otherwise be misread silently. Errors name the resolving option.

In the column checks, `unused` maps the index of each column that has no role to its normalized name.
"""

import re
from typing import TYPE_CHECKING

from recduck.errors import RecduckError
from recduck.loading.columns import saved_options
from recduck.loading.columns.aliases import USER_NOUNS, normalize_name
from recduck.loading.columns.matching import NUMBER, are_timestamps
from recduck.loading.context import LoadContext, format_names, format_value
from recduck.loading.events.kinds import SALE_KINDS, get_meaning
from recduck.loading.options import LoadOptions
from recduck.loading.table import RawTable, Table
from recduck.loading.values.convert import ConvertedRows
from recduck.loading.values.ids import NULL_ID_MARKERS

if TYPE_CHECKING:  # the modules that read events and items call the checks below
    from recduck.loading.events.read import StagedEvents
    from recduck.loading.items.catalog import StagedItems

LOGGED_ITEMS_SQL = "(from recduck_item_codes where is_logged)"
_UNMATCHED_COLUMN_MESSAGE = "{}: the column of {} is ambiguous, because the unused column {!r} may contain them"
KIND_COLUMN_NAME = re.compile(
    "kind|type|feedback|reaction|signal|vote|verb|operation|.*(event|action)(kind|type|name|category)?"
)
_USER_COLUMN_NAME = re.compile(USER_NOUNS.replace(" ", "|") + "|cust|account|person|mail")
_ID_COLUMN_NAME = re.compile("(id|no|nr|number|key)$")
_ORDER_DETAIL_COLUMN_NAME = re.compile(
    "order|invoice|receipt|transaction|pay|paid|total|price|tax|ship|stat(us|e)"
    "|store|shop|branch|location|city|date|time"
)
_TIME_OR_PRICE_VALUE = re.compile(r"\d[:/]\d|\d{4}-\d\d-|\d[.,]\d\d?$")
_NON_RATING_COLUMN_NAME = re.compile(
    r"(id|no|nr|number|code|key|index|idx|level0|age)$|^(unnamed|order|invoice|row|line|session|basket|year|month"
    r"|week|day|hour|rank|position|fold|extra)|price|cost|total|discount|tax|^weight$"
)
_RATING_COLUMN_NAME = re.compile("rating|star(?!t)|score|like|vote|thumb|recommend|feedback")
_AMOUNT_COLUMN_NAME = re.compile("qty|quantity|sold|units|plays|playcount")
_GUEST_IDS = ["0", "-1", "guest", "anonymous", "unknown"]
_COMMON_SCALE_MAXIMA = (5, 10, 20)
_MAX_OUTLIER_SHARE = 0.05
_MIN_RATINGS_FOR_GAP = 30  # with fewer ratings, an unused step of the scale may be due to chance


def find_kind_column(table: Table, unused: dict[int, str], has_ratings: bool, options: LoadOptions) -> int | None:
    """Return the index of the unused column that holds event kinds, or None. Raise if the match is uncertain."""
    candidates = [index for index in unused if _contains_event_kinds(table, index, has_ratings, options)]
    named_candidates = [index for index in candidates if KIND_COLUMN_NAME.fullmatch(unused[index])]
    if len(named_candidates) == 1:
        return named_candidates[0]
    if candidates:
        hint = f"pass --event-col {candidates[0] + 1} to use it, or --event-col none"
        raise options.build_ambiguity_error(
            _UNMATCHED_COLUMN_MESSAGE.format(table.name, "event kinds", table.get_label(candidates[0])), hint
        )
    return None


def _contains_event_kinds(table: Table, index: int, has_ratings: bool, options: LoadOptions) -> bool:
    """Return whether the sample of the column at `index` looks like event kinds.

    One known kind suffices if the name matches `KIND_COLUMN_NAME`. Order statuses and product types are not kinds.
    """
    name, values = normalize_name(table.columns[index]), set(map(str.lower, table.get_sample_values(index)))
    meanings = {value: meaning for value in values if (meaning := get_meaning(value, options))}
    if KIND_COLUMN_NAME.fullmatch(name):
        return bool(meanings)
    is_status = re.search("stat(us|e)", name) and all(map(SALE_KINDS.search, meanings))
    if has_ratings or is_status or re.fullmatch("(product|item)?(type|category)", name):
        return False
    return (
        "dislike" in meanings.values() or 2 * len(meanings) >= len(values) and bool(set(meanings.values()) - {"like"})
    )


def check_unused_user_column(
    table: Table, unused: dict[int, str], indexes: dict[str, int], options: LoadOptions
) -> None:
    """Raise if an unused column may hold the users, and the user column is absent, mostly empty or of full names."""
    user_index = indexes.get("user")
    candidates = [index for index, name in unused.items() if _USER_COLUMN_NAME.search(name)]
    user_values = [] if user_index is None else table.get_sample_values(user_index)
    user_ids = [value for value in user_values if value not in NULL_ID_MARKERS]
    if user_index is None and "order" in indexes:
        candidates += [index for index in unused if _may_identify_users(table, index, indexes["order"])]
    for index in candidates:
        value_count = len(table.get_sample_values(index))
        has_more_values = unused[index].endswith(("id", "email")) and value_count > 2 * len(user_ids)
        is_more_specific = unused[index].endswith("email") and any(" " in name for name in user_ids)
        if user_index is None or has_more_values or is_more_specific:
            current_column = "none" if user_index is None else user_index + 1
            hint = f"pass --user-col {index + 1} to use it, or --user-col {current_column}"
            raise options.build_ambiguity_error(
                _UNMATCHED_COLUMN_MESSAGE.format(table.name, "users", table.get_label(index)), hint
            )


def _may_identify_users(table: Table, index: int, order_index: int) -> bool:
    """Return whether the column at `index` may hold the user of each order.

    It must have one value per order, and either an id-like name or many distinct values that are not times or prices.
    """
    name, values = normalize_name(table.columns[index]), table.get_sample_values(index)
    order_values = {
        (row[order_index], row[index]) for row in table.sample if len(row) > max(order_index, index) and row[index]
    }
    if not order_values or len(order_values) > len(dict(order_values)) or _ORDER_DETAIL_COLUMN_NAME.search(name):
        return False
    has_many_values = len(set(values)) > max(2, len(order_values) / 4) and not any(
        map(_TIME_OR_PRICE_VALUE.search, values)
    )
    return has_many_values or bool(_ID_COLUMN_NAME.search(name))


def check_unused_rating_column(
    table: Table, unused: dict[int, str], has_amount_or_kind: bool, options: LoadOptions
) -> None:
    """Raise if an unused column of small numbers or booleans may hold the ratings.

    Ignoring such a column would store dislikes as likes.
    """
    for index, name in unused.items():
        if _NON_RATING_COLUMN_NAME.search(name) or not (values := table.get_sample_values(index)):
            continue
        numbers = [float(value.replace(",", ".")) for value in values if NUMBER.fullmatch(value)]
        are_small_numbers = 2 * len(numbers) > len(values) and max(map(abs, numbers)) <= 100
        if _RATING_COLUMN_NAME.search(name):
            is_candidate = (
                are_small_numbers or not numbers and max(map(len, values)) <= 12 and not are_timestamps(values)
            )
        else:
            are_booleans = {value.lower() for value in values} <= {"true", "false", "yes", "no"}
            is_candidate = not has_amount_or_kind and (
                are_small_numbers or are_booleans or bool(numbers and _AMOUNT_COLUMN_NAME.search(name))
            )
        if is_candidate:
            hint = f"pass --rating-col {index + 1} or --amount-col {index + 1} to use it, or --rating-col none"
            raise options.build_ambiguity_error(
                _UNMATCHED_COLUMN_MESSAGE.format(table.name, "ratings or amounts", table.get_label(index)), hint
            )


def check_guest_id(context: LoadContext, raw: RawTable, rows: ConvertedRows) -> None:
    """Raise if the most frequent user id is a placeholder for guests.

    0 is also a valid id, so a placeholder is reported only if it has over twice as many rows as any other user.
    """
    if context.session.fetch_rows(f"select 1 from {rows.table_name} where lower(user_value) in {_GUEST_IDS} limit 1"):
        query = (
            f"select user_value, count(*) from {rows.table_name} where user_value not null group by 1 order by 2 desc"
        )
        (user, row_count), *others = context.session.fetch_rows(query + " limit 2")
        if user.lower() in _GUEST_IDS and others and row_count > 2 * others[0][1] + 2:
            hint = f"pass --missing {user} if it means guests, or --user-col {raw.indexes['user'] + 1} if it is a user"
            raise context.options.build_ambiguity_error(
                f"{raw.describe_column('user')}: {user!r} has far more rows than any other user", hint
            )


def check_id_column_order(context: LoadContext, raw: RawTable, rows: ConvertedRows) -> None:
    """Raise if the first two columns of a headerless table may be (item, user).

    A few ids with many rows each, next to many ids with few rows each, are more likely items than users.
    """
    counts = "approx_count_distinct(user_value), approx_count_distinct(item_value)"
    user_count, item_count = context.session.fetch_rows(f"select {counts} from {rows.table_name}")[0]
    if "user" in raw.types and item_count >= max(3 * user_count, 10, rows.row_count / 5):
        cause = f"{raw.source.name} has no header, and column 1 has so few distinct ids that it may be the item"
        raise context.options.build_ambiguity_error(
            cause, "pass --user-col 1 --item-col 2, or --user-col 2 --item-col 1"
        )


def detect_reused_order_ids(context: LoadContext, label: str, user_order_count: int, order_count: int) -> bool:
    """Return whether an order id has 2 or more users on average, as when orders are numbered per user.

    If so, add a note that the column `label` is ignored. `user_order_count` counts distinct (user, order) pairs.
    """
    if are_reused := 0 < 2 * order_count <= user_order_count:
        context.add_note(f"{label} repeats across users, so it is ignored; pass --order-col to use it as the order id.")
    return are_reused


def find_rating_outlier(counts: dict[float, int]) -> float | None:
    """Return a rating that does not fit the scale of the others, or None. `counts` maps ratings to row counts."""
    low, high, total = min(counts), max(counts), sum(counts.values())
    for scale_max in _COMMON_SCALE_MAXIMA:
        below = [value for value in counts if value <= scale_max]
        above = [value for value in counts if value > scale_max]
        if not above or not below or max(below) <= 0:
            continue
        share = sum(counts[value] for value in above) / total
        gap = min(above) - max(below)
        is_rare = share <= _MAX_OUTLIER_SHARE and max(below) > scale_max / 2
        is_isolated = len(above) == 1 and gap >= 3 and share <= 0.25
        is_isolated |= (
            total >= _MIN_RATINGS_FOR_GAP and len(above) <= 2 and len(below) >= 4 and scale_max in counts and gap >= 2
        )
        is_distant = min(above) > 2 * scale_max and gap > max(below)
        if is_rare or is_isolated or (is_distant and (share <= 0.5 or len(above) <= 2 < len(below))):
            return high
    if high > 1 and counts.keys() >= {0, 1} and counts[0] + counts[1] >= (1 - _MAX_OUTLIER_SHARE) * total:
        return high
    # Counts are skewed toward the bottom of their range, and ratings are not.
    is_skewed = 2 * sum(counts[value] for value in counts if value < high / 4) > total
    if high > 100 or is_skewed and high > 10 and low >= 0 and len(counts) > 5:
        return high
    # A 0 that is far more frequent than the ratings just above it probably means "not rated".
    low_rating_count = sum(counts[value] for value in counts if 0 < value <= max(1, high / 4))
    if low == 0 and len(counts) > 2 and counts[0] > max(2 * low_rating_count, _MAX_OUTLIER_SHARE * total):
        return 0.0
    # A scale with negative ratings is roughly symmetric around 0, in range and in number of steps.
    steps_below = sum(value < 0 for value in counts)
    if low < 0 < high and (not 0.6 <= -low / high <= 1 / 0.6 or (steps_below == 1 and len(counts) > 4)):
        return low
    return None


def check_item_ids_match(
    context: LoadContext, file: StagedItems, events: StagedEvents | None, options: LoadOptions
) -> None:
    """Raise if no id of the item file matches an item with events.

    A file may list only new items if its id column has the same name as that of the previous item file.
    """
    session, column = context.session, file.columns["item"]
    keeps_stored_events = events is None or options.append
    if (
        options.items_id_col is not None
        or keeps_stored_events
        and normalize_name(column) == normalize_name(saved_options.get_item_file_id_column(session) or "")
    ):
        return
    sources = [
        f"select item_id from {table}"
        for table in [LOGGED_ITEMS_SQL] * keeps_stored_events + ([events.view] if events else [])
    ]
    logged_items = f"({' union all '.join(sources)})"
    has_match = session.fetch_rows(f"select 1 from {logged_items} semi join {file.table_name} using (item_id) limit 1")
    if not has_match and (example := session.fetch_value(f"select min(item_id) from {logged_items}")) is not None:
        file_example = session.fetch_value(f"select min(item_id) from {file.table_name}")
        raise RecduckError(
            f"no item of {file.source.name} matches an item with events: its column {column} has ids such as "
            f"{format_value(file_example)}, and the events {format_value(example)}; "
            "correct the ids, or pass --items-id-col to select or confirm the id column"
        )


def check_replacement_is_related(
    context: LoadContext, events: StagedEvents, files: list[StagedItems], *, has_traits: bool
) -> None:
    """Raise if --replace would attach the stored catalog, tags, traits or feedback to unrelated events.

    Unrelated data often has the same ids (1, 2, 3), so matching ids prove nothing. The events are related if they share
    half their (user, item) pairs with the stored ones, or if they are a later export: one with the same header and some
    stored items with unchanged titles. If the stored catalog is retained, over 75% of the items must be such.
    """
    session = context.session
    retained_sources = {
        "catalog": saved_options.get_item_file_id_column(session)
        and not any(file.is_catalog(context) for file in files)
        and "items",
        "tags": not any(file.tags for file in files) and "recduck_tags",
        "traits": not (has_traits or context.options.trait_col) and "user_traits",
        "blocked items": "blocked_items",
        "recorded events": "recduck_events where recorded",
    }
    retained_names = [
        name for name, rows in retained_sources.items() if rows and session.fetch_rows(f"from {rows} limit 1")
    ]
    stored_pair_count = session.fetch_value("select coalesce(sum(items), 0) from recduck_user_codes")
    if not (retained_names and stored_pair_count or "catalog" in retained_names):
        return
    except_retitled = "".join(
        f" except select item_id from items join {file.table_name} as loaded using (item_id)"
        " where items.title <> loaded.title"
        for file in files
        if "title" in file.columns
    )
    known_item_share = session.fetch_value(f"""
        select avg((item_id in (
            select item_id from items union select item_id from recduck_events{except_retitled}
        ))::int)
        from (select distinct item_id from {events.view})""")
    header = saved_options.get_header_signature(events.raw)
    is_same_export = any(header) and saved_options.read_saved_option(session, "header") in (header, None)
    is_first_load = not session.fetch_rows("from recduck_rows where not recorded limit 1")
    min_known_share = 0.75 if "catalog" in retained_names else 0
    if (is_same_export and known_item_share > min_known_share) or (is_first_load and known_item_share):
        return
    shared_pair_count = session.fetch_value(
        f"select count(*) from ratings semi join {events.view} using (user_id, item_id)"
    )
    if not shared_pair_count or 2 * shared_pair_count < min(stored_pair_count, events.rows.row_count):
        names = format_names(retained_names)
        cause = f"{events.raw.source.name} seems unrelated to the stored data, and would inherit its {names}"
        raise context.options.build_ambiguity_error(
            cause, "pass --replace-all to drop them, or load it into a new --db"
        )
