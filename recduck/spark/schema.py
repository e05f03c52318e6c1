"""Match the columns of a DataFrame to roles, and check their types. Only the schema is read."""

import re

from pyspark.sql import types

from recduck.errors import RecduckError
from recduck.loading.columns.aliases import normalize_name
from recduck.loading.context import LoadContext
from recduck.loading.events.columns import find_event_columns
from recduck.loading.formats.typed import TypedTable
from recduck.loading.options import LoadOptions
from recduck.loading.table import Table
from recduck.loading.validation import KIND_COLUMN_NAME

TEMPORAL_TYPES = (types.TimestampType, types.TimestampNTZType, types.DateType)
_ID_RULE = (types.StringType, types.NumericType), "a string or a number", "string"
_NUMBER_RULE = (types.NumericType,), "a number", "double"
# By role: the accepted types, their description, and the type to cast any other to.
_TYPE_RULES = {
    **dict.fromkeys(("user", "item", "order"), _ID_RULE),
    **dict.fromkeys(("rating", "amount"), _NUMBER_RULE),
    "event": ((types.StringType, types.IntegralType), "a string or an integer", "string"),
    "time": ((*TEMPORAL_TYPES, types.NumericType), "a timestamp, a date or a numeric Unix time", "timestamp_ntz"),
}
ROLES = tuple(_TYPE_RULES)


def describe_schema(schema: types.StructType) -> Table:
    """Return `schema` as a table for the loader's column matching, with one placeholder value of each column's type.

    A schema that has only Spark's default names, such as `_c0` or `_1`, is matched by position.
    """
    has_header = not all(re.fullmatch(r"_c?\d+", name) for name in schema.names)
    names = [name if has_header else "" for name in schema.names]
    type_names = [field.dataType.simpleString() for field in schema]
    return TypedTable(
        "the DataFrame", "Spark", names, type_names, has_header, [list(map(_get_placeholder, schema))], query=""
    )


def _get_placeholder(field: types.StructField) -> str:
    """Return a value that makes the loader assume that a column holds what its name and type allow.

    A column that may hold ratings or event kinds is then used or reported, and never silently ignored.
    """
    if isinstance(field.dataType, types.NullType):
        return ""
    if isinstance(field.dataType, TEMPORAL_TYPES):
        return "2000-01-01"
    if isinstance(field.dataType, types.NumericType | types.BooleanType):
        return "1"
    return "view" if KIND_COLUMN_NAME.fullmatch(normalize_name(field.name)) else "text"


def match_columns(context: LoadContext, table: Table, schema: types.StructType, options: LoadOptions) -> dict[str, int]:
    """Return the column index of each role. Raise `RecduckError` if a column's type does not suit its role."""
    indexes = find_event_columns(table, options)
    if "user" not in indexes:
        raise RecduckError(f"{table.name} has no user column; pass --user-col, which may be the order column")
    if ignored_names := [table.get_label(indexes.pop(role)) for role in ("title", "genres") if role in indexes]:
        context.add_note(f"Not read from the events: {', '.join(ignored_names)}. Titles and genres go in --items.")
    for role, index in indexes.items():
        _check_type(table, schema[index], role)
    return indexes


def _check_type(table: Table, field: types.StructField, role: str) -> None:
    """Raise `RecduckError`, with the conversion to write, unless the type of `field` suits `role`."""
    accepted_types, description, target_type = _TYPE_RULES[role]
    if isinstance(field.dataType, (*accepted_types, types.NullType)):
        return
    column = format_column_reference(field.name)
    conversion, alternatives = f"{column}.cast({target_type!r})", ""
    if isinstance(field.dataType, types.ArrayType):
        conversion = f"F.explode({column})"
    elif isinstance(field.dataType, types.BinaryType) and target_type == "string":
        alternatives = f", or use F.hex({column}) if the bytes are not text"
    elif role == "time":
        alternatives = ", or cast to 'double' for Unix times, or use F.to_timestamp_ntz with a format"
    raise RecduckError(
        f"{table.name}, column {field.name} has type {field.dataType.simpleString()}, but the {role} must be"
        f" {description}; write events.withColumn({field.name!r}, {conversion}){alternatives}"
    )


def format_column_reference(name: str) -> str:
    """Return the PySpark source text that refers to the column `name`, for an error message."""
    return f"F.col({f'`{name}`' if '.' in name else name!r})"
