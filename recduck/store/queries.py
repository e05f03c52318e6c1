"""Look around the store: its summary and its items."""

from recduck.results import Result
from recduck.rows import Info
from recduck.runtime.quoting import quote_text_list
from recduck.runtime.session import Session
from recduck.store import model_metadata, result_tables
from recduck.store.result_tables import REJECTED_EVENTS_TABLE
from recduck.store.settings import read_raw_settings, read_settings


def describe_database(session: Session, model: str) -> Result[Info]:
    """`model` is what `auto` means."""
    settings = read_settings(session)
    drift = model_metadata.measure_drift(session) if settings.model else None
    rows = session.fetch_rows(
        """
        select
            (select count(*) from recduck_users) as users,
            count(*) filter (where item.users > 0) as items,
            count(*) filter (where item.users = 0) as unrated_items,
            (select count(*) from recduck_genre_index) as genres,
            (select count(*) from recduck_stored_times) + (select count(*) from recduck_pending_events) as events,
            coalesce(sum(item.users), 0)::bigint as pairs,
            coalesce(sum(item.likes), 0)::bigint as likes,
            (select count(*) from incoming) as incoming,
            count(*) filter (where item_id in (from recduck_blocked)) as blocked_items,
            ?::double as scale_low, ?::double as scale_high, ?::double as like_at,
            (select newest_at from recduck_reference_time) as newest_at,
            ?::varchar as model, ?::timestamp as fitted_at,
            ?::bigint as events_added_since_fit, ?::bigint as events_removed_since_fit,
            ?::bigint as format_version
        from recduck_catalog as item
        """,
        *(settings.scale or (None, None)),
        settings.like_at,
        model,
        *((drift.fitted_at, drift.added, drift.removed) if drift else (None, None, None)),
        read_raw_settings(session)["format_version"],
    )
    notes = []
    if unknown := session.fetch_rows(
        "from recduck_blocked anti join recduck_stored_catalog using (item_id) order by 1 limit 3"
    ):
        listed = ", ".join(f"'{item}'" for (item,) in unknown)
        notes.append(f"blocked_items has ids that match no item, such as {listed}; it takes exact ids.")
    if REJECTED_EVENTS_TABLE in result_tables.list_tables_with_column(session, "user_id") and session.fetch_rows(
        f"from {REJECTED_EVENTS_TABLE} limit 1"
    ):
        notes.append(
            f"Some served events did not fit the scale or the kinds of event; see the table {REJECTED_EVENTS_TABLE}."
        )
    if settings.is_empty:
        notes.append("The database holds no ratings; add some with `recduck load FILE`.")
    elif settings.remote_items:
        events, users = (int(read_raw_settings(session)[f"remote_{name}"]) for name in ("events", "users"))
        notes.append(f"Fitted on a cluster, from {events:,} events of {users:,} users that this file does not hold.")
    elif drift is None:
        notes.append("No model is fitted. `recduck fit` finds the best one for this data.")
    elif changed := drift.added + drift.removed:
        share = changed / max(1, drift.events_then)
        notes.append(f"{share:.1%} of the events have changed since the fit; `recduck refit` takes them in.")
    return Result.from_rows(Info, rows, notes)


def read_genres(session: Session, item_ids: list[str]) -> dict[str, str]:
    return dict(session.fetch_rows(f"from recduck_genre_lists where item_id in {quote_text_list(item_ids)}"))
