"""The database file: its comments, its versions, and what it does with tables that are not ours."""

import pytest
from processes import (
    SAMPLE,
    assert_error,
    hash_directory,
    list_read_commands,
    query_with_duckdb,
    round_rows,
    run_cli,
    run_successfully,
)

import recduck

DATA = "select (select list(e order by event_id) from events as e), (select list(i order by item_id) from items as i)"


def make_older(path):
    """As an earlier release might have left it: one macro and one view differ, and one is missing."""
    query_with_duckdb(
        path,
        """
        create or replace macro recommend(for_user, n := 10) as table select 'old' as item_id;
        create or replace view recduck_pairs as select 'old' as user_id;
        drop view iif_weights;
        update settings set value = 'older' where key = 'definitions'
        """,
        write=True,
    )


def uncommented(path):
    return query_with_duckdb(
        path,
        """
        with objects as (
            select table_name as name, comment, true as has_rows from duckdb_tables()
            union all select view_name, comment, true from duckdb_views() where not internal
            union all select function_name, comment, function_type = 'table_macro' from duckdb_functions()
                where not internal
        )
        select name from objects
        where comment is null or (has_rows and not starts_with(name, 'recduck_') and comment not like '%One row is %')
        """,
    )


def test_every_table_view_and_macro_has_a_comment(path):
    assert uncommented(path) == []
    run_successfully("fit", "--model", "item-cf", "--db", path)
    run_successfully("recommend", "--all", "--into", "lists", "--db", path)
    assert uncommented(path) == []
    run_successfully("load", SAMPLE, "--replace", "--scale", 0, 10, "--db", path)
    assert uncommented(path) == []


def test_the_file_records_its_format(path):
    assert query_with_duckdb(path, "select value from settings where key = 'format_version'") == [("2",)]
    assert run_successfully("info", "--db", path).column("format_version") == ["2"]


@pytest.mark.parametrize("model", [None, "item-cf:k=5"])
def test_a_writer_brings_older_views_up_to_date(path, model):
    with recduck.connect(path) as db:
        if model:
            db.fit(model)
        db.rate(1, 42, 5)
    data, answer = query_with_duckdb(path, DATA), round_rows(query_with_duckdb(path, "from recommend(1)"))
    make_older(path)
    recduck.connect(path).close()
    assert query_with_duckdb(path, DATA) == data
    assert round_rows(query_with_duckdb(path, "from recommend(1)")) == answer
    assert query_with_duckdb(path, "select count(*) from iif_weights") == [(152,)]
    assert uncommented(path) == []


@pytest.mark.parametrize(
    "command",
    [
        *list_read_commands(),
        ["sql", "select item_id from recommend(1)"],
        ["sql", "select count(*) from iif_weights"],
        ["evaluate", "--task", "predict", "--model", "baseline"],
        ["load", str(SAMPLE), "--dry-run"],
    ],
    ids=lambda command: " ".join(command)[:30],
)
def test_older_views_are_read_without_changing_the_file(path, command):
    expected = run_successfully(*command, "--db", path).out
    make_older(path)
    before = hash_directory(path.parent)
    assert without_fractions(run_successfully(*command, "--db", path).out) == without_fractions(expected)
    assert hash_directory(path.parent) == before


def without_fractions(text):
    return [[field for field in line.split(",") if "." not in field] for line in text.splitlines()]


def test_a_reader_of_older_views_serves_the_fitted_model(path):
    with recduck.connect(path) as db:
        db.fit("rp3beta")
        expected = round_rows(db.recommend(1))
    make_older(path)
    with recduck.connect(path, read_only=True) as db:
        assert round_rows(db.recommend(1)) == round_rows(db.sql("from recommend(1)")) == expected


@pytest.mark.parametrize("command", [["recommend", 1], ["rate", 1, 42, 5], ["load", SAMPLE, "--replace"]])
def test_a_newer_format_is_refused(path, command):
    query_with_duckdb(path, "update settings set value = '99' where key = 'format_version'", write=True)
    before = hash_directory(path.parent)
    assert_error(run_cli(*command, "--db", path), "format 99", "upgrade")
    assert hash_directory(path.parent) == before


