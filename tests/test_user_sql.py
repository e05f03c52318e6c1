"""`sql` is read-only by default, and atomic with `--write`."""

import pytest
from processes import assert_error, create_sample_database, hash_directory, query_with_duckdb, run_cli, run_successfully

import recduck


@pytest.fixture
def path(tmp_path, monkeypatch):
    """The default database of a new working directory, with the sample loaded."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RECDUCK_DB", raising=False)
    return create_sample_database(tmp_path, "recduck.duckdb")


@pytest.mark.parametrize(
    "query",
    [
        "delete from recduck_rows",
        "create table user_table as select 1",
        "create temp table user_table as select 1",
        "drop view ratings",
        "copy ratings to 'out.csv'",
        "export database 'out'",
        "attach 'other.duckdb'",
        "install './no_such.duckdb_extension'",
        "set autoinstall_known_extensions = true",
        "select 1; delete from recduck_rows; select 1",
        "commit; delete from recduck_rows",
        "explain analyze insert into blocked_items values ('42')",
        "explain analyze copy ratings to 'out.csv'",
        "explain (analyze) copy ratings to 'out.csv'",
        "copy (pivot item_genres on genre) to 'out.csv'",
        "create table user_table as pivot item_genres on genre",
    ],
)
def test_sql_rejects_writes_by_default(path, query):
    files_before = hash_directory(path.parent)
    assert_error(run_cli("sql", query), "read-only")
    with recduck.connect(path) as db, pytest.raises(recduck.RecduckError, match="read-only"):
        db.sql(query)
    assert hash_directory(path.parent) == files_before


@pytest.mark.parametrize("output_format", ["csv", "table"])
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("pivot item_genres on genre using count(*) group by weight", "Comedy"),
        ("describe ratings", "rated_at"),
        ("summarize ratings", "6685"),
        ("show tables", "blocked_items"),
        ("explain from items", "items"),
        ("select 'first'; select 'second'; -- the end", "second"),
        ("select 1 as n, 22 as n", "22"),
        ("select timestamptz '2024-03-31 12:00:00+00' as event_time", "2024-03-31"),
        ("select [1, 2] as l, {'a': 'deep'} as s, map {'k': 1} as m, interval 1 day as i, null as z", "deep"),
    ],
)
def test_sql_accepts_read_only_statements(path, query, expected, output_format):
    assert expected in run_successfully("sql", query, "--format", output_format).out


def test_sql_write_is_atomic(path):
    assert_error(run_cli("sql", "insert into blocked_items values ('3'); select error('stop')", "--write"), "stop")
    run_successfully("sql", "insert into blocked_items values ('42')", "--write")
    run_successfully("sql", "create table user_table as select 7", "--write")
    assert query_with_duckdb(path, "from blocked_items, user_table") == [("42", 7)]
    assert "42" not in run_successfully("recommend", 1).column("item_id")


def test_sql_write_rejects_explicit_commit(path):
    assert_error(
        run_cli("sql", "insert into blocked_items values ('3'); commit; select error('stop')", "--write"), code=2
    )
    assert query_with_duckdb(path, "from blocked_items") == []
