"""Run one load: read every input, validate it against the others and the stored data, then write."""

from typing import Any

from recduck.errors import RecduckError, UsageError
from recduck.loading.columns import saved_options
from recduck.loading.columns.aliases import AFFINITY_SCHEMA, EVENTS_SCHEMA, ITEMS_SCHEMA, normalize_name
from recduck.loading.columns.matching import are_timestamps
from recduck.loading.context import LoadContext, StagedTables, format_names, get_column_types
from recduck.loading.events.kinds import resolve_meanings
from recduck.loading.events.layouts import reshape_to_events
from recduck.loading.events.read import StagedEvents, complete_orders, read_events
from recduck.loading.events.scale import resolve_scale
from recduck.loading.formats.sources import SourceReader
from recduck.loading.items.catalog import add_item_files, add_items, extract_items_from_events, read_items
from recduck.loading.options import LoadOptions
from recduck.loading.summary import LoadSummary, describe_columns
from recduck.loading.traits import add_attributes, add_traits, add_weighted_pairs, align_affinity_labels
from recduck.loading.validation import LOGGED_ITEMS_SQL, check_item_ids_match, check_replacement_is_related
from recduck.runtime.session import Session
from recduck.store.settings import get_default_like_threshold, read_settings, write_settings
from recduck.store.write import preview_events, store_events


def load(session: Session, source: Any, items: Any, traits: Any, affinity: Any, options: LoadOptions) -> LoadSummary:
    """Load the given sources and return the summary. Requires an open transaction, except for a dry run."""
    if source is None and items is None and traits is None and affinity is None:
        raise UsageError("nothing to load; give a file of events, or --items, --traits or --affinity")
    for name in ("scale", "like_at", "event", "layout", "as_user", "trait_col", "replace_all"):
        if source is None and getattr(options, name) != getattr(LoadOptions(), name):
            raise UsageError(f"--{name.replace('_', '-')} requires an event file; pass one, or omit the option")
    settings = read_settings(session)
    needs_write_mode = source is not None and not (settings.is_empty or options.append or options.replace)
    if needs_write_mode and not options.dry_run:
        raise RecduckError("the database already holds ratings; pass --append to add to them or --replace to drop them")
    options = options.with_changes(append=options.append and not settings.is_empty)
    summary = LoadSummary(
        database=session.path, dry_run=options.dry_run, scale=settings.scale, like_at=settings.like_at
    )
    side_options = saved_options.get_side_file_options(options, without_events=source is None)

    with LoadContext(session, options) as context:
        staged = StagedTables(context)
        events = None
        event_reader = SourceReader(context, EVENTS_SCHEMA, options, find_items=items is None)
        if options.replace_all:
            staged.stage_empty_tables(
                "items", "item_genres", "recduck_tags", "user_traits", "trait_affinity", "blocked_items"
            )
        tables, options = reshape_to_events(
            context, [] if source is None else event_reader.open_tables(source), options
        )
        items = (event_reader.item_files or None) if items is None else items
        item_tables = [] if items is None else SourceReader(context, ITEMS_SCHEMA, side_options).open_tables(items)
        options = saved_options.get_file_options(options, tables, item_tables, "none")
        if tables:
            options = saved_options.apply_saved_options(session, options, tables) if options.append else options
            with session.progress("Reading", None):
                events = read_events(
                    context, tables, options, options.scale or (settings.scale if options.append else None)
                )
                complete_orders(context, events)

        join_column = events.raw.get_label("item") if events and tables[0].has_header else None
        all_tables = [*tables, *item_tables]
        files = [
            read_items(context, table, saved_options.get_file_options(side_options, [table], all_tables), join_column)
            for table in item_tables
        ]
        if events:
            if not options.append and not options.replace_all and not needs_write_mode:
                check_replacement_is_related(context, events, files, has_traits=traits is not None)
            summary.scale = resolve_scale(context, events, options, settings)
            default_like_at = get_default_like_threshold(summary.scale) if summary.scale else None
            summary.like_at = default_like_at if options.like_at is None else float(options.like_at)
        for file in files:
            check_item_ids_match(context, file, events, side_options)
            summary.item_sources.append(
                f"{file.source.name} ({file.source.format_description}): {describe_columns(file.columns)}"
            )
        add_item_files(staged, files, replace=options.replace)
        if events:
            _add_titles(staged, events, options, summary, has_files=bool(files))
        if traits is not None:
            staged.stage_empty_tables(*["user_traits"] * options.replace)
            user_column = saved_options.get_user_column(session, events.raw if events else None)
            add_traits(staged, traits, side_options, user_column)
        if affinity is not None:
            staged.stage_empty_tables(*["trait_affinity"] * options.replace)
            affinity_tables = SourceReader(context, AFFINITY_SCHEMA, side_options).open_tables(affinity)
            add_weighted_pairs(staged, "trait_affinity", AFFINITY_SCHEMA, affinity_tables, side_options)
        if events:
            add_attributes(staged, events.raw, events.rows.table_name, replace=options.replace)
        align_affinity_labels(staged)

        if not options.dry_run:
            staged.write_tables()
            if files or options.replace_all:
                write_settings(session, has_item_file=files[0].columns["item"] if files else None)
        if events:
            _store_and_summarize(context, events, options, summary)
        if options.replace_all and not options.dry_run:
            write_settings(session, dropped_model=None)
        elif settings.model and not read_settings(session).model:
            context.add_note("The model fitted on the replaced data was dropped; run `recduck refit`.")
        if needs_write_mode:
            context.add_note("The database already holds ratings, so the load will need --append or --replace.")
        _summarize_catalog(staged, events.view if events and options.dry_run else LOGGED_ITEMS_SQL, summary)
        summary.traits = staged.count_rows("user_traits") if traits is not None or options.trait_col else None
        summary.affinities = None if affinity is None else staged.count_rows("trait_affinity")
        summary.bad_count, summary.bad_rows, summary.notes = context.bad_row_count, context.bad_rows, context.notes
    return summary


