"""CSV, JSON and Parquet output: values are preserved, formulas are escaped, and no input is overwritten."""

import csv
import json
import shutil

import pyarrow.parquet
import pytest
from processes import (
    SAMPLE,
    assert_error,
    create_sample_database,
    hash_directory,
    query_with_duckdb,
    run_cli,
    run_successfully,
    write_csv,
)

import recduck

FORMULAS = ["=1+1", "+SUM(A1)", "-a", "@home", "'=quoted", "''-twice"]
NON_FORMULAS = ["-5", "+1.5", "-1e5", "'tis", "a=b", "007"]
ESCAPE_SEQUENCES = ["\x1b[2J", "\x1b]0;owned\x07", "\x9b31m", "\u202e"]


def test_csv_escapes_formulas_and_round_trips(tmp_path):
    texts = FORMULAS + NON_FORMULAS
    with recduck.connect(path := tmp_path / "first.duckdb") as db:
        for text in texts:
            db.rate(text, text, -2.5, scale=(-5, 5))
    query = "select user_id, item_id, rating from events order by event_id"
    run_successfully("sql", query, "-o", output := tmp_path / "out.csv", "--db", path)
    escaped_texts = ["'" + text for text in FORMULAS] + NON_FORMULAS
    assert list(csv.reader(output.read_text().splitlines()))[1:] == [[text, text, "-2.5"] for text in escaped_texts]
    assert run_successfully("sql", query, "--db", path).out == output.read_text()
    run_successfully("load", output, "--scale", -5, 5, "--db", reloaded_path := tmp_path / "reloaded.duckdb")
    assert query_with_duckdb(reloaded_path, query) == query_with_duckdb(path, query)


def test_csv_escapes_formulas_in_titles_headers_and_after_tabs(path):
    query_with_duckdb(path, "update items set title = '=cmd()'", write=True)
    for command in (["recommend", 1], ["recommend", "--all"], ["similar-items", 42], ["search", "cmd"]):
        assert set(run_successfully(*command, "--db", path).column("title")) == {"'=cmd()"}
    assert run_successfully("sql", """select chr(9) || '=1' as "=a", -1 as b""", "--db", path).rows == [
        {"'=a": "'\t=1", "b": "-1"}
    ]


@pytest.mark.parametrize("command", [["recommend", 1], ["recommend", "--all"]])
def test_json_and_parquet_preserve_values(path, tmp_path, command):
    title = '=1 "é"\\\n\t😀' + "".join(ESCAPE_SEQUENCES)
    with recduck.connect(path) as db:
        db.sql("update items set title = ?", [title], write=True)
        expected = db.recommend(1, model="random").dicts()
    for name in ("out.json", "out.parquet"):
        run_successfully(*command, "--model", "random", "-o", tmp_path / name, "--db", path)
    assert expected[0]["title"] == title
    for rows in (
        json.loads((tmp_path / "out.json").read_text(encoding="utf-8")),
        json.loads(run_successfully(*command, "--model", "random", "--format", "json", "--db", path).out),
        pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist(),
    ):
        assert [row for row in rows if row["user_id"] == "1"] == expected


def test_json_writes_null_for_nan_and_infinity(path):
    query = """select 0/0 as a, -1/0 as b, 'inf'::float as c, 1.5::double as d, 'NaN' as e,
        [0/0, 1e-7] as f, {'NaN': -1/0, 't': 'a "NaN" Infinity', 'u': [true]} as g, null::double[] as h"""
    assert json.loads(run_successfully("sql", query, "--format", "json", "--db", path).out, parse_constant=str) == [
        {"a": None, "b": None, "c": None, "d": 1.5, "e": "NaN", "f": [None, 1e-7], "h": None}
        | {"g": {"NaN": None, "t": 'a "NaN" Infinity', "u": [True]}}
    ]


