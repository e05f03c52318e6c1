"""Choose a split, and make each of its folds."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from recduck.errors import RecduckError
from recduck.evaluation.options import EvaluationOptions
from recduck.evaluation.training_database import Lab, Split
lazy from recduck.loading.staging import stage_test_events

ENOUGH_USERS = 300


def folds(lab: Lab, plan: EvaluationOptions) -> Iterator[tuple[Split, str]]:
    """Each split in turn, with its description."""
    if plan.test is not None:
        yield _given(lab, plan)
    elif plan.folds:
        for fold in range(plan.folds):
            split = _split(lab, plan, "fold", plan.seed, fold, plan.folds)
            yield split, f"{plan.folds} folds of each user's events, at random (seed {plan.seed})"
    elif plan.split == "random":
        yield _random(lab, plan)
    elif plan.split == "last":
        _require_times(lab)
        yield _split(lab, plan, "last", plan.seed), "leave-last-out: each user's newest event is held out"
    elif plan.split == "time" or plan.cutoff is not None:
        _require_times(lab)
        yield _by_time(lab, plan)
    elif lab.newest_at is None:
        yield _random(lab, plan, ", because the data has no times")
    elif (timed := _by_time(lab, plan))[0].users < ENOUGH_USERS:
        yield _random(lab, plan, f", because a time split leaves {timed[0].users} users to score, not {ENOUGH_USERS}")
    else:
        yield timed


def _split(lab: Lab, plan: EvaluationOptions, kind: str, *arguments: object) -> Split:
    with lab.session.progress("Splitting", None):
        held = f"from recduck_{kind}_split('{lab.source}', {', '.join(map(str, arguments))})"
        return replace(lab.hold_out(held, plan.include_seen), kind="random" if kind == "fold" else kind)


def _random(lab: Lab, plan: EvaluationOptions, reason: str = "") -> tuple[Split, str]:
    split = _split(lab, plan, "random", plan.seed, plan.holdout)
    return split, f"random, {plan.holdout:.0%} of each user's events (seed {plan.seed}){reason}"


def _by_time(lab: Lab, plan: EvaluationOptions) -> tuple[Split, str]:
    cutoff: datetime = plan.cutoff_time or lab.session.fetch_value(
        f"from recduck_cutoff('{lab.source}', {plan.holdout!r})"
    )
    untimed = lab.session.fetch_value(f"select count(*) from {lab.source} where rated_at is null")
    aside = f"; {untimed:,} events with no time stay in training" if untimed else ""
    return _split(lab, plan, "time", f"timestamp '{cutoff}'"), f"time, one cut for everyone at {cutoff} UTC{aside}"


def _given(lab: Lab, plan: EvaluationOptions) -> tuple[Split, str]:
    session = lab.session
    notes = stage_test_events(session, plan.test, "recduck_staged", scale=lab.scale)
    session.con.execute("create table recduck_tested as select *, recduck_meaning(kind) as meaning from recduck_staged")
    if lab.scale and not session.fetch_rows(
        "from recduck_tested where rating is not null or meaning is not null limit 1"
    ):
        raise RecduckError("the test rows have no ratings, so none is a like; add their rating column")
    unknown, example = session.fetch_rows(
        f"select count(*), min(item_id) from recduck_tested anti join {lab.source} using (item_id)"
    )[0]
    if unknown:
        notes.append(f"Test rows whose item is not in training: {unknown:,}, such as '{example}'.")
    split = lab.split(f"from {lab.source}", "from recduck_tested", plan.include_seen)
    return split, " ".join(["the given test rows, with the whole database for training", *(f"({x})" for x in notes)])


def _require_times(lab: Lab) -> None:
    if lab.newest_at is None:
        raise RecduckError("this data has no times to split by; use --split random")
