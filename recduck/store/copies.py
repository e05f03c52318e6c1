"""Private, temporary copies of a database file: a live handle's replica, and the migrated view of an older format."""

import os
import tempfile
from pathlib import Path

import duckdb

from recduck.runtime.quoting import quote_literal
from recduck.runtime.session import Session
from recduck.runtime.temp_paths import register_temp_path, remove_temp_path
from recduck.store.files import list_database_files, open_reader

_CHUNK_BYTES = 2**20


def open_temporary_copy(source: Session) -> Session:
    """Return a session on a copy of the file that `source` has locked. Writes to the copy are not logged.

    The copy is unlinked as soon as it is open, so not even a kill leaves it behind.
    """
    assert source.path is not None
    descriptor, name = tempfile.mkstemp(prefix="recduck-copy-")
    os.close(descriptor)
    copy, log = (register_temp_path(Path(file)) for file in list_database_files(Path(name)))
    try:
        for original, target in zip(list_database_files(source.path), (copy, log), strict=True):
            if os.path.exists(original):
                _copy_file(Path(original), target)
        if log.exists():
            duckdb.connect(f"duckdb:{copy}").close()  # checkpoints the log into the copy
        return _attach_copy(copy, source)
    finally:
        remove_temp_path(copy)
        remove_temp_path(log)


def _copy_file(source: Path, target: Path) -> None:
    with (
        open_reader(source) as read,
        open(target, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
    ):
        while file.write(read(_CHUNK_BYTES, file.tell())):
            pass


def _attach_copy(copy: Path, source: Session) -> Session:
    connection, name = duckdb.connect(), source.catalog_name
    try:
        # The copy takes the name of the original, which may be the name of the default database.
        connection.execute(f"""
            attach ':memory:' as recduck_placeholder; use recduck_placeholder; detach memory;
            attach {quote_literal(f"duckdb:{copy}")} as {name} (recovery_mode no_wal_writes); use {name};
            pragma disable_checkpoint_on_shutdown; set checkpoint_threshold = '1TB'
        """)
        return Session(connection, None, source.limits, source.progress)
    except BaseException:
        connection.close()
        raise
