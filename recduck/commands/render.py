"""Render results on a terminal. Text from the data is never parsed as markup, and its control codes are escaped."""

import os
import re
import sys
import textwrap
import threading
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from typing import Any

lazy from rich import box
lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

from recduck.results import Result

_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_CONTROL_CHARACTER_EXCEPT_NEWLINE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_NUMERIC_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?$|DOUBLE$|FLOAT$|DECIMAL")
_WRAPPED_COLUMNS = ("title", "genres", "label", "claim", "evidence", "summary", "options")
_BAR_WIDTH = 12
_MAX_LEADERBOARD_ROWS = 8
_MAX_CONTRIBUTION_ROWS = 15


def escape_control_characters(text: str, keep_newlines: bool = False) -> str:
    pattern = _CONTROL_CHARACTER_EXCEPT_NEWLINE if keep_newlines else _CONTROL_CHARACTER
    return pattern.sub(lambda match: ascii(match[0])[1:-1], text)


def print_line(text: str) -> None:
    """Print `text` to stdout on one line, with its control characters escaped."""
    print(escape_control_characters(text))


def print_note(text: str) -> None:
    """Print `text` to stderr: word-wrapped on a terminal, and otherwise on one line."""
    text = escape_control_characters(text)
    if sys.stderr.isatty():
        width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        text = textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False)
    print(text, file=sys.stderr, flush=True)


def preload_rich() -> None:
    """Import rich in a background thread, while DuckDB opens the file and runs the query."""
    threading.Thread(target=lambda: (import_module("rich.console"), import_module("rich.table")), daemon=True).start()


def _create_console() -> Console:
    return Console(highlight=False, markup=False, emoji=False, width=None if sys.stdout.isatty() else 200)


def _create_cell(value: Any, style: str = "") -> Text:
    return Text("" if value is None else escape_control_characters(str(value)), style)


def _format_floats(values: list[Any]) -> list[Any]:
    """Format a column of floats: as integers if all are whole, and otherwise with four decimals or an exponent."""
    if all(value is None or value.is_integer() for value in values):
        return [None if value is None else int(value) for value in values]
    return [None if value is None else format(value, ".1e" if 0 < abs(value) < 5e-5 else ".4f") for value in values]


def _print_table(columns: Mapping[str, bool], rows: Iterable[Sequence[Text]]) -> None:
    """Print `rows`. `columns` maps each heading to whether its column is numeric.

    Numbers are never truncated: text columns wrap, and beyond that the table exceeds the terminal width.
    """
    console, cells = _create_console(), list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    min_table_width = 0
    for index, (name, is_numeric) in enumerate(columns.items()):
        width = max([len(name), *(row[index].cell_len for row in cells)])
        is_wrapped = not is_numeric and (name in _WRAPPED_COLUMNS or width > 44)
        min_table_width += (min(width, 14) if is_wrapped else width) + 2
        table.add_column(
            _create_cell(name), justify="right" if is_numeric else "left", no_wrap=not is_wrapped, overflow="fold"
        )
    for row in cells:
        table.add_row(*row)
    console.width = max(console.width, min_table_width)
    console.print(table)


def print_result(
    result: Result, genres: Mapping[str, str] | None = None, hidden_columns: Iterable[str] = (), exact: bool = False
) -> None:
    """Print `result` as a table. `genres` maps item ids to the text of an extra column.

    Unless `exact`, floats are rounded and all-null columns are omitted.
    """
    if not result:
        return
    rows = result.dicts()
    columns = {
        name: bool(_NUMERIC_TYPE.match(sql_type))
        for name, sql_type in result.types.items()
        if name not in hidden_columns
    }
    if not exact:
        columns = {
            name: is_numeric for name, is_numeric in columns.items() if any(row[name] is not None for row in rows)
        }
        for name in [name for name in columns if result.types[name] == "DOUBLE"]:
            for row, value in zip(rows, _format_floats([row[name] for row in rows]), strict=True):
                row[name] = value
    if genres:
        names = list(columns)
        names.insert(names.index("score"), "genres")
        columns = {name: columns.get(name, False) for name in names}
        for row in rows:
            row["genres"] = genres.get(row["item_id"], "").replace("|", ", ")
    styles = {"genres": "dim", "source": "dim", "title": "bold"}
    _print_table(columns, ([_create_cell(row[name], styles.get(name, "")) for name in columns] for row in rows))


def print_key_values(pairs: list[tuple[str, str]]) -> None:
    if not sys.stdout.isatty():  # one pair per line, for logs and grep
        width = max((len(name) for name, _ in pairs), default=0)
        print("\n".join(escape_control_characters(f"{name:<{width}}  {value}") for name, value in pairs))
        return
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in pairs:
        grid.add_row(_create_cell(name), _create_cell(value))
    _create_console().print(grid)


def print_profile(result: Result) -> None:
    max_count = max([1, *(row.likes + row.dislikes for row in result)])

    def create_bar(share: float, character: str, color: str) -> Text:
        return Text(character * max(round(share * _BAR_WIDTH), share > 0.001), color)

    _print_table(
        {
            "genre": False,
            "likes": True,
            "dislikes": True,
            "+ and -": False,
            "delta": True,
            "membership": True,
            "": False,
        },
        (
            [
                *(_create_cell(row.genre), _create_cell(row.likes), _create_cell(row.dislikes)),
                create_bar(row.likes / max_count, "█", "green") + create_bar(row.dislikes / max_count, "░", "red"),
                *(Text(f"{row.delta:.4f}"), Text(f"{row.membership:.4f}"), create_bar(row.membership, "█", "cyan")),
            ]
            for row in result
        ),
    )


def print_metrics(result: Result) -> None:
    """Print ranking metrics with short headings and one confidence-interval column, to fit the terminal width."""
    if "ndcg" not in result.types:
        print_result(result)
        return
    headings = {"precision": "prec.", "recall": "recall", "pooled_recall": "pooled", "ndcg": "nDCG", "margin": "±95%"}
    headings |= {"map": "MAP", "hit_rate": "hits", "coverage": "cover", "popularity": "pop."}
    rows = [
        {**row, "margin": None if row["ndcg_high"] is None else row["ndcg_high"] - row["ndcg"]}
        for row in result.dicts()
    ]

    def format_metric(value: float | None) -> Text:
        return _create_cell(
            None if value is None else f"{value:.2f}" if value > 1 else f"{value:.4f}".removeprefix("0")
        )

    _print_table(
        {"model": False} | dict.fromkeys(headings.values(), True),
        ([_create_cell(row["model"]), *(format_metric(row[name]) for name in headings)] for row in rows),
    )


def print_leaderboard(result: Result) -> None:
    """Print the first `_MAX_LEADERBOARD_ROWS` rows, and every other row that has a remark."""
    rows = [row for index, row in enumerate(result) if index < _MAX_LEADERBOARD_ROWS or row.remark]
    if len(result) > 1:
        print_result(Result(result.types, rows))


def print_contributions(result: Result) -> None:
    """Print the result of `why`. A long tail is summed into one row, so the top contributions stay on screen."""
    if len(result) > _MAX_CONTRIBUTION_ROWS + 5:
        remaining_rows = result[_MAX_CONTRIBUTION_ROWS:]
        summary_row = (
            "",
            f"{len(remaining_rows):,} more; --format csv lists them",
            sum(row.contribution for row in remaining_rows),
        )
        result = Result(result.types, [*result[:_MAX_CONTRIBUTION_ROWS], summary_row])
    print_result(result)
