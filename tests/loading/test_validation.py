"""Input that could be misread silently raises an error."""

import pytest
from load_helpers import create_loader

loader = pytest.fixture(create_loader)
STARS = [1, 2, 3, 4, 5] * 20


def build_ratings_csv(values, header="user,item,rating\n"):
    return header + "".join(f"{index},{index % 7},{value}\n" for index, value in enumerate(values))


@pytest.mark.parametrize(
    ("values", "outlier"),
    [
        (STARS + [8, 9, 9], 9),
        (STARS + [9] * 40, 9),
        (STARS[:30] + [7], 7),
        (STARS + [6] * 3, 6),
        (STARS + [-4], -4),
        (list(range(1, 11)) * 20 + [-9], -9),
        ([0, 1] * 50 + [2], 2),
        ([0, 0, 0, 5, 7, 8, 10] * 3 + [1, 2], 0),
        ([0, 1, 2, 3, 4, 5] + [0, 4, 5] * 9, 0),
        ([int(1.13**power) for power in range(36)], 72),
    ],
)
def test_rating_outlier_is_rejected(loader, values, outlier):
    message = loader.get_load_error(build_ratings_csv(values))
    assert f": '{outlier}' (" in message and "--scale" in message


@pytest.mark.parametrize("scale", [(1, 7), (0, 10), (-2, 2), (-1, 1), (0, 100), (1, 6)])
def test_uncommon_integer_scales_are_inferred(loader, scale):
    assert loader.load(build_ratings_csv(list(range(scale[0], scale[1] + 1)) * 8)).scale == scale


@pytest.mark.parametrize(
    ("text", "expected_phrase"),
    [
        ("user,item,feedback\na,x,good\nb,x,poor\n", "--rating-col"),
        ("user,item\n7.65612E+16,x\n", "line 2, column user"),
        ("user,item\n1,x\n2,#N/A\n", "line 3, column item"),
        ("```csv\nuser,item\n1,x\n```\n", "Markdown"),
        ("user,item,my rating\na,x,4/5\nb,x,1/5\n", "--rating-col"),
        ("customer,sku,Qty Sold\na,x,1\na,x,-1\nb,x,120\n", "--amount-col"),
        ("user,item,date\na,x,24/03/01\na,y,24/03/02\nb,x,24/03/15\n", "--date-order"),
        ("user,item,time\na,x,1700000000\na,y,1700000500\nb,x,17000", "line 4"),
        ("ann,tea,NA\nbo,pot,5\ncy,cup,1\n", "--no-header"),
        ('user,item,rating\na,"Weird Al,5\nb,y,3\nc,tab 7",1\n', "quote"),
    ],
)
def test_ambiguous_input_error_names_cause_or_option(loader, text, expected_phrase):
    assert expected_phrase in loader.get_load_error(text)


def test_files_with_and_without_header_must_share_column_order(loader):
    parts = [loader.write_file("item,user,rating\n10,1,5\n", "a.csv"), loader.write_file("11,2,1\n12,3,2\n", "b.csv")]
    assert "has a header" in loader.get_load_error(parts)


@pytest.mark.parametrize("word", ["NA", "NULL", "NaN", "None", "\\N"])
def test_null_marker_is_not_a_user_id(loader, word):
    summary = loader.load(f"user,item\nann,{word}\n{word},mug\nNan,mug\n")
    assert summary.no_user == 1 and [event[:2] for event in loader.fetch_events()] == [("ann", word), ("Nan", "mug")]
    assert loader.load(f"user,item\nann,7.0\nann,{word}\n").no_item == 1 and loader.fetch_events()[0][1] == "7"


def test_possible_item_first_order_requires_column_options(loader):
    text = "".join(f"p{n % 4},c{n},{n % 5 + 1}\n" for n in range(40))
    assert "--user-col 2 --item-col 1" in loader.get_load_error(text)
    assert loader.load(text, user_col=2, item_col=1).users == 40
    assert loader.load("".join(f"c{n},p{n % 4},{n % 5 + 1}\n" for n in range(40))).users == 40


def test_weight_column_with_unit_is_not_a_genre_weight(loader):
    loader.load_items("item,category,Weight (kg)\n1,Mugs,0.2\n")
    assert loader.fetch_genres() == [("1", "Mugs", 1)]
