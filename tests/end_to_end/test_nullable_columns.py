"""The store has no column until an event gives it a value."""

import os
import subprocess

import pytest
from processes import query_with_duckdb, start_python, wait_for_exit

import recduck
from recduck.errors import RecduckError
from recduck.store import statistics

FIRST = [{"user": user, "item": item, "time": "2024-01-01"} for user in "ab" for item in "xy"]
LATER = [
    {"user": "a", "item": "x", "time": "2024-02-01", "quantity": 2, "event": "purchase", "order": "7"},
    {"user": "c", "item": "x", "time": "2024-02-02", "quantity": 1, "event": "purchase", "order": "8"},
]
EVENTS = "select user_id, item_id, amount, kind, order_id from events order by event_id"
BEFORE = [(user, item, None, None, None) for user in "ab" for item in "xy"]
AFTER = [*BEFORE, ("a", "x", 2.0, "purchase", "7"), ("c", "x", 1.0, "purchase", "8")]
WRITE_AND_DIE = f"""
import os, sys, recduck
db, later = recduck.connect(sys.argv[1]), {LATER}
exec(sys.argv[2])
os._exit(0)
"""
READ = f"import duckdb, sys; print(duckdb.connect(sys.argv[1], read_only=True).execute({EVENTS!r}).fetchall())"


@pytest.fixture
def path(tmp_path):
    with recduck.connect(tmp_path / "shop.duckdb") as db:
        db.load(FIRST)
    return tmp_path / "shop.duckdb"


@pytest.mark.parametrize(
    ("writes", "expected"),
    [
        ("db.load(later, append=True)", AFTER),
        ("db.load(later, replace=True)", AFTER[4:]),
        ("db.rate('b', 'x'); db.load(later, append=True)", [*BEFORE, ("b", "x", None, None, None), *AFTER[4:]]),
    ],
)
def test_new_columns_outlast_a_process_that_never_closed_the_file(path, writes, expected):
    with start_python("-c", WRITE_AND_DIE, path, writes) as child:
        assert wait_for_exit(child).code == 0
    assert path.with_name(f"{path.name}.wal").stat().st_size
    assert query_with_duckdb(path, EVENTS) == expected
    if oldest := os.environ.get("RECDUCK_OLD_PYTHON"):
        assert subprocess.check_output([oldest, "-c", READ, path], text=True) == f"{expected}\n"
    with recduck.connect(path) as db:
        assert list(db.sql(EVENTS)) == expected
    pair = "select amount, rated_at::date::varchar from ratings where user_id = 'a' and item_id = 'x'"
    assert query_with_duckdb(path, pair) == [(2, "2024-02-01")]


def test_adjusted_counts_outlast_such_a_process_too(tmp_path):
    """With enough stored rows, an append updates the counts in place, before and after it adds its columns."""
    with recduck.connect(path := tmp_path / "shop.duckdb") as db:
        db.load(FIRST + [{"user": f"u{at}", "item": "y", "time": "2024-01-02"} for at in range(40)])
    with start_python("-c", WRITE_AND_DIE, path, "db.load(later, append=True)") as child:
        assert wait_for_exit(child).code == 0
    counts = "select item_id, users, likes from recduck_item_codes order by 1"
    expected = [("x", 3, 3), ("y", 42, 42)]
    if oldest := os.environ.get("RECDUCK_OLD_PYTHON"):
        read = READ.replace(EVENTS, counts)
        assert subprocess.check_output([oldest, "-c", read, path], text=True) == f"{expected}\n"
    assert query_with_duckdb(path, counts) == expected


def test_a_load_that_fails_after_adding_columns_changes_nothing(path, monkeypatch):
    def fail(session):
        with session.create_aggregate_table("recduck_failing", "select error('no room')"):
            pass

    with recduck.connect(path) as db:
        threshold = db.sql("select current_setting('perfect_ht_threshold')")[0]
        with monkeypatch.context() as patch, pytest.raises(RecduckError, match="no room"):
            patch.setattr(statistics, "recompute_statistics", fail)
            db.load(LATER, append=True)
        assert list(db.sql(EVENTS)) == BEFORE
        assert db.sql("select current_setting('perfect_ht_threshold')")[0] == threshold
        db.load(LATER, append=True)
    assert query_with_duckdb(path, EVENTS) == AFTER


def test_another_handle_reads_the_new_columns(path):
    with recduck.connect(path) as db, recduck.connect(path) as other:
        assert list(other.sql(EVENTS)) == BEFORE
        db.load(LATER, append=True)
        assert list(other.sql(EVENTS)) == AFTER


def test_an_append_after_waiting_rows_adds_no_column_that_it_leaves_empty(path):
    with recduck.connect(path) as db:
        db.rate("b", "x")
        db.load([{"user": "c", "item": "x", "time": "2024-02-01"}], append=True)
    unstored = query_with_duckdb(path, "select name from pragma_table_info('recduck_rows') where dflt_value not null")
    assert {("rating",), ("amount",), ("kind",), ("order_id",)} <= set(unstored)
