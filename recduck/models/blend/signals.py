"""Compute the signals that sql/models/signals.sql lists. Each is a sparse item-item matrix."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from numpy import ndarray as Array
from scipy.sparse import csr_array

from recduck.engine.csr import CsrMatrix, TopK
from recduck.engine.top_k import TopKProduct
from recduck.models.ease import MAX_HISTORY_LENGTH, Ease
from recduck.models.spec import parse_spec
from recduck.store.dataset import Dataset

EASE_SPEC = "ease:damping=0.5,l2=200,pop_l2=1,beta=0.15,items=3000"
_BROAD_EASE_SPEC = "ease:damping=0.6,l2=3000,beta=0.3,items=3000"
_MIN_LIKES_FOR_BROAD_EASE = 100_000  # with fewer, it adds nothing to `together`
_EASE = cast(Ease, parse_spec(EASE_SPEC).model)

_HEAD_SIZE = 3000  # the most-liked items, which keep all k neighbors
_TAIL_BUDGET_ROWS = 4000  # the other items share as many entries as this many full rows would have
_HOP_NEIGHBOR_COUNT, _HOP_INPUTS = 50, ("next", "prev", "same")
_BYTES_PER_TIMELINE_ROW = 1000
_MAX_DECAY_OFFSET_DAYS = 40_000


class _SignalDefinition(NamedTuple):
    """An element of `recduck_signals()`."""

    name: str
    label: str
    power: float
    factor_macros: list[str]  # the source side and the target side, or two nulls
    uses_timeline: bool


@dataclass(frozen=True)
class Signals:
    """The requested signals that the data supports, each scaled so that a typical item's largest weight is 1."""

    k: int
    requested_names: set[str]
    matrices: Mapping[str, CsrMatrix]
    numbers: Mapping[str, int]  # each signal's position in `recduck_signals()`
    content_names: set[str]  # the signals that read no event
    popularity_features: Mapping[str, Array]  # by half-life in days
    shrinkage_factors: Array
    reorder_rates: Array
    unscaled_ease: CsrMatrix | None  # the weights of `EASE_SPEC`, which `fit` also measures as a model of its own


def list_signal_names(dataset: Dataset) -> set[str]:
    return {definition.name for definition in _read_definitions(dataset)}


def compute_signals(dataset: Dataset, k: int, names: set[str]) -> Signals:
    """Compute the signals `names` for a blend that keeps `k` neighbors per item."""
    definitions, neighbor_count = _read_definitions(dataset), math.ceil(k / 2)
    needed = [each for each in definitions if each.name in names or "hop" in names and each.name in _HOP_INPUTS]
    timeline_macros = {each.name: each.factor_macros for each in needed if each.uses_timeline}
    raw = _compute_timeline_signals(dataset, timeline_macros, neighbor_count)
    for definition in needed:
        if definition.name in _PYTHON_SIGNALS:
            raw[definition.name] = _PYTHON_SIGNALS[definition.name](dataset, raw, neighbor_count)
        elif definition.name not in raw:
            factors = _align_factors(*(_fetch_factor(dataset, f"{macro}()") for macro in definition.factor_macros))
            raw[definition.name] = _multiply_factors(dataset, *factors, neighbor_count)
    unscaled_ease, item_importance = raw.get("ease"), 1.0 + dataset.like_counts
    matrices = {
        definition.name: _scale_signal(matrix, definition.power, item_importance)
        for definition in needed
        if (matrix := raw.pop(definition.name)).row_lengths.any() and definition.name in names
    }
    half_lives = [days for (days,) in dataset.fetch_rows("select days from recduck_half_lives order by days")]
    sum_feedback = partial(_sum_item_feedback, half_lives, _find_decay_offset_days(dataset))
    *decayed_counts, buyer_counts, purchase_counts = dataset.partitions.map(sum_feedback).sum()
    return Signals(
        k,
        names,
        matrices,
        {definition.name: number for number, definition in enumerate(definitions)},
        {each.name for each in definitions if all(each.factor_macros) and not each.uses_timeline},
        {
            str(days): dataset.evaluate_item_macro("recduck_popularity_features", feedback_count=counts)
            for days, counts in zip(half_lives, decayed_counts, strict=True)
        },
        dataset.evaluate_item_macro("recduck_shrinkage_factors", feedback_count=decayed_counts[0]),
        dataset.evaluate_item_macro("recduck_reorder_rates", buyer_count=buyer_counts, times=purchase_counts),
        unscaled_ease,
    )


