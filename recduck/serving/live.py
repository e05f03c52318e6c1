"""`recduck.live`: a handle for servers, which holds no lock on its file."""

import atexit
import ctypes
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from functools import wraps
from pathlib import Path
from typing import Concatenate, Self

from recduck.database import Database
from recduck.errors import UnavailableError
from recduck.models.spec import parse_spec
from recduck.recommending.query import resolve_item
from recduck.results import Result
from recduck.rows import Forgotten, Health, Recorded
from recduck.runtime.limits import Limits, parse_limits
from recduck.serving.feedback import is_known_item_id, validate_event, validate_removal
from recduck.serving.replica_manager import ReplicaManager
from recduck.serving.sync import Synchronizer
from recduck.store.event_rules import Event
from recduck.store.ids import Id, parse_id

LOCK_TIMEOUT_SECONDS = 60.0

_HANDLES: set[Live] = set()
_HANDLES_LOCK = threading.RLock()
_AFTER_FORK = ExitStack()


def live(
    path: str | os.PathLike[str],
    *,
    threads: int | None = None,
    memory_limit: str | None = None,
    wait: float = LOCK_TIMEOUT_SECONDS,
) -> Live:
    """Serve a database file while other processes write to it. If it is locked at the start, wait `wait` seconds."""
    return Live(Path(path).expanduser().absolute(), wait, parse_limits(threads, memory_limit))


def _delegate_to_replica[**P, T](method: Callable[Concatenate[Database, P], T]) -> Callable[Concatenate[Live, P], T]:
    @wraps(method)
    def call(self: Live, /, *arguments: P.args, **options: P.kwargs) -> T:
        self._get_manager()
        return method(self._database, *arguments, **options)

    return call


class Live:
    """Threads can share it, each process can have its own on the same file, and it can be created before a fork."""

    def __init__(self, path: Path, timeout_seconds: float, limits: Limits) -> None:
        self.path, self._options = path, (timeout_seconds, limits)
        self._reset()
        self._synchronizer.load_first_replica()
        with _HANDLES_LOCK:
            _HANDLES.add(self)
            self._synchronizer.start()

    recommend = _delegate_to_replica(Database.recommend)
    recommend_basket = _delegate_to_replica(Database.recommend_basket)
    scores = _delegate_to_replica(Database.scores)
    similar_items = _delegate_to_replica(Database.similar_items)
    bought_together = _delegate_to_replica(Database.bought_together)
    audience = _delegate_to_replica(Database.audience)
    similar_users = _delegate_to_replica(Database.similar_users)
    why = _delegate_to_replica(Database.why)
    predict = _delegate_to_replica(Database.predict)
    profile = _delegate_to_replica(Database.profile)
    search = _delegate_to_replica(Database.search)
    genres = _delegate_to_replica(Database.genres)

    def rate(
        self,
        user: Id,
        item: Id,
        rating: float | None = None,
        *,
        amount: float | None = None,
        event: str | None = None,
        new_item: bool = False,
    ) -> Result[Recorded]:
        """Record one event. When this returns, the event is on the disk, and the user's next list includes it."""
        result, commit = self._submit_event(user, item, rating, amount, event, new_item)
        self._flush_events()
        commit.result()
        return result

    def forget(self, user: Id, item: Id | None = None) -> Result[Forgotten]:
        """Remove one pair or a whole user, including events that are still in the inbox. As durable as `rate`."""
        manager = self._get_manager()
        with suppress(UnavailableError):  # the commit reports an unusable inbox
            manager.queue.poll()  # another worker may have just recorded the user
        result = manager.run_request(lambda snapshot: validate_removal(snapshot, user, item), user)
        commit = manager.queue.submit(Event(result[0].user_id, result[0].item_id))
        self._flush_events()
        commit.result()
        return result

    def check_item(self, item: Id) -> None:
        """Raise `UnknownItemError` unless `item` names one item. `rate` takes an unknown id as a new item."""
        self._get_manager().run_request(
            lambda snapshot: is_known_item_id(snapshot, parse_id(item)) or resolve_item(snapshot, item)
        )

    def health(self) -> Health:
        """Return the served model, its age, the number of events that are not yet in the file, and any error."""
        manager = self._get_manager()
        replica, errors, backlog = manager.get_replica(), list(self._synchronizer.errors.values()), None
        try:
            with manager.queue.lock_inbox() as inbox:
                backlog = inbox.measure_backlog()[0]
        except UnavailableError as error:
            errors.append(str(error))
        model, fitted_at, age_seconds = replica.settings.get("model"), None, None
        if model:
            fitted_at = datetime.fromisoformat(replica.settings["fitted_at"])
            age_seconds = int((datetime.now(UTC).replace(tzinfo=None) - fitted_at).total_seconds())
        fault = ". ".join(dict.fromkeys(errors)) or None
        return Health(str(parse_spec("auto", fitted=model)), fitted_at, age_seconds, replica.copied_at, backlog, fault)

    def close(self) -> None:
        """Store the queued events, and stop. Python also calls this at exit."""
        with _HANDLES_LOCK:
            if self in _HANDLES:
                _HANDLES.remove(self)
                self._synchronizer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _submit_event(
        self, user: Id, item: Id, rating: float | None, amount: float | None, event: str | None, new_item: bool
    ) -> tuple[Result[Recorded], Future[None]]:
        """The first half of `rate`, which does not wait for the disk. The future completes in `_flush_events`."""
        manager = self._get_manager()
        validated, result = manager.run_request(
            lambda snapshot: validate_event(snapshot, user, item, rating, amount, event, new_item)
        )
        return result, manager.queue.submit(validated)

    def _flush_events(self) -> None:
        self._synchronizer.manager.queue.flush()

    def _reset(self) -> None:
        self._synchronizer, self._is_used = Synchronizer(self.path, *self._options), False
        self._database = Database(self._synchronizer.manager)

    def _get_manager(self) -> ReplicaManager:
        if not self._is_used:
            with _HANDLES_LOCK:
                self._is_used = True
                self._synchronizer.start()
        return self._synchronizer.manager


# Neither DuckDB nor SQLite survives a fork. A handle that has not been used is assumed to be for the children: the
# parent closes its replica, and each child loads its own at once. A used handle continues in the parent, and a child
# loads a replica only on its first request.


def _prepare_fork() -> None:
    _HANDLES_LOCK.acquire()
    for handle in _HANDLES:
        synchronizer = handle._synchronizer
        synchronizer.stop()
        if handle._is_used:
            _AFTER_FORK.callback(synchronizer.start)
        _AFTER_FORK.enter_context(synchronizer.manager.pause())
        if not handle._is_used:
            synchronizer.manager.close()


def _resume_in_parent() -> None:
    _AFTER_FORK.close()
    _HANDLES_LOCK.release()


def _restart_in_child() -> None:
    global _HANDLES_LOCK
    _HANDLES_LOCK = threading.RLock()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_AFTER_FORK.pop_all()))  # freeing the parent's DuckDB would hang
    for handle in _HANDLES:
        was_used = handle._is_used
        handle._reset()
        if not was_used:
            handle._synchronizer.start()


@atexit.register
def _close_all_handles() -> None:
    for handle in list(_HANDLES):
        handle.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_prepare_fork, after_in_parent=_resume_in_parent, after_in_child=_restart_in_child)
