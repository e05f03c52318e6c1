"""Parsing of ratings, amounts and timestamps, and the options of a load."""

import pytest
from load_helpers import CLEAN, CLEAN_ROWS, create_loader

from recduck.errors import RecduckError, UsageError
from recduck.loading.validation import find_rating_outlier

loader = pytest.fixture(create_loader)


def build_csv(column, values):
    return f"user;item;{column}\n" + "".join(f"u;i{n};{value}\n" for n, value in enumerate(values))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1700000000.5", "", "NA"], ["2023-11-14 22:13:20.5", None, None]),
        (["1700000000000", "50000000000"], ["2023-11-14 22:13:20", "1971-08-02 16:53:20"]),
        (["1700000000000000000"], ["2023-11-14 22:13:20"]),
        (["0", "0"], [None, None]),
        (["20240301", "20240415"], ["2024-03-01 00:00:00", "2024-04-15 00:00:00"]),
        (["45352.5"], ["2024-03-01 12:00:00"]),
        (["2024-03-01T10:00:00Z", "2024-03-02"], ["2024-03-01 10:00:00", "2024-03-02 00:00:00"]),
        (["2024-03-01T00:30:00+01:00", "2024-03-01 10:00-0530"], ["2024-02-29 23:30:00", "2024-03-01 15:30:00"]),
        (["2024-03-01T00:30:00+01:00", "2024-03-01 10:00:00"], ["2024-02-29 23:30:00", "2024-03-01 10:00:00"]),
        (["2024-03-01 1:05 PM", "2024/3/1 12:05 am"], ["2024-03-01 13:05:00", "2024-03-01 00:05:00"]),
        (["03/04/2024", "13/04/2024"], ["2024-04-03 00:00:00", "2024-04-13 00:00:00"]),
        (["3/4/24 8:26", "4/13/99 8:26"], ["2024-03-04 08:26:00", "1999-04-13 08:26:00"]),
        (["August 1st, 2024 at 5:03 PM", "1 Sept 2024 00:15 AM"], ["2024-08-01 17:03:00", "2024-09-01 00:15:00"]),
        (["03.04.2024"], ["2024-04-03 00:00:00"]),
        (["3-Apr-24", "April 3rd, 2024", "Wed, 03 Apr 2024 00:00:00 GMT"], ["2024-04-03 00:00:00"] * 3),
    ],
)
def test_timestamp_formats_are_parsed(loader, values, expected):
    assert [event[4] for event in loader.read_events(build_csv("time", values))] == expected


@pytest.mark.parametrize(
    ("values", "expected_phrase"),
    [
        (["03/04/2024", "05/06/2024"], "--date-order"),
        (["13/04/2024", "04/13/2024"], "--date-order"),
        (["24-03-01"], "--date-order ymd"),
        (["2024-03-01", "2024-02-30"], "line 3, column time: '2024-02-30'"),
        (["2024-03-01 10:00 EST"], "line 2"),
        (["1700000000", "1700000001", "1700000000000"], "line 4"),
        (["1700000000", "1700000000000", "1700000001000"], "line 2"),
        (["1700000000", "inf"], "line 3"),
    ],
)
def test_invalid_or_ambiguous_timestamps_are_rejected(loader, values, expected_phrase):
    assert expected_phrase in loader.get_load_error(build_csv("time", values))


@pytest.mark.parametrize(("order", "day"), [("dmy", "2005-04-03"), ("mdy", "2005-03-04"), ("ymd", "2003-04-05")])
def test_date_order_option_selects_format(loader, order, day):
    assert loader.read_events(build_csv("date", ["03/04/05"]), date_order=order)[0][4] == day + " 00:00:00"


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1,234", "2.5"], [1234, 2.5]),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1.234", "1.234,5", "1 000"], [1234, 1234.5, 1000]),
        (["1,234,567", "1e3", "(2)", "3-", "−4", "１２"], [1234567, 1000, -2, -3, -4, 12]),
        (["$3.50", "-$1"], [3.5, -1]),
    ],
)
def test_amount_formats_are_parsed(loader, values, expected):
    assert [event[3] for event in loader.read_events(build_csv("quantity", values))] == expected


