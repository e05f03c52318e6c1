"""Event logs and orders in the export formats of shops and analytics tools."""

import pytest
from load_helpers import create_loader

loader = pytest.fixture(create_loader)


def fetch_likes(loader):
    return loader.fetch_rows("from likes order by all")


@pytest.mark.parametrize("name", ["event_kind", "eventAction", "action_name", "user_action", "transaction_type"])
def test_kind_column_is_inferred_from_name_and_values(loader, name):
    loader.load(f"user,item,{name}\na,x,like\na,y,dislike\nb,x,view\n")
    assert fetch_likes(loader) == [("a", "x")]
    assert "gift" in loader.get_load_error(f"user,item,{name}\nc,x,gift\n", append=True)


@pytest.mark.parametrize("name", ["status", "shelf"])
def test_kinds_in_unrecognized_column_require_event_col(loader, name):
    text = f"user,item,{name}\na,x,liked\na,y,disliked\nb,x,viewed\n"
    assert "--event-col 3" in loader.get_load_error(text)
    assert (loader.load(text, event_col=3).likes, loader.load(text, event_col="none").likes) == (1, 3)


def test_two_kind_columns_require_event_col(loader):
    assert "--event-col" in loader.get_load_error("user,item,eventCategory,eventAction\na,x,cart,dislike\n")


def test_order_status_and_product_type_are_not_kinds(loader):
    text = "order,user,sku,status,product_type\n1,a,x,completed,Watch\n2,a,y,refunded,Basket\n3,b,x,pending,Watch\n"
    assert loader.load(text).unused == ["status", "product_type"]


def test_zero_amount_cancels_only_purchases(loader):
    loader.load("user,item,event,qty\na,1,view,0\na,2,purchase,1\nb,2,like,0\nb,1,bookmark,0\nc,1,purchase,0\n")
    assert fetch_likes(loader) == [("a", "2"), ("b", "1"), ("b", "2")]


def test_email_takes_priority_over_customer_name(loader):
    lines = ",sku\nJo Smith,j1@example.com,mug\nJo Smith,j2@example.com,tea\n"
    for header in ("Customer Name,Customer Email", "buyer-name,buyer-email"):
        assert loader.load(header + lines).users == 2
    assert "--user-col 2" in loader.get_load_error("Customer,Email" + lines)


def test_order_user_and_time_fill_its_other_lines(loader):
    summary = loader.load(
        "order,customer,date,sku\n1,ann,2024-03-01,mug\n1,,,tea\n2,,2024-03-02,mug\n2,,,pot\n"
        "3,bo,,mug\n3,cy,,tea\n3,,,pot\n4,di,,mug\n"
    )
    assert loader.fetch_rows("select user_id, day(rated_at) as day from events order by event_id") == [
        *[("ann", 1), ("ann", 1), (None, 2), (None, 2), ("bo", None), ("cy", None), (None, None), ("di", None)]
    ]
    assert summary.order_only == 3


def test_analytics_export_requires_user_col_for_pseudo_ids(loader):
    text = (
        "event_name,user_id,user_pseudo_id,transaction_id,item_id,item_name\n"
        + "".join(f"view_item,,p{n},(not set),A,Mug\n" for n in range(5))
        + "purchase,u7,p7,T1,B,Tea\nview_item,u7,p7,(not set),(not set),(not set)\n"
    )
    assert "--user-col 3" in loader.get_load_error(text)
    summary = loader.load(text, user_col=3)
    assert (summary.users, summary.items, summary.orders, summary.no_item) == (6, 2, 1, 1)


def test_frequent_guest_id_requires_missing_or_user_col(loader):
    header = "order_id,customer_id,product_id\n"
    text = header + "".join(f"{n},{0 if n % 2 else n},mug\n" for n in range(1, 13))
    assert "--missing 0" in loader.get_load_error(text)
    assert loader.load(text, user_col=2).users == 7
    summary = loader.load(text, missing=0)
    assert (summary.users, summary.order_only) == (6, 6)
    assert loader.load(header + "13,0,tea\n", append=True).users == 6


def test_infrequent_zero_id_is_a_user(loader):
    assert loader.load("user,item\n0,a\n0,b\n0,c\n1,a\n").users == 2
    assert loader.load("user,item,rating\n0,a,5\n0,b,0\n1,a,1\n", missing=0).users == 2


def test_item_name_replaces_missing_sku(loader):
    summary = loader.load("Order ID,Buyer,Item Name,SKU\n1,ann,Mug,\n1,ann,Green tea,TEA\n2,bo,Mug,\n2,bo,,\n")
    assert fetch_likes(loader) == [("ann", "Mug"), ("ann", "TEA"), ("bo", "Mug")] and summary.no_item == 1


def test_append_reuses_saved_date_order(loader):
    header = "user,item,date\n"
    for first, options in (("03/21/2024", {}), ("03/01/2024", {"date_order": "mdy"})):
        loader.load(f"{header}a,x,{first}\n", **options)
        for day in ("04/02/2024", "2024-04-03", "04/04/2024"):
            loader.load(f"{header}a,y,{day}\n", append=True)
        assert [event[4][:10] for event in loader.fetch_events()[1:]] == ["2024-04-02", "2024-04-03", "2024-04-04"]
    loader.load(f"{header}a,x,03/03/2024\n")
    assert "--date-order" in loader.get_load_error(f"{header}a,y,04/02/2024\n", append=True)


def test_shipping_weight_is_not_the_amount(loader):
    assert loader.load("order_id,customer,item,weight\n1,a,mug,0.3\n1,a,ebook,0\n").likes == 2
    assert loader.load("customer,sku,weight,qty\na,ebook,0,2\n").columns["amount"] == "qty"


def test_address_city_and_country_are_traits(loader):
    header = "id,Email,Default Address Address1,Default Address City,Default Address Country Code\n"
    loader.db.load(traits=loader.write_file(header + "1,a@example.com,1 Elm St,Lyon,FR\n"))
    traits = ["default_address_city=Lyon", "default_address_country_code=FR"]
    assert loader.fetch_column("select trait from user_traits order by 1") == traits
