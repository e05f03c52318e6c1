"""Record events, remove users and pairs, and block items."""

import json
import re
from collections.abc import Sequence

from recduck.errors import RecduckError, UnknownItemError, UnknownUserError, UsageError
from recduck.results import Result
from recduck.rows import Forgotten, NamedItem, Recorded
from recduck.runtime.quoting import quote_identifier, quote_literal
from recduck.runtime.session import Session
from recduck.store import incoming, result_tables
from recduck.store.event_rules import Event, EventRules
from recduck.store.ids import Id, ItemMatch, lookup_item, match_items, parse_id, require_single_match
from recduck.store.settings import Scale, get_default_like_threshold, read_settings, validate_scale, write_settings
from recduck.store.statistics import recompute_statistics

_EVENT_TYPES = "varchar", "varchar", "double", "double", "timestamp", "varchar"


def record_event(
    session: Session,
    user: Id,
    item: Id,
    rating: float | None,
    amount: float | None,
    kind: str | None,
    scale: Scale | None,
    is_new_item: bool,
) -> Result[Recorded]:
    if scale is not None:
        _set_scale(session, scale)
    rules = EventRules.load(session)
    event = rules.create_event(user, item, rating, amount, kind)
    match = match_event_item(session, str(event.item_id), is_new_item)
    event = event._replace(item_id=match.item_id) if match else event
    ((amount,),) = insert_events(session, [event], "returning amount")
    return describe_recorded_event(event._replace(amount=amount), match, rules)


def select_events(events: Sequence[Event]) -> tuple[str, list[str]]:
    """Return a query for the fields of `events` and their `position`, and its parameters.

    DuckDB binds a Python list one value at a time, and one JSON text many times faster.
    """
    columns = [
        f"unnest(from_json_strict(?, '[\"{sql_type}\"]')) as {name}"
        for name, sql_type in zip(Event._fields, _EVENT_TYPES, strict=True)
    ]
    parameters = [json.dumps(values, default=str) for values in zip(*events, strict=True)]
    return f"select {', '.join(columns)}, unnest(range({len(events)})) as position", parameters


def insert_events(session: Session, events: Sequence[Event], returning: str = "") -> list[tuple[float | None]]:
    query, parameters = select_events(events)
    return session.fetch_rows(
        f"""insert into incoming by name
        with recduck_new_events as materialized ({query}) from recduck_complete_events('recduck_new_events')
        {returning}""",
        *parameters,
    )


def describe_recorded_event(event: Event, match: ItemMatch | None, rules: EventRules) -> Result[Recorded]:
    """Return the result of `rate`. `match` is None for a new item."""
    notes = []
    if match is None:
        notes.append(f"'{event.item_id}' is a new item.")
    elif match.title:
        notes.append(f"Item {event.item_id} is {match.title}.")
    if event.rating is None and event.kind is None and rules.scale is not None:
        notes.append("With no rating, this only marks the item as seen.")
    return Result.from_rows(Recorded, [event[:4]], notes)


def match_event_item(session: Session, name: str, is_new_item: bool) -> ItemMatch | None:
    """Return the item that `name` means, or None for a new item. With `is_new_item`, titles are not tried."""
    if matches := match_items(session, [name], ids_only=is_new_item)[name]:
        return require_single_match(session, name, matches)
    if not is_new_item:
        _reject_misspelled_title(session, name)
    return None


def _reject_misspelled_title(session: Session, name: str) -> None:
    """Raise if `name` resembles a title, so that a typing error does not create an item."""
    if not re.search(r"[^\W\d_]", name) or not session.fetch_rows("from items where title is not null limit 1"):
        return
    title = len(name) >= 4 and session.fetch_value(
        "select title from recduck_similar_titles(?) where contains_text or similarity >= 0.9", name
    )
    if title:
        raise UnknownItemError(f"unknown item '{name}'; did you mean '{title}'? If it is a new item, add --new-item")
    if " " in name and not session.fetch_rows("from recduck_stored_catalog where contains(item_id, ' ') limit 1"):
        raise UnknownItemError(
            f"unknown item '{name}'; find its id with `recduck search`, or add --new-item if it is new"
        )


