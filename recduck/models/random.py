from recduck.models.base import Option, RankingModel


class Random(RankingModel):
    name = "random"
    summary = "Unseen items in an order fixed by the seed"
    options = {"seed": Option(0, is_integer=True)}
    sql_files = ("random",)
