"""Who a list is for: resolve the ids of a request to a `Query`, and give the models its `History`."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import NamedTuple

lazy import numpy as np
lazy from numpy import ndarray as Array

from recduck.errors import UnknownUserError, UsageError
from recduck.runtime.quoting import quote_literal, quote_text_list
from recduck.store.cache import Source, cached
from recduck.store.history import History
from recduck.store.ids import Id, match_items, parse_id, require_single_match
from recduck.store.snapshot import Snapshot
lazy from recduck.engine import events
lazy from recduck.engine.csr import CsrMatrix
lazy from recduck.engine.interactions import Interactions
lazy from recduck.store.pending import get_stored_events

_LIKE, _DISLIKE = 2, -1  # as in sql/store/merge.sql


class Query(NamedTuple):
    """A user, a basket, or a user with the items of the current session. The default is an anonymous visitor."""

    user_id: str | None = None
    user_no: int | None = None  # None unless the user has stored events
    has_pending_events: bool = False
    has_only_traits: bool = False
    liked_items: tuple[int, ...] = ()  # item numbers, given with the request
    disliked_items: tuple[int, ...] = ()
    traits: tuple[str, ...] = ()  # of a cold-start user, given with the request, in lower case
    notes: tuple[str, ...] = ()  # on the parts of the request that were ignored

    @property
    def is_known_user(self) -> bool:
        return self.user_no is not None or self.has_pending_events or self.has_only_traits

    @property
    def has_only_stored_events(self) -> bool:
        return self.user_no is not None and not (self.has_pending_events or self.liked_items or self.disliked_items)

    def build_tables_sql(self) -> str:
        """Return the definitions of the CTEs `recduck_queries` and `recduck_query_history`."""
        user_id = quote_literal(self.user_id or "")
        user_no = f"recduck_number(null, {user_id})" if self.is_known_user else "-1"
        user_no = user_no if self.user_no is None else str(self.user_no)
        if not self.user_id:
            base_history = "recduck_basket_history('recduck_session_items')"
        elif self.has_pending_events:
            base_history = "recduck_history('recduck_queries')"
        else:  # nothing to merge, so little to plan
            base_history = f"recduck_stored_history({-1 if self.user_no is None else self.user_no})"
        history = "recduck_base_history"
        if self.disliked_items or (self.user_id and self.liked_items):
            history = "recduck_apply_session_items('recduck_queries', 'recduck_base_history', 'recduck_session_items')"
        feedback_types = [_LIKE] * len(self.liked_items) + [_DISLIKE] * len(self.disliked_items)
        return f"""
            recduck_queries as (
                select {user_no}::bigint as user_no, {user_id} as user_id, 0 as query_index,
                    {quote_text_list(self.traits)} as traits
            ),
            recduck_session_items as (
                select
                    unnest({[*self.liked_items, *self.disliked_items]}::bigint[]) as item_no,
                    unnest({feedback_types}::tinyint[]) as standing
            ),
            recduck_base_history as (from {base_history}),
            recduck_query_history as materialized (from {history})
        """


class QueryHistory(History):
    """The history of one query: its stored events, its pending events and its session items, merged in memory."""

    query_count = 1

    def __init__(self, snapshot: Snapshot, query: Query) -> None:
        self.dataset = self._snapshot = snapshot
        self._query, self.traits = query, query.traits

    @cached_property
    def timeline(self) -> events.Timeline:
        snapshot, query, new_events = self._snapshot, self._query, events.NO_EVENTS
        if query.has_pending_events:
            new_events = snapshot.pending_events.get_events(snapshot, str(query.user_id))
        if query.liked_items or query.disliked_items:
            get_index = snapshot.item_map.get_index
            session_events = (
                events.pack_event(get_index(item_no), 0, math.nan, 0, meaning, 0, events.SESSION)
                for meaning, item_numbers in ((_LIKE, query.liked_items), (_DISLIKE, query.disliked_items))
                for item_no in item_numbers
            )
            new_events = np.frombuffer(b"".join([new_events.tobytes(), *session_events]), events.EVENT)
        stored_events, has_ratings = get_stored_events(snapshot, query.user_no), snapshot.settings.like_at is not None
        return events.Timeline(*events.merge_events(stored_events, new_events, has_ratings))

    @cached_property
    def interactions(self) -> Interactions:
        snapshot, user_no = self._snapshot, self._query.user_no
        if user_no is not None and self._query.has_only_stored_events:
            return Interactions(snapshot.stored_interactions.feedback.get_row(user_no), snapshot.feedback_weights)
        indptr, items, feedback_types = self.timeline[:3]
        item_count = snapshot.item_count
        if len(items) and items.item(-1) >= item_count:  # new items that this snapshot does not have yet
            size = items.searchsorted(item_count)
            indptr, items, feedback_types = np.array([0, size], np.uint64), items[:size], feedback_types[:size]
        return Interactions(CsrMatrix(indptr, items, item_count, feedback_types), snapshot.feedback_weights)

    @property
    def user_indexes(self) -> Array:
        snapshot, user_id = self._snapshot, str(self._query.user_id)
        if not self._query.is_known_user:
            return np.array([-1])
        user_no = snapshot.user_numbers.get(user_id)
        return np.array([snapshot.provisional_user_indexes.get(user_id, -1) if user_no is None else user_no])

    @property
    def is_anonymous(self) -> Array:
        return np.array([not self._query.is_known_user])

    def open_tables(self) -> AbstractContextManager[str]:
        return nullcontext(self._query.build_tables_sql())


def resolve_query(
    snapshot: Snapshot,
    user: Id | None,
    likes: tuple[str, ...] | None,
    allow_new_user: bool = False,
    dislikes: tuple[str, ...] = (),
    traits: tuple[str, ...] = (),
) -> Query:
    if user is None and likes is None and not (allow_new_user or dislikes):
        raise UsageError("say who it is for: a user, --likes ITEM, --new-user or --all")
    query = Query() if user is None else resolve_user(snapshot, user, allow_new_user)
    if traits:
        if likes or dislikes or not allow_new_user:
            raise UsageError("--trait describes someone with no history; give it with --new-user, and with no --likes")
        return _add_traits(snapshot, query, traits)
    return _add_session_items(snapshot, query, likes or (), dislikes) if likes or dislikes else query


def resolve_user(snapshot: Snapshot, user: Id, allow_new_user: bool = False) -> Query:
    user_id = parse_id(user)
    query = _find_user_in_memory(snapshot, user_id) or _find_user_in_sql(snapshot, user_id)
    if not (allow_new_user or query.is_known_user):
        snapshot.require_data()  # an empty database is the likelier cause
        raise UnknownUserError(f"unknown user '{user_id}'; check the id, or get a newcomer's list with --new-user")
    return query


def _find_user_in_memory(snapshot: Snapshot, user_id: str) -> Query | None:
    """Return None if the engine has not loaded the users, or only SQL can tell."""
    if (user_numbers := Snapshot.user_numbers.peek(snapshot)) is None:
        return None
    user_no, pending = user_numbers.get(user_id), snapshot.pending_events
    if user_id not in pending:
        return Query(user_id, user_no, False, user_no is None and user_id in _load_unnumbered_trait_users(snapshot))
    if pending.is_erased(user_id):
        return Query(user_id, None, pending.has_events(snapshot, user_id, None))
    return Query(user_id, user_no, True) if pending.has_events(snapshot, user_id, user_no) else None


def _find_user_in_sql(snapshot: Snapshot, user_id: str) -> Query:
    user_no, has_events, has_traits, has_pending_events = snapshot.fetch_rows(
        f"from recduck_describe_user({quote_literal(user_id)})"
    )[0]
    return Query(user_id, user_no, has_pending_events, has_traits and not has_events)


@cached(Source.STORED | Source.CATALOG)
def _load_unnumbered_trait_users(snapshot: Snapshot) -> set[str]:
    query = "select distinct user_id from user_traits anti join recduck_user_codes using (user_id)"
    return {user_id for (user_id,) in snapshot.fetch_rows(query)}


def resolve_item(snapshot: Snapshot, item: Id) -> int:
    """Return the number of an item that is given by id or title."""
    name, catalog = parse_id(item), Snapshot.catalog.peek(snapshot)
    if catalog and (item_no := catalog.item_numbers.get(name)) is not None:
        return item_no
    return resolve_items(snapshot, [name])[0]


def resolve_items(snapshot: Snapshot, names: Sequence[str]) -> list[int]:
    numbers = _find_item_numbers(snapshot, names)
    for name, item_no in numbers.items():
        if item_no is None:
            require_single_match(snapshot.session, name, [])
    return [item_no for item_no in numbers.values() if item_no is not None]


def _find_item_numbers(snapshot: Snapshot, names: Sequence[str]) -> dict[str, int | None]:
    """Return None for a name that matches no item, and raise for one that matches several."""
    catalog = Snapshot.catalog.peek(snapshot)
    numbers = {name: catalog.item_numbers.get(name) if catalog else None for name in names}
    if unmatched := tuple(name for name, item_no in numbers.items() if item_no is None):
        numbers |= _match_item_names(snapshot, unmatched)
    return numbers


@cached(Source.CATALOG, prefetch=False)
def _match_item_names(snapshot: Snapshot, names: tuple[str, ...]) -> dict[str, int | None]:
    snapshot.require_data()
    return {
        name: require_single_match(snapshot.session, name, matches).item_no if matches else None
        for name, matches in match_items(snapshot.session, names).items()
    }


def _add_session_items(snapshot: Snapshot, query: Query, likes: tuple[str, ...], dislikes: tuple[str, ...]) -> Query:
    numbers = _find_item_numbers(snapshot, [*likes, *dislikes])
    unknown = [name for name, item_no in numbers.items() if item_no is None]
    if len(unknown) == len(numbers):
        require_single_match(snapshot.session, unknown[0], [])
    disliked = dict.fromkeys(no for name in dislikes if (no := numbers[name]) is not None)
    liked = dict.fromkeys(no for name in likes if (no := numbers[name]) is not None and no not in disliked)
    notes = tuple(f"The item '{name}' is unknown, and was left out." for name in unknown)
    return query._replace(liked_items=tuple(liked), disliked_items=tuple(disliked), notes=notes)


def _add_traits(snapshot: Snapshot, query: Query, traits: tuple[str, ...]) -> Query:
    """A trait value that no user has is only rare. A trait name that no user has is an error."""
    if query.is_known_user:
        return query._replace(notes=(f"User '{query.user_id}' is known, so --trait was not needed.",))
    known_traits, known_names = _load_traits(snapshot)
    requested = {"=".join(part.strip() for part in trait.lower().split("=", 1)): trait for trait in traits}
    notes = []
    for trait in [trait for trait in requested if known_traits and trait not in known_traits]:
        if _get_trait_name(trait) not in known_names:
            listed = ", ".join(f"{name}VALUE" if name.endswith("=") else name for name in sorted(known_names)[:20])
            raise UsageError(f"unknown trait '{requested[trait]}'; give --trait one of {listed}")
        bucket = snapshot.fetch_value("select recduck_normalize_trait(?)", trait) if trait[-1:].isdigit() else trait
        if bucket in known_traits:
            requested[bucket] = requested.pop(trait)
        else:
            notes.append(f"No user has the trait '{requested[trait]}', so everyone stands in for them.")
    return query._replace(traits=tuple(requested), notes=tuple(notes))


@cached(Source.CATALOG)
def _load_traits(snapshot: Snapshot) -> tuple[set[str], set[str]]:
    """Return all traits in lower case, and their names."""
    traits = {trait for (trait,) in snapshot.fetch_rows("select distinct lower(trait) from user_traits")}
    return traits, set(map(_get_trait_name, traits))


def _get_trait_name(trait: str) -> str:
    """Return `age=` for `age=30-39`, and a trait without a value unchanged."""
    return "".join(trait.partition("=")[:2])
