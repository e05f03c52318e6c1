"""The histories that a model scores, as arrays for the engine and as tables for SQL."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from typing import Any

lazy import numpy as np
lazy from numpy import ndarray as Array

from recduck.store.dataset import Dataset
lazy from recduck.engine import kernel
lazy from recduck.engine.csr import CsrMatrix
lazy from recduck.engine.events import Timeline
lazy from recduck.engine.interactions import Interactions


class History(ABC):
    """The feedback of `query_count` queries, one per row. A query is a user, a basket, or a user with a basket."""

    dataset: Dataset
    query_count: int
    traits: tuple[str, ...] = ()  # given with a single query, in lower case

    @property
    @abstractmethod
    def interactions(self) -> Interactions: ...

    @property
    @abstractmethod
    def timeline(self) -> Timeline:
        """The positive feedback, at least, with its order in time. It can include items that `dataset` lacks."""

    @property
    @abstractmethod
    def user_indexes(self) -> Array:
        """The user index of each query, or -1 if `dataset` has none for it."""

    @property
    @abstractmethod
    def is_anonymous(self) -> Array:
        """Whether each query is a basket without a known user."""

    @abstractmethod
    def open_tables(self) -> AbstractContextManager[str]:
        """Yield the definitions of the CTEs `recduck_queries` and `recduck_query_history`."""

    def fetch_arrays(self, query: str) -> list[Any]:
        """Run a query that reads the CTEs of `open_tables`."""
        with self.open_tables() as tables:
            return self.dataset.fetch_arrays(f"with {tables} {query}")

    def fetch_item_matrix(self, source: str, value: str) -> CsrMatrix:
        """Return a query-by-item matrix from `source`, a table expression with user_no, item_no and `value`."""
        with self.open_tables() as tables:
            query = f"select query_index, item_no, {value} from {source} join recduck_queries using (user_no)"
            return self.dataset.fetch_item_matrix(f"with {tables} {query}", self.query_count)

    def list_weighted_feedback(self) -> tuple[Array, Array, Array]:
        """Return the query index, the item number and the feedback weight of every entry."""
        feedback, weights = self.interactions.feedback, self.interactions.feedback_weights
        return feedback.row_indices, self.dataset.item_map.numbers[feedback.indices], weights[feedback.data.astype(int)]


class BatchHistory(History):
    """The histories of several users. They include the rows of `incoming` unless `stored_only` is set."""

    def __init__(self, dataset: Dataset, user_indexes: Array, stored_only: bool = False) -> None:
        self.dataset, self.query_count = dataset, len(user_indexes)
        self._user_indexes, self._stored_only = user_indexes, stored_only

    @cached_property
    def interactions(self) -> Interactions:
        interactions = self.dataset.stored_interactions if self._stored_only else self.dataset.interactions
        is_everyone = np.array_equal(self._user_indexes, np.arange(interactions.feedback.row_count))
        return interactions if is_everyone else interactions.select_rows(self._user_indexes)

    @cached_property
    def timeline(self) -> Timeline:
        queries, numbers, feedback_types, negated_times, event_counts = self.fetch_arrays("""
            select
                query_index::int, item_no, (standing + 1)::utinyint, coalesce(-epoch_us(step_at), 1::bigint << 62),
                times::int
            from recduck_timed_feedback('recduck_query_history') join recduck_queries using (user_no)
        """)
        items, steps_since = self.dataset.item_map.get_indexes(numbers), np.empty(len(queries), np.int32)
        order = np.argsort(queries.astype(np.int64) << 32 | items)  # so that sums do not depend on SQL's row order
        matrix = CsrMatrix.from_coordinates(queries[order], items[order], (self.query_count, self.dataset.item_count))
        kernel.rank_within_rows(matrix.indptr, negated_times[order], steps_since)
        return Timeline(matrix.indptr, matrix.indices, feedback_types[order], steps_since, event_counts[order])

    @property
    def user_indexes(self) -> Array:
        return self._user_indexes

    @property
    def is_anonymous(self) -> Array:
        return np.zeros(self.query_count, bool)

    @contextmanager
    def open_tables(self) -> Iterator[str]:
        pairs = "recduck_stored_pairs" if self._stored_only else "recduck_pairs"
        with self.dataset.register_users(self._user_indexes) as queries:
            yield f"""
                recduck_queries as materialized ({queries}),
                recduck_query_history as not materialized (from {pairs} semi join recduck_queries using (user_no))
            """
