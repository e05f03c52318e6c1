"""The fuzzy content model: max-min over traits, graded genres, new items, and the paper's two conditions."""

from itertools import combinations, permutations
from pathlib import Path

import numpy as np
import pytest
import reference
from helpers import (
    approx_rows,
    draw_datasets,
    get_item_ids,
    get_scored_items,
    parse_events,
    run_and_parse,
    run_examples,
    store_data,
)
from hypothesis import given
from hypothesis import strategies as st
from reference import Data

import recduck
from recduck.errors import RecduckError
from recduck.models import fuzzy

FILES = {
    "source": "user_id,item_id,rating\nmixed,war,5\nmixed,joke,1\nmixed,fight,4\nother,joke,5\n",
    "items": "item_id,genre,weight\nwar,Action,1\nwar,Drama,0.5\njoke,Comedy,1\nfight,Action,0.6\ntears,Drama,0.8\n",
    "traits": "user_id,trait,weight\nnew,young,0.6\nnew,poet,0.9\nmixed,poet,0.5\n",
    "affinity": "trait,genre,delta\nyoung,Action,0.8\nyoung,Comedy,0.3\npoet,Action,0.2\npoet,Comedy,0.4\n"
    "poet,Drama,1\n",
}
fuzzy_sets = st.lists(st.integers(0, 10), min_size=4, max_size=4).map(lambda tenths: np.array(tenths) / 10)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzzy")
    for name, text in FILES.items():
        (folder / f"{name}.csv").write_text(text)
    return {name: folder / f"{name}.csv" for name in FILES}


@pytest.fixture(scope="module")
def db(files):
    with recduck.connect() as db:
        db.load(**files)
        yield db


def memberships(db, user, model):
    return {row.genre: row.membership for row in db.profile(user, model=model)}


def test_max_min_over_traits(db):
    """Action: max(min(.8, .6), min(.2, .9)). Comedy: max(min(.3, .6), min(.4, .9)). Drama: min(1, .9)."""
    assert memberships(db, "new", "fuzzy-paper") == pytest.approx({"Action": 0.6, "Comedy": 0.4, "Drama": 0.9})
    assert memberships(db, "new", "fuzzy") == pytest.approx({"Action": 6 / 9, "Comedy": 4 / 9, "Drama": 1})


def test_traits_and_ratings_join_in_one_max_min(db):
    """Ratings give Action 2/3 and Drama 1/3. The trait gives Action .2, Comedy .4 and Drama .5."""
    expected = [("Action", 2, 0, 2 / 3, 1.0), ("Drama", 1, 0, 1 / 3, 0.75), ("Comedy", 0, 1, 0.0, 0.6)]
    assert db.profile("mixed") == approx_rows(expected)


def test_graded_genres_enter_the_distance(db):
    gaps = {"tears": 0.6 + 0.4 + 0.1, "war": 0.4 + 0.4 + 0.4, "fight": 0 + 0.4 + 0.9, "joke": 0.6 + 0.6 + 0.9}
    expected = [(item, 1 - gap / 3, "fuzzy-paper") for item, gap in gaps.items()]
    assert get_scored_items(db.recommend("new", model="fuzzy-paper")) == approx_rows(expected)
    rating = 5 * (1 - 1.1 / 3)
    assert db.predict("new", "tears", model="fuzzy-paper") == approx_rows(
        [("new", "tears", rating, 1.1 / 3, "fuzzy-paper")]
    )


def test_why_gives_each_genre_its_share(db):
    rows = db.why("new", "tears", model="fuzzy-paper")
    assert [(row.via, row.contribution) for row in rows] == approx_rows(
        [("Drama", 0.3), ("Action", 0.4 / 3), ("Comedy", 0.2)]
    )


def test_within_keeps_only_near_items_and_adds_no_fill(db):
    for within, expected in ((0.4, ["tears", "war"]), (0.39, ["tears"]), (0.1, [])):
        model = f"fuzzy-paper:within={within}"
        assert get_item_ids(db.recommend("new", model=model)) == expected
        assert get_item_ids(db.recommend_all(users=["new"], model=model)) == expected


