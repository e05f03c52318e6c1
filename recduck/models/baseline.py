from recduck.models.base import RatingModel


class Baseline(RatingModel):
    """It has no query of its own: every rating model falls back on sql/models/baseline.sql."""

    name = "baseline"
    summary = "The global mean plus item and user biases"
    sql_files = ("baseline",)
    neighbor_column = None
