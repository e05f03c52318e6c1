"""A file that release 0.1.0 wrote gives that release's answers, before its migration and after."""

import json
import lzma
import signal
from pathlib import Path

import pytest
from helpers import approx_rows
from processes import query_with_duckdb, start_python, wait_for_exit

import recduck

FILES = Path(__file__).parents[1] / "files"
ANSWERS = json.loads((FILES / "format-1.json").read_text())
# Dies as the migration writes the new views, by when the old tables are gone.
KILLED = """
import os, signal, sys
import recduck
from recduck.store.schema import Schema
Schema._define = lambda *arguments: os.kill(os.getpid(), signal.SIGKILL)
recduck.connect(sys.argv[1]).rate("u1", "3", 5)
"""


@pytest.fixture
def old(tmp_path):
    (path := tmp_path / "old.duckdb").write_bytes(lzma.decompress((FILES / "format-1.duckdb.xz").read_bytes()))
    return path


def version(path):
    return query_with_duckdb(path, "select value from settings where key = 'format_version'")[0][0]


def check_answers(db, calls=ANSWERS):
    for call in calls:
        assert [tuple(row) for row in json.loads(json.dumps(eval(call), default=str))] == approx_rows(
            ANSWERS[call], 1e-6
        ), call


def test_a_reader_gets_the_same_answers_and_changes_nothing(old):
    before = old.read_bytes()
    with recduck.connect(old, read_only=True) as db:
        check_answers(db)
    assert old.read_bytes() == before


def test_the_first_write_migrates_it_whole(old):
    with recduck.connect(old) as db, recduck.connect(old) as other:
        check_answers(other, list(ANSWERS)[:3])
        assert db.info()[0].format_version == 1
        db.sql("create table later as select 1", write=True)
        assert db.info()[0].format_version == 2
        check_answers(db)
        check_answers(other, list(ANSWERS)[:3])
    expected = approx_rows(ANSWERS["db.sql('from recommend(?)', ['u2'])"])
    assert query_with_duckdb(old, "from recommend('u2')") == expected
    assert query_with_duckdb(old, "from duckdb_tables() where contains(table_name, 'old')") == []


def test_a_migrated_file_takes_every_kind_of_write(old):
    with recduck.connect(old) as db:
        db.rate("u1", "24", event="view")
        db.load([{"user": "u20", "item": "3", "rating": 5}], append=True)
        db.fit("ease")
        db.forget("u2")
        assert db.info()[0].model == "ease:l2=3,half_life=9"
        assert db.sql("select kind from events where user_id = 'u1' and kind is not null") == [("view",)]
        assert db.sql("from picks where user_id = 'u2'") == []
        assert len(db.recommend("u20", 3)) == 3


def test_a_kill_during_the_migration_leaves_format_1(old):
    with start_python("-c", KILLED, old) as child:
        assert wait_for_exit(child).code == -signal.SIGKILL
    assert version(old) == "1"
    with recduck.connect(old) as db:
        db.sql("create table later as select 1", write=True)
        check_answers(db, [call for call in ANSWERS if "order by all" in call or "recommend('" in call])
    assert version(old) == "2"
