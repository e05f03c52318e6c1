"""Reshape a matrix, baskets or sequences into a table with one row per event."""

import re
from ast import literal_eval
from collections.abc import Iterator
from contextlib import suppress

from recduck.errors import RecduckError
from recduck.loading.columns.aliases import ITEM_ALIASES, ORDER_ALIASES, TIME_ALIASES, USER_ALIASES, normalize_name
from recduck.loading.columns.matching import is_none, match_aliases, require_column_index
from recduck.loading.context import LoadContext
from recduck.loading.formats.text_table import TextTable
from recduck.loading.options import LoadOptions
from recduck.loading.table import SAMPLE_ROWS, Table
from recduck.loading.values.convert import NULL_MARKERS
from recduck.loading.values.ids import LIST_ELEMENT, LIST_TEXT, NULL_ID_MARKERS

_ZERO_VALUES = ("0", "0.0", "0,0", "0.00", "0,00", "false", "no")
_INDEX_COLUMN_NAMES = frozenset({"indexlevel0", "unnamed0", "id"})

type UserRecords = Iterator[tuple[int, str, list[list[str]]]]  # each line's number, user and events


def reshape_to_events(
    context: LoadContext, tables: list[Table], options: LoadOptions
) -> tuple[list[Table], LoadOptions]:
    """Return `tables` with one row per event, and the options for reading the reshaped tables."""
    if options.layout is None:
        return tables, options
    is_wide, is_basket = options.layout == "wide", options.layout == "baskets" or is_none(options.user_col)
    columns = ["basket" if is_basket else "user", "item", *["rating"] * is_wide]
    # Baskets have no ids, so they are numbered from the highest stored id.
    max_id_query = "select max(try_cast(user_id as bigint)) from recduck_users"
    basket_number = options.append and context.session.fetch_value(max_id_query) or 0
    iterate_records = _iterate_matrix_records if is_wide else _iterate_list_records
    reshaped: list[Table] = []
    for table in tables:
        rows = []
        for line, user, events in iterate_records(context, table, options):
            basket_number += 1
            rows += [(line, [str(basket_number) if is_basket else user, *event]) for event in events]
        sample = [[cell.strip() for cell in row] for _, row in rows[:SAMPLE_ROWS]]
        description = f"{table.format_description}, {options.layout}"
        table_fields = table.name, description, columns, ["VARCHAR"] * len(columns), True, sample
        reshaped.append(TextTable(*table_fields, table.row_unit, table.delimiter, is_wide, read_records=rows.__iter__))
    return reshaped, options.with_changes(user_col=columns[0], order_col="basket" if is_basket else None)


def _iterate_list_records(context: LoadContext, table: Table, options: LoadOptions) -> UserRecords:
    """Yield the line number, first cell and items of each basket or sequence."""
    keys, start = [normalize_name(name) for name in table.columns], int(options.layout == "sequences")
    item_indexes = [index for index, name in enumerate(keys) if re.sub(r"s?\d*$", "", name) in ITEM_ALIASES[0]]
    non_item_names = _INDEX_COLUMN_NAMES.union(*USER_ALIASES, *ORDER_ALIASES, *TIME_ALIASES, [""])
    item_indexes = item_indexes or [
        index for index, name in enumerate(keys) if index >= start and name not in non_item_names
    ]
    records, padding = [], {"", *NULL_ID_MARKERS, *options.missing}
    for line, row in table.iterate_records(context):
        row[:1] = row[0].split(": ", start)  # `ann: 3, 4, 5`
        cells = (
            [row[index] for index in item_indexes if index < len(row)] + row[len(keys) :]
            if table.has_header
            else row[start:]
        )
        records.append((line, row[0], [cell.strip() for cell in cells if cell.strip() not in padding]))
    if all(len(cells) < 2 for *_, cells in records):  # each list may be one cell: `[tea, pot]`, `tea, pot` or `3 4 5`
        records = [(line, user, _split_list_text("".join(cells))) for line, user, cells in records]
    return ((line, user, [[item] for item in cells if item.strip() not in padding]) for line, user, cells in records)


def _split_list_text(cell: str) -> list[str]:
    """Return the items of a list that is written in one cell."""
    if not LIST_TEXT.fullmatch(cell):
        return re.split(r"[,;|]|(?<=\d) +(?=\S*\d)", cell)
    numbers = cell[1:-1].split()
    return numbers if all(map(str.isdigit, numbers)) else list(map(_unquote_element, re.findall(LIST_ELEMENT, cell)))


def _unquote_element(element: str) -> str:
    if element[0] not in "\"'":
        return element
    with suppress(SyntaxError):
        if "\\" in element:  # the parser is slow, and only escapes need it
            return str(literal_eval(element))
    return element[1:-1]


def _iterate_matrix_records(context: LoadContext, table: Table, options: LoadOptions) -> UserRecords:
    """Yield the line number, user and [item, rating] pairs of each row of a matrix."""
    names, records, width = table.columns, table.iterate_records(context), len(table.columns)
    if table.has_header and width > 2 and len(set(names[1:])) == 1:  # pandas writes the values' name above the items
        names = next(records, (0, names))[1]
    user_candidates = match_aliases(dict(enumerate(names)), (USER_ALIASES[0], _INDEX_COLUMN_NAMES))
    user_column = options.user_col or next(iter(user_candidates), 0) + 1
    user_index = -1 if is_none(user_column) else require_column_index(table, user_column, "--user-col")
    has_repeated_ids = len(set(table.get_sample_values(0))) < len(table.sample) - (not names[0])
    if has_repeated_ids and not (options.user_col or user_candidates):
        hint = "specify it with --user-col, or pass --user-col none if each row is a basket"
        raise options.build_ambiguity_error(
            f"{table.name} has no user column: {table.get_label(0)} has duplicate values", hint
        )
    items = {
        index: name or str(index + 1)
        for index, name in enumerate(names)
        if index != user_index and (name or not table.has_header)
    }
    if len(set(items.values())) < len(items):
        raise RecduckError(f"the header of {table.name} has duplicate item names; use one header row with unique names")
    empty_values = {*NULL_MARKERS, *map(str.lower, options.missing)}
    # In a matrix with no empty cell, 0 means no event, unless the scale includes 0.
    rows = [[row[index].lower() for index in items] for row in table.sample if len(row) >= width]
    is_dense = not any(empty_values.intersection(row) for row in rows if any(row))
    empty_values.update(_ZERO_VALUES if is_dense and not (options.scale and options.scale[0] <= 0) else ())
    for line, row in records:
        if "".join(row[width:]).strip():
            context.report_bad_row(
                f"{table.name}, {table.row_unit} {line}: {len(row)} fields where {width} are expected"
            )
            continue
        row += [""] * (width - len(row))
        events = [[item, row[index]] for index, item in items.items() if row[index].strip().lower() not in empty_values]
        yield line, row[user_index], events
