"""Rating prediction: equal to the naive version, inside the scale, and honest about which model answered."""

from itertools import product

import pyarrow as pa
import pytest
import reference
from helpers import approx_rows, create_database, draw_datasets, parse_events, run_and_parse, run_examples, store_data
from reference import Data

from recduck.errors import RecduckError
from recduck.models import fuzzy
from recduck.models.base import MODELS
from recduck.recommending import predict

SPECS = [
    "baseline",
    "item-knn:k=2,damping=0",
    "item-knn:damping=0.05",
    "user-pearson",
    "user-pearson:k=2,min_similarity=0.3",
    "fuzzy-user:epsilon=0.7",
    "fuzzy-user:epsilon=0.5,over=co-rated",
    "fuzzy",
    "fuzzy-paper:epsilon=0.2",
]
SMALL = Data(parse_events("u a 5, u b 3, v a 4, v b 2, v c 5, w c 1"), {"a": {"Action": 1}, "c": {"Drama": 1}, "d": {}})


def pairs_table(pairs):
    return pa.table({"user_id": [user for user, _ in pairs], "item_id": [item for _, item in pairs]})


def check_predictions(db, data, spec):
    pairs = [pair for pair in product(data.users, data.items) if pair not in data.ratings]
    answers = [reference.predict(data, spec, *pair) for pair in pairs]
    expected = [(*pair, x, data.distance(x), source) for pair, (x, source) in zip(pairs, answers, strict=True)]
    assert db.predict_pairs(pairs_table(pairs), model=spec) == approx_rows(expected, 1e-7), spec


def test_every_model_has_a_naive_version():
    assert {spec.partition(":")[0] for spec in SPECS} == set(MODELS["predict"])


@run_examples(3)
def test_models_equal_their_naive_versions(db, draw):
    data = draw.draw(draw_datasets(events=75))
    store_data(db, data, incoming=20)
    for spec in SPECS:
        check_predictions(db, data, spec)


@run_examples(1)
def test_working_in_steps_changes_nothing(db, draw):
    data = draw.draw(draw_datasets())
    store_data(db, data)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(predict, "_ROWS_PER_CHUNK", 100)
        patch.setattr(fuzzy, "_CELLS_PER_CHUNK", 30)
        for spec in ("item-knn:damping=0", "user-pearson", "fuzzy"):
            check_predictions(db, data, spec)


def test_baseline_by_hand(db):
    mean = 20 / 6
    a, b, c = (9 - 2 * mean) / 12, (5 - 2 * mean) / 12, (6 - 2 * mean) / 12
    rating = mean + c + (8 - 2 * mean - a - b) / 17
    rows = store_data(db, SMALL).predict("u", "c", model="baseline")
    assert rows.columns == ["user_id", "item_id", "rating", "distance", "source"]
    assert rows == approx_rows([("u", "c", rating, 1 - rating / 5, "baseline")])


def test_a_prediction_is_clipped_to_the_scale(db):
    """u's mean is 4, and v rates c 4/3 above their own."""
    assert store_data(db, SMALL).predict("u", "c", model="user-pearson") == approx_rows(
        [("u", "c", 5.0, 0.0, "user-pearson")]
    )
    assert db.predict("u", "c", model="fuzzy") == approx_rows([("u", "c", 1.0, 0.8, "fuzzy")])


def test_distance_on_a_scale_below_zero(db):
    data = Data(parse_events("u a 10, u b -10, v a 0, v c 5"), {"a": {"x": 1}, "c": {"x": 1, "y": 1}}, (-10, 10))
    assert store_data(db, data).predict("u", "c", model="fuzzy") == approx_rows([("u", "c", 0.0, 0.5, "fuzzy")])


@pytest.mark.parametrize("model", MODELS["predict"])
def test_baseline_stands_in_and_says_so(db, model):
    rows = store_data(db, SMALL).predict_pairs(
        pairs_table([("u", "d"), ("nobody", "nothing"), ("u", "d")]), model=model
    )
    assert [row.source for row in rows] == ["baseline"] * 3
    assert rows[1].rating == pytest.approx(20 / 6)
    assert "nobody" in rows.notes[0]


@pytest.mark.parametrize("rating", [0, 4])
def test_equal_ratings_predict_that_rating(db, rating):
    store_data(db, Data([event._replace(rating=rating) for event in SMALL.events], scale=(0, 5)))
    for model in ("item-knn", "user-pearson", "fuzzy-user"):
        assert db.predict("u", "c", model=model)[0].rating == pytest.approx(rating)


def test_refusals(db):
    store_data(db, Data(SMALL.events))
    for arguments, model, message in (
        (("nobody", "a"), "baseline", "unknown user 'nobody'"),
        (("u", "nothing"), "baseline", "unknown item 'nothing'"),
        (("u", "c"), "popular", "unknown prediction model"),
        (("u", "c"), "fuzzy", "needs genres"),
    ):
        with pytest.raises(RecduckError, match=message):
            db.predict(*arguments, model=model)
    with pytest.raises(RecduckError, match="no ratings"):
        store_data(db, Data(parse_events("u a, v a, v b"))).predict("u", "b")


def test_the_command_takes_one_pair_or_a_file(tmp_path, capfd):
    file = tmp_path / "small.duckdb"
    create_database(SMALL, file).close()
    (tmp_path / "pairs.csv").write_text("user_id,item_id\nw,a\nu,c\n")
    options = ("--model", "baseline", "--db", file)
    rows = run_and_parse(capfd, "predict", "--pairs", tmp_path / "pairs.csv", *options)
    expected = reference.baseline(SMALL)
    assert [float(row["rating"]) for row in rows] == pytest.approx([expected("w", "a"), expected("u", "c")])
    assert run_and_parse(capfd, "predict", "u", "Item c", *options) == rows[1:]
