"""Small data for the model tests, ways to put it in a database, and ways to compare answers."""

import csv
import io
import random
from contextlib import contextmanager
from datetime import datetime, timedelta

import pyarrow as pa
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from reference import Data, Event

import recduck
from recduck.commands.main import run_command
from recduck.models.base import MODELS
from recduck.recommending import backend
from recduck.store.write import compact_incoming

START_TIME = datetime(2024, 1, 1)
GENRES = ["Action", "Comedy", "Drama", "Horror"]
GENERAL_MODELS = {name: model for name, model in MODELS["rank"].items() if model.is_general}
RANKING_MODELS = list(GENERAL_MODELS)
SQL_MODELS = [name for name, model in GENERAL_MODELS.items() if model.build_score_sql("''")]
FITTABLE_MODELS = [name for name, model in GENERAL_MODELS.items() if model.has_weights or name in SQL_MODELS]
DATA_SHAPES = {
    "rated": {},
    "rated, timed": {"timed": True},
    "orders": {"rated": False},
    "orders, timed": {"rated": False, "timed": True},
    "kinds, timed": {"rated": False, "timed": True, "kinds": True},
}


def create_random_data(seed, rated=True, timed=False, kinds=False, users=9, items=12, events=60):
    """With repeated pairs, pairs that are only seen, returns, graded genres, and items with no ratings or genres.

    Ids are numbers whose order as text is not their order as numbers.
    """
    rng = random.Random(seed)
    rows = []
    for at in range(events):
        rating = rng.choice([1, 2, 3, 3.5, 4, 4.5, 5, 5, None if at else 4]) if rated else None
        amount = None if rated else rng.choice([1, 1, 2, 3, -1, -2])
        day = rng.randrange(40) if timed else None
        kind = rng.choice(["purchase", "purchase", "view", "view", "dislike"]) if kinds and at else None
        rows.append(Event(str(5 + rng.randrange(users)), str(3 + rng.randrange(items)), rating, amount, day, kind))
    genres = {
        str(3 + at): {genre: rng.choice([1, 1, 1, 0.5]) for genre in rng.sample(GENRES, rng.choice([0, 1, 1, 1, 2, 2]))}
        for at in range(1, items + 3)
    }
    return Data(rows, genres)


def draw_datasets(**shape):
    return st.builds(create_random_data, st.integers(0, 10**6), **{key: st.just(value) for key, value in shape.items()})


@st.composite
def draw_small_data(draw):
    """A few timed events of one sort, among few enough users and items that pairs repeat and scores tie."""
    rating, amount, kind = draw(
        st.sampled_from(
            [
                (st.sampled_from([1, 3, 3.5, 5]), st.none(), st.none()),
                (st.none(), st.sampled_from([1, 2, -1]), st.none()),
                (st.none(), st.none(), st.sampled_from(["purchase", "view", "dislike"])),
            ]
        )
    )
    users, items = st.sampled_from(["8", "9", "10", "11"]), st.sampled_from(["7", "8", "9", "10", "11", "12"])
    first, *rest = draw(
        st.lists(st.builds(Event, users, items, rating, amount, st.integers(0, 9), kind), min_size=4, max_size=24)
    )
    weights = st.dictionaries(st.sampled_from(GENRES[:3]), st.sampled_from([1, 0.5]), max_size=2)
    return Data([first._replace(kind=None), *rest], draw(st.dictionaries(items, weights)) | {"13": {"Action": 1}})


def run_examples(count):
    """Gives a test `draw`. The data comes from a seed, so shrinking would only cost time."""
    return lambda test: settings(max_examples=count, phases=[Phase.generate])(given(draw=st.data())(test))


def parse_events(text):
    """Events from text such as 'ann a 5, ann b 2'. After the rating come the amount and the day; '-' is none."""
    rows = [part.split() for part in text.split(",") if part.strip()]
    return [Event(user, item, *(None if x == "-" else float(x) for x in rest)) for user, item, *rest in rows]


def convert_day_to_time(day):
    return None if day is None else START_TIME + timedelta(days=day)


def build_event_table(events):
    columns = {
        "user_id": [event.user for event in events],
        "item_id": [event.item for event in events],
        "rating": [event.rating for event in events],
        "amount": [event.amount for event in events],
        "rated_at": [convert_day_to_time(event.day) for event in events],
    }
    return pa.table({name: values for name, values in columns.items() if any(value is not None for value in values)})


def insert_rows(db, table, rows):
    if rows:
        marks = ", ".join([f"({', '.join('?' * len(rows[0]))})"] * len(rows))
        db.sql(f"insert into {table} values {marks}", [value for row in rows for value in row], write=True)


def add_incoming(db, events):
    insert_rows(db, "incoming", [(*event[:4], convert_day_to_time(event.day), event.kind, None) for event in events])


def store_data(db, data, incoming=0):
    """Replace what the database holds. The last `incoming` events go in as any SQL client's would."""
    cut = len(data.events) - incoming
    if any(event.kind for event in data.events):  # the store is under test, and not how files name their kinds
        store_data(db, Data(data.events[:1], data.genres))
        add_incoming(db, data.events[1:cut])
        with db._connection.begin_transaction() as session:
            compact_incoming(session)
        add_incoming(db, data.events[cut:])
        return db
    db.load(build_event_table(data.events[:cut]), replace_all=True, scale=data.scale if data.ratings else None)
    insert_rows(db, "items (item_id, title)", [(item, f"Item {item}") for item in data.genres])
    insert_rows(db, "item_genres", [(item, *pair) for item, weights in data.genres.items() for pair in weights.items()])
    add_incoming(db, data.events[cut:])
    return db


def create_database(data, path=None, incoming=0):
    return store_data(recduck.connect(path), data, incoming)


@contextmanager
def force_backend(ranker):
    """Every request goes to "sql" where it can, or to "engine", however often it has been asked."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backend, "SQL_REQUEST_COUNT", {"sql": 10**9, "engine": 0}[ranker])
        yield


def run_and_parse(capfd, *arguments):
    """The rows that a command prints, as dicts of text."""
    capfd.readouterr()
    code = run_command([str(argument) for argument in arguments])
    printed = capfd.readouterr()
    assert code == 0, printed.err
    return list(csv.DictReader(io.StringIO(printed.out)))


def get_item_ids(rows):
    return [row.item_id for row in rows]


def get_scored_items(rows):
    return [(row.item_id, row.score, row.source) for row in rows]


def approx_rows(rows, tolerance=1e-9):
    """Equal to the same rows in the same order, where floats may differ by `tolerance`."""
    return [tuple(pytest.approx(x, abs=tolerance) if isinstance(x, float) else x for x in row) for row in rows]
