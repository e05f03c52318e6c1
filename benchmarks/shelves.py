"""Time each shelf beside a plain list, in one run, on the Online Retail orders.

    python benchmarks/shelves.py ONLINE_RETAIL_CSV [--model SPEC] [--work FOLDER] [--only single|bulk]

A single request is the median over 300 different users or items, on a read-only handle that has been asked before.
Items are drawn as often as they are ordered. A bulk job is a whole command, to Parquet: the best of three, in turns.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from timing import RECDUCK

import recduck

BOOST = "case when title like '%RED%' then 1.5 else 1 end"
SHAPE = {"max_per": "kind=2", "variety": 0.5, "boost": BOOST}
SINGLE = {
    "plain": lambda db, user, cart: db.recommend(user),
    "--again": lambda db, user, cart: db.recommend(user, again=True),
    "user with --likes": lambda db, user, cart: db.recommend(user, likes=cart[:2], dislikes=cart[2]),
    "basket": lambda db, user, cart: db.recommend(likes=cart),
    "--trait": lambda db, user, cart: db.recommend(new_user=True, trait="country=France"),
    "--max-per": lambda db, user, cart: db.recommend(user, max_per="kind=2"),
    "--variety": lambda db, user, cart: db.recommend(user, variety=0.5),
    "--boost": lambda db, user, cart: db.recommend(user, boost=BOOST),
    "all three": lambda db, user, cart: db.recommend(user, **SHAPE),
    "similar-items, all three": lambda db, user, cart: db.similar_items(cart[0], **SHAPE),
    "bought-together, an item": lambda db, user, cart: db.bought_together(cart[0]),
    "bought-together, a cart of 3": lambda db, user, cart: db.bought_together(cart),
    "audience": lambda db, user, cart: db.audience(cart[0]),
}
BULK = {
    "plain": ["recommend"],
    "--again": ["recommend", "--again"],
    "all three": ["recommend", "--max-per", "kind=2", "--variety", "0.5", "--boost", BOOST],
    "similar-items": ["similar-items"],
    "bought-together": ["bought-together"],
}


def build(source: str, path: Path, model: str) -> None:
    """The data has no categories, so the last word of a title stands in for one."""
    with recduck.connect(path) as db:
        db.load(source, trait_col="Country")
        db.sql("alter table items add column kind varchar", write=True)
        db.sql(r"update items set kind = regexp_extract(title, '(\w+)\W*$', 1)", write=True)
        db.fit(model)


def single(path: Path) -> dict[str, float]:
    with recduck.connect(path, read_only=True) as db:
        users = db.sql("select distinct user_id from ratings order by md5(user_id) limit 300")
        items = [item for (item,) in db.sql("select item_id from events order by md5(event_id::text) limit 900")]
        asked = [(user, items[3 * at : 3 * at + 3]) for at, (user,) in enumerate(users)]
        times: dict[str, list[float]] = {name: [] for name in SINGLE}
        for ask in SINGLE.values():
            for _ in range(4):
                ask(db, *asked[0])
        for first in range(0, len(asked), 50):
            for name, ask in SINGLE.items():
                for user, cart in asked[first : first + 50]:
                    start = time.perf_counter()
                    ask(db, user, cart)
                    times[name].append(time.perf_counter() - start)
    return {name: 1e6 * median(each) for name, each in times.items()}


def bulk(path: Path) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in BULK}
    for _ in range(3):
        for name, words in BULK.items():
            start = time.perf_counter()
            command = [*RECDUCK, *words, "--all", "--db", str(path), "-o", str(path.with_suffix(".parquet"))]
            subprocess.run(command, check=True, capture_output=True)
            times[name].append(time.perf_counter() - start)
    return {name: min(each) for name, each in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("--model", default="auto")
    parser.add_argument("--work", help="A folder in which to keep the database between runs")
    parser.add_argument("--only", choices=["single", "bulk"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(options.work or scratch) / f"shelves-{options.model}.duckdb"
        if not path.exists():
            build(options.source, path, options.model)
        for part, unit in ((single, "us"), (bulk, "s")):
            if options.only in (None, part.__name__):
                times = part(path)
                for name, took in times.items():
                    print(f"{part.__name__:7}{name:30}{took:9.2f} {unit:3}{took / times['plain']:7.1f} times plain")


if __name__ == "__main__":
    main()
