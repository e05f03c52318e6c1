"""The command line, run in this process: argument parsing, error messages, help and output formats."""

import json
import re
import shlex
import shutil

import pytest
from processes import (
    SAMPLE,
    assert_error,
    create_sample_database,
    hash_directory,
    list_read_commands,
    query_with_duckdb,
    run_cli,
    run_successfully,
)

import recduck
from recduck.commands.main import COMMANDS


def format_test_id(value):
    return " ".join(value)[:40] if isinstance(value, list) else value


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RECDUCK_DB", raising=False)


@pytest.fixture
def path(tmp_path):
    return create_sample_database(tmp_path, "recduck.duckdb")


@pytest.mark.parametrize(
    ("command_line", "exit_code", "cause", "remedy"),
    [
        ("recommend nobody", 1, "nobody", "--new-user"),
        ("similar-users nobody", 1, "nobody", "check"),
        ("why nobody 42", 1, "nobody", "check"),
        ("predict nobody 42", 1, "nobody", "check"),
        ("profile nobody", 1, "nobody", "check"),
        ("forget nobody", 1, "nobody", "check"),
        ("similar-items zzz", 1, "zzz", "search"),
        ("recommend --likes zzz", 1, "zzz", "search"),
        ("recommend 1 --exclude zzz", 1, "zzz", "search"),
        ("why 1 zzz", 1, "zzz", "search"),
        ("recommend 1 --genre Polka", 1, "Polka", "Comedy"),
        ("recommend 1 --model magic", 2, "magic", "user-iif"),
        ("evaluate --model magic", 2, "magic", "user-iif"),
        ("fit --model magic", 2, "magic", "user-iif"),
        ("predict 1 42 --model magic", 2, "magic", "item-knn"),
        ("recommend 1 --model user-cf:depth=3", 2, "depth", "k"),
        ("recommend 1 --model user-cf:k=many", 2, "many", "k"),
        ("recommend 1 --where color=1", 2, "color", "price"),
        ("recommend 1 --color red", 2, "--color", "--help"),
        ("rate 1 42 4 --color", 2, "--color", "--help"),
        ("rate --color 42", 2, "--color", "--help"),
        ("rate 1 42 -x", 2, "-x", "--help"),
        ("recommend -71 --gnre Comedy", 2, "--gnre", "--genre"),
        ("recommend 1 --genre", 2, "requires an argument", "--help"),
        ("recommend 1 -n -3", 2, "-3", "from 1"),
        ("recommend 1 --format xml", 2, "'--format': 'xml' is not", "csv"),
        ("recommend 1 -n ten", 2, "'ten'", "integer. See"),
        ("rate 1 42 4,5", 2, "'4,5'", "number. See"),
        ("recommend 1 -n 0", 2, "0", "from 1"),
        ("recommend 1 --threads 0", 2, "threads", "from 1"),
        ("recommend 1 --memory-limit lots", 2, "lots", "4GB"),
        ("recommend 1 --all", 2, "--all", "only one"),
        ("recommend 1 --into picks", 2, "--into picks", "--all"),
        ("similar-items 42 --into picks", 2, "--into picks", "--all"),
        ("predict 1 42 --into picks", 2, "--into picks", "--pairs"),
        ("predict 1", 2, "ITEM", "--pairs"),
        ("why 1 Summer Postcard", 2, "'Postcard'", "quote"),
        ("recommend 1 --items films.csv", 2, "--items films.csv", "--data"),
        ("recommend 1 --format json -o out.csv", 2, "--output out.csv", "omit --format"),
        ("fit --data films.csv", 2, "--data films.csv", "omit --data"),
        ("evaluate --per-user out.csv -o out.csv", 2, "out.csv", "different paths"),
        ("recommend", 2, "who", "--new-user"),
        ("recomend 1", 2, "recomend", "--help"),
        ("load", 2, "nothing to load", "give a file"),
        ("load gone.csv --replace", 1, "gone.csv", "check the path"),
        ("load --items gone.csv", 1, "gone.csv", "check the path"),
        ("recommend 1 --data gone.csv", 1, "gone.csv", "check the path"),
        ("recommend --users gone.csv", 1, "gone.csv", "check the path"),
        ("predict --pairs gone.csv", 1, "gone.csv", "check the path"),
        ("evaluate --test gone.csv", 1, "gone.csv", "check the path"),
        ("recommend 1 -o out.txt", 2, "out.txt", ".csv"),
        ("recommend 1 -o gone/out.csv", 1, "directory", "create"),
        ("rate 1 42 --db gone/new.duckdb", 1, "folder", "create"),
        ("sql 'selct 1'", 1, "syntax error", "selct"),
        ("sql 'from ratngs'", 1, "ratngs", "ratings"),
        ("sql \"from recommend('nobody')\"", 1, "nobody", "new_user"),
        ("sql ''", 2, "empty", "try"),
    ],
)
def test_invalid_input_prints_one_error_line_with_cause_and_remedy(path, command_line, exit_code, cause, remedy):
    files_before = hash_directory(path.parent)
    assert_error(run_cli(*shlex.split(command_line)), cause, remedy, code=exit_code)
    assert hash_directory(path.parent) == files_before


