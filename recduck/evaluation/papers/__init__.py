"""`reproduce`: run one of the two source experiments through the product's own models and evaluator."""

from recduck.errors import UsageError
from recduck.evaluation.options import EvaluationOptions
from recduck.evaluation.papers import fuzzy, usercf
from recduck.evaluation.result import Evaluation
from recduck.evaluation.training_database import lab_for
from recduck.runtime.session import Session
from recduck.store.settings import require_data


def reproduce_experiment(session: Session, experiment: str, repeats: int | None, seed: int) -> Evaluation:
    if experiment not in ("usercf", "fuzzy"):
        raise UsageError(f"unknown experiment '{experiment}'; choose usercf or fuzzy")
    if repeats is not None and repeats < 1:
        raise UsageError("--repeats must be 1 or more")
    EvaluationOptions(seed=seed)
    require_data(session)
    with lab_for(session) as lab:
        if experiment == "usercf":
            return usercf.run(lab, repeats or 1, seed)
        return fuzzy.run(lab, repeats or 3, seed)
