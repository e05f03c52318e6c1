from functools import cache

import pytest

import recduck
from recduck.errors import RecduckError
from recduck.loading.columns.aliases import EVENTS_SCHEMA
from recduck.loading.context import LoadContext
from recduck.loading.events.read import read_events
from recduck.loading.formats.sources import SourceReader
from recduck.loading.options import read_options

CLEAN = "user_id,item_id,rating,timestamp\n7,014,4.5,1700000000\n7,025,2,1700086400\n8,014,5,1700172800\n"
CLEAN_ROWS = [
    ("7", "014", 4.5, None, "2023-11-14 22:13:20"),
    ("7", "025", 2.0, None, "2023-11-15 22:13:20"),
    ("8", "014", 5.0, None, "2023-11-16 22:13:20"),
]
EVENT_ROWS_QUERY = "select user_id, item_id, rating, amount, rated_at::varchar as at from {} order by event_id"


class LoadFixture:
    """An empty database, and a directory for the files that a test loads into it."""

    def __init__(self, db, directory):
        self.db = db
        self.directory = directory

    def write_file(self, content, name="ratings.csv"):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def load(self, content, **options):
        """Load text, bytes or any other source, replacing the stored data unless `append` is given."""
        source = self.write_file(content) if isinstance(content, str | bytes) else content
        return self.db.load(source, replace=not options.get("append"), **options)

    def read_events(self, content, **options):
        """Return the events that a load would store. This is faster than storing them."""
        source, options = (
            self.write_file(content) if isinstance(content, str | bytes) else content,
            read_options(options),
        )
        with self.db._connection.lock_session() as session, LoadContext(session, options) as context:
            events = read_events(
                context, SourceReader(context, EVENTS_SCHEMA, options).open_tables(source), options, options.scale
            )
            return session.fetch_rows(EVENT_ROWS_QUERY.format(events.view))

    def load_items(self, content, **options):
        return self.db.load(items=self.write_file(content, "items.csv"), **options)

    def get_load_error(self, content=None, **options):
        """Assert that the load fails with a one-line `RecduckError`, and return its message."""
        with pytest.raises(RecduckError) as error_info:
            self.load(content, **options)
        assert "\n" not in str(error_info.value)
        return error_info.value.message

    def fetch_rows(self, query):
        return [tuple(row) for row in self.db.sql(query)]

    def fetch_column(self, query):
        return [row[0] for row in self.db.sql(query)]

    def fetch_events(self):
        return self.fetch_rows(EVENT_ROWS_QUERY.format("events"))

    def fetch_genres(self):
        return self.fetch_rows("select item_id, genre, weight from item_genres order by all")


@cache
def _get_shared_database():
    return recduck.connect()


def create_loader(tmp_path):
    if (db := _get_shared_database()).sql("from settings where key = 'sources'"):  # every load writes this setting
        _reset_database(db)
    return LoadFixture(db, tmp_path)


def _reset_database(db):
    """Delete all data, which is much faster than creating a new database."""
    with db._connection.begin_transaction() as session:
        for (table,) in session.fetch_rows("select table_name from duckdb_tables() where table_name <> 'settings'"):
            session.fetch_rows(f"delete from {table}")
        session.fetch_rows("delete from settings where key not in ('format_version', 'definitions', 'objects')")
        for name, *_ in session.fetch_rows("describe items")[2:]:
            session.fetch_rows(f'alter table items drop column "{name}"')
