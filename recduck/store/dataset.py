"""The data that models read: one version of a database as immutable arrays, and the SQL that holds their formulas.

Each attribute is loaded on first use, and again only after one of its sources has changed. NumPy and numba are imported
by the attributes that need them, so that a request which SQL answers starts quickly.
"""

from __future__ import annotations  # or a NamedTuple would evaluate its field types, and so import them

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, NamedTuple

lazy import numpy as np
lazy from numpy import ndarray as Array

from recduck.runtime.session import Advance
from recduck.store.cache import CachedReader, Source, cached
from recduck.store.settings import Settings, require_data
lazy from recduck.engine.association import Associations
lazy from recduck.engine.csr import CsrMatrix, TopK
lazy from recduck.engine.interactions import Interactions
lazy from recduck.engine.top_k import TopKProduct
lazy from recduck.engine.weights import Weights
lazy from recduck.store import matrices
lazy from recduck.store.catalog import Catalog, IndexMap, UserNumbers
lazy from recduck.store.event_rules import EventRules
lazy from recduck.store.item_features import NUMBERED_GENRES, ItemGenreMatrix, ItemTermMatrix
lazy from recduck.store.partitions import LocalPartition, Partitioned


class ItemCounts(NamedTuple):
    """By item index, including pending events."""

    users: Array
    likes: Array


