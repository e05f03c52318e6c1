"""The fuzzy paper's two item rules, which compare items by their genres alone. See sql/models/genre_rules.sql."""

lazy import numpy as np

from recduck.models.base import Option, RankingModel, Scorer
lazy from recduck.engine.csr import CsrMatrix
lazy from recduck.models.spec import Spec
lazy from recduck.store.dataset import Dataset
lazy from recduck.store.history import History


class GenreCosine(RankingModel):
    name = "genre-cosine"
    summary = "Items within a cosine distance of a liked item's genres"
    options = {"epsilon": Option(0.1, high=1)}
    sql_files = ("genre_rules",)
    needs_genres = reads_content = True
    metric = "cosine"

    def build_score_sql(self, spec_sql: str) -> str:
        return f"from recduck_genre_contributions('recduck_query_history', {self._build_rule_arguments(spec_sql)})"

    def build_item_neighbor_sql(self, spec_sql: str) -> str:
        return f"from recduck_genre_item_neighbors('recduck_seed_item', '{self.metric}')"

    def build_scorer(self, dataset: Dataset, spec: Spec) -> Scorer:
        return _GenreSetScorer(dataset, self._build_rule_arguments(spec.sql))

    def _build_rule_arguments(self, spec_sql: str) -> str:
        (radius_option,) = self.options
        return f"'{self.metric}', recduck_option({spec_sql}, '{radius_option}')"


class FuzzyItem(GenreCosine):
    name = "fuzzy-item"
    summary = "Items within a Hamming distance of a liked item's genres"
    options = {"radius": Option(0, high=1)}
    metric = "hamming"


class _GenreSetScorer(Scorer):
    """The features are genre sets, each at the index of its first item."""

    def __init__(self, dataset: Dataset, rule_arguments: str) -> None:
        get_indexes, item_count = dataset.item_map.get_indexes, dataset.item_count
        items, genre_sets = map(get_indexes, dataset.fetch_arrays("select item_no, set_no from recduck_genre_sets"))
        self._item_sets = np.arange(item_count, dtype=np.uint32)  # an item without genres is a set without neighbors
        self._item_sets[items] = genre_sets
        rows, columns, values = dataset.fetch_arrays(
            f"from recduck_genre_neighbors('recduck_genres', {rule_arguments})"
        )
        shape = item_count, item_count
        self.feature_weights = CsrMatrix.from_coordinates(get_indexes(rows), get_indexes(columns), shape, values)

    def build_query_vectors(self, history: History) -> CsrMatrix:
        feedback = history.interactions.positive_feedback  # a set can occur twice in a row, so the data is explicit
        return CsrMatrix(
            feedback.indptr, self._item_sets[feedback.indices], len(self._item_sets), feedback.explicit_data
        )
