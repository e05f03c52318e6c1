"""Bring the tables of an older format up to date."""

from recduck.runtime.session import Session
from recduck.store import incoming
from recduck.store.inserting import materialize_columns
from recduck.store.sql_files import parse_definitions, read_sql_file

OLD_FORMATS = ("1",)
_FORMAT_1_TABLES = ("rows", "weights", "stored_users", "stored_items")


def migrate_tables(session: Session) -> None:
    """Requires an open transaction. The rows of `incoming` stay there, so no result changes."""
    connection = session.con
    connection.execute("drop macro if exists recduck_fitted; drop macro if exists recduck_auto")
    for name in _FORMAT_1_TABLES:
        connection.execute(f"alter table recduck_{name} rename to recduck_old_{name}")
    for table in parse_definitions(read_sql_file("store/tables")):
        if table.name.startswith("recduck_"):
            connection.execute(table.sql())
    materialize_columns(session)
    connection.execute(read_sql_file("store/migrate_from_1"))
    for name in _FORMAT_1_TABLES:
        connection.execute(f"drop table recduck_old_{name}")
    with session.create_temp_table("recduck_old_incoming", "from incoming order by rowid") as old_rows:
        incoming.create_incoming_table(session)
        connection.execute(f"insert into incoming by name from {old_rows} order by rowid")
