"""The kernel's lists for many users equal SQL's lists for one, ties included."""

import duckdb
import pytest
import reference
from helpers import (
    DATA_SHAPES,
    RANKING_MODELS,
    approx_rows,
    create_database,
    create_random_data,
    draw_datasets,
    force_backend,
    get_scored_items,
    parse_events,
    run_and_parse,
    run_examples,
    store_data,
)
from hypothesis import strategies as st
from reference import Data

from recduck.errors import RecduckError
from recduck.recommending import batch

DATA = create_random_data(2, timed=True)
OPTIONS = [
    "user-cf:k=2",
    "user-iif:k=3,freshness=1",
    "item-cf:k=2,shrink=3,half_life=2",
    "item-iuf:k=3",
    "ease:l2=1,half_life=5,freshness=0.5",
    "rp3beta:k=2,alpha=0.5,beta=1",
    "trending:half_life=1",
    "popular:freshness=2",
    "fuzzy:within=0.3",
    "fuzzy-paper:epsilon=0.3,freshness=1",
    "fuzzy-item:radius=0.3",
    "genre-cosine:epsilon=0.5",
]
# Every user likes two neighbours on a ring, so that every similarity and score ties.
RING = Data([reference.Event(str(5 + at), str(5 + (at + step) % 8)) for at in range(8) for step in (0, 1)])


@pytest.fixture(scope="module")
def db():
    with create_database(DATA, incoming=12) as db:
        yield db


def one_by_one(db, users, n, **options):
    with force_backend("sql"):
        return approx_rows(row for user in users for row in db.recommend(user, n, **options))


def check_everyone(db, data, spec, n=6):
    ((filler,),) = db.sql("select recduck_filler()")
    expected = [
        (user, rank, *row)
        for user in data.users
        for rank, row in enumerate(reference.recommend(data, spec, user, n=n, filler=filler), 1)
    ]
    rows = [(row.user_id, row.rank, row.item_id, row.score, row.source) for row in db.recommend_all(n, model=spec)]
    assert rows == approx_rows(expected), spec


@pytest.mark.parametrize("model", [*RANKING_MODELS, *OPTIONS, "random:seed=3,freshness=1", "ease:l2=2,k=3,items=6"])
def test_bulk_equals_one_user(db, model):
    users = [DATA.events[-1].user, "stranger"]
    options = {"model": model, "new_user": True, "exclude": "5"}
    assert db.recommend_all(9, users=users, **options) == one_by_one(db, users, 9, **options)


@pytest.mark.parametrize("kind", DATA_SHAPES)
@run_examples(1)
def test_everyone_equals_the_naive_version(scratch, kind, draw):
    data = draw.draw(draw_datasets(**DATA_SHAPES[kind], events=50))
    store_data(scratch, data, incoming=draw.draw(st.sampled_from([15, 0])))
    for spec in (
        OPTIONS if data.has_times else [name for name in RANKING_MODELS if name not in ("random", "trending", "blend")]
    ):
        check_everyone(scratch, data, spec)


def test_ties_fall_as_they_do_for_one_user(scratch):
    store_data(scratch, RING)
    for spec in ("user-cf:k=1", "user-iif:k=1", "item-cf:k=1", "item-iuf:k=1", "rp3beta:k=1", "ease:k=1", "popular"):
        check_everyone(scratch, RING, spec, n=3)
        assert get_scored_items(scratch.recommend("9", 3, model=spec)) == approx_rows(
            reference.recommend(RING, spec, "9", n=3)
        )


def test_small_blocks_change_nothing(db, monkeypatch):
    monkeypatch.setattr(batch, "_USERS_PER_BLOCK", 2)
    for spec in ("user-iif:k=3", "item-cf:half_life=2", "fuzzy", "genre-cosine"):
        check_everyone(db, DATA, spec)


@pytest.mark.parametrize("model", ["item-cf:k=3,half_life=4", "ease:l2=2,k=4,freshness=1"])
def test_fitted_weights_serve_both_alike_after_new_rows(scratch, model):
    store_data(scratch, DATA).fit(model)
    scratch.rate("late", "4", 5)
    scratch.rate("5", "novel", 5, new_item=True)
    users = ["late", "5", "6"]
    assert scratch.recommend_all(20, users=users) == one_by_one(scratch, users, 20)


@pytest.mark.parametrize("n", [3, 200])
def test_more_candidates_than_the_kernels_buffer_holds(scratch, n):
    """Item i has 1 + i % 7 fans, who all share "key" with u, so 2,000 candidates tie in long runs."""
    events = [reference.Event(f"fan{fan}", str(item)) for item in range(2000) for fan in range(1 + item % 7)]
    store_data(
        scratch, Data([*events, *(reference.Event(user, "key") for user in ["u", *(f"fan{at}" for at in range(7))])])
    )
    expected = sorted(range(2000), key=lambda item: (-(item % 7), str(item)))[:n]
    assert [row.item_id for row in scratch.recommend_all(n, users=["u"], model="user-cf")] == list(map(str, expected))


def test_users_come_in_the_order_asked_and_once(db, tmp_path):
    (tmp_path / "users.csv").write_text("user_id\n9\n10\n9\n")
    expected = one_by_one(db, ["9", "10"], 2)
    for users in ([9, "10", 9], tmp_path / "users.csv"):
        assert db.recommend_all(2, users=users) == expected
    assert db.recommend_all(2, users=[]) == []


def test_an_unknown_user_is_refused_by_name(db):
    with pytest.raises(RecduckError, match="unknown user 'nobody'"):
        db.recommend_all(users=["9", "nobody"])


@pytest.mark.parametrize("suffix", ["csv", "json", "parquet"])
def test_output_takes_the_rows(db, tmp_path, suffix):
    path = tmp_path / f"lists.{suffix}"
    assert db.recommend_all(2, users=["9", "10"], output=path) == []
    with duckdb.connect() as con:
        rows = con.sql(
            f"select user_id::varchar, rank, item_id::varchar, title, score, source from '{path}'"
        ).fetchall()
    assert rows == one_by_one(db, ["9", "10"], 2)


def test_into_replaces_only_its_own_table(scratch):
    store_data(scratch, Data(parse_events("u a, v a, v b, w c")))
    scratch.sql("create table mine as select 1 as kept", write=True)
    for n in (2, 1):
        scratch.recommend_all(n, into="lists")
    assert scratch.sql("select user_id, item_id from lists order by all") == [("u", "b"), ("v", "c"), ("w", "a")]
    for name in ("mine", "ratings"):
        with pytest.raises(RecduckError, match="into="):
            scratch.recommend_all(into=name)
    assert scratch.sql("from mine") == [(1,)]


def test_the_command_prints_or_stores_everyones_lists(tmp_path, capfd):
    file = tmp_path / "ring.duckdb"
    create_database(RING, file).close()
    expected = [(user, reference.recommend(RING, "user-iif", user)[0][0]) for user in RING.users]
    rows = run_and_parse(capfd, "recommend", "--all", "-n", 1, "--db", file)
    assert [(row["user_id"], row["item_id"]) for row in rows] == expected
    run_and_parse(capfd, "recommend", "--all", "-n", 1, "--into", "lists", "--db", file)
    with duckdb.connect(file, read_only=True) as con:
        assert con.sql("select user_id, item_id from lists order by all").fetchall() == expected
