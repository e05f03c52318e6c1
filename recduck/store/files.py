"""Open or create a database file: wait for its lock, and leave alone whatever is not ours."""

import os
import random
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO
from weakref import WeakKeyDictionary

import duckdb

from recduck.errors import RecduckError, UnavailableError
from recduck.runtime.limits import Limits
from recduck.runtime.quoting import quote_literal
from recduck.runtime.session import Progress, Session, ignore_progress
from recduck.runtime.temp_paths import register_temp_path, remove_temp_path
from recduck.store.schema import Schema, is_recduck_database
from recduck.store.template import OLDEST_READER

LOCK_WAIT_SECONDS = 10.0
# Windows words its own part in the user's language. DuckDB adds the holder, where it can find one.
_LOCKED = re.compile("Could not set lock|Conflicting lock|File is already open in|used by another process")

# The file behind each session of this process, as its path and inode.
_OPENED: WeakKeyDictionary[Session, tuple[Path, int]] = WeakKeyDictionary()
_OPENING = threading.RLock()


class ConcurrentCreationError(RecduckError):
    """Another process created the file while we were building ours."""


class BusyError(UnavailableError):
    """Someone has the file open in a way that keeps us out."""


class LockedError(BusyError):
    """Another process has it."""


class _OpenHereError(BusyError):
    """This process has the file open in the other mode."""


def open_or_create(
    schema: Schema, path: Path | None, read_only: bool, adopt: bool, wait: float, limits: Limits, progress: Progress
) -> Session:
    """With no path, the database is in memory."""
    if path is None:
        session = Session(duckdb.connect(), None, limits, progress)
        schema.install(session)
        return session
    if not read_only and not path_exists(path):
        with suppress(ConcurrentCreationError), create_atomically(path) as draft:
            open_file(schema, draft, False, False, wait, limits, progress).close()
    return open_file(schema, path, read_only, adopt, wait, limits, progress)


@contextmanager
def open_briefly(schema: Schema, path: Path, read_only: bool, limits: Limits) -> Iterator[Session]:
    """For a short job in the background: it waits for no one, and this process's other threads wait for it."""
    with _OPENING:
        if not read_only and _opened_inodes(path.resolve()):
            raise _OpenHereError(f"this process has {path} open; close that connection")
        with (
            closing(open_file(schema, path, read_only, False, 0, limits, ignore_progress)) as session,
            session.run_operation(),
        ):
            yield session


def open_file(
    schema: Schema, path: Path, read_only: bool, adopt: bool, wait: float, limits: Limits, progress: Progress
) -> Session:
    """With `adopt`, someone else's file is opened as it is; a load then adds our tables."""
    _check_file(path, read_only)
    real = path.resolve()
    # DuckDB shares one instance for each path, even once another file has taken that path.
    if any(inode != real.stat().st_ino for inode in _opened_inodes(real)):
        raise _OpenHereError(f"this process still has the earlier {path} open; close that connection first")
    if not (read_only or adopt) and _log(real).exists():
        # A writer folds the log into the file as it closes, so a reader looks first whether the file is ours.
        with suppress(_OpenHereError), closing(_session(path, True, wait, limits, progress)) as reader:
            if not (is_recduck_database(reader) or _is_empty(reader)):
                raise _foreign(path)
    session = _session(path, read_only, wait, limits, progress)
    try:
        _OPENED[session] = real, real.stat().st_ino
        if is_recduck_database(session):
            schema.open(session, read_only)
        elif not read_only and _is_empty(session):
            with session.begin_transaction():
                schema.install(session)
        elif read_only or not adopt:
            raise _foreign(path)
    except BaseException:
        session.close()
        raise
    return session


def _opened_inodes(real: Path) -> list[int]:
    return [inode for other, (name, inode) in list(_OPENED.items()) if name == real and not other.is_closed]


def _session(path: Path, read_only: bool, wait: float, limits: Limits, progress: Progress) -> Session:
    con = _connect(path, read_only, wait)
    try:
        return Session(con, path, limits, progress)
    except BaseException:
        con.close()
        raise


def path_exists(path: Path) -> bool:
    """Raises where the system cannot tell, as in a folder that we may not enter. `Path.exists` would say no."""
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError:
        return False
    return True


def _log(path: Path) -> Path:
    return Path(f"{path}.wal")


def get_inbox_path(path: Path) -> Path:
    return Path(f"{os.path.realpath(path)}.inbox")


def list_database_files(path: Path) -> list[str]:
    """A database and its log."""
    return [real := os.path.realpath(path), f"{real}.wal"]


def read_file_version(files: list[str]) -> list[int]:
    """Changes whenever one of the files does."""
    found: list[int] = []
    for file in files:
        try:
            status = os.stat(file)
        except FileNotFoundError:
            continue
        if status.st_size:
            found += status.st_ino, status.st_size, status.st_mtime_ns
    return found


def _is_empty(session: Session) -> bool:
    return not session.fetch_rows("select 1 from information_schema.tables limit 1")


def _foreign(path: Path) -> RecduckError:
    return RecduckError(
        f"{path} is a DuckDB file, but not recduck's; use another --db, or add recduck's tables to it with"
        " `recduck load --adopt`"
    )


