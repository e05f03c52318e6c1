"""Resolve the rating scale, and validate the like threshold against it."""

from recduck.errors import RecduckError, UsageError
from recduck.loading.context import LoadContext, format_count
from recduck.loading.events.read import StagedEvents
from recduck.loading.options import LoadOptions
from recduck.loading.validation import find_rating_outlier
from recduck.store.settings import Scale, Settings

RATING_BUCKET_SQL = "ceil(least(greatest(rating, -1000), 1000) * 10)"  # groups ratings in steps of 0.1
_NO_RATINGS_HINT = "pass --rating-col none to count every row as a like"


def resolve_scale(context: LoadContext, events: StagedEvents, options: LoadOptions, stored: Settings) -> Scale | None:
    """Return the scale, or None for data without ratings. It must include the stored ratings that are retained."""
    name, scale, like_at = events.raw.source.name, options.scale, options.like_at
    if options.append and events.has_ratings and stored.scale is None:
        cause = f"{name} has ratings and the stored data has none, so its pairs would stop being likes"
        raise options.build_ambiguity_error(cause, "pass --rating-col none to append without ratings, or --replace")
    if events.has_ratings or options.append and stored.scale:
        scale = scale or (stored.scale if options.append else _infer_scale(context, events))
    elif scale is not None or like_at is not None:
        raise RecduckError(f"{name} has no ratings for --scale or --like-at; omit them, or pass --rating-col")
    elif "rating" in events.raw.types and not events.kinds:
        raise RecduckError(f"{events.raw.describe_column('rating')} has no values; {_NO_RATINGS_HINT}")
    if stored.scale and scale != stored.scale and not options.replace_all:
        retained_events = "recduck_events" if options.append else f"recduck_retained_events('{events.view}')"
        low, high = context.session.fetch_rows(f"select min(rating), max(rating) from {retained_events}")[0]
        if low is not None and not (scale and scale[0] <= low and high <= scale[1]):
            if options.scale or not (scale and stored.scale[0] <= scale[0] and scale[1] <= stored.scale[1]):
                origin, drop_hint = (
                    ("stored", "") if options.append else ("recorded", ", or drop them with --replace-all")
                )
                raise RecduckError(
                    f"the {origin} ratings range from {low:g} to {high:g}; pass a --scale that includes them{drop_hint}"
                )
            scale = stored.scale
    if scale and like_at is not None and not min(0, scale[0]) <= like_at <= scale[1]:
        raise UsageError(
            f"--like-at {like_at:g} is outside the scale {scale[0]:g} to {scale[1]:g}; change it or --scale"
        )
    return scale


def _infer_scale(context: LoadContext, events: StagedEvents) -> Scale:
    """Return the minimum and maximum rating. Raise `RecduckError` if an outlier would widen that range."""
    raw = events.raw
    buckets = context.session.fetch_rows(f"""
        select min(rating), max(rating), {events.count_sql} from {events.view} where rating is not null
        group by {RATING_BUCKET_SQL} order by 1""")
    if not buckets:
        raise RecduckError(f"no row of {raw.source.name} that can be loaded has a rating; {_NO_RATINGS_HINT}")
    counts = {(low if low < 0 else high): count for low, high, count in buckets}
    low, high = buckets[0][0], buckets[-1][1]
    if (outlier := find_rating_outlier(counts)) is not None:
        first_row_index = context.session.fetch_value(
            f"select min(event_id) from {events.view} where rating = '{outlier!r}'::double"
        )
        other_ratings = [value for value in counts if value != outlier]
        range_text = (
            f" among other ratings from {min(other_ratings):g} to {max(other_ratings):g}" if other_ratings else ""
        )
        raise RecduckError(
            f"{raw.describe_cell(context, first_row_index, 'rating')} ({format_count(counts[outlier], 'row')})"
            f" is an unlikely rating{range_text}; "
            f"pass --missing {outlier:g} if it means no rating, --scale LOW HIGH to set the scale, "
            f"or --amount-col {raw.indexes['rating'] + 1} if the column holds counts"
        )
    if low == high <= 0:
        raise RecduckError(
            f"every rating in {raw.source.name} is {low:g}; pass --scale LOW HIGH, or {_NO_RATINGS_HINT}"
        )
    if low == high:
        context.add_note(
            f"Every rating is {high:g}, so the scale defaults to 0 to {high:g}; pass --scale to override it."
        )
    return 0.0 if low == high else low, high
