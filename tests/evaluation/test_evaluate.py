"""Evaluation: each metric worked by hand, and splits that let nothing held out reach training."""

from collections import Counter
from math import log, log2, sqrt
from statistics import fmean, stdev

import duckdb
import pytest
import reference
from helpers import (
    add_incoming,
    approx_rows,
    build_event_table,
    convert_day_to_time,
    create_database,
    create_random_data,
    parse_events,
    run_and_parse,
    store_data,
)
from reference import Data, Event

import recduck
from recduck.errors import RecduckError, UsageError
from recduck.evaluation import splits
from recduck.evaluation.metrics import Board
from recduck.evaluation.training_database import Lab
from recduck.store.dataset import Dataset

# By likes the order is a, b, c, d, e, f. So u's list is b, c, d, and v's is c, d, e, and w's is d, e, f.
TRAINING = Data(
    parse_events("u a 5, v a 5, v b 5, w a 5, w b 5, w c 5, x a 5, x b 5, x c 5, x d 5, x e -, x f -"), {"new": {}}
)
# u hits at ranks 1 and 3 of four likes, v at rank 2 of one, and w misses. x has no new like, and y no training row.
HELD = parse_events("u b 5, u b 4, u c 1, u d 5, u e 5, u f 5, v d 4, v a 5, w new 5, x a 5, y a 5")
DATA = create_random_data(3, timed=True, users=14, items=20, events=170)


@pytest.fixture(scope="module")
def small():
    with create_database(TRAINING) as db:
        yield db


@pytest.fixture(scope="module")
def by_hand(small):
    return small.evaluate("popular", test=build_event_table(HELD), n=3, per_user=True)


@pytest.fixture(scope="module")
def db():
    with create_database(DATA, incoming=20) as db:
        yield db


@pytest.fixture
def trained_on(monkeypatch):
    """For each fold that is run: the positions of the training events, and of the held-out ones."""
    folds, train = [], Lab.train

    def record(lab, split):
        trained = train(lab, split)
        ids = [at for (at,) in lab.session.fetch_rows("select event_id from recduck_source order by 1")]
        queries = ("select event_id from recduck_training", "select event_id from recduck_test")
        folds.append([sorted(ids.index(at) for (at,) in lab.session.fetch_rows(query)) for query in queries])
        assert lab.session.fetch_value("select count(*) from events") == len(folds[-1][0])
        return trained

    monkeypatch.setattr(Lab, "train", record)
    return folds


def naive_ndcg(training, held, spec, n=10):
    found = []
    for user in training.users:
        if wanted := held.liked(user) - training.seen(user):
            listed = reference.recommend(training, spec, user, n=n)
            gain = sum(1 / log2(rank + 2) for rank, row in enumerate(listed) if row[0] in wanted)
            found.append(gain / sum(1 / log2(rank + 2) for rank in range(min(n, len(wanted)))))
    return len(found), fmean(found)


NDCGS = [(1 + 1 / 2) / (1 + 1 / log2(3) + 1 / 2), 1 / log2(3), 0]


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("users", 3),
        ("precision", (2 / 3 + 1 / 3 + 0) / 3),
        ("recall", (2 / 4 + 1 + 0) / 3),
        ("pooled_recall", 3 / 6),
        ("ndcg", fmean(NDCGS)),
        ("map", ((1 + 2 / 3) / 3 + 1 / 2 + 0) / 3),
        ("hit_rate", 2 / 3),
        ("coverage", 5 / 6),
        ("popularity", (log(4) + 2 * log(3) + 6 * log(2)) / 9),
        ("ndcg_low", fmean(NDCGS) - 1.96 * stdev(NDCGS) / sqrt(3)),
        ("ndcg_high", fmean(NDCGS) + 1.96 * stdev(NDCGS) / sqrt(3)),
    ],
)
def test_each_metric_by_hand(by_hand, metric, expected):
    assert getattr(by_hand[0], metric) == pytest.approx(expected)


def test_each_users_results_are_kept_and_the_rest_reported_apart(by_hand):
    rows = [(row.user_id, row.relevant, row.hits, row.ndcg) for row in by_hand.per_user]
    assert rows == approx_rows([("u", 4, 2, NDCGS[0]), ("v", 1, 1, NDCGS[1]), ("w", 1, 0, 0)])
    assert "1 with no training row, 1 with no held-out like" in " ".join(by_hand.notes)


def test_precision_divides_by_n_even_beyond_the_catalogue(small):
    (row,) = small.evaluate("popular", test=build_event_table(parse_events("u b 5, u f 5")), n=100)
    assert (row.precision, row.recall) == pytest.approx((0.02, 1))


def test_a_perfect_list_scores_1_with_more_likes_than_n(small):
    (row,) = small.evaluate("popular", test=build_event_table(parse_events("u b 5, u c 5, u d 5, u e 5")), n=2)
    assert (row.ndcg, row.map, row.precision, row.recall) == pytest.approx((1, 1, 1, 0.5))