@contextmanager
def create_atomically(path: Path) -> Iterator[Path]:
    """An empty DuckDB file that takes the name `path` only if the block succeeds, so no one sees it half made."""
    path = Path(os.path.realpath(path))
    _check_name(path, read_only=False)
    if not path.parent.is_dir():
        raise RecduckError(f"cannot create {path}: the folder {path.parent} does not exist; create it first")
    if not path_exists(path) and _log(path).exists():
        raise RecduckError(f"{path}.wal is left from a database that is gone; move it away or delete it")
    _check_writable(path.parent)
    draft = register_temp_path(path.with_name(f"recduck-draft-{uuid.uuid4().hex[:12]}.duckdb"))
    log = register_temp_path(_log(draft))
    try:
        with duckdb.connect() as con:
            con.execute(f"attach {quote_literal(draft)} as draft (storage_version '{OLDEST_READER}')")
        yield draft
        if log.exists():  # closing could not write the log into the file
            raise RecduckError(f"could not finish writing {path}; free some disk space and try again")
        _publish(draft, path)
    finally:
        remove_temp_path(draft)
        remove_temp_path(log)


def _publish(draft: Path, path: Path) -> None:
    try:
        os.link(draft, path)  # unlike a rename, this never replaces a file
    except OSError:
        if path_exists(path):
            raise ConcurrentCreationError(f"another process created {path} meanwhile; run the command again") from None
        draft.rename(path)  # a file system with no hard links


def _check_name(path: Path, read_only: bool) -> None:
    if "?" in str(path.resolve()) and not read_only:  # it cuts the name of its log there
        raise RecduckError(f"DuckDB cannot write to a path with a question mark, as {path} has; use another --db")
    if "\\" in path.resolve().as_posix():
        raise RecduckError(f"DuckDB would read the backslash in {path} as a slash; give --db a path without one")


def _check_file(path: Path, read_only: bool) -> None:
    _check_name(path, read_only)
    if not path_exists(path):
        raise RecduckError(f"there is no database at {path}; create it with `recduck load FILE`, or name one with --db")
    if not path.is_file():
        raise RecduckError(f"{path} is not a file; give --db the name of a database file")
    if not read_only:
        _check_writable(path.resolve().parent)
        _check_writable(path)


def _check_writable(path: Path) -> None:
    if not os.access(path, os.W_OK):
        raise RecduckError(f"{path} is read-only; change its permissions, or use a --db that can be written")


def _connect(path: Path, read_only: bool, wait: float) -> duckdb.DuckDBPyConnection:
    deadline = time.monotonic() + wait
    while True:
        try:
            # The prefix stops DuckDB from opening a CSV file as a view, or fetching an extension for a SQLite file.
            # Without it, plain connections of this process share the instance, which a writer needs them to.
            name = f"duckdb:{path.absolute()}"
            with _OPENING:
                if not read_only and is_duckdb(read_header(path)):
                    name = str(path.absolute())
                return duckdb.connect(name, read_only=read_only)
        except duckdb.ConnectionException, duckdb.ResourceInUseException:
            mode = "for writing" if read_only else "read-only, or with other settings"
            raise _OpenHereError(f"this process already has {path} open {mode}; share that one, or close it") from None
        except duckdb.Error as error:
            if not _LOCKED.search(str(error)):
                raise _unreadable(path, error) from None
            if time.monotonic() > deadline:
                holder = re.search(r"(?:held|already open) in\s+(.*?\(PID \d+\))", str(error))
                raise LockedError(
                    f"{path} is locked by {holder[1] if holder else 'another process'}; close that, or try again later"
                ) from None
            time.sleep(random.uniform(0.005, 0.04))


@contextmanager
def open_reader(path: Path) -> Iterator[Callable[[int, int], bytes]]:
    """A function from a size and an offset to a file's bytes. Closing any descriptor of a file releases this process's
    lock on it, so one that is open already is used instead."""
    with _OPENING:
        wanted = path.stat()
        for number in map(int, os.listdir("/dev/fd") if os.path.isdir("/dev/fd") else ()):
            if _describes(number, wanted):
                yield partial(os.pread, number)
                return
        with path.open("rb") as file:
            yield partial(_read_at, file)


def _describes(descriptor: int, file: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), file)
    except OSError:
        return False


def _read_at(file: BinaryIO, size: int, offset: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def read_header(path: Path) -> bytes:
    """Empty if the file cannot be read."""
    with suppress(OSError), open_reader(path) as read:
        return read(16, 0)
    return b""


def is_duckdb(head: bytes) -> bool:
    """Whether a file that starts with these bytes has DuckDB's mark."""
    return head[8:12] == b"DUCK"


def _unreadable(path: Path, error: duckdb.Error) -> RecduckError:
    reason = str(error).splitlines()[0]
    if _log(path.resolve()).exists() and re.search(r"\bWAL (file|was|does)", reason):
        return RecduckError(
            f"{_log(path.resolve())} is damaged, or belongs to another copy of the database; move it away, and"
            f" {path.name} opens without the writes that it holds"
        )
    if "Cannot open file" in reason:
        return RecduckError(f"{path} cannot be opened ({reason}); check who may read it, and who has it open")
    head = read_header(path)
    if head.startswith(b"SQLite"):
        return RecduckError(f"{path} is a SQLite file; export its ratings as CSV, then `recduck load` that")
    if not is_duckdb(head):
        return RecduckError(
            f"{path} is not a DuckDB file; --db names the database, and `recduck load` reads data files"
        )
    return RecduckError(f"{path} is damaged, or from a newer DuckDB ({reason}); restore a copy, or use a new --db")
