"""Formats, archives, directories, URLs and in-memory tables."""

import bz2
import gzip
import io
import json
import lzma
import threading
import zipfile
from compression import zstd
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import duckdb
import pytest
from load_helpers import CLEAN, CLEAN_ROWS, create_loader

import recduck
from recduck.errors import RecduckError, UsageError

loader = pytest.fixture(create_loader)

RECORDS = [
    {"user_id": 7, "item_id": "014", "rating": 4.5, "timestamp": 1700000000},
    {"user_id": 7, "item_id": "025", "rating": 2, "timestamp": 1700086400},
    {"user_id": 8, "item_id": "014", "rating": 5, "timestamp": 1700172800},
]
COLUMNS = {name: [record[name] for record in RECORDS] for name in RECORDS[0]}
QUERY = """
    select * from (values (7, '014', 4.5, timestamptz '2023-11-14 23:13:20+01'), (7, '025', 2, '2023-11-15 22:13:20Z'),
        (8, '014', 5, '2023-11-16 22:13:20Z')) as rows(user_id, item_id, rating, rated_at)"""


def build_zip(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def build_workbook(**sheets):
    import openpyxl

    book, data = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


EQUIVALENT_SOURCES = {
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode(), 3),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": zstd.compress(CLEAN.encode()),
    "zstd in frames, as pzstd writes it": b"".join(
        b"P*M\x18\4\0\0\0" + len(frame).to_bytes(4, "little") + frame
        for frame in (zstd.compress(CLEAN[:20].encode()), zstd.compress(CLEAN[20:].encode()))
    ),
    "zip": build_zip({"export/anything.csv": CLEAN, "__MACOSX/._anything.csv": "junk", "README.txt": "Hello"}),
    "JSON": json.dumps(RECORDS, indent=2),
    "JSON Lines": "\n".join(map(json.dumps, RECORDS)),
    "JSON objects over several lines": "\n".join(json.dumps(record).replace(", ", ",\n") for record in RECORDS),
    "JSON with trailing commas": json.dumps(RECORDS).replace("}", ",}"),
    "wrapped JSON": json.dumps({"count": 3, "results": RECORDS}),
    "JSON by column": json.dumps(COLUMNS),
    "nested JSON": json.dumps(
        [{"user": {"id": r["user_id"]}, **{k: v for k, v in r.items() if k != "user_id"}} for r in RECORDS]
    ),
    "two times": "\n".join(json.dumps({"reviewTime": "11 14, 2023", **record}) for record in RECORDS),
    "dicts": RECORDS,
    "tuples": [tuple(record.values()) for record in RECORDS],
}


@pytest.mark.parametrize("name", EQUIVALENT_SOURCES)
def test_format_is_detected_from_contents(loader, name):
    assert loader.read_events(EQUIVALENT_SOURCES[name]) == CLEAN_ROWS


@pytest.mark.parametrize(
    ("content", "expected_phrase"),
    [
        (EQUIVALENT_SOURCES["gzip"][:-12], "truncated"),
        (EQUIVALENT_SOURCES["zstd"][:-12], "truncated"),
        (EQUIVALENT_SOURCES["zstd"][:4] + b"\xff" * 40, "damaged"),
        (EQUIVALENT_SOURCES["zip"][:-40], "truncated"),
        (EQUIVALENT_SOURCES["zip"].replace(b"PK\1\2\x14\3\x14\0\0", b"PK\1\2\x14\3\x14\0\1"), "encrypted"),
        (EQUIVALENT_SOURCES["JSON"][:-30], "complete"),
        (EQUIVALENT_SOURCES["JSON Lines"][:-9], "line 3"),
        (b"PAR1\x15\x00\x00", "complete"),
        (b"SQLite format 3\0", "SQLite"),
        ("<!DOCTYPE html><title>Sign in</title>", "web page"),
        ("[]", "no records"),
        ('[{"user": 1, "item": [1, 2]}]', "lists"),
    ],
    ids=range(12),
)
def test_corrupt_and_unsupported_files_are_rejected(loader, content, expected_phrase):
    assert expected_phrase in loader.get_load_error(content)


def test_invalid_json_line_can_be_skipped(loader):
    summary = loader.load(EQUIVALENT_SOURCES["JSON Lines"].replace("\n", '\n{"user_id": \n', 1), skip_bad_rows=True)
    assert loader.fetch_events() == CLEAN_ROWS and "line 2" in summary.bad_rows[0]


def test_archive_expansion_is_limited(loader, monkeypatch):
    monkeypatch.setattr("recduck.loading.formats.files.UNCHECKED_EXPANSION_BYTES", 1000)
    text = "user,item\n" + "1,1\n" * 500_000
    assert "500 times" in loader.get_load_error(gzip.compress(text.encode()))
    assert "500 times" in loader.get_load_error(build_zip({"ratings.csv": text}))


