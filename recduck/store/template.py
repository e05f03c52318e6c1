"""Start a database from a copy of a blank one. DuckDB binds each view and macro that it creates, but not one that it
copies, so this is many times quicker. The blank file is kept beside Python's own compiled files, where it can be."""

import os
import tempfile
import uuid
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import duckdb

from recduck.runtime.quoting import quote_literal
from recduck.runtime.session import Session

OLDEST_READER = "v1.4.0"
_FOLDER = Path(__file__).with_name("__pycache__")


def copy_into(session: Session, checksum: str, build: Callable[[Session], None]) -> None:
    """`build` fills an empty database, and `checksum` stands for all that it would put there."""
    kept, name = _FOLDER / f"blank-{checksum}-{duckdb.__version__}.duckdb", f"recduck_{uuid.uuid4().hex}"
    with tempfile.TemporaryDirectory(dir=session.temp_directory) as folder:
        blank = Path(folder, "blank.duckdb")
        try:
            blank.write_bytes(kept.read_bytes())
        except OSError:
            _write(blank, session, build)
            with suppress(OSError):
                _keep(blank, kept)
        session.con.execute(f"attach {quote_literal(blank)} as {name} (read_only)")
        try:
            session.con.execute(f"copy from database {name} to {session.catalog_name}")
        finally:
            with suppress(duckdb.Error):
                session.con.execute(f"detach {name}")


def _write(path: Path, like: Session, build: Callable[[Session], None]) -> None:
    con = duckdb.connect()
    con.execute(
        f"attach {quote_literal(path)} as blank (storage_version '{OLDEST_READER}', block_size 16384); use blank"
    )
    with closing(Session(con, None, like.limits)) as session:
        with session.begin_transaction():
            build(session)
        con.execute("checkpoint blank")


def _keep(blank: Path, kept: Path) -> None:
    """Others see all of it or nothing."""
    kept.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=kept.parent) as beside:
        with (whole := Path(beside, kept.name)).open("wb") as file:
            file.write(blank.read_bytes())
            file.flush()
            os.fsync(file.fileno())
        whole.replace(kept)
