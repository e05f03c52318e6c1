"""Measure `recduck serve` and the live handle under a default `fit`, each figure against a baseline from the same run.

    python benchmarks/serving.py ONLINE_RETAIL [--only PART ...] [--shops NAME ...] [--work DIRECTORY]

Run it on an idle machine, with the `bench` extra. All traffic goes to servers that it starts on loopback. The `large`
shop is synthetic, and ten times the size of Online Retail. `memory` takes ten minutes, so it runs only on request.
"""

import argparse
import random
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path
from statistics import median, quantiles

import duckdb
import psutil
from http_load import Request, Server, build_get_request, build_post_request, start_server
from synthetic_shop import write_shop
from timing import HERE, RECDUCK, process, timed

import recduck

LOAD_SECONDS = 20
_visitor_numbers = count()


class Shop:
    """A temporary copy of a fitted database, with ids to draw requests from."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with duckdb.connect(path, read_only=True) as connection:
            query = "select user_id, item_id, title from ratings join items using (item_id) where title is not null"
            users, self.items, self.titles = zip(*connection.sql(f"{query} using sample 50000").fetchall(), strict=True)
        self.users = sorted(set(users))

    def draw_visitor(self) -> str:
        """Half of the visitors are new users."""
        return random.choice(self.users) if random.random() < 0.5 else f"visitor-{next(_visitor_numbers)}"

    def generate_lists(self) -> Iterator[Request]:
        while True:
            yield build_get_request("recommend", user=random.choice(self.users))

    def generate_visits(self) -> Iterator[Request]:
        """Each visit is a page view, and then that user's list."""
        while True:
            user = self.draw_visitor()
            yield build_post_request("rate", user=user, item=random.choice(self.items), event="view")
            yield build_get_request("recommend", user=user)


def compute_p99(latencies: list[float]) -> float:
    return quantiles(latencies, n=100)[-1]


def measure_traffic(shop: Shop) -> None:
    with start_server(shop.path) as server:
        server.run_load(shop.generate_lists, 1)
        reads = server.run_load(shop.generate_lists, LOAD_SECONDS)["recommend"]
        mixed = server.run_load(shop.generate_visits, 2 * LOAD_SECONDS)
        assert not server.fetch_json("/health")["fault"]
    read_rate, mixed_rate = len(reads) / LOAD_SECONDS, sum(map(len, mixed.values())) / (2 * LOAD_SECONDS)
    read_p99, mixed_p99 = compute_p99(reads), compute_p99(mixed["recommend"])
    print(f"  read-only: {read_rate:,.0f} requests a second, p99 {1e3 * read_p99:.1f} ms")
    print(
        f"  visits: {mixed_rate:,.0f} requests a second, {mixed_rate / read_rate:.2f} of read-only; p99 of the lists"
        f" {1e3 * mixed_p99:.1f} ms, {mixed_p99 / read_p99:.1f} times; slowest {1e3 * max(mixed['recommend']):.0f} ms"
    )


def measure_feedback(shop: Shop) -> None:
    with recduck.live(shop.path) as live, closing(sqlite3.connect(shop.path.with_name("bare.sqlite"))) as bare:
        bare.autocommit = True
        bare.executescript("pragma journal_mode = wal; pragma synchronous = full; create table events (user, item)")
        quiet = median(timed(live.recommend, random.choice(shop.users)) for _ in range(5000))
        rounds = []
        for _ in range(2000):
            user, item = shop.draw_visitor(), random.choice(shop.items)
            insert = timed(bare.execute, "insert into events values (?, ?)", (user, item))
            rounds.append((insert, timed(lambda: live.rate(user, item, event="view")), timed(live.recommend, user)))  # noqa: B023
    insert, rate, after_event = map(median, zip(*rounds, strict=True))
    print(f"  live.rate: {1e3 * rate:.2f} ms, {rate / insert:.1f} times a bare durable SQLite insert")
    print(
        f"  live.recommend: {1e3 * quiet:.3f} ms when quiet, {1e3 * after_event:.3f} ms after that user's event,"
        f" {after_event / quiet:.1f} times"
    )


