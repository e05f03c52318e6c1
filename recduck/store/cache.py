"""One LRU cache for everything that is derived from a database.

An entry records the checksums of the parts of the database that it was built from. It is valid for every reader that
has those checksums, so a write invalidates only the entries that depend on the changed part.
"""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from enum import IntFlag, auto
from typing import Any, NamedTuple, Self, overload

from recduck.runtime.limits import Limits
from recduck.runtime.session import Session

_MAX_KEYS = 5000


class Source(IntFlag):
    """A part of the database that has its own checksum. The first five are the columns of `recduck_checksums`."""

    STORED = auto()  # the stored events, their counts and the settings
    WEIGHTS = auto()  # the fitted model
    CATALOG = auto()  # items, genres, tags, traits and blocked items
    PENDING = auto()  # the rows of `incoming`
    PENDING_ORDERS = auto()  # the rows of `incoming` that have an order id
    USER_TABLES = auto()  # any other table
    CONNECTION = auto()  # for temporary tables, which other connections cannot read

    ALL_DATA = STORED | WEIGHTS | CATALOG | PENDING


type Checksums = frozenset[tuple[Source, Hashable]]
type Key = tuple[Cached[Any], tuple[Hashable, ...]]


class ConnectionRequired(Exception):
    """A reader without a connection needs to run SQL. The caller repeats the request with the connection locked."""


class _Entry(NamedTuple):
    value: Any
    checksums: Checksums


@dataclass(slots=True)
class _Slot:
    """The values of one key: one for each version of the database that is in use."""

    entries: tuple[_Entry, ...] = ()
    last_used: float = 0


class LruCache:
    """Lookups take no lock. The size of a value is its `nbytes` attribute, if it has one."""

    def __init__(self) -> None:
        self._slots: dict[Key, _Slot] = {}
        self._versions: dict[Hashable, Checksums] = {}
        self._lock = threading.Lock()

    def get(self, key: Key, checksums: Checksums) -> _Entry | None:
        if (slot := self._slots.get(key)) is not None:
            slot.last_used = time.monotonic()
            for entry in slot.entries:
                if entry.checksums <= checksums:
                    return entry
        return None

    def set(self, key: Key, value: object, checksums: Checksums) -> None:
        with self._lock:
            slot = self._slots.setdefault(key, _Slot())
            others = (entry for entry in slot.entries if entry.checksums != checksums)
            slot.entries, slot.last_used = (_Entry(value, checksums), *others), time.monotonic()

    def set_version(self, owner: Hashable, checksums: Checksums = frozenset()) -> None:
        """Record the version that `owner` reads, or none, and drop the entries that are valid for no owner."""
        with self._lock:
            self._versions = {
                name: version for name, version in (self._versions | {owner: checksums}).items() if version
            }
            for slot in self._slots.values():
                slot.entries = tuple(
                    entry for entry in slot.entries if any(map(entry.checksums.issubset, self._versions.values()))
                )

    def evict(self, checksums: Checksums, max_bytes: int) -> None:
        """Drop the least recently used keys until the values for `checksums` fit in `max_bytes`.

        Keys without arguments, such as the catalog, are never dropped: the other values refer to them.
        """
        with self._lock:
            sizes = {key: _measure_slot(slot, checksums) for key, slot in self._slots.items()}
            total_bytes = sum(sizes.values())
            for key in sorted((key for key in sizes if key[1]), key=lambda key: self._slots[key].last_used):
                if total_bytes > max_bytes and sizes[key] or len(self._slots) > _MAX_KEYS:
                    total_bytes -= sizes[key]
                    del self._slots[key]

    def list_recent_keys(self, max_age_seconds: float) -> list[tuple[Key, float]]:
        """Return the keys to rebuild ahead of requests, each with the time of its last use, the newest first."""
        with self._lock:
            oldest = time.monotonic() - max_age_seconds
            keys = [(key, slot.last_used) for key, slot in self._slots.items() if key[0].is_prefetched]
        return sorted((pair for pair in keys if pair[1] > oldest), key=lambda pair: -pair[1])

    def set_last_used(self, key: Key, last_used: float) -> None:
        if (slot := self._slots.get(key)) is not None:
            slot.last_used = last_used


def _measure_slot(slot: _Slot, checksums: Checksums) -> int:
    return sum(getattr(entry.value, "nbytes", 0) for entry in slot.entries if entry.checksums <= checksums)


class CachedReader:
    """Reads one version of a database through a cache. With `session=None`, it can only read cached values."""

    def __init__(self, session: Session | None, limits: Limits, cache: LruCache, checksums: Checksums) -> None:
        self._optional_session, self.limits, self._cache, self._checksums = session, limits, cache, checksums

    def _require_session(self) -> Session:
        if self._optional_session is None:
            raise ConnectionRequired
        return self._optional_session


@dataclass(frozen=True, eq=False)
class Cached[T]:
    """A function of a reader and hashable arguments, whose results are cached. In a class, it acts as a property."""

    build: Callable[..., T]
    sources: Source | Callable[..., Source | None]
    is_prefetched: bool

    def __call__(self, reader: CachedReader, *arguments: Hashable) -> T:
        key = self, arguments
        if (entry := reader._cache.get(key, reader._checksums)) is not None:
            return entry.value
        reader._require_session()  # so that concurrent requests wait for one build
        value = self.build(reader, *arguments)
        sources = self.sources(reader, *arguments) if callable(self.sources) else self.sources
        if sources is not None:
            reader._cache.set(key, value, frozenset(pair for pair in reader._checksums if pair[0] & sources))
        return value

    def peek(self, reader: CachedReader, *arguments: Hashable) -> T | None:
        """Return the value if it is cached, without building it."""
        entry = reader._cache.get((self, arguments), reader._checksums)
        return None if entry is None else entry.value

    @overload
    def __get__(self, reader: None, owner: type) -> Self: ...
    @overload
    def __get__(self, reader: CachedReader, owner: type) -> T: ...
    def __get__(self, reader: CachedReader | None, owner: type) -> Self | T:
        return self if reader is None else self(reader)


def cached[T](
    sources: Source | Callable[..., Source | None], *, prefetch: bool = True
) -> Callable[[Callable[..., T]], Cached[T]]:
    """Cache a function's result until one of `sources` changes.

    `sources` can be a function of the same arguments, which returns None for a result that must not be cached.
    With `prefetch`, a live handle rebuilds a recently used result in the background, before requests see the change.
    """
    return lambda build: Cached(build, sources, prefetch)
