"""Match the columns of an item file: id, title, genres in any format, tags and attributes."""

import re

from recduck.errors import RecduckError
from recduck.loading.columns.aliases import (
    DESCRIPTION_ALIASES,
    ITEMS_SCHEMA,
    TITLE_ALIASES,
    USER_ALIASES,
    normalize_name,
    to_column_name,
)
from recduck.loading.columns.matching import (
    find_column_index,
    find_columns,
    is_none,
    is_number_or_date,
    match_aliases,
    require_column_index,
)
from recduck.loading.options import LoadOptions
from recduck.loading.table import Table

_ML100K_GENRES = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror Musical "
    "Mystery Romance Sci-Fi Thriller War Western"
)
_ML100K = ["item_id", "title", "release_date", "video_release_date", "imdb_url", *_ML100K_GENRES.split()]
_MORE_GENRES = (
    "children family biography history music sport fiction nonfiction sciencefiction poetry rock pop jazz blues "
    "classical folk metal hiphop electronic puzzle strategy rpg shooter simulation"
)
_KNOWN_GENRES = frozenset(map(normalize_name, f"{_ML100K_GENRES} {_MORE_GENRES}".split()))
_GENRE_PREFIX = re.compile(r"(?i)(genres?|category)[\W_]+(?=\w)")
_PROPERTY_COLUMN_NAME = re.compile(
    r"(?i)(is|has|in|on|can)[\W_]|((in)?stock|onsale|active|available|featured|adult|discontinued)$"
)
_FLAG_VALUE = re.compile(r"(?i)[01]([.,]0+)?|0?[.,]\d+|true|false")

type ColumnIndexes = dict[str, int]  # by role or stored column name


def find_item_columns(
    table: Table, options: LoadOptions, join_column: str | None
) -> tuple[ColumnIndexes, dict[int, str], ColumnIndexes]:
    """Return the indexes by role, the genre of each flag column by index, and the indexes by attribute name.

    `join_column` is the item column of the events.
    """
    if (
        not table.has_header
        and len(table.columns) == len(_ML100K)
        and all(_are_flags(table, index) for index in range(5, 24))
    ):
        table.columns, table.has_header = list(_ML100K), True
    keys = [normalize_name(name) for name in table.columns]
    if options.items_id_col is None and join_column and keys.count(normalize_name(join_column)) == 1:
        options = (
            options if normalize_name(join_column) + "id" in keys else options.with_changes(items_id_col=join_column)
        )
    if flag_indexes := _parse_flag_columns(table, options.genres_col):
        options = options.with_changes(genres_col="none")
    elif options.genres_col is None and "class:token_seq" in table.columns:
        options = options.with_changes(genres_col="class:token_seq")
    roles = find_columns(table, ITEMS_SCHEMA, options if table.has_header else _get_positional_options(table, options))
    if "title" not in roles and keys[roles["item"]] in TITLE_ALIASES[0] and not is_none(options.title_col):
        roles["title"] = roles["item"]
    if "weight" in roles and not _has_label_weights(table, roles, options):
        del roles["weight"]
    may_have_flags = options.genres_col is None and (
        "genres" not in roles or keys[roles["genres"]] not in ("genre", "genres")
    )
    if may_have_flags and (flag_indexes := _detect_flag_columns(table, roles)):
        roles.pop("genres", None)
    flags = {index: _GENRE_PREFIX.sub("", table.get_label(index), count=1) for index in flag_indexes}
    # A flag that is not certainly a genre is also stored as an attribute, for filters.
    certain_flags = [
        index
        for index in flags
        if options.genres_col or flags[index] != table.get_label(index) or normalize_name(flags[index]) in _KNOWN_GENRES
    ]
    # In a tagging log, the other columns describe the tagging event, not the item.
    is_tag_log = (
        "tags" in roles and "title" not in roles and match_aliases(dict(enumerate(table.columns)), USER_ALIASES)
    )
    return roles, flags, {} if is_tag_log else _name_attribute_columns(table, {*roles.values(), *certain_flags})


