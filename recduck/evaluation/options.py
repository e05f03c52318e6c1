"""The options of an evaluation, checked."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from recduck.errors import UsageError
from recduck.models.base import Task
from recduck.store.ids import validate_list_length

RAN_OUT = "the budget ran out"  # what the notes of such a search say


@dataclass(frozen=True)
class EvaluationOptions:
    task: Task = "rank"
    n: int = 10
    split: str | None = None
    cutoff: str | date | None = None
    holdout: float = 0.2
    folds: int | None = None
    test: Any = None
    seed: int = 0
    include_seen: bool = False
    fill: bool = True
    sweep: str | None = None
    budget: float = 60
    per_user: bool = False
    report: Path | None = None

    def __post_init__(self) -> None:
        validate_list_length(self.n)
        ways = {self.split, self.cutoff is not None and "time", self.folds is not None and "random"} - {None, False}
        for is_wrong, message in (
            (self.task not in ("rank", "predict"), f"the task is rank or predict, not '{self.task}'"),
            (
                self.split not in (None, "random", "time", "last"),
                f"the split is random, time or last, not '{self.split}'",
            ),
            (len(ways) + (self.test is not None) > 1, "--split, --cutoff, --folds and --test disagree; keep one"),
            (
                self.task == "predict" and (self.include_seen or not self.fill or self.n != EvaluationOptions.n),
                "--include-seen, --no-fill and n are about lists, and the task is to predict; leave them out",
            ),
            (
                self.holdout != EvaluationOptions.holdout
                and (self.cutoff or self.folds or self.test is not None or self.split == "last"),
                "--holdout sizes only a random split or a time split with no --cutoff; leave it out",
            ),
            (self.task == "predict" and self.report is not None, "--report is about lists; leave it out, or --task"),
            (not 0 < self.holdout < 1, "--holdout is a share between 0 and 1, such as 0.2"),
            (self.folds is not None and self.folds < 2, "--folds must be 2 or more"),
            (not self.budget > 0, "--budget must be a number of seconds above 0"),
            (not 0 <= self.seed < 2**62, "--seed must be a whole number from 0"),
        ):
            if is_wrong:
                raise UsageError(message)

    @property
    def cutoff_time(self) -> datetime | None:
        if self.cutoff is None:
            return None
        try:
            time = datetime.fromisoformat(str(self.cutoff).strip())
        except ValueError:
            raise UsageError(
                f"cannot read the cutoff '{self.cutoff}'; write it as 2024-03-01 or '2024-03-01 12:00'"
            ) from None
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time

    @property
    def swept(self) -> tuple[str, list[str]] | None:
        if self.sweep is None:
            return None
        key, _, listed = self.sweep.replace(" ", "").partition("=")
        if not (values := [value for value in listed.split(",") if value]):
            raise UsageError(f"cannot read the sweep '{self.sweep}'; write it as k=5,10,20")
        return key.lower(), values
