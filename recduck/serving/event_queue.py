"""One process's view of the inbox: it appends events in groups, and receives every process's events in order."""

import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path

from recduck.store.event_rules import Event
from recduck.store.inbox import Inbox, InboxBatch, QueuedEvent
from recduck.store.pending import PendingEvents


class EventQueue:
    """Buffers received events until the replica has them, whether or not they are still in the inbox."""

    def __init__(self, database: Path) -> None:
        self._inbox, self._inbox_lock = Inbox(database), threading.RLock()
        self._buffer_lock = threading.Lock()  # never held during I/O
        self._buffer: list[QueuedEvent] = []
        self._submitted: deque[tuple[Event, Future[None]]] = deque()
        self._subscribers: list[PendingEvents] = []
        self.last_sequence = 0
        self.missed_sequence = 0  # of the latest event that was deleted from the inbox before it was received

    @contextmanager
    def lock_inbox(self) -> Iterator[Inbox]:
        with self._inbox_lock:
            yield self._inbox

    def submit(self, event: Event) -> Future[None]:
        """The future completes in the next `flush`, once the event is durable and the subscribers have it."""
        self._submitted.append((event, future := Future[None]()))
        return future

    def flush(self) -> None:
        """Commit all submitted events in one transaction, so that concurrent writers share one disk sync."""
        with self._inbox_lock:
            if not (group := [self._submitted.popleft() for _ in range(len(self._submitted))]):
                return
            try:
                self._receive(self._inbox.append([event for event, _ in group], self.last_sequence))
            except BaseException as error:
                for _, future in group:
                    future.set_exception(error)
            else:
                for _, future in group:
                    future.set_result(None)

    def poll(self) -> None:
        """Receive the events that other processes have appended."""
        with self._inbox_lock:
            self._receive(self._inbox.read_after(self.last_sequence))

    def list_events_after(self, sequence: int) -> list[QueuedEvent]:
        with self._buffer_lock:
            return self._buffer[self._find_index_after(sequence) :]

    def discard_through(self, sequence: int) -> None:
        with self._buffer_lock:
            del self._buffer[: self._find_index_after(sequence)]

    def subscribe(self, pending: PendingEvents, sequence: int) -> None:
        """Add the events after `sequence` to `pending`, and every later one as it is received."""
        with self._buffer_lock:
            pending.add(event for _, event in self._buffer[self._find_index_after(sequence) :])
            self._subscribers.append(pending)

    def unsubscribe(self, pending: PendingEvents | None) -> None:
        with self._buffer_lock:
            self._subscribers = [other for other in self._subscribers if other is not pending]

    def _find_index_after(self, sequence: int) -> int:
        return bisect_right(self._buffer, sequence, key=lambda queued: queued.sequence)

    def _receive(self, batch: InboxBatch) -> None:
        with self._buffer_lock:
            if batch.deleted_through > self.last_sequence:
                self.last_sequence = self.missed_sequence = batch.deleted_through
            if batch.events:
                self._buffer += batch.events
                self.last_sequence = batch.events[-1].sequence
            for pending in self._subscribers:
                pending.add(event for _, event in batch.events)
