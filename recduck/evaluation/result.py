"""The result of an evaluation or an experiment."""

import os
from pathlib import Path
from typing import Any

from recduck.errors import RecduckError
from recduck.results import Result
lazy from recduck.evaluation.plotting import plot


class Evaluation(Result[Any]):
    """One row a model. `notes` holds the split and the verdict."""

    def __init__(self, result: Result, n: int = 10) -> None:
        super().__init__(result.types, result, result.notes)
        self.n = n
        self.swept: str | None = None  # the option that was swept
        self.curves: dict[str, dict[float, str]] = {}  # for each swept model, the row at each value
        self.unplotted: set[str] = set()
        self._per_user: Result | None = None

    @property
    def per_user(self) -> Result:
        if self._per_user is None:
            raise RecduckError("each user's results were not kept; evaluate with per_user=True")
        return self._per_user

    @per_user.setter
    def per_user(self, rows: Result) -> None:
        self._per_user = rows

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """Draw the metrics against the swept value, or the models side by side.

        Gives a matplotlib figure, which a notebook shows inline. With `path`, also writes a .png or .svg file.
        """
        return plot(self, None if path is None else Path(path))


def verdict(claim: str, holds: bool, evidence: str) -> str:
    return f"{'Holds' if holds else 'Does not hold'}: {claim} ({evidence})."
