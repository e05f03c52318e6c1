"""The terms and genres of items as matrices. NumPy and SciPy are enough for these, so numba is not imported."""

from dataclasses import dataclass
from functools import cached_property

lazy import numpy as np
lazy from scipy.sparse import csc_array, csr_array

from recduck.runtime.session import Session

# A dataclass evaluates its field types, and these aliases defer the imports.
type Array = np.ndarray
type SparseArray = csr_array

NUMBERED_GENRES = "recduck_genres join recduck_genre_index using (genre)"


@dataclass(frozen=True)
class ItemTermMatrix:
    """The `share` column of `recduck_item_terms`."""

    item_numbers: Array  # of the items that have a term, sorted
    shares: SparseArray  # a row for each of those items, and a column for each term

    @classmethod
    def load(cls, session: Session) -> ItemTermMatrix:
        numbers, terms, shares = session.fetch_arrays(
            "select item_no, dense_rank() over (order by term) - 1, share from recduck_item_terms"
        )
        item_numbers, rows = np.unique(numbers, return_inverse=True)
        return cls(item_numbers, csr_array((shares, (rows, terms)), (len(item_numbers), terms.max(initial=0) + 1)))

    @property
    def nbytes(self) -> int:
        return int(12 * self.shares.nnz)

    @cached_property
    def term_items(self) -> csc_array:
        return self.shares.T

    def build_term_profiles(self, queries: Array, item_numbers: Array, weights: Array, query_count: int) -> csr_array:
        """Return a query-by-term matrix from feedback that is given as (query index, item number, weight) arrays."""
        rows, has_terms = self.find_rows(item_numbers)
        shape = query_count, len(self.item_numbers)
        return csr_array((weights[has_terms], (queries[has_terms], rows)), shape) @ self.shares

    def compute_scores(self, queries: Array, item_numbers: Array, weights: Array, query_count: int) -> Array:
        """Return the scores of `alike` for the same feedback, as a dense item-by-query matrix."""
        rows, has_terms = self.find_rows(item_numbers)
        feedback = np.zeros((len(self.item_numbers), query_count))
        feedback[rows, queries[has_terms]] = weights[has_terms]
        return self.shares @ (self.term_items @ feedback)

    def find_rows(self, item_numbers: Array) -> tuple[Array, Array]:
        """Return the rows of those `item_numbers` that have a term, and a mask of which ones do."""
        rows = self.item_numbers.searchsorted(item_numbers)
        has_terms = rows < self.item_numbers.searchsorted(item_numbers, "right")
        return rows[has_terms], has_terms


@dataclass(frozen=True)
class ItemGenreMatrix:
    """Genre memberships in CSR form. Items with equal memberships share one row, a genre set, and are scored once."""

    genres: list[str]
    set_offsets: Array  # where each genre set starts in the next two arrays
    genre_indexes: Array
    memberships: Array
    item_numbers: Array  # of the items that have a genre, sorted
    item_sets: Array  # the genre set of each of those items

    @classmethod
    def load(cls, session: Session) -> ItemGenreMatrix:
        item_numbers, item_sets = session.fetch_arrays("select item_no, set_no from recduck_genre_sets order by 1")
        entry_sets, genre_indexes, memberships = session.fetch_arrays(f"""
            select item_no, genre_index, weight from {NUMBERED_GENRES}
            where item_no in (select set_no from recduck_genre_sets) order by item_no, genre_index
        """)
        set_numbers, offsets = np.unique(entry_sets, return_index=True)
        genres = [genre for (genre,) in session.fetch_rows("select genre from recduck_genre_index order by 1")]
        return cls(genres, offsets, genre_indexes, memberships, item_numbers, np.searchsorted(set_numbers, item_sets))
