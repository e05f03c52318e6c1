"""Predict ratings for user-item pairs. Where a model has no prediction, `baseline` gives it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from recduck.errors import RecduckError
from recduck.models.spec import Spec, parse_spec
from recduck.recommending.query import resolve_user
from recduck.runtime.quoting import quote_literal
from recduck.runtime.session import Session
from recduck.store.cache import Source, cached
from recduck.store.ids import Id, lookup_item
from recduck.store.snapshot import Snapshot

_ROWS_PER_CHUNK = 20_000_000
_RATINGS = "'recduck_known_ratings'"


@cached(Source.ALL_DATA, prefetch=False)
def resolve_rating_spec(snapshot: Snapshot, model: str) -> Spec:
    spec = parse_spec(model, "predict")
    snapshot.settings.require_events("to predict from")
    if snapshot.settings.scale is None or not snapshot.fetch_rows("from recduck_known_ratings limit 1"):
        raise RecduckError("this data has no ratings, so there is none to predict; use `recduck recommend` to rank")
    return spec.validate_data(snapshot)


def build_pair_sql(snapshot: Snapshot, user: Id, item: Id) -> str:
    """Return a subquery with one pair, for `open_predictions`."""
    user_id, item_id = resolve_user(snapshot, user).user_id, lookup_item(snapshot.session, item).item_id
    return f"(select 1 as position, {quote_literal(user_id)} as user_id, {quote_literal(item_id)} as item_id)"


@contextmanager
def open_predictions(snapshot: Snapshot, spec: Spec, pairs: str, is_single_pair: bool = False) -> Iterator[str]:
    """Yield a query for the predictions of `pairs`, a table or subquery of (position, user_id, item_id), in order."""
    tables = f"""
        with recduck_input_pairs as (from {pairs}),
        recduck_baseline_pairs as materialized (
            from recduck_baseline('recduck_input_pairs', {_create_bias_tables(snapshot)})
        ),
        recduck_known_pairs as materialized (
            select distinct user_index as user_id, item_index as item_id, baseline from recduck_baseline_pairs
            where user_index is not null and item_index is not null
        )"""
    with (
        spec.rating_model.open_prediction_query(snapshot, spec, pairs) as by_id,
        _open_neighbor_predictions(snapshot, spec, tables, is_single_pair) as by_index,
    ):
        join = f"({by_id}) as model using (user_id, item_id)"
        if by_id is None:
            join = f"({by_index}) as model on model.user_id = user_index and model.item_id = item_index"
        yield f"""
            {tables}
            select
                pair.user_id, pair.item_id, recduck_clip_rating(coalesce(model.rating, baseline)) as rating,
                recduck_rating_distance(recduck_clip_rating(coalesce(model.rating, baseline))) as distance,
                case when model.rating is null then 'baseline' else {quote_literal(spec.name)} end as source
            from recduck_baseline_pairs as pair left join {join}
            order by position
        """


@cached(Source.ALL_DATA | Source.CONNECTION, prefetch=False)
def _create_bias_tables(snapshot: Snapshot) -> str:
    """Return the last three arguments of the macros in sql/models/baseline.sql."""
    mean = f"{snapshot.fetch_value('select avg(rating) from recduck_known_ratings')!r}::double"
    items, users = "recduck_item_bias_table", "recduck_user_bias_table"
    snapshot.session.con.execute(f"""
        create or replace temp table {items} as from recduck_item_biases({_RATINGS}, {mean});
        create or replace temp table {users} as from recduck_user_biases({_RATINGS}, '{items}', {mean})
    """)
    return f"'{users}', '{items}', {mean}"


@cached(Source.ALL_DATA | Source.CONNECTION, prefetch=False)
def _create_residual_table(snapshot: Snapshot) -> str:
    query = f"from recduck_residuals({_RATINGS}, {_create_bias_tables(snapshot)})"
    snapshot.session.con.execute(f"create or replace temp table recduck_residual_table as {query}")
    return "recduck_residual_table"


@contextmanager
def _open_neighbor_predictions(snapshot: Snapshot, spec: Spec, tables: str, is_single_pair: bool) -> Iterator[str]:
    """Yield a query for the model's predictions of the CTE `recduck_known_pairs`, in chunks that report progress."""
    session, column, macro = snapshot.session, spec.rating_model.neighbor_column, spec.model.get_macro_name()
    no_predictions = "select 0 as user_id, 0 as item_id, 0::double as rating limit 0"
    if column is None:
        yield no_predictions
        return
    residuals = _create_residual_table(snapshot)
    if is_single_pair:
        yield f"from {macro}('recduck_known_pairs', '{residuals}', {spec.sql})"
        return
    join_column = "user_id" if column == "item_id" else "item_id"
    with (
        session.create_temp_table("recduck_indexed_pairs", f"{tables} from recduck_known_pairs") as pairs,
        session.create_temp_table("recduck_predictions", no_predictions) as predictions,
    ):
        joined_row_count, id_count = session.fetch_rows(f"""
            select coalesce(sum(degree), 0), count(distinct {column})
            from (from {residuals} semi join {pairs} using ({column}))
            join (select {join_column}, count(*) as degree from {residuals} group by all) using ({join_column})
        """)[0]
        chunk_count = max(1, min(id_count, math.ceil(joined_row_count / _ROWS_PER_CHUNK)))
        with session.progress(f"Predicting with {spec.name}", joined_row_count) as advance:
            for chunk in range(chunk_count):
                session.con.execute(f"""
                    insert into {predictions}
                    with recduck_chunk as materialized (from {pairs} where {column} % {chunk_count} = {chunk})
                    from {macro}('recduck_chunk', '{residuals}', {spec.sql})
                """)
                advance(joined_row_count / chunk_count)
        yield f"from {predictions}"


def describe_unknown_pairs(session: Session, pairs: str) -> list[str]:
    """Return a note on the `pairs` that got the baseline because their user or item is unknown, if there are any."""
    pair_count, example = session.fetch_rows(f"""
        select count(*), min((position, user_id, item_id)) from {pairs}
        where user_id not in (select user_id from recduck_users)
            or item_id not in (select item_id from recduck_stored_catalog)
    """)[0]
    if not pair_count:
        return []
    _, user_id, item_id = example
    return [
        f"Pairs with an unknown user or item: {pair_count:,}, such as '{user_id}', '{item_id}'; they got the baseline."
    ]