def test_workbook_sheet_is_selected_by_columns_or_option(loader):
    rows = [[None, 7, "014", 4.5, datetime(2023, 11, 14, 22, 13, 20)], [None, 7, "025", 2, "2023-11-15 22:13:20"]]
    sheet = [[], [None, "March"], [None, "User", "Item", "Rating", "Date"], *rows]
    book = loader.write_file(build_workbook(Films=[["Item", "Title"], ["014", "One"]], Ratings=sheet), "book.xlsx")
    loader.load(book, items=book)
    assert loader.fetch_events() == CLEAN_ROWS[:2] and loader.fetch_rows("from items") == [("014", "One")]
    two_sheets = build_workbook(A=sheet, B=sheet[:-1])
    assert "--sheet" in loader.get_load_error(two_sheets)
    assert loader.load(two_sheets, sheet="b").pairs == 1
    assert "row 6, column Rating: '#DIV/0!'" in loader.get_load_error(
        build_workbook(A=[*sheet, [None, 8, "014", "#DIV/0!"]])
    )


def test_rounded_error_and_uncalculated_cells_are_rejected(loader):
    def get_row_error(*row):
        return loader.get_load_error(build_workbook(A=[["user", "item", "rating"], [1, "a", 4], row]))

    assert "row 3, column user" in get_row_error(76561197960287930, "a", 5)
    assert "row 3, column item: '#REF!'" in get_row_error(2, "#REF!", 5)
    assert "row 3, column rating: a formula has no result" in get_row_error(2, "a", "=C2+1")


def test_merged_cell_value_applies_to_all_its_rows(loader):
    import openpyxl

    book = openpyxl.Workbook()
    for row in (["Shop"], [None, "user", "item"], [None, "ann", "a"], [None, None, "b"], [None, None, "c"]):
        book.active.append(row)
    book.active.merge_cells("B3:B4")
    book.active.merge_cells("A1:C1")
    book.save(loader.directory / "merged.xlsx")
    assert loader.load(loader.directory / "merged.xlsx").no_user == 1
    assert [event[:2] for event in loader.fetch_events()] == [("ann", "a"), ("ann", "b")]


def test_binary_ids_are_hex_unless_they_are_text(loader):
    path = loader.directory / "ids.parquet"
    duckdb.sql("select unhex(printf('ff%04x', range)) as user, encode('é') as item from range(300)").write_parquet(
        str(path)
    )
    assert loader.load(path).users == 300 and loader.fetch_events()[299][:2] == ("ff012b", "é")


def test_sheet_over_cell_limit_is_rejected(loader):
    import openpyxl

    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = "x"
    book.save(loader.directory / "far.xlsx")
    assert "XFD1000000" in loader.get_load_error(loader.directory / "far.xlsx")


def test_glob_characters_in_existing_path_are_literal(loader):
    loader.write_file("user,item\nnot,this\n", "a=1/it's; a.csv")
    assert loader.read_events(loader.write_file(CLEAN, "a=1/it's; [a].csv")) == CLEAN_ROWS
    duckdb.sql(QUERY).write_parquet(str(loader.directory / "a=1/[a]*.parquet"))
    assert loader.read_events(loader.directory / "a=1/[a]*.parquet") == CLEAN_ROWS


def test_formats_are_inferred_across_multiple_files(loader):
    first = loader.write_file("user,item,date\n1,a,03/04/2024\n", "parts/march.csv")
    second = loader.write_file("date;item;user\n13/04/2024;b;2.0\n", "parts/april.csv")
    expected = [("1", "a", None, None, "2024-04-03 00:00:00"), ("2", "b", None, None, "2024-04-13 00:00:00")]
    for source in ([first, second, first], loader.directory / "parts", loader.directory / "parts/*.csv"):
        assert sorted(loader.read_events(source)) == expected
    invalid_file = loader.write_file("user,item,date\n1,c,14/04/2024\n1,d,never\n", "bad.csv")
    assert "bad.csv, line 3" in loader.get_load_error([first, second, invalid_file])
    assert "column for the rating" in loader.get_load_error([first, loader.write_file(CLEAN)])


def test_directory_load_reads_ratings_and_items_and_lists_unread_files(loader):
    files = {
        "ml/ratings.dat": "1::10::5::0\n1::20::3::0\n",
        "ml/movies.dat": "10::Misérables, Les (1995)::Drama|War\n".encode("latin-1"),
        "ml/users.dat": "1::F::1::10::48067\n",
    }
    summary = loader.load(build_zip(files))
    assert loader.fetch_rows("from items") == [("10", "Misérables, Les (1995)", 1995)]
    assert (summary.pairs, summary.unlisted_items) == (2, 1) and "users.dat" in str(summary)


