"""The stretches of the data on which `fit` learns and measures. Each has a past, and what users chose after it."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy import ndarray as Array

from recduck.engine.csr import CsrMatrix
from recduck.engine.weights import Weights
from recduck.errors import RecduckError
from recduck.evaluation.metrics import Trial
from recduck.evaluation.options import EvaluationOptions
from recduck.evaluation.training_database import Lab, Split, lab_for
from recduck.models.blend import Blend
from recduck.models.blend.signals import EASE_SPEC, Signals, compute_signals, list_signal_names
from recduck.models.spec import Spec, parse_spec
from recduck.recommending.filters import Filters
from recduck.store.snapshot import Snapshot

# Larger data is cut down, to what the budget allows (if that is at least the first figure) and the memory limit too.
_EVENTS, _EVENTS_A_SECOND, _BYTES_AN_EVENT = 200_000, 20_000, 1600
_ITEMS, _ITEMS_A_SECOND, _BYTES_AN_ITEM = 5000, 500, 60_000
_PUPILS = 6000  # users to learn from, over all the windows; more add time and little certainty
_JUDGES = 6000  # and to measure on
_SPARSE_BEYOND = 2  # a sample of one user in more than this is far sparser than the whole
_SPARSE_TABLES = 0.5  # of the usual links and dense items; in such a sample the rest would be mere chance
_NEWEST_SHARES = (0.1, 0.25)  # of the events, where the two stretches of time begin
LEAST_USERS = 20  # with fewer, chance would set the blend's mix, or choose the model
_FEW_USERS = 200  # where so few come back in the newest stretch, the two are joined
_ONE_IN = 20  # and where as few come back at all, under one in so many, a part of each history foresees the rest
_NEW = "recduck_new_hits"  # a window's table of the truth without reorders

type Cut = Callable[[Lab, int], Split]


@dataclass(frozen=True)
class Window:
    """A lab that is trained on the past. Its split's truth includes reorders."""

    description: str
    snapshot: Snapshot
    split: Split
    seed: int
    share: float  # of the users that the search can afford
    is_sparse: bool
    k: int  # of the blend

    @property
    def has_reorders(self) -> bool:
        return bool(
            self.snapshot.session.fetch_rows(
                f"from {self.split.truth} anti join {_NEW} using (user_id, item_id) limit 1"
            )
        )

    @cached_property
    def signals(self) -> Signals:
        """Three signals stand in for EASE where it has little data, so a sparse sample would overrate them."""
        overrated = {"broad", "together", "hop"} if self.is_sparse else set()
        return compute_signals(self.snapshot, self.k, list_signal_names(self.snapshot) - overrated)

    def reuse_signals(self, spec: Spec) -> Weights | None:
        """Return the weights of `spec` if the signals give them cheaply."""
        if isinstance(spec.model, Blend):
            return spec.model.fit_weights(self.snapshot, spec, self.signals)
        ease = self.signals.unscaled_ease
        return Weights(ease) if ease and spec.name == "ease" and spec.has_same_weights(parse_spec(EASE_SPEC)) else None

    def choices(self, with_reorders: bool) -> tuple[Array, CsrMatrix]:
        """Some users to learn from, and a row for each, of the items that they went on to like."""
        snapshot, truth = self.snapshot, self._some(self.split.truth if with_reorders else _NEW, _PUPILS, "asc")
        users, items = self.snapshot.session.fetch_arrays(f"""
            select user_no, item_no from ({truth})
            join recduck_user_codes using (user_id) join recduck_item_codes using (item_id)
            order by all
        """)
        users, rows = np.unique(users, return_inverse=True)
        return snapshot.user_map.get_indexes(users), CsrMatrix.from_coordinates(
            rows, snapshot.item_map.get_indexes(items), (len(users), snapshot.item_count)
        )

    def trial(self) -> Trial | None:
        """Lists of new items. Where there are users enough, they are not those who were learned from."""
        session, table = self.snapshot.session, "recduck_judged"
        if not session.fetch_value(f"create table {table} as {self._some(_NEW, _JUDGES, 'desc')}"):
            return None
        return Trial(self.snapshot, replace(self.split, truth=table), 10, Filters())

    def _some(self, truth: str, users: int, end: str) -> str:
        return f"""from {truth} where user_id in (
            select user_id from {truth} group by user_id
            order by hash(user_id, {self.seed}) {end} limit {math.ceil(users * self.share)}
        )"""