def test_id_with_leading_dash_is_parsed_as_a_value(path):
    run_successfully("rate", -71, -8, "--amount", -1)
    run_successfully("rate", -71, 42, 5)
    run_successfully("rate", "--", "-x", -8, 4)
    assert query_with_duckdb(path, "select user_id, item_id from incoming") == [
        ("-71", "-8"),
        ("-71", "42"),
        ("-x", "-8"),
    ]
    assert run_successfully("recommend", "-n2", -71, "--exclude", -8).column("user_id") == ["-71"] * 2
    assert (
        run_successfully("predict", -71, -8).column("item_id")
        == run_successfully("search", -8).column("item_id")[:1]
        == ["-8"]
    )
    assert (
        run_successfully("similar-users", -71).rows
        and run_successfully("profile", -71).rows
        and run_successfully("similar-items", -8).rows
    )
    assert "seen" in run_successfully("why", -71, -8).err
    assert run_successfully("sql", "-- a comment\nselect 1 as n").column("n") == ["1"]
    assert "2 events of user -71" in run_successfully("forget", -71).out


@pytest.mark.parametrize(
    "command", [*list_read_commands(), ["forget", "1"], ["fit"], ["sql", "select 1", "--write"]], ids=format_test_id
)
def test_missing_database_is_not_created(tmp_path, command):
    assert_error(run_cli(*command), "recduck.duckdb", "recduck load")
    assert hash_directory(tmp_path) == {}


def test_empty_database_error_suggests_load(tmp_path):
    recduck.connect("recduck.duckdb").close()
    commands = [command for command in list_read_commands() if command[0] not in ("info", "sql")]
    results = {
        format_test_id(command): run_cli(*command) for command in [*commands, ["fit"], ["fit", "--model", "popular"]]
    }
    assert {name: result.err for name, result in results.items() if "recduck load" not in result.err} == {}
    for result in results.values():
        assert_error(result, "no ratings")
    assert "recduck load" in run_successfully("info").err


def test_data_and_dry_run_options_create_no_files(tmp_path):
    assert len(run_successfully("recommend", 1, "--data", SAMPLE).rows) == 10
    assert "6,685" in run_successfully("load", SAMPLE, "--dry-run").out
    assert hash_directory(tmp_path) == {}


def test_db_option_defaults_to_environment_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("RECDUCK_DB", str(create_sample_database(tmp_path)))
    assert run_successfully("info").column("users") == ["300"]
    assert_error(run_cli("info", "--db", "other.duckdb"), "other.duckdb")


def test_help_lists_each_command_under_its_heading():
    help_text = re.sub(r"\x1b\[[0-9;]*m", "", run_successfully("--help").out)
    panels = re.findall(r"╭─ (.*?) ─(.*?)╰", help_text, re.DOTALL)
    listed = [(name, heading) for heading, body in panels for name in re.findall(r"^│ (\w\S*)", body, re.MULTILINE)]
    assert listed == [(name, location.help_panel) for name, location in COMMANDS.items()]


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_ends_with_a_runnable_example(path, command, monkeypatch):
    monkeypatch.setattr("uvicorn.Server.run", lambda *arguments, **options: print("serving"))  # would block forever
    shutil.copytree(SAMPLE.parent, path.parent / "data")
    help_text = re.sub(r"\x1b\[[0-9;]*m", "", run_successfully(*command.split(), "--help").out)
    example = re.search(r"Example:\s+recduck\s(.*?)(\n\s*\n|\Z)", help_text, re.DOTALL)
    arguments = shlex.split(example[1])
    assert arguments[0] == (command or arguments[0])
    assert "<bool>" not in help_text and "[[" not in help_text and "{[" not in help_text
    if command == "fit":
        arguments += ["--budget", "1"]
    if command == "serve":
        arguments += ["--port", "0"]
    if command == "refit":
        run_successfully("fit", "--model", "item-cf")
    assert run_successfully(*arguments).out.strip()
    assert help_text[example.end() :].strip() == "", "the example must end the help text"


@pytest.mark.parametrize("command", list_read_commands(), ids=format_test_id)
def test_csv_and_json_output_have_the_same_shape(path, command):
    files_before = hash_directory(path.parent)
    csv_rows, json_rows = (
        run_successfully(*command).rows,
        json.loads(run_successfully(*command, "--format", "json").out),
    )
    assert csv_rows and [list(row) for row in csv_rows] == [list(row) for row in json_rows]
    assert hash_directory(path.parent) == files_before


@pytest.mark.parametrize(
    "command",
    [
        ["search", "zzz"],
        ["recommend", "1", "--where", "false"],
        ["recommend", "--all", "--where", "false"],
        ["sql", "from incoming"],
    ],
    ids=format_test_id,
)
def test_empty_result_prints_empty_json_array_or_csv_header(path, command):
    assert json.loads(run_successfully(*command, "--format", "json").out) == []
    (header,) = run_successfully(*command).out.splitlines()
    assert "item_id" in header.split(",")


def test_output_option_reports_row_count_on_stderr(path):
    result = run_successfully("recommend", "--all", "-o", "all.csv")
    assert (result.out, result.err) == ("", "Wrote 3,000 rows to all.csv.\n")


def test_extension_autoinstall_is_disabled(path):
    query = "select current_setting('autoinstall_known_extensions') as autoinstall"
    for options in ([], ["--write"], ["--data", SAMPLE]):
        assert run_successfully("sql", query, *options).column("autoinstall") == ["false"]