def test_ambiguous_separator_requires_decimal_option(loader):
    text = build_csv("plays", ["3", "1,234"])
    assert "--decimal" in loader.get_load_error(text)
    assert loader.read_events(text, decimal="point")[1][3] == 1234
    assert "not a number" in loader.get_load_error(build_csv("amount", ["$3", "€4"]))


def test_amounts_are_summed_and_returns_cancel_likes(loader):
    summary = loader.load("user,artist,weight\n1,a,352698\n1,b,1\n2,a,2\n2,a,-2\n,c,1\n3,,1\n")
    assert loader.fetch_rows("from likes order by all") == [("1", "a"), ("1", "b")]
    assert (summary.scale, summary.pairs, summary.merged, summary.no_user, summary.no_item) == (None, 3, 1, 1, 1)


def test_empty_rating_is_stored_as_unrated(loader):
    summary = loader.load(build_csv("rating", [1, "", "NaN", 5]))
    assert (summary.pairs, summary.likes, summary.unrated, summary.scale) == (4, 1, 2, (1, 5))


@pytest.mark.parametrize("outlier", [99, -1])
def test_rating_outlier_requires_missing_or_scale(loader, outlier):
    text = build_csv("rating", [1, 4, outlier, 5])
    message = loader.get_load_error(text)
    assert "line 4" in message and "--scale" in message and f"--missing {outlier}" in message
    assert loader.load(text, missing=outlier).scale == (1, 5)
    assert loader.fetch_events()[2][2] is None
    assert "outside the scale 1 to 5" in loader.get_load_error(text, scale=(1, 5))


@pytest.mark.parametrize(
    ("counts", "outlier"),
    [
        ({1: 5, 3: 9, 5: 9, 99: 400}, 99),
        ({1: 50, 3: 90, 5: 90, 6: 1}, 6),
        ({1: 5, 4: 9, 5: 9, 44: 1, 45: 1, 55: 1}, 55),
        ({1: 3, 7: 9, 10: 4, -999: 1}, -999),
        ({3: 1, 4000: 1}, 4000),
        ({0: 1, 5: 20, 8: 900, 10: 500}, None),
        ({3: 1, 7: 1, 9: 1}, None),
        ({10: 1, 60: 1, 85: 1, 100: 1}, None),
        ({0: 9, 100: 3}, None),
        ({-1: 4, 1: 9}, None),
        ({-9.5: 1, 0.3: 1, 9.9: 1}, None),
    ],
)
def test_find_rating_outlier(counts, outlier):
    assert find_rating_outlier(counts) == outlier


def test_constant_rating_gives_scale_from_zero(loader):
    assert loader.load(build_csv("rating", [1, 1])).scale == (0, 1)
    assert "--scale" in loader.get_load_error(build_csv("rating", [0, 0]))


def test_failed_load_writes_nothing_and_bad_rows_can_be_skipped(loader):
    loader.load(CLEAN)
    text = build_csv("rating", [1, 5, *["good"] * 25])
    assert "line 4" in loader.get_load_error(text, items=loader.write_file("id,title\n1,One\n", "items.csv"))
    assert loader.fetch_events() == CLEAN_ROWS and loader.fetch_rows("from items") == []
    summary = loader.load(text, skip_bad_rows=True)
    assert (summary.pairs, summary.bad_count, len(summary.bad_rows)) == (2, 25, 20)
    assert "line 4, column rating: 'good'" in str(summary)


def test_non_empty_database_requires_append_or_replace(loader):
    loader.load(CLEAN)
    with pytest.raises(RecduckError, match="append=True .* replace=True"):
        loader.db.load(loader.write_file(CLEAN))


def test_append_keeps_scale_and_like_threshold(loader):
    loader.load(CLEAN, like_at=5)
    summary = loader.load(CLEAN + "9,025,3,1700200000\n", append=True)
    assert (summary.overlap, summary.pairs, summary.scale, summary.like_at, summary.likes) == (3, 4, (2, 5), 5, 1)
    low = "user,item,rating\n9,031,1\n"
    assert "outside the scale 2 to 5" in loader.get_load_error(low, append=True)
    assert "stored ratings range from 2 to 5" in loader.get_load_error(low, append=True, scale=(1, 4))
    assert loader.load(low, append=True, scale=(1, 5)).scale == (1, 5)
    assert loader.load("user,item\n9,040\n", append=True).unrated == 1