def windows(
    stack: ExitStack, snapshot: Snapshot, plan: EvaluationOptions, k: int, notes: list[str]
) -> Iterator[Window]:
    """The most telling first, since the budget may not reach the last. One that leaves no user to score is left out."""
    blank = stack.enter_context(lab_for(snapshot.session))
    events = snapshot.session.fetch_value(
        "select (select count(event_id) from recduck_rows) + count(*) from recduck_pending_events"
    )
    sampled, every = _sample(blank, stack.enter_context(blank.twin()), events, plan, notes)
    cuts = _cuts(sampled, plan.split, plan.seed)
    for description, cut in cuts.items():
        lab = replace(stack.enter_context(blank.twin()), source=sampled.source)
        if (made := cut(lab, plan.seed)).users:
            trained = lab.train(made)
            lab.session.fetch_rows(
                f"create table {_NEW} as from recduck_relevant_items('{made.held}', '{made.training}', false)"
            )
            if is_sparse := every > _SPARSE_BEYOND:
                trained.limits = replace(trained.limits, table_scale=_SPARSE_TABLES)
            yield Window(description, trained, made, plan.seed, 1 / len(cuts), is_sparse, k)


def _sample(blank: Lab, lab: Lab, events: int, plan: EvaluationOptions, notes: list[str]) -> tuple[Lab, int]:
    """The events go to `lab`. Items that are left out leave the catalogue of `blank`, which the windows copy."""
    session, memory, budget = lab.session, lab.session.limits.memory_bytes, plan.budget
    most_events = int(min(max(_EVENTS, budget * _EVENTS_A_SECOND), memory / _BYTES_AN_EVENT))
    if lab.newest_at and plan.split in (None, "time"):  # several windows
        most_events = max(min(most_events, _EVENTS), most_events // 2)
    most_items = int(min(max(_ITEMS, budget * _ITEMS_A_SECOND), memory / _BYTES_AN_ITEM))
    if (every := 1 + events // most_events) > 1:
        notes.append(f"The search uses one user in {every}.")
    session.con.execute(f"create table recduck_sample as from recduck_sample_events('{lab.source}', {every})")
    if session.fetch_value(f"create table recduck_rare as from recduck_rare_items('recduck_sample', {most_items})"):
        notes.append(f"The search uses the {most_items:,} busiest items.")
        for table in (
            "recduck_sample",
            *(f"{blank.session.catalog_name}.main.{name}" for name in ("items", "item_genres")),
        ):
            session.con.execute(f"delete from {table} where item_id in (from recduck_rare)")
    return replace(lab, source=f"{session.catalog_name}.main.recduck_sample"), every


def _cuts(lab: Lab, split: str | None, seed: int) -> dict[str, Cut]:
    shuffled, last_step = _by("random_split('{}', {}, 0.2)"), _by("step_split('{}')")
    at_random = {"a fifth of each user's events, at random": shuffled}
    if split == "random" or (split is None and lab.newest_at is None):
        return at_random
    if lab.newest_at is None:
        raise RecduckError("this data has no times to split by; use --split random")
    if split == "last":
        return {"each user's last event": _by("last_split('{}', {})")}
    late, early = (lab.session.fetch_value(f"from recduck_cutoff('{lab.source}', {share})") for share in _NEWEST_SHARES)
    weeks = {f"everything from {late}": _between(late, None)}
    if _between(late, None)(lab, seed).users < _FEW_USERS:
        returning = last_step(lab, seed).users if split is None else math.inf
        if returning < _FEW_USERS and shuffled(lab, seed).users >= _ONE_IN * max(returning, 1):
            return at_random
        weeks = {f"everything from {early}": _between(early, None)}
    elif early < late:
        weeks[f"from {early} until then"] = _between(early, late)
    if split == "time":
        return weeks
    newest, *earlier = weeks.items()
    return dict([newest, ("each user's last step", last_step), *earlier])


def _by(macro: str) -> Cut:
    return lambda lab, seed: lab.hold_out(f"from recduck_{macro.format(lab.source, seed)}", include_seen=True)


def _between(first: object, end: object) -> Cut:
    def cut(lab: Lab, seed: int) -> Split:
        before_end = f"rated_at < '{end}'" if end else "true"
        past = f"from {lab.source} where rated_at < '{first}' or rated_at is null"
        return lab.split(past, f"from {lab.source} where rated_at >= '{first}' and {before_end}", include_seen=True)

    return cut
