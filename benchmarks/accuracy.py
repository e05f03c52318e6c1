"""Measure the figures of docs/accuracy.md: `python benchmarks/accuracy.py DATA_FOLDER [PART ...]`."""

import sys
from pathlib import Path

import duckdb
import numpy as np

import recduck
from recduck.evaluation.metrics import Board, Trial
from recduck.evaluation.training_database import lab_for
from recduck.models.spec import parse_spec
from recduck.recommending.filters import Filters

SINGLES = ["ease", "user-iif", "item-cf", "rp3beta", "trending", "popular"]
OTHERS = ["movietweetings-100k", "ml-1m", "ml-100k", "ml-latest-small-2016", "lastfm-2k", "filmtrust"]
GROCER = "complete-journey"
NOVEMBER = "2011-11-02 12:20"
BUDGET = 600  # so that the search finishes on any machine


def report(folder: Path, models: list[str], **split: object) -> None:
    with recduck.connect() as db:
        if folder.name == GROCER:
            db.load(folder / "transactions.parquet", items=folder / "products.parquet", user_col="household_id")
        else:
            db.load(folder)
        models = [model for model in models if model != "trending" or db.info()[0].newest_at]
        result = db.evaluate(["auto", *models], budget=BUDGET, **split)
    print(folder.name, split, *result.notes, ", ".join(f"{row.model} {row.ndcg:.4f}" for row in result), sep="\n  ")


def next_item(data: Path) -> None:
    for name in ("amazon-beauty", "amazon-toys", "lastfm-seq", "ml-latest-small-2016"):
        report(data / name, ["ease", "popular"], split="last")


def shops(data: Path) -> None:
    report(data / "tafeng", ["ease", "popular"], cutoff="2022-09-27", include_seen=True)
    report(data / "online-retail", ["ease", "popular"], cutoff=NOVEMBER, include_seen=True)


def seasons(data: Path) -> None:
    for day in ("05-01", "05-15", "06-01", "07-01", "08-01", "09-01", "10-01"):
        report(data / "online-retail", ["ease", "popular"], cutoff=f"2011-{day}")


def grocer(data: Path) -> None:
    if not (data / GROCER).is_dir():
        return print(f"{GROCER} is not in {data}, so it is left out")
    for cutoff, include_seen in (("2017-10-21", True), ("2017-10-21", False), ("2017-08-25", False)):
        report(data / GROCER, ["ease", "popular"], cutoff=cutoff, include_seen=include_seen)


def ranking(data: Path) -> None:
    report(data / "ml-1m-quest", [*SINGLES, "ease:l2=238.56"], test=data / "ml-1m-quest" / "test.csv")
    report(data / "online-retail", SINGLES, cutoff=NOVEMBER)
    for name in OTHERS:
        report(data / name, SINGLES)


def prediction(data: Path) -> None:
    with recduck.connect() as db:
        db.load(data / "ml-100k" / "u1.base")
        models = ["item-knn", "item-knn:damping=0", "baseline", "user-pearson"]
        for row in db.evaluate(models, task="predict", test=data / "ml-100k" / "u1.test"):
            print(f"ml-100k u1, {row.model}: RMSE {row.rmse:.4f}, MAE {row.mae:.4f}")


def fuzzy(data: Path) -> None:
    folder, models = data / "ml-latest-small-2016", ["random", "fuzzy-paper", "fuzzy", "popular", "user-iif"]
    rows = duckdb.read_csv(str(folder / "ratings.csv")).select("*, row_number() over () - 1 as line")
    with recduck.connect() as db:
        db.load(rows.filter("line % 5 <> 4"), items=folder / "movies.csv")
        test = rows.filter("line % 5 = 4")
        print(
            "Every fifth row, precision:",
            {row.model: round(row.precision, 4) for row in db.evaluate(models, test=test)},
        )
        errors = db.evaluate(["fuzzy-paper", "fuzzy", "baseline"], task="predict", test=test)
        print("Every fifth row, MAE in distance:", {row.model: round(row.mae / 5, 4) for row in errors})


def new_items(data: Path) -> None:
    """Whole films are held out, and only films with no ratings are ranked. `evaluate` has no such split."""
    with recduck.connect() as db:
        db.load(data / "ml-latest-small-2016" / "ratings.csv", items=data / "ml-latest-small-2016" / "movies.csv")
        with db._connection.lock_session() as session, lab_for(session) as lab:
            split = lab.hold_out(f"select event_id from {lab.source} where item_id::int % 5 = 0")
            trial, board = Trial(lab.train(split), split, 10, Filters(new_items=True)), Board(lab.session)
            for seed in range(5):
                ties = np.random.default_rng(seed).permutation(trial.snapshot.item_count)
                for model in ("random", "fuzzy-paper", "fuzzy", "alike"):
                    board.measure(
                        trial, parse_spec(f"random:seed={seed}" if model == "random" else model), model, seed, ties
                    )
            print("New items, precision:", {row.model: round(row.precision, 4) for row in board.summary()})


if __name__ == "__main__":
    parts = {part.__name__: part for part in (next_item, shops, seasons, grocer, ranking, prediction, fuzzy, new_items)}
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]))
