"""The items of a database, and the mapping from stored user and item numbers to array indexes."""

from dataclasses import dataclass
from functools import cached_property

lazy import numpy as np

from recduck.errors import RecduckError
from recduck.runtime.session import Session

type Array = np.ndarray  # a dataclass evaluates its field types, and this alias defers the import


@dataclass(frozen=True)
class IndexMap:
    """A stored number is its own index. Provisional numbers, which are negative, get the indexes after those."""

    stored_count: int
    provisional_numbers: Array  # sorted

    @classmethod
    def load(cls, session: Session, entity: str, view: str) -> IndexMap:
        """`entity` is "user" or "item", and `view` lists all of them."""
        stored_count = session.fetch_value(f"select coalesce(max({entity}_no) + 1, 0) from recduck_{entity}_codes")
        (provisional,) = session.fetch_arrays(f"select {entity}_no from {view} where {entity}_no < 0 order by 1")
        return cls(stored_count, provisional)

    @cached_property
    def size(self) -> int:
        return self.stored_count + len(self.provisional_numbers)

    @cached_property
    def numbers(self) -> Array:
        """The number at each index."""
        return np.concatenate([np.arange(self.stored_count), self.provisional_numbers])

    def get_index(self, number: int) -> int:
        return number if number >= 0 else int(self.get_indexes(np.array([number]))[0])

    def get_indexes(self, numbers: Array) -> Array:
        indexes = np.array(numbers, np.int64)
        indexes[indexes < 0] = self.stored_count + np.searchsorted(self.provisional_numbers, indexes[indexes < 0])
        if not np.array_equal(self.numbers.take(indexes, mode="clip"), numbers):  # the kernels do not check bounds
            raise RecduckError("another connection changed the database during this request; repeat the request")
        return indexes.astype(np.uint32)

    def scatter_values(self, numbers: Array, values: Array, default: object) -> Array:
        """Return an array with each of `values` at the index of its number, and `default` elsewhere."""
        array = np.full(self.size, default, object if isinstance(default, str | None) else None)
        array[self.get_indexes(numbers)] = values
        return array


@dataclass(frozen=True)
class Catalog:
    """Every item that has an event or a row in the item tables. The lists are ordered by item index."""

    item_ids: list[str]
    titles: list[str | None]
    item_numbers: dict[str, int]  # by item id

    @classmethod
    def load(cls, session: Session, item_map: IndexMap) -> Catalog:
        numbers, item_ids, titles = session.fetch_arrays("select item_no, item_id, title from recduck_stored_catalog")
        return cls(
            item_map.scatter_values(numbers, item_ids, "").tolist(),
            item_map.scatter_values(numbers, titles.tolist(), None).tolist(),
            dict(zip(item_ids.tolist(), numbers.tolist(), strict=True)),
        )

    @property
    def nbytes(self) -> int:
        return 250 * len(self.item_ids)


class UserNumbers(dict[str, int]):
    """The number of each stored user, by user id."""

    @classmethod
    def load(cls, session: Session) -> UserNumbers:
        numbers, cursor = cls(), session.con.execute("select user_id, user_no from recduck_user_codes")
        while rows := cursor.fetchmany(2048):  # in chunks, so that other threads get the GIL in between
            numbers.update(rows)
        return numbers

    @property
    def nbytes(self) -> int:
        return 130 * len(self)
