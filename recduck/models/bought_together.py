"""Items that share orders with the items of the history. See sql/models/bought_together.sql."""

lazy from numpy import ndarray as Array

from recduck.errors import RecduckError
from recduck.models.base import RankingModel, Scorer, create_count_option
lazy from recduck.engine.association import AssociationScores
lazy from recduck.engine.csr import CsrMatrix
lazy from recduck.engine.top_k import TopKProduct
lazy from recduck.models.spec import Spec
lazy from recduck.store.dataset import Dataset
lazy from recduck.store.history import History


class BoughtTogether(RankingModel):
    name = "bought-together"
    summary = "Items that share orders with the user's, more than by chance"
    options = {"min_orders": create_count_option(3)}
    sql_files = ("bought_together",)
    is_general = False

    def validate_data(self, dataset: Dataset) -> None:
        query = """select 1 from recduck_rows where order_id is not null
            union all select 1 from recduck_pending_events where order_id is not null limit 1"""
        if not dataset.fetch_rows(query):
            raise RecduckError(dataset.fetch_value("select recduck_no_orders_message()"))

    def build_item_neighbor_sql(self, spec_sql: str) -> str:
        return f"from recduck_association_neighbors('recduck_seed_item', recduck_option({spec_sql}, 'min_orders'))"

    def build_neighbor_product(self, dataset: Dataset, spec: Spec, item_indexes: Array) -> TopKProduct:
        seeds = CsrMatrix.create_one_hot(item_indexes, dataset.item_count)
        scores = dataset.associations.compute_scores(seeds, int(spec["min_orders"]))
        return TopKProduct(scores, CsrMatrix.create_identity(dataset.item_count), seeds, dataset.popularity_ranks)

    def build_scorer(self, dataset: Dataset, spec: Spec) -> Scorer:
        return _AssociationScorer(dataset, int(spec["min_orders"]))


class _AssociationScorer(Scorer):
    """Each item is its own feature."""

    def __init__(self, dataset: Dataset, min_orders: int) -> None:
        self._associations, self._min_orders = dataset.associations, min_orders
        self.feature_weights = CsrMatrix.create_identity(dataset.item_count)
        self.entries_per_query = 2 * dataset.item_count  # an entry also holds its statistics

    def build_query_vectors(self, history: History) -> AssociationScores:
        return self._associations.compute_scores(history.interactions.likes, self._min_orders)
