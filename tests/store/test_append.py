"""What an append takes for stored, what outlasts a replacing load, and what a return undoes."""

import pytest
from load_helpers import create_loader

bench = pytest.fixture(create_loader)

HEADER = "order,user,item,quantity,time\n"
LINE = "1,ann,tea,2,2024-03-01 10:15:42\n"


@pytest.mark.parametrize(
    ("line", "total"),
    [
        ("1,ann,tea,2,2024-03-01 10:15:00", 2),  # a spreadsheet dropped the seconds
        ("1,ann,tea,2,2024-03-01 00:00:00", 2),
        ("1,ann,tea,1,2024-03-01 10:15:42", 2),  # the order was edited
        ("1,ann,tea,-1,2024-03-01 10:15:42", 1),  # a return under the same number
        ("1,ann,tea,2,2025-03-01 09:00:00", 4),  # the number is used again
        ("1,ann,tea,3,2025-03-01 09:00:00\n" + LINE, 5),
    ],
)
def test_an_order_settles_its_lines_though_their_details_differ(bench, line, total):
    bench.load(HEADER + LINE)
    bench.load(HEADER + line + "\n", append=True)
    assert bench.fetch_column("select amount from ratings") == [total]


def test_a_visit_may_come_back_to_an_item(bench):
    header = "session,user,item,event,time\n1,ann,pot,purchase,2024-03-01 10:15:01\n"
    bench.load(header + "1,ann,tea,view,2024-03-01 10:15:02\n")
    assert bench.load(header + "1,ann,tea,view,2024-03-01 10:15:03\n", append=True).overlap == 1


@pytest.mark.parametrize(("kind", "likes"), [("view", ["pot"]), ("purchase", ["pot", "tea"])])
def test_a_later_view_does_not_supersede_a_recorded_dislike(bench, kind, likes):
    export = "user,item,event,time\nann,pot,purchase,2024-01-01\n"
    bench.load(export)
    recorded = "(user_id, item_id, kind, rated_at) values ('ann', 'tea', 'dislike', '2024-02-01')"
    bench.db.sql(f"insert into incoming {recorded}", write=True)
    assert bench.load(export + f"ann,tea,{kind},2024-03-01\n").kept == (kind == "view")
    assert bench.fetch_column("select item_id from likes order by 1") == likes


@pytest.mark.parametrize(("event", "amount", "likes"), [("refund", -1, 1), ("refund", -6, 0), ("dislike", None, 0)])
def test_a_return_of_a_part_is_no_dislike(bench, event, amount, likes):
    bench.load("user,item,event,quantity\nann,tea,purchase,6\n")
    bench.db.rate("ann", "tea", event=event, amount=amount)
    for _ in range(2):
        assert len(bench.fetch_rows("from likes")) == likes
        bench.db.fit("item-cf")


@pytest.mark.parametrize("quantity", [1, -1])
def test_a_refund_takes_away_whatever_its_sign(bench, quantity):
    bench.load(f"user,item,event,quantity\nann,tea,purchase,6\nann,tea,Refund,{quantity}\n")
    assert bench.fetch_column("select amount from ratings semi join likes using (user_id, item_id)") == [5]