def prune_by_popularity(dataset: Dataset, find_top_k: Callable[[Array, int, str], TopK], k: int) -> CsrMatrix:
    """Keep `k` neighbors for the most-liked items and fewer for the others, so that large catalogs stay affordable."""
    k = dataset.limits.scale_table_size(k)
    head, tail = np.sort(dataset.items_by_likes[:_HEAD_SIZE]), np.sort(dataset.items_by_likes[_HEAD_SIZE:])
    tail_k = min(k, max(math.ceil(k / 50), k * _TAIL_BUDGET_ROWS // max(1, len(tail))))
    neighbors = [find_top_k(rows, count, "Finding neighbors") for rows, count in ((head, k), (tail, tail_k))]
    stacked = CsrMatrix.stack_rows([CsrMatrix.from_top_k(top, dataset.item_count) for top in neighbors])
    return stacked.select_rows(np.argsort(np.concatenate([head, tail])))


def _read_definitions(dataset: Dataset) -> list[_SignalDefinition]:
    return [_SignalDefinition(*row) for row in dataset.fetch_rows("select unnest(recduck_signals(), max_depth := 2)")]


def _find_decay_offset_days(dataset: Dataset) -> int:
    """Return the argument of `recduck_decayed_feedback`."""

    def count_users_by_idle_days(partition: Dataset) -> Array:
        (days,) = partition.fetch_arrays("from recduck_idle_days")
        return np.bincount(days.clip(max=_MAX_DECAY_OFFSET_DAYS), minlength=_MAX_DECAY_OFFSET_DAYS + 1)

    active_users = dataset.partitions.map(count_users_by_idle_days).sum().cumsum()
    return int(active_users.searchsorted(dataset.fetch_value(f"select recduck_min_active_users({active_users[-1]})")))


def _sum_item_feedback(half_lives: list[int], decay_offset_days: int, partition: Dataset) -> Array:
    """Return a row of decayed feedback counts for each half-life, then rows of buyer and of purchase counts."""
    decayed_columns = ", ".join(f"feedback_{days}" for days in half_lives)
    numbers, *columns = partition.fetch_arrays(
        f"select item_no, {decayed_columns}, buyer_count, times from recduck_item_sums({decay_offset_days})"
    )
    return np.array([partition.item_map.scatter_values(numbers, values, 0.0) for values in columns])


def _scale_signal(matrix: CsrMatrix, power: float, item_importance: Array) -> CsrMatrix:
    values, has_entries = matrix.explicit_data**power, matrix.row_lengths > 0
    row_maxima = np.maximum.reduceat(np.abs(values), matrix.indptr[:-1][has_entries].astype(np.int64))
    return replace(matrix, data=values / np.average(row_maxima, weights=item_importance[has_entries]))


def _build_product(sources: CsrMatrix, targets: CsrMatrix, **normalization: Any) -> TopKProduct:
    """Ties go to the lower item index, which is the more popular item."""
    item_count = targets.column_count
    return TopKProduct(sources, targets, CsrMatrix.create_identity(item_count), np.arange(item_count), **normalization)


def _multiply_factors(dataset: Dataset, sources: CsrMatrix, targets: CsrMatrix, k: int) -> CsrMatrix:
    """For factors whose features do not belong to users, so that no partition is involved."""
    return prune_by_popularity(dataset, partial(dataset.find_top_k, _build_product(sources, targets)), k)


def _fetch_factor(dataset: Dataset, macro_call: str) -> Any:
    """Return a feature-by-item SciPy array, whose entries do not depend on SQL's row order."""
    features, numbers, weights = dataset.fetch_arrays(f"select feature::int, item_no, weight from {macro_call}")
    items = dataset.item_map.get_indexes(numbers).view(np.int32)
    return csr_array((weights.round(12), (features, items)), (features.max(initial=0) + 1, dataset.item_count))


def _align_factors(sources: Any, targets: Any) -> tuple[CsrMatrix, CsrMatrix]:
    feature_count = max(sources.shape[0], targets.shape[0])
    return CsrMatrix.from_scipy(sources.T), CsrMatrix.from_scipy(targets).resize(feature_count, targets.shape[1])


class _TimelineFactors(NamedTuple):
    """What the timeline of one partition yields."""

    feedback_counts: Array  # by item index
    factors: dict[str, Any]  # by macro name

    @classmethod
    def from_dataset(cls, sampling_interval: int, macros: set[str], partition: Dataset) -> _TimelineFactors:
        with partition.create_temp_table(
            "recduck_user_timeline", f"from recduck_timeline({sampling_interval})"
        ) as table:
            counts = partition.fetch_item_values(f"select item_no, count(*) from {table} group by item_no", default=0)
            return cls(counts, {macro: _fetch_factor(partition, f"{macro}('{table}')") for macro in macros})

    def build_product(self, macros: list[str], norms: Array) -> TopKProduct:
        factors = _align_factors(*(self.factors[macro] for macro in macros))
        return _build_product(*factors, row_norms=norms, column_norms=norms)


def _compute_timeline_signals(
    dataset: Dataset, macros_by_signal: Mapping[str, list[str]], k: int
) -> dict[str, CsrMatrix]:
    if not macros_by_signal:
        return {}
    pair_count = dataset.partitions.map(lambda partition: len(partition.interactions.feedback.indices)).sum()
    sampling_interval = max(1, math.ceil(pair_count * _BYTES_PER_TIMELINE_ROW / dataset.limits.memory_bytes))
    all_macros = {*macros for macros in macros_by_signal.values()}
    timelines = dataset.partitions.map(partial(_TimelineFactors.from_dataset, sampling_interval, all_macros))
    feedback_counts = timelines.map(lambda timeline: timeline.feedback_counts).sum()
    norms = dataset.evaluate_for_sizes("recduck_signal_norm(size)", feedback_counts)
    return {
        name: prune_by_popularity(
            dataset, timelines.map(partial(_TimelineFactors.build_product, macros=macros, norms=norms)).find_top_k, k
        )
        for name, macros in macros_by_signal.items()
    }


def _compute_ease(dataset: Dataset, earlier: Mapping[str, CsrMatrix], k: int) -> CsrMatrix:
    return _EASE.fit_weights(dataset, parse_spec(EASE_SPEC)).matrix


def _compute_broad_ease(dataset: Dataset, earlier: Mapping[str, CsrMatrix], k: int) -> CsrMatrix:
    """EASE with a heavy penalty, so that a mix of the two approximates any penalty between them."""
    if dataset.like_counts.sum() < _MIN_LIKES_FOR_BROAD_EASE:
        return CsrMatrix.create_empty(dataset.item_count, dataset.item_count)
    return _EASE.fit_weights(dataset, parse_spec(_BROAD_EASE_SPEC), include_tail=False).matrix


def _compute_cooccurrence(dataset: Dataset, earlier: Mapping[str, CsrMatrix], k: int) -> CsrMatrix:
    def transpose_feedback(partition: Dataset) -> tuple[Dataset, CsrMatrix]:
        interactions = partition.interactions
        has_only_likes = interactions.positive_feedback is interactions.likes
        return (
            partition,
            interactions.item_likers if has_only_likes else interactions.positive_feedback.transpose_pattern(),
        )

    def build_product(partition: Dataset, item_users: CsrMatrix) -> TopKProduct:
        feedback = partition.interactions.positive_feedback
        user_weights = partition.evaluate_for_sizes("recduck_together_user_weight(size)", feedback.row_lengths)
        targets = feedback.subsample_rows(MAX_HISTORY_LENGTH)
        return _build_product(item_users, targets, feature_weights=user_weights, row_norms=norms, column_norms=norms)

    partitions = dataset.partitions.map(transpose_feedback)
    user_counts = partitions.map(lambda pair: pair[1].row_lengths).sum()
    norms = dataset.evaluate_for_sizes("recduck_signal_norm(size)", user_counts)
    return prune_by_popularity(dataset, partitions.map(lambda pair: build_product(*pair)).find_top_k, k)


def _compute_two_hops(dataset: Dataset, earlier: Mapping[str, CsrMatrix], k: int) -> CsrMatrix:
    """Two hops over the largest sequential weights, or over co-occurrence if the data has no order."""
    sequential: Any = sum(earlier[name].matrix for name in _HOP_INPUTS)
    if sequential.nnz:
        one_hop = CsrMatrix.from_scipy(sequential)
    else:
        one_hop = earlier.get("together") or _compute_cooccurrence(dataset, earlier, k)
    largest = _multiply_factors(dataset, CsrMatrix.create_identity(one_hop.row_count), one_hop, _HOP_NEIGHBOR_COUNT)
    return _multiply_factors(dataset, largest, largest, k)


def _compute_interest(dataset: Dataset, earlier: Mapping[str, CsrMatrix], k: int) -> CsrMatrix:
    """Interest does not exclude an item, and is evidence for that same item."""
    has_interest = dataset.partitions.map(
        lambda partition: partition.interactions.positive_feedback is not partition.interactions.likes
    ).sum()
    return CsrMatrix.create_identity(dataset.item_count).filter_entries(np.full(dataset.item_count, bool(has_interest)))


# The signals that have no factor macros.
_PYTHON_SIGNALS: dict[str, Callable[[Dataset, Mapping[str, CsrMatrix], int], CsrMatrix]] = {
    "ease": _compute_ease,
    "broad": _compute_broad_ease,
    "together": _compute_cooccurrence,
    "hop": _compute_two_hops,
    "interest": _compute_interest,
}
