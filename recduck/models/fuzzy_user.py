from recduck.models.base import Option, RatingModel


class FuzzyUser(RatingModel):
    name = "fuzzy-user"
    summary = "Raters within a Hamming distance"
    options = {"epsilon": Option(0.1, high=1), "over": Option("catalogue", choices=("catalogue", "co-rated"))}
    sql_files = ("baseline", "fuzzy_user")
