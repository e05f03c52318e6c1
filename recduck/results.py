"""The result types that `Database` methods return."""

import json
import re
from collections import namedtuple
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import cache, lru_cache
from html import escape
from itertools import repeat
from typing import Any, get_args

import duckdb

from recduck.errors import RecduckError
from recduck.messages import format_message
from recduck.rows import Contender
from recduck.runtime.quoting import quote_identifier, quote_literal

_MAX_HTML_ROWS = 100
_SQL_TYPES = {str: "VARCHAR", int: "BIGINT", float: "DOUBLE", datetime: "TIMESTAMP"}

# The SQL types whose values round-trip exactly through JSON, and those that do so through a JSON string.
_JSON_EXACT_TYPES = re.compile(r"VARCHAR|BOOLEAN|DOUBLE|FLOAT|U?(TINY|SMALL|BIG)?INT(EGER)?|DATE|TIMESTAMP|UUID")
_TEXT_EXACT_TYPES = re.compile(r"U?HUGEINT|DECIMAL\([0-9, ]*\)")


@lru_cache(maxsize=128)
def _get_row_type(columns: tuple[str, ...]) -> Any:
    return namedtuple("Row", columns, rename=True)


@cache
def _get_sql_types(row_type: type) -> dict[str, str]:
    return {
        name: _SQL_TYPES[(*get_args(annotation), annotation)[0]]
        for name, annotation in row_type.__annotations__.items()
    }


def _build_list_parameter(sql_type: str, values: list[Any]) -> tuple[str, Any]:
    """Return a SQL expression for the list `values`, and the parameter to bind to it.

    DuckDB binds a Python list element by element, so one JSON string is much faster where `sql_type` allows it.
    """
    if _TEXT_EXACT_TYPES.fullmatch(sql_type):
        values = [None if value is None else str(value) for value in values]
    elif not _JSON_EXACT_TYPES.fullmatch(sql_type):
        return f"?::{sql_type}[]", values
    return f"from_json_strict(?, {quote_literal(json.dumps([sql_type]))})", json.dumps(values, default=str)


class Result[Row: tuple[Any, ...]](list[Row]):
    """A list of named tuples, which stays valid after the database is closed.

    `types` maps column names to SQL types. `notes` holds the messages that the command line prints to stderr.
    """

    def __init__(self, types: Mapping[str, str], rows: Iterable[Sequence[Any]], notes: Iterable[str] = ()) -> None:
        super().__init__(map(_get_row_type(tuple(types))._make, rows))
        self.types = dict(types)
        self.notes = [format_message(note) for note in notes]

    @staticmethod
    def from_rows(row_type: type[Row], rows: Iterable[Sequence[Any]], notes: Iterable[str] = ()) -> Result[Row]:
        """Build a result whose rows have the type `row_type`, a named tuple from `recduck.rows`."""
        result: Result[Row] = Result.__new__(Result)
        result.extend(map(tuple.__new__, repeat(row_type), rows))
        result.types, result.notes = _get_sql_types(row_type).copy(), [*map(format_message, notes)]
        return result

    @staticmethod
    def from_cursor(cursor: duckdb.DuckDBPyConnection) -> Result[Any]:
        """Fetch all rows of the last query that `cursor` executed."""
        types: dict[str, str] = {}
        for name, sql_type, *_ in cursor.description:
            while name in types:  # a join may produce duplicate column names
                name += "_1"
            types[name] = str(sql_type)
        return Result(types, cursor.fetchall())

    def __reduce__(self) -> tuple[Any, ...]:
        return Result, (self.types, [tuple(row) for row in self], self.notes)

    def _repr_html_(self) -> str:
        """Render the first `_MAX_HTML_ROWS` rows and the notes as HTML for notebooks. All values are escaped."""

        def render_row(tag: str, values: Iterable[object]) -> str:
            cells = (
                "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value) for value in values
            )
            return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in cells) + "</tr>"

        truncation_notes = [f"{len(self) - _MAX_HTML_ROWS:,} more rows."] if len(self) > _MAX_HTML_ROWS else []
        rows = "".join(render_row("td", row) for row in self[:_MAX_HTML_ROWS])
        notes = "".join(f"<p>{escape(note)}</p>" for note in [*truncation_notes, *self.notes])
        table = f"<table><thead>{render_row('th', self.types)}</thead><tbody>{rows}</tbody></table>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}{notes}</div>'  # MathJax would parse $

    @property
    def columns(self) -> list[str]:
        return list(self.types)

    def dicts(self) -> list[dict[str, Any]]:
        """Return the rows as dicts, keyed by column name."""
        return [*map(dict, map(zip, repeat(self.types), self))]

    def select(self) -> tuple[str, list[Any]]:
        """Return a query that produces these rows on any connection, and its parameters."""
        if not self.types:
            raise RecduckError("the rows were written to a file or table; omit output= and into= to return them")
        columns, params = [], []
        for index, (name, sql_type) in enumerate(self.types.items()):
            values, param = _build_list_parameter(sql_type, [row[index] for row in self])
            columns.append(f"unnest({values}) as {quote_identifier(name)}")
            params.append(param)
        return f"select {', '.join(columns)}", params

    def df(self) -> Any:
        """Return the rows as a pandas DataFrame."""
        return self._create_relation().df()

    def pl(self) -> Any:
        """Return the rows as a Polars DataFrame."""
        return self._create_relation().pl()

    def arrow(self) -> Any:
        """Return the rows as an Arrow table."""
        return self._create_relation().to_arrow_table()

    def _create_relation(self) -> duckdb.DuckDBPyRelation:
        query, params = self.select()
        return duckdb.connect().sql(query, params=params)


class Choice(Result[Contender]):
    """The leaderboard of a fit. `model` is the selected model spec, including its learned coefficients."""

    def __init__(self, model: str, rows: Iterable[Sequence[Any]], notes: Iterable[str]) -> None:
        super().__init__(_get_sql_types(Contender), [], notes)
        self.extend(map(Contender._make, rows))
        self.model = model

    @classmethod
    def from_unmeasured(cls, model: str, label: str, notes: Iterable[str] = ()) -> Choice:
        """Build a one-row leaderboard, with no metrics, for a model that was selected without validation."""
        return cls(model, [(1, label, None, None, None, "chosen")], notes)