@pytest.mark.parametrize(
    "command_line",
    [
        "recommend 1 -o database.csv",
        "recommend 1 -o hard.parquet",
        "recommend --all -o database.csv",
        "sql select(1) -o database.csv",
        "fit --model popular -o database.csv",
        "evaluate --model popular --plot database.png",
        "evaluate --model popular --per-user database.csv",
        "recommend 1 --data shop -o database.csv",
        "recommend 1 -o loaded.csv",
        "recommend 1 --data shop -o shop/ratings.csv",
        "recommend 1 --data shop -o shop/items.csv",
        "recommend 1 --data shop/ratings.csv -o link.csv",
        "recommend 1 --data link.csv --items shop/items.csv -o shop/../shop/items.csv",
        "recommend 1 --data nested -o nested/export/ratings.csv",
        "recommend --users users.csv -o users.csv",
        "recommend --users people -o people/users.csv",
        "predict --pairs link.csv -o shop/ratings.csv",
        "evaluate --model popular --test link.csv -o shop/ratings.csv",
        "evaluate --model popular --test link.csv --per-user link.csv",
        "evaluate --model popular --test shop -o shop/ratings.csv",
        "evaluate --model popular --test link.csv --plot link.png",
        "sql from'users.csv' -o users.csv",
        "sql from'people/*.csv' -o people/users.csv",
        "recommend 1 --where item_id::int=any(from'users.csv') -o users.csv",
    ],
)
def test_output_cannot_overwrite_the_database_or_an_input(tmp_path, monkeypatch, command_line):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RECDUCK_DB", raising=False)
    path = create_sample_database(tmp_path, "recduck.duckdb")
    for directory in ("shop", "nested/export"):
        shutil.copytree(SAMPLE, directory)
    (tmp_path / "people").mkdir()
    for name in ("users.csv", "people/users.csv"):
        write_csv(tmp_path / name, "user_id", [[1], [2]])
    if "loaded.csv" in command_line:
        run_successfully("load", shutil.copy(SAMPLE / "ratings.csv", "loaded.csv"), "--replace")
    for suffix in ("csv", "png"):
        (tmp_path / f"database.{suffix}").symlink_to(path)
        (tmp_path / f"link.{suffix}").symlink_to("shop/ratings.csv")
    (tmp_path / "hard.parquet").hardlink_to(path)
    files_before = hash_directory(tmp_path)
    result = run_cli(*command_line.split())
    assert hash_directory(tmp_path) == files_before
    assert_error(result, "write the output to")


def test_output_overwrites_previous_output_and_preserves_permissions(path, tmp_path):
    run_successfully("recommend", 1, "-o", output := tmp_path / "out.csv", "--db", path)
    output.chmod(0o600)
    run_successfully("recommend", 1, "-n", 2, "-o", output, "--db", path)
    assert (len(output.read_text().splitlines()), output.stat().st_mode & 0o777) == (3, 0o600)


@pytest.mark.parametrize("name", ["out.csv", "out.json", "out.parquet"])
def test_failed_query_leaves_existing_output_unchanged(path, tmp_path, name):
    (tmp_path / name).write_text("good")
    files_before = hash_directory(tmp_path)
    query = "select if(range < 300000, range, error('midway')) from range(400000)"
    assert_error(run_cli("sql", query, "-o", tmp_path / name, "--db", path), "midway")
    assert hash_directory(tmp_path) == files_before


@pytest.mark.parametrize("suffix", ["csv", "json", "parquet"])
def test_large_output_preserves_row_order(tmp_path, suffix):
    row_count, output = 300_000, tmp_path / f"out.{suffix}"
    with recduck.connect(threads=4) as db:
        db.sql(f"select range as n, 'item ' || range as text from range({row_count}) order by n desc", output=output)
        assert [row.n for row in db.sql(f"select n from '{output}'")] == list(reversed(range(row_count)))


def test_csv_formats_floats_like_python_repr(path):
    numbers = [0.0, 1.0, 0.1 + 0.2, -1e-4, 9.9e-5, 1e-300, 1e15, 1e22, float("inf"), float("nan")]
    query = f"select unnest({[str(number) for number in numbers]} || [null])::double as x, 1 as y"
    assert run_successfully("sql", query, "--db", path).column("x") == [*map(repr, numbers), ""]
