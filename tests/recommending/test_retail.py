"""A shop's shelves, on the synthetic shop, against naive references."""

import csv
import random
from collections import defaultdict

import pyarrow as pa
import pytest
import reference
from helpers import approx_rows, force_backend, get_item_ids, insert_rows, run_and_parse
from processes import ROOT

import recduck
from recduck.commands.main import run_command
from recduck.engine import rerank
from recduck.errors import RecduckError, UnknownItemError
from recduck.recommending import engine_backend

SHOP = ROOT / "data" / "shop"
LINES, GOODS = (list(csv.DictReader((SHOP / name).read_text().splitlines())) for name in ("orders.csv", "items.csv"))
GOOD = {good["sku"]: good for good in GOODS}
ALIKE = reference.likeness(
    {
        sku: dict.fromkeys([*good["title"].lower().replace("-", " ").split(), *filter(None, [good["genres"]])], 1)
        for sku, good in GOOD.items()
    }
)
SHAPE = {"max_per": {"genre": 2, "brand": 3}, "variety": 0.4, "boost": "case when price < 9 then 1.5 end"}


def grouped(key):
    found = defaultdict(set)
    for line in LINES:
        found[line[key]].add(line["sku"])
    return found


@pytest.fixture(scope="module")
def db():
    with recduck.connect() as db:
        db.load(SHOP, trait_col="country")
        db.fit("item-cf:k=8")
        yield db


@pytest.fixture(params=["sql", "engine"])
def ranker(request):
    with force_backend(request.param):
        yield request.param


def figures(rows):
    return {row.item_id: pytest.approx((row.score, row.orders, row.lift)) for row in rows}


@pytest.mark.parametrize(("cart", "least"), [(["TEA1"], 3), (["TEA1", "TEA6", "BAK1"], 2)])
def test_bought_together_is_the_correlation_over_orders(db, ranker, cart, least):
    rows = db.bought_together(cart, 100, min_orders=least)
    assert figures(rows) == reference.bought_together(list(grouped("order_id").values()), cart, least)
    assert [row.score for row in rows] == sorted((row.score for row in rows), reverse=True)
    assert rows[0].title == "Tea Strainer" and "POST" not in get_item_ids(rows)


def test_orders_alone_serve_carts_and_similar_items_and_new_orders_count_at_once(scratch, ranker):
    orders = [{"tea", "pot"}] * 3 + [{"tea", "cup"}] * 2 + [{"ink", "pen"}] * 5 + [{"tea", "freak"}]
    lines = [(str(at), item, 1) for at, order in enumerate(orders) for item in (*order, "post")]
    lines += [("5", "tea", 1), ("5", "tea", -1), ("r", "tea", -1), ("r", "cup", -1)]  # returns are not purchases
    scratch.load(
        pa.table(dict(zip(["order_id", "item_id", "quantity"], zip(*lines, strict=True), strict=True))),
        replace_all=True,
    )
    assert scratch.bought_together("tea") == approx_rows([(1, "pot", None, 15 / (6 * 5 * 3 * 8) ** 0.5, 3, 11 / 6)])
    near, basket = scratch.similar_items("tea"), scratch.recommend_basket(["tea"], fill=False)
    assert get_item_ids(near) == get_item_ids(basket) == ["pot", "cup", "freak"]
    assert [row[2::2] for row in scratch.recommend(new_user=True, n=3)] == [("post", 11), ("tea", 7), ("ink", 5)]
    scratch.fit("ease")
    assert [get_item_ids(scratch.similar_items("tea")) for _ in range(4)] == [get_item_ids(near)] * 4
    if ranker == "sql":
        assert scratch.sql("from similar_items('tea')") == approx_rows(near)
        assert scratch.sql("from recommend_basket(['tea'], fill := false)") == approx_rows(basket)
    else:
        assert [row[1:] for row in scratch.similar_items_all() if row.for_item_id == "tea"] == approx_rows(near)
        assert not scratch.audience("tea") and not scratch.recommend_all(again=True)
    insert_rows(scratch, "incoming (user_id, item_id, order_id)", [("ann", "tea", "0"), ("ann", "cup", "0")])
    assert [(row.item_id, row.orders) for row in scratch.bought_together("tea")] == [("cup", 3), ("pot", 3)]


