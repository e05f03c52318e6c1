"""Real processes that end badly: killed, out of disk, interrupted, or with no one reading."""

import os
import random
import resource
import signal
import time

import pytest
from processes import (
    ROOT,
    SAMPLE,
    assert_error,
    create_sample_database,
    hash_directory,
    query_with_duckdb,
    run_process,
    run_successfully,
    start_cli,
    start_python,
    wait_for_exit,
    wait_until,
    write_random_ratings,
)

import recduck

# The command line, with its imports done first, so that a random moment falls in the work itself.
WHEN_READY = """
import runpy, sys
import recduck.commands.load, recduck.commands.main, recduck.loading.load
del sys.argv[0]
if sys.argv[1] == "fit":
    with recduck.connect() as db:
        db.rate("a", "x")
        db.fit("item-cf")
print(flush=True)
runpy.run_path(sys.argv[0], run_name="__main__")
"""
KEEP_RATING = """
import itertools, sys
from recduck.commands.main import run_command
for at in itertools.count():
    assert run_command(["rate", f"{sys.argv[2]} {at}", "42", "5", "--db", sys.argv[1]]) == 0
    sys.stdout.flush()
"""
KILLS = int(os.environ.get("RECDUCK_TEST_KILLS", 2))  # for each command; raise it for a longer hunt
ENDLESS = "select sum(hash(range)) from range(1000000000000000)"


@pytest.fixture(scope="module")
def ratings(tmp_path_factory):
    return write_random_ratings(tmp_path_factory.mktemp("many") / "ratings.csv", users=3000, each=20, items=1500)


@pytest.fixture
def scratch(tmp_path):
    """An environment whose temporary files are under tmp_path too."""
    (tmp_path / "tmp").mkdir()
    return {"TMPDIR": tmp_path / "tmp"}


def state(path):
    """All that a write may change, as a reader finds it."""
    if not path.exists():
        return None
    with recduck.connect(path, read_only=True) as db:
        digests = [
            db.sql(f"select count(*), bit_xor(hash(t)) from (select {columns}) as t")
            for columns in (
                "event_id, user_id, item_id, rating from events",
                "user_id, item_id, rating from ratings",
                "item_no, other_no from recduck_weights",
                "* from items",
            )
        ]
        return digests, db.info()[0]._replace(fitted_at=None, newest_at=None)


def writing(job, ratings, folder):
    """A database in a new folder, and a command that changes it."""
    folder.mkdir()
    path = folder / "sample.duckdb"
    if job != "load":
        with recduck.connect(create_sample_database(folder)) as db:
            db.fit("popular")
            db.rate(1, 3, 2)
    command = {
        "load": ["load", ratings],
        "replace": ["load", ratings, "--replace-all"],
        "append": ["load", ratings, "--append"],
        "fit": ["fit", "--model", "item-cf:k=100"],
        "rate": ["rate", 1, 42, 5],
        "forget": ["forget", 1],
    }[job]
    return path, [*command, "--db", path]


@pytest.mark.parametrize("job", ["load", "replace", "fit", "rate"])
def test_a_killed_write_leaves_the_old_state_or_the_new(ratings, tmp_path, scratch, job):
    path, command = writing(job, ratings, tmp_path / "whole")
    old = state(path)
    with start_python("-c", WHEN_READY, ROOT / "cli.py", *command, env=scratch) as child:
        child.stdout.readline()
        began = time.monotonic()
        assert wait_for_exit(child).code == 0
        duration = time.monotonic() - began
    new = state(path)
    assert new != old

    moments = random.Random(job)
    for attempt in range(KILLS):
        path, command = writing(job, ratings, tmp_path / str(attempt))
        with start_python("-c", WHEN_READY, ROOT / "cli.py", *command, env=scratch) as child:
            child.stdout.readline()
            if attempt % 3 == 1:  # as the commit is being written
                while child.poll() is None and not any(name.endswith(".wal") for name in os.listdir(path.parent)):
                    time.sleep(0.0005)
                time.sleep(moments.uniform(0, 0.01))
            else:
                time.sleep(duration * moments.random() ** 0.5)
        found = state(path)
        assert found in (old, new)
        if found == old:
            run_successfully(*command)
        else:
            recduck.connect(path).close()
        assert state(path) == new


def test_an_acknowledged_rating_survives_a_kill(tmp_path, scratch):
    path, moments, acknowledged = create_sample_database(tmp_path), random.Random(0), set()
    for name in "abc":
        with start_python("-c", KEEP_RATING, path, name, env=scratch) as child:
            lines = [child.stdout.readline()]
            time.sleep(moments.uniform(0, 0.5))
            child.kill()
            lines += child.stdout.readlines()
        acknowledged |= {line.removeprefix("Recorded user ").split(",")[0] for line in lines}
        assert acknowledged <= {user for (user,) in query_with_duckdb(path, "select user_id from ratings")}


def test_a_rating_survives_though_its_database_was_never_closed(tmp_path, scratch):
    script = "import recduck, sys; db = recduck.connect(sys.argv[1]); db.rate('new', 42, 5); print(flush=True); input()"
    with start_python("-c", script, path := create_sample_database(tmp_path), env=scratch) as child:
        child.stdout.readline()
    assert len(run_successfully("recommend", "new", "--db", path).rows) == 10


