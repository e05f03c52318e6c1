"""Delimited text: dialects, headers and columns."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from load_helpers import CLEAN, CLEAN_ROWS, create_loader

loader = pytest.fixture(create_loader)

DATA_LINES = CLEAN.partition("\n")[2]

EQUIVALENT_FILES = {
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "double colons, no header": DATA_LINES.replace(",", "::"),
    "aligned with spaces": "  " + DATA_LINES.replace(",", "   "),
    "spaces and tabs": DATA_LINES.replace(",0", " 0").replace(",", "\t"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "empty rows": CLEAN.replace("\n8", "\n\n  \n,,,\n8") + "\n\n",
    "comment, no header": "# made today\n" + DATA_LINES,
    "header repeated by cat": CLEAN.replace("\n8", "\nuser_id,item_id,rating,timestamp\n8"),
    "separator after each row": CLEAN.replace("00\n", "00,\n"),
    "spaces before quotes": CLEAN.replace(",014", ',  "014"'),
    "German spreadsheet": (
        "Übersicht für März;;;\r\n;;;\r\nUser ID;Item ID;Rating (1-5);Date\r\n7;014;4,5;14.11.2023 22:13:20\r\n"
        "7;025;2;15.11.2023 22:13:20\r\n8;014;5;16.11.2023 22:13:20\r\n"
    ).encode("cp1252"),
    "data frame": (
        ",movieId,userId,rating,timestamp\n0,014,7.0,4.5,1700000000000\n1,025,7.0,2.0,1700086400000\n"
        "2,014,8.0,5.0,1700172800000\n"
    ),
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_equivalent_dialects_give_the_same_rows(loader, name):
    assert loader.read_events(EQUIVALENT_FILES[name]) == CLEAN_ROWS


IDS = ["007", "1e5", "#a", "'71", "it's", 'the "K"', '"q"', "a,b", "a;b", "a|b", "é ü", "two\nlines"]
ROWS = st.tuples(st.sampled_from(IDS), st.sampled_from(["NA", "null", *IDS]), st.sampled_from([1, 2.5, 4, 5]))


@settings(max_examples=60)
@given(
    rows=st.lists(ROWS, min_size=3, max_size=12),
    delimiter=st.sampled_from(",;\t|"),
    column_order=st.permutations(range(3)),
    decimal_separator=st.sampled_from(".,"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    line_ending=st.sampled_from(["\n", "\r\n"]),
    has_title=st.booleans(),
    blank_line_indexes=st.sets(st.integers(0, 13), max_size=2),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_random_dialects_round_trip(
    loader,
    rows,
    delimiter,
    column_order,
    decimal_separator,
    quoting,
    line_ending,
    has_title,
    blank_line_indexes,
    encoding,
):
    rows = [*rows, ("Renée", "crème", 3)]
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=delimiter, quoting=quoting, lineterminator=line_ending)
    writer.writerows([["An export"], []] * has_title)
    text_rows = [(user, item, str(rating).replace(".", decimal_separator)) for user, item, rating in rows]
    for row_index, row in enumerate([("User", "item_id", "STARS"), *text_rows]):
        writer.writerows([[row[index] for index in column_order]] + [[]] * (row_index in blank_line_indexes))
    content = buffer.getvalue().encode(encoding)
    # Detection of cp1252 is unreliable on so little text: see the next test.
    events = loader.read_events(content, encoding=encoding if encoding == "cp1252" else None)
    assert [event[:3] for event in events] == rows, buffer.getvalue()


@pytest.mark.xfail(strict=True, reason="chardet reports cp1251 for a sample with so few distinct accented words")
def test_cp1252_is_detected_from_one_repeated_word(loader):
    text = "User,item_id,STARS\n007,café noir,1\n007,café noir,1\ncafé noir,NA,1\nRenée,crème,3\n"
    assert loader.read_events(text.encode("cp1252"))[0][1] == "café noir"


def test_ids_keep_their_source_text(loader):
    loader.load("ann,#Alive\nann,'71\nbo, 007 \nbo,NA\ncy,7.0\ncy,'=1+1\ncy,''@x\n")
    assert loader.fetch_column("select item_id from events") == ["#Alive", "'71", "007", "NA", "7.0", "=1+1", "'@x"]


def test_ids_are_case_sensitive(loader):
    assert loader.load("user,item\n1,85a\n1,85A\n").items == 2


def test_bare_and_backslash_escaped_quotes_are_literal(loader):
    loader.load('user\titem\n1\t"Odd Al" Smith\n2\t5\'9"\n3\t"Unclosed\n4\t"say \\"hi\\""\n')
    assert loader.fetch_column("select item_id from events") == ['"Odd Al" Smith', "5'9\"", '"Unclosed', 'say "hi"']


def test_unclosed_quote_does_not_consume_following_rows(loader):
    text = 'user,item\n1,a\n2,"b\n3,c\n'
    assert "line 3: unclosed quote" in loader.get_load_error(text)
    assert loader.load(text, skip_bad_rows=True).bad_count == 1
    assert loader.fetch_column("select item_id from events") == ["a", "c"]


@pytest.mark.parametrize("row", ["2,b", "2,b,4,5"])
def test_row_with_wrong_field_count_is_rejected(loader, row):
    assert "line 3" in loader.get_load_error(f"user,item,rating\n1,a,4\n{row}\n3,c,5\n")


def test_line_numbers_include_title_and_multiline_fields(loader):
    message = loader.get_load_error('Title\n\nuser,item,rating,text\n1,a,4,"one\ntwo"\n\n2,b,good,\n')
    assert "ratings.csv, line 7, column rating: 'good'" in message and "--skip-bad-rows" in message


def test_line_numbers_include_blank_lines(loader):
    assert "line 5," in loader.get_load_error("user,item,rating\r\r\n1,a,4\r\r\n2,b,good\r\r\n")


def test_error_in_large_file_reports_its_line_number(loader):
    lines = [f"{n},{n % 97},{'x' if n == 250_000 else 3}" for n in range(2, 300_000)]
    assert "line 250000, column rating" in loader.get_load_error("\n".join(["user,item,rating", *lines]))


def test_encoding_is_detected_from_late_non_ascii_line(loader):
    text = "user,item\n" + "someone,something\n" * 80_000 + "Renée,crème brûlée\n"
    loader.load(text.encode("cp1252"))
    assert loader.fetch_column("select item_id from ratings where user_id = 'Renée'") == ["crème brûlée"]


@pytest.mark.parametrize(
    ("encoding", "titles"),
    [
        ("cp1251", ["Война и мир", "Идиот", "Мёртвые души"]),
        ("gbk", ["红楼梦", "西游记", "三国演义"]),
        ("shift_jis", ["吾輩は猫である", "こころ", "雪国"]),
        ("cp1252", ["£3", "£4", "£5"]),
    ],
)
def test_detected_encoding_is_shown_in_summary(loader, encoding, titles):
    summary = loader.load(("user,item\n" + "".join(f"1,{title}\n" for title in titles)).encode(encoding))
    assert loader.fetch_column("select item_id from events") == titles
    assert any(repr(title) in summary.sources[0] for title in titles)


def test_encoding_option_overrides_detection(loader):
    text = "user,item\n1,Łódź\n".encode("cp1250")
    assert loader.read_events(text, encoding="cp1250")[0][1] == "Łódź"
    assert "line 2 is not utf-8" in loader.get_load_error(text, encoding="utf-8")


@pytest.mark.parametrize("every", [1, 100])
def test_invalid_utf8_byte_is_reported_with_line_number(loader, every):
    lines = "".join(f"{n},{'tea' if n % every else 'crème'}\n" for n in range(500))
    assert "line 502 is not utf-8" in loader.get_load_error(f"user,item\n{lines}".encode() + b"7,caf\xe9\n8,tea\n")


@pytest.mark.parametrize(
    ("text", "expected_phrases"),
    [
        ("kunde,artikel\nann,mug\nbo,tea\n", ["line 1", "--header", "--no-header"]),
        ("0,1,2\n7,14,4\n8,14,5\n", ["--header"]),
        ("alpha,beta,gamma\n7,14,4\n", ["alpha, beta, gamma", "--user-col", "--item-col"]),
        ("user_id,customer_id,item\n1,2,3\n", ["user_id, customer_id", "--user-col"]),
        ("user,item,rating,score\n1,2,3,4\n", ["rating, score", "--rating-col"]),
        ("user,item,note\n1,2,1\n1,3,5\n", ["'note'", "--rating-col none"]),
        ("user,item,qty,liked\n1,2,1,no\n", ["'liked'", "--rating-col 4"]),
        ("1,2,3,4,5\n", ["5 columns", "--user-col"]),
        ("0,7,14,4\n1,7,15,3\n2,8,14,5\n", ["4 columns", "--user-col"]),
        ("user,item,rating\n1,2,3\n2,2,4\nTotal,4,7\n", ["line 4", "totals"]),
        ("", ["empty"]),
        ("user,item\n", ["no rows"]),
        ("user,item\n,1\n", ["user is empty"]),
        ("user,item\n1," + "x" * (4 << 20) + "\n", ["limit of 2 MB"]),
        ("user,item" + ",x" * 3000 + "\n", ["limit is 2,000"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_ambiguous_or_invalid_file_is_rejected(loader, text, expected_phrases):
    message = loader.get_load_error(text)
    assert all(word in message for word in expected_phrases), message
    assert loader.fetch_events() == []


def test_header_and_column_options_resolve_ambiguity(loader):
    text = "kunde,artikel\nann,mug\nbo,tea\n"
    assert loader.load(text, header=False).pairs == 3
    assert loader.load(text, header=True, user_col=1, item_col="2").pairs == 2
    assert loader.load(text, user_col="Artikel", item_col="kunde").columns == {"user": "artikel", "item": "kunde"}
    assert loader.load("user,item,note\n1,2,1\n", rating_col="none").scale is None
    assert "no column 'who'" in loader.get_load_error(CLEAN, user_col="who")
    assert "both" in loader.get_load_error(CLEAN, user_col=1, item_col=1)


def test_data_row_matching_aliases_is_not_a_header(loader):
    assert loader.load("ann,mug\nann,tea\nuser,book\nbo,tea\n").pairs == 4


def test_summary_lists_unused_columns(loader):
    summary = loader.load("user,item,shop,when\n1,2,Leeds,2024-03-01\n")
    assert summary.unused == ["shop", "when"] and "--time-col" in summary.notes[0]


def test_headerless_third_column_of_timestamps_is_the_time(loader):
    assert loader.read_events("7,14,1700000000\n") == [("7", "14", None, None, "2023-11-14 22:13:20")]
