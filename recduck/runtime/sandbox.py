"""File access and resource limits of a DuckDB instance, which all of a process's connections to one database share.

Views and macros stored in a database run when it is queried, and can name any path. DuckDB is therefore confined to the
database file and one private directory. Python copies inputs into that directory and moves outputs out of it.
"""

import glob
import tempfile
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary, finalize

import duckdb

from recduck.errors import RecduckError
from recduck.runtime.limits import Limits
from recduck.runtime.quoting import quote_literal
from recduck.runtime.temp_paths import register_temp_path, remove_temp_path

# The settings that can still be changed after the lock. Others, such as logging and profiling, name output files.
_UNLOCKED_SETTINGS = """enable_progress_bar memory_limit pandas_analyze_sample perfect_ht_threshold
    preserve_insertion_order threads timezone"""
_LOCK = threading.RLock()
_SANDBOXES: WeakValueDictionary[str, Sandbox] = WeakValueDictionary()


def confine_connection(con: duckdb.DuckDBPyConnection, directory: Path) -> None:
    """Irreversibly restrict the DuckDB instance of `con` to its open databases and `directory`."""
    # By default DuckDB spills to the database's directory or the working directory, which may be read-only or shared.
    with suppress(duckdb.NotImplementedException):  # raised if another connection has already spilled
        con.execute(f"set temp_directory = {quote_literal(_get_spill_directory(directory))}")
    con.execute(f"""
        set autoinstall_known_extensions = false; set autoload_known_extensions = false; set global timezone = 'UTC';
        set allowed_directories = [{quote_literal(directory)}, {quote_literal(glob.escape(str(directory)))}];
        set enable_external_access = false;
        set allowed_configs = {_UNLOCKED_SETTINGS.split()}; set lock_configuration = true
    """)


def _get_spill_directory(directory: Path) -> Path:
    """Return the spill directory for the sandbox `directory`. DuckDB creates it on demand and removes it on close."""
    return directory.with_name(f"{directory.name}.spill")


def _get_temp_root() -> Path:
    directory = Path(tempfile.gettempdir()).resolve()
    # DuckDB treats a backslash as a path separator, and truncates the path of a WAL file at a question mark.
    return Path("/tmp").resolve() if {"\\", "?"} & set(directory.as_posix()) else directory


class Sandbox:
    """The private directory of one DuckDB instance, and the limits of the connections that share it."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        finalize(self, remove_temp_path, directory)  # in case the database is never closed
        self._connected_limits: list[Limits] = []
        self._active_limits: list[Limits] = []
        self._applied_settings: tuple[int, int] | None = None

    @classmethod
    def register_connection(cls, con: duckdb.DuckDBPyConnection, limits: Limits) -> Sandbox:
        """Register `con` and return the sandbox of its DuckDB instance. The first connection confines the instance."""
        with _LOCK:
            # The function name is fully qualified, because the database may define a macro that shadows it.
            has_external_access, allowed_directories = con.execute("""
                select system.main.current_setting('enable_external_access'),
                    system.main.current_setting('allowed_directories')
            """).fetchall()[0]
            names = [path.name for path in map(Path, allowed_directories) if path.match("recduck-" + "?" * 32)]
            if not (has_external_access or names):
                raise RecduckError(
                    "this process already has the database open with enable_external_access=false;"
                    " close that connection first"
                )
            name = f"recduck-{uuid.uuid4().hex}" if has_external_access else names[0]
            sandbox = _SANDBOXES[name] = _SANDBOXES.get(name) or cls(_get_temp_root() / name)
            if has_external_access:
                confine_connection(con, sandbox.directory)
            register_temp_path(sandbox.directory)
            register_temp_path(_get_spill_directory(sandbox.directory))
            sandbox._connected_limits.append(limits)
            sandbox._apply_limits(con)
            return sandbox

    def close_connection(self, con: duckdb.DuckDBPyConnection, limits: Limits) -> None:
        """Close and unregister `con`. The last connection also removes the private directory."""
        with _LOCK:
            self._connected_limits.remove(limits)
            self._apply_limits(con)
        con.close()
        with _LOCK:
            if not self._connected_limits:
                remove_temp_path(self.directory)
                if not _get_spill_directory(self.directory).exists():  # if it exists, a plain connection still uses it
                    remove_temp_path(_get_spill_directory(self.directory))

    @contextmanager
    def activate_limits(self, con: duckdb.DuckDBPyConnection, limits: Limits) -> Iterator[None]:
        """Count `limits` as active for the duration of the block."""
        with _LOCK:
            self._active_limits.append(limits)
            self._apply_limits(con)
        try:
            yield
        finally:
            with _LOCK:
                self._active_limits.remove(limits)
                self._apply_limits(con)

    def _apply_limits(self, con: duckdb.DuckDBPyConnection) -> None:
        """Apply the largest limits among the active connections, or the oldest connection's if none is active."""
        if not (candidates := self._active_limits or self._connected_limits[:1]):
            return
        requested = max(limits.threads for limits in candidates), max(limits.duckdb_bytes for limits in candidates)
        if requested != self._applied_settings:
            self._applied_settings = None
            with suppress(duckdb.Error):  # existing tables may exceed a lower limit; the next call retries
                con.execute("set threads = {}; set memory_limit = '{}B'".format(*requested))
                self._applied_settings = requested
