"""A three-step random walk over likes. See sql/models/rp3beta.sql."""

lazy import numpy as np

from recduck.models.base import Option, create_count_option
from recduck.models.item_model import HALF_LIFE, ItemModel
lazy from recduck.engine.csr import CsrMatrix
lazy from recduck.engine.top_k import TopKProduct
lazy from recduck.engine.weights import Weights
lazy from recduck.models.spec import Spec
lazy from recduck.store.dataset import Dataset


class RP3Beta(ItemModel):
    name = "rp3beta"
    summary = "A three-step walk over likes"
    options = {
        "beta": Option(0.5, high=10),
        "alpha": Option(1, high=10),
        "k": create_count_option(150),
        "half_life": HALF_LIFE,
    }
    sql_files = ("rp3beta",)

    def fit_weights(self, dataset: Dataset, spec: Spec) -> Weights:
        item_count, id_ranks = dataset.item_count, dataset.id_ranks
        step_probability = f"recduck_rp3beta_step({spec.sql}, size)"
        row_norms = 1 / dataset.evaluate_for_sizes(step_probability, dataset.like_counts)
        column_norms = dataset.evaluate_for_sizes(f"recduck_rp3beta_norm({spec.sql}, size)", dataset.like_counts)

        def build_product(partition: Dataset) -> TopKProduct:
            likes, item_likers = partition.interactions.likes, partition.interactions.item_likers
            user_weights = partition.evaluate_for_sizes(step_probability, likes.row_lengths)
            diagonal = CsrMatrix.create_identity(item_count)
            return TopKProduct(item_likers, likes, diagonal, id_ranks, user_weights, row_norms, column_norms)

        products = dataset.partitions.map(build_product)
        neighbors = products.find_top_k(np.arange(item_count), int(spec["k"]), "Finding similar items")
        return Weights(CsrMatrix.from_top_k(neighbors, item_count))