def _add_titles(
    staged: StagedTables, events: StagedEvents, options: LoadOptions, summary: LoadSummary, *, has_files: bool
) -> None:
    """Stage the titles and genres that the event rows contain. `has_files` is true if the load has item files."""
    if items := extract_items_from_events(staged.context, events, options):
        if options.replace and not (has_files or saved_options.get_item_file_id_column(staged.context.session)):
            # The stored catalog came from the events being replaced.
            staged.stage_empty_tables("items", "item_genres")
        is_explicit = any(getattr(options, f"{role}_col") is not None for role in items.columns)
        add_items(staged, items, overwrite=is_explicit and not options.append)
        summary.item_sources.append(f"from the ratings: {describe_columns(items.columns)}")


def _store_and_summarize(
    context: LoadContext, events: StagedEvents, options: LoadOptions, summary: LoadSummary
) -> None:
    """Store `events`, or only count them in a dry run, and fill in the event fields of `summary`."""
    session, raw = context.session, events.raw
    kinds = resolve_meanings(context, list(events.kinds), options, has_ratings=summary.scale is not None)
    if options.dry_run:
        statistics = preview_events(session, events.view, summary.like_at, kinds)
        for row in session.fetch_rows(f"select * exclude (event_id) from {events.view} order by event_id limit 3"):
            values = zip(("user", "item", "rating", "amount", "time", "event", "order"), row, strict=True)
            summary.first_rows.append(", ".join(f"{role} {value}" for role, value in values if value is not None))
    else:
        statistics = store_events(
            session, events.view, append=options.append, scale=summary.scale, like_at=summary.like_at, kinds=kinds,
            overlap=options.overlap, keep_recorded=not options.replace_all, keyed=events.native_id_view,
        )  # fmt: skip
        saved_options.save_options(session, options, raw)
    vars(summary).update(vars(statistics))
    summary.kinds = {kind: (kinds[kind], count) for kind, count in events.kinds.items()}
    summary.sources = [f"{table.name} ({table.format_description})" for _, table, _, _ in raw.parts]
    summary.columns = {role: raw.get_label(role) for role in raw.types if role not in ("title", "genres")}
    table = raw.source
    unused = [
        index
        for index, name in enumerate(table.columns)
        if index not in raw.indexes.values() and (name or not table.has_header)
    ]
    summary.unused = [table.get_label(index) for index in unused]
    time_columns = [
        table.get_label(index)
        for index in unused
        if are_timestamps(table.get_sample_values(index)) and normalize_name(table.get_label(index))[-2:] != "id"
    ]
    if time_columns and "time" not in raw.indexes and options.time_col is None:
        context.add_note(
            f"The rows are stored with no time. If {format_names(time_columns)} holds it, pass --time-col."
        )
    if "order" in raw.indexes:
        query = f"select count(distinct order_id), count(*) - count(user_id) from {events.view}"
        summary.orders, summary.order_only = session.fetch_rows(query)[0]
    if summary.scale and events.may_be_unrated:
        summary.unrated = session.fetch_value(
            f"select count(*) from {events.view} where rating is null and kind is null"
        )
    summary.rows, summary.no_item = events.rows.row_count, events.rows.skipped_counts.get("item", 0)
    summary.no_user = summary.order_only + sum(events.rows.skipped_counts.values()) - summary.no_item


def _summarize_catalog(staged: StagedTables, logged_items: str, summary: LoadSummary) -> None:
    """Fill in the catalog fields of `summary`. `logged_items` is SQL for the items that have events."""
    session = staged.context.session
    if not summary.sources:
        totals = "coalesce(sum(users), 0), coalesce(sum(likes), 0), count(*), (select count(*) from recduck_users)"
        summary.pairs, summary.likes, summary.items, summary.users = session.fetch_rows(
            f"select {totals} from {logged_items}"
        )[0]
    if catalog_size := staged.count_rows("items"):
        matched_count = session.fetch_value(
            f"select count(*) from {staged['items']} semi join {logged_items} using (item_id)"
        )
        summary.catalogue, summary.unmatched_items = catalog_size, catalog_size - matched_count
        summary.unlisted_items = summary.items - matched_count
        summary.genres = staged.count_rows("item_genres", "distinct genre")
        summary.tags = staged.count_rows("recduck_tags", "distinct tag")
        summary.attributes = list(get_column_types(staged.context, staged["items"]))[2:]
