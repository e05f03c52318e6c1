"""The blend's weights as one feature-by-item matrix for the engine, and the labels that `why` gives its features."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from numpy import ndarray as Array

from recduck.engine.csr import CsrMatrix
from recduck.engine.weights import Weights
from recduck.models.blend.query_vectors import BLOCKS, HISTORY_WEIGHTINGS, QueryVectorBuilder
from recduck.models.item_model import ItemScorer
from recduck.models.spec import Spec
from recduck.rows import Reason
from recduck.store.dataset import Dataset
from recduck.store.history import History


class BlendScorer(ItemScorer):
    bytes_per_pair = 30

    def __init__(self, dataset: Dataset, spec: Spec, weights: Weights) -> None:
        super().__init__(spec, weights)
        matrix, prior = weights.matrix, CsrMatrix.from_dense(weights.item_values["prior"][None])
        blocks = [
            _drop_zeros(matrix, matrix.data),
            *(_drop_zeros(matrix, weights.entry_values[name]) for name in HISTORY_WEIGHTINGS),
            _drop_zeros(CsrMatrix.create_identity(matrix.row_count), weights.item_values["own"]),
            _drop_zeros(matrix, weights.entry_values["against"]),
            _drop_zeros(prior, prior.data),
        ]
        self.feature_weights = CsrMatrix.stack_rows(blocks)
        used_blocks = np.array([len(block.indices) > 0 for block in blocks])
        self._builder = QueryVectorBuilder.load(dataset, matrix.row_count, used_blocks)
        self._signal_labels, self._own_label, *self._prior_labels = dataset.fetch_rows(
            "select list_transform(recduck_signals(), lambda signal: signal.words), * from recduck_blend_labels"
        )[0]

    @property
    def nbytes(self) -> int:
        return self.feature_weights.nbytes

    def build_query_vectors(self, history: History) -> CsrMatrix:
        return self._builder.build(history)

    def label_contributions(
        self, dataset: Dataset, item_index: int, features: list[int], contributions: list[float]
    ) -> list[Reason]:
        """Sum the features of each history item, and name the signal that its weight owes the most to."""
        item_ids, titles, signal_numbers = (
            dataset.catalog.item_ids,
            dataset.catalog.titles,
            self.weights.get_matrix("signal_no"),
        )
        totals: defaultdict[tuple[str, str], float] = defaultdict(float)
        for feature, contribution in zip(features, contributions, strict=True):
            block, source = divmod(feature, self._builder.block_size)
            via, title = item_ids[source], titles[source] or item_ids[source]
            if BLOCKS[block] == "prior":
                via, label = self._prior_labels
            elif BLOCKS[block] == "own":
                label = f"{title}: {self._own_label}"
            else:
                row = signal_numbers.get_row(source)
                label = f"{title}: {self._signal_labels[row.data[row.indices == item_index][0]]}"
            totals[via, label] += contribution
        return [Reason(*key, total) for key, total in totals.items()]


def _drop_zeros(pattern: CsrMatrix, data: Array) -> CsrMatrix:
    return replace(pattern, data=data).filter_entries(data != 0)
