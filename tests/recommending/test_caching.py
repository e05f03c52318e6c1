"""A handle that is asked again answers from arrays: with no lock, never stale, and within the memory limit."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from unittest.mock import Mock

import duckdb
import pytest
from helpers import (
    approx_rows,
    build_event_table,
    create_database,
    create_random_data,
    force_backend,
    get_item_ids,
    parse_events,
)
from processes import TIMEOUT_SECONDS

import recduck
from recduck.models.ease import Ease
from recduck.recommending.engine_backend import EngineBackend
from recduck.runtime.limits import Limits
from recduck.store.cache import ConnectionRequired

DATA = create_random_data(11, timed=True, users=12, items=20, events=110)
USER, ITEM = "6", "7"
ASKS = [
    lambda db: db.recommend(USER, 30),
    lambda db: db.recommend(USER, 30, genre="Drama", exclude=["4"], where="item_id not in (from sold_out)"),
    lambda db: db.recommend("late", 30, new_user=True),
    lambda db: db.recommend(likes=[ITEM]),
    lambda db: db.similar_items(ITEM, 30),
    lambda db: db.similar_users(USER),
    lambda db: [*db.why(USER, "9"), db.why(USER, "9").notes],
]
STATEMENTS = [
    f"insert into incoming (user_id, item_id, rating, rated_at)"
    f" values ({USER}, 9, 5, '2024-02-20'), ('late', {ITEM}, 5, null)",
    "insert into incoming (user_id, item_id, rating) values ('late', 'novel', 5), ('late', 4, 4), ('late', 12, 4)",
    f"update incoming set rating = 1 where user_id = '{USER}'",
    "update items set title = upper(title); insert into item_genres values ('listed', 'Drama', 1)",
    "insert into blocked_items values ('5'); checkpoint",
    "insert into sold_out select item_id from items where item_id < '16'",
    f"delete from incoming where user_id = '{USER}'",
]


@pytest.fixture
def db(tmp_path):
    with create_database(DATA, tmp_path / "data.duckdb") as db:
        db.sql("create table sold_out (item_id varchar)", write=True)
        yield db


def check_fresh(db):
    """The engine, with all that it has kept, against SQL on a handle that has kept nothing."""
    with force_backend("engine"):
        kept = [list(map(tuple, ask(db))) for ask in ASKS]
    with force_backend("sql"), recduck.connect(db.path) as fresh:
        assert kept == [approx_rows(ask(fresh)) for ask in ASKS]
    return kept


@pytest.mark.parametrize("model", [None, "ease:l2=2,half_life=20"])
def test_any_write_by_any_path_shows_in_the_next_answer(db, model):
    if model:
        db.fit(model)
    with duckdb.connect(db.path) as plain, recduck.connect(db.path) as other:
        writes = [
            *(lambda statement=statement: plain.execute(statement) for statement in STATEMENTS),
            lambda: db.rate(USER, "10", 5),
            lambda: other.forget(USER, "10"),
            lambda: other.load(build_event_table(parse_events(f"{USER} 9 4 - 50, late 8 5 - 50")), append=True),
            lambda: other.fit("item-cf:k=4"),
        ]
        before = check_fresh(db)
        for at, write in enumerate(writes):
            write()
            assert (after := check_fresh(db)) != before, at
            before = after


def test_the_neighbours_that_are_kept_ready_count_new_events(db):
    db.fit("item-cf:k=15")
    with force_backend("engine"):
        before = db.similar_items(ITEM, 4)
        db.rate("late", ITEM, 5), db.rate("late", before[0].item_id, 5)
        assert (after := db.similar_items(ITEM, 4)) == db.similar_items(ITEM, 30)[:4]
    assert [row.co_count - was.co_count for row, was in zip(after, before, strict=True)] == [1, 0, 0, 0]


def test_a_filter_that_reads_the_clock_or_a_file_is_not_kept(db, tmp_path):
    with force_backend("engine"):
        assert len({tuple(get_item_ids(db.recommend(USER, where="random() < 0.5"))) for _ in range(6)}) > 1
        for allowed in get_item_ids(db.recommend(USER, 2)):
            (stock := tmp_path / "stock.csv").write_text(f"id\n{allowed}\n")
            assert get_item_ids(db.recommend(USER, where=f"item_id in (select id::varchar from '{stock}')")) == [
                allowed
            ]
            with chdir(tmp_path):
                assert get_item_ids(db.recommend(USER, where="item_id in (select id::varchar from stock.csv)")) == [
                    allowed
                ]


def test_threads_answer_while_another_holds_the_connection(db):
    db.fit("item-cf")
    asks, is_held, is_done = ASKS[:6], threading.Event(), threading.Event()
    with force_backend("engine"), ThreadPoolExecutor(4) as pool:
        expected = [ask(db) for ask in asks]

        def hold():
            with db._connection.lock_session():
                is_held.set()
                is_done.wait(TIMEOUT_SECONDS)

        holder = pool.submit(hold)
        is_held.wait(TIMEOUT_SECONDS)
        try:
            assert list(pool.map(lambda ask: ask(db), asks * 20, timeout=TIMEOUT_SECONDS / 2)) == expected * 20
        finally:
            is_done.set()
        holder.result()


def test_each_thread_reads_its_own_writes(db):
    db.fit("item-cf")

    def visit(user):
        for _ in range(4):
            top = db.recommend(user, 1, new_user=True)[0].item_id
            db.rate(user, top, 5)
            assert top not in get_item_ids(db.recommend(user, 30))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(visit, ["a", "b", "c", USER]))


def test_an_unfitted_models_weights_are_computed_once(db, monkeypatch):
    calls, weigh = [], Ease.fit_weights
    monkeypatch.setattr(Ease, "fit_weights", lambda *arguments: calls.append(1) or weigh(*arguments))
    for user in DATA.users:
        db.recommend(user, model="ease")
    db.why(USER, ITEM, model="ease")
    db.similar_items(ITEM, model="ease:half_life=3")
    assert len(calls) == 1
    db.rate(USER, ITEM, 5)
    db.recommend(USER, model="ease")
    assert len(calls) == 2


def test_sql_answers_where_the_arrays_would_not_fit(db, monkeypatch):
    db.fit("ease")
    monkeypatch.setattr(Limits, "array_bytes", 1000)
    monkeypatch.setattr(EngineBackend, "recommend", None)
    first, *later = (db.recommend(USER) for _ in range(5))
    assert later == [approx_rows(first)] * 4


def test_filters_that_are_each_used_once_do_not_pile_up(db, monkeypatch):
    db.fit("item-cf")
    monkeypatch.setattr(Limits, "array_bytes", 25_000)
    for at in range(40):
        db.recommend(USER, where=f"item_id <> '{at}'")
    entries = [*slot.entries for slot in db._connection._cache._slots.values()]
    assert sum(getattr(entry.value, "nbytes", 0) for entry in entries) < 27_000


def test_eviction_drops_the_least_recently_used_filter(db, monkeypatch):
    db.fit("item-cf")
    monkeypatch.setattr(Limits, "array_bytes", 25_000)
    with force_backend("engine"):
        for index in range(40):
            db.recommend(USER, where="item_id <> 'frequent'")
            db.recommend(USER, where=f"item_id <> '{index}'")
        assert is_cached(db, where="item_id <> 'frequent'") and is_cached(db, where="item_id <> '39'")
        assert not is_cached(db, where="item_id <> '0'")


def is_cached(db, **options):
    """Whether `recommend` runs without the connection."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(db._connection, "lock_snapshot", Mock(side_effect=ConnectionRequired))
        try:
            return db.recommend(USER, **options) is not None
        except ConnectionRequired:
            return False


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("title <> 'random now from current_date a.csv'", True),
        ("lower(title) like '%item%' -- select random()", True),
        ("item_id not in (table sold_out)", True),
        ("trim(both 'x' from title) <> ''", True),
        ("current_date > date '2000-01-01'", False),
        ("now() > ago(interval 1 day)", False),
        ("item_id in (select item_id from items using sample 100%)", False),
        ("item_id in (select item_id from likes)", False),
        ("item_id in (select range::varchar from range(99))", False),
        ("is_listed(item_id)", False),
    ],
)
def test_parse_tree_decides_whether_a_filter_is_cached(db, where, expected):
    db.sql("create macro is_listed(id) as true", write=True)
    with force_backend("engine"):
        for _ in range(2):  # the first request loads the users, and the second their pending events
            db.recommend(USER, where=where)
        assert is_cached(db, where=where) == expected


def test_weights_survive_a_write_that_does_not_change_them(db):
    db.fit("ease")

    def get_weights():
        with db._connection.lock_snapshot() as snapshot:
            return snapshot.fitted_weights

    weights = get_weights()
    db.rate("late", "new item", 5, new_item=True)
    db.forget(USER)
    db.block(ITEM)
    assert get_weights() is weights
    db.refit()
    assert get_weights() is not weights
