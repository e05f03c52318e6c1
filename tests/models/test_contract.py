"""What every ranking model promises. A model added to the registry is tested here unaided."""

import math
from itertools import product

import duckdb
import numpy as np
import pytest
import reference
from helpers import (
    FITTABLE_MODELS,
    RANKING_MODELS,
    SQL_MODELS,
    approx_rows,
    create_database,
    create_random_data,
    get_item_ids,
    get_scored_items,
    parse_events,
    store_data,
)
from reference import Data

import recduck
from recduck.errors import RecduckError, UsageError
from recduck.models.base import MODELS
from recduck.recommending import backend, lists

RANDOM = create_random_data(1, timed=True, users=12, items=16, events=70)
USER = max(RANDOM.users, key=lambda user: len(RANDOM.liked(user)))
BASKET = sorted(item for item in RANDOM.liked(USER) if RANDOM.genres.get(item))[:2]
DATA = Data(RANDOM.events, RANDOM.genres | {"99": RANDOM.genres[BASKET[0]]})  # so that the genre rules find a twin
UNSEEN = set(DATA.items) - DATA.seen(USER)
ITEM_MODELS = [
    name
    for name in RANKING_MODELS
    if MODELS["rank"][name].has_weights or MODELS["rank"][name].build_item_neighbor_sql("''")
]
GENRES = {"a": {"Action": 1}, "b": {}, "c": {"Action": 1}}
DEGENERATE = {
    "all zero": Data(parse_events("u a 0 - 1, u b 0 - 2, v a 0 - 3, v c 0 - 4"), GENRES, (0, 5)),
    "all equal": Data(parse_events("u a 4 - 1, u b 4 - 2, v a 4 - 3, v c 4 - 4"), GENRES),
    "one user": Data(parse_events("u a 5 - 1, u b 4 - 2"), GENRES),
    "one item": Data(parse_events("u a 5 - 1, v a 4 - 2"), {"a": {"Action": 1}}),
}


class Handle:
    """Calls a database as a new handle or as a warm one would, so that the real selector chooses the backend."""

    def __init__(self, database):
        self.database, self.is_warm = database, False

    def __getattr__(self, name):
        def call(*arguments, **options):
            if not self.is_warm:
                self.database._connection._release_snapshot()
            for _ in range(backend.SQL_REQUEST_COUNT * self.is_warm):
                getattr(self.database, name)(*arguments, **options)
            return getattr(self.database, name)(*arguments, **options)

        return call


@pytest.fixture(scope="module")
def db():
    with create_database(DATA, incoming=8) as database:
        yield Handle(database)


@pytest.fixture(scope="module")
def warm_db():
    with create_database(DATA, incoming=8) as database:
        (handle := Handle(database)).is_warm = True
        yield handle


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("contract") / "data.duckdb"
    create_database(DATA, path, incoming=8).close()
    return path


@pytest.fixture(scope="module")
def one_thread():
    with store_data(recduck.connect(threads=1), DATA) as database:
        yield Handle(database)


@pytest.fixture(scope="module", params=product(RANKING_MODELS, ["new", "warm"]), ids=", ".join)
def model(request, db, one_thread):
    db.is_warm = one_thread.is_warm = request.param[1] == "warm"
    return request.param[0]


@pytest.fixture(scope="module")
def whole(db, model):
    return db.recommend(USER, 1000, model=model)


def unlisted(rows, model):
    """What everyone disliked is no fill."""
    return DATA.shunned - {row.item_id for row in rows if row.source == model and row.score > 0}


def test_selector_uses_sql_for_a_new_handle_and_the_engine_for_a_warm_one(db, model, monkeypatch):
    backends = []

    def record_backend(*arguments):
        backends.append(backend.select_backend(*arguments))
        return backends[-1]

    monkeypatch.setattr(lists, "select_backend", record_backend)
    db.recommend(USER, 1000, model=model)
    needs_engine = MODELS["rank"][model].has_weights and model not in SQL_MODELS
    assert type(backends[-1]).__name__ == ("EngineBackend" if db.is_warm or needs_engine else "SqlBackend")


def test_every_unseen_item_is_listed_once(whole, model):
    assert sorted(get_item_ids(whole)) == sorted(UNSEEN - unlisted(whole, model))
    assert [(row.user_id, row.rank) for row in whole] == [(USER, rank + 1) for rank in range(len(whole))]
    assert all(row.title == f"Item {row.item_id}" for row in whole if row.item_id in DATA.genres)


