"""The search of `fit`. Each synthetic set has a truth planted in it, which the search must find."""

import random
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import (
    build_event_table,
    convert_day_to_time,
    create_database,
    create_random_data,
    get_item_ids,
    parse_events,
    run_and_parse,
    store_data,
)
from processes import ROOT, TIMEOUT_SECONDS
from reference import Data, Event

import recduck
from recduck.errors import RecduckError, UsageError
from recduck.fitting import blend_training, folds, regression, selection
from recduck.fitting.parallel import abreast
from recduck.fitting.regression import Lesson, regress
from recduck.models.spec import parse_spec

ITEMS = 60


def walks(step, users=150, length=8):
    """Each user takes one item a day. `step` gives the next from the random source and the items so far."""
    rng, events = random.Random(0), []
    for user in range(users):
        taken, first_day = [rng.randrange(ITEMS)], rng.randrange(10)
        while len(taken) < length:
            taken.append(step(rng, taken))
        events += [Event(f"u{user}", f"i{item}", day=first_day + at) for at, item in enumerate(taken)]
    return events


SEQUELS = walks(lambda rng, taken: (taken[-1] + 7) % ITEMS if rng.random() < 0.6 else rng.randrange(ITEMS))
HABITS = walks(lambda rng, taken: taken[0] if rng.random() < 0.5 else rng.randrange(ITEMS))


def learned(db):
    return parse_spec(db.sql("select value from settings where key = 'model'")[0].value).coefficients


@pytest.mark.parametrize("has_third", [True, False])
def test_the_regression_recovers_planted_coefficients(has_third):
    rng, c, b = np.random.default_rng(0), np.array([3, 1, 0]), 0.5
    features, fame = rng.exponential(size=(3, 3000, 20)) ** 2, rng.normal(size=(1, 3000, 20))
    features[2] *= has_third
    logits = 3 * np.arcsinh(np.tensordot(c, features, 1) * np.exp(b * fame[0]))
    chosen = np.eye(20)[(logits + rng.gumbel(size=logits.shape)).argmax(axis=1)]
    found, (lift,) = regress([Lesson(*(x.astype(np.float32) for x in (features, fame, np.ones((3000, 20)), chosen)))])
    assert found / found[0] == pytest.approx(c / 3, abs=0.05)
    assert lift == pytest.approx(b, abs=0.05)


def test_a_lesson_with_no_fame_ignores_the_memory_behind_its_empty_array():
    """Two candidates tie, so the chosen one has a chance of a half."""
    no_fame = np.ndarray((0, 1, 2), np.float32, np.full(8, np.nan, np.float32), strides=(0, 0, 0))
    lesson = Lesson(np.ones((1, 1, 2), np.float32), no_fame, np.ones((1, 2), bool), np.array([[1, 0]], np.float32))
    misfit, gradient = regression._misfit(np.array([1, 2], np.float32), lesson)
    assert misfit == pytest.approx(np.log(2))
    assert gradient == pytest.approx([0, 0])


@pytest.mark.parametrize("count", [12, 5])
def test_a_signal_gets_no_share_for_what_it_gives_every_candidate_alike(count):
    """`next` gives 3 to all candidates but two, and `same` gives them 1. The lift just evens out the prior."""
    fame, is_ahead = np.linspace(1, 9, count), np.arange(count) >= 2
    features = np.array([3 * is_ahead * fame, is_ahead * fame, 100 * fame])[:, None]
    lesson = Lesson(features, np.log(fame)[None, None], np.ones((1, count), bool), np.zeros((1, count)))
    leads = blend_training._leads(lesson, np.ones(3), np.array([-1]))
    shares = blend_training._shares(["next.latest", "same.overall", "prior.0"], leads)
    assert shares == {"share.next": 0.75, "share.same": 0.25, "share.prior": 0}