@pytest.mark.parametrize(
    ("verb", "options"),
    [
        ("bought_together", {"exclude": "TEA3", **SHAPE}),
        ("similar_items", {"where": "stock > 0", **SHAPE}),
        ("similar_items", {"model": "item-iuf:shrink=5", "where": "stock > 0", "boost": "stock"}),
        ("similar_items", {"model": "alike"}),
    ],
)
def test_every_page_is_the_same_as_alone(db, verb, options):
    pages = getattr(db, f"{verb}_all")(4, **options)
    assert pages == sorted(pages) and len({row.for_item_id for row in pages}) > 40
    with force_backend("sql"):
        for item in ("TEA1", "PIC1"):
            alone = getattr(db, verb)(item, 4, **options)
            assert alone and [row[1:] for row in pages if row.for_item_id == item] == approx_rows(alone)


def test_pages_fall_back_as_one_page_does(scratch):
    titles = pa.table({"item_id": list("abcde"), "title": ["Red Mug", "Pot", "Cup", "Red Pen", "Blue Pen"]})
    scratch.load(pa.table({"user_id": list("uuvw"), "item_id": list("abbd")}), items=titles, replace_all=True)
    scratch.fit("item-cf")
    scratch.rate("u", "c")
    for options in ({}, {"exclude": "b"}):
        alone = [(item, *row) for item in "abcde" for row in scratch.similar_items(item, **options)]
        assert scratch.similar_items_all(**options) == approx_rows(alone)
        assert {row[0] for row in alone} >= set("cde")


