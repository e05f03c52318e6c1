"""Write events into the store: a new set, more of them, or those waiting in `incoming`. All need a transaction."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from recduck.errors import RecduckError
from recduck.runtime.session import Session
from recduck.store import incoming, model_metadata
from recduck.store.event_kinds import normalize_kind
from recduck.store.inserting import find_empty_columns, insert_rows, materialize_columns
from recduck.store.settings import Scale, get_default_like_threshold, read_settings, write_settings
from recduck.store.statistics import recompute_statistics, update_statistics

_GIVEN = "user_id, item_id, rating, amount, rated_at, kind, recduck_meaning(kind) as meaning, order_id"


@dataclass
class WriteStatistics:
    overlap: int = 0  # appended rows left out because the store already held them
    merged: int = 0  # added rows that joined another row's pair
    pairs: int = 0
    users: int = 0
    items: int = 0
    likes: int = 0
    kept: int = 0  # recorded events that outlasted a replacing load
    superseded: int = 0  # those that did not


def store_events(
    session: Session,
    staged: str,
    *,
    append: bool,
    scale: Scale | None,
    like_at: float | None,
    kinds: Mapping[str, str] | None = None,
    overlap: str | None = None,
    keep_recorded: bool = False,
    keyed: str | None = None,
) -> WriteStatistics:
    """`staged` is a table of (event_id, user_id, item_id, rating, amount, rated_at, kind, order_id).

    `kinds` gives the meanings of its kinds. When appending, they join the stored ones, and may change them.
    `overlap` is "skip" or "add", for lines equal to stored ones. With `keep_recorded`, events that came through
    `incoming` outlast a replacing load, unless it supersedes them. `keyed` is `staged` with ids of any type.
    """
    con, before = session.con, read_settings(session)
    if scale is not None and like_at is None:
        like_at = get_default_like_threshold(scale)
    if (append := append and not before.is_empty) and _has_waiting(session):
        materialize_columns(
            session, find_empty_columns(session, f"from {staged}")
        )  # the append comes after the fold's deletes
        compact_incoming(session)
    keep_recorded = keep_recorded and not append
    recorded = session.fetch_value("select count(*) from recduck_events where recorded") if keep_recorded else 0
    lasting = f"from recduck_retained_events('{staged}')" if recorded else "from recduck_events limit 0"
    with session.create_temp_table("recduck_kept", lasting) as keep:
        old_kinds = incoming.read_kinds(session)
        in_use = {
            normalize_kind(kind)
            for (kind,) in session.fetch_rows(f"select distinct kind from {keep} where kind not null")
        }
        new_kinds = {kind: meaning for kind, meaning in old_kinds.items() if append or normalize_kind(kind) in in_use}
        new_kinds |= kinds or {}
        first_id = session.fetch_value("select recduck_next_event_id()") if append else 0
        pairs_before = session.fetch_value("select coalesce(sum(items), 0) from recduck_user_codes") if append else 0
        rows, userless, last_id = session.fetch_rows(
            f"select count(*), count(*) - count(user_id), coalesce(max(event_id), -1) from {keyed or staged}"
        )[0]
        kept, (low, high) = session.fetch_value(f"select count(*) from {keep}"), scale or (None, None)
        next_id = first_id + last_id + kept + 1
        write_settings(session, scale_low=low, scale_high=high, like_at=like_at, next_event_id=next_id)
        incoming.write_kinds(session, new_kinds)
        incoming.create_incoming_table(session)
        if append:
            is_changed = like_at != before.like_at or any(
                session.fetch_rows("from recduck_rows where kind = ? limit 1", kind)
                for kind in new_kinds
                if incoming.get_meaning(kind, old_kinds) != new_kinds[kind]
            )
            given = f"select event_id + {first_id} as event_id, {_GIVEN}, false as recorded from {staged}"
            with _unstored(session, given, overlap) as table:
                added, userless = session.fetch_rows(f"select count(*), count(*) - count(user_id) from {table}")[0]
                _merge_in(session, table, everything=is_changed)
        else:
            added, is_changed = rows, True
            write_settings(session, remote_items=None, remote_events=None, remote_users=None)
            con.execute("delete from recduck_user_codes; delete from recduck_item_codes")
            given = f"select event_id, {_GIVEN}, false as recorded from {keyed or staged}"
            after = f" union all select {last_id} + row_number() over (order by event_id), {_GIVEN}, true from {keep}"
            insert_rows(session, given + after * bool(kept), rows + kept, replacing="true")
            recompute_statistics(session)
    if is_changed:
        model_metadata.drop_model(session)
    by_item = "select count(*) filter (is_logged), coalesce(sum(likes), 0) from recduck_item_codes"
    items, likes = session.fetch_rows(by_item)[0]
    users, pairs = session.fetch_rows("select count(*), coalesce(sum(items), 0) from recduck_user_codes")[0]
    merged = added + kept - userless - (pairs - pairs_before)
    return WriteStatistics(rows - added, merged, pairs, users, items, likes, kept, recorded - kept)


def store_partition(session: Session, staged: str) -> None:
    """Put the events of some of a cluster's users into a store that has none. No item's counts change."""
    write_settings(session, remote_items=2**62)
    given = f"select event_id, {_GIVEN}, false as recorded from {staged}"
    insert_rows(session, given, session.fetch_value(f"select count(*) from {staged}"))
    recompute_statistics(session)


def preview_events(session: Session, staged: str, like_at: float | None, kinds: Mapping[str, str]) -> WriteStatistics:
    """What an empty store would hold of `staged`. It writes nothing."""
    words = [kind for (kind,) in session.fetch_rows(f"select distinct kind from {staged} where kind is not null")]
    rows, userless, items, pairs, users, likes = session.fetch_rows(
        f"""
        with recduck_given as (select *, ($1::tinyint[])[list_position($2::varchar[], kind)] as meaning from {staged})
        from (select count(*), count(*) - count(user_id), count(distinct item_id) from recduck_given),
            (select count(*), count(distinct user_id), count(*) filter (standing = 2)
             from recduck_merge_events('recduck_given', $3::double) where user_id is not null)""",
        [incoming.MEANING_CODES[incoming.get_meaning(word, kinds) or "ignore"] for word in words],
        words,
        like_at,
    )[0]
    return WriteStatistics(0, rows - userless - pairs, pairs, users, items, likes)


@contextmanager
def _unstored(session: Session, given: str, overlap: str | None) -> Iterator[str]:
    """A table of the events to append. A line with an order, or by default a time, is stored if an equal one is."""
    since = session.fetch_value(f"select coalesce(min(rated_at), 'infinity')::varchar from ({given})")
    matched = f"with recduck_given as ({given}) from recduck_match_stored_events('recduck_given', timestamp '{since}')"
    with session.create_temp_table("recduck_fresh", matched):
        may_doubt = overlap is None and session.fetch_rows("from recduck_fresh where is_stored limit 1")
        if may_doubt and (doubts := session.fetch_rows("from recduck_find_ambiguous_overlap('recduck_fresh')")):
            raise RecduckError(
                f"user {doubts[0][0]!r} and item {doubts[0][1]!r} have a line equal to a stored one, with no time or "
                "order to tell them apart; pass --overlap skip if such lines are stored already, or --overlap add if "
                "they are new"
            )
        is_stored = "is_stored and order_id is not null" if overlap == "add" else "is_stored"
        session.con.execute(f"delete from recduck_fresh where {is_stored}")
        with session.create_temp_table("recduck_added", "select * exclude (is_stored) from recduck_fresh") as table:
            yield table


def compact_incoming(session: Session) -> None:
    """Move the rows of `incoming` into the store."""
    if not _has_waiting(session):
        return
    with session.create_temp_table("recduck_fresh", "select *, true as recorded from recduck_pending_events") as table:
        if (next_id := session.fetch_value(f"select max(event_id) + 1 from {table}")) is not None:
            write_settings(session, next_event_id=next_id)
        session.con.execute("delete from incoming")
        _merge_in(session, table)


def _has_waiting(session: Session) -> bool:
    return bool(session.fetch_rows("select 1 from incoming limit 1"))


def number_catalog_items(session: Session) -> None:
    """Give a number to each item that has only a stand-in, so that weights can name it."""
    session.con.execute("""
        insert into recduck_item_codes
        with no_events as (select '' as item_id, 0 as events limit 0)
        from recduck_new_item_codes('no_events')
    """)


def _merge_in(session: Session, fresh: str, everything: bool = False) -> None:
    """Rewrite the pairs that `fresh` touches, or the whole table where that keeps it well sorted."""
    stored, new = session.fetch_rows(f"select (select count(*) from recduck_rows), (select count(*) from {fresh})")[0]
    is_few = not everything and new < stored / 10
    with session.create_temp_table("recduck_touched", f"from recduck_rows_of_pairs('{fresh}') where {is_few}") as table:
        is_touched = f"rowid in (from {table})" if is_few else "true"
        session.con.execute(f"""
            insert into {fresh} select event_id, {_GIVEN}, recorded
            from (from recduck_rows where {is_touched})
            left join recduck_user_codes using (user_no) join recduck_item_codes using (item_no)
            where event_id is not null
        """)
        with update_statistics(session, fresh, is_touched if is_few else None):
            insert_rows(
                session, f"from {fresh}", session.fetch_value(f"select count(*) from {fresh}"), replacing=is_touched
            )
