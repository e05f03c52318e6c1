"""The experiment of Ponizovkin (2017): three splits, and every row of the paper's two tables."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recduck.errors import RecduckError
from recduck.evaluation.metrics import Ledger, Trial, measure_errors
from recduck.evaluation.result import Evaluation, verdict
from recduck.evaluation.training_database import Lab, Split
from recduck.models.spec import parse_spec
from recduck.recommending import predict
from recduck.recommending.filters import Filters
from recduck.results import Result
from recduck.runtime.session import Session
from recduck.store.settings import convert_distance_to_rating
from recduck.store.snapshot import Snapshot

_EPSILON = 0.1
_N, _L = 10, 5
_CLOSE = 0.03  # a figure within this of the paper's counts as reproduced
_TIE = 0.05  # a lead of under 5%, or under 0.005, is a tie
_HITS = ("exact", "cosine", "hamming")

# The paper's tables 1 (precision) and 2 (MAE, NMAE, RMSE), by split and by our name for its rule.
_PRECISION: dict[int, dict[str, float | None]] = {
    1: {"genre-cosine": 0.32, "fuzzy-item": 0.55, "fuzzy-paper": 0.39, "random": None},
    2: {"genre-cosine": 0.24, "fuzzy-item": 0.53, "fuzzy-paper": 0.36, "random": None},
    3: {"fuzzy-paper": 0.81, "random": None},
}
_ERRORS: dict[int, dict[str, tuple[float, float, float]]] = {
    1: {
        "user-pearson": (0.14, 0.23, 0.19),
        "fuzzy-user": (0.08, 0.19, 0.13),
        "fuzzy-user:over=co-rated": (0.08, 0.19, 0.13),
        "fuzzy-paper": (0.14, 0.23, 0.21),
    },
    2: {
        "user-pearson": (0.16, 0.26, 0.21),
        "fuzzy-user": (0.10, 0.17, 0.18),
        "fuzzy-user:over=co-rated": (0.10, 0.17, 0.18),
        "fuzzy-paper": (0.16, 0.26, 0.22),
    },
    3: {"fuzzy-paper": (0.05, 0.04, 0.10)},
}
_FIGURES = "paper_precision precision precision_at_l average_precision ndcg"
_FIGURES += " answered mae paper_mae nmae paper_nmae rmse paper_rmse"
_COLUMNS = {"split": "BIGINT", "model": "VARCHAR", "hit": "VARCHAR", "users": "BIGINT"}
_COLUMNS |= dict.fromkeys(_FIGURES.split(), "DOUBLE")


@dataclass(frozen=True)
class _Ledgers:
    lists: Ledger
    short_lists: Ledger
    errors: Ledger


def run(lab: Lab, repeats: int, seed: int) -> Evaluation:
    session = lab.session
    if lab.scale is None or not Snapshot.from_session(session).has_genres:
        raise RecduckError("the fuzzy experiment needs ratings and genres; run it on MovieLens latest-small")
    lab.like_at = convert_distance_to_rating(_EPSILON, lab.scale)
    accurate, ledgers = [], _Ledgers(Ledger(session), Ledger(session), Ledger(session))
    with session.progress("Running the splits", repeats) as advance:
        for repeat in range(seed, seed + repeats):
            split = lab.hold_out(f"from recduck_random_split('{lab.source}', {repeat}, 0.2)")
            trained = _train(lab, split)
            _measure(trained, split, ledgers, 1, repeat)
            accurate.append(_keep_accurate_users(trained, split))
            _measure(trained, split, ledgers, 3, repeat)
            session.con.execute(f"""
                create or replace table recduck_groups as
                from recduck_homogeneous_split('{lab.source}', 'recduck_hamming', {repeat});
                create or replace view recduck_grouped as from {lab.source} semi join recduck_groups using (event_id)
            """)
            split = lab.hold_out("select event_id from recduck_groups where is_held", source="recduck_grouped")
            _measure(_train(lab, split), split, ledgers, 2, repeat)
            advance(1)
    rows = _rows(session, ledgers)
    result = Evaluation(Result(_COLUMNS, [[row.get(name) for name in _COLUMNS] for row in rows]))
    result.notes = [
        f"Seeds averaged: {repeats}. A like is {lab.like_at:g} or more; lists of {_N}, L = {_L}; ties at random;"
        " errors in units of distance. A hit is exact, or within 0.1 of a held-out like by cosine or Hamming distance.",
        f"Users in split 3: {np.mean(accurate):.1f} on average.",
        *_claims(result),
    ]
    return result


def _train(lab: Lab, split: Split) -> Snapshot:
    """Sets of genres are named by their items' numbers, which each training hands out anew."""
    trained = lab.train(split)
    for hit in _HITS[1:]:
        near = f"recduck_near_sets('recduck_genres', '{hit}', {_EPSILON})"
        lab.session.con.execute(f"create or replace table recduck_{hit} as from {near}")
    return trained


