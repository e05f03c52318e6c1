"""Serve requests from a replica, and replace it when the database file changes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path

from recduck.errors import UnavailableError
from recduck.models.macros import build_schema
from recduck.runtime.limits import Limits
from recduck.serving.event_queue import EventQueue
from recduck.serving.prefetch import prefetch_caches
from recduck.serving.replica import Replica
from recduck.store import files
from recduck.store.cache import ConnectionRequired
from recduck.store.connection import ConnectionManager, translate_errors
from recduck.store.copies import open_temporary_copy
from recduck.store.ids import Id, parse_id
from recduck.store.inbox import Inbox
from recduck.store.inbox_drain import read_unstored_events
from recduck.store.snapshot import Snapshot

# While this is set, a request that needs the connection raises `ConnectionRequired`, so that an event loop can pass it
# to a thread.
NON_BLOCKING = ContextVar("NON_BLOCKING", default=False)


class ReplicaManager(ConnectionManager):
    """Requests read the published snapshot without a lock. A user's newer events come from its `PendingEvents`."""

    def __init__(self, path: Path, limits: Limits, load_first_replica: Callable[[], None]) -> None:
        super().__init__(build_schema(), path)
        self.file, self._limits, self._load_first_replica = path, limits, load_first_replica
        # Background work leaves a core for requests, and holds the GIL for about 10 ms at a time.
        self.background_limits = replace(limits, threads=max(1, limits.threads - 1), max_fetch_rows=300_000)
        self.queue = EventQueue(path)
        self.replica: Replica | None = None
        self._refresh_lock = threading.Lock()
        self._published: Snapshot | None = None
        self._published_sequence = 0

    def run_request[T](self, request: Callable[[Snapshot], T], user: Id | None = None) -> T:
        try:
            if (snapshot := self._published) is None:
                raise ConnectionRequired
            return request(snapshot)
        except ConnectionRequired:
            if NON_BLOCKING.get():
                raise
        user_id = None if user is None else parse_id(user)
        while True:
            replica = self.get_replica()
            if any(event.user_id == user_id for _, event in self.queue.list_events_after(replica.applied_sequence)):
                replica.catch_up(self.queue)  # SQL sees only the events that the replica has
            with self._lock:
                if replica is self.replica:
                    with replica.lock_snapshot() as snapshot:
                        return request(snapshot)

    def get_replica(self) -> Replica:
        if self.replica is None:
            self._load_first_replica()
        if (replica := self.replica) is None:
            raise UnavailableError("the live handle is closed; make another with recduck.live()")
        return replica

    def publish(self) -> None:
        """Apply the queued events to the replica, and publish its snapshot once the caches are warm."""
        with self._refresh_lock:
            if (replica := self.replica) is not None:
                replica.catch_up(self.queue)
                self.queue.discard_through(replica.applied_sequence)
                if replica.applied_sequence != self._published_sequence:
                    self._publish_replica(replica)

    def refresh(self) -> None:
        """Copy the file again if it has changed. The old replica serves until the new one is verified and warm."""
        with self._refresh_lock, translate_errors(self.file):
            if self._is_replica_current():
                return
            with files.open_briefly(self.schema, self.file, True, self.background_limits) as source:
                if self._is_replica_current():  # another worker was draining the inbox
                    return
                with self.queue.lock_inbox() as inbox:
                    self.queue.poll()
                    source_version = read_source_version(self.file, inbox)
                    last_stored, unstored = read_unstored_events(source, inbox)
                    last_sequence = max(
                        self.queue.last_sequence, last_stored, *(queued.sequence for queued in unstored[-1:])
                    )
                replica = Replica(self.schema, self.file, open_temporary_copy(source), self._cache, source_version)
            previous = self.replica
            try:
                self.queue.subscribe(replica.initialize(self._limits, unstored, last_sequence), last_sequence)
                self._publish_replica(replica)
            finally:
                self._discard_replica(previous if self.replica is replica else replica)

    @contextmanager
    def pause(self) -> Iterator[None]:
        """Inside the block, no thread uses this handle's DuckDB or SQLite connections, and the inbox is closed."""
        with (
            self._refresh_lock,
            self.replica.write_lock if self.replica else nullcontext(),
            self._lock,
            self.queue.lock_inbox() as inbox,
        ):
            inbox.close()
            yield

    def close(self) -> None:
        """Only inside `pause`."""
        replica, self.replica, self._published = self.replica, None, None
        self._cache.set_version(self)
        self._discard_replica(replica)

    def _publish_replica(self, replica: Replica) -> None:
        with replica.lock_writer_snapshot() as snapshot:
            sequence = replica.applied_sequence
            prefetch_caches(snapshot, self._cache)
        with self._lock if replica is not self.replica else nullcontext():  # waits for requests on the old replica
            self.replica, self._published, self._published_sequence = replica, snapshot.with_session(None), sequence
        self._cache.set_version(self, snapshot.checksums)
        self._cache.evict(snapshot.checksums, self._limits.array_bytes)

    def _discard_replica(self, replica: Replica | None) -> None:
        if replica is not None:
            self.queue.unsubscribe(replica.pending_events)
            replica.close()

    def _is_replica_current(self) -> bool:
        if self.replica is None or self.queue.missed_sequence > self.replica.complete_sequence:
            return False
        with self.queue.lock_inbox() as inbox:
            return read_source_version(self.file, inbox) == self.replica.source_version


def read_file_version(path: Path) -> str:
    return str(files.read_file_version(files.list_database_files(path)))


def read_source_version(path: Path, inbox: Inbox) -> str:
    """Return a version that changes with every write to the file, except those that only drain the inbox."""
    return inbox.get_source_version(read_file_version(path))
