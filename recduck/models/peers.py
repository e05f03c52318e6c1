"""What users with the same traits like. See sql/models/peers.sql."""

lazy import numpy as np

from recduck.errors import RecduckError
from recduck.models.base import RankingModel, Scorer
lazy from recduck.engine.csr import CsrMatrix
lazy from recduck.models.spec import Spec
lazy from recduck.store.dataset import Dataset
lazy from recduck.store.history import History

_TRAIT_FEATURES = """
    recduck_groups as materialized (
        select *, row_number() over (order by trait) as feature from recduck_trait_sizes('recduck_trait_members')
    )"""


class Peers(RankingModel):
    name = "peers"
    summary = "What users with the same traits like"
    sql_files = ("peers",)
    is_general = False

    def validate_data(self, dataset: Dataset) -> None:
        if not dataset.has_traits:
            raise RecduckError("this data has no traits; load it with --trait-col COLUMN or --traits FILE")

    def build_scorer(self, dataset: Dataset, spec: Spec) -> Scorer:
        return _TraitScorer(dataset)


class _TraitScorer(Scorer):
    """Feature 0 is all users, and the others are traits. An unknown trait gives its whole weight to feature 0."""

    entries_per_query = 2

    def __init__(self, dataset: Dataset) -> None:
        rows = dataset.fetch_rows(f"with {_TRAIT_FEATURES} select trait, feature, smoothing from recduck_groups")
        self._traits = {trait: (feature, smoothing) for trait, feature, smoothing in rows}
        like_shares = f"""with {_TRAIT_FEATURES} select 0, item_no, share from recduck_global_like_shares
            union all select feature, item_no, share
            from recduck_trait_likes('recduck_groups') join recduck_groups using (trait)"""
        self.feature_weights = dataset.fetch_item_matrix(like_shares, len(self._traits) + 1)

    def build_query_vectors(self, history: History) -> CsrMatrix:
        entries = [(0, trait, 1 / len(history.traits)) for trait in history.traits]
        if not entries:
            query = """select query_index, trait, trait_weight
                from recduck_query_traits('recduck_queries') join recduck_queries using (user_no)"""
            entries = list(zip(*(column.tolist() for column in history.fetch_arrays(query)), strict=True))
        rows, features, values = [], [], []
        for query_index, trait, weight in entries:
            feature, smoothing = self._traits.get(trait, (0, 0))
            rows += [query_index, query_index]
            features += [feature, 0]
            values += [weight, weight * smoothing]
        shape = history.query_count, len(self._traits) + 1
        return CsrMatrix.from_coordinates(np.array(rows), np.array(features), shape, np.array(values))
