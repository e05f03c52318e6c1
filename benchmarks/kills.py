"""Kill `recduck serve` and a nightly job at random moments while clients write, then check every event.

    python benchmarks/kills.py [--kills 200] [--seed 0]

The server stores its inbox and folds far more often than by default, so that many kills land inside those writes.
"""

import argparse
import http.client
import json
import multiprocessing
import os
import random
import re
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path

import duckdb

import recduck
from recduck.commands import entry
from recduck.commands.main import run_command
from recduck.serving import sync

SAMPLE = Path(__file__).parent.parent / "data" / "sample"
PATIENCE = 120
PROCESSES = multiprocessing.get_context("forkserver")  # which spares each new process the imports
PROCESSES.set_forkserver_preload(["recduck.serving.app", "recduck.recommending.engine_backend", "recduck.loading.load"])


def server(path: Path, errors: Connection) -> None:
    os.dup2(errors.fileno(), 2)
    sync.POLL_SECONDS, sync.DRAIN_DELAY_SECONDS, sync.RETRY_SECONDS = 0.02, 0, 0.1
    sync.COMPACTION_ROW_COUNT, sync.COMPACTION_INTERVAL_SECONDS = 200, 0
    sys.argv = ["recduck", "serve", "--port", "0", "--db", str(path)]
    entry.main()


def job(path: Path, name: int, forgotten: Connection) -> None:
    """Runs until it is killed, or a command fails."""
    sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    sys.stderr = open(path.with_name("job.log"), "w", buffering=1)  # noqa: SIM115
    rng, export = random.Random(name), path.with_name("export.csv")
    for night in count():
        user = f"night-{name}-{night}"
        export.write_text(f"user_id,item_id,rating\n{user},7,5\n{user},42,4\n")
        commands = [["load", str(export), "--append"], ["forget", user]]
        commands.insert(rng.randrange(3), ["refit"])
        for command in commands:
            if run_command([*command, "--db", str(path)]):
                sys.exit(1)
            if command[0] == "forget":
                forgotten.send(user)
            time.sleep(rng.uniform(0.05, 0.4))


class Trial:
    def __init__(self, folder: Path, seed: int) -> None:
        self.path, self.rng, self.seed = folder / "served.duckdb", random.Random(seed), seed
        self.port: int | None = None
        self.is_over, self.is_serving = threading.Event(), threading.Event()
        self.acknowledged: list[tuple[str, str]] = []
        self.doomed: set[str] = set()  # a client has asked to forget them
        self.forgotten: list[str] = []  # and was told that it is done
        self.forgotten_by_job: list[str] = []
        self.returned: set[str] = set()
        self.jobs = count()

    def start_server(self) -> None:
        reader, writer = PROCESSES.Pipe(False)
        self.server = PROCESSES.Process(target=server, args=(self.path, writer), daemon=True)
        self.server.start()
        writer.close()
        self.errors, said = reader, ""
        while not (found := re.search(r"127\.0\.0\.1:(\d+);", said)):
            assert reader.poll(PATIENCE) and (more := os.read(reader.fileno(), 4096)), said
            said += more.decode()
        self.port = int(found[1])
        self.is_serving.set()
        for user in self.forgotten[-5:]:
            self.check_gone(user)

    def start_job(self) -> None:
        self.told, writer = PROCESSES.Pipe(False)
        self.job = PROCESSES.Process(target=job, args=(self.path, next(self.jobs), writer), daemon=True)
        self.job.start()

    def kill_server(self) -> None:
        assert self.server.is_alive(), "the server ended by itself"
        self.is_serving.clear()
        self.server.kill()
        self.server.join()

    def kill_job(self) -> None:
        assert self.job.is_alive(), self.path.with_name("job.log").read_text()
        self.job.kill()
        self.job.join()
        while self.told.poll():
            try:
                self.forgotten_by_job.append(self.told.recv())
            except EOFError, OSError:
                break

    def ask(self, target: str, body: dict[str, object] | None = None) -> int | None:
        """The status, or None where the server was killed."""
        assert self.is_serving.wait(PATIENCE)
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        try:
            text = body and json.dumps(body)
            connection.request("POST" if body else "GET", target, text, {"Content-Type": "application/json"})
            response = connection.getresponse()
            reply = response.read()
        except OSError, http.client.HTTPException:
            return None
        finally:
            connection.close()
        assert response.status in (200, 404), reply
        return response.status

    def check_gone(self, user: str) -> None:
        if self.ask(f"/recommend?user={user}") == 200:
            self.returned.add(user)

    def client(self, name: int) -> None:
        """Each user rates an item once at most, so a pair that is stored twice was doubled."""
        rng = random.Random(f"{self.seed} {name}")
        for number in count():
            user, is_known = f"client-{name}-{number}", False
            for item in map(str, rng.sample(range(1, 101), 4)):
                if self.is_over.wait(0.02):
                    return
                if self.ask("/rate", {"user": user, "item": item, "rating": 5}) == 200:
                    self.acknowledged.append((user, item))
                    is_known = True
            assert self.ask(f"/recommend?user={user}") != 404 or not is_known, f"{user} is not known"
            if number % 4 == 0:
                self.doomed.add(user)
                if self.ask("/forget", {"user": user}) == 200:
                    self.forgotten.append(user)
            if self.forgotten:
                self.check_gone(rng.choice(self.forgotten[-10:]))

    def run(self, kills: int) -> None:
        with recduck.connect(self.path) as db:
            db.load(SAMPLE)
            db.fit()
        self.start_server()
        self.start_job()
        with ThreadPoolExecutor(2) as pool:
            clients = [pool.submit(self.client, name) for name in range(2)]
            try:
                for kill in range(kills):
                    time.sleep(self.rng.uniform(0.05, 1.2))
                    if kill % 2:
                        self.kill_job()
                        self.start_job()
                    else:
                        self.kill_server()
                        self.start_server()
                deadline = time.monotonic() + PATIENCE
                while not (self.forgotten or any(it.done() for it in clients) or time.monotonic() > deadline):
                    time.sleep(0.05)
                self.kill_job()
            finally:
                self.is_over.set()
                self.is_serving.set()
            for client in clients:
                client.result()
        self.server.terminate()
        self.server.join(PATIENCE)
        assert self.server.exitcode == 0

    def faults(self) -> dict[str, int]:
        """By a plain client, which knows nothing of the inbox."""
        with duckdb.connect(self.path, read_only=True) as con:
            query = "select user_id, item_id from events where regexp_matches(user_id, '^(client|night)')"
            stored = Counter(con.execute(query).fetchall())
        users = {user for user, _ in stored}
        return {
            "lost": sum(pair not in stored for pair in self.acknowledged if pair[0] not in self.doomed),
            "doubled": sum(times > 1 for times in stored.values()),
            "returned": len(self.returned | users & {*self.forgotten, *self.forgotten_by_job}),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TMPDIR"] = folder  # for what the killed leave behind
        trial = Trial(Path(folder), given.seed)
        trial.run(given.kills)
        faults = trial.faults()
    forgotten = len(trial.forgotten) + len(trial.forgotten_by_job)
    print(f"{given.kills} kills, {len(trial.acknowledged):,} events acknowledged, {forgotten:,} users forgotten")
    print(", ".join(f"{number} {fault}" for fault, number in faults.items()))
    sys.exit(any(faults.values()))


if __name__ == "__main__":
    main()