def _measure(trained: Snapshot, split: Split, ledgers: _Ledgers, number: int, repeat: int) -> None:
    session, truth = trained.session, split.truth
    if session.fetch_rows(f"from {truth} limit 1"):
        trial = Trial(trained, split, _N, Filters(fill=False))
        ties = np.random.default_rng(repeat).permutation(trained.item_count)
        ties = ties[np.argsort(trained.items_by_likes)]
        for model in _PRECISION[number]:
            with trial.listed(parse_spec(f"random:seed={repeat}" if model == "random" else model), ties) as lists:
                for hit in _HITS:
                    rule = truth if hit == "exact" else f"recduck_neighbor_hits('{lists}', '{truth}', 'recduck_{hit}')"
                    with session.create_temp_table("recduck_near_hits", f"from {rule}") as hits:
                        for ledger, n in ((ledgers.lists, _N), (ledgers.short_lists, _L)):
                            metrics = f"recduck_user_metrics('{lists}', '{truth}', '{hits}', {n})"
                            ledger.add(f"{number} {model} {hit}", repeat, metrics)
    for model in _ERRORS[number]:
        measure_errors(trained, split, parse_spec(model, "predict"), ledgers.errors, f"{number} {model}", repeat)


def _keep_accurate_users(trained: Snapshot, split: Split) -> int:
    session, pairs = trained.session, "(select 1 as position, user_id, item_id from ratings)"
    with (
        predict.open_predictions(trained, parse_spec("fuzzy-paper", "predict"), pairs) as query,
        session.create_temp_table("recduck_guesses", query) as guesses,
        session.create_temp_table(
            "recduck_accurate", f"from recduck_accurate_users('{guesses}', {_EPSILON})"
        ) as accurate,
    ):
        for table in (split.held, split.truth):
            session.con.execute(f"delete from {table} where user_id not in (from {accurate})")
        return int(session.fetch_value(f"select count(*) from {accurate}"))


def _rows(session: Session, ledgers: _Ledgers) -> list[dict[str, Any]]:
    """A row with nothing to measure, as when no user is accurate enough for split 3, keeps empty figures."""

    def by_model(query: str) -> dict[str, dict[str, Any]]:
        return {row.pop("model"): row for row in session.fetch_result(query).dicts()}

    users = "round(count(*) / count(distinct fold))::bigint as users"
    ranked = {}
    if not ledgers.lists.is_empty:
        ranked = by_model(f"""
            from (select model, {users}, avg(precision) as precision, avg(average_precision) as average_precision,
                avg(ndcg) as ndcg from {ledgers.lists.table} group by model)
            join (select model, avg(precision) as precision_at_l from {ledgers.short_lists.table} group by model)
            using (model)
        """)
    errors = by_model(f"""
        from recduck_distance_errors('{ledgers.errors.table}')
        join (select model, {users} from {ledgers.errors.table} group by model) using (model)
    """)
    return [
        {"split": split, "model": model, "hit": hit, "users": 0, "paper_precision": paper}
        | ranked.get(f"{split} {model} {hit}", {})
        for hit in _HITS
        for split, models in _PRECISION.items()
        for model, paper in models.items()
    ] + [
        {"split": split, "model": model, "users": 0, "paper_mae": mae, "paper_nmae": nmae, "paper_rmse": rmse}
        | errors.get(f"{split} {model}", {})
        for split, rules in _ERRORS.items()
        for model, (mae, nmae, rmse) in rules.items()
    ]


def _claims(result: Result[Any]) -> list[str]:
    figures = {(row.split, row.model, row.hit): row.precision if row.hit else row.mae for row in result}

    def better(claim: str, first: tuple[int, str], second: tuple[int, str], hit: str | None) -> str:
        a, b = figures[*first, hit], figures[*second, hit]
        if a is None or b is None:
            return f"Cannot be tested: {claim} (no user to score)."
        holds = (a - b if hit else b - a) > max(_TIE * min(a, b), _TIE / 10)
        return verdict(claim, holds, f"{f'precision by {hit} hits' if hit else 'MAE'} {a:.3f} against {b:.3f}")

    def reproduced(what: str, pairs: list[tuple[float | None, float]]) -> str:
        near = sum(ours is not None and abs(ours - paper) <= _CLOSE for ours, paper in pairs)
        return verdict(f"the paper's {what}", near == len(pairs), f"{near} of {len(pairs)} are within {_CLOSE}")

    cosine, item, paper = "genre-cosine", "fuzzy-item", "fuzzy-paper"
    return [
        *(
            reproduced(
                f"precisions, by {hit} hits",
                [(row.precision, row.paper_precision) for row in result if row.hit == hit and row.paper_precision],
            )
            for hit in _HITS
        ),
        reproduced("MAEs", [(row.mae, row.paper_mae) for row in result if not row.hit and ":" not in row.model]),
        *(better("the fuzzy item rule beats item CF", (1, item), (1, cosine), hit) for hit in _HITS),
        *(better("Pi_f beats item CF", (1, paper), (1, cosine), hit) for hit in ("exact", "hamming")),
        better("Pi_f beats our control, random", (1, paper), (1, "random"), "hamming"),
        better("item CF does worse on split 2, which is built to leave it no hits", (1, cosine), (2, cosine), "cosine"),
        better("the fuzzy item rule stays ahead of random on split 2", (2, item), (2, "random"), "hamming"),
        better("the fuzzy user rule beats user CF", (1, "fuzzy-user"), (1, "user-pearson"), None),
        better("user CF does worse on split 2", (1, "user-pearson"), (2, "user-pearson"), None),
        better("Pi_f ranks better where delta_c is accurate", (3, paper), (1, paper), "hamming"),
        better("Pi_f predicts better where delta_c is accurate", (3, paper), (1, paper), None),
    ]
