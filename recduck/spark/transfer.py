"""Transfer a database without its users between the file, the driver and the tasks, as Arrow tables."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import duckdb
import pyarrow as pa

from recduck.errors import UsageError
from recduck.loading.context import LoadContext, StagedTables
from recduck.loading.options import LoadOptions
from recduck.models.macros import build_schema
from recduck.runtime.limits import Limits
from recduck.runtime.session import Session, ignore_progress
from recduck.store import incoming
from recduck.store.connection import ConnectionManager, translate_errors
from recduck.store.files import LOCK_WAIT_SECONDS, open_or_create
from recduck.store.settings import read_raw_settings, write_settings
from recduck.store.write import store_partition

CATALOG_TABLES = ("items", "item_genres", "recduck_tags")
MODEL_TABLES = ("recduck_kinds", "recduck_item_codes", "recduck_weights", "recduck_priors")
ALL_TABLES = (*CATALOG_TABLES, "blocked_items", *MODEL_TABLES)
_FILE_SPECIFIC_SETTINGS = ("format_version", "definitions", "objects", "inbox_mark")


class DatabaseContents(NamedTuple):
    tables: Mapping[str, pa.Table]
    settings: Mapping[str, str]

    @classmethod
    def read_from(cls, session: Session, tables: tuple[str, ...] = ALL_TABLES) -> DatabaseContents:
        return cls(
            {name: fetch_arrow_table(session, f"from {name}") for name in tables}, _read_portable_settings(session)
        )

    def write_to(self, session: Session) -> None:
        """Replace the same tables, and all settings, in `session`. Requires an open transaction."""
        with LoadContext(session, LoadOptions()) as context:
            staged = StagedTables(context)
            for name, table in self.tables.items():
                with session.register_table("recduck_received_table", table) as view:
                    staged.stage_table(name, f"from {view}")
            staged.write_tables()
        write_settings(session, **(dict.fromkeys(_read_portable_settings(session)) | dict(self.settings)))
        incoming.write_kinds(session, incoming.read_kinds(session))
        incoming.create_incoming_table(session)


def _read_portable_settings(session: Session) -> dict[str, str]:
    return {key: value for key, value in read_raw_settings(session).items() if key not in _FILE_SPECIFIC_SETTINGS}


def fetch_arrow_table(session: Session, query: str) -> pa.Table:
    return session.con.sql(query).to_arrow_table()


def resolve_local_path(path: object) -> Path:
    """Return `path` as an absolute path. Raise `UsageError` for a URL or `:memory:`."""
    if "://" in str(path) or str(path) == ":memory:":
        raise UsageError(f"path must be a file on the driver, not {path}; copy the file from or to there")
    return Path(str(path)).expanduser().absolute()


@contextmanager
def open_database(limits: Limits, path: Path | None = None, read_only: bool = False) -> Iterator[ConnectionManager]:
    """Open or create the recduck database at `path`, or in memory if `path` is None."""
    with translate_errors(path):
        session = open_or_create(build_schema(), path, read_only, False, LOCK_WAIT_SECONDS, limits, ignore_progress)
    with closing(ConnectionManager(build_schema(), path, read_only).attach_session(session)) as connection:
        yield connection


@contextmanager
def open_bare_session(limits: Limits) -> Iterator[Session]:
    """Open an in-memory session without recduck's schema, which takes longer to create than a small task runs."""
    with translate_errors(None), closing(Session(duckdb.connect(), None, limits)) as session:
        yield session


def store_event_partition(connection: ConnectionManager, contents: DatabaseContents, events: pa.Table) -> None:
    """Write `contents` and one partition's `events` to a new database."""
    with (
        connection.begin_transaction() as session,
        session.register_table("recduck_partition_events", events) as staged,
    ):
        contents.write_to(session)
        store_partition(session, staged)
