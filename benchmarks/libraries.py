"""Compare accuracy and time with LensKit, Surprise and implicit, on the same split of MovieLens.

    python benchmarks/libraries.py DATA_FOLDER [--peers PYTHON] [--sets NAME ...]

PYTHON is an interpreter that has `lenskit` and `scikit-surprise`, which need PyTorch and an older pandas. Every fifth
rating is held out. Each model is at its library's defaults. A time is a whole process, from the CSV file to ten items
for every user, or to a rating for every held-out pair. Models for implicit feedback get the likes: ratings from 4 up.
"""

import argparse
import sys
import tempfile
from pathlib import Path

SOURCES = {"ml-100k": ("u.data", "\t"), "ml-1m": ("ratings.dat", "::")}


def by_recduck(task: str, model: str, train: str, test: str, output: str) -> None:
    import recduck

    with recduck.connect() as db:
        db.load(train)
        if task == "predict":
            db.predict_pairs(test, model=model, output=output)
        else:
            db.fit(model)
            db.recommend_all(output=output)


def by_implicit(task: str, model: str, train: str, test: str, output: str) -> None:
    import numpy as np
    import pandas as pd
    from implicit.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix
    from threadpoolctl import threadpool_limits

    ratings = pd.read_csv(train)
    seen = csr_matrix((ratings.rating.astype(np.float32), (ratings.user_id, ratings.item_id)))
    with threadpool_limits(1, "blas"):
        als, users = AlternatingLeastSquares(random_state=0), np.arange(seen.shape[0])
        als.fit((seen >= 4).astype(np.float32), show_progress=False)
        items, _ = als.recommend(users, seen, N=10)
    columns = {"user_id": users.repeat(10), "rank": np.tile(np.arange(1, 11), len(users)), "item_id": items.ravel()}
    pd.DataFrame(columns).to_csv(output, index=False)


def by_lenskit(task: str, model: str, train: str, test: str, output: str) -> None:
    import pandas as pd
    from lenskit import als, batch, knn, topn_pipeline
    from lenskit.data import from_interactions_df

    ratings = pd.read_csv(train)
    scorer = {
        "ItemKNN": lambda: knn.ItemKNNScorer(feedback="implicit" if task == "rank" else "explicit"),
        "ImplicitMF": als.ImplicitMFScorer,
        "BiasedMF": als.BiasedMFScorer,
    }[model]()
    pipeline = topn_pipeline(scorer, predicts_ratings=task == "predict")
    pipeline.train(from_interactions_df(ratings[ratings.rating >= 4] if task == "rank" else ratings))
    if task == "predict":
        found = batch.predict(pipeline, pd.read_csv(test)[["user_id", "item_id"]], n_jobs=1).to_df()
        found.rename(columns={"score": "rating"}).to_csv(output, index=False)
        return
    # It has seen only the likes, so its lists are made long enough to drop the other rated items from.
    others = ratings[ratings.rating < 4]
    longest = 10 + int(others.user_id.value_counts().max())
    found = batch.recommend(pipeline, ratings.user_id[ratings.rating >= 4].unique(), longest, n_jobs=1).to_df()
    found = found.merge(others, "left", ["user_id", "item_id"]).query("rating != rating")
    found["rank"] = found.groupby("user_id").cumcount() + 1
    found.query("rank <= 10")[["user_id", "rank", "item_id"]].to_csv(output, index=False)


def by_surprise(task: str, model: str, train: str, test: str, output: str) -> None:
    import pandas as pd
    import surprise

    ratings, pairs = pd.read_csv(train), pd.read_csv(test)
    rows = surprise.Dataset.load_from_df(ratings, surprise.Reader(rating_scale=(1, 5))).build_full_trainset()
    fitted = {"SVD": surprise.SVD(random_state=0), "KNNBaseline": surprise.KNNBaseline(verbose=False)}[model].fit(rows)
    if task == "predict":
        pairs["rating"] = [fitted.predict(*pair).est for pair in zip(pairs.user_id, pairs.item_id, strict=True)]
        pairs.to_csv(output, index=False)
        return
    scores = fitted.pu @ fitted.qi.T + fitted.bi  # as `predict` orders them, and far quicker
    for user, item, _ in rows.all_ratings():
        scores[user, item] = -1e9
    best = (-scores).argsort(axis=1)[:, :10]
    lines = [(rows.to_raw_uid(u), at + 1, rows.to_raw_iid(i)) for u, own in enumerate(best) for at, i in enumerate(own)]
    pd.DataFrame(lines, columns=["user_id", "rank", "item_id"]).to_csv(output, index=False)


CONTESTANTS = {
    "rank": ["recduck auto", "recduck ease", "implicit ALS", "lenskit ItemKNN", "lenskit ImplicitMF", "surprise SVD"],
    "predict": ["recduck item-knn", "lenskit ItemKNN", "lenskit BiasedMF", "surprise SVD"],
}


def compare(source: Path, separator: str, peers: str, work: Path) -> None:
    from judging import NDCG, RMSE, judge
    from timing import process, timed

    lines = [",".join(line.split(separator)[:3]) for line in source.read_text().splitlines()]
    train, test, answers = files = [work / f"{name}.csv" for name in ("train", "test", "answers")]
    for path in (train, test):
        chosen = (line for at, line in enumerate(lines) if (at % 5 == 4) == (path == test))
        path.write_text("\n".join(["user_id,item_id,rating", *chosen]))
    for task, metric in (("rank", NDCG), ("predict", RMSE)):
        for contestant in CONTESTANTS[task]:
            library, model = contestant.split()
            python = peers if library in ("lenskit", "surprise") else sys.executable
            took = timed(process, python, __file__, "--one", library, task, model, *files)
            print(f"  {task}, {contestant}: {judge(metric, *files):.4f} in {took:.1f} s")
            answers.unlink()


def main() -> None:
    if sys.argv[1:2] == ["--one"]:
        return globals()[f"by_{sys.argv[2]}"](*sys.argv[3:])
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder with the MovieLens sets")
    parser.add_argument("--peers", default=sys.executable, help="a Python that has LensKit and Surprise")
    parser.add_argument("--sets", nargs="+", choices=list(SOURCES), default=["ml-1m"])
    given = parser.parse_args()
    for name in given.sets:
        print(name)
        with tempfile.TemporaryDirectory() as work:
            compare(given.data / name / SOURCES[name][0], SOURCES[name][1], given.peers, Path(work))


if __name__ == "__main__":
    main()
