"""User-based nearest neighbors. See sql/models/user_cf.sql."""

lazy import numpy as np
lazy from numpy import ndarray as Array

from recduck.models.base import RankingModel, Scorer, create_count_option
lazy from recduck.engine.csr import CsrMatrix
lazy from recduck.engine.top_k import TopKProduct
lazy from recduck.models.spec import Spec
lazy from recduck.store.dataset import Dataset
lazy from recduck.store.history import History


class UserCF(RankingModel):
    name = "user-cf"
    summary = "What the nearest users like"
    options = {"k": create_count_option(80)}
    sql_files = ("user_cf",)
    item_weights_view = "recduck_uniform_item_weights"

    def build_score_sql(self, spec_sql: str) -> str:
        return f"from recduck_user_cf_contributions('recduck_query_history', '{self.item_weights_view}', {spec_sql})"

    def build_user_neighbor_sql(self, spec_sql: str) -> str:
        return f"from recduck_user_neighbors('recduck_query_history', '{self.item_weights_view}')"

    def build_scorer(self, dataset: Dataset, spec: Spec) -> UserScorer:
        return UserScorer(dataset, self.item_weights_view, int(spec["k"]))


class UserIIF(UserCF):
    name = "user-iif"
    summary = "user-cf, where sharing a rare item counts for more"
    item_weights_view = "recduck_iif_item_weights"


class UserScorer(Scorer):
    """The features are users, and a query vector holds the similarities of the k nearest ones."""

    def __init__(self, dataset: Dataset, item_weights_view: str, k: int) -> None:
        interactions = dataset.interactions
        self._seen, self._item_users = interactions.seen, interactions.item_users
        self.feature_weights, self.entries_per_query = interactions.positive_feedback, min(k, dataset.user_map.size)
        self._item_weights = dataset.fetch_item_values(f"select item_no, weight from {item_weights_view}")
        self._norms_by_size = dataset.evaluate_for_sizes("recduck_norm(size)", np.arange(dataset.item_count + 1))
        self._user_norms = self._norms_by_size[self._seen.row_lengths]
        id_ranks = dataset.fetch_user_values("select user_no, row_number() over (order by user_id) from recduck_users")
        self._id_ranks = id_ranks.astype(np.uint32)

    @property
    def nbytes(self) -> int:
        return self._user_norms.nbytes + self._id_ranks.nbytes  # the matrices belong to the interactions

    def build_query_vectors(self, history: History) -> CsrMatrix:
        return self.find_neighbors(history, self.entries_per_query)

    def estimate_operations(self, user_indexes: Array) -> Array:
        return self._seen.count_operations(self._item_users, user_indexes)

    def find_neighbors(self, history: History, k: int) -> CsrMatrix:
        """Return the `k` nearest other users of each query, the nearest first."""
        seen, user_indexes, user_count = history.interactions.seen, history.user_indexes, len(self._id_ranks)
        known = np.flatnonzero(user_indexes >= 0)
        own_users = CsrMatrix.from_coordinates(known, user_indexes[known], (history.query_count, user_count))
        query_norms = self._norms_by_size[seen.row_lengths]
        product = TopKProduct(
            seen, self._item_users, own_users, self._id_ranks, self._item_weights, query_norms, self._user_norms
        )
        neighbors = history.dataset.find_top_k(product, np.arange(history.query_count), k, "Finding similar users")
        return CsrMatrix.from_top_k(neighbors, user_count)
