"""Decide which model a request means. For `auto`, that depends on the kind of request."""

from recduck.errors import UsageError
from recduck.models.spec import (
    ANONYMOUS_ORDER_MODEL,
    COLD_START_MODEL,
    NEW_ITEM_MODEL,
    TRAIT_MODEL,
    Spec,
    choose_basket_model,
    choose_reorder_model,
    is_auto,
    parse_spec,
)
from recduck.recommending.filters import NO_FILTERS, Filters
from recduck.recommending.query import Query
from recduck.store.cache import Source, cached
from recduck.store.snapshot import Snapshot

_ANONYMOUS = Query()


def resolve_spec(snapshot: Snapshot, model: str, query: Query = _ANONYMOUS, filters: Filters = NO_FILTERS) -> Spec:
    is_basket = bool(query.liked_items) and not query.is_known_user
    has_only_traits = query.has_only_traits and not (query.liked_items or query.disliked_items)
    return _resolve_spec(
        snapshot, model, is_basket, has_only_traits, bool(query.traits), filters.new_items, filters.again
    )


@cached(Source.ALL_DATA)
def _resolve_spec(
    snapshot: Snapshot,
    model: str,
    is_basket: bool,
    has_only_traits: bool,
    has_request_traits: bool,
    new_items: bool,
    again: bool,
) -> Spec:
    settings, auto = snapshot.settings, "auto"
    if has_request_traits:
        if new_items or not (is_auto(model) or parse_spec(model).name == COLD_START_MODEL):
            raise UsageError(f"--trait is answered by the model {COLD_START_MODEL}; omit --model and --new-items")
        auto = COLD_START_MODEL
    elif again:
        auto = choose_reorder_model(settings.model)
    elif has_only_traits and not settings.remote_items and snapshot.has_genres:
        auto = TRAIT_MODEL
    elif new_items:
        auto = NEW_ITEM_MODEL
    elif is_basket and not settings.remote_items:
        auto = ANONYMOUS_ORDER_MODEL if settings.has_only_anonymous_orders else choose_basket_model(settings.model)
    spec = parse_spec(auto if is_auto(model) else model, fitted=settings.model).validate_data(snapshot)
    if new_items and not spec.ranking_model.reads_content:
        raise UsageError(
            f"{spec.name} cannot score items with no ratings; use --new-items with a content model: {NEW_ITEM_MODEL}"
        )
    return spec


@cached(Source.ALL_DATA)
def resolve_neighbor_specs(snapshot: Snapshot, model: str, new_items: bool) -> tuple[Spec, ...]:
    """Return the models to try in turn for an item's neighbors. For `auto`, as in `recduck_auto_neighbors`."""
    spec = resolve_spec(snapshot, model, filters=Filters(new_items=new_items and not is_auto(model)))
    if not is_auto(model):
        if not spec.ranking_model.has_weights and spec.ranking_model.build_item_neighbor_sql(spec.sql) is None:
            raise UsageError(f"{spec.name} does not compare items; use item-cf, item-iuf, ease, rp3beta or alike")
        return (spec,)
    if new_items:
        return (parse_spec(NEW_ITEM_MODEL),)
    if snapshot.settings.has_only_anonymous_orders:
        return parse_spec(ANONYMOUS_ORDER_MODEL), parse_spec(NEW_ITEM_MODEL)
    return *[spec] * spec.is_stored, parse_spec("item-cf:shrink=10"), parse_spec(NEW_ITEM_MODEL)


def resolve_association_spec(snapshot: Snapshot, min_orders: int) -> Spec:
    if isinstance(min_orders, bool) or not hasattr(min_orders, "__index__") or not 1 <= min_orders < 10**9:
        raise UsageError(f"--min-orders must be a whole number from 1, not {min_orders!r}")
    return resolve_spec(snapshot, f"bought-together:min_orders={min_orders}")
