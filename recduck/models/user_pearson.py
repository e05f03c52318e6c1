from recduck.models.base import Option, RatingModel, create_count_option


class UserPearson(RatingModel):
    name = "user-pearson"
    summary = "The most similar raters of the item"
    options = {"k": create_count_option(40), "min_similarity": Option(0, high=1)}
    sql_files = ("baseline", "user_pearson")
