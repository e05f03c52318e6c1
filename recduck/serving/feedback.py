"""Validate `rate` and `forget` on a live handle. For a known user and item, neither needs the connection."""

from recduck.recommending.query import resolve_item
from recduck.results import Result
from recduck.rows import Forgotten, Recorded
from recduck.store import feedback
from recduck.store.event_rules import Event
from recduck.store.ids import Id, ItemMatch, parse_id
from recduck.store.snapshot import Snapshot


def is_known_item_id(snapshot: Snapshot, item_id: str) -> bool:
    return item_id in snapshot.catalog.item_numbers or snapshot.pending_events.has_new_item(item_id)


def validate_event(
    snapshot: Snapshot,
    user: Id,
    item: Id,
    rating: float | None,
    amount: float | None,
    kind: str | None,
    is_new_item: bool,
) -> tuple[Event, Result[Recorded]]:
    """Return the event to queue, and the result of `rate`."""
    snapshot.require_data()
    rules, catalog, match = snapshot.event_rules, snapshot.catalog, None
    event = rules.create_event(user, item, rating, amount, kind)
    if is_known_item_id(snapshot, item_id := str(event.item_id)):
        item_no = catalog.item_numbers.get(item_id, -1)
        match = ItemMatch(
            item_no, item_id, None if item_no == -1 else catalog.titles[snapshot.item_map.get_index(item_no)]
        )
    elif not is_new_item and (match := feedback.match_event_item(snapshot.session, item_id, is_new_item)):
        event = event._replace(item_id=match.item_id)
    return event, feedback.describe_recorded_event(event, match, rules)


def validate_removal(snapshot: Snapshot, user: Id, item: Id | None) -> Result[Forgotten]:
    """Return the result of `forget`."""
    user_id, user_numbers = parse_id(user), Snapshot.user_numbers.peek(snapshot)
    if user_numbers is not None and (item is None or parse_id(item) in snapshot.catalog.item_numbers):
        item_index = None if item is None else snapshot.item_map.get_index(resolve_item(snapshot, item))
        if event_count := snapshot.pending_events.count_events(
            snapshot, user_id, user_numbers.get(user_id), item_index
        ):
            return Result.from_rows(Forgotten, [(user_id, None if item is None else parse_id(item), event_count)])
    return feedback.preview_removal(snapshot.session, user, item)
