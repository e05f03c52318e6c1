"""The parameters of each route. Each field is a keyword of the live handle's method, and none is SQL."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

MAX_ROWS = 1000
MAX_VALUES = 100  # of a repeated parameter

Text = Annotated[str, Field(min_length=1, max_length=500)]
Length = Annotated[int, Field(ge=1, le=MAX_ROWS, description="How many rows.")]
Item = Annotated[Text, Field(description="An item's id or title.")]


def _create_list_field(description: str) -> Any:
    return Field((), max_length=MAX_VALUES, description=f"{description} Repeatable.")


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    def get_options(self) -> dict[str, Any]:
        """Return the fields that the request set."""
        return {name: getattr(self, name) for name in self.model_fields_set}


class _ListFilters(Parameters):
    genre: list[Text] = _create_list_field("Only this genre.")
    exclude: list[Text] = _create_list_field("Leave this item out.")
    max_per: list[Text] = _create_list_field("COLUMN=N: at most N items with one value.")
    variety: float = Field(0, ge=0, le=1, description="How much an item loses for being like those above it.")


class _ItemFilters(_ListFilters):
    new_items: bool = Field(False, description="Only items with no ratings.")


class _UserList(_ItemFilters):
    user: Text | None = Field(None, description="A user's id.")
    likes: list[Text] = _create_list_field("An item in the basket, or on view.")
    dislikes: list[Text] = _create_list_field("An item turned down in this visit.")
    new_user: bool = Field(False, description="Treat an unknown user as a newcomer.")
    trait: list[Text] = _create_list_field("NAME=VALUE, of a newcomer.")
    again: bool = Field(False, description="Only what the user has bought.")
    include_seen: bool = Field(False, description="Allow items that the user has seen.")
    fill: bool = Field(True, description="Lengthen a short list with popular or trending items.")


class Recommend(_UserList):
    n: Length = 10


class Why(_UserList):
    item: Item


class SimilarItems(_ItemFilters):
    item: Item
    n: Length = 10


class BoughtTogether(_ListFilters):
    item: list[Text] = Field(min_length=1, max_length=MAX_VALUES, description="An item. Repeat it for a cart.")
    n: Length = 10


class Search(Parameters):
    text: Text = Field(description="Words of a title.")
    n: Length = 20


class Body(Parameters):
    model_config = ConfigDict(strict=True)
    user: Text | int


class Rate(Body):
    item: Text | int
    rating: float | None = Field(None, description="Leave it out for a purchase or a visit.")
    amount: float | None = Field(None, description="A quantity; negative for a return.")
    event: Text | None = Field(None, description="Such as view, purchase or dislike.")
    new_item: bool = Field(False, description="Allow an item that is not known.")


class Forget(Body):
    item: Text | int | None = Field(None, description="Only this item. Leave it out to forget the whole user.")
