"""Move the events of the inbox into the database, each exactly once."""

import threading
from collections.abc import Sequence
from contextlib import closing
from itertools import groupby

from recduck.runtime.session import Session
from recduck.store import feedback, result_tables
from recduck.store.event_rules import Event, EventRules
from recduck.store.inbox import Inbox, QueuedEvent
from recduck.store.result_tables import REJECTED_EVENTS_TABLE
from recduck.store.settings import read_raw_settings, write_settings
from recduck.store.statistics import recompute_statistics

_DRAIN_LOCK = threading.Lock()  # DuckDB's file lock excludes other processes, but not this one's other connections


def read_unstored_events(session: Session, inbox: Inbox) -> tuple[int, list[QueuedEvent]]:
    """Return the sequence number of the last event that the database holds, and the events after it."""
    return inbox.read_unstored(int(read_raw_settings(session).get("inbox_mark", 0)))


def drain_inbox(session: Session, retention_seconds: float = 0) -> None:
    """Store the queued events and their high-water mark in one transaction, so that a crash stores none twice.

    Stored events stay in the inbox for `retention_seconds`, for other processes to read, unless it holds a removal.
    """
    assert session.path is not None
    with _DRAIN_LOCK, closing(Inbox(session.path)) as inbox:
        high_water_mark, queued = read_unstored_events(session, inbox)
        if queued:
            high_water_mark = queued[-1].sequence
            with session.begin_transaction():
                apply_events(session, [event for _, event in queued])
                write_settings(session, inbox_mark=high_water_mark)
        inbox.acknowledge(high_water_mark, 0 if inbox.has_removals() else retention_seconds)


def apply_events(session: Session, events: Sequence[Event]) -> None:
    """Apply `events` in order. Requires an open transaction."""
    deleted_row_count, rules = 0, EventRules.load(session)
    for is_removal, run in groupby(events, lambda event: event.is_removal):
        if is_removal:
            deleted_row_count += sum(feedback.delete_events(session, event.user_id, event.item_id) for event in run)
            continue
        by_validity: dict[bool, list[Event]] = {True: [], False: []}
        for event in run:
            by_validity[rules.accepts(event)].append(event)
        if by_validity[True]:
            feedback.insert_events(session, by_validity[True])
        if by_validity[False]:
            _store_rejected_events(session, by_validity[False])
    if deleted_row_count:
        recompute_statistics(session)


def _store_rejected_events(session: Session, events: list[Event]) -> None:
    comment = "One row per event from the inbox that did not fit the scale or the kinds of event."
    result_tables.ensure_table(session, REJECTED_EVENTS_TABLE, comment, "from incoming limit 0")
    query, parameters = feedback.select_events(events)
    session.con.execute(
        f"insert into {REJECTED_EVENTS_TABLE} by name select * exclude (position) from ({query})", parameters
    )
