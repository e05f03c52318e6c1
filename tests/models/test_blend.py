"""The blend as it is stored and served, with coefficients that are given. test_search.py has how they are learned."""

from math import asinh

import numpy as np
import pyarrow as pa
import pytest
import reference
from helpers import (
    DATA_SHAPES,
    add_incoming,
    approx_rows,
    build_event_table,
    convert_day_to_time,
    create_random_data,
    force_backend,
    get_item_ids,
    parse_events,
    store_data,
)
from reference import MIX, Data

from recduck.engine.csr import CsrMatrix
from recduck.errors import UsageError
from recduck.models.blend import weights
from recduck.models.blend.scorer import BlendScorer
from recduck.results import Choice
from recduck.store.history import BatchHistory


def blend(mix):
    return "blend;" + ",".join(f"{name}={value}" for name, value in mix.items())


def scored(rows):
    return {row.item_id: row.score for row in rows if row.source == "blend" and row.score > 1e-4}


def near(scores):
    """The stored weights have 6 decimals."""
    return pytest.approx({item: score for item, score in scores.items() if score > 1e-4}, abs=2e-5)


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(DATA_SHAPES)))
def test_both_rankers_equal_the_naive_version(db, seed, kind):
    data = create_random_data(seed, **DATA_SHAPES[kind], users=6, events=70)
    store_data(db, data, incoming=10).fit(blend(MIX))
    everyone = db.recommend_all(99, include_seen=True)
    for user in data.users:
        assert scored(row for row in everyone if row.user_id == user) == near(reference.blend(data, MIX, user))
    user, basket = data.users[0], data.items[:2]
    own = [row for row in everyone if row.user_id == user]
    assert db.sql(f"from recommend({user}, n := 99, include_seen := true)") == approx_rows(own)
    assert scored(db.sql(f"from recommend_basket({basket}, n := 99, include_seen := true)")) == near(
        reference.blend(data, MIX, basket=basket)
    )
    item = next(row.item_id for row in own if row.item_id in data.liked(user))
    with force_backend("engine"):
        assert scored(db.recommend_basket(basket, 99, include_seen=True)) == near(
            reference.blend(data, MIX, basket=basket)
        )
        reasons = db.why(user, item)
    assert sorted(db.sql(f"from why({user}, {item})")) == approx_rows(sorted(reasons))
    assert sum(reason.contribution for reason in reasons) == pytest.approx(scored(own)[item])


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(DATA_SHAPES)))
def test_a_blend_of_whole_histories_needs_no_steps(db, monkeypatch, seed, kind):
    data = create_random_data(seed, **DATA_SHAPES[kind], users=6, events=70)
    mix = {name: value for name, value in MIX.items() if not name.endswith(("recent", "latest")) and "own" not in name}
    store_data(db, data, incoming=10).fit(blend(mix))
    monkeypatch.setattr(BatchHistory, "timeline", None)
    everyone = db.recommend_all(99, include_seen=True)
    for user in data.users:
        assert scored(row for row in everyone if row.user_id == user) == near(reference.blend(data, mix, user))
    visit = {"likes": data.items[:1], "dislikes": data.items[1:2]}
    with force_backend("sql"):
        expected = db.recommend(data.users[0], 99, **visit)
    with force_backend("engine"):
        assert db.recommend(data.users[0], 99, **visit) == approx_rows(expected)


SERIES = Data(parse_events("v a - - 1, v b - - 2, w a - - 1, w b - - 3, w c - - 40, x c - - 40, u a - - 4, u a - - 5"))


@pytest.mark.parametrize("ranker", ["sql", "engine"])
def test_why_says_what_links_each_item(db, ranker):
    store_data(db, SERIES).fit(blend({"next.latest": 1, "together.overall": 0.1, "prior.0": 0.1, "own.times": 1}))
    with force_backend(ranker):
        assert [row[:2] for row in db.why("u", "b")] == [("a", "a: often chosen next"), ("prior", "popular now")]
        assert db.why("u", "a")[0] == approx_rows([("a", "a: chosen before", 2 / 2**0.5)])[0]


