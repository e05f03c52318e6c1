"""Build the scorers for a series of specs on one training set, reusing the work that they have in common."""

import numpy as np
from numpy import ndarray as Array

from recduck.engine.csr import CsrMatrix
from recduck.engine.weights import Weights
from recduck.models.base import Scorer
from recduck.models.item_model import ItemModel
from recduck.models.spec import Spec
from recduck.models.user_cf import UserScorer
from recduck.store.dataset import Dataset
from recduck.store.history import History


class ScorerFactory:
    """Keeps each model's latest weights or user neighbors. Request the largest `k` first: the others are prefixes."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._weights: dict[str, tuple[Spec, Weights]] = {}  # by model name
        self._neighbors: dict[str, _NeighborMemo] = {}

    def build_scorer(self, spec: Spec) -> Scorer:
        if isinstance(spec.model, ItemModel):
            return spec.model.build_scorer(self._dataset, spec, self._get_weights(spec.model, spec))
        scorer = spec.ranking_model.build_scorer(self._dataset, spec)
        if isinstance(scorer, UserScorer):
            return _MemoizedUserScorer(scorer, self._neighbors.setdefault(spec.name, _NeighborMemo()))
        return scorer

    def set_weights(self, spec: Spec, weights: Weights) -> None:
        self._weights[spec.name] = spec, weights

    def clear(self) -> None:
        self._weights.clear()

    def _get_weights(self, model: ItemModel, spec: Spec) -> Weights:
        if spec.name in self._weights:
            previous, weights = self._weights[spec.name]
            if previous.has_same_weights(spec):
                return weights
            is_prefix = model.has_sorted_rows and "k" in spec.options and spec["k"] < previous["k"]
            if is_prefix and previous.with_options(k=spec["k"]).has_same_weights(spec):
                return Weights(weights.matrix.keep_first_entries(int(spec["k"])))
            del weights, self._weights[spec.name]  # frees their memory for the new ones
        self.set_weights(spec, model.fit_weights(self._dataset, spec))
        return self._weights[spec.name][1]


class _NeighborMemo:
    """The neighbors of the last batch of users."""

    k = 0
    user_indexes: Array
    neighbors: CsrMatrix


class _MemoizedUserScorer(Scorer):
    def __init__(self, scorer: UserScorer, memo: _NeighborMemo) -> None:
        self._scorer, self._memo = scorer, memo
        self.feature_weights, self.entries_per_query = scorer.feature_weights, scorer.entries_per_query

    def build_query_vectors(self, history: History) -> CsrMatrix:
        memo, k = self._memo, self.entries_per_query
        if memo.k < max(k, 1) or not np.array_equal(memo.user_indexes, history.user_indexes):
            memo.k, memo.user_indexes, memo.neighbors = (
                k,
                history.user_indexes,
                self._scorer.build_query_vectors(history),
            )
        return memo.neighbors.keep_first_entries(k)

    def estimate_operations(self, user_indexes: Array) -> Array:
        return self._scorer.estimate_operations(user_indexes)
