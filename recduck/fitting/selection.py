"""Learn the blend, measure it against single models, and choose.

What is done, and in which order, depends on the data alone. The clock can only cut it short.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain, islice

from recduck.evaluation.metrics import Board, Trial, advice_for_orders
from recduck.evaluation.options import RAN_OUT, EvaluationOptions
from recduck.fitting.blend_training import learn
from recduck.fitting.folds import LEAST_USERS, Window, windows
from recduck.fitting.parallel import abreast
from recduck.models.blend.signals import EASE_SPEC
from recduck.models.spec import DEFAULT_MODEL, Spec, parse_spec
from recduck.results import Choice
from recduck.store.snapshot import Snapshot

FLOOR = "popular"
# None has `freshness`, which would give a new item no score, and let one late order lead every list.
RIVALS = ("trending", EASE_SPEC)
_COUNTING_RIVALS = ("item-cf:k=100,shrink=10", "rp3beta")  # like `together`, a sparse sample would overrate them
_STORED = f"{DEFAULT_MODEL} (stored)"
_WITHIN_REACH = 0.9  # a rival that scores less than this share of the blend is measured no further
_WORK_AHEAD = 3  # one more window, and then learning and measuring, take about twice the time so far


@dataclass
class Clock:
    budget: float
    started: float = field(default_factory=time.monotonic)
    ran_out: bool = False

    @property
    def spent(self) -> float:
        return time.monotonic() - self.started

    def allows(self, total: float) -> bool:
        self.ran_out |= total > self.budget
        return not self.ran_out


def select_model(snapshot: Snapshot, plan: EvaluationOptions, only: Spec | None = None) -> Choice:
    """With `only`, that blend is learned and kept, whatever it measures."""
    clock, notes, blend = Clock(plan.budget), list[str](), only or parse_spec(DEFAULT_MODEL)
    stored = parse_spec(snapshot.settings.model) if snapshot.settings.model and not only else None
    with ExitStack() as stack:
        with snapshot.session.progress("Building the signals", None):
            made = _with_signals(windows(stack, snapshot, plan, int(blend["k"]), notes), clock, snapshot.limits.threads)
        with snapshot.session.progress("Learning the blend", None):
            blend = learn(made, blend, is_hurried=not clock.allows(clock.spent))
        if not (trials := {trial: window for window in made if (trial := window.trial())}):
            kept = stored or blend
            verdict = f"There is too little data on what users chose anew to compare models, so {kept} stands"
            note = "; ".join(filter(None, [verdict, advice_for_orders(snapshot)]))
            return Choice.from_unmeasured(
                kept.format_with_coefficients(snapshot.settings.model), str(kept), [f"{note}."]
            )
        rivals = RIVALS if made[0].is_sparse else RIVALS + _COUNTING_RIVALS
        race = Race(trials, blend, stored, () if only else rivals)
        with snapshot.session.progress("Comparing models", None):
            race.run(clock)
        chosen, reason = (str(blend), "it was asked for") if only else race.winner()
        rows, users = race.leaderboard(chosen)
    ending = f"{RAN_OUT}, and a larger --budget may find better" if clock.ran_out else "the search finished"
    notes += [
        f"Validated on: {'; '.join(window.description for window in made)}.",
        f"Tried {len(rows)} models on {users:,} users; {ending}.",
        f"Chose {chosen}: {reason}.",
    ]
    return Choice(race.specs[chosen].format_with_coefficients(snapshot.settings.model), rows, notes)


def _with_signals(made: Iterator[Window], clock: Clock, threads: int) -> list[Window]:
    """The first window, and those after it that the budget allows."""

    def build(window: Window) -> Window | None:
        if window is not first[0] and not clock.allows(clock.spent * _WORK_AHEAD):
            return None
        return window if window.signals else None

    first = [*islice(made, 1)]
    return [window for window in abreast(build, chain(first, made), threads) if window]


class Race:
    """The contenders, by their labels. The incumbent is the stored model, or else the blend."""

    def __init__(self, trials: dict[Trial, Window], blend: Spec, stored: Spec | None, rivals: tuple[str, ...]) -> None:
        self.trials, self._windows = list(trials), trials
        self.board, self.blend = Board(self.trials[0].snapshot.session), str(blend)
        specs = {str(spec): spec for spec in (blend, *map(parse_spec, (FLOOR, *rivals)))}
        if stored and stored != blend:
            specs[_STORED if stored.model.has_coefficients else str(stored)] = stored
        has_times = all(trial.snapshot.settings.newest_at for trial in trials)  # a window's past may be a single moment
        self.specs = {label: spec for label, spec in specs.items() if has_times or not spec.needs_times}
        kept = [label for label, spec in self.specs.items() if spec == stored]
        self.incumbent, self.role = (kept[0], "stored model") if kept else (self.blend, "default")
        self.dropped: dict[str, float] = {}  # with their shares of the blend's score

    def run(self, clock: Clock) -> None:
        """The blend, the floor and the incumbent are measured whatever the budget: there is no choice without them."""
        first, *others = self.trials
        for label, spec in self.specs.items():
            if label in (self.blend, FLOOR, self.incumbent):
                self._measure(label, spec, self.trials)
            elif clock.allows(clock.spent):
                self._measure(label, spec, [first])
                pace = self.board.ndcg(self.blend, fold=0)
                if others and (score := self.board.ndcg(label, fold=0)) < _WITHIN_REACH * pace:
                    self.board.forget(label)
                    self.dropped[label] = score / pace
                else:
                    self._measure(label, spec, others)

    def _measure(self, label: str, spec: Spec, trials: list[Trial]) -> None:
        def measure(trial: Trial) -> None:
            if weights := self._windows[trial].reuse_signals(spec):
                trial.scorers.set_weights(spec, weights)
            self.board.measure(trial, spec, label, self.trials.index(trial))
            trial.scorers.clear()  # the weights are large, and of no more use

        abreast(measure, trials, self.trials[0].snapshot.limits.threads)

    def winner(self) -> tuple[str, str]:
        """And why. A model with something to lose, by being stored or by knowing reorders, does not lose to noise."""
        scores = {row.model: round(row.ndcg, 9) for row in self.board.summary()}
        best, incumbent, role = max(scores, key=lambda label: scores[label]), self.incumbent, self.role
        if sum(len(trial.users) for trial in self.trials) < LEAST_USERS:
            return incumbent, f"it is the {role}, and there are too few users to prefer another"
        if scores[incumbent] == scores[best]:
            return incumbent, f"it is the {role}, and measures best"
        if self.board.leads(best)[incumbent]:
            return best, f"it beats the {role}, {incumbent}, by more than noise"
        if scores[incumbent] < scores[FLOOR]:
            return best, f"the {role}, {incumbent}, falls below {FLOOR}"
        if role == "default" and not self.specs[incumbent].ranking_model.predicts_reorders(self.specs[incumbent]):
            return best, f"it measures a little better than the {role}, {incumbent}"
        return incumbent, f"it is the {role}, and the lead of {best} is within noise"

    def leaderboard(self, chosen: str) -> tuple[list[tuple[object, ...]], int]:
        """Rows of `Contender`, and how many users they rest on."""
        summary, remarks = (
            self.board.summary(),
            {FLOOR: "floor", self.incumbent: self.role.split()[0], chosen: "chosen"},
        )
        rows: list[tuple[object, ...]] = [
            (row.model, row.ndcg, row.recall, row.coverage, remarks.get(row.model)) for row in summary
        ]
        for label in sorted(self.dropped, key=lambda label: -self.dropped[label]):
            rows.append((label, None, None, None, f"dropped at {self.dropped[label]:.0%} of the blend"))
        return [(rank, *row) for rank, row in enumerate(rows, 1)], summary[0].users
