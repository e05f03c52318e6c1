"""The engine's search index returns the rows of the SQL search."""

import random

import pytest
from helpers import force_backend, get_item_ids

ALPHABET = "aabbeeéÉßİıΣσςж東 -'.%_1"


def test_search_ignores_case_accents_and_punctuation(db):
    titles = {"1": "Spider-Man 2", "2": "Amélie", "3": "The Man", "man": "Untitled"}
    events = [{"user": user, "item": item} for user, item in ["a3", "b3", "a1"]]
    db.load(events, items=[{"item_id": item, "title": title} for item, title in titles.items()], replace_all=True)
    for backend in ("sql", "engine"):
        with force_backend(backend):
            assert get_item_ids(db.search("man")) == ["man", "3", "1"]
            assert get_item_ids(db.search("2 SPIDERMAN")) == ["1"] and get_item_ids(db.search("amelie")) == ["2"]
            assert db.search("man", 2)[1] == ("3", "The Man", None, 2, 2) and not db.search("woman")


@pytest.mark.parametrize("seed", range(2))
def test_both_backends_find_the_same_items(db, seed):
    rng = random.Random(seed)

    def draw_text(max_length):
        return "a" + "".join(rng.choices(ALPHABET, k=rng.randint(0, max_length)))

    items = [{"item_id": f"i{number}", "title": draw_text(30), "genres": rng.choice("XY")} for number in range(200)]
    events = [{"user": f"u{rng.randrange(30)}", "item": f"i{rng.randrange(220)}"} for _ in range(400)]
    db.load(events, items=items, replace_all=True)
    db.rate("u1", "an unlisted item", new_item=True)
    texts = [text for _ in range(60) if (text := draw_text(4)[1:]).split()] + ["i21", "unlisted"]
    with force_backend("sql"):
        expected = [db.search(text, 7) for text in texts]
    with force_backend("engine"):
        assert [db.search(text, 7) for text in texts] == expected
    assert sum(map(bool, expected)) > 30
