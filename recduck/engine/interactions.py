"""User-item feedback as sparse matrices."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import ndarray as Array

from recduck.engine.csr import CsrMatrix

DISLIKE, SEEN, INTEREST, LIKE = range(4)  # the feedback types of sql/store/merge.sql, plus 1


@dataclass(frozen=True)
class Interactions:
    """A row for each user, and a column for each item."""

    feedback: CsrMatrix  # its data are feedback types
    feedback_weights: Array  # by feedback type

    @property
    def nbytes(self) -> int:
        """Includes one or two of the derived matrices, which is as many as serving needs."""
        return 2 * self.feedback.nbytes

    @cached_property
    def seen(self) -> CsrMatrix:
        return CsrMatrix(self.feedback.indptr, self.feedback.indices, self.feedback.column_count)

    @cached_property
    def excluded(self) -> CsrMatrix:
        """The items that are not recommended to the user again."""
        return self.seen.filter_entries(self.feedback.data != INTEREST)

    @cached_property
    def likes(self) -> CsrMatrix:
        return self.seen.filter_entries(self.feedback.data == LIKE)

    @cached_property
    def positive_feedback(self) -> CsrMatrix:
        """Likes and interest, with their weights. It is the same object as `likes` if there is no interest."""
        if self.excluded is self.seen:
            return self.likes
        positive = self.feedback.filter_entries(self.feedback.data >= INTEREST)
        return CsrMatrix(positive.indptr, positive.indices, positive.column_count, self.feedback_weights[positive.data])

    @cached_property
    def item_users(self) -> CsrMatrix:
        """The transpose of `seen`."""
        return self.seen.transpose_pattern()

    @cached_property
    def item_likers(self) -> CsrMatrix:
        """The transpose of `likes`."""
        return self.item_users if self.likes is self.seen else self.likes.transpose_pattern()

    def select_rows(self, rows: Array) -> Interactions:
        return Interactions(self.feedback.select_rows(rows), self.feedback_weights)

    def replace_rows(self, rows: Array, feedback: CsrMatrix, row_count: int) -> Interactions:
        """Return a copy with `row_count` rows, in which the rows of `feedback` replace `rows`."""
        order = np.arange(row_count)
        order[rows] = row_count + np.arange(len(rows))
        stacked = CsrMatrix.stack_rows([self.feedback.resize(row_count, feedback.column_count), feedback])
        return Interactions(stacked.select_rows(order), self.feedback_weights)
