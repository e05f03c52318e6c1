"""Batch recommendation: each task receives the fitted model, and ranks items for the users of its partition."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame

from recduck.database import Ids
from recduck.errors import RecduckError
from recduck.loading.context import LoadContext
from recduck.loading.options import Column, read_options
from recduck.recommending import lists
from recduck.recommending.batch import open_batch_recommendations
from recduck.recommending.filters import Filters
from recduck.recommending.model_resolution import resolve_spec
from recduck.recommending.query import Query
from recduck.recommending.rerank import MaxPer, parse_rerank_options
from recduck.spark.input import PartitionedEvents, extract_events, partition_events
from recduck.spark.runtime import check_model_supported, combine_batches, get_task_limits
from recduck.spark.transfer import DatabaseContents, open_database, resolve_local_path, store_event_partition
from recduck.store.ids import parse_ids, validate_list_length
from recduck.store.settings import read_settings

_OUTPUT_SCHEMA = "user_id string, rank bigint, item_id string, title string, score double, source string"
_ROWS_PER_BATCH = 100_000


def recommend_all(
    events: DataFrame,
    path: str | os.PathLike[str],
    n: int = 10,
    *,
    again: bool = False,
    model: str = "auto",
    genre: Ids = None,
    exclude: Ids = None,
    where: str | None = None,
    new_items: bool = False,
    include_seen: bool = False,
    fill: bool = True,
    max_per: MaxPer = None,
    variety: float = 0,
    boost: str | None = None,
    partitions: int | None = None,
    memory_limit: str | None = None,
    skip_bad_rows: bool = False,
    event: Mapping[str, str] | Sequence[str] | None = None,
    user_col: Column = None,
    item_col: Column = None,
    rating_col: Column = None,
    amount_col: Column = None,
    time_col: Column = None,
    event_col: Column = None,
    order_col: Column = None,
    missing: str | float | Sequence[str | float] | None = None,
) -> DataFrame:
    """Return the top `n` items for every user of `events`. The model is read at once from `path`, on the driver.

    The keywords are those of `Database.recommend_all` and `Database.load`. Columns default to those of the fit.
    """
    options, limits, n = read_options(locals()), get_task_limits(events, memory_limit), validate_list_length(n)
    rerank_options = parse_rerank_options(max_per, variety, boost)
    filters = Filters(parse_ids(genre), where, new_items, include_seen, fill, parse_ids(exclude), rerank_options, again)
    filters.validate_again(True)
    with (
        open_database(limits, resolve_local_path(path), read_only=True) as connection,
        connection.lock_session() as session,
    ):
        if (settings := read_settings(session)).model is None:
            raise RecduckError(f"{path} has no fitted model; run recduck.spark.fit first")
        fitted = DatabaseContents.read_from(session)
        with LoadContext(session, options) as context:
            source = partition_events(context, events, settings.scale, partitions)
            _check_ratings(source, settings.scale is not None)
    with open_database(limits) as connection:  # report an invalid model or filter here, not in every task
        with connection.begin_transaction() as session:
            fitted._replace(settings={**fitted.settings, "remote_items": "0"}).write_to(session)
        check_model_supported(connection.run_request(lambda snapshot: resolve_spec(snapshot, model, filters=filters)))
        connection.run_request(lambda snapshot: lists.recommend_items(snapshot, Query(), 1, model, filters))
    contents = events.sparkSession.sparkContext.broadcast(fitted)

    def recommend_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for rows in combine_batches(batches):
            with open_database(limits) as connection:
                store_event_partition(connection, contents.value, extract_events(rows))
                with (
                    connection.lock_snapshot() as snapshot,
                    open_batch_recommendations(snapshot, None, n, model, filters, False) as query,
                ):
                    yield from snapshot.session.con.sql(query).to_arrow_reader(_ROWS_PER_BATCH)

    return source.rows.mapInArrow(recommend_partition, _OUTPUT_SCHEMA)


def _check_ratings(events: PartitionedEvents, has_scale: bool) -> None:
    """Raise `RecduckError` unless `events` and the fitted data agree on having ratings."""
    if events.has_ratings and not has_scale:
        raise RecduckError("the model was fitted with no ratings, and the DataFrame has some; pass --rating-col none")
    if has_scale and not (events.has_ratings or events.kinds):
        raise RecduckError("the model was fitted on ratings, and the DataFrame has none; pass --rating-col")
