"""Append, rate, insert and forget."""

import random
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta

import duckdb
import pytest
from processes import assert_error, hash_directory, query_with_duckdb, round_rows, run_cli, run_successfully, write_csv

import recduck
from recduck import RecduckError

HEADER = "user_id,item_id,rating,timestamp"
ROWS = [("a", "x", 5, "2024-01-01"), ("a", "y", 1, "2024-01-02"), ("b", "x", 4, "2024-01-03")]

INCOMING = "incoming (user_id, item_id, rating, amount, rated_at)"


@pytest.fixture
def db(tmp_path):
    with recduck.connect() as db:
        db.load(write_csv(tmp_path / "first.csv", HEADER, ROWS), scale=(1, 5))
        yield db


def rating_of(db, user, item):
    return db.sql("select rating from ratings where user_id = ? and item_id = ?", [user, item])[0].rating


def test_a_second_load_must_say_what_it_means(db, tmp_path):
    more = write_csv(tmp_path / "more.csv", HEADER, [("c", "z", 3, "2024-02-01")])
    with pytest.raises(RecduckError, match="append=.*replace="):
        db.load(more)
    db.rate("a", "z", 2)
    db.load(more, replace_all=True, scale=(1, 5))
    assert db.sql("select user_id, item_id from events") == [("c", "z")]


@pytest.mark.parametrize("overlap", [0, 2, 3])
def test_an_overlapping_export_is_not_counted_twice(db, tmp_path, overlap):
    export = write_csv(tmp_path / "export.csv", HEADER, [*ROWS[3 - overlap :], ("a", "y", 4, "2024-02-01")])
    assert db.load(export, append=True).overlap == overlap
    assert db.load(export, append=True).overlap == overlap + 1
    assert (db.info()[0].events, db.info()[0].pairs, rating_of(db, "a", "y")) == (4, 3, 4)


def test_an_export_may_overlap_rows_that_wait_in_incoming(db, tmp_path):
    db.sql(
        f"insert into {INCOMING} values ('c', 'x', 2, null, '2024-02-01'), ('c', 'y', 3, null, null)",
        write=True,
    )
    export = write_csv(tmp_path / "export.csv", HEADER, [ROWS[2], ("c", "x", 2, "2024-02-01")])
    assert db.load(export, append=True).overlap == 2
    assert (db.info()[0].events, db.info()[0].incoming) == (5, 0)


def test_a_purchase_made_twice_is_added_once_more(tmp_path):
    line = ("a", "x", 2, "2024-01-01")
    with recduck.connect() as db:
        for copies in (1, 2, 2):
            db.load(write_csv(tmp_path / "orders.csv", "user,item,quantity,date", [line] * copies), append=True)
        assert db.sql("select amount from ratings") == [(4,)]
        db.rate("a", "x", amount=-4)
        assert db.sql("from likes") == []
        with pytest.raises(RecduckError, match="no ratings"):
            db.rate("a", "x", 5)


def test_the_first_rating_needs_a_scale(tmp_path):
    path = tmp_path / "new.duckdb"
    assert_error(run_cli("rate", "a", "x", 4, "--db", path), "--scale")
    assert_error(run_cli("rate", "a", "x", 9, "--scale", 1, 5, "--db", path), "outside the scale")
    assert_error(run_cli("rate", "a", "x", 4, "--scale", 5, 1, "--db", path), "--scale", code=2)
    assert hash_directory(tmp_path) == {}
    run_successfully("rate", "a", "x", 4, "--scale", 1, 5, "--db", path)
    run_successfully("rate", "b", "x", 2, "--scale", 1, 5, "--db", path)
    run_successfully("rate", "b", "y", 5, "--db", path)
    assert_error(run_cli("rate", "b", "y", 7, "--scale", 1, 10, "--db", path), "scale")
    assert query_with_duckdb(path, "from likes order by all") == [("a", "x"), ("b", "y")]
    assert run_successfully("recommend", "a", "--db", path).column("item_id") == ["y"]


def test_ratings_may_be_negative(tmp_path):
    path = tmp_path / "jokes.duckdb"
    run_successfully("rate", "a", "x", "-7.5", "--scale", -10, 10, "--db", path)
    run_successfully("rate", "a", "y", -10, "--db", path)
    assert_error(run_cli("rate", "a", "z", -11, "--db", path), "from -10 to 10")
    assert query_with_duckdb(path, "select rating from ratings order by item_id") == [(-7.5,), (-10,)]