def test_a_user_known_only_by_traits_gets_a_personal_list(db):
    rows = db.recommend("new")
    gaps = {"war": 3 + 4 + 4.5, "tears": 6 + 4 + 1.8, "fight": 0.6 + 4 + 9, "joke": 6 + 5 + 9}  # in ninths
    assert get_scored_items(rows) == approx_rows((item, 1 - gap / 27, "fuzzy") for item, gap in gaps.items())
    assert [row for row in db.recommend_all() if row.user_id == "new"] == approx_rows(rows)


def test_an_unrated_item_is_recommended_and_has_neighbours(db):
    rows = db.recommend("mixed", new_items=True, model="fuzzy")
    assert get_scored_items(rows) == approx_rows([("tears", 1 - (1 + 0.6 + 0.05) / 3, "fuzzy")], 1e-6)
    assert db.similar_items("tears", model="genre-cosine") == approx_rows([(1, "war", None, 0.5 / 1.25**0.5, 0)])
    assert get_item_ids(db.similar_items("tears", model="fuzzy")) == ["war", "fight", "joke"]


def test_a_user_who_likes_nothing_has_no_fuzzy_scores(scratch):
    store_data(scratch, Data(parse_events("u a 1, v b 5"), {"a": {"Action": 1}, "b": {"Action": 1}, "c": {"Drama": 1}}))
    assert scratch.scores("u", model="fuzzy") == []
    assert get_item_ids(scratch.scores("u", model="fuzzy-paper")) == ["b", "c"]


@pytest.mark.parametrize("name", ["items", "traits", "affinity"])
def test_a_weight_outside_0_to_1_is_refused_with_its_line(scratch, files, tmp_path, name):
    lines = FILES[name].splitlines()
    lines[2] = lines[2].rpartition(",")[0] + ",1.5"
    (tmp_path / "bad.csv").write_text("\n".join(lines))
    with pytest.raises(RecduckError, match="line 3"):
        scratch.load(**files | {name: tmp_path / "bad.csv"}, replace=True)


def test_genre_models_refuse_data_with_no_genres(scratch):
    store_data(scratch, Data(parse_events("u a 5, v a 4, v b 5")))
    for model in ("fuzzy", "fuzzy-paper", "fuzzy-item", "genre-cosine"):
        with pytest.raises(RecduckError, match="needs genres"):
            scratch.recommend("u", model=model)


def test_the_shipped_traits_example(tmp_path, capfd):
    data, file = Path(__file__).parents[2] / "data", tmp_path / "traits.duckdb"
    traits = ("--traits", data / "traits/traits.csv", "--affinity", data / "traits/affinity.csv")
    run_and_parse(capfd, "load", data / "sample", *traits, "--db", file)
    rows = run_and_parse(capfd, "profile", "student", "--model", "fuzzy-paper", "--db", file)
    expected = [("Horror", 0.8), ("Sci-Fi", 0.7), ("Crime", 0.4), ("Adventure", 0.3), ("Comedy", 0.0)]
    assert [(row["genre"], float(row["membership"])) for row in rows[:5]] == approx_rows(expected)


@given(fuzzy_sets, fuzzy_sets, fuzzy_sets)
def test_hamming_over_genres_is_a_metric(a, b, c):
    def hamming(nu, w_i):
        listed = np.union1d(np.flatnonzero(w_i), [0])
        return fuzzy.compute_hamming_distances(nu[None], [0], listed, w_i[listed]).item()

    assert hamming(a, b) == pytest.approx(hamming(b, a)) == reference.hamming(a, b)
    assert (round(hamming(a, b), 12) == 0) == np.allclose(a, b, rtol=0, atol=1e-12)
    assert hamming(a, c) <= hamming(a, b) + hamming(b, c) + 1e-12


def user_distances(db):
    rows = db.sql("""
        with given as (from ratings where rating is not null)
        from recduck_user_distances('given', 'given', 'fuzzy-user:over=catalogue')
    """)
    return {(user, other): distance for user, other, distance in rows}


