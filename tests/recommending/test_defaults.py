"""Answers that must not be silly under default settings."""

import random

import pytest
from helpers import approx_rows, force_backend, get_item_ids, get_scored_items, insert_rows, parse_events, store_data
from processes import SAMPLE
from reference import Data, Event

import recduck


@pytest.fixture(scope="module")
def sample():
    with recduck.connect() as db:
        db.load(SAMPLE)
        yield db


def test_a_bare_name_is_the_fitted_model_in_every_verb(sample):
    tuned = "item-cf:k=3,shrink=7"
    sample.fit(tuned)
    assert sample.recommend(1, model="item-cf") == approx_rows(sample.recommend(1, model=tuned))
    assert sample.sql("from recommend(1, model := 'item-cf')") == approx_rows(sample.recommend(1))
    assert [row.model for row in sample.evaluate("item-cf", split="last")] == [tuned]
    assert sample.fit("item-cf").model == sample.info()[0].model == tuned
    assert sample.fit("item-cf:k=10").model == sample.info()[0].model == "item-cf"


def test_a_search_that_is_cut_short_measures_the_stored_model_and_stores_no_worse(sample):
    sample.fit(tuned := "ease:damping=0.3,l2=30")
    board = sample.fit(budget=1e-6)
    ndcg = {row.model: row.ndcg for row in board}
    assert ndcg[board.model] >= ndcg[tuned]


@pytest.mark.parametrize(("recent_users", "first", "source"), [(2, "classic", "popular"), (70, "novelty", "trending")])
def test_a_newcomers_list_rests_on_enough_users(db, recent_users, first, source):
    events = [Event(f"old{at}", "classic", day=at) for at in range(300)]
    store_data(db, Data(events + [Event(f"new{at}", "novelty", day=360 - at % 2) for at in range(recent_users)]))
    for rows in (db.recommend(new_user=True), db.sql("from recommend_basket([])")):
        assert (rows[0].item_id, rows[0].source) == (first, source)


@pytest.mark.parametrize("typos", [1, 5])
def test_a_mistyped_year_counts_as_new_and_ages_nothing(db, typos):
    events = [Event(f"u{at}", "hot" if at % 3 else "warm", day=at % 8) for at in range(60)]
    store_data(db, Data(events + [Event(f"z{at}", "typo", day=6000 + 400 * at) for at in range(typos)]))
    hot, warm = (sum(0.5 ** ((7 - e.day) / 7) for e in events if e.item == item) for item in ("hot", "warm"))
    rows = db.recommend(new_user=True, model="trending")
    assert [(row.item_id, row.score) for row in rows] == approx_rows(
        [("hot", hot), ("warm", warm), ("typo", float(typos))]
    )


def test_a_log_that_goes_on_after_a_long_pause_moves_the_clock(db):
    store_data(
        db,
        Data(
            [Event(f"u{at}", "old", day=0) for at in range(50)] + [Event(f"v{at}", "new", day=700) for at in range(9)]
        ),
    )
    assert get_item_ids(db.recommend(new_user=True, model="trending")) == ["new", "old"]


@pytest.mark.parametrize("fitted", [None, "popular", "user-iif"])
def test_a_basket_gets_its_items_neighbours(db, fitted):
    """Those who have only the kite are its nearest users, and have nothing to offer. Its oar is disliked."""
    events = [Event(f"u{at}", "kite", 5) for at in range(90)] + [Event(f"v{at}", "hit", 5) for at in range(99)]
    store_data(db, Data(events + parse_events("a kite 5, a reel 5, a oar 1, b kite 5, b reel 4, b oar 1")))
    if fitted:
        db.fit(fitted)
    expected = [("reel", 2 / ((92 * 2) ** 0.5 + 10), "item-cf"), ("hit", 99.0, "popular")]
    assert get_scored_items(db.recommend(likes="kite")) == get_scored_items(db.sql("from recommend_basket(['kite'])"))
    assert get_scored_items(db.recommend(likes="kite")) == approx_rows(expected)


@pytest.mark.parametrize("best", [5, 3], ids=["few likes", "no likes"])
def test_a_harsh_rater_gets_the_genres_that_they_like_most(db, best):
    genres = dict.fromkeys("abcdex", {"Drama": 1}) | dict.fromkeys("fghy", {"Comedy": 1}) | {"i": {"War": 1}}
    liked = [Event("u", item, best) for item in "abf"]
    store_data(db, Data(liked + [Event("u", item, 1) for item in "cdeghi"], genres))
    assert [(row.genre, row.membership) for row in db.profile("u")] == [("Drama", 1), ("Comedy", 0.5), ("War", 0)]
    assert get_scored_items(db.scores("u", model="fuzzy")) == approx_rows(
        [("x", 1 - 0.5 / 3, "fuzzy"), ("y", 1 - 1.5 / 3, "fuzzy")], 1e-6
    )
    assert all(row.membership < 0.001 for row in db.profile("u", model="fuzzy-paper"))


