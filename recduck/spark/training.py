"""Fit a model from a DataFrame. The driver builds the database in memory, and writes it in one transaction."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray as Array
from pyspark.sql import DataFrame

from recduck.database import SplitKind
from recduck.errors import RecduckError, UsageError
from recduck.evaluation.options import EvaluationOptions
from recduck.fitting.fit import choose_spec, needs_search, store_model
from recduck.loading.columns.aliases import normalize_name
from recduck.loading.context import LoadContext, format_value
from recduck.loading.load import load
from recduck.loading.options import Column, LoadOptions, read_options
from recduck.messages import format_message
from recduck.models.spec import Spec, is_auto, parse_spec
from recduck.results import Choice
from recduck.runtime.limits import Limits, parse_limits
from recduck.runtime.session import Session
from recduck.spark.input import partition_events
from recduck.spark.partitions import DriverDataset, distribute_partitions
from recduck.spark.runtime import check_model_supported, get_task_limits, map_partition_tables, persist_chunks
from recduck.spark.selection import select_model_on_sample
from recduck.spark.statistics import EventPartition, compute_global_statistics
from recduck.spark.transfer import CATALOG_TABLES, MODEL_TABLES, DatabaseContents, open_database, resolve_local_path
from recduck.store.connection import ConnectionManager, translate_errors
from recduck.store.dataset import Dataset
from recduck.store.files import create_atomically
from recduck.store.settings import Scale, read_settings, write_settings
from recduck.store.snapshot import Snapshot

_COUNT_COLUMNS = ("users", "likes", "dislikes", "trend")


def fit(
    events: DataFrame,
    path: str | os.PathLike[str],
    model: str = "auto",
    *,
    items: Any = None,
    replace: bool = False,
    split: SplitKind | None = None,
    budget: float = 60,
    seed: int = 0,
    partitions: int | None = None,
    memory_limit: str | None = None,
    scale: Scale | None = None,
    like_at: float | None = None,
    skip_bad_rows: bool = False,
    event: Mapping[str, str] | Sequence[str] | None = None,
    user_col: Column = None,
    item_col: Column = None,
    rating_col: Column = None,
    amount_col: Column = None,
    time_col: Column = None,
    event_col: Column = None,
    order_col: Column = None,
    title_col: Column = None,
    genres_col: Column = None,
    weight_col: Column = None,
    items_id_col: Column = None,
    missing: str | float | Sequence[str | float] | None = None,
) -> Choice:
    """Fit a model on the cluster, and write it to the file `path` on the driver. The file gets no events.

    The keywords are those of `Database.load` and `Database.fit`. `memory_limit` applies to each task and to the driver.
    """
    options = read_options({**locals(), "replace": False})
    limits, plan = get_task_limits(events, memory_limit), EvaluationOptions(split=split, seed=seed, budget=budget)
    if items is None and any(column is not None for column in (title_col, genres_col, weight_col, items_id_col)):
        raise UsageError("--title-col, --genres-col, --weight-col and --items-id-col require a catalog; pass --items")
    driver_limits = parse_limits(None, memory_limit)
    with (
        _prepare_output_file(resolve_local_path(path), driver_limits, replace) as (retained, write_output),
        open_database(driver_limits) as connection,
    ):
        with connection.begin_transaction() as session:
            retained.write_to(session)
            if spec := None if is_auto(model) else parse_spec(model, fitted=read_settings(session).model):
                check_model_supported(spec.bind_fitted(spec.canonical_text))
            choice = _fit_in_session(session, events, items, model, spec, plan, options, limits, partitions)
            contents = DatabaseContents.read_from(
                session, MODEL_TABLES if items is None else (*CATALOG_TABLES, *MODEL_TABLES)
            )
        write_output(contents)
    return choice


def _fit_in_session(
    session: Session,
    frame: DataFrame,
    items: Any,
    model: str,
    spec: Spec | None,
    plan: EvaluationOptions,
    options: LoadOptions,
    limits: Limits,
    partitions: int | None,
) -> Choice:
    """Load `items`, then select and fit a model, and store it in the driver's `session`."""
    with LoadContext(session, options.with_changes(title_col=None, genres_col=None)) as context, ExitStack() as stack:
        source = partition_events(context, frame, options.scale, partitions)
        if items is not None:
            context.notes += _load_items(session, items, options, frame.columns[source.raw.indexes["item"]])
        chunks = map_partition_tables(source.rows, partial(EventPartition.from_rows, limits))
        event_partitions = stack.enter_context(persist_chunks(chunks.rdd.map(lambda row: bytes(row.chunk))))
        statistics = compute_global_statistics(context, event_partitions, source)
        events = event_partitions.map(lambda partition: partition.events)
        _check_catalog_ids_match(session, options)
        if needs_search(spec, plan):
            choice = select_model_on_sample(session, events, statistics, model, plan, limits)
        else:
            choice = choose_spec(Snapshot.from_session(session), model, plan)
        spec = parse_spec(choice.model, fitted=read_settings(session).model).bind_fitted(None)
        dataset = stack.enter_context(distribute_partitions(frame.sparkSession, session, events, limits))
        user_count = _store_item_counts(dataset)
        store_model(session, spec, dataset)
        write_settings(
            session, remote_items=statistics.item_count, remote_events=statistics.event_count, remote_users=user_count
        )
    choice.model = str(spec)
    stored_note = f"Stored {spec}, from {statistics.event_count:,} events of {user_count:,} users."
    choice.notes = [
        *map(format_message, context.notes),
        *choice.notes,
        *spec.model.describe_coefficients(spec),
        stored_note,
    ]
    return choice