def test_planted_sequels_are_found_and_a_stored_model_loses_only_to_a_better_one(db):
    store_data(db, Data(SEQUELS)).fit("item-cf:k=1")
    board = db.fit()
    assert {row.model: row.remark for row in board}["item-cf:k=1"] == "stored"
    mix = learned(db)
    assert board.model == db.info()[0].model == "blend"
    assert max(mix, key=lambda name: mix[name] * name.startswith("share.")) == "share.next"
    assert "The blend relies on: next" in board.notes[-2] and board.notes[-2] in db.info().notes
    assert "everything from" in board.notes[0] and "last step" in board.notes[0]
    last = {event.user: int(event.item[1:]) for event in SEQUELS}
    firsts = db.recommend_all(1)
    wanted = {user: f"i{(item + 7) % ITEMS}" for user, item in last.items()}
    wanted = {user: item for user, item in wanted.items() if (user, item) not in Data(SEQUELS).history}
    assert np.mean([row.item_id == wanted[row.user_id] for row in firsts if row.user_id in wanted]) > 0.95

    again = db.choose(split="last", seed=1, budget=1e-6)
    assert {row.model: row.remark for row in again}["blend (stored)"] == "chosen"
    assert "the budget ran out" in again.notes[1]
    assert parse_spec(again.model).coefficients == mix


def test_planted_habits_lead_a_list_that_includes_seen_items(db):
    store_data(db, Data(HABITS)).fit("blend", split="last")
    staples = {event.user: event.item for event in reversed(HABITS)}
    assert np.mean([row.item_id == staples[row.user_id] for row in db.recommend_all(1, include_seen=True)]) > 0.9
    assert not set(get_item_ids(db.recommend("u0"))) & Data(HABITS).seen("u0")


def test_a_sparse_sample_tries_nothing_that_it_would_overrate(db, monkeypatch):
    monkeypatch.setattr(folds, "_EVENTS", 450)
    monkeypatch.setattr(folds, "_EVENTS_A_SECOND", 0)
    board = store_data(db, Data(SEQUELS)).choose()
    assert "one user in 3" in board.notes[0]
    assert {row.model.partition(":")[0] for row in board} == {"blend", "ease", "trending", "popular"}
    used = {name.partition(".")[0] for name in parse_spec(board.model).coefficients}
    assert "next" in used and not used & {"hop", "together", "broad"}


def test_a_single_model_is_kept_where_it_measures_better(db, monkeypatch):
    monkeypatch.setattr(selection, "learn", lambda *given, **options: parse_spec("blend;prior.0=1"))
    assert not store_data(db, Data(SEQUELS)).choose(split="last").model.startswith("blend")


def test_a_slow_search_that_finishes_gives_the_same_model(db, monkeypatch):
    first = store_data(db, create_random_data(8, users=30, items=20, events=300)).choose("blend", seed=1)
    monkeypatch.setattr(selection.Clock, "spent", 25)
    again = db.choose("blend", seed=1)
    assert (again.model, again.notes) == (first.model, first.notes)
    assert "the search finished" in first.notes[1] and parse_spec(first.model).coefficients
    assert db.info()[0].fitted_at is None


def test_the_number_of_threads_does_not_change_the_model():
    def choice(threads):
        with recduck.connect(threads=threads) as db:
            return store_data(db, Data(SEQUELS + [event._replace(user=f"h{event.user}") for event in HABITS])).choose()

    one, three = choice(1), choice(3)
    assert (one.model, one.notes) == (three.model, three.notes) and "own.times" in one.model


def test_work_on_a_window_stops_when_the_caller_is_interrupted(db):
    has_begun, steps = threading.Event(), []

    def endless(part):
        with part.snapshot.session.progress("Working", None) as advance:
            has_begun.set()
            while len(steps) < 1000:
                steps.append(advance(1))
                time.sleep(0.01)

    def parts(state):
        yield SimpleNamespace(snapshot=state)
        has_begun.wait(TIMEOUT_SECONDS)
        raise KeyboardInterrupt

    with db._connection.lock_snapshot() as state, pytest.raises(KeyboardInterrupt):
        abreast(endless, parts(state), 2)
    assert len(steps) < 1000


def test_too_little_data_to_compare_still_stores_a_model(db):
    choice = store_data(db, Data(parse_events("u a, v b"))).fit()
    assert "too little data" in choice.notes[0]
    assert get_item_ids(db.recommend("u")) == ["b"]


def test_where_no_one_comes_back_a_part_of_each_order_is_hidden(db):
    orders = [event._replace(day=int(event.user[1:])) for event in SEQUELS]
    choice = store_data(db, Data(orders)).fit("blend")
    assert choice.notes[0] == "Validated on: a fifth of each user's events, at random."
    assert "The blend relies on" in choice.notes[-2]
    assert set(get_item_ids(db.similar_items("i20", 2))) <= {"i6", "i13", "i27", "i34"}  # within two steps of 7