def test_users_own_objects_outlast_every_change(path):
    query_with_duckdb(
        path,
        """
        create table stock as select '2' as user_id, '42' as item_id;
        create view stocked as select count(*) from ratings semi join stock using (item_id);
        create macro twice(x) as 2 * x;
        create schema mine; create table mine.ratings as select 7 as n
        """,
        write=True,
    )
    stocked = query_with_duckdb(path, "from stocked")
    make_older(path)
    for command in (["forget", 2], ["fit", "--model", "item-cf"], ["load", SAMPLE, "--replace"]):
        run_successfully(*command, "--db", path)
    assert query_with_duckdb(path, "select *, twice(n) from stock, mine.ratings") == [("2", "42", 7, 14)]
    assert query_with_duckdb(path, "from stocked") == stocked


@pytest.mark.parametrize(
    ("name", "definition"),
    [
        ("ratings", "create table ratings as select 7"),
        ("items", "create table Items as select 7"),
        ("incoming", "create table incoming as select 7"),
        ("settings", "create table settings as select 7"),
        ("likes", "create view likes as select 7"),
        ("recommend", "create table mine as select 7; create macro recommend(x) as table select 7"),
    ],
)
def test_adopting_a_file_never_overwrites_a_clashing_name(tmp_path, name, definition):
    query_with_duckdb(theirs := tmp_path / "theirs.duckdb", definition, write=True)
    before = hash_directory(tmp_path)
    assert_error(run_cli("load", SAMPLE, "--adopt", "--db", theirs), f"'{name}'", "rename")
    assert hash_directory(tmp_path) == before


def test_adopting_a_file_keeps_its_tables(tmp_path):
    query_with_duckdb(theirs := tmp_path / "theirs.duckdb", "create table stock as select 7", write=True)
    run_successfully("load", SAMPLE, "--adopt", "--db", theirs)
    assert len(run_successfully("recommend", 1, "--db", theirs).rows) == 10
    assert query_with_duckdb(theirs, "from stock") == [(7,)]


def test_a_failed_load_adopts_nothing(tmp_path):
    query_with_duckdb(theirs := tmp_path / "theirs.duckdb", "create table stock as select 7", write=True)
    assert_error(run_cli("load", tmp_path / "missing.csv", "--adopt", "--db", theirs), "missing.csv")
    assert query_with_duckdb(theirs, "show tables") == [("stock",)]


def test_an_update_never_overwrites_a_table_that_took_one_of_our_names(path):
    make_older(path)
    query_with_duckdb(path, "create table iif_weights as select 7", write=True)
    run_successfully("rate", 1, 42, 5, "--db", path)
    assert len(run_successfully("recommend", 1, "--db", path).rows) == 10
    assert query_with_duckdb(path, "from iif_weights") == [(7,)]


def test_into_replaces_only_tables_that_it_made(path):
    query_with_duckdb(path, "create table stock as select 7; create view shelf as select 8", write=True)
    for name, code in (("stock", 1), ("STOCK", 1), ("shelf", 1), ("ratings", 2), ("Items", 2), ("recduck_rows", 2)):
        assert_error(run_cli("recommend", "--all", "--into", name, "--db", path), name, code=code)
    for n in (3, 2):
        run_successfully("recommend", "--all", "-n", n, "--into", "lists", "--db", path)
    assert query_with_duckdb(path, "select *, (select count(*) from lists) from stock, shelf") == [(7, 8, 600)]


def test_a_write_puts_back_a_dropped_macro(tmp_path):
    path = tmp_path / "dropped.duckdb"
    with recduck.connect(path) as db:
        db.load([{"user": "ann", "item": "tea"}, {"user": "bo", "item": "pot"}])
        db.sql("drop macro table recommend", write=True)
    with recduck.connect(path) as db:
        assert [row.item_id for row in db.sql("from recommend('ann')")] == ["pot"]
