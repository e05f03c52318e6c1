"""Read the input files of other commands into temporary tables. Nothing here writes to the database."""

from functools import partial
from typing import Any

from recduck.loading.columns.aliases import EVENTS_SCHEMA, PAIRS_SCHEMA, USERS_SCHEMA, TableSchema
from recduck.loading.columns.matching import find_columns
from recduck.loading.columns.saved_options import apply_saved_options
from recduck.loading.context import LoadContext
from recduck.loading.events.read import complete_orders, read_events
from recduck.loading.formats.sources import SourceReader
from recduck.loading.options import LoadOptions
from recduck.loading.table import copy_raw_columns
from recduck.loading.values.convert import RowCheck, convert_rows, note_skipped_rows
from recduck.loading.values.ids import build_id_parser
from recduck.runtime.session import Session
from recduck.store.settings import Scale

_HINT_PREFIX = "save it as UTF-8 CSV with the header "


def stage_test_events(session: Session, source: Any, into: str, scale: Scale | None = None) -> list[str]:
    """Create the temporary table `into` with the columns of `StagedEvents.view`. Return notes on skipped rows."""
    hint = _HINT_PREFIX + "user_id,item_id,rating,timestamp and dates such as 2024-03-31"
    with LoadContext(session, options := LoadOptions(title_col="none", genres_col="none", fixed_hint=hint)) as context:
        tables = SourceReader(context, EVENTS_SCHEMA, options).open_tables(source)
        events = read_events(context, tables, apply_saved_options(session, options, tables), scale)
        complete_orders(context, events)
        if events.has_ratings and scale is None:
            context.add_note(f"The ratings in {tables[0].name} are ignored, because the stored data has none.")
        rating = "rating" if scale else "null::double"
        session.fetch_rows(
            f"create or replace temp table {into} as select * replace ({rating} as rating) from {events.view}"
        )
        note_skipped_rows(context, events.raw, events.rows)
        return context.notes


def _stage_ids(session: Session, source: Any, into: str, schema: TableSchema) -> None:
    """Create the temporary table `into` with `position` (from 1, in file order) and `<role>_id` for each role."""
    roles = [role.name for role in schema.roles]
    with LoadContext(
        session, options := LoadOptions(fixed_hint=_HINT_PREFIX + ",".join(f"{role}_id" for role in roles))
    ) as context:
        tables = SourceReader(context, schema, options).open_tables(source)
        raw = copy_raw_columns(context, [(table, find_columns(table, schema, options)) for table in tables])
        parsers = {role: build_id_parser(context, raw, role) for role in roles}
        for role, parser in parsers.items():
            if parser.has_nulls and len(roles) > 1:  # skipping an incomplete pair would silently drop its result
                parser.checks.append(RowCheck(f"{role}_value is null", f"is not a valid {role} id"))
                parser.has_nulls = False
        rows = convert_rows(context, raw, parsers, tuple(roles))
        columns = ", ".join(f"{role}_value as {role}_id" for role in roles)
        session.fetch_rows(f"""
            create or replace temp table {into} as
            select row_number() over (order by row_index) as position, {columns}
            from {rows.table_name} order by row_index""")


stage_pairs = partial(_stage_ids, schema=PAIRS_SCHEMA)
stage_users = partial(_stage_ids, schema=USERS_SCHEMA)
