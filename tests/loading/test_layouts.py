"""Matrices, baskets, sequences and other tables without one row per event."""

import pytest
from load_helpers import create_loader
from processes import write_csv

loader = pytest.fixture(create_loader)

WIDE = "name,Mug,Tea,Pot\nann,5,,3\nbo,,1,NA\n"
WIDE_EVENTS = [("ann", "Mug", 5), ("ann", "Pot", 3), ("bo", "Tea", 1)]
BASKETS = "green tea,mug,pot\nmug\npot,rye bread\nmug\ngreen tea,pot\n"


@pytest.mark.parametrize(
    ("text", "option"),
    [
        (WIDE.replace("name", "user").replace("NA", ""), "--layout wide"),
        (WIDE.replace("name", ""), "--layout wide"),
        ("user,11,12,13\n1,5,4,3\n2,1,2,4\n", "--layout wide"),
        (",11,12,13\n1,5,4,3\n2,1,2,4\n", "--layout wide"),
        (BASKETS, "--layout baskets"),
        ("a,b,c\nb,,\nc,d,\nb,,\n", "--layout baskets"),
        ("1 7 8 9\n2 8 9\n3 7 8 9 10 11\n", "--layout sequences"),
        ("Book Id,Title,ISBN,My Rating\n1,Emma,123,5\n", "--as-user"),
    ],
)
def test_error_suggests_layout_option(loader, text, option):
    message = loader.get_load_error(text)
    assert option in message and "--skip-bad-rows" not in message


def test_wide_layout_reads_text_and_pandas_matrices(loader):
    import pandas

    frame = pandas.DataFrame({"Mug": [5, None], "Tea": [None, 1], "Pot": [3, None]}, index=["ann", "bo"])
    pivot = pandas.concat({"rating": frame}, axis=1)
    for source in (WIDE, WIDE.replace("name", ""), "u;Mug;Tea;Pot\nann;5;0;3\nbo;0;1;0\n", frame, pivot):
        loader.load(source, layout="wide")
        assert [event[:3] for event in loader.fetch_events()] == WIDE_EVENTS
    assert "line 3, column Tea: 'bad'" in loader.get_load_error(WIDE.replace("1", "bad"), layout="wide")


def test_wide_layout_has_no_column_limit(loader):
    text = "user," + ",".join(map(str, range(2500))) + "\nann" + "," * 2499 + "4,2\n"
    assert "--layout wide" in loader.get_load_error(text)
    loader.load(text, layout="wide")
    assert [event[:3] for event in loader.fetch_events()] == [("ann", "2498", 4), ("ann", "2499", 2)]


def test_each_basket_is_a_user_and_an_order(loader):
    import polars

    lists = [line.split(",") for line in BASKETS.splitlines()]
    for source in (BASKETS, BASKETS.replace(",", "\t"), lists, polars.DataFrame({"items": lists})):
        summary = loader.load(source, layout="baskets")
        assert (summary.pairs, summary.users, summary.orders, summary.items) == (9, 5, 5, 4)
    loader.load("mug,pot\n", layout="baskets", append=True)
    assert loader.fetch_rows("select user_id, order_id, item_id from events")[-2:] == [
        ("6", "6", "mug"),
        ("6", "6", "pot"),
    ]


def test_sequences_get_increasing_synthetic_times(loader):
    summary = loader.load("1 9 7 8\n2 7\n", layout="sequences")
    assert [(user, item, time[:10]) for user, item, _, _, time in loader.fetch_events()] == [
        ("1", "9", "2019-12-30"),
        ("1", "7", "2019-12-31"),
        ("1", "8", "2020-01-01"),
        ("2", "7", "2020-01-01"),
    ]
    assert "synthetic" in str(summary)


def test_as_user_loads_file_without_user_column(loader):
    text = 'Title,ISBN,My Rating,Date Read\nEmma,"=""012""",4,2024/02/20\nKim,"=""""",0,\nShe,"=""034""",2,2024/03/05\n'
    loader.load(text, as_user="me", item_col="Title", missing=0)
    assert loader.fetch_events() == [
        ("me", "Emma", 4, None, "2024-02-20 00:00:00"),
        ("me", "Kim", None, None, None),
        ("me", "She", 2, None, "2024-03-05 00:00:00"),
    ]
    assert loader.load(text, as_user=7).no_item == 1 and loader.fetch_column("select item_id from events") == [
        "012",
        "034",
    ]
    assert loader.load("mug,5\ntea,2\n", as_user="me").likes == 1
    assert "has a user column" in loader.get_load_error("user,item\na,x\n", as_user="me")


def test_recbole_atomic_files_load_from_directory(loader):
    loader.write_file("user_id:token\titem_id:token\trating:float\n1\t1\t5\n1\t2\t2\n", "ml/ml.inter")
    loader.write_file("user_id:token\tage:token\n1\t24\n", "ml/ml.user")
    items = "item_id:token\tmovie_title:token_seq\trelease_year:token\tclass:token_seq\n1\tBig Sky\t1952\tWar Drama\n"
    loader.write_file(items, "ml/ml.item")
    assert loader.load(loader.directory / "ml").pairs == 2
    assert loader.fetch_rows("select title, release_year from items") == [("Big Sky", 1952)]
    assert loader.fetch_genres() == [("1", "Drama", 1), ("1", "War", 1)]


