"""From a CSV file to ten items a user, as a user of pandas and implicit would write it.

python peers.py knn|als RATINGS.csv OUT.csv THREADS
"""

import os
import sys

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as implicit asks: its own threads do the work

import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from implicit.nearest_neighbours import CosineRecommender
from scipy.sparse import csr_matrix


def recommend_all(kind: str, source: str, output: str, threads: int) -> None:
    ratings = pd.read_csv(source, usecols=["user_id", "item_id"])
    (user, users), (item, items) = pd.factorize(ratings.user_id), pd.factorize(ratings.item_id)
    matrix = csr_matrix((np.ones(len(ratings), np.float32 if kind == "als" else np.float64), (user, item)))
    del ratings, user, item
    if kind == "als":
        model = AlternatingLeastSquares(num_threads=threads, random_state=0)
    else:
        model = CosineRecommender(K=80, num_threads=threads)
    model.fit(matrix, show_progress=False)
    ids, scores = model.recommend(np.arange(len(users)), matrix, N=10)
    columns = {"user_id": np.repeat(users, 10), "rank": np.tile(np.arange(1, 11), len(users))}
    pd.DataFrame(columns | {"item_id": items[ids.ravel()], "score": scores.ravel()}).to_csv(output, index=False)


if __name__ == "__main__":
    recommend_all(*sys.argv[1:4], int(sys.argv[4]))
