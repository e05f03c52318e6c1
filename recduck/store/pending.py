"""The events of single users in memory: the stored ones in blocks, and those that are newer. Imports numba."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
from numpy import ndarray as Array

from recduck.engine.events import EVENT, IGNORED, NO_EVENTS, NO_MEANING, NO_TIME, QUEUED, RECORDED, REMOVAL, pack_event
from recduck.store.cache import Source, cached
from recduck.store.dataset import Dataset
from recduck.store.event_rules import Event

_EVENTS_PER_BLOCK = 32_768  # a block then loads in about 10 ms
_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)
_EVENT_COLUMNS = f"""
    item_no, coalesce(epoch_us(rated_at), {NO_TIME}), coalesce(amount, 'nan'),
    case when order_id is null then 0 else hash(order_id) % 4294967295 + 1 end::uint32, coalesce(meaning, {NO_MEANING}),
    case when rating >= recduck_like_at() then 1 when rating is not null then -1 else 0 end::tinyint"""


class PendingEvents:
    """The events that are newer than the stored interactions, by user. Adding one invalidates nothing else.

    One thread at a time may add events while any number read. A user's events are one immutable `bytes` of `EVENT`
    records, which readers need no lock for and the garbage collector does not traverse.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._item_numbers, self._rules = dataset.catalog.item_numbers, dataset.event_rules
        self._records: dict[str, bytes] = {}
        self._erased_users: set[str] = set()  # their stored events no longer count
        self._new_item_keys: dict[str, int] = {}  # an item without a stored number has the key -1, -2 and so on
        self._new_item_ids: list[str] = []

    @classmethod
    def load(cls, dataset: Dataset) -> PendingEvents:
        """Read the rows of `incoming`."""
        pending = cls(dataset)
        user_ids, item_ids, *columns = dataset.fetch_arrays(f"""
            select user_id, item_id, {_EVENT_COLUMNS}, case meaning when 0 then {IGNORED} else {RECORDED} end
            from (select *, rowid as position, recduck_meaning(kind) as meaning, -1 as item_no from incoming)
            order by user_id, position
        """)
        records = _build_records(columns)
        records["item"] = [pending._get_item_key(item_id) for item_id in item_ids]
        offsets = [0, *(np.flatnonzero(user_ids[1:] != user_ids[:-1]) + 1).tolist(), len(records)]
        for start, stop in zip(offsets, offsets[1:] if len(records) else (), strict=False):
            pending._records[user_ids[start]] = records[start:stop].tobytes()
        return pending

    @property
    def nbytes(self) -> int:
        return 250 * len(self._records)

    def __contains__(self, user_id: str) -> bool:
        """Whether the user's history differs from the stored one."""
        return user_id in self._records

    def add(self, events: Iterable[Event]) -> None:
        """Add events from the inbox, in order. Those that the database would reject are skipped."""
        for event in events:
            if event.item_id is None:
                self._erased_users.add(event.user_id)
                self._records[event.user_id] = b""
            elif self._rules.accepts(event):
                self._records[event.user_id] = self._records.get(event.user_id, b"") + self._encode(event)

    def is_erased(self, user_id: str) -> bool:
        return user_id in self._erased_users

    def has_events(self, dataset: Dataset, user_id: str, user_no: int | None) -> bool:
        """Whether a user who is in `self` has any event that has not been removed."""
        records = self._records[user_id]
        return bool(records) and (records[-1] != REMOVAL or self.count_events(dataset, user_id, user_no) > 0)

    def count_events(self, dataset: Dataset, user_id: str, user_no: int | None, item_index: int | None = None) -> int:
        """Count the stored and pending events of a user, or with `item_index` of one pair."""
        stored = NO_EVENTS if self.is_erased(user_id) else get_stored_events(dataset, user_no)
        counts = Counter(stored["item"].tolist())
        for item, role in self.get_events(dataset, user_id)[["item", "role"]].tolist():
            counts[item] = 0 if role == REMOVAL else counts[item] + 1
        return counts.total() if item_index is None else counts[item_index]

    def has_new_item(self, item_id: str) -> bool:
        return item_id in self._new_item_keys

    def get_events(self, dataset: Dataset, user_id: str) -> Array:
        """Return the user's records with item indexes. Items that `dataset` lacks get indexes past its last."""
        records = np.frombuffer(self._records.get(user_id, b""), EVENT)
        if self._new_item_ids and len(positions := np.flatnonzero(records["item"] < 0)):
            records, item_map, numbers = records.copy(), dataset.item_map, dataset.catalog.item_numbers
            for position in positions.tolist():
                new_index = -1 - records["item"].item(position)
                number = numbers.get(self._new_item_ids[new_index])
                records["item"][position] = item_map.size + new_index if number is None else item_map.get_index(number)
            records.flags.writeable = False
        return records

    def _encode(self, event: Event) -> bytes:
        assert event.item_id is not None
        item_key = self._get_item_key(event.item_id)
        if event.rated_at is None:
            return pack_event(item_key, NO_TIME, math.nan, 0, NO_MEANING, 0, REMOVAL)
        meaning = NO_MEANING if event.kind is None else self._rules.get_meaning_code(event.kind)
        rating = 0 if event.rating is None else 1 if self._rules.is_like(event.rating) else -1
        time, amount = (event.rated_at - _EPOCH) // _MICROSECOND, math.nan if event.amount is None else event.amount
        return pack_event(item_key, time, amount, 0, meaning, rating, IGNORED if meaning == 0 else QUEUED)

    def _get_item_key(self, item_id: str) -> int:
        if (number := self._item_numbers.get(item_id, -1)) >= 0:
            return number
        if item_id not in self._new_item_keys:
            self._new_item_ids.append(item_id)
            self._new_item_keys[item_id] = -len(self._new_item_ids)
        return self._new_item_keys[item_id]


