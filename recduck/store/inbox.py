"""A durable queue of events for the database, in a SQLite file beside it that any number of processes can append to.

An event's sequence number is about its time in microseconds, so the numbers keep rising if the inbox is created again.
"""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from recduck.errors import UnavailableError
from recduck.store.event_rules import Event
from recduck.store.files import get_inbox_path

_BUSY_TIMEOUT_SECONDS = 5
# `taken` is the last sequence number that the database holds, and `cleared` the last that was deleted here.
# `origin` and `stamp` are the two file versions of `Inbox.record_file_version`.
_SCHEMA = """
    begin immediate;
    create table if not exists events (
        number integer primary key, user_id text not null, item_id text, rating real, amount real, rated_at text,
        kind text
    );
    create table if not exists state as select 0 as taken, 0 as cleared, '' as origin, '' as stamp;
    pragma user_version = 1;
    commit;
"""


class QueuedEvent(NamedTuple):
    sequence: int
    event: Event


class InboxBatch(NamedTuple):
    events: list[QueuedEvent]  # in order
    deleted_through: int  # events up to this sequence number are no longer in the inbox


class Inbox:
    """For one thread at a time. The file is created with the first event."""

    def __init__(self, database: Path) -> None:
        self._database, self.path = database, get_inbox_path(database)
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None

    def close(self) -> None:
        """The next use opens it again."""
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()

    def append(self, events: Sequence[Event], after: int) -> InboxBatch:
        """Commit `events` durably. Return the events after the sequence number `after`, which end with these."""
        with self._begin_transaction("immediate", create=True) as connection:
            assert connection is not None
            batch = _read_batch(connection, after)
            last = batch.events[-1].sequence if batch.events else max(after, batch.deleted_through)
            queued = [QueuedEvent(*pair) for pair in enumerate(events, max(_get_microseconds(), last + 1))]
            connection.executemany(
                "insert into events values (?, ?, ?, ?, ?, ?, ?)",
                [
                    (sequence, *event[:4], event.rated_at and event.rated_at.isoformat(), event.kind)
                    for sequence, event in queued
                ],
            )
        return InboxBatch(batch.events + queued, batch.deleted_through)

    def read_after(self, sequence: int) -> InboxBatch:
        with self._begin_transaction() as connection:
            return _read_batch(connection, sequence) if connection else InboxBatch([], 0)

    def read_unstored(self, high_water_mark: int) -> tuple[int, list[QueuedEvent]]:
        """Return the sequence number of the last stored event, and the events after it.

        `high_water_mark` is the last one according to the database. It is ahead of the inbox's own record after a crash
        between the two commits. It counts only if that event is here: the database may have come from elsewhere.
        """
        with self._begin_transaction() as connection:
            if connection is None:
                return 0, []
            query = "select max(taken, coalesce((select number from events where number = ?), 0)) from state"
            (last_stored,) = connection.execute(query, [high_water_mark]).fetchone()
            return last_stored, _read_batch(connection, last_stored).events

    def measure_backlog(self) -> tuple[int, int | None]:
        """Return the number of unstored events, and the sequence number of the first."""
        with self._begin_transaction() as connection:
            query = "select count(*), min(number) from events where number > (select taken from state)"
            return tuple(connection.execute(query).fetchone()) if connection else (0, None)

    def has_removals(self) -> bool:
        with self._begin_transaction() as connection:
            return bool(connection and connection.execute("select 1 from events where rated_at is null").fetchone())

    def acknowledge(self, sequence: int = 0, retention_seconds: float = 0) -> None:
        """Record that events up to `sequence` are stored, and delete the stored ones older than `retention_seconds`."""
        with self._begin_transaction("immediate") as connection:
            if connection is None:
                return
            connection.execute("update state set taken = max(taken, ?)", [sequence])
            connection.execute(
                """update state set cleared = coalesce(
                    (select max(number) from events where number <= min(taken, coalesce(?, taken))), cleared
                )""",
                [_get_microseconds() - int(retention_seconds * 1e6) if retention_seconds else None],
            )
            connection.execute("delete from events where number <= (select cleared from state)")
        if not retention_seconds:
            with suppress(sqlite3.Error):
                connection.execute("pragma wal_checkpoint(truncate)")  # the log holds the deleted bytes too

    def get_source_version(self, file_version: str) -> str:
        """Return the version that the database had before its latest run of writes that only drained the inbox."""
        with self._begin_transaction() as connection:
            query = "select origin from state where stamp = ?"
            row = connection and connection.execute(query, [file_version]).fetchone()
            return str(row[0]) if row else file_version

    def record_file_version(self, source_version: str, file_version: str) -> None:
        """Record that the database at `file_version` is the one at `source_version` plus events from the inbox."""
        with self._begin_transaction("immediate") as connection:
            if connection is not None:
                connection.execute("update state set origin = ?, stamp = ?", [source_version, file_version])

    @contextmanager
    def _begin_transaction(self, mode: str = "", create: bool = False) -> Iterator[sqlite3.Connection | None]:
        """Yield None if there is no inbox and `create` is not set."""
        try:
            if (connection := self._connect(create)) is None:
                yield None
                return
            with connection:
                connection.execute(f"begin {mode}")
                yield connection
        except (sqlite3.Error, OSError) as error:
            self.close()
            is_damaged = type(error) is sqlite3.DatabaseError
            hint = "move it away, and lose the events in it" if is_damaged else "check disk space and permissions"
            raise UnavailableError(f"{self.path} could not be used ({error}); {hint}") from error

    def _connect(self, create: bool) -> sqlite3.Connection | None:
        try:
            inode = os.stat(self.path).st_ino
        except FileNotFoundError:
            inode = None
        if self._connection is not None and inode == self._inode:
            return self._connection
        self.close()  # the file was deleted or replaced, so no other process would see what this connection appends
        if inode is None and not create:
            return None
        connection = self._connection = sqlite3.connect(
            self.path, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        self._inode = os.stat(self.path).st_ino
        connection.executescript("pragma synchronous = full; pragma fullfsync = on; pragma secure_delete = on")
        if not connection.execute("pragma user_version").fetchone()[0]:
            if not create:
                self.close()
                return None
            with suppress(OSError):  # the inbox gets the permissions of the database
                self.path.chmod(self._database.stat().st_mode & 0o666)
            _enable_wal(connection)
            connection.executescript(_SCHEMA)
        return connection


def _enable_wal(connection: sqlite3.Connection) -> None:
    """Retry until the busy timeout, which SQLite does not apply to this lock."""
    deadline = time.monotonic() + _BUSY_TIMEOUT_SECONDS
    while True:
        try:
            connection.execute("pragma journal_mode = wal")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.005)


def _get_microseconds() -> int:
    return time.time_ns() // 1000


def _read_batch(connection: sqlite3.Connection, after: int) -> InboxBatch:
    query = "select cleared, events.* from state left join events on number > ? order by number"
    rows = connection.execute(query, [after]).fetchall()
    events = [
        QueuedEvent(sequence, Event(user_id, item_id, rating, amount, time and datetime.fromisoformat(time), kind))
        for _, sequence, user_id, item_id, rating, amount, time, kind in rows
        if sequence is not None
    ]
    return InboxBatch(events, rows[0][0])