@run_examples(4)
def test_hamming_over_items_is_a_metric_and_meets_condition_1(scratch, draw):
    data = draw.draw(draw_datasets())
    twin = [event._replace(user="twin") for event in data.events if event.user == data.events[0].user]
    data = Data(data.events + twin, data.genres)
    distance = user_distances(store_data(scratch, data))
    users = sorted({user for user, _ in data.ratings})
    for u, v in permutations(users, 2):
        assert distance[u, v] == pytest.approx(distance[v, u]) == reference.user_distance(data, u, v)
        assert (round(distance[u, v], 9) == 0) == (data.rated(u) == data.rated(v))
    for u, v, w in permutations(users, 3):
        assert distance[v, w] <= distance[v, u] + distance[u, w] + 1e-12
    epsilon = 2 * float(np.median(list(distance.values())))
    close = [(v, w) for u, v, w in permutations(users, 3) if max(distance[u, v], distance[u, w]) <= epsilon / 2]
    assert close and all(distance[pair] <= epsilon + 1e-12 for pair in close)


@run_examples(2)
def test_condition_2_neighbours_at_radius_0_are_equally_close_to_every_user(scratch, draw):
    data = draw.draw(draw_datasets(items=30))
    store_data(scratch, data)
    user = draw.draw(st.sampled_from(data.users))
    closeness = {row.item_id: row.score for row in scratch.scores(user, model="fuzzy-paper", include_seen=True)}
    twins = [(i, j) for i, j in combinations(closeness, 2) if data.genres[i] == data.genres[j]]
    item = twins[0][0]
    neighbours = get_item_ids(scratch.scores(user, model="fuzzy-item", include_seen=True))
    liked = [closeness[item] for item in data.liked(user) if item in closeness]
    assert all(closeness[neighbour] in liked for neighbour in neighbours)
    assert set(get_item_ids(scratch.recommend_basket([item], 99, model="fuzzy-item", fill=False))) == {
        j for i, j in twins if i == item
    }
    assert all(closeness[i] == closeness[j] for i, j in twins)


def test_cosine_closeness_is_not_transitive(scratch):
    """b is within 0.1 of a and of c, which are not within 0.1 of each other."""
    genres = {item: dict.fromkeys(names, 1) for item, names in {"a": "12345", "b": "123456", "c": "23456"}.items()}
    store_data(scratch, Data(parse_events("u a, v b, w c"), genres))
    assert get_item_ids(scratch.scores("v", model="genre-cosine")) == ["a", "c"]
    assert get_item_ids(scratch.scores("u", model="genre-cosine")) == ["b"]


@pytest.mark.parametrize(
    ("similarity", "u", "v", "w"),
    [
        (reference.cosine, [1, 1], [1, 0.6], [0.6, 1]),
        (reference.pearson, [0, 0.5, 1], [0, 0.7, 1], [0, 0.3, 1]),
    ],
)
def test_condition_1_fails_for_cosine_and_pearson(similarity, u, v, w):
    epsilon = 0.08
    assert max(1 - similarity(u, v), 1 - similarity(u, w)) <= epsilon / 2
    assert 1 - similarity(v, w) > epsilon


def test_with_no_affinity_a_traits_delta_is_learned_from_its_holders(scratch, files, tmp_path):
    """`mixed` is half a poet, with 3 opinions: Action +2, Drama +1, Comedy -1. `other` is one, with Comedy +1."""
    (tmp_path / "traits.csv").write_text(FILES["traits"] + "other,poet,1\n")
    scratch.load(files["source"], items=files["items"], traits=tmp_path / "traits.csv", replace_all=True)
    expected = {"Action": 1 / 2.5, "Drama": 0.5 / 2.5, "Comedy": (1 - 0.5) / 2.5}
    assert memberships(scratch, "new", "fuzzy-paper") == pytest.approx(expected)
    scratch.load(affinity=files["affinity"])
    assert memberships(scratch, "new", "fuzzy-paper")["Drama"] == pytest.approx(0.9)