def _get_positional_options(table: Table, options: LoadOptions) -> LoadOptions:
    """Return the options for a headerless file: (id, title[, genres]) or (id, genre[, weight])."""
    if options.genres_col is not None:
        return options
    width = len(table.columns)
    numeric = [
        bool(values := table.get_sample_values(index)) and all(map(is_number_or_date, values))
        for index in range(min(width, 3))
    ]
    if options.title_col is None and width == 3 and numeric[2] and _are_flags(table, 2):
        return options.with_changes(title_col="none", genres_col=2, weight_col=options.weight_col or 3)
    if options.title_col is None and width == 2 and _has_repeated_values(table, 0):
        return options.with_changes(title_col="none", genres_col=2)
    if options.title_col is None and width > 2 and numeric[1]:
        raise RecduckError(f"{table.name} has no header, and no titles in column 2; give their position as --title-col")
    return options.with_changes(genres_col="none") if width > 2 and numeric[2] else options


def _has_repeated_values(table: Table, index: int) -> bool:
    """Return whether over 10% of the sample values are repeats, which a few duplicate rows would not explain."""
    return len(set(table.get_sample_values(index))) < 0.9 * len(table.get_sample_values(index))


def _has_label_weights(table: Table, roles: dict[str, int], options: LoadOptions) -> bool:
    """Return whether the weight column applies to genres or tags. In a shop's catalog it is a shipping weight."""
    if (label_index := roles.get("genres", roles.get("tags"))) is None:
        if options.weight_col is not None:
            raise RecduckError(
                f"--weight-col {options.weight_col} requires genres, and {table.name} has none; pass --genres-col"
            )
        return False
    return (
        options.weight_col is not None
        or normalize_name(table.columns[label_index]) in ("genre", "tag")
        or normalize_name(table.columns[roles["weight"]]) != "weight"
        or _has_repeated_values(table, roles["item"])
        or (sum(map(bool, table.columns)) == len(roles) == 3 and table.columns[roles["weight"]].isalpha())
    )


def _are_flags(table: Table, index: int, max_rows: int | None = None) -> bool:
    """Return whether the first `max_rows` sample values are booleans or numbers from 0 to 1."""
    return all(map(_FLAG_VALUE.fullmatch, table.get_sample_values(index)[:max_rows]))


def _parse_flag_columns(table: Table, genres_col: str | int | None) -> list[int]:
    """Return the column indexes for `--genres-col a,b,c` or `--genres-col 6-24`."""
    if not isinstance(genres_col, str) or is_none(genres_col) or find_column_index(table, genres_col) is not None:
        return []
    span = re.fullmatch(r"(\d{1,4})-(\d{1,4})", genres_col)
    columns = (range(int(span[1]), int(span[2]) + 1) if span else None) or genres_col.split(",")
    return [require_column_index(table, name, "--genres-col") for name in columns]


def _detect_flag_columns(table: Table, roles: dict[str, int]) -> list[int]:
    """Return the indexes of the 0/1 columns whose names indicate genres. A property such as `in_stock` is not one."""
    names = {index: name for index, name in enumerate(table.columns) if name and index not in roles.values()}
    prefixed = [index for index, name in names.items() if _GENRE_PREFIX.match(name) and _are_flags(table, index)]
    if len(prefixed) > 1:
        return prefixed
    known_genres = [
        index for index, name in names.items() if normalize_name(name) in _KNOWN_GENRES and _are_flags(table, index, 1)
    ]
    candidates = [
        index
        for index, name in names.items()
        if table.get_sample_values(index) and not _PROPERTY_COLUMN_NAME.match(name)
    ]
    flags = sorted({*known_genres, *(index for index in candidates if _are_flags(table, index))})
    return flags if len(known_genres) >= 2 or (len(flags) >= 5 and "genres" not in roles) else []


def _name_attribute_columns(table: Table, used_indexes: set[int]) -> dict[str, int]:
    """Return the indexes of the remaining columns, by unique stored name."""
    attributes: dict[str, int] = {}
    for index, name in enumerate(table.columns):
        is_index = index == 0 and table.has_header and normalize_name(name) in ("", "unnamed0", "indexlevel0")
        if index not in used_indexes and not is_index and (name or table.get_sample_values(index)):
            base, used_names = to_column_name(name) or f"column_{index + 1}", {"item_id", "title", *attributes}
            candidates = (base + f"_{number}" * (number > 1) for number in range(1, 9999))
            attributes[next(candidate for candidate in candidates if candidate not in used_names)] = index
    for index in match_aliases({index: name for name, index in attributes.items()}, DESCRIPTION_ALIASES)[:1]:
        attributes.setdefault("description", index)
    return attributes
