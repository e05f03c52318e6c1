"""Filters apply before the cut to n, and to filled rows too: for one user, a basket, similar items and everyone."""

import pytest
from helpers import RANKING_MODELS, approx_rows, create_database, get_item_ids, insert_rows, parse_events, run_and_parse
from reference import Data

from recduck.errors import RecduckError, UsageError

# For u, co-rating scores b then c. The others can only be fills: d and e by their likes, and then f, g and h.
DATA = Data(
    parse_events(
        "u a 5 - 1, v a 5 - 1, v b 5 - 1, v c 4 - 1, w a 4 - 1, w b 5 - 1, x d 5 - 2, x e 5 - 2, y d 5 - 2, y f - - 2"
    ),
    {
        "a": {"Action": 1},
        "b": {"Action": 1},
        "c": {"Drama": 1},
        "d": {"Action": 1, "Comedy": 1},
        "e": {"Drama": 1},
        "g": {"Action": 1},
        "h": {},
    },
)
CASES = [
    ({}, "bcdefgh"),
    ({"genre": "Drama"}, "ce"),
    ({"genre": ["drama", "COMEDY"]}, "cde"),
    ({"exclude": ["b", "Item d"]}, "cefgh"),
    ({"where": "item_id > 'c'"}, "defgh"),
    ({"where": "title like '%e' or title like '%c' -- a comment"}, "ce"),
    ({"genre": "Action", "exclude": "b", "where": "title <> 'Item d'"}, "g"),
    ({"include_seen": True}, "abcdefgh"),
    ({"fill": False}, "bc"),
    ({"where": "false"}, ""),
]


@pytest.fixture(scope="module")
def db():
    with create_database(DATA) as db:
        yield db


@pytest.fixture(scope="module")
def blocking():
    with create_database(DATA) as db:
        insert_rows(db, "blocked_items", [("b",), ("d",), ("d",), ("not in the catalogue",)])
        yield db


@pytest.mark.parametrize(("filters", "expected"), CASES)
def test_the_list_is_as_full_as_the_filter_allows(db, filters, expected):
    rows = db.recommend("u", **filters)
    assert get_item_ids(rows) == list(expected)
    assert [row.rank for row in rows] == list(range(1, len(expected) + 1))
    assert get_item_ids(db.recommend_basket(["a"], 2, model="user-iif", **filters)) == list(expected[:2])
    assert db.recommend_all(2, users=["u"], **filters) == approx_rows(rows[:2])


@pytest.mark.parametrize("model", RANKING_MODELS)
def test_a_filtered_item_returns_under_no_model(blocking, model):
    options = {"model": model, "exclude": "c", "where": "item_id <> 'h'", "include_seen": True}
    assert sorted(get_item_ids(blocking.recommend("u", **options))) == list("aefg")
    assert sorted(get_item_ids(blocking.recommend_all(**options))) == sorted("aefg" * len(DATA.users))


def test_a_blocked_item_returns_by_no_path(blocking):
    assert get_item_ids(blocking.recommend(new_user=True, n=2)) == ["a", "e"]
    assert get_item_ids(blocking.similar_items("a")) == ["c"]
    for call, expected in {
        "recommend('u', n := 2)": "ce",
        "recommend('u', include_seen := true)": "acefgh",
        "recommend_basket(['a'], n := 2)": "ce",
        "scores('u')": "c",
        "similar_items('a')": "c",
    }.items():
        assert get_item_ids(blocking.sql(f"from {call}")) == list(expected), call


def test_similar_items_are_filtered_before_the_cut(db):
    assert get_item_ids(db.similar_items("a", 1)) == ["b"]
    for filters in ({"genre": "Drama"}, {"exclude": "b"}, {"where": "title <> 'Item b'"}):
        assert get_item_ids(db.similar_items("a", 1, **filters)) == ["c"]


def test_new_items_have_content_and_no_ratings(db):
    rows = db.recommend("u", new_items=True)
    assert [(row.item_id, row.source) for row in rows] == [("g", "alike"), ("h", "alike")]
    assert set(get_item_ids(db.recommend_all(new_items=True))) == {"g", "h"}
    with pytest.raises(UsageError, match="alike"):
        db.recommend("u", new_items=True, model="user-cf")


def test_why_names_the_obstacle(db, blocking):
    assert "already seen, and rated 5" in db.why("u", "a").notes[0]
    assert "blocked_items" in blocking.why("u", "b").notes[0]
    for option, value in {"genre": "Drama", "exclude": "b", "where": "item_id = 'c'"}.items():
        assert f"filtered out by {option}=" in db.why("u", "b", **{option: value}).notes[0]
    assert "ranked 1 " in db.why("u", "c", exclude="b").notes[0]
    assert "ranked 3 as a fill from trending" in db.why("u", "d").notes[0]
    assert "gives it no score" in db.why("u", "d", fill=False).notes[0]


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"genre": "Western"}, "unknown genre 'Western'; choose from Action, Comedy, Drama"),
        ({"exclude": "z"}, "unknown item 'z'"),
        ({"where": "price < 3"}, "item_id, title"),
        ({"where": "true; select 1"}, "SQL condition"),
        ({"colour": "red"}, "unknown option 'colour'"),
    ],
)
def test_a_bad_filter_is_refused(db, filters, message):
    with pytest.raises(RecduckError, match=message):
        db.recommend("u", **filters)


def test_the_command_filters_by_the_item_files_own_columns(tmp_path, capfd):
    (tmp_path / "ratings.csv").write_text("user_id,item_id\nu,a\nv,a\nv,b\nv,c\nw,d\nw,e\n")
    (tmp_path / "items.csv").write_text("item_id,title,price\na,A,1\nb,B,20\nc,C,3\nd,D,9.5\ne,E,2\n")
    file = tmp_path / "shop.duckdb"
    run_and_parse(capfd, "load", tmp_path / "ratings.csv", "--items", tmp_path / "items.csv", "--db", file)
    rows = run_and_parse(capfd, "recommend", "u", "--where", "price < 10", "--exclude", "E", "--db", file)
    assert [(row["item_id"], row["source"]) for row in rows] == [("c", "user-iif"), ("d", "popular")]
