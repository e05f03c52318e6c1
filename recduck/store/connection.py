"""One open database that threads share. They lock its connection in turn, and read its cache without a lock."""

import errno
import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Self

import duckdb

from recduck.errors import RecduckError, UnavailableError
from recduck.runtime.named_files import find_denied_path
from recduck.runtime.session import Session
from recduck.store import files
from recduck.store.cache import ConnectionRequired, LruCache
from recduck.store.ids import Id
from recduck.store.schema import Schema, has_old_format, is_recduck_database
from recduck.store.settings import read_raw_settings, write_settings
from recduck.store.snapshot import Snapshot, read_checksums
lazy from recduck.store.copies import open_temporary_copy
lazy from recduck.store.inbox import Inbox
lazy from recduck.store.inbox_drain import drain_inbox

_DISK_FULL = "the disk is full, and nothing was changed; free some space and try again"


class ConnectionManager:
    def __init__(self, schema: Schema, path: Path | None, read_only: bool = False, adopt: bool = False) -> None:
        self.schema, self.path, self.read_only, self._adopt = schema, path, read_only, adopt
        self._lock = threading.RLock()
        self._write_count = self._lock_depth = 0
        self._files: list[str] = []
        self._inbox_path: str | None = None
        self._queued_event_count: tuple[Hashable, int] = None, 0  # with the version of the inbox
        self._has_old_format = False
        self._migrated_copy: tuple[Hashable, Session] | None = None  # with the version of the file
        self._cache = LruCache()
        self._snapshot: tuple[Hashable, Snapshot] | None = None  # with the version of the file; it has no connection
        self._session: Session | None = None

    def attach_session(self, session: Session) -> Self:
        if session.path is not None:
            self._files = files.list_database_files(session.path)
            self._inbox_path = str(files.get_inbox_path(session.path))
        self._has_old_format = is_recduck_database(session) and has_old_format(session)
        self._session = session
        return self

    def close(self) -> None:
        with self._lock:
            session, self._session = self._session, None
            self._close_migrated_copy()
            if session is not None:
                session.close()

    def interrupt(self) -> None:
        for session in filter(None, [self._session, self._migrated_copy and self._migrated_copy[1]]):
            with suppress(duckdb.Error):
                session.con.interrupt()

    def run_request[T](self, request: Callable[[Snapshot], T], user: Id | None = None) -> T:
        """Run a read-only `request` for `user`: without the lock if all that it needs is cached, and else with it."""
        if (current := self._snapshot) is not None and current[0] == self._read_version():
            try:
                return request(current[1])
            except ConnectionRequired:
                pass
        with self.lock_snapshot() as snapshot:
            return request(snapshot)

    @contextmanager
    def lock_snapshot(self, write: bool = False) -> Iterator[Snapshot]:
        """Yield the current snapshot with the connection. With `write`, the caller may also store its results."""
        with self.lock_session(write) as session:
            version = self._read_version()
            if self._snapshot is None or self._snapshot[0] != version:
                self._snapshot = version, self._create_snapshot(session, version)
                self._cache.set_version(self, self._snapshot[1].checksums)
            self._cache.evict(self._snapshot[1].checksums, session.limits.array_bytes)
            yield self._snapshot[1].with_session(session)

    @contextmanager
    def lock_session(self, write: bool = False, loading: bool = False) -> Iterator[Session]:
        with self._lock, translate_errors(self.path):
            if (session := self._session) is None:
                raise RecduckError("the database is closed; open it again with recduck.connect()")
            if write and self.read_only:
                raise RecduckError("the database is open read-only; connect without read_only to change it")
            if self._adopt and not loading and not is_recduck_database(session):
                raise RecduckError(f"{self.path} gets recduck's tables with its first load; load some ratings")
            if self._has_old_format:
                session = self._migrate(session, write)
            self._lock_depth += 1
            try:
                with session.run_operation():
                    if write and self._lock_depth == 1 and self._has_inbox() and is_recduck_database(session):
                        drain_inbox(session)
                    yield session
            finally:
                self._lock_depth -= 1
                self._write_count += write

    @contextmanager
    def begin_transaction(self, dry_run: bool = False, loading: bool = False) -> Iterator[Session]:
        """Lock the session for one transaction, which may change the fitted model."""
        with self.lock_session(not dry_run, loading) as session, session.begin_transaction():
            if not is_recduck_database(session):  # an adopted file gets its tables in the same transaction
                self.schema.install(session)
            fitted_model = read_raw_settings(session).get("model")
            yield session
            if read_raw_settings(session).get("model") != fitted_model:
                self.schema.refresh(session)

    def count_queued_events(self) -> int:
        """Return the number of events in the inbox, which no result includes. An unreadable inbox is not an error."""
        if not self._has_inbox():
            return 0
        version = tuple(files.read_file_version([str(self._inbox_path), f"{self._inbox_path}-wal"]))
        if version != self._queued_event_count[0]:
            with suppress(UnavailableError), closing(Inbox(Path(self._files[0]))) as inbox:
                self._queued_event_count = version, inbox.measure_backlog()[0]
        return self._queued_event_count[1]

    def _create_snapshot(self, session: Session, version: Hashable) -> Snapshot:
        return Snapshot(None, session.limits, self._cache, read_checksums(session, version))

    def _release_snapshot(self) -> None:
        self._snapshot = None
        self._cache.set_version(self)

    def _has_inbox(self) -> bool:
        return self._inbox_path is not None and os.access(self._inbox_path, os.F_OK)

    def _read_version(self) -> Hashable:
        """Changes with every write. A write by another connection of this process changes the file or its log."""
        return None if self.read_only else (self._write_count, *files.read_file_version(self._files))

    def _migrate(self, session: Session, write: bool) -> Session:
        """Return a session in the current format: `session` itself for a write, and until then a temporary copy."""
        if write or not has_old_format(session):  # another handle may have migrated the file
            with session.run_operation():
                self.schema.migrate(session)
            self._has_old_format = False
            self._close_migrated_copy()
            return session
        if self._migrated_copy is None or self._migrated_copy[0] != self._read_version():
            self._close_migrated_copy()
            copy = open_temporary_copy(session)
            try:
                self.schema.migrate(copy)
                write_settings(copy, format_version=read_raw_settings(session)["format_version"])  # for `info`
            except BaseException:
                copy.close()
                raise
            copy.path = session.path  # so that no output can replace the original
            self._migrated_copy = self._read_version(), copy
        return self._migrated_copy[1]

    def _close_migrated_copy(self) -> None:
        if self._migrated_copy is not None:
            self._migrated_copy[1].close()
        self._migrated_copy = None
        self._release_snapshot()


