"""Published and independently computed figures on public data sets."""

import csv

import pyarrow as pa
import pytest

import recduck

# Precision, pooled recall, coverage and popularity on fold 0 of MovieLens 1M. With 5 or 10 neighbours many items tie,
# and the usual precisions, .1700 and .2046, leave those in no set order. Those two rows are instead from a separate
# NumPy calculation in which the better-liked item goes first, as it does here.
FOLD_0 = {
    "popular": (0.1285, 0.0617, 0.0247, 7.724),
    "user-cf:k=5": (0.1861, 0.0894, 0.4699, 6.964),
    "user-cf:k=10": (0.2057, 0.0988, 0.4133, 6.991),
    "user-cf:k=20": (0.2309, 0.1109, 0.3263, 7.105),
    "user-cf:k=40": (0.2472, 0.1187, 0.2580, 7.204),
    "user-cf:k=80": (0.2523, 0.1212, 0.2033, 7.289),
    "user-cf:k=160": (0.2491, 0.1197, 0.1534, 7.370),
    "user-iif:k=80": (0.2536, 0.1218, 0.2133, 7.261),
    "item-cf:k=10": (0.2201, 0.1057, 0.1932, 7.249),
    "item-iuf:k=10": (0.2251, 0.1081, 0.1753, 7.346),
}


@pytest.fixture(scope="module")
def ml_1m(real_data):
    with recduck.connect() as db:
        db.load(real_data / "ml-1m")
        yield db


@pytest.fixture(scope="module")
def usercf(ml_1m):
    return ml_1m.reproduce("usercf")


@pytest.mark.parametrize("model", FOLD_0)
def test_the_notes_table(usercf, model):
    row = next(row for row in usercf if row.model == model)
    assert (row.precision, row.pooled_recall) == pytest.approx(FOLD_0[model][:2], abs=0.0005)
    assert (row.coverage, row.popularity) == pytest.approx(FOLD_0[model][2:], abs=0.005)


def test_the_notes_claims_hold(usercf):
    assert "124,828 rows" in usercf.notes[0]
    assert [note.partition(":")[0] for note in usercf.notes[1:] if "old" in note.partition(":")[0]] == ["Holds"] * 7


def test_a_user_gets_ten_titled_films(ml_1m):
    assert [bool(row.title) and row.source for row in ml_1m.recommend(1)] == ["user-iif"] * 10


def test_toy_story_brings_up_its_kin(ml_1m):
    titles = {row.title for row in ml_1m.similar_items("Toy Story (1995)")}
    assert {"Toy Story 2 (1999)", "Aladdin (1992)"} <= titles


def test_the_fuzzy_figures(real_data):
    folder = real_data / "ml-latest-small-2016"
    with (folder / "ratings.csv").open() as file:
        rows = list(csv.DictReader(file))
    training, held = (pa.Table.from_pylist([r for at, r in enumerate(rows) if (at % 5 == 4) == x]) for x in (0, 1))
    precisions = {"random": 0.002, "fuzzy-paper": 0.029, "fuzzy": 0.029, "popular": 0.126, "user-iif": 0.197}
    with recduck.connect() as db:
        db.load(training, items=folder / "movies.csv")
        ranked = db.evaluate(list(precisions), test=held)
        predicted = db.evaluate(["fuzzy-paper", "fuzzy"], task="predict", test=held)
    assert {row.model: row.precision for row in ranked} == pytest.approx(precisions, abs=0.005)
    distances = {row.model: row.mae / 5 for row in predicted}
    assert distances == pytest.approx({"fuzzy-paper": 0.204, "fuzzy": 0.181}, abs=0.005)


def test_rating_prediction_on_u1(real_data):
    with recduck.connect() as db:
        db.load(real_data / "ml-100k/u1.base")
        rows = db.evaluate(["item-knn", "user-pearson", "baseline"], task="predict", test=real_data / "ml-100k/u1.test")
    rmse = {row.model: row.rmse for row in rows}
    assert rmse.pop("item-knn") <= 0.939
    assert rmse == pytest.approx({"user-pearson": 0.965, "baseline": 0.960}, abs=0.005)


def test_ease_reaches_its_published_figure(real_data):
    with recduck.connect() as db:
        db.load(real_data / "ml-1m-quest/train.csv")
        (row,) = db.evaluate("ease:l2=238.56", test=real_data / "ml-1m-quest/test.csv")
    assert row.ndcg == pytest.approx(0.336, abs=0.004)
