"""Match the columns of a table to roles: by option, by alias, or by position."""

import re

from recduck.errors import RecduckError, UsageError
from recduck.loading.columns.aliases import AliasGroups, Role, TableSchema, normalize_name
from recduck.loading.context import format_count, format_names
from recduck.loading.options import LoadOptions
from recduck.loading.table import Table

NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
DATE = re.compile(r"\d{1,4}[-/. ](\d{1,2}|[A-Za-z]{3,9})[-/. ]\d{1,4}.*|[A-Za-z]{3,9} \d{1,2},? \d{4}.*")


def find_column_index(table: Table, column: str | int) -> int | None:
    """Return the index of `column`, which is a name or a position from 1, or None if the table lacks it."""
    text = str(column).strip()
    for is_match in (lambda name: name == text, lambda name: normalize_name(name) == normalize_name(text) != ""):
        matches = [index for index, name in enumerate(table.columns) if is_match(name)]
        if len(matches) > 1:
            raise RecduckError(f"{table.name} has several columns named {text!r}; give a position from 1 instead")
        if matches and not isinstance(column, int):
            return matches[0]
    return int(text) - 1 if text.isdecimal() and 1 <= int(text) <= len(table.columns) else None


def require_column_index(table: Table, column: str | int, flag: str | None) -> int:
    """Return the index of `column`, or raise an error that names the option `flag`."""
    if (index := find_column_index(table, column)) is None:
        raise RecduckError(f"{table.name} has no column {column!r} for {flag}; {_describe_available_columns(table)}")
    return index


def is_none(column: object) -> bool:
    """Return whether `column` is the option value "none", which disables a role."""
    return isinstance(column, str) and column.lower() == "none"


def _describe_available_columns(table: Table) -> str:
    if not table.has_header:
        return f"it has {format_count(len(table.columns), 'column')} and no header"
    return "its columns are " + format_names([table.get_label(index) for index in range(len(table.columns))])


def match_aliases(names: dict[int, str], alias_groups: AliasGroups) -> list[int]:
    """Return the indexes of the `names` that match the first alias group with any match."""
    keys = {index: normalize_name(name) for index, name in names.items()}
    matches = next(filter(None, ([index for index in keys if keys[index] in aliases] for aliases in alias_groups)), [])
    # Next to `movie_id`, a column `movie` holds the title, not the id.
    return [index for index in matches if not any(keys[other] == keys[index] + "id" for other in matches)]


def find_columns(table: Table, schema: TableSchema, options: LoadOptions, hint: str = "") -> dict[str, int]:
    """Return the column index of each role of `schema`. `hint` is appended to the error for a missing column."""
    indexes: dict[str, int] = {}
    ambiguous_columns: dict[Role, list[int]] = {}
    requested_columns = {role: getattr(options, role.option) if role.option else None for role in schema.roles}
    for role, column in requested_columns.items():
        if is_none(column) and role.required:
            raise UsageError(f"{role.flag} cannot be none, because the {role.name} is required; pass a column")
        if column is not None and not is_none(column):
            index = require_column_index(table, column, role.flag)
            if not role.is_auxiliary and (conflicting_roles := [other for other in indexes if indexes[other] == index]):
                raise UsageError(
                    f"{table.get_label(index)} cannot be both the {conflicting_roles[0]} and the {role.name};"
                    f" change {role.flag}"
                )
            indexes[role.name] = index
    width = len(table.columns)
    while width > 2 and not table.get_sample_values(width - 1):
        width -= 1
    for role_index, role in enumerate(schema.roles):
        unassigned_columns = {index: name for index, name in enumerate(table.columns) if index not in indexes.values()}
        if requested_columns[role] is not None:
            continue
        if table.has_header:
            matches = match_aliases(unassigned_columns, role.aliases)
        else:
            is_positional = role_index in unassigned_columns and role_index < min(width, schema.positional_count)
            matches = [role_index] if is_positional else []
        if len(matches) == 1:
            indexes[role.name] = matches[0]
        elif matches and not role.is_auxiliary:
            ambiguous_columns[role] = matches
    if missing_roles := [
        role for role in schema.roles if role.required and role.name not in indexes and role not in ambiguous_columns
    ]:
        flags = " and ".join(role.flag for role in missing_roles if role.flag)
        names = ", ".join(role.name for role in schema.roles)
        hint += ", or check --delimiter" if len(table.columns) == 1 and table.delimiter else ""
        missing_names = " or ".join(role.name for role in missing_roles)
        cause = f"found no {missing_names} column in {table.name}; {_describe_available_columns(table)}"
        raise options.build_ambiguity_error(
            cause, (f"specify it with {flags}" if flags else f"name the columns {names}") + hint
        )
    for role, matches in ambiguous_columns.items():
        names = format_names([table.get_label(index) for index in matches])
        choice_hint = f"select one with {role.flag}" if role.flag else "rename or remove all but one"
        raise options.build_ambiguity_error(
            f"{table.name} has several columns that could be the {role.name}: {names}", choice_hint
        )
    return {role.name: indexes[role.name] for role in schema.roles if role.name in indexes}


def is_number_or_date(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or DATE.fullmatch(cell))


def are_timestamps(values: list[str]) -> bool:
    """Return whether all `values` look like dates or Unix times."""
    return bool(values) and all(DATE.fullmatch(value) or re.fullmatch(r"\d{8,}(\.\d+)?", value) for value in values)