@pytest.mark.parametrize(("rating", "code"), [(5.5, 1), (0, 1), (-1, 1), ("nan", 2), ("inf", 2), ("good", 2)])
def test_a_rating_off_the_scale_is_refused(path, rating, code):
    assert_error(run_cli("rate", 1, 42, rating, "--db", path), code=code)
    assert query_with_duckdb(path, "select count(*) from events") == [(6685,)]


def test_items_are_rated_and_forgotten_by_title(path):
    assert "item 42" in run_successfully("rate", 1, "the summer postcard", 5, "--db", path).out
    assert "42" not in run_successfully("recommend", 1, "--db", path).column("item_id")
    run_successfully("forget", 1, "The Summer Postcard", "--db", path)
    assert "42" in run_successfully("recommend", 1, "--db", path).column("item_id")


def test_a_mistyped_title_does_not_become_an_item(path):
    assert_error(run_cli("rate", 1, "The Sumer Postcard", 5, "--db", path), "The Summer Postcard", "--new-item")
    assert "new item" in run_successfully("rate", 1, "The Sumer Postcard", 5, "--new-item", "--db", path).err
    assert query_with_duckdb(path, "select item_id from incoming") == [("The Sumer Postcard",)]


@pytest.mark.parametrize("when", ["2001-01-01", "2099-01-01", ""])
def test_rate_beats_every_stored_row(db, tmp_path, when):
    db.load(write_csv(tmp_path / "more.csv", HEADER, [("c", "x", 5, when), ROWS[0]]), append=True)
    for rating in (1, 3, 2):
        db.rate("c", "x", rating)
        assert rating_of(db, "c", "x") == rating
    db.fit("popular")
    assert rating_of(db, "c", "x") == 2


def test_a_visit_keeps_the_rating(db):
    db.rate("a", "x")
    assert rating_of(db, "a", "x") == 5


def test_forget_refuses_what_was_never_there(db):
    for user, item, cause in (("z", None, "unknown user"), ("a", "z", "unknown item"), ("b", "y", "nothing to forget")):
        with pytest.raises(RecduckError, match=cause):
            db.forget(user, item)
    assert db.info()[0].events == 3


def test_a_forgotten_user_is_in_no_table(path):
    run_successfully("rate", 2, 42, 5, "--db", path)
    run_successfully("sql", "insert into user_traits values (2, 'night owl', 1)", "--write", "--db", path)
    run_successfully("recommend", "--all", "--into", "lists", "--db", path)
    run_successfully("evaluate", "--model", "popular", "--split", "random", "--into", "measured", "--db", path)
    run_successfully("forget", 2, "--db", path)
    tables = query_with_duckdb(path, "select table_name from duckdb_columns() where column_name = 'user_id'")
    assert {("lists",), ("measured",), ("events",)} <= set(tables)
    with duckdb.connect(path, read_only=True) as con:
        assert [name for (name,) in tables if con.sql(f"from {name} where user_id = '2'").fetchall()] == []
    assert_error(run_cli("recommend", 2, "--db", path), "unknown user '2'")


@pytest.mark.parametrize(
    "row",
    [
        "null, 'x', 3, null, null",
        "'a', null, 3, null, null",
        "' ', 'x', 3, null, null",
        "'a', '', 3, null, null",
        "'a', 'x', 6, null, null",
        "'a', 'x', 0, null, null",
        "'a', 'x', 'nan', null, null",
        "'a', 'x', 3, 'inf', null",
        "'a', 'x', 3, null, 'infinity'",
    ],
)
def test_incoming_refuses_a_bad_row(path, row):
    with pytest.raises(duckdb.ConstraintException):
        query_with_duckdb(
            path,
            f"insert into {INCOMING} values ('b', 'y', 3, null, null), ({row})",
            write=True,
        )
    assert query_with_duckdb(path, "from incoming") == []


def test_an_id_inserted_with_outer_spaces_is_refused_or_can_be_forgotten(db):
    with suppress(RecduckError):
        db.sql("insert into incoming (user_id, item_id) values ('a ', 'x')", write=True)
    db.forget("a ")
    assert db.sql("select distinct user_id from events") == [("b",)]


def test_a_reader_cannot_edit(path):
    with recduck.connect(path, read_only=True) as db:
        for change in (lambda: db.rate(1, 42, 5), lambda: db.forget(1), lambda: db.fit("popular")):
            with pytest.raises(RecduckError, match="read-only"):
                change()


