"""An item model is a matrix of item-item weights, which `fit` stores. See sql/models/weights.sql."""

import re
from typing import ClassVar

from recduck.models.base import Option, RankingModel, Scorer
from recduck.rows import Reason
lazy from recduck.engine.csr import CsrMatrix
lazy from recduck.engine.weights import Weights
lazy from recduck.models.spec import Spec
lazy from recduck.store.dataset import Dataset
lazy from recduck.store.history import History

HALF_LIFE = Option(0, is_serving=True, needs_times=True)


class ItemModel(RankingModel):
    has_weights = True
    has_sorted_rows: ClassVar[bool] = True  # each row is sorted by weight, so a smaller k is a prefix of a larger one

    def fit_weights(self, dataset: Dataset, spec: Spec) -> Weights:
        raise NotImplementedError

    def reads_other_users(self, spec: Spec) -> bool:
        return not spec.is_stored

    def build_score_sql(self, spec_sql: str) -> str | None:
        return None

    def build_fitted_score_sql(self, spec_sql: str) -> str:
        """Like `build_score_sql`, from the stored weights."""
        has_no_decay = re.search(r"half_life=0\b(?!\.)", spec_sql)
        vectors = "recduck_undecayed_query_vectors" if has_no_decay else "recduck_query_vectors"
        return (
            f"with recduck_query_vector as (from {vectors}('recduck_query_history', {spec_sql}))"
            " from recduck_weight_contributions('recduck_query_vector', 'recduck_weights')"
        )

    def build_scorer(self, dataset: Dataset, spec: Spec, weights: Weights | None = None) -> ItemScorer:
        """Without `weights`, they are fitted first."""
        return ItemScorer(spec, weights or self.fit_weights(dataset, spec))


class ItemScorer(Scorer):
    """The features are the items of the history."""

    def __init__(self, spec: Spec, weights: Weights) -> None:
        self.spec, self.weights, self.feature_weights = spec, weights, weights.matrix

    @property
    def nbytes(self) -> int:
        return 0  # it shares the arrays of `weights`

    def build_query_vectors(self, history: History) -> CsrMatrix:
        if not self.spec.options.get("half_life"):
            return history.interactions.positive_feedback
        vectors = f"recduck_query_vectors('recduck_query_history', {self.spec.sql})"
        return history.fetch_item_matrix(vectors, "feedback_weight")

    def label_contributions(
        self, dataset: Dataset, item_index: int, features: list[int], contributions: list[float]
    ) -> list[Reason]:
        """Return the rows of `why` for the `contributions` of `features` to the score of one item."""
        item_ids, titles = dataset.catalog.item_ids, dataset.catalog.titles
        return [
            Reason(item_ids[feature], titles[feature] or item_ids[feature], contribution)
            for feature, contribution in zip(features, contributions, strict=True)
        ]