def _set_scale(session: Session, scale: Scale) -> None:
    settings, (low, high) = read_settings(session), validate_scale(scale)
    if (low, high) == settings.scale:
        return
    if not settings.is_empty:
        stored = "the stored scale {:g} to {:g}".format(*settings.scale) if settings.scale else "data without ratings"
        raise RecduckError(
            f"--scale {low:g} {high:g} does not match {stored}; omit --scale, or load the data again with it"
        )
    write_settings(session, scale_low=low, scale_high=high, like_at=get_default_like_threshold((low, high)))
    incoming.create_incoming_table(session)


def forget_events(session: Session, user: Id, item: Id | None) -> Result[Forgotten]:
    result = preview_removal(session, user, item)
    if delete_events(session, result[0].user_id, result[0].item_id):
        recompute_statistics(session)
    return result


def preview_removal(session: Session, user: Id, item: Id | None) -> Result[Forgotten]:
    """Return what `forget` would remove, or raise if there is nothing."""
    user_id, tables = parse_id(user), result_tables.list_tables_with_column(session, "user_id")
    _, has_events, has_traits, _ = session.fetch_rows(f"from recduck_describe_user({quote_literal(user_id)})")[0]
    # A replacing load can remove a user's events and leave their rows in a result table.
    if not (has_events or has_traits) and not any(
        session.fetch_rows(f"from {quote_identifier(table)} where user_id = ? limit 1", user_id) for table in tables
    ):
        raise UnknownUserError(f"unknown user '{user_id}'; check the id")
    item_id = None if item is None else lookup_item(session, item).item_id
    by_number, by_id = _build_conditions(session, user_id, item_id)
    event_count = session.fetch_value(f"select count(event_id) from recduck_rows where {by_number}")
    event_count += session.fetch_value(f"select count(*) from incoming where {by_id}")
    if item_id is not None and not event_count:
        raise RecduckError(f"user '{user_id}' has not seen item '{item_id}', so there is nothing to forget")
    return Result.from_rows(Forgotten, [(user_id, item_id, event_count)])


def delete_events(session: Session, user_id: str, item_id: str | None) -> int:
    """Return the number of stored rows deleted. If it is not 0, the caller must recompute the statistics."""
    by_number, by_id = _build_conditions(session, user_id, item_id)
    user_tables = [] if item_id else ["user_traits", *result_tables.list_tables_with_column(session, "user_id")]
    for table in ["incoming", *user_tables]:
        session.con.execute(f"delete from {quote_identifier(table)} where {by_id}")
    return int(session.fetch_value(f"delete from recduck_rows where {by_number}"))


def _build_conditions(session: Session, user_id: str, item_id: str | None) -> tuple[str, str]:
    """Return two SQL conditions for the rows of a user or a pair: on their stored numbers, and on their ids."""
    by_number, by_id = [], []
    for entity, entity_id in {"user": user_id, "item": item_id}.items():
        if entity_id is not None:
            by_id.append(f"{entity}_id = {quote_literal(entity_id)}")
            number = session.fetch_value(f"select {entity}_no from recduck_{entity}_codes where {by_id[-1]}")
            by_number.append(f"{entity}_no = {'null' if number is None else number}")
    return " and ".join(by_number), " and ".join(by_id)


def set_blocked(session: Session, names: tuple[str, ...], is_blocked: bool) -> Result[NamedItem]:
    """Block or unblock items. An id that is only in `blocked_items` can be unblocked too."""
    if not names:
        raise UsageError("give an item, by id or title")
    blocked_ids = {item_id for (item_id,) in session.fetch_rows("select item_id from blocked_items")}
    items = dict.fromkeys(
        require_single_match(session, name, matches or [ItemMatch(-1, name, None)] * (name in blocked_ids))[1:]
        for name, matches in match_items(session, names).items()
    )
    if changed_ids := [item_id for item_id, _ in items if (item_id in blocked_ids) != is_blocked]:
        statement = "insert into blocked_items select unnest(?)"
        session.con.execute(statement if is_blocked else "delete from blocked_items where item_id in ?", [changed_ids])
    status = "was blocked already" if is_blocked else "was not blocked"
    notes = [f"Item '{item_id}' {status}." for item_id, _ in items if item_id not in changed_ids]
    return Result.from_rows(NamedItem, items, notes)
