"""Item-based nearest neighbors. See sql/models/item_cf.sql."""

lazy import numpy as np
lazy from numpy import ndarray as Array

from recduck.models.base import Option, create_count_option
from recduck.models.item_model import HALF_LIFE, ItemModel
lazy from recduck.engine.csr import CsrMatrix
lazy from recduck.engine.top_k import TopKProduct
lazy from recduck.engine.weights import Weights
lazy from recduck.models.spec import Spec
lazy from recduck.store.dataset import Dataset


class ItemCF(ItemModel):
    name = "item-cf"
    summary = "Items nearest to the user's likes"
    options = {
        "k": create_count_option(10),
        "shrink": Option(0),
        "min_likes": Option(0, is_integer=True, is_serving=True),
        "half_life": HALF_LIFE,
    }
    sql_files = ("item_cf",)
    user_weights_view = "recduck_uniform_user_weights"

    def build_score_sql(self, spec_sql: str) -> str:
        return f"from recduck_item_cf_contributions('recduck_query_history', '{self.user_weights_view}', {spec_sql})"

    def build_item_neighbor_sql(self, spec_sql: str) -> str:
        neighbors = f"recduck_item_neighbors('recduck_seed_item', '{self.user_weights_view}', {spec_sql})"
        return f"select other_id as item_id, weight, false as ties_by_likes from {neighbors}"

    def build_neighbor_product(self, dataset: Dataset, spec: Spec, item_indexes: Array) -> TopKProduct:
        return self._build_cosine_product(dataset, spec, item_indexes, _compute_item_norms(dataset))

    def fit_weights(self, dataset: Dataset, spec: Spec) -> Weights:
        items, norms = np.arange(dataset.item_count), _compute_item_norms(dataset)
        products = dataset.partitions.map(lambda partition: self._build_cosine_product(partition, spec, items, norms))
        neighbors = products.find_top_k(items, int(spec["k"]), "Finding similar items")
        return Weights(CsrMatrix.from_top_k(neighbors, len(items)))

    def _build_cosine_product(self, dataset: Dataset, spec: Spec, item_indexes: Array, norms: Array) -> TopKProduct:
        """`item_indexes` must be sorted."""
        seen, item_users = dataset.interactions.seen, dataset.interactions.item_users
        return TopKProduct(
            item_users if len(item_indexes) == dataset.item_count else item_users.select_rows(item_indexes),
            seen,
            CsrMatrix.create_one_hot(item_indexes, dataset.item_count),
            dataset.id_ranks,
            dataset.fetch_user_values(f"select user_no, weight from {self.user_weights_view}"),
            norms[item_indexes],
            norms,
            spec["shrink"],
        )


def _compute_item_norms(dataset: Dataset) -> Array:
    user_counts = dataset.partitions.map(lambda partition: partition.interactions.item_users.row_lengths).sum()
    return dataset.evaluate_for_sizes("recduck_norm(size)", user_counts)


class ItemIUF(ItemCF):
    name = "item-iuf"
    summary = "item-cf, where a busy user counts for less"
    user_weights_view = "recduck_iuf_user_weights"
