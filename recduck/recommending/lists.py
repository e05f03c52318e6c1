"""One function for each kind of single request: resolve the model, select the backend, and wrap its rows."""

from recduck.errors import UsageError
from recduck.messages import format_message
from recduck.models.spec import UNFITTED_MODEL, is_auto
from recduck.recommending.backend import select_backend
from recduck.recommending.filters import Filters
from recduck.recommending.model_resolution import resolve_association_spec, resolve_neighbor_specs, resolve_spec
from recduck.recommending.query import Query, resolve_query
from recduck.results import Result
from recduck.rows import Companion, FoundItem, Prospect, Recommendation, SimilarItem, SimilarUser
from recduck.store.snapshot import Snapshot


def recommend_items(
    snapshot: Snapshot, query: Query, n: int | None, model: str, filters: Filters
) -> Result[Recommendation]:
    """With `n=None`, return every candidate."""
    spec = resolve_spec(snapshot, model, query, filters)
    rows = select_backend(snapshot, "list", spec, n, query, filters).recommend(spec, query, n, filters)
    result = Result.from_rows(Recommendation, rows, query.notes)
    return result or _add_note(result, "No item is left to recommend.")


def find_bought_together(
    snapshot: Snapshot, items: tuple[str, ...], n: int, min_orders: int, filters: Filters
) -> Result[Companion]:
    if not items:
        raise UsageError("give an item, or the items of a cart")
    spec, cart = resolve_association_spec(snapshot, min_orders), resolve_query(snapshot, None, items)
    rows = select_backend(snapshot, "list", spec, n, cart, filters).find_bought_together(spec, cart, n, filters)
    if result := Result.from_rows(Companion, rows, cart.notes):
        return result
    hint = f"{'lower --min-orders, or ' * (min_orders > 1)}use `recduck similar-items ITEM`"
    return _add_note(result, f"No item shares {min_orders} or more orders with it, above chance; {hint}.")


def find_similar_items(snapshot: Snapshot, item_no: int, n: int, model: str, filters: Filters) -> Result[SimilarItem]:
    specs = resolve_neighbor_specs(snapshot, model, filters.new_items)
    rows = select_backend(snapshot, "similar_items", specs[0], n).find_similar_items(specs, item_no, n, filters)
    result = Result.from_rows(SimilarItem, rows)
    return result or _add_note(result, "No item is similar to this one.")


def find_similar_users(snapshot: Snapshot, query: Query, n: int, model: str) -> Result[SimilarUser]:
    spec = resolve_spec(snapshot, UNFITTED_MODEL if is_auto(model) else model)
    if spec.ranking_model.build_user_neighbor_sql("") is None:
        raise UsageError(f"{spec.name} does not compare users; use user-iif or user-cf")
    rows = select_backend(snapshot, "similar_users", spec, n).find_similar_users(spec, query, n)
    return Result.from_rows(SimilarUser, rows)


def find_audience(snapshot: Snapshot, item_no: int, n: int, model: str, include_seen: bool) -> Result[Prospect]:
    spec = resolve_spec(snapshot, model)
    if not spec.ranking_model.is_personalized:
        raise UsageError(f"{spec.name} gives everyone the same score; choose another --model")
    rows = select_backend(snapshot, "audience", spec).find_audience(spec, item_no, n, include_seen)
    result, users = Result.from_rows(Prospect, rows), "no one" if include_seen else "no one who has not seen it"
    return result or _add_note(result, f"The item is blocked, or {spec} scores it for {users}.")


def search_items(snapshot: Snapshot, text: str, n: int) -> Result[FoundItem]:
    if not (words := str(text).split()):
        raise UsageError("give some text to search for")
    snapshot.require_data()
    result = Result.from_rows(FoundItem, select_backend(snapshot, "search", None, n).search_items(words, n))
    return result or _add_note(result, f"No item matches '{text}'.")


def _add_note[Row: tuple[object, ...]](result: Result[Row], note: str) -> Result[Row]:
    result.notes.append(format_message(note))
    return result