def test_what_is_in_fashion_moves_a_list_but_no_basket_or_neighbour(db):
    store_data(db, SERIES).fit(blend({"together.overall": 1, "prior.3": 1, "lift.0": -1, "lift.3": 1}))
    assert get_item_ids(db.recommend("u")) == ["c", "b"]
    assert get_item_ids(db.recommend_basket(["a"])) == get_item_ids(db.similar_items("a")) == ["b", "c"]


def test_one_order_makes_no_rare_item_the_nearest_neighbour(db):
    """Before trust, `rare` leads by 1 / sqrt(3) to 2 / sqrt(22), under a root. Its trust is 1/6, against 4/5."""
    events = ["u0 tea, u0 pot, u1 tea, u1 pot, u2 tea, u2 rare", *(f"v{user} pot" for user in range(18))]
    store_data(db, Data(parse_events(", ".join(events)))).fit(blend({"together.overall": 1}))
    pot, rare = db.similar_items("tea")
    assert (pot.item_id, rare.item_id) == ("pot", "rare")
    assert pot.score / rare.score == pytest.approx((2 / 22**0.5 * 3**0.5) ** 0.5 * (4 / 5) / (1 / 6), rel=1e-4)


def test_one_late_order_does_not_decide_what_is_in_season(db):
    events = [f"u{user} hot - - 9, u{user} old - - 0" for user in range(12)]
    store_data(db, Data(parse_events(", ".join([*events, "late stray - - 70, me old - - 0"])))).fit(
        blend({"prior.3": 1})
    )
    mean = (12 + 13 * 0.5**3 + 1) / 3  # as of day 9, with the stray counted once
    assert scored(db.recommend("me")) == near({"hot": asinh(4 * 12 / mean), "stray": asinh(4 / mean)})


@pytest.mark.parametrize("ranker", ["sql", "engine"])
def test_a_dislike_lowers_its_look_alikes_and_raises_nothing(db, ranker):
    data = create_random_data(11, timed=True, users=12, items=16, events=90)
    user = data.users[0]
    store_data(db, data).fit(blend(MIX))
    with force_backend(ranker):
        before = scored(db.scores(user))
        disliked = next(iter(before))
        db.rate(user, disliked, 1)
        after = scored(db.scores(user))
    assert all(score <= before[item] + 1e-12 for item, score in after.items())
    look_alike = next(item for item in get_item_ids(db.similar_items(disliked, 99)) if item in after)
    assert after[look_alike] < before[look_alike]


def test_the_lines_of_an_order_are_one_step(db):
    rows = [("v", "a", 1, "1"), ("v", "b", 2, "2"), ("w", "c", 1, "3"), ("w", "d", 2, "4")]
    rows += [("u", "a", 3, "5"), ("u", "c", 3.01, "5"), ("x", "a", 3, "6"), ("x", "c", 3.01, "7")]
    users, items, days, orders = zip(*rows, strict=True)
    table = {"user_id": users, "item_id": items, "rated_at": list(map(convert_day_to_time, days)), "order_id": orders}
    db.load(pa.table(table), replace_all=True)
    db.fit(blend({"next.latest": 1}))
    assert (sorted(get_item_ids(db.scores("u"))), get_item_ids(db.scores("x"))) == (["b", "d"], ["d"])
    assert sorted(get_item_ids(db.recommend_all(users=["u"], fill=False))) == ["b", "d"]


@pytest.mark.parametrize("ranker", ["sql", "engine"])
def test_a_history_is_read_live(db, ranker):
    store_data(db, SERIES).fit(blend({"next.latest": 1}))
    with force_backend(ranker):
        assert get_item_ids(db.scores("u")) == ["b", "c"]
        add_incoming(db, parse_events("u c - - 41, new b - - 41"))
        assert (get_item_ids(db.scores("u")), get_item_ids(db.scores("new"))) == ([], ["c"])


@pytest.mark.parametrize("ranker", ["sql", "engine"])
@pytest.mark.parametrize(("model", "words"), [(blend({"together.overall": 1}), ": similar description"), ("ease", "")])
def test_an_item_loaded_after_the_fit_is_linked_by_its_words(db, ranker, model, words):
    items = {"item_id": ["a", "b", "c"], "title": ["Cake stand", "Night light", "Garden hose"]}
    db.load(build_event_table(SERIES.events), items=pa.table(items), replace_all=True)
    db.fit(model)
    with force_backend(ranker):
        assert "d" not in get_item_ids(db.recommend("u"))
        db.load(items=pa.table({"item_id": ["d"], "title": ["Cake tin"]}))
        assert get_item_ids(db.similar_items("d")) == get_item_ids(db.recommend_basket(["d"], fill=False)) == ["a"]
        assert "d" in get_item_ids(db.scores("u"))
        assert [reason.label for reason in db.why("u", "d")] == [f"Cake stand{words}"]
        best = sorted(db.similar_items(item)[0].score for item in "abc")
        likeness = db.similar_items("d", model="alike")[0].score
        assert db.similar_items("d")[0].score == pytest.approx(likeness * best[1])


