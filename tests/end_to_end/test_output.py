"""Output on a pseudo-terminal: results are tables, and markup and control codes in the data are escaped."""

import re

import pytest
from processes import query_with_duckdb, run_on_terminal

import recduck

ESCAPE_SEQUENCES = ["\x1b[2J", "\x1b]0;owned\x07", "\x9b31m", "\u202e"]


def test_terminal_output_is_a_table_with_titles_and_genres(path):
    ((title, genre),) = query_with_duckdb(
        path, "select title, min(genre) from items join item_genres using (item_id) where item_id = '42' group by title"
    )
    result = run_on_terminal("recommend", 1, "--db", path)
    assert result.code == 0
    assert re.search(r"rank.*title.*genres.*score", result.out)
    assert re.search(f"{title}.*{genre}.*user-iif", result.out)


@pytest.mark.parametrize(
    "command",
    [
        ["recommend", "1"],
        ["recommend", "1", "--format", "csv"],
        ["recommend", "1", "--format", "json"],
        ["profile", "1"],
        ["sql", "select title from items limit 1"],
        ["recommend", "1", "--genre", "unknown"],
    ],
    ids=" ".join,
)
def test_terminal_output_escapes_markup_and_control_codes(path, command):
    with recduck.connect(path) as db:
        text = "[red]x[/b]:smile:" + "".join(ESCAPE_SEQUENCES)
        db.sql("update items set title = ?", [text], write=True)
        db.sql("update item_genres set genre = ? where genre = 'Comedy'", [text], write=True)
    output = run_on_terminal(*command, "--db", path).out
    assert "[red]x[/b]:smile:" in output
    assert [escape for escape in ESCAPE_SEQUENCES if escape in output] == []