@pytest.mark.parametrize(
    "text",
    [
        ",rating,rating,rating\nmovieId,Mug,Tea,Pot\nuserId,,,\nann,5.0,,3.0\nbo,,1.0,\n",
        '"Mug" "Tea" "Pot"\n"ann" 5 NA 3\n"bo" NA 1 NA\n',
        "Mug,Tea,Pot,__index_level_0__\n5,,3,ann\n,1,,bo\n",
    ],
)
def test_wide_layout_reads_pandas_and_r_exports(loader, text):
    assert [event[:3] for event in loader.load(text, layout="wide") and loader.fetch_events()] == WIDE_EVENTS


def test_false_cell_in_dense_matrix_is_not_an_event(loader):
    loader.load("customer,Bread,Milk\nann,yes,no\nbo,No,Yes\n", layout="wide")
    assert [event[:2] for event in loader.fetch_events()] == [("ann", "Bread"), ("bo", "Milk")]


def test_matrix_without_user_column_requires_user_col_none(loader):
    text = "mug,tea,pot\n0,1,1\n1,0,0\n0,0,1\n"
    assert "--user-col none" in loader.get_load_error(text, layout="wide")
    assert loader.load(text, layout="wide", user_col="none").orders == 3
    assert loader.fetch_rows("from likes order by all") == [("1", "pot"), ("1", "tea"), ("2", "mug"), ("3", "pot")]


def test_crosstab_margins_are_bad_rows(loader):
    text = "customer,Bread,Milk,All\nann,1,0,1\nbo,1,1,2\nAll,2,1,3\n"
    assert "totals" in loader.get_load_error(text, layout="wide")
    assert loader.load(text, layout="wide", skip_bad_rows=True).pairs == 3


@pytest.mark.parametrize(
    ("text", "is_ambiguous"),
    [
        ("tea,pot,NA\nink,cup,tea\n", False),
        ("Item 1,Item 2,Item 3\ntea,pot,\nink,cup,tea\n", True),
        ("0,1,2\ntea,pot,\nink,cup,tea\n", True),
        ('order_id,items\n7,"tea,pot"\n8,"ink, cup, tea"\n', True),
        ("Transaction_ID,City,Product\n7,Lyon,\"['tea', 'pot']\"\n8,Lima,\"['ink', 'cup', 'tea']\"\n", False),
    ],
)
def test_basket_formats_give_the_same_events(loader, text, is_ambiguous):
    if is_ambiguous:
        assert "--header" in loader.get_load_error(text, layout="baskets")
    loader.load(text, layout="baskets", header=is_ambiguous or None)
    assert [" ".join(event[:2]) for event in loader.fetch_events()] == ["1 tea", "1 pot", "2 ink", "2 cup", "2 tea"]


@pytest.mark.parametrize("text", ["a\t3 4 5\nb\t4 5\n", "a: 3,4,5\nb: 4,5\n", 'a,"[3, 4, 5]"\nb,"[4, 5]"\n'])
def test_sequence_formats_give_the_same_events(loader, text):
    loader.load(text, layout="sequences")
    assert ["".join(event[:2]) for event in loader.fetch_events()] == ["a3", "a4", "a5", "b4", "b5"]


@pytest.mark.parametrize(
    ("cells", "items"),
    [
        (['{tea,"big, red pot",NULL}', "{ink}", "{}"], ["tea", "big, red pot", "ink"]),  # PostgreSQL
        (["[tea, 'cook\\'s pot', NULL]", "[ink]"], ["tea", "cook's pot", "ink"]),  # DuckDB
        (['["tea", "caf\\u00e9", null]', '["ink"]'], ["tea", "café", "ink"]),
        (["['tea' 'red pot']", "['ink']"], ["tea", "red pot", "ink"]),  # NumPy
        (["[ 3 14]", "[5]"], ["3", "14", "5"]),
        (["tea,pot", "ink", "cup"], ["tea", "pot", "ink", "cup"]),
    ],
)
def test_baskets_are_parsed_from_list_text(loader, cells, items):
    file = write_csv(loader.directory / "orders.csv", "order_id,product", enumerate(cells))
    loader.load(file, layout="baskets", header=True)
    assert [event[1] for event in loader.fetch_events()] == items
    if cells[0][0] in "[{":
        assert "--layout baskets" in loader.get_load_error(file)


def test_list_text_is_rejected_as_id(loader):
    assert loader.load("user,item\nann,{3F25-04E0}\n").items == 1
    assert loader.load("user,item\nann,tea\nbo,pot\ncy,[red pot]\n").items == 3
    assert "--layout baskets" in loader.get_load_error('user,item\nann,1\nbo,2\ncy,"[1, 2]"\n')
    assert "--layout baskets" in loader.get_load_error("user,product\nann,\"['tea', 'pot']\"\n")
    assert loader.load("user,movie\nann,[REC]\n").items == 1
