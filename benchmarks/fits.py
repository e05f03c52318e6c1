"""Time a default `fit` beside release 0.1.0's, and then one request beside implicit's kNN. Needs the `bench` extra.

    python benchmarks/fits.py DATA_FOLDER [--old PYTHON] [--sets NAME ...]

PYTHON is an interpreter that has recduck 0.1.0. A fit is a whole process. A request is the median over users at random.
"""

import argparse
import random
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from implicit.nearest_neighbours import CosineRecommender
from scipy.sparse import csr_matrix
from single import medians
from timing import HERE, RECDUCK, process, time_and_peak

import recduck

SETS = "amazon-beauty amazon-toys lastfm-seq tafeng online-retail movietweetings-100k ml-1m-quest ml-1m ml-100k"
SETS += " ml-latest-small-2016 lastfm-2k filmtrust"


def fit(python: str, source: Path, path: Path) -> tuple[float, float]:
    command = [python, "-P", "-c", "from recduck.commands.entry import main; main()"]
    process(*command, "load", source, "--db", path)
    return time_and_peak(*command, "fit", "--db", path)


def request(path: Path) -> str:
    with recduck.connect(path, read_only=True) as db:
        users, items = (np.unique(x, return_inverse=True) for x in zip(*db.sql("from likes"), strict=True))
        matrix, peer = csr_matrix((np.ones(len(users[1])), (users[1], items[1]))), CosineRecommender(K=80)
        peer.fit(matrix, show_progress=False)
        drawn = [(str(users[0][row]), row) for row in random.Random(0).sample(range(len(users[0])), 500)]
        ours, theirs = medians(
            [lambda user, _: db.recommend(user), lambda _, row: peer.recommend(row, matrix[row], N=10)], drawn
        )
        return (
            f"a request by {db.recommend(drawn[0][0])[0].source} {ours * 1e3:.2f} ms, {ours / theirs:.1f} of implicit's"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder of the sets in docs/accuracy.md")
    parser.add_argument("--old", help="a Python that has recduck 0.1.0")
    parser.add_argument("--sets", nargs="+", default=SETS.split())
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    process(*RECDUCK, "evaluate", "--data", HERE.parent / "data" / "sample")  # compiles the kernel
    for name in given.sets:
        with tempfile.TemporaryDirectory() as work:
            took, peak = fit(sys.executable, given.data / name, path := Path(work, "new.duckdb"))
            old = fit(given.old, given.data / name, Path(work, "old.duckdb"))[0] if given.old else None
            share = f", {took / old:.2f} of 0.1.0's {old:.1f} s" if old else ""
            print(f"{name}: {peak:.2f} GB, {took:.1f} s{share}; {request(path)}")