@pytest.mark.parametrize("seed", range(12))
def test_shaping_is_greedy_over_the_whole_list(db, seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(rerank, "_FIRST_POOL", 1)  # so that the pool must grow
    limits = {column: rng.randint(1, 3) for column in rng.sample(["genres", "brand"], rng.randint(0, 2))}
    variety, cheap, n = rng.choice([0, 0.3, 1]), rng.choice([1, 0.2, 3]), rng.choice([3, 9, 25 if seed > 2 else 5])
    user, again = rng.choice(["C001", "C002", "C005"]), rng.random() < 0.25
    shape = {"max_per": limits, "variety": variety, "boost": f"if(price < 9, {cheap}, 1)", "again": again}
    with force_backend("engine"):
        whole = db.recommend(user, 100, again=again)
    expected = reference.shaped(
        [(row.item_id, row.score, row.source != whole[0].source) for row in whole],
        n,
        lambda item: {(column, GOOD[item][column]): most for column, most in limits.items() if GOOD[item][column]},
        variety,
        ALIKE,
        lambda item: cheap if int(GOOD[item]["price"]) < 9 else 1,
    )
    for ranker in ["engine", "sql"] if seed <= 2 else ["engine"]:
        with force_backend(ranker):
            rows = db.recommend(user, n, **shape)
            assert [(row.item_id, row.score) for row in rows] == approx_rows(expected)
    if seed % 4 == 0:
        assert db.recommend_all(n, users=["C003", user], **shape)[-len(rows) :] == approx_rows(rows)


def test_the_macro_shapes_as_python_does(db):
    query = """with listed as (from recommend('C002', n := 100))
        from shaped('listed', n := 4, max_per := ['genre=2', 'brand=3'], variety := 0.4, boost := '{boost}')"""
    assert db.sql(query.format(**SHAPE)) == approx_rows(db.recommend("C002", 4, **SHAPE))


def test_a_boost_moves_a_fill_that_scores_nothing_but_keeps_it_behind_the_scored(scratch, ranker):
    scratch.load(
        pa.table({"user_id": list("uvv"), "item_id": list("aab")}),
        items=pa.table({"item_id": list("abcd"), "title": list("ABCD")}),
        replace_all=True,
    )
    assert get_item_ids(scratch.recommend("u", boost="if(item_id = 'd', 1000, 1)")) == ["b", "d", "c"]


def test_any_column_can_be_capped_whatever_its_name(scratch, ranker):
    columns = {"name": list("xxyy"), "value": [1, 2, 2, 3], "It's = {odd}": ["'", "'", "'", None]}
    items = pa.table({"item_id": list("abcd"), "title": list("ABCD"), **columns})
    scratch.load(pa.table({"user_id": ["u"], "item_id": ["a"]}), items=items, title_col="title", replace_all=True)
    listed = [
        get_item_ids(scratch.recommend(new_user=True, max_per={name: 1}))
        for name in scratch.sql("from items").columns[2:]
    ]
    assert listed == [["a", "c"], ["a", "b", "d"], ["a", "d"]]


def test_why_shows_what_shaping_did(db):
    with force_backend("engine"):
        options = {"likes": "Red Lunch Bag", "variety": 0.2, "boost": "2"}
        second = [row for row in db.recommend(**options) if "Lunch" in row.title][1]
        reasons = db.why(None, second.item_id, **options)
        assert sum(row.contribution for row in reasons) == pytest.approx(second.score)
        assert {row.via for row in reasons} == {"PIC1", "boost", "variety"}
        assert f"ranked {second.rank}" in reasons.notes[0]
        capped = db.why(None, second.item_id, likes="Red Lunch Bag", max_per="genre=1")
        assert "already has 1 with the genre 'Picnic'" in capped.notes[0]
        assert "has not bought it" in db.why("C002", "GAR1", again=True).notes[0]


def test_again_is_the_recent_share_of_orders_times_the_root_of_the_reorder_rate(scratch, ranker):
    lines = [("u", "tea", 1), ("u", "pot", 1), ("u", "tea", 2), ("u", "cup", 3), ("v", "tea", 1), ("v", "ink", 1)]
    users, items, days = zip(*lines, strict=True)
    span = 1 + 0.85 + 0.85**2
    expected = [("tea", (span - 1) / span * (2 / 7) ** 0.5), ("cup", 6**-0.5 / span), ("pot", 0.85**2 * 6**-0.5 / span)]
    scratch.load(
        pa.table({"user_id": users, "item_id": items, "date": [f"2024-01-0{day}" for day in days]}), replace_all=True
    )
    assert [(row.item_id, row.score) for row in scratch.recommend("u", again=True)] == approx_rows(expected)
    assert get_item_ids(scratch.recommend("u", again=True, exclude="cup")) == ["tea", "pot"]
    scratch.rate("u", "pot")
    assert (
        get_item_ids(scratch.recommend("u", again=True))
        == get_item_ids(scratch.recommend_all(again=True))[:3]
        == ["tea", "pot", "cup"]
    )
    assert scratch.why("u", "pot", again=True)[0].label == "in 2 of their 4 orders"


def test_a_visit_is_the_newest_step_and_is_stored_nowhere(scratch, ranker):
    scratch.load(SHOP, replace_all=True)
    scratch.fit("item-cf:k=30,half_life=20")
    before = scratch.recommend("C002")
    visit = scratch.recommend("C002", likes=["Cake Tin", "no such thing"], dislikes="TEA1")
    assert visit != before == scratch.recommend("C002") and "'no such thing' is unknown" in visit.notes[0]
    assert scratch.sql("from recommend_visit('C002', ['Cake Tin', 'none'], disliked := ['TEA1'])") == approx_rows(visit)
    (now,) = scratch.sql("select max(rated_at) + interval 1 second from events")[0]
    events = [("C002", "BAK1", now, "purchase"), ("C002", "TEA1", now, "dislike")]
    insert_rows(scratch, "incoming (user_id, item_id, rated_at, kind)", events)
    assert scratch.recommend("C002") == approx_rows(visit, 1e-6)


def test_a_visit_is_a_history_for_a_newcomer_and_for_a_user_known_by_traits(scratch):
    scratch.load(SHOP, trait_col="country", replace_all=True)
    insert_rows(scratch, "user_traits (user_id, trait)", [("known", "country=France")])
    scratch.fit("item-cf:k=30")
    for user in ("known", "unknown"):
        visit = scratch.recommend(user, likes="TEA1", new_user=True)
        assert get_item_ids(visit) == get_item_ids(scratch.recommend_basket("TEA1"))
        assert scratch.sql(f"from recommend_visit('{user}', ['TEA1'], new_user := true)") == approx_rows(visit)


def test_every_shelf_is_the_same_on_both_rankers_under_the_blend(scratch):
    scratch.load(SHOP, replace_all=True)
    learned = "same.weight=1,same.overall=1,next.recent=2,next.latest=3,own.times=0.5,own.rate=1,prior.likes=0.01"
    scratch.fit(f"blend;{learned}")
    events = [("C002", "GAR1", "view"), ("C002", "HOM1", "dislike"), ("C002", "COF1", "purchase"), ("z", "COF1", None)]
    insert_rows(scratch, "incoming (user_id, item_id, kind)", events)
    asked = [
        {"user": "C001", "likes": ["BAK1", "HOM6"], "dislikes": "TEA1", "include_seen": True},
        {"user": "C002", "likes": "COF1", "include_seen": True},
        {"user": "C002", "dislikes": "COF1"},
        {"user": "z", "likes": "COF1"},
        {"likes": ["BAK1", "DES1"], "dislikes": "TEA1"},
        {"user": "C002", "again": True},
    ]
    answers = {}
    for ranker in ("sql", "engine"):
        with force_backend(ranker):
            answers[ranker] = [*(scratch.recommend(**options) for options in asked), scratch.audience("BAK1")]
    assert answers["engine"] == [approx_rows(rows) for rows in answers["sql"]]
    assert {rows[0].source for rows in answers["sql"][:-1]} == {"blend"}
    assert scratch.sql("from recommend_again('C002')") == approx_rows(answers["sql"][-2])


def test_a_basket_needs_one_known_item(db):
    rows = db.recommend_basket(["TEA1", "nothing"])
    assert rows == approx_rows(db.recommend_basket(["TEA1"])) and len(rows.notes) == 1
    with pytest.raises(UnknownItemError, match="unknown item 'nothing'"):
        db.recommend_basket(["nothing", "nor this"])


@pytest.mark.parametrize("countries", [["France"], ["Iceland", "Peru"]])
def test_a_newcomer_gets_the_likes_of_their_peers_drawn_toward_everyone(db, ranker, countries):
    bought = {user: items for user, items in grouped("customer_id").items() if user}
    home = {line["customer_id"]: line["country"] for line in LINES}

    def share(item, country):
        peers = [item in items for user, items in bought.items() if home[user] == country]
        return (sum(peers) + 10 * sum(item in items for items in bought.values()) / len(bought)) / (len(peers) + 10)

    rows = db.recommend(n=100, new_user=True, trait={"Country": countries})
    expected = {item: sum(share(item, country) for country in countries) / len(countries) for item in GOOD}
    assert {row.item_id: row.score for row in rows} == pytest.approx(expected)
    assert ["Peru" in note for note in rows.notes] == [True] * ("Peru" in countries)


def test_the_audience_has_the_scores_of_everyones_own_lists(db, ranker):
    lists = db.recommend_all(100, fill=False)
    expected = sorted((-round(row.score, 9), row.user_id) for row in lists if row.item_id == "BAK1")[:20]
    assert db.audience("Cake Tin", 20) == approx_rows([(at + 1, user, -key) for at, (key, user) in enumerate(expected)])


def test_an_audience_too_large_to_keep_is_the_same_in_blocks(db, monkeypatch):
    whole = db.audience("BAK1", 30, model="user-cf", include_seen=True)
    monkeypatch.setattr(engine_backend, "_CELLS_PER_AUDIENCE_BLOCK", 8000)
    assert db.audience("BAK1", 30, model="user-cf:freshness=0.0000000000001", include_seen=True) == approx_rows(whole)


def test_block_and_unblock_edit_every_list(db, ranker):
    assert db.block(["Tea Strainer", "TEA3"]) == [("TEA3", "Tea Strainer")]
    assert db.block("TEA3").notes == ["Item 'TEA3' was blocked already."]
    assert db.sql("from blocked_items") == [("TEA3",)]
    assert "TEA3" not in get_item_ids(db.bought_together("TEA1")) and not db.audience("TEA3")
    insert_rows(db, "blocked_items", [("gone",)])
    db.unblock(["TEA3", "gone"])
    assert not db.sql("from blocked_items") and db.bought_together("TEA1")[0].item_id == "TEA3"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_per": "colour=2"}, "no item has a 'colour'.*brand, genre"),
        ({"max_per": {"brand": 0}}, "whole number from 1"),
        ({"max_per": "brand"}, "cannot read 'brand'"),
        ({"variety": float("nan")}, "from 0 to 1"),
        ({"boost": "margin * 2"}, "item's columns.*margin"),
        ({"boost": "1) from items; --"}, "item's columns"),
        ({"boost": "stock"}, "above 0, and is 0"),
        ({"boost": "brand"}, "for a number above 0"),
        ({"again": True, "likes": "TEA1"}, "what a user has bought"),
        ({"trait": "country=UK"}, "new_user=True"),
        ({"user": None, "new_user": True, "trait": "planet=Mars"}, "country=VALUE"),
        ({"user": None, "new_user": True, "trait": "country=UK", "model": "ease"}, "omit"),
    ],
)
def test_mistakes_get_one_line_that_says_what_to_do(db, options, message):
    with pytest.raises(RecduckError, match=message) as refused:
        db.recommend(**{"user": "C002", **options})
    assert "\n" not in str(refused.value)


def test_the_commands_refuse_what_they_would_ignore(path, capfd):
    for words, message in [
        ("bought-together 42", "no orders; load it with --order-col"),
        ("bought-together --all", "no orders"),
        ("bought-together 42 --all", "either an item or --all"),
        ("similar-items 42 --into t", "--into t requires --all"),
        ("recommend --all --dislikes 42", "only one of"),
        ("recommend --new-user --trait a=b", "no traits"),
        ("audience 42 --model popular", "the same score"),
        ("block nothing", "unknown item"),
    ]:
        assert run_command([*words.split(), "--db", str(path)]) in (1, 2)
        assert message in capfd.readouterr().err, words
    run_and_parse(capfd, "similar-items", "--all", "-n", 1, "--into", "pages", "--db", path)
    assert len(run_and_parse(capfd, "sql", "from pages", "--db", path)) == 160