@contextmanager
def translate_errors(path: Path | None) -> Iterator[None]:
    """Raise the errors of DuckDB and of the operating system as one-line `RecduckError`s."""
    try:
        yield
    except duckdb.OutOfMemoryException, MemoryError:
        raise RecduckError(
            "out of memory; raise --memory-limit, or free some space in the temporary directory"
        ) from None
    except duckdb.Error as error:
        message = " ".join(str(error).split("\n\nLINE")[0].split()).removeprefix("Invalid Input Error: ")
        if any(phrase in message for phrase in ("No space left", "File too large", "quota exceeded")):
            message = f"{_DISK_FULL} ({message})"
        elif "Corrupt database" in message or "Could not read enough bytes" in message:
            message = f"{path} is damaged; restore a copy, or load into a new --db ({message})"
        elif (name := find_denied_path(error)) is not None:
            message = (
                f"{name} is out of reach: SQL can use only paths that your query spells out, not a view's or macro's"
            )
        elif "configuration has been locked" in message:
            statement = message.partition(" - the configuration")[0]
            message = f"{statement}: recduck locks DuckDB's settings; use a plain client"
        raise RecduckError(message) from error
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # how DuckDB reports Ctrl-C, which `except Exception` must not catch
            raise KeyboardInterrupt from None
        raise
    except BrokenPipeError:
        raise
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT):
            raise RecduckError(f"{_DISK_FULL} ({error})") from error
        raise RecduckError(f"{error.filename or 'a file'} could not be used: {error.strerror or error}") from error
