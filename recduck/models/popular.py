from recduck.models.base import RankingModel
from recduck.models.spec import Spec


class Popular(RankingModel):
    name = "popular"
    summary = "The most-liked items"
    sql_files = ("popular",)
    is_personalized = False

    def reads_other_users(self, spec: Spec) -> bool:
        return False
