"""A private copy of the database file, to which the events of the inbox are applied."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from recduck.runtime.limits import Limits
from recduck.runtime.session import Session
from recduck.serving.event_queue import EventQueue
from recduck.store.cache import LruCache
from recduck.store.connection import ConnectionManager, translate_errors
from recduck.store.inbox import QueuedEvent
from recduck.store.inbox_drain import apply_events
from recduck.store.pending import PendingEvents
from recduck.store.schema import Schema
from recduck.store.settings import read_raw_settings
from recduck.store.snapshot import Snapshot, read_checksums
from recduck.store.sql_files import parse_definitions, read_sql_file


class Replica(ConnectionManager):
    """The file as it was at `source_version`, plus the events through `applied_sequence`.

    Requests use the inherited connection. Events are applied, and caches are built, on a second connection, so that
    requests wait only for a commit.
    """

    def __init__(self, schema: Schema, path: Path, copy: Session, cache: LruCache, source_version: str) -> None:
        super().__init__(schema, path)
        self._writer, self._cache, self.source_version = copy, cache, source_version
        self.write_lock = threading.RLock()
        self.pending_events: PendingEvents | None = None
        self.applied_sequence = self.complete_sequence = 0  # no event through the second can have been missed
        self.copied_at = datetime.now(UTC).replace(tzinfo=None)

    def initialize(self, limits: Limits, unstored: list[QueuedEvent], last_sequence: int) -> PendingEvents:
        """Verify the copy, and apply the events through `last_sequence` that it lacks. `limits` are for requests."""
        with self._lock_writer() as writer:
            self.schema.open(writer, read_only=False)
            self.schema.migrate(writer)
            for table in parse_definitions(read_sql_file("store/tables")):  # DuckDB verifies a block as it reads it
                writer.fetch_rows(f"select bit_xor(hash(columns(*))) from {table.name}")
            self.settings = read_raw_settings(writer)
            reader = Session(writer.con.cursor(), None, limits)
            reader.con.execute(f"use {writer.catalog_name}")
            self.attach_session(reader)
            self._apply(unstored)
        self.applied_sequence = self.complete_sequence = last_sequence
        with self.lock_writer_snapshot() as snapshot:
            self.pending_events = PendingEvents.load(snapshot)
        return self.pending_events

    def catch_up(self, queue: EventQueue) -> None:
        with self.write_lock:
            if not self._writer.is_closed:
                self._apply(queue.list_events_after(self.applied_sequence))

    @contextmanager
    def lock_writer_snapshot(self) -> Iterator[Snapshot]:
        """Yield the current snapshot on the second connection. Its cache entries last until the next call."""
        with self._lock_writer() as writer:
            snapshot = self._create_snapshot(writer, None)
            self._cache.set_version(writer, snapshot.checksums)
            yield snapshot.with_session(writer)

    def close(self) -> None:
        with self.write_lock:
            super().close()
            self._cache.set_version(self._writer)
            self._writer.close()

    def _create_snapshot(self, session: Session, version: Hashable) -> Snapshot:
        checksums = read_checksums(session, self.source_version)  # events never change the user's own tables
        return Snapshot(None, session.limits, self._cache, checksums, self.pending_events)

    @contextmanager
    def _lock_writer(self) -> Iterator[Session]:
        with self.write_lock, translate_errors(self.path), self._writer.run_operation():
            yield self._writer

    def _apply(self, queued: list[QueuedEvent]) -> None:
        if not queued:
            return
        with self._lock_writer() as writer, ExitStack() as during_commit:
            with writer.begin_transaction():
                apply_events(writer, [event for _, event in queued])
                during_commit.enter_context(self.lock_session(write=True))
            self.applied_sequence = max(self.applied_sequence, queued[-1].sequence)
            self._release_snapshot()
