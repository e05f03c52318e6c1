"""A single event, and the rules that it must satisfy in a given database."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from recduck.errors import RecduckError, UsageError
from recduck.runtime.session import Session
from recduck.store import incoming
from recduck.store.ids import Id, parse_id
from recduck.store.settings import Scale, read_settings


class Event(NamedTuple):
    """A row for `incoming`. With `rated_at=None` it is a removal: of the pair, or with `item_id=None` of the user."""

    user_id: str
    item_id: str | None
    rating: float | None = None
    amount: float | None = None
    rated_at: datetime | None = None
    kind: str | None = None

    @property
    def is_removal(self) -> bool:
        return self.rated_at is None


@dataclass(frozen=True)
class EventRules:
    scale: Scale | None
    like_at: float | None
    kinds: Mapping[str, str]  # those that loads have met, with their meanings
    meanings: Mapping[str, str]  # of those and of the default kinds, by `incoming.get_kind_key`
    is_empty: bool  # whether the database has no events

    @classmethod
    def load(cls, session: Session) -> EventRules:
        settings, kinds = read_settings(session), incoming.read_kinds(session)
        return cls(settings.scale, settings.like_at, kinds, incoming.index_meanings(kinds), settings.is_empty)

    def create_event(self, user: Id, item: Id, rating: float | None, amount: float | None, kind: str | None) -> Event:
        """Validate the arguments of `rate`, and return them as an event with the current time."""
        event = Event(
            parse_id(user),
            parse_id(item),
            _parse_number("rating", rating),
            _parse_number("amount", amount),
            datetime.now(UTC).replace(tzinfo=None),
            None if kind is None else self._parse_kind(str(kind)),
        )
        if event.rating is not None and not self._is_on_scale(event.rating):
            if self.scale is not None:
                low, high = self.scale
                raise RecduckError(f"rating {event.rating:g} is outside the scale; give one from {low:g} to {high:g}")
            if self.is_empty:
                raise RecduckError("the first rating needs a scale; add --scale LOW HIGH, such as --scale 1 5")
            raise RecduckError("this data has no ratings; omit the rating, or give a quantity with --amount")
        return event

    def accepts(self, event: Event) -> bool:
        """Whether `event` is still valid: a load can change the scale or the kinds while it waits in the inbox."""
        has_known_kind = event.kind is None or incoming.get_kind_key(event.kind) in self.meanings
        return has_known_kind and (event.rating is None or self._is_on_scale(event.rating))

    def get_meaning_code(self, kind: str) -> int:
        return incoming.MEANING_CODES[self.meanings[incoming.get_kind_key(kind)]]

    def is_like(self, rating: float) -> bool:
        return self.like_at is not None and rating >= self.like_at

    def _is_on_scale(self, rating: float) -> bool:
        return self.scale is not None and self.scale[0] <= rating <= self.scale[1]

    def _parse_kind(self, kind: str) -> str:
        meaning = self.meanings.get(incoming.get_kind_key(kind))
        if meaning is None:
            known = ", ".join(dict.fromkeys([*self.kinds, "purchase", "like", "view", "cart", "dislike"]))
            raise UsageError(f"unknown kind of event '{kind}'; give --event one of {known}")
        if meaning == "ignore":
            raise RecduckError(f"this database ignores events of the kind '{kind}', so there is nothing to record")
        return kind.strip().lower()


def _parse_number(name: str, value: float | None) -> float | None:
    try:
        if value is None or math.isfinite(float(value)):
            return None if value is None else float(value)
    except TypeError, ValueError:
        pass
    raise UsageError(f"the {name} must be a number, not {value!r}")
