"""Combine the signals into one matrix. With c the coefficients, and f_d the popularity feature at half-life d:

    multiplier(j) = exp(sum over d of c[lift.d] * f_d(j))
    W_h(i, j)     = multiplier(j) * sum over signals s of c[s.h] * T_s(i, j), for each history weighting h
    prior(j)      = multiplier(j) * sum over d of c[prior.d] * f_d(j)
    own(j)        = c[own.times] + c[own.rate] * the reorder rate of j

Two more columns are the sum of the W_h, with a multiplier that ignores trends. `weight` serves baskets and similar
items; its event-based signals are multiplied by the shrinkage factor of j. `against` serves dislikes, and has only each
item's largest weights.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy import ndarray as Array
from scipy import sparse

from recduck.engine.csr import CsrMatrix
from recduck.engine.top_k import TopKProduct, compute_product_at
from recduck.engine.weights import Weights
from recduck.models.blend.query_vectors import BLOCKS, HISTORY_WEIGHTINGS
from recduck.models.blend.signals import Signals, prune_by_popularity
from recduck.store.dataset import Dataset

_PRIOR_ITEM_COUNT = 1000  # only these items keep their prior, because every request reads all priors
_DISLIKE_NEIGHBOR_COUNT = 40
_DECIMALS = 6  # more would double the size of the file

# Where training starts: equal signals, and a slight preference for popular and recent items.
INITIAL_COEFFICIENTS = {"any": 0.2, "prior.0": 0.02, "prior.14": 0.05, "lift.0": -0.1, "lift.14": 0.3}


class _Terms(NamedTuple):
    signal_coefficients: Array  # a row for each signal, and a column for each history weighting
    multipliers: Array  # this and the rest are by item index
    trendless_multipliers: Array
    priors: Array
    reorder_weights: Array


def _compute_terms(dataset: Dataset, signals: Signals, coefficients: Mapping[str, float]) -> _Terms:
    c, popularity = defaultdict(float, coefficients or INITIAL_COEFFICIENTS), signals.popularity_features
    by_signal = [
        [c["any"] or c[f"{name}.{weighting}"] for weighting in HISTORY_WEIGHTINGS] for name in signals.matrices
    ]
    multipliers = np.exp(sum(c[f"lift.{days}"] * feature for days, feature in popularity.items()))
    priors = multipliers * sum(c[f"prior.{days}"] * feature for days, feature in popularity.items())
    priors[np.lexsort((dataset.id_ranks, -priors.round(_DECIMALS)))[_PRIOR_ITEM_COUNT:]] = 0
    return _Terms(
        np.array(by_signal).reshape(-1, len(HISTORY_WEIGHTINGS)),
        multipliers,
        np.exp(sum(c[f"lift.{days}"] for days in popularity) * popularity["0"]),
        priors.round(_DECIMALS),
        (c["own.times"] + c["own.rate"] * signals.reorder_rates).round(_DECIMALS),
    )


def build_uncombined_factors(
    dataset: Dataset, signals: Signals, coefficients: Mapping[str, float], query_vectors: CsrMatrix
) -> tuple[CsrMatrix, CsrMatrix, Array]:
    """Return query vectors, feature weights and column divisors that give nearly the scores of `combine_signals`.

    Each signal keeps its own features, which is far cheaper than combining them for a few thousand users.
    """
    terms, item_count, vectors = (
        _compute_terms(dataset, signals, coefficients),
        dataset.item_count,
        query_vectors.matrix,
    )
    blocks = {name: vectors[:, index * item_count : (index + 1) * item_count] for index, name in enumerate(BLOCKS)}
    columns = [blocks["own"], blocks["prior"]]
    feature_weights = [
        replace(CsrMatrix.create_identity(item_count), data=terms.reorder_weights / terms.multipliers),
        CsrMatrix.from_dense((terms.priors / terms.multipliers)[None]).filter_entries(terms.priors > 0),
    ]
    for row, matrix in zip(terms.signal_coefficients, signals.matrices.values(), strict=True):
        if row.any():
            columns.append(
                sum(c * blocks[weighting] for c, weighting in zip(row, HISTORY_WEIGHTINGS, strict=True) if c)
            )
            feature_weights.append(matrix)
    stacked_vectors = CsrMatrix.from_scipy(sparse.hstack(columns, "csr"))
    return stacked_vectors, CsrMatrix.stack_rows(feature_weights), 1 / terms.multipliers


def combine_signals(dataset: Dataset, signals: Signals, coefficients: Mapping[str, float], k: int) -> Weights:
    terms, identity = _compute_terms(dataset, signals, coefficients), CsrMatrix.create_identity(dataset.item_count)
    used = {name: row for name, row in zip(signals.matrices, terms.signal_coefficients, strict=True) if row.sum()}
    pattern = select_entries(
        dataset,
        [signals.matrices[name] for name in used],
        terms.signal_coefficients.sum(axis=1),
        terms.multipliers + terms.trendless_multipliers,
        k,
    )
    targets, shrinkage_factors = pattern.indices, signals.shrinkage_factors[pattern.indices]
    sums, basket_weights = np.zeros((len(HISTORY_WEIGHTINGS), len(targets))), np.zeros(len(targets))
    largest_terms, signal_numbers = np.full(len(targets), -1, np.float32), np.zeros(len(targets), np.int8)
    for name, row in used.items():
        values = compute_product_at(identity, signals.matrices[name], pattern, dataset.limits.threads)
        for weighting in np.flatnonzero(row):
            sums[weighting] += row[weighting] * values
        basket_weights += row.sum() * (values if name in signals.content_names else values * shrinkage_factors)
        magnitudes = np.abs(values, out=values) * np.float32(row.sum())
        np.putmask(signal_numbers, magnitudes > largest_terms, signals.numbers[name])
        np.maximum(largest_terms, magnitudes, out=largest_terms)
    dislike_weights = sums.sum(axis=0) * pattern.mask_first_entries(_DISLIKE_NEIGHBOR_COUNT)
    basket_weights, dislike_weights = (
        (np.maximum(values, 0) * terms.trendless_multipliers[targets]).round(_DECIMALS)
        for values in (basket_weights, dislike_weights)
    )
    sums *= terms.multipliers[targets]
    entry_values: dict[str, Array] = dict(zip(HISTORY_WEIGHTINGS, sums.round(_DECIMALS, out=sums), strict=True))
    entry_values |= {"against": dislike_weights, "signal_no": signal_numbers}
    item_values = {"prior": terms.priors, "own": terms.reorder_weights}
    return Weights(replace(pattern, data=basket_weights), entry_values, item_values)


def select_entries(
    dataset: Dataset, matrices: list[CsrMatrix], coefficient_sums: Array, multipliers: Array, k: int
) -> CsrMatrix:
    """Return the pattern of the entries to store: half of each row by magnitude, and half also by popularity.

    `matrices` has one matrix for each nonzero value of `coefficient_sums`.
    """
    item_count = dataset.item_count
    stacked = CsrMatrix.stack_rows([CsrMatrix.create_empty(0, item_count), *matrices])
    stacked, stacked_rows = replace(stacked, data=np.abs(stacked.data)), np.arange(len(matrices) * item_count)
    row_coefficients = CsrMatrix.from_coordinates(
        stacked_rows % item_count,
        stacked_rows,
        (item_count, len(stacked_rows)),
        np.repeat(coefficient_sums[coefficient_sums != 0], item_count),
    )

    def find_largest(scale: Array, count: int, excluded: CsrMatrix) -> CsrMatrix:
        product = TopKProduct(row_coefficients, stacked, excluded, np.arange(item_count), column_norms=1 / scale)
        return prune_by_popularity(dataset, partial(dataset.find_top_k, product), count)

    largest = find_largest(multipliers, k - k // 2, CsrMatrix.create_empty(item_count, item_count))
    if k == 1:
        return largest
    popularity_scale = dataset.evaluate_for_sizes("recduck_popularity_scale(size)", dataset.like_counts)
    popular = find_largest(multipliers * popularity_scale, k // 2, largest)
    rows, columns = np.append(largest.row_indices, popular.row_indices), np.append(largest.indices, popular.indices)
    return CsrMatrix.from_coordinates(rows, columns, (item_count, item_count))
