"""`recduck_blend_query_vectors` for the engine. Tests hold the two equal.

The features are in blocks of one feature per item, with a block for each column of `recduck_weights` and one for
reorders. The last block is a single feature, for the prior.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray as Array

from recduck.engine.csr import CsrMatrix
from recduck.engine.events import Timeline
from recduck.engine.interactions import DISLIKE, INTEREST, LIKE
from recduck.engine.jit import jit
from recduck.store.dataset import Dataset
from recduck.store.history import History

HISTORY_WEIGHTINGS = ("overall", "recent", "latest")
BLOCKS = ("weight", *HISTORY_WEIGHTINGS, "own", "against", "prior")
_WEIGHT, _OVERALL, _RECENT, _LATEST, _OWN, _AGAINST, _PRIOR = range(len(BLOCKS))


class QueryVectorBuilder(NamedTuple):
    """The constants of sql/models/blend.sql, and the layout of the features."""

    feedback_weights: Array
    recency_weights: Array  # by the number of steps since the feedback
    dislike_weight: float
    used_blocks: Array  # whether each block is worth filling
    block_size: int  # items past it count toward the norms, and get no entry

    @classmethod
    def load(cls, dataset: Dataset, block_size: int, used_blocks: Array | None = None) -> QueryVectorBuilder:
        query = "select list_transform(range(1000), lambda steps: recduck_recency(steps)), recduck_dislike_weight()"
        recency_weights, dislike_weight = dataset.fetch_rows(query)[0]
        used_blocks = np.ones(len(BLOCKS), bool) if used_blocks is None else used_blocks
        return cls(dataset.feedback_weights, np.array(recency_weights), dislike_weight, used_blocks, block_size)

    def build(self, history: History) -> CsrMatrix:
        feedback = history.interactions.feedback
        if history.query_count == 1 or self.used_blocks[_RECENT:_AGAINST].any():
            timeline = history.timeline
        else:  # no block depends on time or on counts, so a batch needs no query
            steps_since = np.zeros(len(feedback.indices), np.int32)
            timeline = Timeline(feedback.indptr, feedback.indices, feedback.data, steps_since, steps_since + 1)
        indptr, features, values = _build_entries(
            *timeline, feedback.indptr, feedback.indices, feedback.data, history.is_anonymous, *self
        )
        return CsrMatrix(indptr, features, _PRIOR * self.block_size + 1, values)


def pad_to_block(name: str, matrix: CsrMatrix) -> CsrMatrix:
    """Return feature weights that have `matrix` as the block `name`, and no other entry."""
    rows_before = BLOCKS.index(name) * matrix.row_count
    indptr = np.pad(matrix.indptr, (rows_before, _PRIOR * matrix.row_count - rows_before), "edge")
    return CsrMatrix(np.append(indptr, indptr[-1]), matrix.indices, matrix.column_count, matrix.data)


@jit
def _build_entries(
    indptr: Array,
    items: Array,
    feedback_types: Array,
    steps_since: Array,
    event_counts: Array,
    pair_indptr: Array,
    pair_items: Array,
    pair_types: Array,
    is_anonymous: Array,
    feedback_weights: Array,
    recency_weights: Array,
    dislike_weight: float,
    used_blocks: Array,
    block_size: int,
) -> tuple[Array, Array, Array]:
    """The first five arrays are a `Timeline`, and the next three hold all pairs, for the dislikes."""
    capacity = _AGAINST * len(items) + len(pair_items)  # pages that are never written use no memory
    out_indptr = np.zeros(len(is_anonymous) + 1, np.uint64)
    features, values, size = np.empty(capacity, np.uint32), np.empty(capacity), 0
    for row in range(len(is_anonymous)):
        overall_norm, has_positive_feedback = 1.0, False
        for block in range(_WEIGHT, _AGAINST):
            if is_anonymous[row] != (block == _WEIGHT) or not (used_blocks[block] or block <= _OVERALL):
                continue
            block_start, total = size, 0.0
            for entry in range(indptr[row], indptr[row + 1]):
                if feedback_types[entry] < INTEREST:
                    continue
                value, has_positive_feedback = feedback_weights[feedback_types[entry]], True
                if block == _RECENT:
                    value *= recency_weights[min(steps_since[entry], len(recency_weights) - 1)]
                elif block == _LATEST:
                    value *= steps_since[entry] == 0
                if block == _OWN:
                    value = event_counts[entry] * (feedback_types[entry] == LIKE)
                    total = max(total, value, steps_since[entry] + 1)
                else:
                    total += value
                if value and items[entry] < block_size:
                    features[size], values[size] = block * block_size + items[entry], value
                    size += 1
            norm = np.sqrt(max(total, 1.0))
            values[block_start:size] /= norm
            overall_norm = norm if block <= _OVERALL else overall_norm
        for entry in range(pair_indptr[row], pair_indptr[row + 1]):
            if pair_types[entry] == DISLIKE and pair_items[entry] < block_size:
                features[size], values[size] = _AGAINST * block_size + pair_items[entry], -dislike_weight / overall_norm
                size += 1
        if has_positive_feedback and not is_anonymous[row]:
            features[size], values[size] = _PRIOR * block_size, 1
            size += 1
        out_indptr[row + 1] = size
    return out_indptr, features[:size], values[:size]
