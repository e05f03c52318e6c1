"""The README and the docs: examples print the documented output, links resolve, and lists are complete."""

import ast
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from tokenize import COMMENT, generate_tokens

import duckdb
import pytest
from helpers import approx_rows
from processes import create_sample_database

from recduck.commands.main import COMMANDS, run_command
from recduck.commands.options import CommonOptions, OutputFormat
from recduck.models.base import MODELS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def find_examples(page):
    return re.findall(r"^```(console|python|sql)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def split_tokens(text):
    return [float(token) if "." in token else token for token in re.findall(r"-?\d*\.\d+|\w+", text)]


def match_segments(segments, tokens):
    """Return whether `tokens` consists of `segments` in order, with any tokens between consecutive segments."""
    first, *rest = segments
    if [tuple(tokens[: len(first)])] != approx_rows([first], 2e-3):
        return False
    if not rest:
        return len(tokens) == len(first)
    return any(match_segments(rest, tokens[start:]) for start in range(len(first), len(tokens) + 1))


def match_output(expected, actual):
    """Return whether `actual` has the words and numbers of `expected`, in which `...` matches anything."""
    return match_segments([split_tokens(segment) for segment in expected.split("...")], split_tokens(actual))


def check_command(command_line, expected, capfd):
    """Run `command_line` and assert that it prints `expected`, unless `expected` is empty."""
    if not command_line.startswith("recduck "):
        subprocess.run(command_line, shell=True, check=True)
        return
    exit_code = run_command(shlex.split(command_line)[1:])
    actual = "".join(capfd.readouterr()).replace(f"{Path.cwd()}{os.sep}", "")
    assert actual and (exit_code != 0) == expected.startswith("Error:"), f"{command_line}\n{actual}"
    assert not expected or match_output(expected, actual), f"{command_line}\n{actual}"


def extract_documented_output(source):
    """Return the comments that end a `print` call in `source`, or that are on the lines directly below one."""
    output_line_numbers = {
        node.end_lineno
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "print"
    }
    lines = []
    for token in generate_tokens(io.StringIO(source).readline):
        if token.type == COMMENT:
            line_number, is_whole_line = token.start[0], token.line.lstrip().startswith("#")
            if (line_number - 1 if is_whole_line else line_number) in output_line_numbers:
                output_line_numbers.add(line_number)
                lines.append(token.string.removeprefix("#").strip())
    return "\n".join(lines)


def check_python_example(source, capfd):
    """Run `source` and assert that it prints the output that its comments show."""
    capfd.readouterr()
    if "recduck.live(" in source:  # a live handle stays open until its process exits
        subprocess.run([sys.executable, "-c", source], check=True)
    else:
        exec(source, {})
    expected, actual = extract_documented_output(source), capfd.readouterr().out
    assert actual, f"the example prints nothing:\n{source}"
    assert split_tokens(expected), f"the example does not show its output:\n{source}\n{actual}"
    assert match_output(expected, actual), f"the example prints different output:\n{source}\n{actual}"


@pytest.mark.parametrize(
    "source",
    [
        "print('a', 0.5)  # a 0.5",
        "n = 3  # not output\nfor index in range(n):\n    print(index)\n# 0\n# ...\n\n# not output",
        "print('# a')  # a\nn = 1  # not output\nprint(\n    n\n)  # 1",
    ],
)
def test_python_example_with_matching_output_passes(source, capfd):
    check_python_example(source, capfd)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("n = 1  # 1", "prints nothing"),
        ("print(1)", "does not show its output"),
        ("print(1)  # ...", "does not show its output"),
        ("print(1)  # 2", "prints different output"),
        ("print(1)  # 1\nprint(2)", "prints different output"),
    ],
)
def test_python_example_with_missing_or_different_output_fails(source, message, capfd):
    with pytest.raises(AssertionError, match=message):
        check_python_example(source, capfd)


@pytest.mark.parametrize("page", [page for page in PAGES if find_examples(page)], ids=lambda page: page.name)
def test_examples_print_the_documented_output(page, tmp_path, monkeypatch, capfd):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RECDUCK_DB", raising=False)
    monkeypatch.setattr(
        CommonOptions,
        "stdout_format",
        property(lambda options: None if options.output else options.format or OutputFormat.table),
    )
    for language, source in find_examples(page):
        if language == "console":
            for command_line, expected in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", source, re.M):
                check_command(command_line, expected, capfd)
        elif language == "sql":
            if not (client_path := Path("client.duckdb")).exists():
                create_sample_database(tmp_path, client_path.name)
            with duckdb.connect(client_path) as con:
                for statement in con.extract_statements(source):
                    assert con.execute(statement).fetchall(), statement.query
        else:
            check_python_example(source, capfd)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        assert (target := page.parent / (name or page.name)).exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], anchor


def test_every_command_model_and_page_is_listed():
    commands, models = ((ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("commands.md", "models.md"))
    assert [name for name in COMMANDS if f"| `{name}" not in commands] == []
    assert [name for task_models in MODELS.values() for name in task_models if f"`{name}`" not in models] == []
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


@pytest.mark.parametrize(
    "data_directory", [ROOT / "data" / "sample", ROOT / "data" / "shop"], ids=lambda data_directory: data_directory.name
)
def test_generator_reproduces_the_committed_data(data_directory, tmp_path):
    subprocess.run([sys.executable, data_directory / "generate.py", tmp_path], check=True)
    generated, committed = (
        {file.name: file.read_text() for file in directory.rglob("*.csv")} for directory in (tmp_path, data_directory)
    )
    assert generated == committed != {}