class History:
    """Random edits to a database, beside a list of the events that should survive them."""

    def __init__(self, db, folder, seed):
        self.db, self.folder, self.random = db, folder, random.Random(seed)
        self.has_ratings = seed % 2 == 0
        self.events = []
        self.today = datetime.now().replace(microsecond=0)

    def event(self):
        pick = self.random.choice
        when = pick([None, *(self.today - timedelta(days=days) for days in range(2, 30, 4))])
        rating, amount = (pick([None, 1, 2, 4, 5, 5]), None) if self.has_ratings else (None, pick([1, 1, 2, -1]))
        return pick("abcde"), pick("stuvwxyz"), rating, amount, when

    def load_into(self, db, events, **how):
        rows = [(u, i, rating if self.has_ratings else amount, when) for u, i, rating, amount, when in events]
        header = f"user_id,item_id,{'rating' if self.has_ratings else 'quantity'},timestamp"
        scale = (1, 5) if self.has_ratings else None
        db.load(write_csv(self.folder / "events.csv", header, rows), scale=scale, **how)

    def load(self):
        self.events = [self.event() for _ in range(self.random.choice([15, 60]))]
        self.load_into(self.db, self.events, replace_all=True)

    def append(self):
        export = self.random.sample(self.events, 2) + [self.event() for _ in range(3)]
        self.load_into(self.db, export, append=True, overlap="skip")
        stored = Counter(self.events)
        for event in export:
            stored[event] -= 1
            if stored[event] < 0:
                self.events.append(event)

    def rate(self):
        user, item, rating, amount, _ = self.event()
        self.db.rate(user, item, rating, amount=amount)
        when = self.db.sql("select rated_at from events order by event_id desc limit 1")[0][0]
        self.events.append((user, item, rating, amount, when))

    def insert(self):
        self.events.append(self.event())
        self.db.sql(
            f"insert into {INCOMING} values (?, ?, ?, ?, ?)",
            self.events[-1],
            write=True,
        )

    def forget(self):
        user, item, *_ = self.random.choice(self.events)
        whole = self.random.random() < 0.3 and len({event[0] for event in self.events}) > 3
        self.db.forget(user, None if whole else item)
        self.events = [event for event in self.events if not (event[0] == user and (whole or event[1] == item))]

    def fit(self):
        self.db.fit("user-iif")


def observed(db, user):
    info = db.info()[0]
    return {
        "events": db.sql("select * exclude (event_id) from events order by event_id"),
        "counts": (info.users, info.items, info.events, info.pairs, info.likes, info.newest_at),
        **{view: round_rows(db.sql(f"from {view} order by all")) for view in ("ratings", "likes", "iif_weights")},
        **{model: round_rows(db.recommend(user, model=model)) for model in ("user-iif", "item-iuf", "popular")},
    }


@pytest.mark.parametrize("seed", range(4))
def test_any_history_equals_one_load_of_the_events_that_survive(tmp_path, seed):
    with recduck.connect() as db, recduck.connect() as fresh:
        history = History(db, tmp_path, seed)
        history.load()
        for _ in range(2):
            steps = ["load", "fit"] + ["append", "forget"] * 3 + ["rate", "insert"] * 5
            for step in history.random.choices(steps, k=8):
                getattr(history, step)()
            history.load_into(fresh, history.events, replace=True)
            user = history.events[-1][0]
            assert observed(db, user) == observed(fresh, user)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("The Matrix", "1"), ("the matrix (1999)", "1"), ("Amelie", "2"), ("Thing", "4"), ("The Thing", "3")],
)
def test_a_title_is_found_as_people_type_it(typed, meant):
    titles = {"1": "Matrix, The (1999)", "2": "Amélie (2001)", "3": "The Thing (1982)", "4": "Thing (2020)"}
    with recduck.connect() as db:
        db.load([{"user": "ann", "item": "1"}], items=[{"item_id": id, "title": text} for id, text in titles.items()])
        assert db.rate("bo", typed)[0].item_id == meant


@pytest.mark.parametrize("missing", [None, float("nan"), pytest.importorskip("pandas").NA, " "])
def test_a_missing_value_is_no_id(missing):
    with recduck.connect() as db, pytest.raises(recduck.UsageError, match="not an id"):
        db.rate(missing, "tea")


def test_a_phrase_that_is_no_title_makes_no_item():
    with recduck.connect() as db:
        db.load([{"user": "ann", "item": "1"}], items=[{"item_id": "1", "title": "WALL·E (2008)"}])
        assert db.rate("bo", "Wall-E")[0].item_id == db.search("wall-e")[0].item_id == "1"
        with pytest.raises(recduck.RecduckError, match="unknown item 'the godfather part 2'"):
            db.rate("bo", "the godfather part 2")