def test_a_pair_twice_in_training_counts_once(scratch, by_hand):
    store_data(scratch, Data(TRAINING.events + parse_events("x d 5") * 5, TRAINING.genres))
    assert scratch.evaluate("popular", test=build_event_table(HELD), n=3) == approx_rows(by_hand)


def test_include_seen_scores_reorders(small):
    reorder = build_event_table(parse_events("v b 5"))
    assert small.evaluate("popular", test=reorder, include_seen=True)[0].map == pytest.approx(1 / 2)
    with pytest.raises(RecduckError, match="no user has both"):
        small.evaluate("popular", test=reorder)


def test_without_fills_a_short_list_stays_short(small):
    held = build_event_table(parse_events("u e 5"))
    assert [small.evaluate("user-cf", test=held, fill=fill)[0].recall for fill in (True, False)] == [1, 0]


def test_the_verdict_says_whether_models_can_be_told_apart(scratch):
    """Ten users each have one neighbour, who shows them their own rare item. popular offers them all the same one."""
    training = [Event(f"{who}{at}", f"key{at}") for at in range(10) for who in "uv"]
    training += [Event(f"v{at}", f"rare{at}") for at in range(10)]
    held = build_event_table([Event(f"u{at}", f"rare{at}") for at in range(10)])
    result = store_data(scratch, Data(training)).evaluate(["popular", "user-cf", "user-iif"], test=held, n=1)
    assert [(row.model, row.ndcg) for row in result] == [("user-cf", 1), ("user-iif", 1), ("popular", 0)]
    assert result.notes[-1].endswith("cannot be told apart from user-iif.")


def test_prediction_metrics_by_hand(scratch):
    """u's taste is all Action: fuzzy says 5 for b and 2.5 for c. For d it has no answer, and baseline says 5."""
    genres = {"a": {"Action": 1}, "b": {"Action": 1}, "c": {"Action": 1, "Drama": 1}, "d": {}}
    held = build_event_table(parse_events("u b 4, u b 4, u c 3, u d 2"))
    (row,) = store_data(scratch, Data(parse_events("u a 5"), genres)).evaluate("fuzzy", task="predict", test=held)
    assert [row] == approx_rows([("fuzzy", 3, 2 / 3, 4.5 / 3, 4.5 / 3 / 4, sqrt((1 + 0.25 + 9) / 3))])
    assert row._fields == ("model", "rows", "answered", "mae", "nmae", "rmse")


@pytest.mark.parametrize("options", [{"split": "random"}, {"split": "time"}, {"split": "last"}, {"folds": 2}], ids=str)
def test_a_split_parts_the_events_and_is_scored_as_the_naive_version_would(db, trained_on, options):
    spec = "item-cf:half_life=5,freshness=1"
    result = db.evaluate(spec, per_user=True, **options)
    for fold, (training, held) in enumerate(trained_on):
        assert held and sorted(training + held) == list(range(len(DATA.events)))
        parts = (Data([DATA.events[at] for at in part], DATA.genres) for part in (training, held))
        scores = [row.ndcg for row in result.per_user if row.fold == fold]
        assert (len(scores), fmean(scores)) == pytest.approx(naive_ndcg(*parts, spec))
    assert len(trained_on) == options.get("folds", 1)


def test_a_random_split_takes_a_share_of_each_user_by_the_seed(db, trained_on):
    for seed in (1, 1, 2):
        db.evaluate("popular", split="random", holdout=0.3, seed=seed)
    assert trained_on[0] == trained_on[1] != trained_on[2]
    held = Counter(DATA.events[at].user for at in trained_on[0][1])
    assert all(abs(held[user] - 0.3 * count) <= 0.5 for user, count in Counter(e.user for e in DATA.events).items())


def test_folds_hold_out_every_event_once(db, trained_on):
    db.evaluate("popular", folds=3)
    assert sorted(at for _, held in trained_on for at in held) == list(range(len(DATA.events)))


def test_a_time_split_is_one_cut_for_everyone(db, trained_on):
    db.evaluate("popular", cutoff="2024-01-31")
    assert trained_on[0][1] == [at for at, event in enumerate(DATA.events) if event.day >= 30]


def test_leave_last_out_holds_each_users_newest_event(db, trained_on):
    db.evaluate("popular", split="last")
    held = sorted((DATA.events[at].user, DATA.events[at].day) for at in trained_on[0][1])
    assert held == [(user, max(e.day for e in DATA.events if e.user == user)) for user in DATA.users]


def test_equal_times_are_not_ordered_by_item(scratch, trained_on):
    events = [Event(f"u{user}", item, day=user % 2) for user in range(40) for item in "abcd"]
    store_data(scratch, Data(events)).evaluate("popular", split="last")
    assert {events[at].item for at in trained_on[0][1]} == set("abcd")


