"""A --db that is not a usable database of ours gets a clear message, and is left as it was."""

import ctypes
import errno
import os
import random
import shutil
import sqlite3
from contextlib import closing, suppress

import duckdb
import pytest
from processes import (
    SAMPLE,
    assert_error,
    create_sample_database,
    hash_directory,
    query_with_duckdb,
    run_cli,
    run_process,
    run_successfully,
    start_python,
    wait_for_exit,
)

COMMANDS = [
    ["recommend", 1],
    ["info"],
    ["sql", "select count(*) from ratings", "--write"],
    ["rate", 1, 42, 5],
    ["forget", 1],
    ["fit", "--model", "popular"],
    ["load", SAMPLE, "--replace"],
]


def sqlite_file(path):
    with closing(sqlite3.connect(path)) as con:
        con.execute("create table ratings (user_id, item_id)")


def truncated(path):
    os.truncate(create_sample_database(path.parent, path.name), 20_000)


def cut_in_half(path):
    os.truncate(path, create_sample_database(path.parent, path.name).stat().st_size // 2)


def overwritten(path):
    whole = create_sample_database(path.parent, path.name).read_bytes()
    path.write_bytes(whole[:12288] + random.Random(0).randbytes(len(whole) - 12288))


FILES = {
    "empty.duckdb": (lambda path: path.touch(), "not a DuckDB file"),
    "noise.duckdb": (lambda path: path.write_bytes(random.Random(0).randbytes(50_000)), "not a DuckDB file"),
    "ratings.csv": (lambda path: shutil.copy(SAMPLE / "ratings.csv", path), "not a DuckDB file"),
    "ratings.parquet": (lambda path: duckdb.sql("select 1").write_parquet(str(path)), "not a DuckDB file"),
    "app.db": (sqlite_file, "SQLite"),
    "theirs.duckdb": (lambda path: query_with_duckdb(path, "create table orders as select 1", write=True), "--adopt"),
    "views.duckdb": (lambda path: query_with_duckdb(path, "create view orders as select 1", write=True), "--adopt"),
    "schema.duckdb": (
        lambda path: query_with_duckdb(path, "create schema s; create table s.t as select 1", write=True),
        "--adopt",
    ),
    "truncated.duckdb": (truncated, "damaged"),
    "half.duckdb": (cut_in_half, "damaged"),
    "overwritten.duckdb": (overwritten, "damaged"),
    "folder": (lambda path: path.mkdir(), "not a file"),
}


@pytest.mark.parametrize("name", FILES)
def test_every_command_refuses_the_file_and_leaves_it_alone(tmp_path, name):
    make, cause = FILES[name]
    make(path := tmp_path / name)
    before = hash_directory(tmp_path)
    for command in COMMANDS:
        assert_error(run_cli(*command, "--db", path), name, cause)
        assert hash_directory(tmp_path) == before, command


@pytest.mark.parametrize("name", ["ratings.csv", "app.db", "overwritten.duckdb"])
def test_adopt_takes_only_a_sound_duckdb_file(tmp_path, name):
    make, cause = FILES[name]
    make(path := tmp_path / name)
    before = hash_directory(tmp_path)
    assert_error(run_cli("load", SAMPLE, "--adopt", "--db", path), cause)
    assert hash_directory(tmp_path) == before


def test_the_log_of_someone_elses_file_is_left_alone(tmp_path):
    theirs = tmp_path / "theirs.duckdb"
    query_with_duckdb(theirs, "pragma disable_checkpoint_on_shutdown; create table orders as select 1", write=True)
    before = hash_directory(tmp_path)
    assert "theirs.duckdb.wal" in before
    assert_error(run_cli("rate", 1, 42, "--db", theirs), "--adopt")
    assert hash_directory(tmp_path) == before


def test_a_log_with_no_database_is_named_and_kept(tmp_path):
    (log := tmp_path / "new.duckdb.wal").write_text("left over")
    assert_error(run_cli("load", SAMPLE, "--db", tmp_path / "new.duckdb"), log.name)
    assert list(hash_directory(tmp_path)) == [log.name]
    log.unlink()
    run_successfully("load", SAMPLE, "--db", tmp_path / "new.duckdb")


@pytest.mark.parametrize("whose", ["sample.duckdb", "other.duckdb"])
def test_a_stale_log_beside_a_sound_file_is_named_and_kept(path, whose):
    logged = path.with_name(whose)
    query_with_duckdb(logged, "pragma disable_checkpoint_on_shutdown; create table earlier as select 1", write=True)
    stale = path.with_name(f"{whose}.wal").read_bytes()
    query_with_duckdb(path, "checkpoint; create table later as select 1", write=True)
    (log := path.with_name("sample.duckdb.wal")).write_bytes(stale)
    before = hash_directory(path.parent)
    for command in (["recommend", 1], ["rate", 1, 42, 5]):
        assert_error(run_cli(*command, "--db", path), f"{log} is", "move it away")
    assert hash_directory(path.parent) == before
    log.unlink()
    assert run_successfully("recommend", 1, "--db", path).rows


def obey_permissions():
    """Root writes anywhere. On Linux it can give that up for the programs that it starts."""
    pr_capbset_drop, cap_dac_override = 24, 1
    with suppress(AttributeError):
        ctypes.CDLL(None).prctl(pr_capbset_drop, cap_dac_override, 0, 0, 0)


@pytest.fixture
def shelved(tmp_path):
    """A database in a read-only folder."""
    (folder := tmp_path / "shelf").mkdir()
    (path := create_sample_database(folder)).chmod(0o444)
    folder.chmod(0o555)
    try:
        with start_python("-c", "import sys; open(sys.argv[1], 'a')", path, before=obey_permissions) as probe:
            if wait_for_exit(probe).code == 0:
                pytest.skip("this user can write to read-only files, and cannot give that up")
        yield path
    finally:
        folder.chmod(0o755)


def test_a_read_only_folder_refuses_writers(shelved):
    before = hash_directory(shelved.parent)
    for command in (
        ["rate", 1, 42, 5, "--db", shelved],
        ["fit", "--db", shelved],
        ["load", SAMPLE, "--db", shelved.with_name("new.duckdb")],
        ["recommend", 1, "--db", shelved, "-o", shelved.with_name("out.csv")],
    ):
        assert_error(run_process(*command, before=obey_permissions), "read-only", "shelf")
    assert hash_directory(shelved.parent) == before


def test_a_path_that_cannot_be_looked_at_is_not_called_missing(tmp_path):
    (path := tmp_path / "loop.duckdb").symlink_to(path)
    for command in (["recommend", 1], ["fit"], ["load", SAMPLE], ["load", SAMPLE, "--dry-run"]):
        assert_error(run_process(*command, "--db", path), "loop.duckdb", os.strerror(errno.ELOOP))
    assert list(tmp_path.iterdir()) == [path]


def test_a_read_only_folder_serves_readers(shelved):
    for command in (["recommend", 1], ["evaluate", "--model", "user-cf"]):
        assert run_process(*command, "--db", shelved, before=obey_permissions, cwd=shelved.parent).rows


def test_code_is_compiled_where_no_cache_can_be_written(shelved):
    shelved.parent.chmod(0o755)
    source = "from recduck.engine.jit import jit\nprint(jit(error_model='numpy')(lambda a, b: a / b)(1.0, 0.0))"
    (script := shelved.with_name("divide.py")).write_text(source)
    shelved.parent.chmod(0o555)
    env = {"HOME": shelved.parent, "XDG_CACHE_HOME": shelved.parent, "NUMBA_CACHE_DIR": ""}
    with start_python(script, before=obey_permissions, env=env) as child:
        assert wait_for_exit(child) == (0, "inf\n", "")