@dataclass(frozen=True)
class _EventBlock:
    """The stored events of consecutive user numbers."""

    indptr: Array
    records: Array

    @property
    def nbytes(self) -> int:
        return self.indptr.nbytes + self.records.nbytes


def get_stored_events(dataset: Dataset, user_no: int | None) -> Array:
    """Return the stored `EVENT` records of a user, or none for a user without a stored number."""
    if user_no is None:
        return NO_EVENTS
    block_index, row = divmod(user_no, _count_events(dataset)[2])
    block = _load_block(dataset, block_index)
    return block.records[block.indptr[row] : block.indptr[row + 1]]


def preload_stored_events(dataset: Dataset) -> None:
    """Load every block if they fit in half of the cache, so that no request has to."""
    event_count, user_count, users_per_block = _count_events(dataset)
    if event_count * EVENT.itemsize <= dataset.limits.array_bytes // 2:
        for block_index in range(math.ceil(user_count / users_per_block)):
            _load_block(dataset, block_index)


@cached(Source.STORED)
def _count_events(dataset: Dataset) -> tuple[int, int, int]:
    """Return the number of stored events that have a user, of user numbers, and of user numbers per block."""
    query = "select count(user_no), coalesce(max(user_no) + 1, 0) from recduck_rows where event_id is not null"
    event_count, user_count = dataset.fetch_rows(query)[0]
    return event_count, user_count, max(1, min(user_count, _EVENTS_PER_BLOCK * user_count // max(1, event_count)))


@cached(Source.STORED, prefetch=False)
def _load_block(dataset: Dataset, block_index: int) -> _EventBlock:
    users_per_block = _count_events(dataset)[2]
    first_user = block_index * users_per_block
    user_numbers, *columns = dataset.fetch_arrays(f"""
        select user_no, {_EVENT_COLUMNS}, {RECORDED} from recduck_rows
        where event_id is not null and user_no >= {first_user} and user_no < {first_user + users_per_block}
        order by user_no, item_no, event_id
    """)
    records = _build_records(columns)
    records.flags.writeable = False  # as `np.frombuffer` returns them, so that numba compiles one signature
    return _EventBlock(user_numbers.searchsorted(first_user + np.arange(users_per_block + 1)), records)


def _build_records(columns: list[Array]) -> Array:
    records = np.empty(len(columns[0]), EVENT)
    for name, values in zip(EVENT.names or (), columns, strict=True):
        records[name] = values
    return records
