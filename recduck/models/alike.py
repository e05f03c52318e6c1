"""Content similarity to the user's items. See sql/models/alike.sql."""

lazy from numpy import ndarray as Array

from recduck.errors import RecduckError
from recduck.models.base import RankingModel, Scorer
lazy from recduck.engine.csr import CsrMatrix
lazy from recduck.engine.top_k import TopKProduct
lazy from recduck.models.spec import Spec
lazy from recduck.store.dataset import Dataset
lazy from recduck.store.history import History


class Alike(RankingModel):
    name = "alike"
    summary = "Items whose words, tags and genres the user's items share"
    sql_files = ("alike",)
    reads_content = True

    def validate_data(self, dataset: Dataset) -> None:
        if not dataset.fetch_rows("from recduck_terms limit 1"):
            raise RecduckError(
                "alike needs titles, descriptions, tags or genres, and this data has none; add them with"
                " `recduck load --items FILE`"
            )

    def reads_other_users(self, spec: Spec) -> bool:
        return False

    def build_item_neighbor_sql(self, spec_sql: str) -> str:
        return "from recduck_alike_neighbors('recduck_seed_item')"

    def build_neighbor_product(self, dataset: Dataset, spec: Spec, item_indexes: Array) -> TopKProduct:
        vectors, seeds = dataset.term_vectors, CsrMatrix.create_one_hot(item_indexes, dataset.item_count)
        return TopKProduct(vectors.select_rows(item_indexes), vectors.transpose(), seeds, dataset.popularity_ranks)

    def build_scorer(self, dataset: Dataset, spec: Spec) -> Scorer:
        return _TermScorer(dataset)


class _TermScorer(Scorer):
    """The features are terms."""

    entries_per_query = 1000

    def __init__(self, dataset: Dataset) -> None:
        self._terms = dataset.term_matrix
        term_items = CsrMatrix.from_scipy(self._terms.term_items)
        item_indexes = dataset.item_map.get_indexes(self._terms.item_numbers)[term_items.indices]
        self.feature_weights = CsrMatrix(term_items.indptr, item_indexes, dataset.item_count, term_items.data)

    def build_query_vectors(self, history: History) -> CsrMatrix:
        profiles = self._terms.build_term_profiles(*history.list_weighted_feedback(), history.query_count)
        return CsrMatrix.from_scipy(profiles)
