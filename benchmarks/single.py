"""Time single requests, beside implicit's kNN and release 0.1.0. Needs the `bench` extra.

    python benchmarks/single.py ML_1M_FOLDER [--old PYTHON] [--sets NAME ...] [--work FOLDER]

PYTHON is an interpreter that has recduck 0.1.0. Each figure is the median over users or items drawn at random, each
asked about once, after a few others have warmed the handle. Requests take turns with implicit's, one by one.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import median

import duckdb

import recduck

HERE = Path(__file__).parent
FITS = {"unfitted": None, "item-cf": "item-cf:k=80", "ease": "ease"}
WARM = 5
Ask = Callable[[str, str], object]


def medians(asks: list[Ask], pairs: list[tuple[str, str]], seconds: float = 4) -> list[float]:
    times: list[list[float]] = [[] for _ in asks]
    for pair in pairs:
        for ask, took in zip(asks, times, strict=True):
            start = time.perf_counter()
            ask(*pair)
            took.append(time.perf_counter() - start)
        if len(times[0]) >= 2 * WARM and sum(times[0][WARM:]) > seconds:
            break
    return [median(took[WARM:]) for took in times]


def databases(sources: list[Path], stem: Path) -> dict[str, Path]:
    """Each release loads and fits its own files."""
    paths = {name: Path(f"{stem}-{name}.duckdb") for name in FITS}
    for name, path in paths.items():
        if not path.exists():
            if FITS[name]:
                shutil.copy(paths["unfitted"], path)
            with recduck.connect(path) as db:
                db.fit(FITS[name]) if FITS[name] else db.load(sources[0], items=sources[1])
    return paths


def both_releases(paths: dict[str, Path], pairs: list[tuple[str, str]]) -> dict[str, float]:
    took = {}
    with recduck.connect(shutil.copy(paths["unfitted"], paths["unfitted"].with_name("written.duckdb"))) as db:
        asks: dict[str, Ask] = {
            "user-iif": lambda user, item: db.recommend(user),
            "fuzzy": lambda user, item: db.recommend(user, model="fuzzy"),
            "similar_users": lambda user, item: db.similar_users(user),
            "predict": db.predict,
            "rate": lambda user, item: db.rate(user, item, 4),
        }
        for name, ask in asks.items():
            (took[name],) = medians([ask], pairs[:200])
    with duckdb.connect(paths["ease"], read_only=True) as con:
        for at, macro in enumerate(["recommend", "similar_items"]):
            query = f"from {macro}(?)"
            (took[query],) = medians([lambda *pair: con.execute(query, [pair[at]]).fetchall()], pairs[:200])  # noqa: B023
    return took


def beside_implicit(paths: dict[str, Path], pairs: list[tuple[str, str]]) -> None:
    import numpy as np
    from implicit.nearest_neighbours import CosineRecommender
    from scipy.sparse import csr_matrix

    with duckdb.connect(paths["unfitted"], read_only=True) as con:
        users, items = con.sql("select user_id::int, item_id::int from ratings").fetchnumpy().values()
    matrix, peer = csr_matrix((np.ones(len(users)), (users, items))), CosineRecommender(K=80)
    peer.fit(matrix, show_progress=False)
    theirs: dict[str, Ask] = {
        "recommend": lambda user, item: peer.recommend(int(user), matrix[int(user)], N=10),
        "similar_items": lambda user, item: peer.similar_items(int(item), N=10),
    }
    for fit, read_only in (("item-cf", True), ("ease", True), ("item-cf", False), ("ease", False)):
        with recduck.connect(paths[fit], read_only=read_only) as db:
            genre = db.sql("select min(genre) from item_genres")[0][0]
            asks: dict[str, Ask] = {
                "recommend": lambda user, item: db.recommend(user),
                "recommend, filtered": lambda user, item: db.recommend(user, genre=genre, where="title > 'A'"),  # noqa: B023
                "similar_items": lambda user, item: db.similar_items(item),
                **({} if read_only else {"why": db.why}),
            }
            for name, ask in asks.items():
                against = "similar_items" if name == "similar_items" and read_only else "recommend"
                ours, other = medians([ask, theirs[against]], pairs)
                print(
                    f"  {name}, {fit}, {'read-only' if read_only else 'writable'}: {ours * 1e3:.3f} ms,"
                    f" {ours / other:.2f} of implicit's {against} ({other * 1e3:.3f} ms)"
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ml_1m", type=Path, help="the MovieLens 1M folder")
    parser.add_argument("--old", help="a Python that has recduck 0.1.0")
    parser.add_argument("--sets", nargs="+", choices=["ml-1m", "dense"], default=["ml-1m", "dense"])
    parser.add_argument("--work", type=Path, default=HERE / "data", help="where to keep about 3 GB of files")
    parser.add_argument("--as-old", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for name in given.sets:
        sources = [given.ml_1m / "ratings.dat", given.ml_1m / "movies.dat"]
        if name == "dense":
            import synthetic

            sources = [given.work / "dense.csv", given.work / "dense-items.csv"]
            for path, write in zip(sources, (synthetic.write, synthetic.write_items), strict=True):
                if not path.exists():
                    write(name, path)
        paths = databases(sources, given.work / f"{name}-{'old' if given.as_old else 'new'}")
        with duckdb.connect(paths["unfitted"], read_only=True) as con:
            ids = [con.sql(f"select distinct {x}_id from ratings order by 1").fetchall() for x in ("user", "item")]
        pairs = list(zip(*([row[0] for row in random.Random(0).sample(each, 1000)] for each in ids), strict=True))
        took = both_releases(paths, pairs)
        if given.as_old:
            print(json.dumps(took))
            continue
        print(name)
        command = [given.old, __file__, given.ml_1m, "--as-old", "--sets", name, "--work", given.work]
        old = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout) if given.old else {}
        for what, seconds in took.items():
            share = f", {seconds / old[what]:.3f} of 0.1.0's {old[what] * 1e3:.1f} ms" if old else ""
            print(f"  {what}: {seconds * 1e3:.2f} ms{share}")
        beside_implicit(paths, pairs)
        sys.stdout.flush()


if __name__ == "__main__":
    main()
