"""Select the options that apply to each file of a load, and save them for later appends."""

import json
from typing import Any

from recduck.loading.columns.aliases import normalize_name
from recduck.loading.columns.matching import find_column_index, is_none
from recduck.loading.options import LoadOptions
from recduck.loading.table import RawTable, Table
from recduck.runtime.session import Session
from recduck.store.settings import read_raw_settings, write_settings

_ROLES = ("user", "item", "rating", "amount", "time", "event", "order")


def get_side_file_options(options: LoadOptions, *, without_events: bool) -> LoadOptions:
    """Return the options for item, trait and affinity files. Format options apply to them only `without_events`."""
    if without_events:
        header = options.header if options.items_header is None else options.items_header
        return options.with_changes(header=header, items_id_col=options.items_id_col or options.item_col)
    event_file_options = ("user_col", "delimiter", "table", "query", "sheet", "layout")
    return options.with_changes(header=options.items_header, **dict.fromkeys(event_file_options))


def get_file_options(
    options: LoadOptions, own_tables: list[Table], other_tables: list[Table], replacement: str | None = None
) -> LoadOptions:
    """Return `options` with each title, genres or weight column that belongs to `other_tables` set to `replacement`.

    If both have the column, the item file takes it: `replacement` is "none" for events and None for an item file.
    """
    for name in ("title_col", "genres_col", "weight_col"):
        if (column := getattr(options, name)) is not None and other_tables and not is_none(column):
            is_in_own, is_in_other = (
                any(find_column_index(table, column) is not None for table in tables)
                for tables in (own_tables, other_tables)
            )
            if (is_in_other or not is_in_own) if replacement else (is_in_other and not is_in_own):
                options = options.with_changes(**{name: replacement})
    return options


def get_item_file_id_column(session: Session) -> str | None:
    """Return the id column of the last item file, or None if none was loaded."""
    return read_raw_settings(session).get("has_item_file")


def get_user_column(session: Session, raw: RawTable | None) -> str | None:
    """Return the user column of `raw`, or of the stored events if `raw` is None."""
    if raw:
        return raw.get_label("user") if "user" in raw.indexes else None
    return (read_saved_option(session, "columns") or {}).get("user_col")


def read_saved_option(session: Session, name: str) -> Any:
    """Return the decoded JSON value of the setting `name`, or None."""
    return json.loads(read_raw_settings(session).get(name, "null"))


def apply_saved_options(session: Session, options: LoadOptions, tables: list[Table]) -> LoadOptions:
    """Fill the unset `options` from the previous load. A saved column is used only if every table has it."""

    def resolve_column(label: str) -> str | None:
        column = label.removeprefix("column ")  # with no header, a label is a position
        is_in_all_tables = all(
            table.has_header == (column == label) and find_column_index(table, column) is not None for table in tables
        )
        return column if is_in_all_tables or is_none(label) else None

    columns = read_saved_option(session, "columns") or {}
    trait_columns = read_saved_option(session, "trait_columns") or []
    return options.with_changes(
        **{option: resolve_column(label) for option, label in columns.items() if getattr(options, option) is None},
        trait_col=options.trait_col or list(filter(None, map(resolve_column, trait_columns))),
        event=(read_saved_option(session, "chosen_kinds") or {}) | options.event,
        like_at=read_saved_option(session, "chosen_like_at") if options.like_at is None else options.like_at,
        missing=options.missing or read_saved_option(session, "chosen_missing") or (),
        stored_date_order=read_saved_option(session, "date_order"),
    )


def save_options(session: Session, options: LoadOptions, raw: RawTable) -> None:
    """Save the columns and options of this load in `settings`, for later appends."""
    labels = {role: raw.get_label(role) for role in raw.types}
    # These roles are inferred from the values, which will differ in the next file.
    inferred_roles = labels.keys() & {"user", "event"} if raw.source.has_header else ()
    roles = [role for role in _ROLES if role in inferred_roles or getattr(options, f"{role}_col") is not None]
    write_settings(
        session,
        columns=json.dumps({f"{role}_col": labels.get(role, "none") for role in roles}),
        trait_columns=json.dumps([label for role, label in labels.items() if role.startswith("trait")]),
        chosen_kinds=json.dumps(options.event),
        chosen_like_at=options.like_at,
        chosen_missing=json.dumps(options.missing),
        date_order=json.dumps(options.date_order or raw.date_order),
        header=json.dumps(get_header_signature(raw)),
    )


def get_header_signature(raw: RawTable) -> list[str]:
    """Return the normalized user, item and rating column names, which identify files of the same export."""
    return [normalize_name(raw.source.columns[raw.indexes[role]]) for role in _ROLES[:3] if role in raw.indexes]