def test_the_order_is_score_then_likes_then_id_with_fills_last(whole, model):
    def key(row):
        return row.source != model, -round(row.score, 9), -len(DATA.liked_by(row.item_id)), row.item_id

    assert whole == sorted(whole, key=key)
    assert whole[0].source == model
    assert {row.source for row in whole} <= {model, "trending"}
    assert all(math.isfinite(row.score) for row in whole)


def test_without_fills_only_the_models_own_rows_remain(db, whole, model):
    assert db.scores(USER, model=model) == approx_rows(row for row in whole if row.source == model and row.score > 0)


def test_a_top_5_on_one_thread_is_the_start_of_the_list(one_thread, whole, model):
    assert one_thread.recommend(np.int64(USER), 5, model=model) == approx_rows(whole[:5])


def test_why_adds_up_to_the_score(db, whole, model):
    for row in (whole[0], whole[-1]):
        reasons = db.why(USER, row.item_id, model=model)
        assert reasons.columns == ["via", "label", "contribution"]
        assert sum(reason.contribution for reason in reasons) == pytest.approx(row.score)
        assert f"ranked {row.rank}" in reasons.notes[0]


def test_a_basket_never_brings_back_its_own_items(db, model):
    rows = db.recommend_basket([*BASKET, BASKET[0]], 1000, model=model)
    assert sorted(get_item_ids(rows)) == sorted(set(DATA.items) - set(BASKET) - unlisted(rows, model))
    assert (rows[0].user_id, rows[0].source) == (None, model)
    reasons = db.why(None, rows[0].item_id, likes=BASKET, model=model)
    assert sum(reason.contribution for reason in reasons) == pytest.approx(rows[0].score)


def test_a_visit_and_shaping_apply_to_the_whole_list(db, warm_db, whole, model):
    visit = {"likes": whole[1].item_id, "dislikes": whole[0].item_id, "model": model}
    listed = warm_db.recommend(USER, 1000, **visit)
    assert set(get_item_ids(listed)) - DATA.shunned == set(get_item_ids(whole[2:])) - DATA.shunned
    expected = reference.shaped(
        [(row.item_id, row.score, row.source != model) for row in listed],
        4,
        lambda item: dict.fromkeys(DATA.genres.get(item, {}), 2),
        0.5,
        reference.likeness(reference.terms(DATA)),
        lambda item: 1 + int(item) % 3,
    )
    rows = db.recommend(USER, 4, max_per="genre=2", variety=0.5, boost="1 + item_id::int % 3", **visit)
    assert [(row.item_id, row.score) for row in rows] == approx_rows(expected)


def test_again_lists_the_users_own_likes_in_the_models_order(db, warm_db, model):
    everything = get_scored_items(warm_db.recommend(USER, 1000, model=model, include_seen=True))
    own = [row for row in everything if row[0] in DATA.liked(USER)]
    assert get_scored_items(db.recommend(USER, 3, model=model, again=True)) == approx_rows(own[:3])


@pytest.mark.parametrize("name", [name for name in RANKING_MODELS if MODELS["rank"][name].is_personalized])
def test_the_audience_sees_its_own_scores(db, warm_db, name):
    best = warm_db.recommend(USER, 1, model=name)[0]
    scores = {row.user_id: row.score for row in db.audience(best.item_id, 1000, model=name)}
    assert scores[USER] == pytest.approx(best.score)
    assert not [user for user in scores if best.item_id in DATA.hidden(user)]


def test_a_newcomer_gets_a_full_list(db, model):
    rows = db.recommend("stranger", 5, new_user=True, model=model)
    assert len(rows) == 5
    assert {row.source for row in rows} == {model if model in ("random", "popular") else "trending"}


@pytest.mark.parametrize("name", ITEM_MODELS)
def test_an_item_is_not_similar_to_itself(db, name):
    rows = db.similar_items(BASKET[0], 1000, model=name)
    assert rows and BASKET[0] not in get_item_ids(rows)
    assert [row.rank for row in rows] == list(range(1, len(set(get_item_ids(rows))) + 1))
    assert [round(row.score, 9) for row in rows] == sorted((round(row.score, 9) for row in rows), reverse=True)
    assert [row.co_count for row in rows] == [
        len(DATA.seen_by(BASKET[0]) & DATA.seen_by(item)) for item in get_item_ids(rows)
    ]


