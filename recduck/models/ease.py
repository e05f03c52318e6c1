"""EASE: a dense solve for the most-liked items, and a sparse approximation for the rest. See sql/models/ease.sql."""

from __future__ import annotations  # or a NamedTuple would evaluate its field types, and so import them

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

lazy import numpy as np
lazy from numpy import ndarray as Array

from recduck.errors import RecduckError
from recduck.models.base import MIN_POSITIVE, Option, create_count_option
from recduck.models.item_model import HALF_LIFE, ItemModel
lazy from recduck.engine import dense
lazy from recduck.engine.csr import CsrMatrix
lazy from recduck.engine.top_k import TopKProduct
lazy from recduck.engine.weights import Weights
lazy from recduck.models.spec import Spec
lazy from recduck.store.dataset import Dataset
lazy from recduck.store.partitions import Partitioned

_TAIL_NEIGHBOR_COUNT = 40
MAX_HISTORY_LENGTH = 2000  # a longer history is subsampled on the target side, or its cost would be quadratic


class Ease(ItemModel):
    name = "ease"
    summary = "A ridge regression of each item on all others"
    options = {
        "damping": Option(0, high=10),
        "l2": Option(300, low=MIN_POSITIVE),
        "pop_l2": Option(0),
        "beta": Option(0, high=10),
        "k": create_count_option(500),
        "items": create_count_option(7000),
        "half_life": HALF_LIFE,
    }
    sql_files = ("ease",)
    has_sorted_rows = False

    def fit_weights(self, dataset: Dataset, spec: Spec, include_tail: bool = True) -> Weights:
        # Items are renumbered by their likes here, so that the head is the first `head_size` of them.
        item_count, limits, item_order = dataset.item_count, dataset.limits, dataset.items_by_likes
        like_counts, liked_item_count = dataset.like_counts[item_order], int(np.count_nonzero(dataset.like_counts))
        head_size = min(limits.scale_table_size(spec["items"]), limits.max_dense_size, liked_item_count)
        if head_size == 0:
            return Weights(CsrMatrix.create_empty(item_count, item_count))
        partitions = dataset.partitions.map(partial(_WeightedLikes.from_dataset, spec, item_order))
        total_weight = partitions.map(lambda part: (part.user_weights * part.likes.row_lengths).sum()).sum()
        mean_weight = total_weight / like_counts.sum()
        partitions = partitions.map(lambda part: part._replace(user_weights=part.user_weights / mean_weight))
        gram = partitions.map(lambda part: part.compute_gram_matrix(head_size)).sum()
        penalties = dataset.evaluate_for_sizes(f"recduck_ease_penalty({spec.sql}, size)", like_counts[:head_size])
        gram[np.diag_indices(head_size)] += penalties
        with dataset.report_progress(f"Solving EASE for {head_size:,} items", None):
            try:
                dense.invert_in_place(gram)
            except np.linalg.LinAlgError:
                raise RecduckError(f"{spec} has no solution on this data; raise l2") from None
        blocks = list(dense.select_largest_weights(gram, limits.scale_table_size(spec["k"]), limits.threads))
        if include_tail and head_size < liked_item_count:
            blocks += _approximate_tail(dataset, spec, partitions, like_counts, gram)
        del gram
        rows, columns, values = (np.concatenate(arrays) for arrays in zip(*blocks, strict=True))
        del blocks
        scaling = dataset.evaluate_for_sizes(f"recduck_ease_popularity_scaling({spec.sql}, size)", like_counts)
        values *= scaling[rows] / scaling[columns]
        shape = item_count, item_count
        return Weights(CsrMatrix.from_coordinates(item_order[rows], item_order[columns], shape, values))


class _WeightedLikes(NamedTuple):
    """The likes of one partition, with a weight for each user."""

    dataset: Dataset
    likes: CsrMatrix
    item_likers: CsrMatrix
    user_weights: Array

    @classmethod
    def from_dataset(cls, spec: Spec, item_order: Array, dataset: Dataset) -> _WeightedLikes:
        item_likers = dataset.interactions.item_likers.select_rows(item_order)
        likes = item_likers.transpose_pattern()
        user_weights = dataset.evaluate_for_sizes(f"recduck_ease_user_weight({spec.sql}, size)", likes.row_lengths)
        return cls(dataset, likes, item_likers, user_weights)

    def compute_gram_matrix(self, head_size: int) -> Array:
        with self.dataset.report_progress("Counting shared likes", 1) as advance:
            threads = self.dataset.limits.threads
            return dense.compute_gram_matrix(
                self.likes, self.item_likers, self.user_weights, head_size, threads, advance
            )

    def build_tail_product(self, spec: Spec, row_norms: Array, first_target: int) -> TopKProduct:
        """Return the approximate weights from every item to the items from index `first_target` on."""
        likes, item_count = self.likes, self.item_likers.row_count
        shares = self.dataset.evaluate_for_sizes(
            f"recduck_ease_tail_share({spec.sql}, size)", self.user_weights * likes.row_lengths
        )
        targets = likes.filter_entries(likes.indices >= first_target) if first_target else likes
        return TopKProduct(
            self.item_likers,
            targets.subsample_rows(MAX_HISTORY_LENGTH),
            CsrMatrix.create_identity(item_count),
            np.arange(item_count),
            self.user_weights * shares,
            row_norms,
        )


def _approximate_tail(
    dataset: Dataset, spec: Spec, partitions: Partitioned[_WeightedLikes], like_counts: Array, inverse: Array
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield (rows, columns, values) of the weights from tail items to any item, and from head items to tail items.

    They are scaled to match the dense solve on its least-liked tenth.
    """

    def approximate_rows(rows: Array, first_target: int) -> tuple[Array, Array, Array]:
        build = partial(_WeightedLikes.build_tail_product, spec=spec, row_norms=row_norms, first_target=first_target)
        top = partitions.map(build).find_top_k(rows, k, "Weighting the rarer items")
        return np.repeat(rows, top.counts), top.indices[top.valid_mask], top.scores[top.valid_mask]

    head_size, items = len(inverse), np.arange(len(like_counts), dtype=np.uint32)
    k = dataset.limits.scale_table_size(min(spec["k"], _TAIL_NEIGHBOR_COUNT))
    row_norms = dataset.evaluate_for_sizes(f"recduck_ease_tail_norm({spec.sql}, size)", like_counts)
    rows, columns, values = approximate_rows(items[head_size * 9 // 10 :], 0)
    in_head, from_tail = (rows < head_size) & (columns < head_size), rows >= head_size
    exact_values = dense.get_weights_at(inverse, rows[in_head], columns[in_head])
    scale = dataset.fetch_value("select recduck_ease_tail_scale(?, ?)", exact_values.sum(), values[in_head].sum())
    yield rows[from_tail], columns[from_tail], scale * values[from_tail]
    rows, columns, values = approximate_rows(items[:head_size], head_size)
    yield rows, columns, scale * values
