"""The commands that query a model: rankings, explanations, similarities, rating predictions and profiles."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

import typer

from recduck.commands import render
from recduck.commands.options import CommonOptions, Into, Item, ListLength, User
from recduck.errors import UsageError
from recduck.export import find_quoted_paths
from recduck.models.base import MODELS
from recduck.models.spec import RATING_MODEL

AllItems = Annotated[bool, typer.Option("--all", help="Generate a list for every item.")]
RankingModel = Annotated[
    str, typer.Option(metavar="SPEC", help=f"NAME or NAME:key=value,... One of auto, {', '.join(MODELS['rank'])}.")
]


def _declare_filter(help_text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help_text, metavar=metavar, rich_help_panel="Filters")


def _declare_rerank_option(help_text: str, metavar: str) -> Any:
    return typer.Option(help=help_text, metavar=metavar, rich_help_panel="Reranking")


@dataclass(frozen=True)
class BaseFilters:
    genre: Annotated[
        list[str] | None, _declare_filter("Only items of this genre. Repeat to allow several.", metavar="NAME")
    ] = None
    exclude: Annotated[list[str] | None, _declare_filter("Exclude this item. Repeatable.", metavar="ITEM")] = None
    where: Annotated[str | None, _declare_filter("SQL predicate on the item's columns.", metavar="SQL")] = None
    max_per: Annotated[
        list[str] | None,
        _declare_rerank_option("At most N items per value of COLUMN, or per genre. Repeatable.", "COLUMN=N"),
    ] = None
    variety: Annotated[float, _declare_rerank_option("Penalty for similarity to higher-ranked items.", "0..1")] = 0
    boost: Annotated[str | None, _declare_rerank_option("Score multiplier: SQL on the item's columns.", "SQL")] = None

    @property
    def input_paths(self) -> list[str]:
        """The paths that `--where` and `--boost` may read."""
        return find_quoted_paths(self.where) + find_quoted_paths(self.boost)


@dataclass(frozen=True)
class SimilarItemFilters(BaseFilters):
    new_items: Annotated[bool, _declare_filter("Only items with no ratings, ranked by content.", "--new-items")] = False


@dataclass(frozen=True)
class RecommendFilters(SimilarItemFilters):
    again: Annotated[bool, _declare_filter("Only past purchases, ranked by reorder likelihood.", "--again")] = False
    include_seen: Annotated[bool, _declare_filter("Include items that the user has seen.", "--include-seen")] = False
    fill: Annotated[bool, _declare_filter("Pad a short list with popular or trending items.", "--fill/--no-fill")] = (
        True
    )


@dataclass(frozen=True)
class QueryOptions:
    likes: Annotated[list[str] | None, typer.Option(metavar="ITEM", help="Liked in this request. Repeatable.")] = None
    dislikes: Annotated[
        list[str] | None, typer.Option(metavar="ITEM", help="Disliked in this request. Repeatable.")
    ] = None
    new_user: Annotated[bool, typer.Option("--new-user", help="Give an unknown user a cold-start list.")] = False
    trait: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="New user's trait. Repeatable.")] = None


def recommend(
    query: QueryOptions,
    filters: RecommendFilters,
    common: CommonOptions,
    user: Annotated[str | None, typer.Argument(help="User id.")] = None,
    n: ListLength = 10,
    model: RankingModel = "auto",
    all_users: Annotated[bool, typer.Option("--all", help="Generate a list for every user.")] = False,
    users: Annotated[
        str | None, typer.Option(metavar="FILE", help="Generate a list for each user in this file.")
    ] = None,
    into: Into = None,
) -> None:
    """Rank items for a user, a basket, a new user or all users.

    Example: recduck recommend 1 -n 5 --genre Comedy --data data/sample
    """
    if sum([any([user is not None, query.likes, query.dislikes, query.trait]), all_users, users is not None]) > 1:
        raise UsageError("pass only one of --all, --users, or a single query (USER, --likes, --dislikes, --trait)")
    if all_users or users is not None:
        common.run_streaming_query(
            lambda db, file: db.recommend_all(
                n, users=users, new_user=query.new_user, model=model, output=file, into=into, **asdict(filters)
            ),
            into,
            needs_engine=True,
        )
    elif into is not None:
        raise UsageError(f"--into {into} requires --all or --users; add one of them, or use --output FILE")
    else:
        common.run_query(
            lambda db: db.recommend(user, n, model=model, **asdict(query), **asdict(filters)),
            with_genres=True,
            inputs=filters.input_paths,
        )


def why(
    query: QueryOptions,
    filters: RecommendFilters,
    common: CommonOptions,
    user_and_item: Annotated[list[str], typer.Argument(metavar="[USER] ITEM", help="User id, then item id or title.")],
    model: RankingModel = "auto",
) -> None:
    """Explain an item's score and its rank or exclusion.

    Example: recduck why 1 42 --data data/sample
    """
    if len(user_and_item) > 2 or (len(user_and_item) == 1 and not (query.likes or query.dislikes or query.new_user)):
        raise UsageError(
            f"expected USER ITEM, or ITEM with --likes, --dislikes or --new-user, but got {user_and_item};"
            " quote a title that contains spaces"
        )
    user = user_and_item[0] if len(user_and_item) == 2 else None
    common.run_query(
        lambda db: db.why(user, user_and_item[-1], model=model, **asdict(query), **asdict(filters)),
        render.print_contributions,
        inputs=filters.input_paths,
    )


def _validate_batch_mode(all_items: bool, has_item: bool, into: str | None) -> bool:
    """Return `all_items`. Raise `UsageError` unless exactly one of an item and `--all` was given."""
    if all_items == has_item:
        raise UsageError(f"pass either an item or --all; got {'both' if has_item else 'neither'}")
    if into is not None and not all_items:
        raise UsageError(f"--into {into} requires --all; replace the item with --all, or use --output FILE")
    return all_items


def similar_items(
    filters: SimilarItemFilters,
    common: CommonOptions,
    item: Annotated[str | None, typer.Argument(help="Item id or title.")] = None,
    n: ListLength = 10,
    model: RankingModel = "auto",
    all_items: AllItems = False,
    into: Into = None,
) -> None:
    """List the most similar items to one item, or to each.

    Example: recduck similar-items 42 --data data/sample
    """
    options = {"model": model, **asdict(filters)}
    if _validate_batch_mode(all_items, item is not None, into):
        common.run_streaming_query(
            lambda db, file: db.similar_items_all(n, output=file, into=into, **options), into, needs_engine=True
        )
    else:
        common.run_query(
            lambda db: db.similar_items(item or "", n, **options), with_genres=True, inputs=filters.input_paths
        )


def bought_together(
    filters: BaseFilters,
    common: CommonOptions,
    cart: Annotated[
        list[str] | None, typer.Argument(metavar="[ITEM]...", help="One or more item ids or titles.")
    ] = None,
    n: ListLength = 10,
    min_orders: Annotated[int, typer.Option(metavar="N", help="Minimum number of shared orders.")] = 3,
    all_items: AllItems = False,
    into: Into = None,
) -> None:
    """List items often ordered with an item or a cart.

    Example: recduck bought-together "Cast Iron Teapot" --data data/shop
    """
    options = {"min_orders": min_orders, **asdict(filters)}
    if _validate_batch_mode(all_items, bool(cart), into):
        common.run_streaming_query(
            lambda db, file: db.bought_together_all(n, output=file, into=into, **options), into, needs_engine=True
        )
    else:
        common.run_query(
            lambda db: db.bought_together(cart, n, **options), with_genres=True, inputs=filters.input_paths
        )


def audience(
    common: CommonOptions,
    item: Item,
    n: ListLength = 10,
    model: RankingModel = "auto",
    include_seen: Annotated[bool, typer.Option("--include-seen", help="Include users who have seen the item.")] = False,
) -> None:
    """List the users for whom an item scores highest.

    Example: recduck audience 42 --data data/sample
    """
    common.run_query(lambda db: db.audience(item, n, model=model, include_seen=include_seen))


def similar_users(
    common: CommonOptions,
    user: User,
    n: ListLength = 10,
    model: Annotated[str, typer.Option(metavar="SPEC", help="user-iif or user-cf.")] = "user-iif",
) -> None:
    """List the most similar users to one user.

    Example: recduck similar-users 1 --data data/sample
    """
    common.run_query(lambda db: db.similar_users(user, n, model=model))


def predict(
    common: CommonOptions,
    user: Annotated[str | None, typer.Argument(help="User id.")] = None,
    item: Annotated[str | None, typer.Argument(help="Item id or title.")] = None,
    pairs: Annotated[str | None, typer.Option(metavar="FILE", help="Predict each user-item pair in this file.")] = None,
    model: Annotated[str, typer.Option(metavar="SPEC", help=f"One of {', '.join(MODELS['predict'])}.")] = RATING_MODEL,
    into: Into = None,
) -> None:
    """Predict the rating that a user would give an item.

    Example: recduck predict 1 42 --data data/sample
    """
    if pairs is not None and user is None:
        common.run_streaming_query(lambda db, file: db.predict_pairs(pairs, model=model, output=file, into=into), into)
    elif user is not None and item is not None and pairs is None and into is None:
        common.run_query(lambda db: db.predict(user, item, model=model))
    elif into is not None and pairs is None:
        raise UsageError(f"--into {into} requires --pairs; pass --pairs FILE, or use --output FILE")
    else:
        raise UsageError("pass either USER and ITEM, or --pairs FILE")


def profile(
    common: CommonOptions,
    user: User,
    model: Annotated[str, typer.Option(metavar="SPEC", help="fuzzy or fuzzy-paper.")] = "fuzzy",
) -> None:
    """Show a user's preference for each genre.

    Example: recduck profile 1 --data data/sample
    """
    common.run_query(lambda db: db.profile(user, model=model), render.print_profile)
