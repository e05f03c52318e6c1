"""A scratch database that holds only training rows, so that no model can see a held-out one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime

from recduck.models.macros import build_schema
from recduck.runtime.session import Session
from recduck.store import incoming
from recduck.store.inserting import find_repeated_pairs
from recduck.store.settings import Scale, read_settings
from recduck.store.snapshot import Snapshot
from recduck.store.sql_files import read_sql_file
from recduck.store.traits import update_trait_affinity
from recduck.store.write import store_events

_COPIED = ("items", "item_genres", "recduck_tags", "blocked_items", "user_traits", "trait_affinity")


@dataclass(frozen=True)
class Split:
    """The names of its tables, which last until the lab makes another split."""

    training: str  # events
    held: str  # pairs: (user_id, item_id, rating, liked)
    truth: str  # the hits to be had: (user_id, item_id)
    users: int  # who have one
    kind: str | None = None  # "random", "time" or "last", if it is one of those


@dataclass
class Lab:
    session: Session
    source: str  # a view of every event of the real database
    scale: Scale | None
    like_at: float | None
    newest_at: datetime | None

    @contextmanager
    def twin(self) -> Iterator[Lab]:
        """A copy, which is far quicker to make than a new lab."""
        with self.session.open_scratch_database() as scratch:
            scratch.con.execute(f"copy from database {self.session.catalog_name} to {scratch.catalog_name}")
            yield replace(self, session=scratch)

    def hold_out(self, held_ids: str, include_seen: bool = False, source: str | None = None) -> Split:
        """Split the events by a query for the ids of those to hold out."""
        self.session.con.execute(f"create or replace table recduck_held_ids as {held_ids}")
        training, test = (
            f"from {source or self.source} {side} join recduck_held_ids using (event_id)" for side in ("anti", "semi")
        )
        return self.split(training, test, include_seen)

    def split(self, training: str, test: str, include_seen: bool = False) -> Split:
        """From two queries for events."""
        session, like_at = self.session, "null" if self.like_at is None else repr(self.like_at)
        session.con.execute(
            f"create or replace view recduck_training as {training}; create or replace view recduck_test as {test}"
        )
        with find_repeated_pairs(session, test, session.fetch_value("select count(*) from recduck_test")) as repeated:
            session.con.execute(f"""
                create or replace table recduck_held as
                from recduck_test_pairs('recduck_test', '{repeated}', {like_at}::double);
                create or replace table recduck_hits as
                from recduck_relevant_items('recduck_held', 'recduck_training', {bool(include_seen)})
            """)
        users = session.fetch_value("select count(distinct user_id) from recduck_hits")
        return Split("recduck_training", "recduck_held", "recduck_hits", users)

    def train(self, split: Split) -> Snapshot:
        """Store the training rows, in place of any before."""
        session = self.session
        with session.begin_transaction():
            kinds = incoming.read_kinds(session)
            store_events(session, split.training, append=False, scale=self.scale, like_at=self.like_at, kinds=kinds)
            update_trait_affinity(session)
        return Snapshot.from_session(session)


@contextmanager
def lab_for(session: Session) -> Iterator[Lab]:
    settings = read_settings(session)
    settings.require_events("to measure on")
    with session.open_scratch_database() as scratch:
        build_schema().install(scratch)
        scratch.con.execute(
            "".join(read_sql_file(f"evaluation/{name}") for name in ("splits", "metrics", "fuzzy_paper"))
        )
        incoming.write_kinds(scratch, incoming.read_kinds(session))
        lab = f"{scratch.catalog_name}.main"
        for table in _COPIED:
            session.con.execute(f"create or replace table {lab}.{table} as from {table}")
        session.con.execute(f"insert into {lab}.settings from settings where key = 'columns'")
        # An older file is read through temporary views, which no other connection sees.
        if session.fetch_rows("from duckdb_views() where temporary and view_name = 'recduck_events'"):
            session.con.execute(f"create table {lab}.recduck_source as from recduck_events")
        else:
            scratch.con.execute(f"create view recduck_source as from {session.catalog_name}.main.recduck_events")
        newest_at = session.fetch_value("from recduck_reference_time")
        yield Lab(scratch, "recduck_source", settings.scale, settings.like_at, newest_at)
