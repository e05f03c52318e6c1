"""The record of the fitted model, and how far the data has moved since."""

import uuid
from dataclasses import dataclass
from datetime import UTC, datetime

from recduck.runtime.session import Session
from recduck.store.settings import read_raw_settings, write_settings


@dataclass(frozen=True)
class Drift:
    fitted_at: str
    events_then: int
    added: int
    removed: int


def record_fit(session: Session, model: str) -> None:
    events, next_id = session.fetch_rows("select count(*), recduck_next_event_id() from recduck_stored_times")[0]
    now = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S")
    write_settings(
        session, model=model, fitted_at=now, fitted_events=events, fitted_next_event_id=next_id,
        fitted_items=session.fetch_value("select coalesce(max(item_no) + 1, 0) from recduck_item_codes"),
        dropped_model=None, revision=uuid.uuid4().hex, fit_id=uuid.uuid4().hex,
    )  # fmt: skip


def drop_model(session: Session) -> None:
    """Its spec stays, for `refit`."""
    if model := read_raw_settings(session).get("model"):
        session.con.execute("delete from recduck_weights; delete from recduck_priors")
        write_settings(session, model=None, fitted_at=None, fitted_events=None, fitted_next_event_id=None)
        write_settings(session, fitted_items=None, fit_id=None, dropped_model=model)


def read_last_spec(session: Session) -> str | None:
    """That of the fitted model, even if a load has dropped it since."""
    settings = read_raw_settings(session)
    return settings.get("model") or settings.get("dropped_model")


def measure_drift(session: Session) -> Drift:
    settings = read_raw_settings(session)
    then = int(settings["fitted_events"])
    kept, added = session.fetch_rows(
        """select count(*) filter (where event_id < $1), count(*) filter (where event_id >= $1)
        from (select event_id from recduck_rows union all select event_id from recduck_pending_events)""",
        int(settings["fitted_next_event_id"]),
    )[0]
    return Drift(settings["fitted_at"], then, added, then - kept)
