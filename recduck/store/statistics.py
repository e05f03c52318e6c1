"""Keep the clock and the stored counts true to the stored rows. All need a transaction."""

import math
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from recduck.runtime.session import Session
from recduck.store.settings import read_settings, write_settings


def recompute_statistics(session: Session) -> None:
    """From every row. A user with no rows left loses their number, and with it their id.

    What a cluster counted stays as it is.
    """
    if not (remote := read_settings(session).remote_items):
        newest = """with days as (from recduck_count_events_by_day('recduck_stored_times'))
            from recduck_find_reference_time('days')"""
        write_settings(session, newest_at=session.fetch_value(newest), orders_alone=_orders_alone(session) or None)
    with (
        session.create_aggregate_table(
            "recduck_item_counts", f"from recduck_item_totals where item_no >= {remote}"
        ) as items,
        session.create_aggregate_table("recduck_user_counts", "from recduck_user_totals") as users,
    ):
        session.con.execute(f"""
            delete from recduck_item_codes where item_no >= {remote}; insert into recduck_item_codes from {items};
            delete from recduck_user_codes; insert into recduck_user_codes from {users}
        """)
    _finish(session)


@contextmanager
def update_statistics(session: Session, events: str, replaced: str | None) -> Iterator[None]:
    """Around a write that stores a table of events in place of the rows that meet a condition, or with None of all.

    Where that is enough, it counts only the rows that go and those that come.
    """
    rows = session.fetch_value(f"select (select count(*) from recduck_rows) + count(*) from {events}")
    is_local = replaced and not read_settings(session).remote_items
    if moved := is_local and session.fetch_rows(f"from recduck_advance_reference_time('{events}', {math.isqrt(rows)})"):
        last_row = session.fetch_value("select max(rowid) from recduck_rows")
        _count(session, f"from recduck_rows where {replaced}", -1)
    yield
    if moved and _orders_alone(session) == session.fetch_value("select recduck_orders_alone()"):
        session.fetch_rows(
            "update recduck_item_codes set trend = trend * recduck_trend(recduck_newest_at(), ?)", *moved[0]
        )
        write_settings(session, newest_at=moved[0][0])
        _count(session, f"from recduck_rows where rowid > {last_row}", 1)
        _finish(session)
    else:
        recompute_statistics(session)


def choose_fallback_model(session: Session) -> str:
    return str(session.fetch_value("select recduck_choose_fallback_model(users, recent) from recduck_activity"))


def _orders_alone(session: Session) -> bool:
    has_orders = session.fetch_rows("select 1 from recduck_rows where order_id is not null limit 1")
    return bool(has_orders and session.fetch_value("select count(user_no) < count(order_id) / 10 from recduck_rows"))


def _count(session: Session, rows: str, sign: int) -> None:
    """Add a query's rows to the counts, or take them away."""
    *of_items, of_users = (
        f"{name} = greatest(coalesce(code.{name}, 0) + {sign} * part.{name}, 0)"
        for name in ("users", "likes", "dislikes", "trend", "items")
    )
    with session.create_temp_table("recduck_format_count", rows) as table:
        session.con.execute(f"""
            update recduck_item_codes as code set is_logged = true, {", ".join(of_items)}
            from recduck_count_item_feedback('{table}') as part where part.item_no = code.item_no;
            update recduck_user_codes as code set {of_users}
            from recduck_count_user_items('{table}') as part where part.user_no = code.user_no
        """)


def _finish(session: Session) -> None:
    if not read_settings(session).remote_items:
        write_settings(session, filler=choose_fallback_model(session))
    write_settings(session, revision=uuid.uuid4().hex)
