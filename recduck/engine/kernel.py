"""The one kernel: join two weighted edge lists, sum, and keep each row's top k. It knows no model.

In SQL, for a row r:

    select b.column, sum(a.value * link[a.column] * b.value) / (row_norm[r] * column_norm[b.column] + shrink) as score
    from a join b on b.row = a.column
    where a.row = r and b.column not in skip[r]
    group by b.column having score > 0
    order by round(score, 9) desc, tie[b.column] limit k

Edge lists are CSR: row r owns positions starts[r] to starts[r + 1]. An empty array of values, links or row
norms means all ones.
Indices are unsigned, which spares every lookup a test for negative indexing.
"""

import numpy as np
from numpy import ndarray as Array

from recduck.engine.jit import jit
from recduck.engine.prefetch import prefetch

ZERO, ONE, TWO, THREE, FOUR = map(np.uint64, range(5))
MOST_BUCKETS, RUN = np.uint64(513), np.uint64(64)
NEAR, FAR = np.uint64(3), np.uint64(8)  # how many edges ahead a row of b, and where it starts, are fetched
LINE, MOST_FETCHED = np.uint64(16), np.uint64(1024)  # columns in a line of the cache, and of one row


@jit
def compute_top_k(
    rows: Array,
    a_starts: Array,
    a_columns: Array,
    a_values: Array,
    link: Array,
    b_starts: Array,
    b_columns: Array,
    b_values: Array,
    row_norm: Array,
    column_norm: Array,
    shrink: float,
    skip_starts: Array,
    skip_columns: Array,
    tie: Array,
    out_columns: Array,
    out_scores: Array,
    out_counts: Array,
) -> None:
    width, k = len(column_norm), np.uint64(out_columns.shape[1])
    capacity = max(min(np.uint64(640), np.uint64(32) + FOUR * TWO * k), FOUR * k)
    sums, touched = np.zeros(width), np.empty(width // 4 + 1, np.uint32)
    columns, scores, keys = np.empty(capacity, np.uint32), np.empty(capacity), np.empty(capacity)
    bucket_ends, order = np.empty(min(MOST_BUCKETS, capacity), np.uint32), np.empty(capacity, np.uint32)
    for at in range(len(rows)):
        row = rows[at]
        # A light row notes the columns that it touches. For a heavy one, scanning them all is cheaper.
        light = _work(row, a_starts, a_columns, b_starts) * FOUR <= width
        seen = ZERO
        for edge in range(a_starts[row], a_starts[row + ONE]):
            if edge + FAR < len(a_columns):
                prefetch(b_starts, a_columns[edge + FAR])
                prefetch(link, a_columns[edge + FAR])
                soon, beyond = b_starts[a_columns[edge + NEAR]], b_starts[a_columns[edge + NEAR] + ONE]
                for p in range(soon, min(beyond + LINE - ONE, soon + MOST_FETCHED), LINE):
                    prefetch(b_columns, p)
                    if len(b_values):
                        prefetch(b_values, p)
                        prefetch(b_values, p + LINE // TWO)
            via = a_columns[edge]
            weight = (link[via] if len(link) else 1.0) * (a_values[edge] if len(a_values) else 1.0)
            first, last = b_starts[via], b_starts[via + ONE]
            if light:
                for p in range(first, last):
                    column = b_columns[p]
                    touched[seen] = column
                    prefetch(column_norm, np.uint64(column))  # for the pass below, whose branches would wait on it
                    seen += ONE
                    sums[column] += weight * b_values[p] if len(b_values) else weight
            elif len(b_values):
                for p in range(first, last):
                    sums[b_columns[p]] += weight * b_values[p]
            else:
                while first + FOUR <= last:  # a row's columns differ, so four sums can be in flight at once
                    c0, c1 = b_columns[first], b_columns[first + ONE]
                    c2, c3 = b_columns[first + TWO], b_columns[first + THREE]
                    s0, s1, s2, s3 = sums[c0], sums[c1], sums[c2], sums[c3]
                    sums[c0], sums[c1], sums[c2], sums[c3] = s0 + weight, s1 + weight, s2 + weight, s3 + weight
                    first += FOUR
                for p in range(first, last):
                    sums[b_columns[p]] += weight
        for p in range(skip_starts[row], skip_starts[row + ONE]):
            sums[skip_columns[p]] = 0

        # Candidates gather in a buffer. Each time it fills, it is cut to the best k, whose worst is the new floor.
        size, floor, norm = ZERO, 0.0, row_norm[row] if len(row_norm) else 1.0
        end = seen if light else np.uint64(width)
        for first in range(ZERO, end, RUN):
            last = min(first + RUN, end)
            if not light and last - first == RUN and not _rises(sums, column_norm, first, floor, norm, shrink):
                continue
            for p in range(first, last):
                column = touched[p] if light else np.uint32(p)
                total, divisor = sums[column], norm * column_norm[column] + shrink
                sums[column] = 0
                if not total > floor * divisor:
                    continue
                columns[size], scores[size], keys[size] = column, total, divisor
                prefetch(tie, np.uint64(column))
                size += ONE
                if size == capacity:
                    size = _keep_best(
                        size, k, columns, scores, keys, tie, bucket_ends, order, out_columns[at], out_scores[at]
                    )
                    floor = max(floor, (scores[size - ONE] - 1.1e-9) * (1 - 1e-12))
        out_counts[at] = _keep_best(
            size, k, columns, scores, keys, tie, bucket_ends, order, out_columns[at], out_scores[at]
        )


@jit(inline="always")
def _rises(sums: Array, column_norm: Array, first: np.uint64, floor: float, norm: float, shrink: float) -> bool:
    """Whether any of a run of sums is above the floor. If none is, they are cleared. Both loops compile to SIMD."""
    found = ZERO
    for p in range(RUN):
        found += np.uint64(sums[first + p] > floor * (norm * column_norm[first + p] + shrink))
    if found == ZERO:
        for p in range(RUN):
            sums[first + p] = 0
    return bool(found)


@jit(error_model="numpy")
def _keep_best(
    size: np.uint64,
    k: np.uint64,
    columns: Array,
    scores: Array,
    keys: Array,
    tie: Array,
    bucket_ends: Array,
    order: Array,
    out_columns: Array,
    out_scores: Array,
) -> np.uint64:
    """Write the best k of a buffer to the output in order, and leave only them in the buffer.

    On entry an entry's score is `scores / keys`. A counting sort on the top bits of the rounded score leaves the
    entries nearly in order, and an insertion sort ends the job. Unlike a heap, it mispredicts few branches.
    """
    bits = keys.view(np.uint64)  # positive floats sort as their bits do
    for p in range(size):
        scores[p] /= keys[p]
        keys[p] = np.floor(scores[p] * 1e9 + 0.5) + 1
    low, high, shift = ~ZERO, ZERO, ZERO
    for p in range(size):
        low, high = min(low, bits[p]), max(high, bits[p])
    while (high - low) >> shift >= len(bucket_ends) - 1:
        shift += ONE
    bucket_ends[:] = 0
    for p in range(size):
        bucket_ends[((high - bits[p]) >> shift) + ONE] += 1
    reach = size
    for bucket in range(1, len(bucket_ends)):
        bucket_ends[bucket] += bucket_ends[bucket - 1]
        if bucket_ends[bucket] >= k:
            reach = min(reach, np.uint64(bucket_ends[bucket]))
    for p in range(size):
        own_bucket = (high - bits[p]) >> shift
        order[bucket_ends[own_bucket]] = p
        bucket_ends[own_bucket] += 1

    kept = ZERO
    for p in range(reach):
        entry, place = order[p], kept
        while place > ZERO and (
            keys[entry] > keys[order[place - ONE]]
            or (keys[entry] == keys[order[place - ONE]] and tie[columns[entry]] < tie[columns[order[place - ONE]]])
        ):
            order[place] = order[place - ONE]
            place -= ONE
        order[place] = entry
        kept = min(kept + ONE, k)
    for p in range(kept):
        out_columns[p], out_scores[p] = columns[order[p]], scores[order[p]]
    for p in range(kept):
        columns[p], scores[p], keys[p] = out_columns[p], out_scores[p], 1.0
    return kept


@jit
def _work(row: np.uint32, a_starts: Array, a_columns: Array, b_starts: Array) -> np.uint64:
    """How many joined edges a row has."""
    total = ZERO
    for edge in range(a_starts[row], a_starts[row + ONE]):
        total += b_starts[a_columns[edge] + ONE] - b_starts[a_columns[edge]]
    return total


@jit
def count_row_operations(rows: Array, a_starts: Array, a_columns: Array, b_starts: Array, out: Array) -> None:
    for at in range(len(rows)):
        out[at] = _work(rows[at], a_starts, a_columns, b_starts)


@jit
def explain_score(
    links: Array,
    votes: Array,
    b_starts: Array,
    b_columns: Array,
    b_values: Array,
    column: int,
    sums: Array,
    parts: Array,
) -> None:
    """One row's sums with no cut, and what each of its links gives one column."""
    for edge in range(len(links)):
        for p in range(b_starts[links[edge]], b_starts[links[edge] + ONE]):
            given = votes[edge] * b_values[p]
            sums[b_columns[p]] += given
            if b_columns[p] == column:
                parts[edge] = given


@jit
def compute_product_at(
    first: int,
    last: int,
    a_starts: Array,
    a_columns: Array,
    a_values: Array,
    b_starts: Array,
    b_columns: Array,
    b_values: Array,
    width: int,
    at_starts: Array,
    at_columns: Array,
    out: Array,
) -> None:
    """The same join and sum, read at given columns of each row. The other sums are never read, nor cleared."""
    sums = np.zeros(width)
    for row in range(first, last):
        for p in range(at_starts[row], at_starts[row + 1]):
            sums[at_columns[p]] = 0
        for edge in range(a_starts[row], a_starts[row + 1]):
            via, vote = a_columns[edge], a_values[edge]
            for p in range(b_starts[via], b_starts[via + ONE]):
                sums[b_columns[p]] += vote * b_values[p]
        for p in range(at_starts[row], at_starts[row + 1]):
            out[p] = sums[at_columns[p]]


@jit
def accumulate_dense_rows(
    first: int, last: int, a_starts: Array, a_columns: Array, link: Array, b_starts: Array, b_columns: Array, out: Array
) -> None:
    """The same join and sum with no cut, up to the diagonal. The rows of b must be sorted."""
    for row in range(first, last):
        sums = out[row]
        for edge in range(a_starts[row], a_starts[row + 1]):
            if edge + FAR < len(a_columns):
                prefetch(b_starts, a_columns[edge + FAR])
                prefetch(link, a_columns[edge + FAR])
                for line in range(FOUR):
                    prefetch(b_columns, b_starts[a_columns[edge + NEAR]] + line * LINE)
            via = a_columns[edge]
            weight = link[via]
            for p in range(b_starts[via], b_starts[via + ONE]):
                if b_columns[p] > row:
                    break
                sums[b_columns[p]] += weight


@jit
def append_fallback_items(
    rows: Array,
    order: Array,
    order_scores: Array,
    skip_starts: Array,
    skip_columns: Array,
    taken: Array,
    columns: Array,
    scores: Array,
    counts: Array,
) -> None:
    """Lengthen each list with the first columns of `order` that it neither holds nor must skip."""
    for at in range(len(rows)):
        if counts[at] == columns.shape[1]:
            continue
        for p in range(skip_starts[rows[at]], skip_starts[rows[at] + ONE]):
            taken[skip_columns[p]] = at + 1
        for p in range(counts[at]):
            taken[columns[at, p]] = at + 1
        for column in order:
            if taken[column] != at + 1:
                columns[at, counts[at]], scores[at, counts[at]] = column, order_scores[column]
                counts[at] += 1
                if counts[at] == columns.shape[1]:
                    break


@jit
def scatter_rows(starts: Array, columns: Array, cursors: Array, out: Array) -> None:
    """Transpose: append each edge's row to the list of its column."""
    for row in range(len(starts) - 1):
        for p in range(starts[row], starts[row + 1]):
            out[cursors[columns[p]]] = row
            cursors[columns[p]] += ONE


@jit
def count_keys(keys: Array, counts: Array) -> None:
    """np.bincount, without its 64-bit copy of the keys."""
    for key in keys:
        counts[key] += ONE


@jit
def filter_entries(starts: Array, flags: Array, values: Array, out_starts: Array, out: Array) -> None:
    """Copy the flagged entries. With no branch to mispredict, it needs room for one more."""
    at = ZERO
    for row in range(len(starts) - 1):
        for p in range(starts[row], starts[row + 1]):
            out[at] = values[p]
            at += np.uint64(flags[p])
        out_starts[row + 1] = at


@jit
def gather_rows(rows: Array, starts: Array, values: Array, out: Array) -> None:
    """Copy the entries of some rows, one row after another."""
    at = 0
    for row in rows:
        for p in range(starts[row], starts[row + ONE]):
            out[at] = values[p]
            at += 1


@jit
def rank_within_rows(starts: Array, keys: Array, out: Array) -> None:
    """For each edge, how many distinct keys of its row are lower than its own."""
    for row in range(len(starts) - 1):
        own, ranks = keys[starts[row] : starts[row + 1]], out[starts[row] : starts[row + 1]]
        order, rank = np.argsort(own), 0
        for p in range(len(order)):
            rank += p > 0 and own[order[p]] != own[order[p - 1]]
            ranks[order[p]] = rank
