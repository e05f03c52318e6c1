"""Items compared by their words, tags and genres."""

from math import log, sqrt

import pyarrow as pa
import pytest
import reference
from helpers import (
    approx_rows,
    build_event_table,
    create_random_data,
    get_item_ids,
    insert_rows,
    parse_events,
    store_data,
)
from reference import Data

from recduck.errors import RecduckError

ITEMS = {
    "item_id": ["stand", "tin", "lamp", "plate", "candle"],
    "title": ["Red cake stand", "CAKE tin", "Night lamp", "Gâteau plate", "Candle"],
    "description": [None, None, "A light for the night", "For a gateau or a cake", "Light it"],
}


@pytest.fixture
def shop(scratch):
    scratch.load(build_event_table(parse_events("u stand, v lamp")), items=pa.table(ITEMS), replace=True)
    return scratch


def test_likeness_is_the_cosine_of_tf_idf(shop):
    cake, once = log(6 / 3), log(6)
    first = shop.similar_items("tin", model="alike")[0]
    assert first.item_id == "stand"
    assert first.score == pytest.approx(cake**2 / sqrt((cake**2 + once**2) * (cake**2 + 2 * once**2)))


def test_an_unrated_item_has_neighbours_by_its_description(shop):
    assert (
        get_item_ids(shop.similar_items("candle")) == get_item_ids(shop.sql("from similar_items('candle')")) == ["lamp"]
    )


def test_new_items_need_only_a_title(shop):
    rows = shop.recommend("u", new_items=True, fill=False)
    assert [(row.item_id, row.source) for row in rows] == [("tin", "alike"), ("plate", "alike")]
    assert shop.why("u", "tin", new_items=True) == approx_rows(
        [('"cake"', "shared with 1 chosen item", 1 / 23 / 6**0.25)]
    )


def test_tags_count(shop):
    insert_rows(shop, "recduck_tags", [("stand", "Gift", 3), ("candle", "gift", 1)])
    assert "candle" in get_item_ids(shop.scores("u", model="alike"))
    shop.sql("delete from recduck_tags", write=True)


def test_neighbours_equal_the_reference(scratch):
    data = create_random_data(3)
    store_data(scratch, data)
    for item, near in reference.likeness(reference.terms(data)).items():
        assert {row.item_id: row.score for row in scratch.similar_items(item, 99, model="alike")} == pytest.approx(near)


def test_fuzzy_breaks_its_ties_by_alike(scratch):
    items = pa.table({"item_id": list("abc"), "title": ["Star Wars", "Alien", "Star Trek"], "genres": ["Sci-Fi"] * 3})
    scratch.load(build_event_table(parse_events("u a, v b, w c")), items=items, replace=True)
    assert get_item_ids(scratch.recommend("u", model="fuzzy")) == ["c", "b"]
    assert get_item_ids(scratch.recommend("u", model="fuzzy-paper")) == ["b", "c"]


def test_data_with_no_text_is_refused(scratch):
    with pytest.raises(RecduckError, match="alike needs titles"):
        store_data(scratch, Data(parse_events("u a, v b"))).recommend("u", model="alike")
