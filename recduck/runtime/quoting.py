"""Quoting for SQL, and the patterns that prevent formula injection in CSV files."""

from collections.abc import Iterable

# A spreadsheet evaluates a cell with this prefix as a formula. Leading apostrophes also match, so that adding one on
# export and removing one on load round-trips any text exactly.
FORMULA_START = r"^'*[=+\-@\t\r]"
PLAIN_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


def quote_literal(value: object) -> str:
    """Return `value` as a SQL string literal, for statements that accept no parameters."""
    return "'" + str(value).replace("'", "''") + "'"


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_text_list(values: Iterable[str]) -> str:
    return f"[{', '.join(map(quote_literal, values))}]::varchar[]"