def measure_stalls(shop: Shop) -> None:
    """The slowest call while the handle takes in a change that invalidates much of its cache."""

    def find_slowest_call(live: recduck.Live, change: Callable[[str], object]) -> float:
        user = shop.users.pop()
        latencies = [timed(change, user), timed(lambda: live.recommend(user, new_user=True))]
        deadline = time.monotonic() + 15
        while time.monotonic() < deadline:
            latencies.append(timed(live.recommend, random.choice(shop.users)))
            time.sleep(0.002)
        return 1e3 * max(latencies)

    with recduck.live(shop.path) as live:
        new_item = find_slowest_call(live, lambda user: live.rate(user, "a new item", event="view", new_item=True))
        forget = find_slowest_call(live, live.forget)
    print(f"  slowest call in 15 s: {new_item:.0f} ms after an event on a new item, {forget:.0f} ms after a forget")


def measure_search(shop: Shop) -> None:
    def generate_requests() -> Iterator[Request]:
        while True:
            words = random.choice(shop.titles).split()
            yield build_get_request(
                "search", text=" ".join(random.sample(words, min(len(words), random.randint(1, 2))))
            )
            yield next(shop.generate_lists())

    with start_server(shop.path) as server:
        latencies = server.run_load(generate_requests, 5, connection_count=1)
    search, plain = median(latencies["search"]), median(latencies["recommend"])
    print(
        f"  search: {1e3 * search:.2f} ms, {search / plain:.1f} times a list;"
        f" p99 {1e3 * compute_p99(latencies['search']):.2f} ms"
    )


def measure_refit(shop: Shop) -> None:
    with start_server(shop.path) as server, ThreadPoolExecutor(1) as pool:
        fitted_at, latencies, ended = server.fetch_json("/health")["fitted_at"], [], None
        refit = pool.submit(timed, process, *RECDUCK, "refit", "--db", shop.path)
        while server.fetch_json("/health")["fitted_at"] == fitted_at:
            ended = ended or (refit.done() and refit.result() and time.monotonic())
            latencies += [*values for values in server.run_load(shop.generate_visits, 0.01, 1).values()]
            time.sleep(0.02)
        delay = time.monotonic() - ended if ended else 0
    print(
        f"  during a refit of {refit.result():.0f} s, served {delay:.1f} s after its end: the slowest of"
        f" {len(latencies):,} requests took {1e3 * max(latencies):.0f} ms"
    )


def measure_memory(shop: Shop) -> None:
    """The traffic adds users and events, so the baseline is a new server on the file that it leaves."""

    def run_minute(server: Server) -> tuple[float, int]:
        sizes, visit_count = [], 0
        for _ in range(12):
            visit_count += len(server.run_load(shop.generate_visits, 5)["rate"])
            sizes.append(psutil.Process(server.pid).memory_info().rss / 1e6)
        return median(sizes), visit_count

    with start_server(shop.path) as server:
        sizes, visit_counts = zip(*(run_minute(server) for _ in range(10)), strict=True)
    print(f"  memory in each minute of {sum(visit_counts):,} visits: {', '.join(f'{size:,.0f}' for size in sizes)} MB")
    with start_server(shop.path) as server:
        run_minute(server)
        print(f"  a new server on the same file: {run_minute(server)[0]:,.0f} MB in its second minute")


def build_database(name: str, online_retail: Path, work_directory: Path) -> Path:
    if not (path := work_directory / f"{name}-serving.duckdb").exists():
        source = online_retail
        if name == "large":
            write_shop(source := work_directory / "large-shop", scale=10)
        process(*RECDUCK, "load", source, "--db", path)
        process(*RECDUCK, "fit", "--db", path)
    return path


def main() -> None:
    functions = measure_traffic, measure_feedback, measure_stalls, measure_search, measure_refit, measure_memory
    parts = {function.__name__.removeprefix("measure_"): function for function in functions}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("online_retail", type=Path, help="the directory of the Online Retail data set")
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts)[:-1])
    parser.add_argument("--shops", nargs="+", choices=["retail", "large"], default=["retail", "large"])
    parser.add_argument("--work", type=Path, default=HERE / "data", help="where the fitted databases are kept")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    random.seed(0)
    for name in arguments.shops:
        path = build_database(name, arguments.online_retail, arguments.work)
        print(name)
        for part in arguments.only:
            with tempfile.TemporaryDirectory(dir=arguments.work) as directory:
                parts[part](Shop(Path(shutil.copy(path, directory))))


if __name__ == "__main__":
    main()