class Dataset(CachedReader):
    @cached(Source.ALL_DATA)
    def settings(self) -> Settings:
        return require_data(self._require_session())

    def require_data(self) -> Settings:
        """Raise if the database is empty."""
        return self.settings

    @cached(Source.ALL_DATA)
    def event_rules(self) -> EventRules:
        return EventRules.load(self._require_session())

    @cached(Source.CATALOG)
    def has_genres(self) -> bool:
        return bool(self.fetch_rows("select 1 from item_genres limit 1"))

    @cached(Source.CATALOG)
    def has_traits(self) -> bool:
        return bool(self.fetch_rows("select 1 from user_traits limit 1"))

    # Items

    @cached(Source.CATALOG)
    def item_map(self) -> IndexMap:
        return IndexMap.load(self._require_session(), "item", "recduck_stored_catalog")

    @property
    def item_count(self) -> int:
        return self.item_map.size

    @cached(Source.CATALOG)
    def catalog(self) -> Catalog:
        return Catalog.load(self._require_session(), self.item_map)

    @cached(Source.CATALOG)
    def id_ranks(self) -> Array:
        """Each item's rank in the order of the item ids."""
        return self._rank_items("item_id")

    @cached(Source.CATALOG | Source.STORED)
    def popularity_ranks(self) -> Array:
        """Each item's rank by its likes at the last load or fit, and then by id."""
        return self._rank_items("likes desc, item_id")

    @cached(Source.ALL_DATA)
    def item_counts(self) -> ItemCounts:
        numbers, *counts = self.fetch_arrays("select item_no, users, likes from recduck_catalog")
        return ItemCounts(*(self.item_map.scatter_values(numbers, values, 0) for values in counts))

    @cached(Source.CATALOG)
    def term_matrix(self) -> ItemTermMatrix:
        return ItemTermMatrix.load(self._require_session())

    @cached(Source.CATALOG)
    def term_vectors(self) -> CsrMatrix:
        """The TF-IDF vector of each item, at unit length and with sorted indices."""
        numbers, terms, weights = self.fetch_arrays(
            "select item_no, dense_rank() over (order by term) - 1, weight from recduck_item_terms order by 1, 2"
        )
        shape = self.item_count, terms.max(initial=0) + 1
        return CsrMatrix.from_coordinates(self.item_map.get_indexes(numbers), terms, shape, weights)

    @cached(Source.CATALOG)
    def genre_matrix(self) -> ItemGenreMatrix:
        return ItemGenreMatrix.load(self._require_session())

    @cached(Source.CATALOG | Source.CONNECTION, prefetch=False)
    def genre_table(self) -> str:
        """The name of a temporary table of (item_no, genre), where `genre` is an index into `genre_matrix.genres`."""
        query = f"select item_no, genre_index as genre from {NUMBERED_GENRES}"
        self._require_session().con.execute(f"create or replace temp table recduck_genre_numbers as {query}")
        return "recduck_genre_numbers"

    # Users

    @cached(Source.ALL_DATA, prefetch=False)
    def user_map(self) -> IndexMap:
        return IndexMap.load(self._require_session(), "user", "recduck_users")

    @cached(Source.STORED)
    def user_numbers(self) -> UserNumbers:
        return UserNumbers.load(self._require_session())

    @cached(Source.ALL_DATA)
    def provisional_user_indexes(self) -> dict[str, int]:
        """The index of each user who has no stored number, by user id."""
        user_ids, numbers = self.fetch_arrays("select user_id, user_no from recduck_users where user_no < 0")
        return dict(zip(user_ids.tolist(), self.user_map.get_indexes(numbers).tolist(), strict=True))

    @cached(Source.ALL_DATA)
    def user_ids(self) -> Array:
        """By user index."""
        numbers, user_ids = self.fetch_arrays("select user_no, user_id from recduck_users")
        return self.user_map.scatter_values(numbers, user_ids, None)

    # Interactions and weights

    @cached(Source.STORED)
    def feedback_weights(self) -> Array:
        """The weight of each feedback type of `recduck.engine.interactions`."""
        return self.fetch_arrays("select recduck_feedback_weight(range) from range(-1, 3) order by range")[0]

    @cached(Source.STORED)
    def stored_interactions(self) -> Interactions:
        """As of the last load or fit. It has no row or column for a provisional number."""
        session = self._require_session()
        return matrices.load_stored_interactions(session, self.item_map.stored_count, self.feedback_weights)

    @cached(Source.ALL_DATA)
    def _updated_interactions(self) -> Interactions | None:
        """None if they equal the stored ones."""
        users, items = self.user_map, self.item_map
        (numbers,) = self.fetch_arrays("select distinct user_no from recduck_numbered_pending_events order by 1")
        if not len(numbers) and (users.size, items.size) == (users.stored_count, items.stored_count):
            return None
        user_indexes = users.get_indexes(numbers)
        with self.register_users(user_indexes) as queries:
            rows = self.fetch_item_matrix(
                f"""with recduck_queries as materialized ({queries})
                select query_index, item_no, standing + 1
                from recduck_history('recduck_queries') join recduck_queries using (user_no)""",
                len(user_indexes),
            )
        updated = CsrMatrix(rows.indptr, rows.indices, rows.column_count, rows.data.astype(np.uint8))
        return self.stored_interactions.replace_rows(user_indexes, updated, users.size)

    @property
    def interactions(self) -> Interactions:
        """The stored interactions, updated with the rows of `incoming`."""
        return self._updated_interactions or self.stored_interactions

    @property
    def partitions(self) -> Partitioned[Dataset]:
        """A model whose `fit_weights` reads users only through this can also be fitted on Spark."""
        return LocalPartition(self, self)

    @cached(Source.ALL_DATA, prefetch=False)
    def like_counts(self) -> Array:
        """By item index, over all partitions."""
        return self.partitions.map(lambda partition: partition.interactions.item_likers.row_lengths).sum()

    @cached(Source.ALL_DATA, prefetch=False)
    def items_by_likes(self) -> Array:
        """The item indexes, sorted by `like_counts` and then by id."""
        return np.lexsort((self.id_ranks, -self.like_counts)).astype(np.uint32)

    @cached(Source.STORED | Source.CATALOG | Source.PENDING_ORDERS)
    def associations(self) -> Associations:
        """Which items share orders."""
        order_keys, numbers = self.fetch_arrays("select order_no, item_no from recduck_order_lines order by all")
        rows = np.cumsum(np.diff(order_keys, prepend=order_keys[:1]) != 0)
        shape = rows.max(initial=0) + 1, self.item_count
        order_items = CsrMatrix.from_coordinates(rows, self.item_map.get_indexes(numbers), shape)
        return Associations(order_items, self.fetch_value("select recduck_min_lift()"))

    @cached(Source.WEIGHTS, prefetch=False)
    def fitted_weights(self) -> Weights:
        """They can have fewer rows and columns than there are items."""
        return matrices.load_weights(self._require_session())

    # Evaluating SQL

    def fetch_rows(self, query: str, *parameters: object) -> list[tuple[Any, ...]]:
        return self._require_session().fetch_rows(query, *parameters)

    def fetch_value(self, query: str, *parameters: object) -> Any:
        return self._require_session().fetch_value(query, *parameters)

    def fetch_arrays(self, query: str) -> list[Any]:
        return self._require_session().fetch_arrays(query)

    def fetch_item_values(self, query: str, default: float = 1) -> Array:
        """Return an array by item index, from a query for (item_no, value)."""
        numbers, values = self.fetch_arrays(query)
        return self.item_map.scatter_values(numbers, values, float(default))

    def fetch_user_values(self, query: str) -> Array:
        """Return an array by user index, from a query for (user_no, value). A missing user gets 1."""
        numbers, values = self.fetch_arrays(query)
        return self.user_map.scatter_values(numbers, values, 1.0)

    def fetch_item_matrix(self, query: str, row_count: int) -> CsrMatrix:
        """Return a matrix with a column for each item, from a query for (row, item_no, value)."""
        rows, numbers, values = self.fetch_arrays(query)
        shape = row_count, self.item_count
        return CsrMatrix.from_coordinates(rows, self.item_map.get_indexes(numbers), shape, values)

    def evaluate_for_sizes(self, expression: str, sizes: Array) -> Array:
        """Evaluate a SQL expression of `size` for each of `sizes`. A size of 0 affects no score, and is taken as 1."""
        distinct_sizes, inverse = np.unique(sizes, return_inverse=True)
        with self.register_arrays("recduck_sizes", raw_size=distinct_sizes) as table:
            nonzero = f"select raw_size, coalesce(nullif(raw_size, 0), 1) as size from {table}"
            return self.fetch_arrays(f"select ({expression})::double from ({nonzero}) order by raw_size")[0][inverse]

    def evaluate_item_macro(self, macro: str, **columns: Array) -> Array:
        """Apply a table macro that returns (item_no, value) to `columns`, which are by item index. The default is 0."""
        with self.register_arrays("recduck_item_columns", item_no=self.item_map.numbers, **columns) as table:
            return self.fetch_item_values(f"from {macro}('{table}')", default=0)

    def create_temp_table(self, name: str, query: str) -> AbstractContextManager[str]:
        return self._require_session().create_temp_table(name, query)

    def register_arrays(self, name: str, **columns: Array) -> AbstractContextManager[str]:
        return self._require_session().register_arrays(name, **columns)

    @contextmanager
    def register_users(self, user_indexes: Array) -> Iterator[str]:
        """Yield a query for (user_no, user_id, query_index), where `query_index` is an index into `user_indexes`."""
        columns = {"user_no": self.user_map.numbers[user_indexes], "query_index": np.arange(len(user_indexes))}
        with self.register_arrays("recduck_batch_users", **columns) as table:
            yield f"select user_no, user_id, query_index from {table} join recduck_users using (user_no)"

    # Long computations

    def report_progress(self, label: str, total: float | None) -> AbstractContextManager[Advance]:
        return self._require_session().progress(label, total)

    def find_top_k(self, product: TopKProduct, rows: Array, k: int, label: str) -> TopK:
        """Return the top `k` of `rows`. For several rows, check the memory limit and report progress as `label`."""
        rows = np.asarray(rows, np.uint32)
        if len(rows) == 1:
            return product.compute_top_k(rows, k)
        self.limits.check_top_k_memory(len(rows), min(k, product.right.column_count))
        return product.compute_top_k(rows, k, self.limits.threads, partial(self.report_progress, label))

    def _rank_items(self, order: str) -> Array:
        query = f"select item_no, row_number() over (order by {order}) from recduck_stored_catalog"
        return self.fetch_item_values(query).astype(np.uint32)
