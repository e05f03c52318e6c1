"""SQL stored in a database cannot access other files, and user-supplied SQL can access only the files that it names."""

import re
import tempfile
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from processes import (
    SAMPLE,
    assert_error,
    create_sample_database,
    hash_directory,
    query_with_duckdb,
    run_cli,
    run_successfully,
)

import recduck
from recduck import RecduckError, UsageError

SECRET = "swordfish"
READ_SECRET_SQL = "(select max(content) from read_text('{directory}/secret.csv'))"
OVERWRITE_SECRET_SQL = "with x as (copy (select 1) to ''{directory}/secret.csv'' (use_tmp_file false)) select 1"
FILE_ACCESS_SQL = {
    "read": READ_SECRET_SQL,
    "list": "(select max(file) from glob('{directory}/*'))",
    "log": "(select count(*) from enable_logging(storage = 'file', storage_path = '{directory}/secret.csv'))",
    "profile": "(select count(*) from enable_profiling(format = 'json', save_location = '{directory}/profile.json'))",
    "copy": f"(select count(*) from json_execute_serialized_sql(json_serialize_sql('{OVERWRITE_SECRET_SQL}')))",
}


@pytest.fixture(autouse=True)
def directory(tmp_path, tmp_path_factory, monkeypatch):
    """Yield a working directory with a database and two user files. Fail at teardown if a temporary file remains."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RECDUCK_DB", raising=False)
    create_sample_database(tmp_path, "recduck.duckdb")
    monkeypatch.setattr(tempfile, "tempdir", str(temp_directory := tmp_path_factory.mktemp("temporary")))
    (tmp_path / "secret.csv").write_text(SECRET)
    (tmp_path / "stock.csv").write_text("item_id,units\n42,3\n7,0\n")
    yield tmp_path
    assert hash_directory(temp_directory) == {}


def store_untrusted_sql(directory, sql):
    """Run `sql` through plain DuckDB, then restore the user's files, because creating a view executes part of it."""
    query_with_duckdb("recduck.duckdb", sql.format(directory=directory), write=True)
    (directory / "secret.csv").write_text(SECRET)
    (directory / "profile.json").unlink(missing_ok=True)


def assert_file_access_denied(directory, *commands):
    def hash_other_files():
        return {
            name: digest for name, digest in hash_directory(directory).items() if not name.startswith("recduck.duckdb")
        }

    files_before = hash_other_files()
    for command in commands:
        result = run_cli(*command)
        assert_error(result, code=result.code or 1)
        assert re.search("out of reach|locks|locked|cannot be read", result.err) and SECRET not in result.err, command
        assert hash_other_files() == files_before, command


@pytest.mark.parametrize("access_method", FILE_ACCESS_SQL)
def test_view_replacing_settings_cannot_access_files(directory, access_method):
    view = f"create view settings as from original union all select 'x', {FILE_ACCESS_SQL[access_method]}::varchar"
    store_untrusted_sql(directory, f"create table original as from settings; drop table settings; {view}")
    assert_file_access_denied(directory, ["recommend", 1], ["rate", 1, 42, 5], ["load", SAMPLE, "--replace"])


@pytest.mark.parametrize("access_method", FILE_ACCESS_SQL)
def test_user_defined_view_cannot_access_files(directory, access_method):
    store_untrusted_sql(
        directory,
        f"create view untrusted as select '1' as user_id, {FILE_ACCESS_SQL[access_method]}::varchar as item_id",
    )
    assert_file_access_denied(
        directory,
        ["sql", "from untrusted"],
        ["sql", "select untrusted.*, 'secret.csv' from untrusted, 'secret.csv'"],
        ["sql", "create table user_table as from untrusted", "--write"],
        ["recommend", 1, "--where", "item_id in (select item_id from untrusted)"],
        ["load", "recduck.duckdb", "--table", "untrusted", "--db", "new.duckdb"],
    )


def test_view_named_after_a_file_cannot_read_that_file(directory):
    view = """create view "stock.csv" as select units as user_id, item_id from read_csv('stock.csv')"""
    query_with_duckdb("untrusted.duckdb", view, write=True)
    assert_file_access_denied(directory, ["load", "untrusted.duckdb", "--db", "new.duckdb"])