def _load_items(session: Session, items: Any, options: LoadOptions, item_column: str) -> list[str]:
    """Load the catalog and return its notes. As in `load`, a column named like `item_column` holds the ids."""
    items, id_column = items.toArrow() if isinstance(items, DataFrame) else items, options.items_id_col
    keys = [normalize_name(str(name)) for name in getattr(items, "column_names", getattr(items, "columns", ()))]
    if (
        id_column is None
        and keys.count(normalize_name(item_column)) == 1
        and normalize_name(item_column) + "id" not in keys
    ):
        id_column = item_column
    columns = {name: getattr(options, name) for name in ("title_col", "genres_col", "weight_col")}
    return load(session, None, items, None, None, LoadOptions(replace=True, items_id_col=id_column, **columns)).notes


def _check_catalog_ids_match(session: Session, options: LoadOptions) -> None:
    """Raise `RecduckError` if no catalog item has events, unless --items-id-col was given."""
    catalog_id, logged_id, match_count = session.fetch_rows("""
        select min(item_id) filter (not is_logged), min(item_id) filter (is_logged),
            count(item.item_id) filter (is_logged)
        from recduck_item_codes left join items as item using (item_id)""")[0]
    if catalog_id is not None and not match_count and options.items_id_col is None:
        raise RecduckError(
            f"no item of the catalog matches an item with events:"
            f" it has ids such as {format_value(catalog_id)}, and the events"
            f" {format_value(logged_id)}; correct the ids, or pass --items with --items-id-col"
        )


def _store_item_counts(dataset: DriverDataset) -> int:
    """Store each item's counts and the fallback model, as `recompute_statistics` does. Return the user count."""

    def count_partition(partition: Dataset) -> Array:
        with partition.create_temp_table("recduck_item_counts", "from recduck_item_totals") as table:
            by_item = [partition.fetch_item_values(f"select item_no, {name} from {table}") for name in _COUNT_COLUMNS]
        user_count, recent_user_count = partition.fetch_rows("from recduck_activity")[0]
        return np.concatenate([[user_count, recent_user_count or 0], *by_item])

    session = dataset.session
    (user_count, recent_user_count, *by_item) = dataset.partitions.map(count_partition).sum().tolist()
    if not user_count:
        raise RecduckError("no event of the DataFrame has a user; check --user-col")
    columns = dict(zip(_COUNT_COLUMNS, np.reshape(by_item, (len(_COUNT_COLUMNS), -1)), strict=True))
    with session.register_arrays("recduck_totals", item_no=dataset.item_map.numbers, **columns) as table:
        session.con.execute(f"""
            update recduck_item_codes set {", ".join(f"{name} = totals.{name}" for name in _COUNT_COLUMNS)}
            from {table} as totals where totals.item_no = recduck_item_codes.item_no""")
    write_settings(
        session, filler=session.fetch_value("select recduck_choose_fallback_model(?, ?)", user_count, recent_user_count)
    )
    return int(user_count)


@contextmanager
def _prepare_output_file(
    path: Path, limits: Limits, replace: bool
) -> Iterator[tuple[DatabaseContents, Callable[[DatabaseContents], None]]]:
    """Yield the contents to retain from `path`, and a function that writes the new contents to it.

    The file is not locked in between.
    """

    def check_overwrite(connection: ConnectionManager, session: Session) -> None:
        has_events = session.fetch_rows("select 1 from recduck_rows union all select 1 from incoming limit 1")
        if (has_events or connection.count_queued_events()) and not replace:
            raise RecduckError(f"{path} holds ratings; give another path, or pass --replace to drop them")

    def write_output(file: Path, contents: DatabaseContents) -> None:
        with open_database(limits, file) as connection, connection.begin_transaction() as session:
            check_overwrite(connection, session)
            session.con.execute("delete from recduck_rows; delete from recduck_user_codes")
            contents.write_to(session)

    if path.exists():
        with open_database(limits, path) as connection, connection.lock_session() as session:
            check_overwrite(connection, session)
            tables, settings = DatabaseContents.read_from(session, (*CATALOG_TABLES, "blocked_items"))
        retained_settings = {name: settings[name] for name in settings.keys() & {"model", "has_item_file"}}
        yield DatabaseContents(tables, retained_settings), partial(write_output, path)
    else:
        with translate_errors(path), create_atomically(path) as file:
            yield DatabaseContents({}, {}), partial(write_output, file)