def test_orders_with_no_users_are_told_how_to_be_fitted(db):
    lines = [{"basket": event.user, "item": event.item} for event in SEQUELS]
    db.load(lines, replace_all=True)
    assert "both user_col= and order_col=" in db.choose().notes[0]
    with pytest.raises(RecduckError, match="both user_col= and order_col="):
        db.evaluate(["ease"])
    db.load(lines, replace_all=True, user_col="basket", order_col="basket")
    assert db.evaluate(["ease"])[0].users > 100 and db.bought_together("i20")


def test_a_handful_of_purchases_among_views_does_not_set_the_mix(db):
    rng = np.random.default_rng(0)
    pairs = [(user, user % 2 * 20 + item) for user in range(100) for item in rng.choice(20, 6, replace=False).tolist()]
    kinds = ["view" if at % 25 else "purchase" for at in range(len(pairs))]
    db.load([("user", "item", "event"), *((*pair, kind) for pair, kind in zip(pairs, kinds, strict=True))],
            header=True, replace_all=True)  # fmt: skip
    choice = db.fit()
    assert choice.model == "blend" and "too few users" in " ".join(choice.notes)
    assert all(int(row.item_id) // 20 == int(row.user_id) % 2 for row in db.recommend_all(3))


def test_bare_evaluate_fits_auto_inside_the_training_rows_by_its_own_split(db, monkeypatch):
    calls = []

    def record(stack, state, plan, k, notes):
        calls.append((plan.split, state.session.fetch_value("select max(rated_at) from recduck_events")))
        return folds.windows(stack, state, plan, k, notes)

    monkeypatch.setattr(selection, "windows", record)
    result = store_data(db, Data(SEQUELS)).evaluate(cutoff=convert_day_to_time(12), budget=1e-6)
    assert calls == [("time", convert_day_to_time(11))]
    assert "auto" in [row.model for row in result]
    assert any("the budget ran out" in note for note in result.notes)


def test_the_samples_planted_tastes_are_recovered(db):
    """Each viewer was given two favourite genres of eight, so chance would put about a third of a list in them."""
    db.load(ROOT / "data" / "sample", replace_all=True)
    board = db.fit()
    ndcg = {row.model: row.ndcg for row in board}
    assert ndcg[board.model] > 1.3 * ndcg["popular"]
    db.recommend_all(5, into="lists")
    ((share,),) = db.sql("""
        with favourites as (
            from genre_affinity qualify row_number() over (partition by user_id order by delta desc, genre) <= 2
        ),
        fitting as (select distinct user_id, item_id from favourites join item_genres using (genre))
        select avg((fitting.item_id is not null)::int) from lists left join fitting using (user_id, item_id)
    """)
    assert share > 0.7


def test_what_cannot_be_fitted_so_is_refused(db):
    db.load(build_event_table(parse_events("u a, u b, v a")), replace_all=True)
    with pytest.raises(RecduckError, match="no times to split by"):
        db.fit(split="last")
    with pytest.raises(UsageError, match="needs no search"):
        db.fit("ease", split="random")
    with pytest.raises(RecduckError, match="no model is fitted"):
        db.refit()


def test_fit_and_refit_from_the_terminal(tmp_path, capfd):
    create_database(Data(SEQUELS), file := tmp_path / "data.duckdb").close()
    board = run_and_parse(capfd, "fit", "--split", "last", "--budget", "0.001", "--db", file)
    assert [row["model"] for row in board] == ["blend", "popular"]
    before = run_and_parse(capfd, "recommend", "u0", "--db", file)
    assert run_and_parse(capfd, "refit", "--db", file)[0]["model"] == "blend"
    assert run_and_parse(capfd, "recommend", "u0", "--db", file) == before


def test_a_large_catalogue_is_searched_on_its_busiest_items_and_stored_whole(db, monkeypatch):
    monkeypatch.setattr(folds, "_ITEMS", 40)
    board = store_data(db, Data(SEQUELS)).fit("blend", split="last", budget=0.01)
    assert "the 40 busiest items" in board.notes[0]
    assert db.sql("select count(distinct item_no) from recduck_weights") == [(ITEMS,)]
