"""Run recduck as its users do: in this process, as a real one, and on a terminal."""

import csv
import hashlib
import io
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import duckdb

import recduck
from recduck.commands.main import run_command

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "data" / "sample"
TIMEOUT_SECONDS = 120  # seconds; only a hang takes this long


class CommandResult(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.code == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out, newline="")))

    def column(self, name):
        return [row[name] for row in self.rows]


def run_cli(*arguments):
    """Run a command in this process, with its output piped."""
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True) for _ in range(2))
    with redirect_stdout(out), redirect_stderr(err):
        code = run_command([str(argument) for argument in arguments])
    return CommandResult(code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def run_successfully(*arguments):
    ended = run_cli(*arguments)
    assert ended.code == 0, ended.err
    return ended


def assert_error(ended, *words, code=1):
    assert (ended.code, ended.out) == (code, ""), ended
    assert ended.err.startswith("Error: ") and ended.err.count("\n") == 1, ended.err
    for word in words:
        assert word in ended.err


@contextmanager
def start_python(*arguments, env=None, before=None, **options):
    """A real process, which does not outlive the block. `before` runs in it ahead of the program."""

    def prepare():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell ignores it in background jobs
        if before:
            before()

    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    env = os.environ | {name: str(value) for name, value in (env or {}).items()}
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, env=env, preexec_fn=prepare, encoding="utf-8", **options) as child:
        try:
            yield child
        finally:
            child.kill()


def start_cli(*arguments, **options):
    return start_python(ROOT / "cli.py", *arguments, **options)


def wait_for_exit(child):
    out, err = child.communicate(timeout=TIMEOUT_SECONDS)
    return CommandResult(child.returncode, out or "", err or "")


def run_process(*arguments, **options):
    with start_cli(*arguments, **options) as child:
        return wait_for_exit(child)


def run_on_terminal(*arguments):
    """All that a command writes to a terminal 160 columns wide."""
    screen, terminal = os.openpty()
    shown = b""
    with start_cli(*arguments, stdout=terminal, stderr=terminal, env={"TERM": "xterm", "COLUMNS": 160}) as child:
        os.close(terminal)
        with suppress(OSError):  # how Linux says that the other end is closed
            while chunk := os.read(screen, 65536):
                shown += chunk
        os.close(screen)
        return CommandResult(child.wait(TIMEOUT_SECONDS), shown.decode().replace("\r\n", "\n"), "")


def wait_until(condition, child):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert child.poll() is None, wait_for_exit(child)
        assert time.monotonic() < deadline
        time.sleep(0.002)


@cache
def _load_sample():
    folder = tempfile.TemporaryDirectory()
    with recduck.connect(Path(folder.name, "sample.duckdb")) as db:
        db.load(SAMPLE / "ratings.csv", items=SAMPLE / "items.csv")
    return folder


def create_sample_database(folder, name="sample.duckdb"):
    """A fresh database that holds the sample."""
    return Path(shutil.copy(Path(_load_sample().name, "sample.duckdb"), folder / name))


def write_csv(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return path


def write_random_ratings(path, users, each, items):
    """A CSV file in which each user rates `each` of the items."""
    with duckdb.connect() as con:
        con.sql(f"""
            select 'u' || u as user_id, 'i' || (hash(u) % {items} + i) % {items} as item_id,
                1 + hash(u, i) % 5 as rating
            from (select range as u from range({users})), (select range::ubigint as i from range({each}))
        """).write_csv(str(path))
    return path


def query_with_duckdb(path, sql, write=False):
    """The rows of a query, through DuckDB alone."""
    with duckdb.connect(str(path), read_only=not write) as con:
        return con.execute(sql).fetchall()


def hash_directory(folder):
    """Every name under a folder, with a digest of each file."""
    return {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None
        for path in folder.rglob("*")
    }


def round_rows(rows):
    """Sums of floats differ in their last bits from run to run."""
    return [tuple(round(value, 6) if isinstance(value, float) else value for value in row) for row in rows]


def list_read_commands(user="1", item="42"):
    return [
        ["recommend", user],
        ["recommend", "--likes", item],
        ["recommend", "--new-user"],
        ["recommend", user, "--model", "fuzzy"],
        ["recommend", "--all", "-n", "2"],
        ["similar-items", item],
        ["similar-users", user],
        ["why", user, item],
        ["predict", user, item],
        ["profile", user],
        ["search", item],
        ["info"],
        ["sql", "select count(*) from ratings"],
        ["evaluate", "--model", "user-cf", "--split", "random"],
    ]