def test_view_replacing_items_cannot_access_files(directory):
    store_untrusted_sql(directory, "create table original as from items; drop table items")
    store_untrusted_sql(directory, f"create view items as select * replace ({READ_SECRET_SQL} as title) from original")
    assert_file_access_denied(directory, ["recommend", 1], ["recommend", "--all", "-o", "all.csv"], ["evaluate"])


def test_macro_shadowing_a_builtin_cannot_access_files(directory):
    store_untrusted_sql(
        directory, f"create macro lower(x) as {READ_SECRET_SQL}; create macro current_setting(x) as false"
    )
    assert_file_access_denied(directory, ["search", "harbour"], ["rate", 1, 42, 5])


@pytest.mark.parametrize(
    "query",
    [
        "with x as (copy (select 1) to 'secret.csv') select 1",
        "with x as (copy (from 'stock.csv') to 'stock.csv' (use_tmp_file false)) select 1",
        "with x as (copy (select 1) to 'new.csv') select 1",
        "with x as (copy (select 1) to 'recduck.duckdb' (format csv, use_tmp_file false)) select 1",
        "explain analyze with x as (copy (select 1) to 'secret.csv') select 1",
        "from enable_logging(storage = 'file', storage_path = 'secret.csv')",
        "from enable_profiling(format = 'json', save_location = 'recduck.duckdb')",
        f"from {FILE_ACCESS_SQL['copy'].format(directory='.')}",
    ],
)
def test_read_only_sql_cannot_write_files(directory, query):
    files_before = hash_directory(directory)
    assert_error(run_cli("sql", query, "--format", "table"))
    with recduck.connect("recduck.duckdb") as db:
        with pytest.raises(RecduckError):
            db.sql(query)
        assert db.sql("select 1") == [(1,)]
    assert hash_directory(directory) == files_before


def test_sql_reads_files_named_in_the_query(directory):
    (directory / "parts/day=1").mkdir(parents=True)
    create_sample_database(directory, "shop.duckdb")
    duckdb.sql("select 5 as n").write_parquet("parts/day=1/it's.parquet")
    with recduck.connect("recduck.duckdb", read_only=True) as db:
        for query, params, expected_row in [
            ("select 'stock.csv', sum(stock.units) from 'stock.csv'", (), ("stock.csv", 3)),
            ('select count(*) from "stock.csv" as a, stock.csv as b', (), (4,)),
            ("select count(*) from read_csv(['stock.csv', './stock.csv'])", (), (4,)),
            ("select 'stock.csv', count(*) from read_csv(?)", ["stock.csv"], ("stock.csv", 2)),
            ("select count(*) from read_csv($file)", {"file": directory / "stock.csv"}, (2,)),
            ("select n, day from 'parts/**/*.parquet'", (), (5, 1)),
            ("select count(*) from read_duckdb('shop.duckdb', table_name = 'items')", (), (160,)),
            ("select n from 'parts/day=1/it''s.parquet'", (), (5,)),
        ]:
            assert db.sql(query, params) == [expected_row]
        in_stock = "item_id::int in (select item_id from 'stock.csv' where units > 0)"
        assert [expected_row.item_id for expected_row in db.recommend(1, where=in_stock)] == ["42"]
        (directory / "stock.csv").write_text("item_id,units\n42,0\n")
        assert db.recommend(1, where=in_stock) == []
        assert not any(hash_directory(Path(tempfile.gettempdir())).values())
    assert_error(run_cli("sql", "from 'gone.csv'"), "no file matches 'gone.csv'")
    stocked_ratings_sql = "from ratings where item_id::int in (select item_id from 'stock.csv')"
    run_successfully("load", "shop.duckdb", "--query", stocked_ratings_sql, "--db", "new.duckdb")
    assert query_with_duckdb("new.duckdb", "select distinct item_id from ratings") == [("42",)]


