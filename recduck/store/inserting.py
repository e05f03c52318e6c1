"""Turn a query for events into rows of `recduck_rows`, and number their users and items."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

lazy import numpy as np

from recduck.runtime.session import Session


def insert_rows(session: Session, events: str, rows: int, replacing: str = "false") -> None:
    """`events` is a query, which is run several times. Its ids may be of any type.

    The stored rows that meet the condition `replacing` are deleted.
    """
    # In a file, sorting lets a request read one user's blocks alone. In memory it would cost more than it saves.
    order = "order by user_no" if session.path else ""
    with (
        session.progress("Storing", None),
        find_repeated_pairs(session, events, rows) as repeated,
        session.create_aggregate_table("recduck_given_users", f"select user_id from ({events}) group by 1") as users,
        session.create_aggregate_table(
            "recduck_given_items", f"select item_id, count(*) as events from ({events}) group by 1"
        ) as items,
    ):
        empty = find_empty_columns(session, events) + ["liked_at", "times"] * (
            not session.fetch_rows(f"from {repeated} limit 1")
        )
        materialize_columns(session, but_for=empty)
        session.con.execute(f"""
            delete from recduck_rows where {replacing};
            insert into recduck_user_codes by name from recduck_new_user_codes('{users}');
            insert into recduck_item_codes by name from recduck_new_item_codes('{items}');
            insert into recduck_rows by name
            with recduck_given as not materialized ({events})
            select merged.* exclude ({", ".join(["user_id", "item_id", *empty])}), user_no, item_no
            from recduck_build_rows('recduck_given', '{repeated}', recduck_like_at()) as merged
            left join ({_numbers("user", users)}) using (user_id)
            join ({_numbers("item", items)}) using (item_id)
            {order}
        """)


def materialize_columns(session: Session, but_for: Collection[str] = ()) -> None:
    """Store the columns that have so far been a constant null.

    This must come before a transaction deletes any row, or DuckDB 1.4 could not replay its log after a crash.
    """
    for name, kind in session.fetch_rows(
        "select name, type from pragma_table_info('recduck_rows') where dflt_value not null"
    ):
        if name not in but_for:
            session.con.execute(f"alter table recduck_rows drop {name}; alter table recduck_rows add {name} {kind}")


def _numbers(kind: str, given: str) -> str:
    """In 32 bits, which sort sooner."""
    return f"""select given.{kind}_id, {kind}_no::integer as {kind}_no from {given} as given
        join recduck_{kind}_codes as code on code.{kind}_id = given.{kind}_id::varchar"""


def find_empty_columns(session: Session, events: str) -> list[str]:
    """Those to which a query's events give no value."""
    sources = {name: name for name in ("rating", "amount", "kind", "order_id")} | {"meaning": "kind"}
    return [
        name for name, by in sources.items() if not session.fetch_rows(f"from ({events}) where {by} not null limit 1")
    ]


@contextmanager
def find_repeated_pairs(session: Session, events: str, rows: int) -> Iterator[str]:
    """A table with the hash of each pair that has several events. Sorting hashes is far quicker than grouping pairs."""
    found, passes = [], session.limits.count_passes(rows)
    for part in range(passes):
        share = f"where pair_hash % {passes} = {part}" if passes > 1 else ""
        (hashes,) = session.fetch_arrays(f"select hash(user_id, item_id) as pair_hash from ({events}) {share}")
        hashes.sort()
        found.append(hashes[1:][hashes[1:] == hashes[:-1]])
        del hashes
    with (
        session.register_arrays("recduck_hashes", pair_hash=np.concatenate(found)),
        session.create_temp_table("recduck_repeated", "select distinct pair_hash from recduck_hashes") as table,
    ):
        yield table
