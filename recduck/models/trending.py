from recduck.models.base import MIN_POSITIVE, Option, RankingModel
from recduck.models.spec import Spec


class Trending(RankingModel):
    name = "trending"
    summary = "The most-liked items of late"
    options = {"half_life": Option(7, low=MIN_POSITIVE, is_serving=True, needs_times=True)}
    sql_files = ("trending",)
    is_personalized = False

    def reads_other_users(self, spec: Spec) -> bool:
        """Only the trend at the default half-life is stored with the item counts."""
        return spec["half_life"] != self.options["half_life"].default
