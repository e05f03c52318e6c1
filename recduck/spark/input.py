"""Convert a DataFrame with typed columns to events, partitioned by user.

The conversion is a Spark projection that follows the loader's rules for a typed table. Two aggregations precede it: one
for the facts that depend on a whole column, and one that finds bad rows and counts the event kinds.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as F

from recduck.errors import RecduckError, UsageError
from recduck.loading.columns import saved_options
from recduck.loading.context import LoadContext, format_value
from recduck.loading.events.kinds import RETURN_KINDS, SALE_KINDS, build_kind_parser, check_kinds_are_known, get_meaning
from recduck.loading.events.read import MAX_AMOUNT
from recduck.loading.options import LoadOptions
from recduck.loading.table import RawTable
from recduck.loading.validation import detect_reused_order_ids
from recduck.loading.values.convert import NULL_MARKERS, WHITESPACE, parse_numeric_markers
from recduck.loading.values.ids import NULL_ID_MARKERS, ROUNDED_NUMBER, SPREADSHEET_ERROR, WHOLE_NUMBER
from recduck.spark.runtime import check_executors
from recduck.spark.schema import ROLES, TEMPORAL_TYPES, describe_schema, format_column_reference, match_columns
from recduck.store.settings import Scale

ROW_BITS = 33  # in `monotonically_increasing_id`, the bits above these hold the partition number
_ID_ROLES = ("user", "item", "order")
_MAX_KINDS = 2000
_BYTES_PER_EVENT = 500
_MIN_PARTITION_EVENTS = 50_000  # a smaller partition is not worth a task
# 1973 to 2191. The range spans less than a factor of 1,000, so at most one unit puts a value inside it.
_MIN_UNIX_SECONDS, _MAX_UNIX_SECONDS = 1e8, 7e9
_EVENT_COLUMNS = {
    "user": ("user_id", "string"),
    "item": ("item_id", "string"),
    "rating": ("rating", "double"),
    "amount": ("amount", "double"),
    "time": ("rated_at", "timestamp_ntz"),
    "event": ("kind", "string"),
    "order": ("order_id", "string"),
}


@dataclass(frozen=True)
class PartitionedEvents:
    rows: DataFrame
    """One row per source row, with all of a user's rows in one partition. A skipped row has a null `item_id`."""
    raw: RawTable  # the source column of each role; it has no DuckDB table
    options: LoadOptions  # with a column position, or "none", for every role
    kinds: dict[str, int]  # the row count of each event kind
    has_ratings: bool


class _RowCheck(NamedTuple):
    role: str
    condition: Column  # true for a bad row
    cause: str
    hint: str = "correct it"