def test_a_later_return_does_not_reach_the_past(scratch):
    """Before the cut, v's b is a like, and so it leads u to b."""
    store_data(scratch, Data(parse_events("u a - 1 0, v a - 1 0, v b - 1 1, v b - -1 9, u b - 1 9")))
    assert scratch.evaluate("user-cf", cutoff=convert_day_to_time(5), fill=False)[0].ndcg == 1


def test_changing_held_out_rows_changes_no_recommendation(scratch, monkeypatch):
    lists, measure = [], Board.measure

    def record(board, trial, spec, *arguments):
        with trial.listed(spec) as table:
            lists[-1].append(board.session.fetch_rows(f"from {table} order by all"))
        measure(board, trial, spec, *arguments)

    monkeypatch.setattr(Board, "measure", record)
    past = [event for event in DATA.events if event.day < 30]
    for item, day in (("unlisted", 31), ("3", 300)):
        future = [Event(user, liked, 5, None, day) for user in DATA.users for liked in (item, f"own {item} {user}")]
        lists.append([])
        store_data(scratch, Data(past + future, DATA.genres))
        scratch.evaluate(
            ["trending", "user-iif", "ease:freshness=1,half_life=9", "fuzzy"], cutoff=convert_day_to_time(30)
        )
    assert lists[0] == lists[1] and all(lists[0])


def test_a_fitted_model_does_not_leak_into_an_evaluation(scratch, db):
    store_data(scratch, DATA, incoming=20).fit("ease:l2=1")
    assert scratch.evaluate("ease:l2=1") == approx_rows(db.evaluate("ease:l2=1"))


def test_a_straggler_moves_no_clock_in_an_evaluation(scratch, db):
    """One dislike by a newcomer, years after the rest, must not make every like ancient."""
    add_incoming(store_data(scratch, DATA), parse_events("late 5 1 - 1000"))
    with_straggler, without = (each.evaluate("trending", split="random")[0].ndcg for each in (scratch, db))
    assert with_straggler == pytest.approx(without)


def test_the_default_split_is_by_time_only_with_enough_users(db, small, monkeypatch):
    result = db.evaluate()
    assert {"popular", "trending", "user-iif", "ease"} <= {row.model for row in result}
    assert result.notes[0].startswith("Split: random") and "a time split leaves" in result.notes[0]
    monkeypatch.setattr(splits, "ENOUGH_USERS", 3)
    assert db.evaluate("popular").notes[0].startswith("Split: time")
    with pytest.raises(RecduckError, match="no times"):
        small.evaluate("popular", split="time")


@pytest.mark.parametrize("model", ["user-iif", "item-cf"])
def test_a_sweep_equals_single_runs_and_finds_neighbours_once(db, monkeypatch, model):
    singles = [db.evaluate(f"{model}:k={k}", split="random")[0] for k in (1, 3, 7)]
    calls, real = [], Dataset.find_top_k
    monkeypatch.setattr(Dataset, "find_top_k", lambda *arguments: calls.append(1) or real(*arguments))
    assert db.evaluate(model, sweep="k=1,3,7", split="random") == approx_rows(singles)
    assert len(calls) == 1


@pytest.mark.parametrize(
    "options",
    [{"split": "time", "folds": 3}, {"sweep": "depth=1,2"}, {"sweep": "k="}, {"cutoff": "soon"}, {"holdout": 1}],
    ids=str,
)
def test_a_wrong_call_is_refused(db, options):
    with pytest.raises(UsageError):
        db.evaluate("user-cf", **options)


def test_a_read_only_file_is_evaluated_and_left_unchanged(tmp_path, db):
    file = tmp_path / "data.duckdb"
    create_database(DATA, file, incoming=20).close()
    before = file.read_bytes()
    with recduck.connect(file, read_only=True) as reader:
        result = reader.evaluate(["popular", "user-cf"], split="random")
    assert result == approx_rows(db.evaluate(["popular", "user-cf"], split="random"))
    assert file.read_bytes() == before and list(tmp_path.iterdir()) == [file]
    result.plot(tmp_path / "models.png")
    assert (tmp_path / "models.png").read_bytes().startswith(b"\x89PNG")


def test_the_command_plots_a_sweep_and_stores_each_users_results(tmp_path, capfd):
    file, plot = tmp_path / "data.duckdb", tmp_path / "sweep.svg"
    create_database(DATA, file).close()
    options = ("--model", "user-cf", "--sweep", "k=2,5", "--plot", plot, "--into", "results", "--db", file)
    rows = run_and_parse(capfd, "evaluate", *options)
    assert [row["model"] for row in rows] == ["user-cf:k=2", "user-cf:k=5"]
    assert "<svg" in plot.read_text()
    with duckdb.connect(file, read_only=True) as con:
        means = con.sql("select model, count(*), avg(ndcg) from results group by model order by model").fetchall()
    assert means == approx_rows(((row["model"], int(row["users"]), float(row["ndcg"])) for row in rows), 1e-6)
