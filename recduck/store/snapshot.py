"""One version of a database, as requests see it: the `Dataset`, the pending events, and perhaps a connection."""

from collections.abc import Hashable
from typing import Self

from recduck.runtime.limits import Limits
from recduck.runtime.session import Session
from recduck.store.cache import Checksums, LruCache, Source, cached
from recduck.store.dataset import Dataset
lazy from recduck.store.pending import PendingEvents

_CHECKSUM_COLUMNS = Source.STORED, Source.WEIGHTS, Source.CATALOG, Source.PENDING, Source.PENDING_ORDERS
UNCHANGING: Checksums = frozenset((source, None) for source in Source)


class Snapshot(Dataset):
    """`live_events` are those of a live handle, which can be newer than the rows of `incoming`."""

    def __init__(
        self,
        session: Session | None,
        limits: Limits,
        cache: LruCache,
        checksums: Checksums,
        live_events: PendingEvents | None = None,
    ) -> None:
        super().__init__(session, limits, cache, checksums)
        self.live_events = live_events

    @classmethod
    def from_session(cls, session: Session) -> Self:
        """Return a snapshot with a cache of its own. It must not be used after a write through `session`."""
        return cls(session, session.limits, LruCache(), UNCHANGING)

    def with_session(self, session: Session | None) -> Snapshot:
        return Snapshot(session, self.limits, self._cache, self._checksums, self.live_events)

    @property
    def session(self) -> Session:
        """Raises `ConnectionRequired` if the snapshot has none."""
        return self._require_session()

    @property
    def checksums(self) -> Checksums:
        return self._checksums

    @property
    def is_live(self) -> bool:
        return self.live_events is not None

    @property
    def pending_events(self) -> PendingEvents:
        """The events that are newer than `stored_interactions`."""
        return self.live_events or self._incoming_events

    @cached(Source.ALL_DATA)
    def _incoming_events(self) -> PendingEvents:
        return PendingEvents.load(self)

    @cached(Source.PENDING)
    def has_incoming_rows(self) -> bool:
        return bool(self.fetch_rows("select 1 from recduck_pending_events limit 1"))


def read_checksums(session: Session, user_tables_version: Hashable) -> Checksums:
    """`user_tables_version` must change whenever a table that `recduck_checksums` does not read may have changed."""
    columns = zip(_CHECKSUM_COLUMNS, session.fetch_rows("from recduck_checksums")[0], strict=True)
    return frozenset([*columns, (Source.USER_TABLES, user_tables_version), (Source.CONNECTION, session.id)])