def partition_events(
    context: LoadContext, frame: DataFrame, scale: Scale | None, partition_count: int | None
) -> PartitionedEvents:
    """Validate and convert `frame`, and repartition it by user. A rating outside `scale` is a bad row."""
    if partition_count is not None and (not isinstance(partition_count, int) or partition_count < 1):
        raise UsageError(f"partitions must be a positive integer, not {partition_count!r}")
    table = describe_schema(frame.schema)
    options = saved_options.apply_saved_options(context.session, context.options, [table])
    indexes = match_columns(context, table, frame.schema, options)
    raw = RawTable(table, indexes, {role: table.types[index] for role, index in indexes.items()})
    source = _select_roles(frame, indexes)
    check_executors(frame.sparkSession)

    profile = _profile_columns(source, options)
    if not profile["row_count"]:
        raise RecduckError(f"{table.name} has no rows; check the query that produced it")
    has_inferred_orders = options.order_col is None and "order" in indexes
    if has_inferred_orders and detect_reused_order_ids(
        context, raw.get_label("order"), profile["user_order_count"], profile["order_count"]
    ):
        del raw.indexes["order"], raw.types["order"]
    values = {role: _convert_ids(source, role, profile, options) for role in _ID_ROLES if role in raw.indexes}
    values |= {role: _convert_numbers(source, role, options) for role in ("rating", "amount") if role in raw.indexes}
    if "time" in raw.indexes:
        values["time"] = _convert_times(context, raw, source, frame.columns[raw.indexes["time"]], profile, options)
    if "event" in raw.indexes:
        values["event"] = _convert_kinds(context, raw, source)
    rows = source.withColumns(
        {name: values.get(role, F.lit(None).cast(type_name)) for role, (name, type_name) in _EVENT_COLUMNS.items()}
    )
    rows, kinds, has_ratings, has_userless_rows = _validate_rows(context, raw, rows, scale, options)
    if kinds:
        rows = rows.withColumn("amount", _sign_amounts())
    if has_userless_rows:
        rows = _complete_orders(rows)

    row_count, core_count = profile["row_count"], frame.sparkSession.sparkContext.defaultParallelism
    partition_count = partition_count or max(
        math.ceil(row_count * _BYTES_PER_EVENT / context.session.limits.memory_bytes),
        min(core_count, row_count // _MIN_PARTITION_EVENTS),
    )
    partition_key = F.when(F.isnull("user_id"), F.xxhash64("event_id")).otherwise(F.xxhash64("user_id"))
    rows = rows.select("event_id", *(name for name, _ in _EVENT_COLUMNS.values()))
    positions = {f"{role}_col": raw.indexes[role] + 1 if role in raw.indexes else "none" for role in ROLES}
    return PartitionedEvents(
        rows.repartition(partition_count, partition_key), raw, options.with_changes(**positions), kinds, has_ratings
    )


def extract_events(partition: pa.Table) -> pa.Table:
    """Return the rows of one partition of `PartitionedEvents.rows` that are to be stored, with naive UTC times."""
    events = partition.filter(partition["item_id"].is_valid())
    times = events["rated_at"].cast(pa.timestamp("us"))
    return events.set_column(events.column_names.index("rated_at"), "rated_at", times)


def format_location(event_id: int) -> str:
    """Return the position in the source DataFrame of the row with this `event_id`."""
    return f"row {event_id % 2**ROW_BITS + 1} of partition {event_id >> ROW_BITS}"


def _select_roles(frame: DataFrame, indexes: dict[str, int]) -> DataFrame:
    """Return `event_id` and a column `raw_<role>` for each role. Source names may repeat or contain dots."""
    frame = frame.toDF(*(f"c{index}" for index in range(len(frame.columns))))
    columns = []
    for role, index in indexes.items():
        is_untyped = isinstance(frame.schema[index].dataType, types.NullType)
        columns.append((frame[index].cast("int") if is_untyped else frame[index]).alias(f"raw_{role}"))
    return frame.select(F.monotonically_increasing_id().alias("event_id"), *columns)


def _has_type(source: DataFrame, role: str, *data_types: type) -> bool:
    return f"raw_{role}" in source.columns and isinstance(source.schema[f"raw_{role}"].dataType, data_types)


def _has_text_ids(source: DataFrame, role: str) -> bool:
    return _has_type(source, role, types.StringType, types.DecimalType)


def _match_whole_value(value: Column, pattern: str) -> Column:
    return value.rlike(rf"\A(?:{pattern})\z")


def _profile_columns(source: DataFrame, options: LoadOptions) -> dict[str, Any]:
    """Return the facts that depend on a whole column, from one aggregation."""
    aggregates = {"row_count": F.count("*")}
    for role in _ID_ROLES:
        if _has_text_ids(source, role):
            ids = _nullify(_format_ids(source, role), NULL_ID_MARKERS)
            aggregates[f"is_{role}_numeric"] = F.bool_and(_match_whole_value(ids, WHOLE_NUMBER))
    if _has_type(source, "time", types.NumericType):
        times = F.nullif(_convert_numbers(source, "time", options), F.lit(0.0))
        aggregates |= {"min_time": F.min(times), "max_time": F.max(times)}
    if "raw_order" in source.columns:
        user, order = (_convert_ids(source, role, {}, options) for role in ("user", "order"))
        for name, value in {"user_order_count": F.xxhash64(user, order), "order_count": order}.items():
            aggregates[name] = F.approx_count_distinct(F.when(user.isNotNull() & order.isNotNull(), value))
    return source.agg(*(value.alias(name) for name, value in aggregates.items())).collect()[0].asDict()


def _nullify(value: Column, null_values: list[Any]) -> Column:
    return F.when(~value.isin(null_values), value) if null_values else value


def _format_ids(source: DataFrame, role: str) -> Column:
    """Return the ids of `role` as trimmed text, or null. A float with no fraction is written as an integer."""
    column = F.col(f"raw_{role}")
    if _has_type(source, role, types.FloatType, types.DoubleType):
        integer_text = F.when(column % 1 == 0, column.try_cast("decimal(38, 0)").cast("string"))
        return F.when(F.abs(column) < math.inf, F.coalesce(integer_text, column.cast("string")))
    if _has_text_ids(source, role):
        return _nullify(F.btrim(column.cast("string"), F.lit(WHITESPACE)), [""])
    return column.cast("string")


def _get_missing_values(source: DataFrame, role: str, options: LoadOptions) -> list[str]:
    """Return the `missing` values that apply to `role`. A number that means "no rating" is a valid amount or id."""
    excludes_numbers = role in ("user", "amount") and "raw_rating" in source.columns
    return [value for value in options.missing if not (excludes_numbers and parse_numeric_markers([value]))]


def _convert_ids(source: DataFrame, role: str, profile: dict[str, Any], options: LoadOptions) -> Column:
    """Return the ids of `role` as the loader's `build_id_parser` does."""
    ids = _format_ids(source, role)
    if _has_text_ids(source, role):
        is_numeric = profile.get(f"is_{role}_numeric")
        ids = _nullify(ids, NULL_ID_MARKERS if role != "item" or is_numeric else ["(not set)"])
        ids = F.substring_index(ids, ".", 1) if is_numeric else ids
    return _nullify(ids, _get_missing_values(source, role, options)) if role == "user" else ids


def _convert_numbers(source: DataFrame, role: str, options: LoadOptions) -> Column:
    """Return the column of `role` as doubles, with null for NaN and for the `missing` values."""
    column = F.col(f"raw_{role}")
    if _has_type(source, role, types.FloatType):
        column = column.cast("string")  # through text, a 32-bit 3.7 stays 3.7
    return _nullify(
        column.cast("double"), [math.nan, *parse_numeric_markers(_get_missing_values(source, role, options))]
    )


def _convert_times(
    context: LoadContext,
    raw: RawTable,
    source: DataFrame,
    column_name: str,
    profile: dict[str, Any],
    options: LoadOptions,
) -> Column:
    """Return the time column with a temporal type. Unix times take the one unit that fits all nonzero values."""
    if _has_type(source, "time", *TEMPORAL_TYPES):
        return F.col("raw_time")
    low, high = profile["min_time"], profile["max_time"]
    if low is None:
        context.add_note(f"{raw.describe_column('time')} is all 0 or null, so the rows are stored with no time.")
        return F.lit(None).cast("timestamp_ntz")
    for units_per_second in (1, 1e3, 1e6, 1e9):
        if low / units_per_second >= _MIN_UNIX_SECONDS and high / units_per_second < _MAX_UNIX_SECONDS:
            microseconds = _convert_numbers(source, "time", options) * (1e6 / units_per_second)
            return F.timestamp_micros(F.rint(microseconds).cast("long"))
    raise RecduckError(
        f"{raw.describe_column('time')} has type {raw.types['time']} and values from {low:.15g} to {high:.15g},"
        f" which are not Unix times of one unit between 1973 and 2191;"
        f" write events.withColumn({column_name!r},"
        f" F.timestamp_seconds({format_column_reference(column_name)})) or another conversion, or pass --time-col none"
    )


def _convert_kinds(context: LoadContext, raw: RawTable, source: DataFrame) -> Column:
    """Return the event kinds in the loader's normal form. The driver normalizes the distinct values."""
    text = F.col("raw_event").cast("string")
    raw_kinds = source.select(text.alias("raw_event")).dropna().distinct().limit(_MAX_KINDS + 1).toArrow()
    if len(raw_kinds) > _MAX_KINDS:
        raise RecduckError(
            f"{raw.describe_column('event')} has over {_MAX_KINDS:,} distinct values;"
            " select the event column with --event-col, or pass --event-col none"
        )
    with context.session.register_table("recduck_raw_kinds", raw_kinds) as table:
        pairs = context.session.fetch_rows(f"select raw_event, {build_kind_parser(raw).sql} from {table}")
    if not pairs:
        return F.lit(None).cast("string")
    return F.try_element_at(F.create_map(*(F.lit(value).cast("string") for pair in pairs for value in pair)), text)


def _build_checks(raw: RawTable, rows: DataFrame, scale: Scale | None) -> list[_RowCheck]:
    """Return the conditions that make a row bad, in the order in which the loader reports them."""
    checks = []
    for role in raw.indexes:
        value = F.col(_EVENT_COLUMNS[role][0])
        if role in _ID_ROLES and _has_type(rows, role, types.FloatType, types.DoubleType):
            is_inexact = F.abs(f"raw_{role}") > 2 ** (24 if _has_type(rows, role, types.FloatType) else 53)
            cause = "is too large for a float to hold exactly"
            checks.append(_RowCheck(role, is_inexact, cause, "store the ids as text"))
        elif role in _ID_ROLES and _has_text_ids(rows, role):
            cause = "is a spreadsheet error value, not an id"
            checks.append(_RowCheck(role, _match_whole_value(value, SPREADSHEET_ERROR), cause))
            cause = "is an id that a spreadsheet has rounded"
            checks.append(_RowCheck(role, _match_whole_value(value, ROUNDED_NUMBER), cause, "export the ids as text"))
        elif role == "rating" and scale:
            hint = "correct it, pass it to --missing if it means no rating, widen --scale"
            checks.append(
                _RowCheck(role, ~value.between(*scale), f"is outside the scale {scale[0]:g} to {scale[1]:g}", hint)
            )
        elif role == "rating":
            checks.append(_RowCheck(role, F.abs(value) > 1e300, "is not a number"))
        elif role == "amount":
            checks.append(_RowCheck(role, F.abs(value) > MAX_AMOUNT, "is too large for an amount"))
        elif role == "event" and build_kind_parser(raw).checks:
            checks.append(_RowCheck(role, value.isNull() | value.isin(*NULL_MARKERS), "is not an event kind"))
    return checks


def _validate_rows(
    context: LoadContext, raw: RawTable, rows: DataFrame, scale: Scale | None, options: LoadOptions
) -> tuple[DataFrame, dict[str, int], bool, bool]:
    """Report the first bad row and any unknown event kind, and set `item_id` to null in the rows to skip.

    Returns the rows, the row count of each kind, whether any row has a rating, and whether any has no user.
    """
    checks = _build_checks(raw, rows, scale)
    has_ids = F.isnotnull("item_id") & (F.isnotnull("user_id") | F.isnotnull("order_id"))
    failure = F.lit(None).cast("struct<event_id: long, check_index: int, value: string>")
    for index, check in reversed(list(enumerate(checks))):
        value = F.col(f"raw_{check.role}").cast("string").alias("value")
        failure = F.when(check.condition, F.struct("event_id", F.lit(index).alias("check_index"), value)).otherwise(
            failure
        )
    rows = rows.withColumn("failure", failure)
    is_valid = F.isnull("failure")
    groups = (
        rows.where(has_ids)
        .groupBy("kind")
        .agg(
            F.min("failure").alias("first_failure"),
            F.count_if(is_valid).alias("row_count"),
            F.bool_or(is_valid & F.isnotnull("rating")).alias("has_ratings"),
            F.bool_or(is_valid & F.isnull("user_id")).alias("has_userless_rows"),
        )
        .collect()
    )
    if failures := [group.first_failure for group in groups if group.first_failure]:
        event_id, index, value = min(failures)
        check = checks[index]
        column = raw.get_label(check.role).removeprefix("column ")
        location = f"{raw.source.name}, {format_location(event_id)}, column {column}"
        context.report_bad_row(f"{location}: {format_value(value or '')} {check.cause}", check.hint)
    groups = sorted(
        (group for group in groups if group.row_count), key=lambda group: (-group.row_count, group.kind or "")
    )
    if not groups:
        cause = next(iter(context.bad_rows), "no row has both a user and an item; check --user-col and --item-col")
        raise RecduckError(f"{raw.source.name} has no rows that can be loaded: {cause}")
    kinds = {group.kind: group.row_count for group in groups if group.kind is not None}
    check_kinds_are_known(raw, kinds, options)
    ignored_kinds = [kind for kind in kinds if get_meaning(kind, options) == "ignore"]
    if len(ignored_kinds) == len(groups):
        raise RecduckError(f"every row of {raw.source.name} has an ignored event kind; pass --event KIND=MEANING")
    is_stored = has_ids & is_valid & (F.isnull("kind") | ~F.col("kind").isin(ignored_kinds))
    return (
        rows.withColumn("item_id", F.when(is_stored, F.col("item_id"))),
        kinds,
        any(group.has_ratings for group in groups),
        any(group.has_userless_rows for group in groups if group.kind not in ignored_kinds),
    )


def _sign_amounts() -> Column:
    """Return the amounts as `read_events` does: negative for a return, and null for a 0 that is not of a sale."""
    kind, amount = F.col("kind"), F.col("amount")
    return (
        F.when(_match_whole_value(kind, RETURN_KINDS), -F.abs(amount))
        .when((amount == 0) & ~kind.rlike(SALE_KINDS.pattern), None)
        .otherwise(amount)
    )


def _complete_orders(rows: DataFrame) -> DataFrame:
    """Fill a null user or time from the other lines of the order, as the loader's `complete_orders` does.

    This must precede the repartitioning by user.
    """
    names, is_order_line = ("user_id", "rated_at"), F.isnotnull("item_id") & F.isnotnull("order_id")
    unique_values = [F.when(F.min(name) == F.max(name), F.min(name)).alias(f"order_{name}") for name in names]
    orders = rows.where(is_order_line).groupBy("order_id").agg(*unique_values)
    is_incomplete = is_order_line & (F.isnull("user_id") | F.isnull("rated_at"))
    lines = rows.where(is_incomplete).join(orders, "order_id", "left")
    lines = lines.withColumns({name: F.coalesce(name, f"order_{name}") for name in names})
    return rows.where(~is_incomplete).unionByName(lines.select(rows.columns))