def test_directory_load_excludes_holdout_files(loader):
    loader.write_file("user,item\n1,a\n", "split/train.csv")
    loader.write_file("user,item\n1,b\n", "split/test.csv")
    loader.write_file(b"PAR1\x15 cut short", "split/other.parquet")
    summary = loader.load(loader.directory / "split")
    assert summary.pairs == 1 and "test.csv" in summary.notes[0]


def test_directory_with_multiple_rating_files_is_rejected(loader):
    loader.write_file(CLEAN, "both/ratings.csv")
    loader.write_file(CLEAN, "both/ratings_small.csv")
    assert "ratings.csv, ratings_small.csv" in loader.get_load_error(loader.directory / "both")
    loader.write_file("user,item,rating\n1,a,1\n", "two/films_watched.csv")
    loader.write_file("user,item,rating\n1,a,9\n", "two/films_rated.csv")
    assert "films_rated.csv, films_watched.csv" in loader.get_load_error(loader.directory / "two")
    assert "no file or directory" in loader.get_load_error(loader.directory / "absent")


def test_url_is_downloaded_without_exposing_credentials(loader, monkeypatch):
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append((self.path, self.headers["Authorization"]))
            body = "user,item\n1,Łódź\n".encode("cp1250") if "polish" in self.path else CLEAN.encode()
            self.send_response(404 if "absent" in self.path else 200)
            self.send_header("Content-Type", "text/csv" + "; charset=windows-1250" * ("polish" in self.path))
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: -20 if "short" in self.path else None])

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://ann:secret%40@127.0.0.1:{server.server_port}"
        try:
            assert "secret" not in str(loader.load([f"{url}/my café%21.csv?token=secret one#top"]))
            assert requests == [("/my%20caf%C3%A9%21.csv?token=secret%20one", "Basic YW5uOnNlY3JldEA=")]
            assert loader.fetch_events() == CLEAN_ROWS
            assert loader.read_events([f"{url}/polish"])[0][1] == "Łódź"
            message = loader.get_load_error([f"{url}/absent?token=secret"])
            assert "404" in message and "secret" not in message
            for invalid_url in (url.replace("%40", "/x"), url.replace("http", "ftp")):
                assert "secret" not in loader.get_load_error([invalid_url])
            assert "is incomplete" in loader.get_load_error([f"{url}/short"])
        finally:
            server.shutdown()


def test_duckdb_file_is_read_by_table_or_query(loader):
    path = loader.directory / "shop.duckdb"
    with duckdb.connect(path) as con:
        con.execute(f'create table "my reviews" as {QUERY}; create table old as from "my reviews" limit 1')
    before = path.read_bytes()
    assert "my reviews, old" in loader.get_load_error(path)
    assert loader.read_events(path, table="My Reviews") == CLEAN_ROWS
    assert loader.load(path, query="select user_id, item_id from old;").pairs == 1
    assert "one select" in loader.get_load_error(path, query="drop table old")
    assert "--query" in loader.get_load_error(path, query="from nowhere")
    assert path.read_bytes() == before


def test_query_can_read_the_target_database(path):
    with recduck.connect(path) as db:
        assert db.load(path, query="from ratings where user_id = '1' limit 2", replace=True).pairs == 2


def test_in_memory_tables_give_the_same_rows(loader):
    import pandas
    import polars
    import pyarrow

    other = duckdb.connect()
    other.execute(f"set timezone = 'Asia/Tokyo'; create table t as {QUERY}")
    frame = pandas.DataFrame(COLUMNS).astype({"user_id": float, "item_id": "category", "rating": "float32"})
    for source in (
        other.table("t"),
        frame,
        frame.set_index("user_id"),
        pandas.DataFrame(EQUIVALENT_SOURCES["tuples"]),
        polars.DataFrame(COLUMNS, strict=False).lazy().with_columns(remark=None),
        pyarrow.table(COLUMNS),
    ):
        assert loader.read_events(source) == CLEAN_ROWS
    assert loader.load(frame.assign(user_id=[7, None, 8])).no_user == 1
    with pytest.raises(RecduckError, match="row 2, column user_id: .* too large"):
        loader.load(frame.assign(user_id=[7, 1e17, 8]))
    with pytest.raises(UsageError):
        loader.load(42)


@pytest.mark.parametrize("value", [4.5, "007", "85123A", 2**70])
def test_pandas_object_column_is_read_exactly(loader, value):
    import pandas

    items = pandas.Series([1, value, *range(5, 5003)], dtype=object)
    frame = pandas.DataFrame({"user": "ann", "item": items, "month": pandas.Period("2024-03")})
    loader.load(frame)
    assert loader.fetch_column("select item_id from events limit 3") == ["1", str(value), "5"]


def test_missing_values_in_python_rows_are_null(loader):
    import pandas

    rows = [("a", "x", 5), ("a", "y", pandas.NA), ("a", "z", float("nan")), ("b", "x", None)]
    assert [event[2] for event in loader.read_events(rows)] == [5, None, None, None]
