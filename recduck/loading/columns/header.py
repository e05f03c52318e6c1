"""Find the header row of a text table."""

import re
from collections import Counter

from recduck.loading.columns.aliases import EVENTS_SCHEMA, Role, TableSchema, normalize_name
from recduck.loading.columns.matching import is_number_or_date
from recduck.loading.context import format_names
from recduck.loading.options import LoadOptions
from recduck.loading.table import MAX_COLUMNS, Record

_COMMENT_LINE = re.compile(r"[#%] |[#%]+$|%%|sep=")
_NULL_MARKERS = ("na", "n/a", "nan", "null", "none", "\\n", "?", "-")
_MAX_HEADER_SEARCH_ROWS = 50


def get_modal_width(rows: list[list[str]]) -> int:
    """Return the most frequent row length. A tie goes to the longer one."""
    counts = Counter(len(row) for row in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _get_role_aliases(role: Role, options: LoadOptions) -> frozenset[str]:
    """Return all aliases of `role`, and the column name that `options` gives for it."""
    requested_name = normalize_name(str(getattr(options, role.option) or "")) if role.option else ""
    return frozenset().union(
        *role.aliases,
        [requested_name] if requested_name and requested_name != "none" and not requested_name.isdigit() else [],
    )


def find_best_header_row(rows: list[list[str]], schema: TableSchema, options: LoadOptions) -> tuple[int, int]:
    """Return the highest number of roles that one row names, and the index of the first such row."""
    role_aliases = [_get_role_aliases(role, options) for role in schema.roles]
    all_aliases, best_score, best_index = frozenset().union(*role_aliases), 0, 0
    for index, row in enumerate(rows[:_MAX_HEADER_SEARCH_ROWS]):
        cells = [cell.strip() for cell in row[:MAX_COLUMNS]]
        keys = {normalize_name(cell) for cell in cells if len(cell) < 100}
        score = min(sum(bool(names & keys) for names in role_aliases), len(keys & all_aliases))
        if score > best_score:
            best_score, best_index = score, index
        if len(cells) > 2 and all(cells) and sum(map(is_number_or_date, cells)) > 1:
            break  # this is a data row
    return best_score, best_index


def matches_schema(rows: list[list[str]], schema: TableSchema, options: LoadOptions) -> bool:
    """Return whether a sheet or table has the required columns of `schema`, by name."""
    score, index = find_best_header_row(rows, schema, options)
    required_aliases = [_get_role_aliases(role, options) for role in schema.roles if role.required]
    return score >= min(2, len(schema.roles)) and all(
        names & set(map(normalize_name, rows[index])) for names in required_aliases
    )


def find_header(
    name: str, first_records: list[Record], schema: TableSchema, options: LoadOptions
) -> tuple[list[str], int]:
    """Return the column names (empty strings if there is no header) and the number of records before the data."""
    rows = [fields for _, fields in first_records]
    has_header = options.header is not False if options.layout == "wide" else options.header
    if options.header is None and options.layout in ("baskets", "sequences"):
        has_header = None if _may_be_list_header(rows, options) else False
    score, header_index = find_best_header_row(rows, schema, options)
    # In a headerless list of users, an id may equal an alias such as "visitor".
    is_confident = score >= 2 or (
        score == len(schema.roles) and (header_index == 0 or "id" in normalize_name("".join(rows[header_index])))
    )
    if is_confident and has_header is not False and not _has_data_above(rows, header_index):
        return _extract_header(rows, header_index, options)
    comment_count = next((index for index, row in enumerate(rows) if not _COMMENT_LINE.match(" ".join(row))), 0)
    width = get_modal_width(rows[comment_count:])
    header_index = next(
        (index for index, row in enumerate(rows) if index >= comment_count and 2 * sum(map(bool, row)) > width),
        comment_count,
    )
    if (
        schema is EVENTS_SCHEMA
        and not (options.layout or options.user_col or options.item_col)
        and _are_ragged(rows[comment_count:])
    ):
        hint = "pass --layout baskets if a line is a basket, or --layout sequences if it is a user followed by items"
        raise options.build_ambiguity_error(f"the lines of {name} have different field counts", hint)
    if has_header is None and not options.layout:
        has_alias = find_best_header_row([rows[header_index]], schema, options)[0] > 0
        has_header = _is_header(rows[header_index], rows[header_index + 1 :], has_alias)
    if has_header is None and schema.header_flags:
        line_number = first_records[header_index][0]
        cause = f"{name}, line {line_number} ({format_names(rows[header_index], 6)}) may be a header or data"
        raise options.build_ambiguity_error(cause, f"pass {schema.header_flags}")
    return _extract_header(rows, header_index, options) if has_header else ([""] * width, comment_count)


def _may_be_list_header(rows: list[list[str]], options: LoadOptions) -> bool:
    """Return whether the first row of baskets or sequences may be a header.

    It may if it has an id alias, as in `order_id, items`, or if it is numbered, as in `Item 1, Item 2`, no row is
    longer, and none of its cells recurs as an item.
    """
    first, suffixes = rows[0], [re.sub(r".*?(\d*)$", r"\1", cell) for cell in rows[0][1:]]
    is_consecutive = any(suffixes == [str(start + n) for n in range(len(suffixes))] for start in (0, 1, 2))
    is_numbered = is_consecutive and len(first) == max(map(len, rows)) > 1 and len(rows) > 1
    has_id_alias = any(
        find_best_header_row([[cell]], EVENTS_SCHEMA, options)[0]
        for cell in first
        if re.search("(id|number)$|^user", normalize_name(cell))
    )
    return has_id_alias or is_numbered and not set(first[1:]) & {*row[1:] for row in rows[1:]}


def _are_ragged(rows: list[list[str]]) -> bool:
    """Return whether more rows differ in length than corruption would explain.

    In a table with no numbers, empty cells are not counted, because a spreadsheet pads short rows with them.
    """
    if not any(is_number_or_date(cell) for row in rows for cell in row):
        rows = [list(filter(None, row)) for row in rows]
    width = get_modal_width(rows)
    return sum(len(row) != width for row in rows) > max(1, len(rows) / 4)


def _has_data_above(rows: list[list[str]], header_index: int) -> bool:
    """Return whether a full-width row above `header_index` is data. Unlike a title's, its first cell recurs."""
    first_cell_counts = Counter(row[0] for row in rows if row)
    return any(
        len(row) == len(rows[header_index]) > 1 and all(row) and first_cell_counts[row[0]] > 1
        for row in rows[:header_index]
    )


def _extract_header(rows: list[list[str]], header_index: int, options: LoadOptions) -> tuple[list[str], int]:
    """Return the column names in the row at `header_index`, and the index of the first data row."""
    names, data_rows = rows[header_index], rows[header_index + 1 :]
    is_numbered = [row[:1] for row in data_rows] == [[str(n + 1)] for n in range(len(data_rows))] and len(data_rows) > 2
    if (is_numbered or options.layout == "wide") and all(len(row) == len(names) + 1 and row[-1] for row in data_rows):
        names = ["", *names]  # R writes row names in a column with no header cell
    return names, header_index + 1


def _is_header(first_row: list[str], data_rows: list[list[str]], has_alias: bool) -> bool | None:
    """Return whether `first_row` is a header, or None if that is ambiguous."""
    columns = [[row[index] for row in data_rows if index < len(row) and row[index]] for index in range(len(first_row))]
    non_empty_cells = [cell for cell in first_row if cell]
    if len(non_empty_cells) > 2 and non_empty_cells == [str(n) for n in range(len(non_empty_cells))]:
        return None  # pandas writes this header for unnamed columns
    if any(map(is_number_or_date, non_empty_cells)):  # the header of a matrix is a corner cell followed by item ids
        is_corner = has_alias or not first_row[0] and len(columns[0]) == len(data_rows) > 0
        return is_corner and len(first_row) > 2 and all(map(is_number_or_date, first_row[1:]))
    if has_alias or len(non_empty_cells) == 1:
        return has_alias
    if any(cell.lower() in _NULL_MARKERS for cell in non_empty_cells):
        return None
    if any(cell in column for cell, column in zip(first_row, columns, strict=True)):
        return False
    return (
        any(
            cell and column_values and all(map(is_number_or_date, column_values))
            for cell, column_values in zip(first_row, columns, strict=True)
        )
        or None
    )
