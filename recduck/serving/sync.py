"""The background threads of a live handle: they follow the inbox and the file, and drain the one into the other."""

import logging
import random
import threading
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from recduck.errors import RecduckError
from recduck.runtime.limits import Limits
from recduck.serving.replica_manager import ReplicaManager, read_file_version, read_source_version
from recduck.store.connection import translate_errors
from recduck.store.files import LOCK_WAIT_SECONDS, BusyError, LockedError, open_briefly
from recduck.store.inbox import Inbox
from recduck.store.inbox_drain import drain_inbox
from recduck.store.write import compact_incoming

LOGGER = logging.getLogger("recduck")
POLL_SECONDS = 0.2
DRAIN_DELAY_SECONDS = 2.0  # events stay in the inbox this long, so that a busy site seldom opens the file
RETRY_SECONDS = 2.0  # after an error
# Rows of `incoming` slow down SQL requests, but after a compaction every worker loads the histories again.
COMPACTION_ROW_COUNT, COMPACTION_INTERVAL_SECONDS = 10_000, 60.0
_RETENTION_SECONDS = 60  # of drained events, for other workers to read; one that misses any copies the file again
_IDLE_RATIO, _MAX_IDLE_SECONDS = 3, 5  # a job is followed by this multiple of its duration, to leave requests the CPU


class Synchronizer:
    def __init__(self, path: Path, timeout_seconds: float, limits: Limits) -> None:
        self.manager, self._timeout_seconds = ReplicaManager(path, limits, self.load_first_replica), timeout_seconds
        self.errors: dict[str, str] = {}  # the last error of each job that is failing
        self._is_closed = False
        self._next_run: dict[str, float] = {}
        self._oldest_event: tuple[int | None, float] = None, 0  # its sequence number, and when it was first seen
        self._compacted_at = -COMPACTION_INTERVAL_SECONDS
        self._stop_event, self._threads = threading.Event(), list[threading.Thread]()

    def load_first_replica(self) -> None:
        if not self._is_closed:
            _retry_while_locked(self.manager.refresh, self._timeout_seconds)

    def start(self) -> None:
        """Polling has its own thread, so that other workers' events do not wait for a long job."""
        if not (self._threads or self._is_closed):
            self._stop_event.clear()
            manager = self.manager
            maintenance = {"publish": manager.publish, "refresh": manager.refresh, "drain": self._drain_if_due}
            for jobs in ({"poll": manager.queue.poll}, maintenance):
                self._threads.append(threading.Thread(target=self._run, args=[jobs], name="recduck-live", daemon=True))
                self._threads[-1].start()

    def stop(self) -> None:
        self._stop_event.set()
        while self._threads:
            self._threads.pop().join()

    def close(self) -> None:
        """Drain the inbox, if the file is unlocked or soon will be."""
        self._is_closed = True
        self.stop()
        try:
            if self.manager.replica is not None:  # otherwise this process has served nothing
                if self._measure_backlog()[0]:
                    _retry_while_locked(self._drain, min(self._timeout_seconds, LOCK_WAIT_SECONDS))
                with self.manager.queue.lock_inbox() as inbox:
                    inbox.acknowledge()
        except RecduckError as error:
            LOGGER.warning("Events stay in the inbox until the next write or server: %s", error)
        with self.manager.pause():
            self.manager.close()

    def _run(self, jobs: dict[str, Callable[[], None]]) -> None:
        while not self._stop_event.wait(POLL_SECONDS):
            for name, job in jobs.items():
                if time.monotonic() >= self._next_run.get(name, 0) and not self._stop_event.is_set():
                    self._run_job(name, job)

    def _run_job(self, name: str, job: Callable[[], None]) -> None:
        start, delay = time.monotonic(), 0.0
        try:
            job()
            self.errors.pop(name, None)
        except BusyError:
            delay = random.uniform(1, 3) * POLL_SECONDS
        except Exception as error:  # no error may end the thread
            if str(error) not in list(self.errors.values()):
                LOGGER.warning("%s", error, exc_info=not isinstance(error, RecduckError))
            self.errors[name], delay = str(error), RETRY_SECONDS
        end = time.monotonic()
        self._next_run[name] = end + max(delay, min(_IDLE_RATIO * (end - start), _MAX_IDLE_SECONDS))

    def _measure_backlog(self) -> tuple[int, int | None]:
        with self.manager.queue.lock_inbox() as inbox:
            return inbox.measure_backlog()

    def _drain_if_due(self) -> None:
        if (oldest := self._measure_backlog()[1]) != self._oldest_event[0]:
            self._oldest_event = oldest, time.monotonic()
        is_due = oldest is not None and time.monotonic() - self._oldest_event[1] >= DRAIN_DELAY_SECONDS
        if is_due and "refresh" not in self.errors:
            self._drain()

    def _drain(self) -> None:
        manager, path = self.manager, self.manager.file
        manager.refresh()  # raises if the file is damaged, in which case the events would be lost with it
        with (
            translate_errors(path),
            open_briefly(manager.schema, path, False, manager.background_limits) as session,
            closing(Inbox(path)) as inbox,
        ):
            source_version = read_source_version(path, inbox)
            manager.schema.migrate(session)
            drain_inbox(session, _RETENTION_SECONDS)
            may_compact = time.monotonic() >= self._compacted_at + COMPACTION_INTERVAL_SECONDS
            if may_compact and session.fetch_value("select count(*) from incoming") >= COMPACTION_ROW_COUNT:
                with session.begin_transaction():
                    compact_incoming(session)
                self._compacted_at = time.monotonic()
            else:
                session.con.execute("checkpoint")  # so that closing the file does not change its version again
                inbox.record_file_version(source_version, read_file_version(path))


def _retry_while_locked(operation: Callable[[], None], timeout_seconds: float) -> None:
    """Call `operation` until it stops raising `LockedError`. Re-raise that error after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while True:
        try:
            return operation()
        except LockedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(random.uniform(0.02, 0.1))
