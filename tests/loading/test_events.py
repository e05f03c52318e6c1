"""Event kinds and orders."""

import pytest
from load_helpers import create_loader

from recduck.errors import UsageError

loader = pytest.fixture(create_loader)

LOG = """time,visitor,Event Type,sku,transaction_id
1700000001,ann,Product Viewed,mug,
1700000002,ann,addToCart,tea,
1700000003,ann,PURCHASE,tea,5
1700000004,bo,product_viewed,mug,
1700000005,bo,impression,pot,
1700000006,cy,purchase,tea,6
1700000007,cy,dislike,mug,
"""


def fetch_likes(loader):
    return loader.fetch_rows("from likes order by all")


def test_default_kinds_need_no_option(loader):
    summary = loader.load(LOG)
    assert fetch_likes(loader) == [("ann", "tea"), ("cy", "tea")]
    assert (summary.pairs, summary.items, summary.orders, summary.no_user) == (5, 2, 2, 0)
    assert summary.kinds == {
        "purchase": ("like", 2),
        "addtocart": ("interest", 1),
        "dislike": ("dislike", 1),
        "impression": ("ignore", 1),
        "product viewed": ("interest", 1),
        "product_viewed": ("interest", 1),
    }
    assert "purchase = like (2)" in str(summary)
    assert loader.fetch_rows("select kind, order_id from events where user_id = 'cy'") == [
        ("purchase", "6"),
        ("dislike", None),
    ]


def test_dry_run_counts_match_load(loader):
    summary = loader.load(LOG, dry_run=True)
    assert (summary.pairs, summary.likes, summary.merged, summary.users) == (5, 2, 1, 3)


def test_unknown_kind_requires_event_option(loader):
    log = LOG + "1700000008,bo,Gift-Wrap,tea,\n"
    message = loader.get_load_error(log)
    assert "meaning: gift-wrap;" in message and "purchase (2)" in message and "--event KIND=MEANING" in message
    assert loader.load(log, event={"gift wrap": "like"}).likes == 3
    assert loader.load(log, event=["giftwrap=ignore", "Product Viewed=ignore"]).pairs == 3
    assert loader.load(log, event_col="none").likes == 7
    with pytest.raises(UsageError, match="like, interest, dislike, ignore"):
        loader.load(log, event=["giftwrap=adore"])


def test_empty_kind_is_a_bad_row(loader):
    assert "line 9, column Event Type: '' is not an event kind" in loader.get_load_error(LOG + "1700000008,bo,,tea,\n")


@pytest.mark.parametrize(("name", "count"), [("action", 1), ("type", 1), ("feedback", 1), ("Event Category", 1)])
def test_event_column_aliases(loader, name, count):
    assert loader.load(f"user,item,{name}\na,x,like\na,y,dislike\n").likes == count


def test_product_type_column_is_not_the_event_column(loader):
    assert loader.load("user,item,type\na,x,Film\na,y,Series\n").likes == 2


def test_unmatched_boolean_column_requires_rating_col(loader):
    text = "user,item,opened\na,x,true\na,y,false\nb,x,true\n"
    assert "'opened'" in loader.get_load_error(text)
    assert loader.load(text, rating_col="opened").likes == 2


def test_interest_counts_as_like_until_likes_are_appended(loader):
    views, sale = "user,item,event\na,x,view\nb,y,click\n", "user,item,event\nc,x,purchase\n"
    assert loader.load(views).kinds["view"] == ("like", 1)
    loader.load("user,item,event\nc,y,view\n", append=True)
    assert len(fetch_likes(loader)) == 3
    loader.load(sale, append=True)
    assert fetch_likes(loader) == [("c", "x")]
    loader.load("user,item,event\nd,y,view\n", append=True)
    assert fetch_likes(loader) == [("c", "x")]
    loader.load(views, event={"view": "like"})
    loader.load(sale, append=True)
    assert fetch_likes(loader) == [("a", "x"), ("c", "x")]


def test_order_line_without_user_is_stored(loader):
    summary = loader.load("invoice,customer,sku\n1,ann,mug\n2,,mug\n2,,tea\n,,pot\n")
    assert (summary.users, summary.pairs, summary.no_user, summary.order_only, summary.orders) == (1, 1, 3, 2, 2)
    assert loader.fetch_rows("select user_id, order_id from events") == [("ann", "1"), (None, "2"), (None, "2")]


def test_orders_load_without_user_column(loader):
    summary = loader.load("order_id,sku\n1,mug\n1,tea\n2,mug\n")
    assert (summary.users, summary.items, summary.orders) == (0, 2, 2)
    text = "order_id,sku,cust_ref\n1,mug,ann\n"
    assert "--user-col 3" in loader.get_load_error(text)
    assert loader.load(text, user_col="none").users == 0


def test_id_column_constant_per_order_requires_user_col(loader):
    lines = "1,mug,7\n1,tea,{}\n2,mug,9\n"
    assert "--user-col 3" in loader.get_load_error("basket_id,sku,household_id\n" + lines.format(7))
    assert "--user-col 3" in loader.get_load_error("basket_id,sku,Card No\n" + lines.format(""))
    assert loader.load("basket_id,sku,store_id\n" + lines.format(7)).orders == 2
    assert loader.load("basket_id,sku,aisle_id\n" + lines.format(8)).orders == 2


@pytest.mark.parametrize(
    ("cell", "is_ambiguous"), [("k{}", True), ("55501{}", True), ("25{}.50", False), ("0{}:30", False), ("web", False)]
)
def test_high_cardinality_column_constant_per_order_requires_user_col(loader, cell, is_ambiguous):
    text = "basket,sku,kunde\n" + "".join(f"{n},{sku},{cell.format(n % 4)}\n" for n in range(6) for sku in "ab")
    assert "--user-col 3" in loader.get_load_error(text) if is_ambiguous else loader.load(text).orders == 6


def test_per_user_order_numbers_are_not_order_ids(loader):
    text = "user,order,item\n" + "".join(f"u{n},{order},i{n + order}\n" for n in range(9) for order in (1, 2))
    summary = loader.load(text)
    assert summary.orders == 0 and "order_col" in str(summary)
    assert loader.load(text, order_col="order").orders == 2


def test_shop_export_loads_without_options(loader):
    summary = loader.load(
        "Name,Email,Total,Created at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku\n"
        "#7,a@example.com,9,2024-05-01 20:00:00 -0500,1,Mug,3,M\n"
        "#7,a@example.com,,2024-05-01 20:00:00 -0500,2,Tea,3,T\n"
    )
    assert summary.columns["order"] == "Name" and loader.fetch_rows("from items") == [("M", "Mug"), ("T", "Tea")]
    assert loader.fetch_events()[1] == ("a@example.com", "T", None, 2, "2024-05-02 01:00:00")


def test_exported_events_round_trip(loader):
    loader.load(LOG)
    stored = loader.fetch_rows("select * exclude (event_id) from events")
    columns = ["user_id", "item_id", "rating", "amount", "rated_at", "kind", "order_id"]
    loader.load([dict(zip(columns, row, strict=True)) for row in stored])
    assert loader.fetch_rows("select * exclude (event_id) from events") == stored
