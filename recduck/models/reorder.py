"""A user's own items, ranked by how often and how recently they were bought. See sql/models/reorder.sql."""

from recduck.models.base import RankingModel, Scorer
lazy from recduck.models.spec import Spec
lazy from recduck.store.dataset import Dataset


class Reorder(RankingModel):
    name = "reorder"
    summary = "What the user has bought, by how often and how lately"
    sql_files = ("reorder",)
    is_general = False

    def build_scorer(self, dataset: Dataset, spec: Spec) -> Scorer:
        scorer = super().build_scorer(dataset, spec)
        scorer.entries_per_query = 0  # it scores only the items of the history
        return scorer
