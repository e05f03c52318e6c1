"""The UserCF note's experiment, by the usual protocol for Xiang Liang's Recommender System Practice."""

import random
from itertools import pairwise

import numpy as np

from recduck.errors import UsageError
from recduck.evaluation.metrics import Board, Trial
from recduck.evaluation.result import Evaluation, verdict
from recduck.evaluation.training_database import Lab
from recduck.models.spec import parse_spec
from recduck.recommending.filters import Filters
from recduck.runtime.quoting import quote_text_list

_FOLDS = 8
_KS = (5, 10, 20, 40, 80, 160)
_CURVE = {float(k): f"user-cf:k={k}" for k in _KS}
_MODELS = ["random", "popular", *_CURVE.values(), "user-iif:k=80", "item-cf:k=10", "item-iuf:k=10"]
# With few neighbours many items tie, and giving a tie to the better-liked item lifts precision: by this much.
_TIES_BY_ID = {f"k={k}, id ties": f"user-cf:k={k}" for k in (10, 5)}


def run(lab: Lab, repeats: int, seed: int) -> Evaluation:
    if repeats > _FOLDS:
        raise UsageError(f"the usercf experiment has {_FOLDS} folds; give --repeats at most that")
    session = lab.session
    lab.scale = lab.like_at = None
    session.con.execute(f"""
        create view recduck_unrated as
        select * replace (
            null::double as rating, null::double as amount, null::timestamp as rated_at,
            null::varchar as kind, null::tinyint as meaning
        )
        from {lab.source}
    """)
    (events,) = session.fetch_arrays(f"select event_id from {lab.source} order by event_id")
    draw, board = random.Random(1 + seed), Board(session)
    fold_of = np.array([draw.randint(0, _FOLDS - 1) for _ in events])
    for fold in range(repeats):
        with session.register_arrays("recduck_fold", event_id=events[fold_of == fold]) as held:
            split = lab.hold_out(f"from {held}", source="recduck_unrated")
        trial = Trial(lab.train(split), split, 10, Filters(fill=False))
        with session.progress(f"Fold {fold}", len(_MODELS)) as advance:
            for model in reversed(_MODELS):  # the largest k first: smaller ones reuse its neighbours
                board.measure(trial, parse_spec(model), model, fold)
                advance(1)
            for label, model in _TIES_BY_ID.items():
                board.measure(trial, parse_spec(model), label, fold, trial.snapshot.id_ranks)
    result = Evaluation(board.summary(f"list_position({quote_text_list(_MODELS)}, model), model desc"))
    result.swept, result.curves = "k", {"user-cf": _CURVE}
    result.unplotted = {"random", *_TIES_BY_ID}
    which = "fold 0" if repeats == 1 else f"folds 0 to {repeats - 1}"
    result.notes = [
        f"Ratings ignored, lists of 10, no fills, {which} of {_FOLDS}: {(fold_of < repeats).sum():,} rows held out.",
        *_claims(result, board.leads("user-iif:k=80")["user-cf:k=80"]),
    ]
    return result


def _claims(result: Evaluation, iif_lead_is_clear: bool) -> list[str]:
    rows = {row.model: row for row in result}
    popular, plain, iif = rows["popular"], rows["user-cf:k=80"], rows["user-iif:k=80"]
    curve = [rows[label] for label in _CURVE.values()]
    peak = max(_KS, key=lambda k: rows[_CURVE[k]].precision)

    def against(metric: str, first: object, second: object, word: str = "against") -> str:
        return f"{metric.replace('_', ' ')} {getattr(first, metric) or 0:.4f} {word} {getattr(second, metric) or 0:.4f}"

    def moves(metric: str, sign: int) -> bool:
        return all(sign * ((getattr(b, metric) or 0) - (getattr(a, metric) or 0)) > 0 for a, b in pairwise(curve))

    return [
        verdict(
            "UserCF about doubles MostPopular",
            plain.precision > 1.8 * popular.precision and plain.pooled_recall > 1.8 * popular.pooled_recall,
            f"{against('precision', plain, popular)}, {against('pooled_recall', plain, popular)}",
        ),
        verdict(
            "its coverage is far higher", plain.coverage > 2 * popular.coverage, against("coverage", plain, popular)
        ),
        verdict(
            "its items are less popular",
            (plain.popularity or 0) < (popular.popularity or 0),
            against("popularity", plain, popular),
        ),
        verdict("accuracy peaks near K = 80", peak == 80, f"precision is highest at K = {peak}"),
        verdict("coverage falls as K grows", moves("coverage", -1), against("coverage", curve[0], curve[-1], "to")),
        verdict("popularity rises with K", moves("popularity", 1), against("popularity", curve[0], curve[-1], "to")),
        verdict(
            "IIF is an improvement",
            iif.precision > plain.precision and iif.pooled_recall > plain.pooled_recall,
            f"{against('precision', iif, plain)}, {against('coverage', iif, plain)};"
            f" its gain in nDCG is {'more than' if iif_lead_is_clear else 'within'} noise",
        ),
    ]
