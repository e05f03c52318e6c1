"""Quotes, semicolons, braces and glob characters are literal text in ids, titles, genres, table names and paths."""

import json
import shutil
import tempfile

import pytest
from processes import assert_error, hash_directory, query_with_duckdb, run_cli, run_successfully, write_csv

import recduck

SPECIAL_TEXT = "o'b\"r; drop table items; --{0}{x}%s%_?$1*[a]\\n"
SPECIAL_FILE_NAMES = ['it\'s "q"; --', "{0}{x} %s 100%", "[ab]*", "md:é 日本#"]
MISPARSED_FILE_NAMES = {"a?b=c": "question mark", "a\\n": "backslash"}  # DuckDB misparses these in a database path
USERS = [f"u{index}{SPECIAL_TEXT}" for index in range(10)]
ITEMS = [f"i{index}{SPECIAL_TEXT}" for index in range(8)]
TITLES = [f"Title {index} {SPECIAL_TEXT}" for index in range(8)]
GENRES = [f"G{index % 2} {SPECIAL_TEXT.replace(';', '')}" for index in range(8)]  # a semicolon separates genres


@pytest.fixture(scope="module")
def template_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("special")
    rows = [
        (USERS[user_index], ITEMS[(user_index + index) % 8], 5 if index < 4 else 1)
        for user_index in range(10)
        for index in range(5)
    ]
    write_csv(directory / "ratings.csv", "user_id,item_id,rating", rows)
    write_csv(directory / "items.csv", "item_id,title,genres", zip(ITEMS, TITLES, GENRES, strict=True))
    run_successfully("load", directory, "--db", directory / "special.duckdb")
    return directory / "special.duckdb"


@pytest.fixture
def path(template_path, tmp_path):
    return shutil.copy(template_path, tmp_path)


@pytest.fixture
def fetch_column(path):
    def run_and_get_column(name, *command):
        return [row[name] for row in json.loads(run_successfully(*command, "--format", "json", "--db", path).out)]

    return run_and_get_column


@pytest.mark.parametrize("model", ["user-iif", "item-cf", "random", "rp3beta", "fuzzy", "genre-cosine"])
def test_recommend_and_why_accept_special_characters(fetch_column, model):
    filters = ["--model", model, "--genre", GENRES[5], "--exclude", ITEMS[7]]
    assert fetch_column("title", "recommend", USERS[0], *filters) == [TITLES[5]]
    assert fetch_column("item_id", "recommend", "--likes", ITEMS[1], "--likes", TITLES[3], *filters) == [ITEMS[5]]
    assert USERS[0] in fetch_column("user_id", "recommend", "--all", *filters)
    assert fetch_column("via", "why", USERS[0], TITLES[5], "--model", model)


def test_similarity_predict_profile_and_search_accept_special_characters(fetch_column, path):
    assert fetch_column("user_id", "similar-users", USERS[0])[0] == USERS[8]
    assert ITEMS[1] in fetch_column("item_id", "similar-items", TITLES[0])
    assert fetch_column("item_id", "predict", USERS[0], TITLES[5]) == [ITEMS[5]]
    assert set(fetch_column("genre", "profile", USERS[0])) == {GENRES[0], GENRES[1]}
    assert fetch_column("item_id", "search", TITLES[5]) == [ITEMS[5]]
    assert fetch_column("item_id", "search", "%_%") == fetch_column("item_id", "search", "T.tle") == []
    quoted = "'" + TITLES[5].replace("'", "''") + "'"
    assert fetch_column("item_id", "recommend", USERS[0], "--where", f"title = {quoted}") == [ITEMS[5]]
    assert "{0}{x}%s" in run_successfully("recommend", USERS[0], "--format", "table", "--db", path).out


def test_users_pairs_and_test_files_accept_special_characters(fetch_column, tmp_path):
    users = write_csv(tmp_path / "users.csv", "user_id", [[USERS[1]]])
    pairs = write_csv(tmp_path / "pairs.csv", "user_id,item_id,rating", [[USERS[0], ITEMS[5], 5]])
    assert set(fetch_column("user_id", "recommend", "--users", users)) == {USERS[1]}
    assert fetch_column("item_id", "predict", "--pairs", pairs) == [ITEMS[5]]
    assert fetch_column("hit_rate", "evaluate", "--test", pairs, "--model", "user-cf") == [1]


