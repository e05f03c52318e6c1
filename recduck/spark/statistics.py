"""Compute what a load derives from all events: the scale, the kinds, the reference time and the item numbers.

See sql/spark/statistics.sql.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa
from pyspark import RDD

from recduck.errors import RecduckError
from recduck.loading.columns import saved_options
from recduck.loading.context import LoadContext, format_count
from recduck.loading.events.kinds import resolve_meanings
from recduck.loading.events.read import StagedEvents
from recduck.loading.events.scale import RATING_BUCKET_SQL, resolve_scale
from recduck.loading.values.convert import ConvertedRows
from recduck.runtime.limits import Limits
from recduck.spark.input import ROW_BITS, PartitionedEvents, extract_events, format_location
from recduck.spark.runtime import unwrap_result
from recduck.spark.transfer import fetch_arrow_table, open_bare_session
from recduck.store import incoming
from recduck.store.settings import get_default_like_threshold, read_settings, write_settings
from recduck.store.sql_files import parse_definitions, read_sql_file

_MERGE_FUNCTIONS = {"events": "sum", "low": "min", "high": "max"}


class EventPartition(NamedTuple):
    """The events of one partition, and their statistics."""

    events: pa.Table
    statistics: pa.Table

    @classmethod
    def from_rows(cls, limits: Limits, rows: pa.Table) -> EventPartition:
        """Build it from one partition of `PartitionedEvents.rows`."""
        events = extract_events(rows)
        with (
            open_bare_session(limits) as session,
            session.register_table("recduck_partition_events", events) as staged,
            session.register_table("recduck_source_rows", rows) as source_rows,
        ):
            query = f"""
                with recduck_rating_counts as (
                    select rating, {RATING_BUCKET_SQL} as rating_bucket, count(*) as events, min(event_id) as first_id
                    from {staged} where rating is not null group by rating
                )
                from recduck_partition_statistics('{staged}', 'recduck_rating_counts', '{source_rows}', {ROW_BITS})"""
            (count_by_day,) = (
                definition
                for definition in parse_definitions(read_sql_file("store/reference_time"))
                if definition.name == "recduck_count_events_by_day"
            )
            session.con.execute(count_by_day.sql() + read_sql_file("spark/statistics"))
            return cls(events, fetch_arrow_table(session, query))


@dataclass(frozen=True)
class GlobalStatistics:
    event_count: int
    item_count: int  # of the items with events, which have the lowest item numbers
    row_offsets: pa.Table  # (source_partition, row_offset)


def compute_global_statistics(context: LoadContext, partitions: RDD, source: PartitionedEvents) -> GlobalStatistics:
    """Merge the statistics of `partitions`, and write settings and item numbers to the context's empty database."""
    session = context.session
    merged = unwrap_result(
        partitions.map(lambda partition: getattr(partition, "statistics", partition)).treeReduce(_merge_statistics)
    )
    session.con.execute(read_sql_file("spark/statistics"))
    with session.register_table("recduck_merged_statistics", merged) as statistics:
        items, days, ratings, row_offsets = (
            context.create_temp_table(f"from recduck_global_{topic}('{statistics}')")
            for topic in ("items", "days", "ratings", "row_offsets")
        )
        row_count = session.fetch_value(f"select sum(events) from {statistics} where topic = 'partition'")
    event_count, item_count = session.fetch_rows(f"select sum(events), count(*) from {items}")[0]
    if row_count > event_count:
        context.add_note(
            f"{format_count(row_count - event_count, 'row')} skipped:"
            " with no user or item, of an ignored kind, or invalid."
        )
    _store_feedback_settings(context, source, ratings)
    write_settings(session, newest_at=session.fetch_value(f"from recduck_find_reference_time('{days}')"))
    session.con.execute(f"""
        insert into recduck_item_codes
        select * replace (item_no < {item_count} as is_logged) from recduck_new_item_codes('{items}') order by item_no
    """)
    return GlobalStatistics(event_count, item_count, fetch_arrow_table(session, f"from {row_offsets}"))


def _merge_statistics(*tables: pa.Table | RecduckError) -> pa.Table | RecduckError:
    """Merge `tables` by topic and key, or return the first that is an error."""
    for table in tables:
        if isinstance(table, RecduckError):
            return table
    merged = (
        pa.concat_tables(tables).group_by(["topic", "key"], use_threads=False).aggregate([*_MERGE_FUNCTIONS.items()])
    )
    return merged.rename_columns(
        {f"{column}_{function}": column for column, function in _MERGE_FUNCTIONS.items()}
    ).select(["topic", "key", *_MERGE_FUNCTIONS])


def _store_feedback_settings(context: LoadContext, source: PartitionedEvents, ratings: str) -> None:
    """Store the scale, the like threshold and the meaning of each kind. `ratings` has the count of each rating."""
    session, options = context.session, source.options
    raw = replace(
        source.raw,
        table_name=ratings,
        row_index_sql="event_id",
        parts=[(0, source.raw.source, source.raw.indexes, format_location)],
    )
    events = StagedEvents(
        ratings, raw, ConvertedRows(ratings, 0, {}), source.has_ratings, True, source.kinds, "sum(events)"
    )
    scale = resolve_scale(context, events, options, read_settings(session))
    if scale:
        like_at = get_default_like_threshold(scale) if options.like_at is None else float(options.like_at)
        write_settings(session, scale_low=scale[0], scale_high=scale[1], like_at=like_at)
    incoming.write_kinds(session, resolve_meanings(context, list(events.kinds), options, has_ratings=bool(scale)))
    saved_options.save_options(session, options, raw)
