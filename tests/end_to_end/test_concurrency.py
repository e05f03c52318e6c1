"""Several processes on one file, and several threads on one Database."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from unittest.mock import DEFAULT, Mock

import duckdb
import pytest
from processes import (
    TIMEOUT_SECONDS,
    hash_directory,
    query_with_duckdb,
    round_rows,
    start_cli,
    start_python,
    wait_for_exit,
)

import recduck
from recduck import RecduckError

# Runs each command of its arguments once every process is ready.
WORKER = """
import shlex, sys
from recduck.commands.main import run_command
print("ready", flush=True)
input()
for line in sys.argv[2:]:
    assert run_command([*shlex.split(line), "--db", sys.argv[1]]) == 0
"""
HOLDER = """
import duckdb, sys
con = duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "reader")
print("held", flush=True)
sys.stdin.read()
"""


def together(path, jobs):
    with ExitStack() as stack:
        children = [stack.enter_context(start_python("-c", WORKER, path, *lines)) for lines in jobs]
        for child in children:
            assert child.stdout.readline() == "ready\n"
        for child in children:
            print(file=child.stdin, flush=True)
        endings = [wait_for_exit(child) for child in children]
    for ended in endings:
        assert ended.code == 0, ended.err
    return endings


def acknowledged(endings):
    return sorted(line.split()[2].rstrip(",") for ended in endings for line in ended.out.splitlines())


@contextmanager
def held(path, role):
    with start_python("-c", HOLDER, path, role) as child:
        assert child.stdout.readline() == "held\n"
        yield child


def test_readers_and_two_writers_all_get_their_turn(path):
    writers = [[f"rate {name}{at} 42 5" for at in range(3)] for name in "ab"]
    endings = together(path, writers + [[f"recommend {user}"] * 2 for user in range(1, 5)])
    assert [len(ended.out.splitlines()) for ended in endings[2:]] == [22] * 4
    stored = [user for (user,) in query_with_duckdb(path, "select user_id from incoming order by all")]
    assert stored == acknowledged(endings[:2]) == ["a0", "a1", "a2", "b0", "b1", "b2"]


def test_writers_that_race_to_create_a_file_lose_nothing(tmp_path):
    path = tmp_path / "new.duckdb"
    endings = together(path, [[f"rate {name} x 5 --scale 1 5"] for name in "abc"])
    stored = [user for (user,) in query_with_duckdb(path, "select user_id from ratings order by all")]
    assert stored == acknowledged(endings) == ["a", "b", "c"]
    assert list(hash_directory(tmp_path)) == [path.name]


@pytest.mark.parametrize(("role", "read_only"), [("writer", True), ("writer", False), ("reader", False)])
def test_a_held_lock_names_its_process(path, role, read_only):
    with held(path, role) as holder, pytest.raises(RecduckError, match=rf"locked by .*\(PID {holder.pid}\)"):
        recduck.connect(path, read_only=read_only, wait=0.1)


@pytest.mark.parametrize("words", ["The process cannot access the file", "Der Prozess kann nicht darauf zugreifen."])
def test_a_lock_on_windows_is_waited_for_and_named(path, monkeypatch, words):
    holder = r"C:\Program Files\Python313\python.exe (PID 9772)"
    locked = duckdb.IOException(f'IO Error: Cannot open file "{path}": {words}\r\n\nFile is already open in \n{holder}')
    monkeypatch.setattr(duckdb, "connect", Mock(wraps=duckdb.connect, side_effect=[locked, locked, locked, DEFAULT]))
    with pytest.raises(RecduckError, match=re.escape(f"is locked by {holder}")):
        recduck.connect(path, wait=0)
    with recduck.connect(path, wait=TIMEOUT_SECONDS) as db:
        assert db.info()[0].users == 300


def test_a_writer_keeps_its_lock_whatever_else_its_process_opens(path):
    with recduck.connect(path), recduck.connect() as other:
        recduck.connect(path).close()
        with pytest.raises(RecduckError, match="open for writing"):
            recduck.connect(path, read_only=True)
        with pytest.raises(RecduckError, match="is the database"):
            other.sql("select 1", output=path)
        with start_python("-c", HOLDER, path, "reader") as child:
            assert "Conflicting lock" in wait_for_exit(child).err


def test_readers_do_not_wait_for_each_other(path):
    with held(path, "reader"), recduck.connect(path, read_only=True, wait=0) as db:
        assert len(db.recommend(1)) == 10


def test_a_writer_waits_until_the_lock_is_free(path):
    with ThreadPoolExecutor(1) as pool:
        with held(path, "reader"):
            opening = pool.submit(recduck.connect, path, wait=TIMEOUT_SECONDS)
            assert not wait([opening], timeout=0.3).done
        with opening.result() as db:
            assert db.rate(1, 42, 5)


def test_a_slow_reader_of_the_output_holds_no_lock(path):
    with start_cli("sql", "from ratings", "--db", path) as child:
        assert child.stdout.readline().startswith("user_id,")
        with recduck.connect(path, wait=0) as db:
            db.rate(1, 42, 5)
        assert child.poll() is None


def test_opening_a_file_both_ways_in_one_process_says_what_to_do(path):
    with recduck.connect(path, read_only=True), pytest.raises(RecduckError, match="already has .* open read-only"):
        recduck.connect(path)


def test_threads_share_one_database(path):
    with recduck.connect(path) as db:
        asks = [
            lambda user: db.recommend(user, model="random"),
            lambda user: db.recommend(user, model="fuzzy"),
            lambda user: db.recommend_all(users=[user], model="random"),
            lambda user: db.profile(user),
        ]
        jobs = [(ask, user) for user in range(1, 4) for ask in asks]
        expected = [round_rows(ask(user)) for ask, user in jobs]

        def serve(at):
            ask, user = jobs[at]
            db.rate(f"new{at}", 42)  # a visit by a stranger changes none of these answers
            with pytest.raises(RecduckError, match="nobody"):
                db.forget("nobody")
            return round_rows(ask(user))

        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(serve, range(len(jobs)))) == expected
        assert db.info()[0].incoming == len(jobs)


def test_a_replaced_file_is_not_mistaken_for_the_one_that_is_open(path):
    with recduck.connect(path, read_only=True):
        shutil.copy(path, path.with_name("next.duckdb")).replace(path)
        with pytest.raises(RecduckError, match="still has the earlier"):
            recduck.connect(path, read_only=True)


def test_a_closed_database_says_so(path):
    db = recduck.connect(path)
    db.close()
    db.close()
    with pytest.raises(RecduckError, match="closed"):
        db.recommend(1)