def test_refit_keeps_the_coefficients_and_takes_in_new_events(db):
    data = create_random_data(2, timed=True)
    store_data(db, Data(data.events[:40], data.genres)).fit(blend(MIX))
    add_incoming(db, data.events[40:])
    assert [(row.model, row.ndcg) for row in db.refit()] == [("blend", None)]
    assert scored(db.scores(data.users[0], include_seen=True)) == near(reference.blend(data, MIX, data.users[0]))
    assert db.info()[0].events_added_since_fit == 0
    assert db.recommend(data.users[0], model="blend") == approx_rows(db.recommend(data.users[0]))


def test_evaluate_learns_a_stored_blend_again_from_the_training_rows(db, monkeypatch):
    def choose(trained, plan, spec):
        learned_from.append(trained.session.fetch_value("select count(*) from events"))
        return Choice.from_unmeasured(blend({"together.overall": 1}), "blend")

    learned_from = []
    store_data(db, SERIES).fit(blend({"next.latest": 1}))
    monkeypatch.setattr("recduck.database.select_model", choose)
    db.evaluate("blend", cutoff=str(convert_day_to_time(3)))
    assert learned_from == [3]


@pytest.mark.parametrize("model", ["blend;next", "blend;next.latest=nan", "ease;l2=3"])
def test_coefficients_that_cannot_be_read_are_refused(db, model):
    with pytest.raises(UsageError, match="cannot read"):
        store_data(db, SERIES).fit(model)


def test_ballots_that_are_too_many_to_keep_give_the_same_lists(db, monkeypatch):
    data = create_random_data(11, timed=True, users=12, items=16, events=90)
    store_data(db, data, incoming=5).fit(blend(MIX))
    with force_backend("sql"):
        expected = [approx_rows(db.recommend(user)) for user in data.users]
    monkeypatch.setattr(BlendScorer, "bytes_per_pair", 10**9)
    with force_backend("engine"):
        assert [db.recommend(user) for user in data.users] == expected


@pytest.mark.parametrize(("k", "kept"), [(1, "a"), (2, "ad"), (4, "abdc")])
def test_half_of_the_stored_links_go_to_likely_items(db, k, kept):
    """Only d is popular. Times their likes plus 20, the links to a, b, c and d are worth 84, 63, 42 and 70."""
    store_data(db, Data(parse_events(", ".join(["u a, u b, u c", *(f"v{user} d" for user in range(50))]))))
    with db._connection.lock_snapshot() as state:
        places = [state.catalog.item_ids.index(item) for item in "abcd"]
        links = CsrMatrix.from_coordinates(np.zeros(4), np.array(places), (4, 4), np.array([4, -3, 2, 1]))
        found = weights.select_entries(state, [links], np.ones(1), np.ones(4), k)
    assert "".join("abcd"[places.index(place)] for place in found.indices) == kept


def test_a_dislike_votes_against_its_nearest_links_alone(db, monkeypatch):
    monkeypatch.setattr(weights, "_DISLIKE_NEIGHBOR_COUNT", 2)
    data = create_random_data(11, timed=True, users=12, items=16, events=90)
    store_data(db, data).fit(blend({"together.overall": 1}))
    before, found = scored(db.recommend(likes="7", n=99, fill=False)), 0
    for disliked in before:
        after = scored(db.recommend(likes="7", dislikes=disliked, n=99, fill=False))
        lowered = {item for item in before.keys() - {disliked} if after.get(item, 0) < before[item] - 1e-9}
        links = {j: value for (i, j), value in reference.signals(data)["together"].items() if i == disliked}
        assert lowered == set(sorted(links, key=links.get)[-2:]) & before.keys()
        found += len(lowered)
    assert found
