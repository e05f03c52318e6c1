"""Fill the cache for a new snapshot before it is published, so that no request has to build anything."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice

from recduck.errors import RecduckError
from recduck.models.spec import Spec, parse_spec
from recduck.recommending.filters import NO_FILTERS
from recduck.recommending.lists import recommend_items
from recduck.recommending.query import Query, resolve_user
from recduck.store.cache import LruCache
from recduck.store.connection import translate_errors
from recduck.store.pending import preload_stored_events
from recduck.store.snapshot import Snapshot

_MAX_IDLE_SECONDS = 600  # an entry that no request has used for longer is built on demand
_MAX_PREFETCHED_KEYS = 100


def prefetch_caches(snapshot: Snapshot, cache: LruCache) -> None:
    """Build what the default request and `rate` need, and then the entries that requests have used recently."""
    recent_keys = cache.list_recent_keys(_MAX_IDLE_SECONDS)[:_MAX_PREFETCHED_KEYS]
    with _ignore_errors():
        _, _, fitted = snapshot.event_rules, snapshot.catalog, snapshot.settings.model
        recommend_items(snapshot, Query(), 1, "auto", NO_FILTERS)
        resolve_user(snapshot, "an unknown user", allow_new_user=True)
        if Snapshot.user_numbers.peek(snapshot):  # the engine is in use
            preload_stored_events(snapshot)
            for user_id, user_no in islice(snapshot.user_numbers.items(), 1):  # loads the kernels
                recommend_items(snapshot, Query(user_id, user_no, has_pending_events=True), 1, "auto", NO_FILTERS)
        for key, last_used in recent_keys:
            function, arguments = key
            with _ignore_errors():
                function(snapshot, *(_rebind_spec(argument, fitted) for argument in arguments))
            cache.set_last_used(key, last_used)


def _rebind_spec[T](argument: T, fitted: str | None) -> T | Spec:
    """After a refit, a spec such as `auto` means another model."""
    return parse_spec(argument.source_text, fitted=fitted) if isinstance(argument, Spec) else argument


@contextmanager
def _ignore_errors() -> Iterator[None]:
    """The request that needs the entry will report the error."""
    with suppress(RecduckError), translate_errors(None):
        yield