def disk_of(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.mark.parametrize(
    ("job", "size"),
    [("load", 8_000), ("load", 1_000_000), ("replace", 100_000), ("append", None), ("fit", 100_000), ("rate", 10)],
)
def test_a_write_that_fills_the_disk_is_refused_and_changes_nothing(ratings, tmp_path, job, size):
    path, command = writing(job, ratings, tmp_path / "full")
    old = state(path)
    assert_error(run_process(*command, before=disk_of(size or path.stat().st_size)), "disk")
    assert state(path) == old
    assert set(hash_directory(path.parent)) <= {path.name, f"{path.name}.wal"}
    run_successfully(*command)
    assert state(path) != old


@pytest.mark.parametrize("job", ["rate", "forget"])
def test_a_write_that_fits_only_in_the_log_is_kept(ratings, tmp_path, job):
    twin, command = writing(job, ratings, tmp_path / "whole")
    run_successfully(*command)
    path, command = writing(job, ratings, tmp_path / "full")
    assert run_process(*command, before=disk_of(100_000)).code == 0
    assert f"{path.name}.wal" in hash_directory(path.parent)
    assert state(path) == state(twin)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_full_disk_leaves_the_earlier_output(tmp_path, scratch, name):
    path = create_sample_database(tmp_path)
    (tmp_path / name).write_text("good")
    before = hash_directory(tmp_path)
    ended = run_process("sql", "from ratings", "-o", tmp_path / name, "--db", path, before=disk_of(5000), env=scratch)
    assert_error(ended, "disk")
    assert hash_directory(tmp_path) == before


def test_a_kill_leaves_the_earlier_output(tmp_path, scratch):
    path = create_sample_database(tmp_path)
    (out := tmp_path / "out.csv").write_text("good")
    with start_cli("sql", "from range(1000000000000)", "-o", out, "--db", path, env=scratch) as child:
        wait_until(lambda: any(draft.stat().st_size for draft in tmp_path.glob("tmp/**/rows")), child)
    assert out.read_text() == "good"


def interrupt(child, how=signal.SIGINT):
    child.send_signal(how)
    child.wait(30)
    ended = wait_for_exit(child)
    assert (ended.code, ended.out, ended.err) == (130, "", "")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_stops_a_query(tmp_path, scratch, how):
    path = create_sample_database(tmp_path)
    (out := tmp_path / "out.csv").write_text("good")
    before = hash_directory(tmp_path)
    with start_cli("sql", ENDLESS, "-o", out, "--db", path, env=scratch) as child:
        wait_until(lambda: any(tmp_path.glob("tmp/**/rows")), child)
        time.sleep(0.2)
        interrupt(child, how)
    assert hash_directory(tmp_path) == before


def test_ctrl_c_stops_a_load(tmp_path, scratch):
    source = create_sample_database(tmp_path)
    before = hash_directory(tmp_path)
    query = f"select user_id, item_id from ratings where rating < ({ENDLESS})"
    with start_cli("load", source, "--query", query, "--db", tmp_path / "new.duckdb", env=scratch) as child:
        wait_until(lambda: any(tmp_path.glob("*draft*")), child)
        time.sleep(0.5)
        interrupt(child)
    assert hash_directory(tmp_path) == before


def test_ctrl_c_stops_a_load_that_waits_for_its_input(tmp_path, scratch):
    path = create_sample_database(tmp_path)
    before = hash_directory(tmp_path)
    with start_cli("load", "-", "--replace", "--db", path, env=scratch) as child:
        child.stdin.write((SAMPLE / "ratings.csv").read_text() * 10)  # more than a pipe holds
        child.stdin.flush()
        interrupt(child)
    assert hash_directory(tmp_path) == before


def test_ctrl_c_stops_the_kernel(tmp_path, scratch):
    crowd = write_random_ratings(tmp_path / "crowd.csv", users=150_000, each=2, items=4)
    run_successfully("load", crowd, "--db", path := tmp_path / "crowd.duckdb")
    before = hash_directory(tmp_path)
    with start_cli(
        "recommend", "--all", "-o", tmp_path / "out.csv", "--db", path, "--threads", 2, env=scratch
    ) as child:
        assert "billion steps" in child.stderr.readline()
        time.sleep(0.7)
        interrupt(child)
    assert hash_directory(tmp_path) == before


def test_ctrl_c_in_a_script_is_a_keyboard_interrupt(tmp_path):
    script = """
import os, signal, sys, threading, recduck
with recduck.connect(sys.argv[1]) as db:
    try:
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        while True:
            db.sql("select sum(hash(range)) from range(100000000)")
    except KeyboardInterrupt:
        print(len(db.recommend(1)))
"""
    with start_python("-c", script, create_sample_database(tmp_path)) as child:
        assert wait_for_exit(child).out == "10\n"


def test_ctrl_c_while_the_command_starts_shows_no_traceback():
    script = """
import os, signal, sys
sys.addaudithook(lambda event, args: event == "import" and args[0] == "duckdb" and os.kill(os.getpid(), signal.SIGINT))
sys.argv = sys.argv[1:]
exec(open(sys.argv[0]).read())
"""
    with start_python("-c", script, ROOT / "cli.py", "sql", ENDLESS, "--data", SAMPLE) as child:
        ended = wait_for_exit(child)
    assert ended.err == ""
    assert ended.code in (130, -signal.SIGINT)


@pytest.mark.parametrize(
    "command",
    [["sql", "from ratings"], ["recommend", "1", "--format", "table"], ["forget", "1"], ["info", "--help"]],
    ids=" ".join,
)
def test_a_closed_pipe_is_silent(tmp_path, scratch, command):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        ended = run_process(*command, "--db", create_sample_database(tmp_path), stdout=pipe, env=scratch)
    assert (ended.code, ended.err) == (141, "")
    assert hash_directory(tmp_path / "tmp") == {}
