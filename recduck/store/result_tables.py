"""Tables of results that recduck writes on request. A comment marks them, so that no other table is ever replaced."""

from collections.abc import Sequence

from recduck.errors import RecduckError, UsageError
from recduck.runtime.quoting import quote_identifier, quote_literal
from recduck.runtime.session import Session
from recduck.store.schema import get_reserved_names

REJECTED_EVENTS_TABLE = "recduck_refused"  # events from the inbox that the store could not take
_MARK = "Made by recduck."
_HERE = "database_name = current_database() and schema_name = 'main'"


def check_table_name(session: Session, name: str) -> None:
    if not name.strip() or name.lower() in get_reserved_names() or name.lower().startswith("recduck_"):
        raise UsageError(f"'{name}' is a name that recduck needs; give --into another")
    found = session.fetch_rows(
        f"""select comment from duckdb_tables() where {_HERE} and lower(table_name) = lower($1)
        union all select null from duckdb_views() where {_HERE} and lower(view_name) = lower($1)""",
        name,
    )
    if found and not (found[0][0] or "").startswith(_MARK):
        raise RecduckError(f"the database has its own table '{name}'; give --into another name, or drop that table")


def write_table(session: Session, name: str, meaning: str, query: str, params: Sequence[object] = ()) -> int:
    with session.begin_transaction():
        check_table_name(session, name)
        rows = session.fetch_value(f"create or replace table {quote_identifier(name)} as {query}", *params)
        _mark(session, name, meaning)
    return int(rows)


def ensure_table(session: Session, name: str, meaning: str, query: str) -> None:
    session.con.execute(f"create table if not exists {quote_identifier(name)} as {query}")
    _mark(session, name, meaning)


def _mark(session: Session, name: str, meaning: str) -> None:
    session.con.execute(f"comment on table {quote_identifier(name)} is {quote_literal(f'{_MARK} {meaning}')}")


def list_tables_with_column(session: Session, column: str) -> list[str]:
    rows = session.fetch_rows(
        f"""select table_name from duckdb_tables() where {_HERE} and starts_with(comment, ?)
        and table_oid in (select table_oid from duckdb_columns() where column_name = ?)""",
        _MARK,
        column,
    )
    return [name for (name,) in rows]