def test_appending_ratings_to_unrated_data_is_rejected(loader):
    loader.load("user,item\n1,a\n")
    assert "--rating-col none" in loader.get_load_error(CLEAN, append=True)


def test_dry_run_counts_rows_and_writes_nothing(loader):
    items = loader.write_file("id,title\n014,One\n099,Two\n", "items.csv")
    summary = loader.load(CLEAN + "8,014,2,1800000000\n", items=items, dry_run=True)
    assert (summary.pairs, summary.merged, summary.likes, summary.unmatched_items) == (3, 1, 1, 1)
    assert "user 7, item 014, rating 4.5" in str(summary)
    assert loader.fetch_events() == [] and loader.fetch_rows("from items") == []


def test_load_leaves_no_temporary_objects(loader):
    loader.load(
        build_csv("date", ["13/01/2024"]), items=loader.write_file("id,title,genres,price\ni0,One,A|B,3\n", "items.csv")
    )
    assert loader.fetch_rows("select table_name from information_schema.tables where table_catalog = 'temp'") == []


@pytest.mark.parametrize(
    "options",
    [
        {"append": True, "replace": True},
        {"scale": (5, 1)},
        {"like_at": 9},
        {"user_col": "none"},
        {"encoding": "morse"},
        {"date_order": "soon"},
        {"delimiter": ""},
        {"table": "ratings"},
        {"layout": "tall"},
        {"overlap": "skip"},
    ],
)
def test_invalid_options_raise_usage_error(loader, options):
    with pytest.raises(UsageError):
        loader.db.load(loader.write_file(CLEAN), **options)


@pytest.mark.parametrize("late_id", ["007", "+7", "7e0", "1_0", "-1", "4000000000", "guest7"])
def test_non_integer_id_after_sample_keeps_its_text(loader, late_id):
    lines = "".join(f"{index},{index % 9},4\n" for index in range(1, 400))
    loader.load(f"user,item,rating\n{lines}{late_id},{late_id},3.5\n")
    assert loader.fetch_column(f"select rating from ratings where user_id = '{late_id}' and item_id = '{late_id}'") == [
        3.5
    ]
    assert loader.fetch_column("select count(distinct user_id) from ratings") == [400]


def test_catalog_id_with_leading_zero_is_distinct(loader):
    loader.load(
        "user,item\n1,7\n1,7\n2,8\n",
        items=loader.write_file("item_id,title\n7,Seven\n8,Eight\n007,Bond\n", "items.csv"),
    )
    assert loader.fetch_column("select title from ratings join items using (item_id) order by user_id") == [
        "Seven",
        "Eight",
    ]


@pytest.mark.parametrize("sample_rating", ["4", "4.5"])
@pytest.mark.parametrize(
    ("rating", "time", "expected"),
    [
        ("3.25", "1700000000.5", (3.25, "2023-11-14 22:13:20.5")),
        ("NA", "1700000000", (None, "2023-11-14 22:13:20")),
        ('"2,5"', "", (2.5, None)),
        ("-1", "2024-01-02", (-1, "2024-01-02 00:00:00")),
        ("inf", "1700000000", (None, "2023-11-14 22:13:20")),
        ("", "4000000000", (None, "2096-10-02 07:06:40")),
    ],
)
def test_different_format_after_sample_is_parsed(loader, sample_rating, rating, time, expected):
    lines = "".join(f"{user},1,{sample_rating},1600000000\n" for user in range(300))
    *first, (_, _, actual_rating, _, index) = loader.read_events(
        f"user,item,rating,time\n{lines}7,2,{rating},{time}\n", missing="inf"
    )
    assert (actual_rating, index) == expected
    assert first == [(str(user), "1", float(sample_rating), None, "2020-09-13 12:26:40") for user in range(300)]


@pytest.mark.parametrize("sample_rating", ["4", "4.5"])
@pytest.mark.parametrize(("rating", "expected_phrase"), [("1_0", "'1_0' is not a number"), ("7", "'7' is outside")])
def test_bad_rating_after_sample_is_reported_with_source_text(loader, sample_rating, rating, expected_phrase):
    lines = "".join(f"{user},1,{sample_rating}\n" for user in range(300))
    with pytest.raises(RecduckError, match=f"line 302.*{expected_phrase}"):
        loader.read_events(f"user,item,rating\n{lines}7,2,{rating}\n", scale=(1, 5))