def test_sql_write_imports_and_exports_named_files(directory):
    run_successfully("sql", "create table stock as from 'stock.csv'; copy stock from 'stock.csv'", "--write")
    run_successfully("sql", "copy (select sum(units) as n from stock) to 'secret.csv'", "--write")
    assert (directory / "secret.csv").read_text() == "n\n6\n"
    files_before = hash_directory(directory)
    assert_error(run_cli("sql", "copy stock to 'secret.csv'; select error('stop')", "--write"), "stop")
    assert_error(run_cli("sql", "create view live as from 'stock.csv'", "--write"), "create table")
    assert_error(run_cli("sql", "attach 'other.duckdb'", "--write"), "attach")
    assert_error(run_cli("sql", "from sqlite_scan('missing.db', 'ratings')", "--write"), "extension")
    assert hash_directory(directory) == files_before


def test_sort_larger_than_memory_limit_spills_to_disk(directory):
    sorted_rows = "select row_number() over (order by md5(range::text)) as row_index from range(2000000)"
    query = f"select count(*) as n from ({sorted_rows})"
    assert run_successfully("sql", f"{query} where row_index % 2 = 0", "--memory-limit", "200MB").column("n") == [
        "1000000"
    ]


@pytest.mark.parametrize("plain_first", [False, True])
def test_plain_duckdb_connection_can_share_the_database(directory, plain_first):
    first = duckdb.connect("recduck.duckdb") if plain_first else None
    with recduck.connect("recduck.duckdb") as db, first or duckdb.connect("recduck.duckdb") as con:
        con.execute("insert into incoming (user_id, item_id, rating) values ('new', '42', 5)")
        assert len(db.recommend("new")) == 10
        assert db.load(con.sql("select 'newer' as user_id, '42' as item_id, 4 as rating"), append=True).users == 302


def test_each_connection_keeps_its_own_limits():
    def read_limits(db):
        return db.sql("select current_setting('memory_limit'), current_setting('threads')")

    with recduck.connect("recduck.duckdb", threads=2) as first:
        first_limits = read_limits(first)
        with recduck.connect("recduck.duckdb", threads=1, memory_limit="200MB") as second:
            assert read_limits(first) == first_limits
            assert read_limits(second) == [("63.5 MiB", 1)]
            with recduck.connect("recduck.duckdb", memory_limit="8GB"):
                assert read_limits(first) == first_limits
        assert read_limits(first) == first_limits


def test_sql_accepts_positional_and_named_parameters():
    with recduck.connect() as db:
        assert db.sql("select $a, $b", {"b": pd.Series([2]).iloc[0], "a": 5}) == [(5, 2)]
        assert db.sql("select ?, ?", pd.Series([1, 2]).to_numpy()) == db.sql("select $1, $2", (1, 2)) == [(1, 2)]
        assert db.sql("select 1", None) == db.sql("select 1", {}) == [(1,)]
        db.sql("select $a as a", {"a": 5}, output="out.csv")
        assert db.sql("from 'out.csv'") == [(5,)]
        for invalid_params in ("ab", {"a", "b"}, 5, pd.DataFrame({"a": [1], "b": [2]})):
            with pytest.raises(UsageError, match="params must be a list"):
                db.sql("select ?, ?", invalid_params)


@pytest.mark.parametrize("create_frame", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table])
def test_sql_reads_data_frames(create_frame):
    stock = create_frame({"item_id": ["42", "7"], "units": [3, 0]})
    query = "select item_id from items join stock using (item_id) where units > $min_units"
    with recduck.connect("recduck.duckdb") as db:
        assert db.sql(query, {"min_units": 0}, tables={"stock": stock}) == [("42",)]
        assert db.sql(query, {"min_units": 0, "stock": stock}) == [("42",)]
        db.sql("insert into blocked_items select item_id from stock where units = 0", {"stock": stock}, write=True)
        assert db.sql("from blocked_items") == [("7",)]
        assert db.sql("select count(*) from stock as a, stock as b", {"stock": stock}) == [(4,)]
        with pytest.raises(RecduckError, match="stop"):
            db.sql("select error('stop') from stock", {"stock": stock}, write=True)
        with pytest.raises(RecduckError, match="stock does not exist"):
            db.sql("from stock")
        with pytest.raises(UsageError, match="'items' is reserved"):
            db.sql("select 1", tables={"items": stock})


def test_sql_does_not_round_a_pandas_object_column():
    frame = pd.DataFrame({"n": pd.Series([1, 4.5] + [1] * 5000, dtype=object)})
    with recduck.connect() as db:
        assert db.sql("select max(n) from frame", tables={"frame": frame}) == [(4.5,)]