def test_macros_and_id_lists_accept_special_characters(path):
    with recduck.connect(path) as db:
        expected = [row.item_id for row in db.recommend(USERS[0])]
        assert [row.item_id for row in db.sql("from recommend(?)", [USERS[0]])] == expected
        assert [row.item_id for row in db.recommend_all(users=[USERS[0]])] == expected
        assert db.sql("from why(?, ?)", [USERS[0], TITLES[5]])
        assert db.sql("from recommend_basket([?])", [TITLES[5]])


def test_edits_and_table_names_accept_special_characters(fetch_column, path):
    run_successfully("rate", USERS[0], TITLES[5], 5, "--db", path)
    run_successfully("fit", "--model", "item-cf", "--db", path)
    assert set(fetch_column("item_id", "recommend", USERS[0])) == {ITEMS[6], ITEMS[7]}
    run_successfully("forget", USERS[0], TITLES[5], "--db", path)
    run_successfully("recommend", "--all", "--into", SPECIAL_TEXT, "--db", path)
    run_successfully("forget", USERS[0], "--db", path)
    table = '"' + SPECIAL_TEXT.replace('"', '""') + '"'
    assert query_with_duckdb(path, f"select distinct user_id from {table} order by all") == [
        (USERS[index],) for index in range(1, 10)
    ]


@pytest.mark.parametrize("name", [*SPECIAL_FILE_NAMES, *MISPARSED_FILE_NAMES])
def test_paths_accept_special_characters(template_path, tmp_path, monkeypatch, name):
    (directory := tmp_path / name).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    monkeypatch.chdir(directory)
    ratings = shutil.copy(template_path.with_name("ratings.csv"), f"{name}.csv")
    write_csv(directory / "a.csv", "user_id,item_id,rating", [("a glob", "would match", 1)])
    db_option = ["--db", tmp_path / "plain.duckdb" if name in MISPARSED_FILE_NAMES else f"{name}.duckdb"]
    run_successfully("load", ratings, *db_option)
    run_successfully("rate", USERS[0], ITEMS[5], 5, *db_option)
    assert run_successfully("info", *db_option).column("events") == ["51"]
    run_successfully("recommend", "--all", "-o", f"{name}.parquet", *db_option)
    run_successfully(
        "evaluate",
        "--test",
        directory / ratings,
        "--include-seen",
        "--model",
        "popular",
        "-o",
        f"{name}.json",
        *db_option,
    )
    assert run_successfully("predict", "--pairs", f"{name}.parquet", "--model", "baseline", *db_option).rows
    output_names = {f"{name}.{suffix}" for suffix in ("csv", "parquet", "json")}
    assert set(hash_directory(directory)) - {f"{name}.duckdb"} == {"a.csv", *output_names}


@pytest.mark.parametrize("name", MISPARSED_FILE_NAMES)
@pytest.mark.parametrize("path_template", ["{}.duckdb", "{}/new.duckdb"])
def test_database_path_that_duckdb_misparses_works_or_is_rejected(tmp_path, name, path_template):
    (tmp_path / name).mkdir()
    db_option = ["--db", tmp_path / path_template.format(name)]
    result = run_cli("rate", "a", "x", *db_option)
    if result.code:
        assert_error(result, MISPARSED_FILE_NAMES[name])
        assert list(hash_directory(tmp_path)) == [name]
    else:
        run_successfully("rate", "a", "y", *db_option)
        assert run_successfully("info", *db_option).column("events") == ["2"]


@pytest.mark.parametrize("name", ["main", "temp", "memory", "system", "ratings", "a.b"])
def test_database_name_may_collide_with_a_sql_name(template_path, tmp_path, name):
    db_option = ["--db", shutil.copy(template_path, tmp_path / f"{name}.duckdb")]
    run_successfully("load", template_path.with_name("ratings.csv"), "--append", *db_option)
    assert len(run_successfully("recommend", USERS[0], *db_option).rows) == 3
    assert run_successfully("evaluate", "--model", "user-cf", *db_option).rows