@pytest.mark.parametrize("fitted", [None, "ease"])
def test_what_everyone_disliked_is_no_fill(db, fitted):
    store_data(db, Data(parse_events("a x 5, a y 1, b x 5, b y 2, b z 4, c x 5, c w 4")))
    if fitted:
        db.fit(fitted)
    for ranker in ("sql", "engine"):
        with force_backend(ranker):
            assert get_item_ids(db.recommend("c")) == ["z"]
    assert get_item_ids(db.sql("from recommend('c')")) == get_item_ids(db.recommend_all(users=["c"])) == ["z"]


def test_a_rated_item_has_unrated_neighbours(sample):
    unrated = set(get_item_ids(sample.sql("from items anti join ratings using (item_id)")))
    rows = sample.similar_items(42, 3, new_items=True)
    assert len(rows) == 3 and set(get_item_ids(rows)) <= unrated


@pytest.mark.parametrize(
    "call",
    [
        lambda db: db.similar_items(42, include_seen=True),
        lambda db: db.similar_items(42, fill=False),
        lambda db: db.similar_items(42, model="item-cf", new_items=True),
        lambda db: db.scores(1, fill=True),
        lambda db: db.recommend_all(new_user=True),
        lambda db: db.evaluate(task="predict", include_seen=True),
        lambda db: db.evaluate(split="last", holdout=0.5),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(sample, call):
    with pytest.raises(recduck.UsageError):
        call(sample)


def test_sql_and_python_take_and_refuse_the_same_specs(sample):
    def outcome(ask):
        try:
            return get_item_ids(ask())
        except recduck.RecduckError:
            return "refused"

    sample.fit("item-cf:k=5")
    rng, values = random.Random(0), ["5", "9", "0", "-1", "2.5", "50", "1e1", "nan", "x", ""]
    drawn = [f"{rng.choice(['k', 'shrink', 'freshness', 'depth'])}={rng.choice(values)}" for _ in range(14)]
    outcomes = []
    for options in ["k=5,k=9", "freshness=50", "", " K = 5 ,", *drawn]:
        outcomes.append(outcome(lambda spec=f"item-cf:{options}": sample.recommend(1, 3, model=spec)))
        assert outcome(lambda spec=f"item-cf:{options}": sample.sql(f"from recommend(1, 3, '{spec}')")) == outcomes[-1]
    assert outcomes[:2] == ["refused"] * 2 and outcomes[2] == outcomes[3] != "refused"


def test_an_unknown_item_lists_the_nearest_titles(db):
    store_data(db, Data(parse_events("u 1, u 2, u 3, v 2")))
    titles = ["Moon Wars: Part I (1977)", "Moon Wars: Part II (1980)", "Noémie (Le Destin de Noémie) (2001)"]
    insert_rows(db, "items (item_id, title)", list(zip("123", titles, strict=True)))
    with pytest.raises(recduck.UnknownItemError, match=r"'Moon Wars: Part II \(1980\)', 'Moon Wars: Part I \(1977\)'$"):
        db.similar_items("moon wars")
    with pytest.raises(recduck.UnknownItemError, match="nearest titles are 'Noémie"):
        db.recommend(likes="Noemie")
    with pytest.raises(recduck.UnknownUserError, match=r"new_user=True"):
        db.recommend("nobody")


def test_fuzzy_takes_many_tags_within_a_small_memory_limit():
    """As a dense matrix, 6,000 items by 3,000 genres would be 144 MB."""
    with recduck.connect(memory_limit="300MB") as db:
        db.load([{"user": "u", "item": 0}])
        db.sql("insert into item_genres select range // 3, range % 3000, 1 from range(18000)", write=True)
        assert sorted(get_item_ids(db.recommend("u", 5, model="fuzzy"))) == ["1000", "2000", "3000", "4000", "5000"]


def test_rows_are_typed_and_show_as_a_table(db):
    store_data(db, Data(parse_events("u <b>, v <b>, v c")))
    rows = db.recommend("u", include_seen=True)
    assert isinstance(rows[0], recduck.Recommendation) and isinstance(db.info()[0], recduck.Info)
    assert "<td>&lt;b&gt;</td>" in rows._repr_html_() and "<th>score</th>" in rows._repr_html_()
    assert {"ease", "item-knn"} <= {row.model for row in db.models()}


def test_a_plot_shows_inline(sample):
    assert sample.evaluate("popular", split="last").plot()._repr_png_().startswith(b"\x89PNG")
