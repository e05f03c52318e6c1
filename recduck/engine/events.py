"""Merge the events of one user into a history, as `recduck_merge_events` and `recduck_time_steps` do in SQL."""

import struct
from typing import NamedTuple

import numpy as np
from numpy import ndarray as Array

from recduck.engine.interactions import DISLIKE, INTEREST, LIKE, SEEN
from recduck.engine.jit import jit

# One event. `amount` is NaN for none, `order` is a hash of the order id or 0, `meaning` is coded as in
# sql/store/merge.sql, and `rating` is 1 at or above the like threshold, -1 below it and 0 for none.
EVENT = np.dtype(
    {
        "names": ["item", "time", "amount", "order", "meaning", "rating", "role"],
        "formats": ["<i4", "<i8", "<f8", "<u4", "i1", "i1", "i1"],
    }
)
pack_event = struct.Struct("<iqdIbbb").pack
NO_EVENTS = np.frombuffer(b"", EVENT)
NO_TIME, NO_MEANING = -(2**63) + 1, 9

# The values of `role`.
RECORDED = 0  # a stored event, or a row of `incoming`
QUEUED = 1  # an event from the inbox, to which `recduck_complete_events` has not been applied
IGNORED = 2  # of a kind that means nothing
REMOVAL = 3  # deletes the earlier events of its item
SESSION = 4  # a like or dislike that came with the request; it replaces the earlier events, and is the newest step

_LATEST_TIME, _RETURN = 2**63 - 1, -2


class Timeline(NamedTuple):
    """A CSR matrix of feedback with a row for each query, and two more values for each entry."""

    indptr: Array
    indices: Array
    feedback_types: Array
    steps_since: Array  # how many time steps of positive feedback are newer
    event_counts: Array  # how many times the user took the item


@jit
def merge_events(stored: Array, pending: Array, has_ratings: bool) -> tuple[Array, Array, Array, Array, Array]:
    """Return the fields of a one-row `Timeline`, sorted by item. Each item's events must be in arrival order."""
    events = np.empty(len(stored) + len(pending), EVENT)
    events[: len(stored)], events[len(stored) :] = stored, pending
    events = events[np.argsort(events["item"], kind="mergesort")]
    items, feedback_types = np.empty(len(events), np.uint32), np.empty(len(events), np.uint8)
    times, orders = np.empty(len(events), np.int64), np.empty(len(events), np.uint32)
    event_counts, pair_count, start = np.empty(len(events), np.int32), 0, 0
    for position, event in enumerate(events):
        if event["role"] == REMOVAL or event["role"] == SESSION:
            start = position + (event["role"] == REMOVAL)
        if position + 1 == len(events) or events[position + 1]["item"] != event["item"]:
            feedback_type, time, order, event_count = _merge_pair(events[start : position + 1], has_ratings)
            if feedback_type >= 0:
                items[pair_count], feedback_types[pair_count] = event["item"], feedback_type
                times[pair_count], orders[pair_count], event_counts[pair_count] = time, order, event_count
                pair_count += 1
            start = position + 1
    steps_since = _count_steps_since(feedback_types[:pair_count], times[:pair_count], orders[:pair_count])
    indptr = np.array([0, pair_count], np.uint64)
    return indptr, items[:pair_count], feedback_types[:pair_count], steps_since, event_counts[:pair_count]


@jit
def _merge_pair(events: Array, has_ratings: bool) -> tuple[int, int, int, int]:
    """Return the feedback type (-1 with no event), liked_at, order and event count of one user and item."""
    total_count = taken_count = order = only_order = 0
    timed_rating = untimed_rating = -1  # positions
    rating_time = positive_time = last_time = meaning_time = order_time = NO_TIME
    amount, has_amount, has_any_amount, meaning = 0.0, False, False, 1
    for position, event in enumerate(events):
        if event.role == IGNORED:
            continue
        time, event_amount = event.time, event.amount
        if event.role == SESSION:
            time = _LATEST_TIME
        elif event.role == QUEUED:
            time = max(time, last_time)
            if has_any_amount and not has_ratings and np.isnan(event_amount):
                event_amount = 1.0
        total_count, last_time, only_order = total_count + 1, max(last_time, time), event.order
        has_any_amount |= not np.isnan(event_amount)
        is_positive = not event_amount <= 0
        taken_count += is_positive and event.meaning in (2, NO_MEANING)
        if event.rating and time == NO_TIME:
            untimed_rating = position
        elif event.rating and time >= rating_time:
            timed_rating, rating_time = position, time
        if event.meaning == 1:  # interest counts only if there is nothing else
            continue
        if not np.isnan(event_amount):
            amount, has_amount = amount + event_amount, True
        if time >= meaning_time:
            is_return = event.meaning == -1 and event_amount < 0
            meaning, meaning_time = _RETURN if is_return else 0 if event.meaning == NO_MEANING else event.meaning, time
        if is_positive:
            positive_time = max(positive_time, time)
            if event.order and (sort_time := _LATEST_TIME if time == NO_TIME else time) >= order_time:
                order, order_time = event.order, sort_time
    if not total_count:
        return -1, NO_TIME, 0, 0
    rating = events[max(timed_rating, untimed_rating)].rating if max(timed_rating, untimed_rating) >= 0 else 0
    is_kept = round(amount, 9) > 0
    if meaning == _RETURN:
        meaning = 2 if is_kept else -1
    feedback_type = _classify_feedback(rating, meaning, has_amount and not is_kept, has_ratings)
    liked_at = rating_time if rating_time != NO_TIME else positive_time if positive_time != NO_TIME else last_time
    if total_count == 1:
        return feedback_type, liked_at, only_order, 1
    return feedback_type, liked_at, order, taken_count


@jit
def _classify_feedback(rating: int, meaning: int, is_returned: bool, has_ratings: bool) -> int:
    """`recduck_feedback_type`."""
    if meaning == -1 or rating < 0:
        return DISLIKE
    if rating > 0:
        return LIKE
    if meaning == 1:
        return INTEREST
    return LIKE if not is_returned and (meaning == 2 or not has_ratings) else SEEN


@jit
def _count_steps_since(feedback_types: Array, times: Array, orders: Array) -> Array:
    """Positive feedback with one time, or in one order, is one step. Overwrites `times`."""
    positive = np.flatnonzero(feedback_types >= INTEREST)
    by_order, start = positive[np.argsort(orders[positive], kind="mergesort")], 0
    for stop in range(1, len(by_order) + 1):
        if stop == len(by_order) or orders[by_order[stop]] != orders[by_order[start]]:
            if orders[by_order[start]]:
                times[by_order[start:stop]] = times[by_order[start:stop]].max()
            start = stop
    newest_first, steps_since = positive[np.argsort(-times[positive], kind="mergesort")], np.zeros(len(times), np.int32)
    for newer, older in zip(newest_first[:-1], newest_first[1:]):  # noqa: B905, RUF007
        steps_since[older] = steps_since[newer] + (times[older] != times[newer])
    return steps_since
