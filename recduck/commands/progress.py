"""Progress on stderr: a delayed bar on a terminal, and otherwise one log line before each large task."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

lazy from rich import progress
lazy from rich.console import Console

from recduck.commands.render import escape_control_characters, print_note
from recduck.runtime.session import Advance

_BAR_DELAY_SECONDS = 0.6
_LARGE_OPERATION_COUNT = 5e9  # joined rows; the kernel processes about 2e9 per second on two cores


@dataclass(eq=False)
class _Task:
    label: str
    total: float | None
    completed: float = 0
    rich_task_id: Any = None


class _ProgressBars:
    """The active tasks. Rich is imported only after `_BAR_DELAY_SECONDS`, so short commands skip it and show no bar."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._tasks: list[_Task] = []
        self._display: Any = None

    @contextmanager
    def track_task(self, label: str, total: float | None) -> Iterator[Advance]:
        """Yield a callback that advances the task. `total` is its size, or None if that is unknown."""
        if total and total >= _LARGE_OPERATION_COUNT and not label.startswith(("Reading", "Downloading")):
            label = f"{label} ({total / 1e9:,.0f} billion steps)"
            if not sys.stderr.isatty():
                print_note(label)
        task = _Task(escape_control_characters(label), total)
        timer = threading.Timer(_BAR_DELAY_SECONDS, self._show_bar, [task])
        timer.daemon = True

        def advance(increment: float) -> None:
            task.completed += increment
            with self._lock:
                if self._display and task.rich_task_id is not None:
                    self._display.update(task.rich_task_id, completed=task.completed)

        self._tasks.append(task)
        if sys.stderr.isatty():
            timer.start()
        try:
            yield advance
        finally:
            timer.cancel()
            self._finish_task(task)

    def _show_bar(self, task: _Task) -> None:
        with self._lock:
            if task not in self._tasks:
                return
            if self._display is None:
                self._display = progress.Progress(
                    progress.TextColumn("{task.description}", markup=False),
                    progress.BarColumn(),
                    progress.TaskProgressColumn(),
                    progress.TimeRemainingColumn(),
                    console=Console(stderr=True),
                    transient=True,
                    redirect_stdout=False,
                )
                self._display.start()
            task.rich_task_id = self._display.add_task(task.label, total=task.total, completed=task.completed)

    def _finish_task(self, task: _Task) -> None:
        with self._lock:
            if task in self._tasks:
                self._tasks.remove(task)
            if self._display and task.rich_task_id is not None:
                self._display.remove_task(task.rich_task_id)
                if not self._display.tasks:
                    self._display.stop()
                    self._display = None


PROGRESS_BARS = _ProgressBars()
