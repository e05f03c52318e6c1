"""Work on two windows at once. Each has its own database, and much of its work can use only one thread."""

from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import nullcontext
from threading import Event
from typing import Protocol

from recduck.store.snapshot import Snapshot


class _HasState(Protocol):
    @property
    def snapshot(self) -> Snapshot: ...


_MOST = 2  # the search's sample is sized so that the work on two windows fits in memory


def abreast[T: _HasState, U](work: Callable[[T], U], parts: Iterable[T], threads: int) -> list[U]:
    """In the order of the parts. If the caller is interrupted, the work stops where it would report its progress."""

    def check(done: float) -> None:
        if has_ended.is_set():
            raise CancelledError

    def holding(part: T) -> U:
        session = part.snapshot.session
        reporting, session.progress = session.progress, lambda label, total: nullcontext(check)
        try:
            return work(part)
        finally:
            session.progress = reporting

    pool, has_ended = ThreadPoolExecutor(min(threads, _MOST)), Event()
    try:
        return list(pool.map(holding, parts))
    finally:
        has_ended.set()
        pool.shutdown(cancel_futures=True)