@pytest.mark.parametrize("name", [name for name in RANKING_MODELS if name not in ITEM_MODELS])
def test_other_models_refuse_to_compare_items(db, name):
    with pytest.raises(UsageError, match="does not compare items"):
        db.similar_items(BASKET[0], model=name)


@pytest.mark.parametrize("name", SQL_MODELS)
def test_macros_equal_python(db, file, name):
    rows, basket = db.recommend(USER, 1000, model=name), db.recommend_basket(BASKET, model=name)
    other = DATA.users[0]
    with duckdb.connect(file, read_only=True) as con:
        assert con.sql(f"from recommend({USER}, n := 1000, model := '{name}')").fetchall() == approx_rows(rows)
        assert con.sql(f"from recommend_basket({BASKET}, model := '{name}')").fetchall() == approx_rows(basket)
        reasons = con.sql(f"select sum(contribution) from why({USER}, {rows[0].item_id}, model := '{name}')")
        assert reasons.fetchall() == approx_rows([(rows[0].score,)])
        lateral = con.sql(f"""
            select listed.* from (values ('{other}'), ('{USER}')) as asked(user_id),
                recommend(asked.user_id, n := 4, model := '{name}') as listed
            order by listed.user_id = '{USER}', rank
        """)
        assert lateral.fetchall() == approx_rows(db.recommend(other, 4, model=name) + rows[:4])


def test_the_similarity_macros_equal_python(db, file):
    with duckdb.connect(file, read_only=True) as con:
        for verb, keys in (("similar_items", BASKET), ("similar_users", DATA.users[:2])):
            expected = [getattr(db, verb)(key, 3) for key in keys]
            assert con.sql(f"from {verb}({keys[0]}, n := 3)").fetchall() == approx_rows(expected[0])
            lateral = f"select near.* from unnest({keys}) as t(id), {verb}(t.id, n := 3) as near order by id, rank"
            assert con.sql(lateral).fetchall() == approx_rows(expected[0] + expected[1])


@pytest.mark.parametrize("name", [name for name in RANKING_MODELS if name not in SQL_MODELS])
def test_macros_name_the_command_for_a_model_they_cannot_run(file, name):
    remedy = "recduck fit" if name in FITTABLE_MODELS else f"recduck recommend --all --model {name} --into"
    with duckdb.connect(file, read_only=True) as con, pytest.raises(duckdb.Error, match=remedy):
        con.sql(f"from recommend({USER}, model := '{name}')").fetchall()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("recommend('nobody')", "unknown user"),
        (f"why({USER}, 'nothing')", "unknown item"),
        ("similar_items('nothing')", "unknown item"),
        ("recommend_basket(['nothing'])", "unknown item"),
        (f"recommend({USER}, model := 'magic')", "magic"),
        (f"recommend({USER}, model := 'user-cf:depth=2')", "depth"),
    ],
)
def test_macros_refuse_what_they_do_not_know(file, call, message):
    with duckdb.connect(file, read_only=True) as con, pytest.raises(duckdb.Error, match=message):
        con.sql(f"from {call}").fetchall()


def test_an_id_is_the_same_as_a_number_or_as_text(db):
    expected = approx_rows(db.recommend(USER))
    assert all(db.recommend(user) == expected for user in (int(USER), np.int32(USER), float(USER)))


def test_an_unknown_user_is_refused_by_name(db, model):
    with pytest.raises(RecduckError, match="unknown user 'nobody'"):
        db.recommend("nobody", model=model)


def test_an_unknown_option_is_refused_by_name(db, model):
    with pytest.raises(UsageError, match="no option 'depth'"):
        db.recommend(USER, model=f"{model}:depth=2")


def test_the_seed_fixes_the_random_order(db):
    first, again, other = (get_item_ids(db.recommend(USER, model=f"random:seed={seed}")) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_data_gives_finite_scores(case):
    data = DEGENERATE[case]
    with create_database(data) as db:
        for name in RANKING_MODELS:
            rows = db.recommend("u", model=name)
            assert set(get_item_ids(rows)) - data.shunned == set(data.items) - data.seen("u") - data.shunned, name
            assert all(math.isfinite(row.score) for row in rows), name
            assert get_scored_items(db.recommend_all(users=["u"], model=name)) == approx_rows(get_scored_items(rows)), (
                name
            )
