"""The two source experiments follow their protocols, checked on small data."""

import random
from math import log
from statistics import fmean

import pytest
import reference
from helpers import create_database, create_random_data, parse_events
from reference import Data, Event

from recduck.errors import RecduckError, UsageError

DATA = create_random_data(9, users=25, items=30, events=320)


@pytest.fixture(scope="module")
def db():
    with create_database(DATA) as db:
        yield db


@pytest.fixture(scope="module")
def usercf(db):
    return db.reproduce("usercf")


@pytest.fixture(scope="module")
def fuzzy(db):
    return db.reproduce("fuzzy", repeats=1)


@pytest.mark.parametrize("model", ["popular", "user-cf:k=5", "user-iif:k=80", "item-cf:k=10", "item-iuf:k=10"])
def test_usercf_follows_the_notes_protocol(usercf, model):
    draw = random.Random(1)
    parts = ([], [])
    for event in DATA.events:
        parts[draw.randint(0, 7) == 0].append(Event(event.user, event.item))
    training, held = map(Data, parts)
    wanted = {user: items for user in training.users if (items := held.seen(user) - training.seen(user))}
    listed = [(user, row[0]) for user in wanted for row in reference.recommend(training, model, user, fill=False)]
    hits = sum(item in wanted[user] for user, item in listed)
    row = next(row for row in usercf if row.model == model)
    assert row.precision == pytest.approx(hits / 10 / len(wanted))
    assert row.pooled_recall == pytest.approx(hits / sum(map(len, wanted.values())))
    assert row.coverage == pytest.approx(len({item for _, item in listed}) / len(training.items))
    assert row.popularity == pytest.approx(fmean(log(1 + len(training.seen_by(item))) for _, item in listed))


def test_a_claim_that_fails_is_reported(usercf, tmp_path):
    """Random data has no tastes for neighbours to share."""
    assert any(note.startswith("Does not hold: UserCF about doubles MostPopular") for note in usercf.notes)
    usercf.plot(tmp_path / "k.svg")
    assert "<svg" in (tmp_path / "k.svg").read_text()


def test_fuzzy_prints_the_papers_figures_beside_ours(fuzzy):
    precisions = {(row.model, row.split): row.paper_precision for row in fuzzy if row.hit == "exact"}
    paper = {"genre-cosine": [0.32, 0.24], "fuzzy-item": [0.55, 0.53], "fuzzy-paper": [0.39, 0.36, 0.81]}
    paper["random"] = [None] * 3
    assert precisions == {(model, at + 1): x for model, figures in paper.items() for at, x in enumerate(figures)}
    errors = {(row.model, row.split): (row.paper_mae, row.paper_nmae, row.paper_rmse) for row in fuzzy if not row.hit}
    assert errors["user-pearson", 1] == (0.14, 0.23, 0.19)
    assert errors["fuzzy-user", 2] == (0.10, 0.17, 0.18)
    assert errors["fuzzy-paper", 3] == (0.05, 0.04, 0.10)
    assert any(note.startswith("Users in split 3:") for note in fuzzy.notes)


def test_a_looser_hit_never_lowers_precision(fuzzy):
    measured = {(row.split, row.model, row.hit): row for row in fuzzy if row.hit and row.users}
    assert {1, 2} <= {split for split, _, _ in measured}
    for (split, model, _), row in measured.items():
        assert measured[split, model, "exact"].precision <= row.precision
        assert all(0 <= x <= 1 + 1e-9 for x in (row.precision, row.precision_at_l, row.average_precision, row.ndcg))


def test_split_2_leaves_the_item_rule_no_hits(fuzzy):
    assert [row.precision for row in fuzzy if (row.split, row.model, row.hit) == (2, "fuzzy-item", "exact")] == [0]


def test_refusals(db):
    for experiment, repeats in (("svd", None), ("usercf", 0), ("usercf", 9)):
        with pytest.raises(UsageError):
            db.reproduce(experiment, repeats=repeats)
    with (
        create_database(Data(parse_events("u a 5, u b 4"))) as plain,
        pytest.raises(RecduckError, match="ratings and genres"),
    ):
        plain.reproduce("fuzzy")
