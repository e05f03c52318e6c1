"""Run the model selection of `fit` in one task, on a sample of the users."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import RDD

from recduck.evaluation.options import EvaluationOptions
from recduck.fitting.fit import choose_spec
from recduck.models.spec import DEFAULT_MODEL, is_auto, parse_spec
from recduck.results import Choice
from recduck.runtime.limits import Limits
from recduck.runtime.session import Session
from recduck.spark.input import ROW_BITS
from recduck.spark.runtime import broadcast_value, capture_error, unwrap_result
from recduck.spark.statistics import GlobalStatistics
from recduck.spark.transfer import DatabaseContents, fetch_arrow_table, open_bare_session, open_database
from recduck.store import incoming
from recduck.store.settings import read_settings, write_settings
from recduck.store.snapshot import Snapshot
from recduck.store.write import store_events

_BYTES_PER_EVENT = 1000  # keeps this sample larger than the one that model selection draws from it


def select_model_on_sample(
    session: Session, events: RDD, statistics: GlobalStatistics, model: str, plan: EvaluationOptions, limits: Limits
) -> Choice:
    """Select a model on as many users as fit in one task's memory limit."""
    sampling_interval = math.ceil(statistics.event_count * _BYTES_PER_EVENT / limits.memory_bytes)
    sample = events.map(partial(_sample_partition, limits, statistics.row_offsets, sampling_interval)).repartition(1)
    with broadcast_value(events.context, DatabaseContents.read_from(session)) as contents:
        results = sample.mapPartitions(
            lambda partitions: [capture_error(_run_selection, limits, contents.value, partitions, model, plan)]
        )
        selected_model, rows, notes = unwrap_result(results.collect()[0])
    return Choice(
        selected_model,
        rows,
        [f"Model selection used a sample of 1 user in {sampling_interval}."] * (sampling_interval > 1) + notes,
    )


def _sample_partition(limits: Limits, row_offsets: pa.Table, sampling_interval: int, events: pa.Table) -> pa.Table:
    """Return the events of one user in `sampling_interval`.

    Events get the ids that a local load assigns, because random splits depend on them. User ids are hashed twice,
    because model selection samples users by their plain hash.
    """
    with (
        open_bare_session(limits) as session,
        session.register_table("recduck_partition_events", events) as event_table,
        session.register_table("recduck_row_offsets", row_offsets) as offset_table,
    ):
        query = f"""
            select event.* replace (row_offset + event_id % {2**ROW_BITS} as event_id)
            from {event_table} as event join {offset_table} on source_partition = event_id >> {ROW_BITS}
            where hash(hash(user_id)) % {sampling_interval} = 0
            limit {2 * limits.memory_bytes // _BYTES_PER_EVENT}"""
        return fetch_arrow_table(session, query)


def _run_selection(
    limits: Limits, contents: DatabaseContents, partitions: Iterable[pa.Table], model: str, plan: EvaluationOptions
) -> tuple[str, list[Any], list[str]]:
    """Store the sampled `partitions` in a new database, and return the selected model, result rows and notes."""
    with open_database(limits) as connection:
        sample = pa.concat_tables(partitions).sort_by("event_id")
        with (
            connection.begin_transaction() as session,
            session.register_table("recduck_sampled_events", sample) as staged,
        ):
            contents.write_to(session)
            settings, kinds = read_settings(session), incoming.read_kinds(session)
            store_events(session, staged, append=False, scale=settings.scale, like_at=settings.like_at, kinds=kinds)
            write_settings(session, model=settings.model)
        with connection.lock_session() as session:
            choice = choose_spec(Snapshot.from_session(session), model, plan)
            if is_auto(model) and not (best := parse_spec(choice.model)).ranking_model.has_weights:
                choice = choose_spec(Snapshot.from_session(session), DEFAULT_MODEL, plan)
                choice.notes.append(f"{best} scored best, but has no item weights, which baskets need.")
    return choice.model, [tuple(row) for row in choice], choice.notes
