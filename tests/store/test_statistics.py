"""A small append adjusts the stored counts, and must end where one load of all the events does."""

import random

import pyarrow as pa
import pytest
from helpers import approx_rows, convert_day_to_time

import recduck
from recduck.store import statistics

KEPT = [
    "select item_id, is_logged, users, likes, dislikes, trend from recduck_item_codes order by 1",
    "select user_id, items from recduck_user_codes order by 1",
    "select recduck_newest_at()::varchar, recduck_orders_alone(), recduck_filler()",
]
SORTS = {
    "rating": [1, 2, 4, 5, 5],
    "quantity": [1, 2, 3, -1],
    "event": ["purchase", "purchase", "view", "dislike"],
}


def events(rng, count, column, days, users=range(30), items=range(20)):
    return [
        {"user": f"u{rng.choice(users)}", "item": f"i{rng.choice(items)}", column: rng.choice(SORTS[column])}
        | ({"time": convert_day_to_time(rng.uniform(*days))} if days else {})
        for _ in range(count)
    ]


@pytest.fixture
def appended(tmp_path, monkeypatch):
    """Checks the counts after some appends, and gives how many of them counted every row."""

    def check(first, *later, waiting=()):
        recounts, recount = [], statistics.recompute_statistics
        monkeypatch.setattr(statistics, "recompute_statistics", lambda session: recounts.append(recount(session)))
        with recduck.connect(tmp_path / "shop.duckdb") as db, recduck.connect() as whole:
            db.load(pa.Table.from_pylist(first))
            for row in waiting:
                columns = "user_id, item_id, rating, rated_at"
                db.sql(f"insert into incoming ({columns}) values (?, ?, ?, ?)", list(row.values()), write=True)
            for rows in later:
                db.load(pa.Table.from_pylist(rows), append=True, overlap="add")
            whole.load(pa.Table.from_pylist([row for rows in (first, waiting, *later) for row in rows]))
            for query in KEPT:
                assert [tuple(row) for row in db.sql(query)] == approx_rows(whole.sql(query))
        return len(recounts)

    return check


@pytest.mark.parametrize("is_timed", [True, False])
@pytest.mark.parametrize("column", SORTS)
def test_appends_that_change_pairs_and_bring_new_ones(appended, column, is_timed):
    rng = random.Random(column)
    later = [events(rng, 12, column, is_timed and days, range(34), range(23)) for days in ((35, 45), (0, 9), (45, 99))]
    assert appended(events(rng, 400, column, is_timed and (0, 40)), *later) == 0


def test_an_item_that_is_listed_after_the_load_has_counts_of_0():
    rng = random.Random(4)
    with recduck.connect() as db:
        db.load(events(rng, 200, "rating", None))
        db.load(
            events(rng, 3, "rating", None, [99]),
            items=[{"item": f"i{at}", "title": "T"} for at in range(21)],
            append=True,
        )
        assert ("i20", False, 0, 0, 0, 0) in [tuple(row) for row in db.sql(KEPT[0])]


def test_waiting_rows_and_an_append_in_one_transaction(appended):
    rng = random.Random(1)
    first, waiting = events(rng, 400, "rating", (0, 40)), events(rng, 6, "rating", (40, 42), range(29, 33), range(2))
    assert appended(first, events(rng, 9, "rating", (42, 44), range(29, 33), range(2)), waiting=waiting) == 0


@pytest.mark.parametrize(
    ("stray", "days"),
    [
        ([], (500, 501)),  # too few to move the clock so far
        ([(135, 136)], (100, 101)),  # they join a stray event to the rest, and it begins to age
        ([(200, 201)] * 21, (1, 2)),  # the last stretch is now too small a part to hold the clock
    ],
)
def test_a_clock_that_does_not_simply_move_on(appended, stray, days):
    rng = random.Random(2)
    first = events(rng, 410, "rating", (0, 40)) + [events(rng, 1, "rating", each)[0] | {"rating": 5} for each in stray]
    assert appended(first, events(rng, 15, "rating", days, range(40, 50))) == 1


@pytest.mark.parametrize(("with_users", "recounts"), [(2, 0), (12, 1)])
def test_orders_with_no_users(appended, with_users, recounts):
    """They count as likes until a tenth of the lines have a user."""
    rng = random.Random(3)
    lines = [row | {"order": f"o{at}"} for at, row in enumerate(events(rng, 215, "quantity", (0, 40)))]
    for row in lines[14 : 215 - with_users]:
        row["user"] = None
    assert appended(lines[:200], lines[200:]) == recounts
