"""The public views and the ranking models equal their naive versions on random small data."""

from itertools import product
from math import log

import pytest
import reference
from helpers import (
    DATA_SHAPES,
    add_incoming,
    approx_rows,
    build_event_table,
    convert_day_to_time,
    draw_datasets,
    draw_small_data,
    force_backend,
    get_scored_items,
    parse_events,
    run_examples,
    store_data,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import Data

import recduck

SPECS = [
    "popular",
    "user-cf:k=3",
    "user-iif:k=4",
    "item-cf:k=3,shrink=2",
    "item-iuf:k=4",
    "ease:l2=2",
    "rp3beta:k=4,alpha=0.8,beta=0.3",
    "fuzzy",
    "fuzzy-paper",
    "fuzzy-item:radius=0.25",
    "genre-cosine:epsilon=0.3",
]
TIMED_SPECS = ["trending:half_life=3", "item-cf:half_life=1", "user-iif:freshness=0.5", "ease:half_life=9,freshness=1"]


def expected_views(data):
    def links(keys, similarities):
        return [(key, other, value, similarities(key, True)[other]) for key in keys
            for other, value in sorted(similarities(key, False).items())]  # fmt: skip

    def pair(key, events):
        days = [event.day for event in events if event.day is not None]
        return *key, data.ratings.get(key), data.amounts.get(key), convert_day_to_time(max(days, default=None))

    raters = {item: sorted(data.seen_by(item)) for item in data.items if data.seen_by(item)}
    iif = {item: 1 / log(1 + len(users)) for item, users in raters.items()}
    shared = {(u, v): data.seen(u) & data.seen(v) for u, v in product(data.users, repeat=2) if u != v}
    return {
        "ratings": [pair(*entry) for entry in sorted(data.history.items())],
        "likes": sorted(data.likes),
        "(select item_id, list_sort(users), user_count from item_users)": [(i, u, len(u)) for i, u in raters.items()],
        "iif_weights": list(iif.items()),
        "co_rated": [(*users, len(both), sum(iif[i] for i in both)) for users, both in shared.items() if both],
        "user_similarity": links(data.users, lambda u, iif: reference.user_similarities(data, data.seen(u), u, iif)),
        "item_similarity": links(data.items, lambda item, iuf: reference.item_similarities(data, item, iuf)),
        "genre_affinity": [
            (user, genre, *counts)
            for user in data.users
            for genre, counts in reference.affinity(data, reference.distances(data, user), floor=0.0001).items()
        ],
    }


def check_views(db, data):
    events = db.sql("select * exclude (event_id) from events order by event_id")
    assert events == [(*event[:4], convert_day_to_time(event.day), event.kind, None) for event in data.events]
    for view, rows in expected_views(data).items():
        assert db.sql(f"from {view} order by all") == approx_rows(rows), view


def check_models(db, data, specs, rankers=("sql", "engine"), **asker):
    ((filler,),) = db.sql("select recduck_filler()")  # chosen at the load, before the rows of incoming
    for spec in specs:
        expected = approx_rows(reference.recommend(data, spec, n=20, filler=filler, **asker))
        for ranker in rankers:
            with force_backend(ranker):
                rows = db.recommend(asker.get("user"), 20, likes=asker.get("basket"), model=spec)
            assert get_scored_items(rows) == expected, (spec, ranker)


@pytest.mark.parametrize("kind", DATA_SHAPES)
@run_examples(2)
def test_views(db, kind, draw):
    data = draw.draw(draw_datasets(**DATA_SHAPES[kind]))
    check_views(store_data(db, data, incoming=draw.draw(st.sampled_from([25, 0]))), data)


@pytest.mark.parametrize("kind", DATA_SHAPES)
@run_examples(1)
def test_models_for_a_user(db, kind, draw):
    data = draw.draw(draw_datasets(**DATA_SHAPES[kind]))
    store_data(db, data, incoming=draw.draw(st.sampled_from([25, 0])))
    check_models(db, data, SPECS + TIMED_SPECS * data.has_times, user=draw.draw(st.sampled_from(data.users)))


@given(st.data())
@settings(max_examples=40)
def test_any_model_on_any_data(db, draw):
    """The events and the options are drawn one by one, so a failure shrinks to a small case."""
    data = draw.draw(draw_small_data())
    store_data(db, data, incoming=draw.draw(st.integers(0, len(data.events) - 1)))
    has_times = db.info()[0].newest_at is not None
    spec = draw.draw(st.sampled_from(SPECS + TIMED_SPECS * has_times))
    check_models(db, data, [spec], ["sql"], user=data.events[-1].user)
    for user in data.users:
        check_models(db, data, [spec], ["engine"], user=user)


@pytest.mark.parametrize("kind", ["rated, timed", "orders"])
@run_examples(1)
def test_models_for_a_basket(db, kind, draw):
    data = draw.draw(draw_datasets(**DATA_SHAPES[kind]))
    basket = draw.draw(st.lists(st.sampled_from(data.items), min_size=2, max_size=4, unique=True))
    check_models(store_data(db, data, incoming=10), data, SPECS + TIMED_SPECS * data.has_times, basket=basket)


@pytest.mark.parametrize("kind", DATA_SHAPES)
@run_examples(1)
def test_folding_incoming_rows_changes_nothing(db, kind, draw):
    data = draw.draw(draw_datasets(**DATA_SHAPES[kind]))
    user = data.events[-1].user
    store_data(db, data, incoming=30).fit("popular")
    assert not db.sql("from incoming")
    check_views(db, data)
    check_models(db, data, ["user-iif:k=3"], user=user)


@pytest.mark.parametrize("kind", DATA_SHAPES)
@run_examples(1)
def test_an_appending_load_folds_incoming_rows(db, kind, draw):
    data = draw.draw(draw_datasets(**DATA_SHAPES[kind]))
    added = [event._replace(user="new") for event in data.events[:3]]
    added = [event._replace(kind=None) for event in added]
    store_data(db, data, incoming=30).load(build_event_table(added), append=True)
    assert not db.sql("from incoming")
    both = Data(data.events + added, data.genres)
    check_views(db, both)
    check_models(db, both, ["user-iif:k=3"], user="new")


@run_examples(2)
def test_similar_items(db, draw):
    data = draw.draw(draw_datasets())
    item = draw.draw(st.sampled_from(data.events)).item
    store_data(db, data, incoming=15)
    for model, options in {"auto": {"shrink": 10}, "item-cf": {}, "item-iuf": {"iuf": True}}.items():
        near = reference.nearest(reference.item_similarities(data, item, **options), 5)
        expected = [(other, score, len(data.seen_by(item) & data.seen_by(other))) for other, score in near.items()]
        assert [(r.item_id, r.score, r.co_count) for r in db.similar_items(item, 5, model=model)] == approx_rows(
            expected
        )


def test_a_like_is_decided_after_rounding(db):
    store_data(db, Data(parse_events("u a 3.5, u b 3.49, u c 5")))
    assert db.sql("select item_id from likes order by all") == [("a",), ("c",)]


def test_a_wrong_clock_in_incoming_does_not_age_the_rest(db):
    store_data(db, Data(parse_events("u a - - 0, v b - - 7, w c - - 5000")), incoming=1)
    rows = db.recommend(new_user=True, model="trending")
    assert [(row.item_id, row.score) for row in rows] == approx_rows([("b", 1.0), ("c", 1.0), ("a", 0.5)])


def test_times_count_in_a_database_that_was_never_loaded():
    with recduck.connect() as db:
        add_incoming(db, parse_events("u a - - 0, v b - - 7"))
        db.fit("popular")
        rows = db.recommend(new_user=True, model="trending")
    assert get_scored_items(rows) == approx_rows([("b", 1.0, "trending"), ("a", 0.5, "trending")])


def test_a_user_long_gone_keeps_their_history(db):
    store_data(db, Data(parse_events("u a - - 0, v a - - 9000, v b - - 9000")))
    assert get_scored_items(db.recommend("u", model="item-cf:half_life=1")) == approx_rows(
        [("b", 0.5**10 / 2**0.5, "item-cf")]
    )
