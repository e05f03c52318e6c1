from recduck.models.base import Option, RatingModel, create_count_option


class ItemKNN(RatingModel):
    name = "item-knn"
    summary = "baseline, corrected by the user's most similar items"
    options = {"k": create_count_option(40), "damping": Option(0.2, high=10)}
    sql_files = ("item_knn",)
    neighbor_column = "item_id"
