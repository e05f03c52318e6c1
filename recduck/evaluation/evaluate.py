"""`evaluate`: split, run each model, measure, and give a verdict."""

from collections.abc import Callable
from typing import Any

from recduck.errors import RecduckError, UsageError
from recduck.evaluation import report_data, splits
from recduck.evaluation.html_report import page
from recduck.evaluation.metrics import Board, Ledger, Trial, measure_errors
from recduck.evaluation.options import RAN_OUT, EvaluationOptions
from recduck.evaluation.result import Evaluation
from recduck.evaluation.training_database import Lab, Split, lab_for
from recduck.export import replace_atomically
from recduck.messages import format_message
from recduck.models.spec import RATING_MODEL, UNFITTED_MODEL, Spec, is_auto, parse_spec
from recduck.recommending import predict
from recduck.recommending.filters import Filters
from recduck.results import Choice, Result
from recduck.runtime.quoting import quote_text_list
from recduck.store.snapshot import Snapshot

# Each row's label and its spec; None is the whole selection of `fit`.
type Entrants = dict[str, Spec | None]
type Chooser = Callable[[Snapshot, EvaluationOptions, Spec | None], Choice]  # the search of `fit`


def evaluate_models(snapshot: Snapshot, models: list[str], plan: EvaluationOptions, choose: Chooser) -> Evaluation:
    entrants, curves = _entrants(models or _usual(snapshot, plan), plan, snapshot.settings.model)
    if plan.report:
        entrants.setdefault(report_data.BASELINE, parse_spec(report_data.BASELINE))
    for spec in filter(None, entrants.values()):
        spec.validate_data(snapshot)
    order = f"list_position({quote_text_list(entrants)}, model)" if plan.sweep else None
    if plan.task == "predict":
        predict.resolve_rating_spec(snapshot, RATING_MODEL)
    with lab_for(snapshot.session) as lab:
        if plan.task == "rank":
            result = _rank(lab, plan, entrants, order, choose)
        else:
            result = _predict(lab, plan, entrants, order)
    result.swept, result.curves = plan.swept[0] if plan.swept else None, curves
    return result


def _usual(snapshot: Snapshot, plan: EvaluationOptions) -> list[str]:
    if plan.task == "predict":
        return [RATING_MODEL, "baseline", *(["fuzzy"] if snapshot.has_genres and not plan.sweep else [])]
    if plan.sweep:
        return [UNFITTED_MODEL, "popular"]
    trending = ["trending"] if snapshot.settings.newest_at else []
    return ["popular", *trending, UNFITTED_MODEL, "item-cf", "rp3beta", "ease", "auto"]


def _entrants(
    models: list[str], plan: EvaluationOptions, fitted: str | None
) -> tuple[Entrants, dict[str, dict[float, str]]]:
    entrants: Entrants = {}
    curves = {}
    for model in models:
        if is_auto(model) and plan.task == "rank":
            entrants["auto"] = None
            continue
        spec = parse_spec(model, plan.task, fitted)
        if not plan.swept or plan.swept[0] not in spec.options:
            entrants[str(spec)] = spec
            continue
        key, values = plan.swept
        base = spec.with_options(**{key: spec.model.all_options[key].default}).bind_fitted(None)
        specs = {each.format_label(key): each for each in (spec.with_options(**{key: value}) for value in values)}
        entrants |= specs
        if not isinstance(spec.options[key], str):
            curves[str(base)] = {each[key]: label for label, each in specs.items()}
    if plan.swept and not any(spec and plan.swept[0] in spec.options for spec in entrants.values()):
        raise UsageError(f"none of these models has the option '{plan.swept[0]}'; `recduck models` lists their options")
    return entrants, curves


def _rank(lab: Lab, plan: EvaluationOptions, entrants: Entrants, order: str | None, choose: Chooser) -> Evaluation:
    board, notes, of_searches = Board(lab.session), [], list[str]()

    def searched(trained: Snapshot, split: Split, only: Spec | None) -> Spec:
        choice = choose(trained, EvaluationOptions(split=split.kind, seed=plan.seed, budget=plan.budget), only)
        of_searches.extend(choice.notes)
        return parse_spec(choice.model)

    for fold, (split, description) in enumerate(splits.folds(lab, plan)):
        trained = lab.train(split)
        trial = Trial(trained, split, plan.n, Filters(include_seen=plan.include_seen, fill=plan.fill))
        if fold == 0:
            notes += [f"Split: {description}.", _who_is_scored(lab, plan, split)]
        specs = {label: spec for label, spec in entrants.items() if spec}
        for label, spec in specs.items():
            # A stored blend has learned from the held-out rows too.
            if spec.needs_training or (
                spec.coefficients and spec.fitted and spec.coefficients == spec.fitted.coefficients
            ):
                specs[label] = searched(trained, split, spec)
        if "auto" in entrants:
            specs["auto"] = searched(trained, split, None)
            notes.append(
                f"auto chose {specs['auto']} from the training rows{f' of fold {fold}' if plan.folds else ''}."
            )
        with lab.session.progress("Evaluating", len(specs)) as advance:
            # The largest k first: smaller ones reuse its neighbours.
            for label in sorted(specs, key=lambda label: (specs[label].name, -float(specs[label].options.get("k", 0)))):
                board.measure(trial, specs[label], label, fold)
                advance(1)
    if any(RAN_OUT in note for note in of_searches):
        notes.append(
            format_message(f"In a search, {RAN_OUT}, so another run may differ; a larger --budget may find better.")
        )
    result = board.summary(order)
    best = max(result, key=lambda row: row.ndcg)
    figure = f"{best.ndcg:.4f}"
    if best.ndcg_low is not None:
        figure += f" (95% interval {best.ndcg_low:.4f} to {best.ndcg_high:.4f})"
    verdict = f"Best nDCG@{plan.n}: {best.model}, {figure}."
    evaluation = _report(result, plan, notes, verdict, board.leads(best.model), board.users)
    if plan.report:
        with replace_atomically(plan.report) as draft:
            draft.write_text(
                page(evaluation, report_data.gather(trial, board, result, specs, plan.seed)), encoding="utf-8"
            )
    return evaluation


def _who_is_scored(lab: Lab, plan: EvaluationOptions, split: Split) -> str:
    cold, held = lab.session.fetch_rows(f"""
        select count(*) filter (where user_id not in (select user_id from recduck_user_codes)), count(*)
        from (select distinct user_id from {split.held})
    """)[0]
    like = "held-out like" if plan.include_seen else "held-out like of a new item"
    return (
        f"Users scored{' in the first fold' if plan.folds else ''}: {split.users:,}."
        f" Left out: {cold:,} with no training row, {held - cold - split.users:,} with no {like}."
    )


def _predict(lab: Lab, plan: EvaluationOptions, entrants: Entrants, order: str | None) -> Evaluation:
    session, errors = lab.session, Ledger(lab.session)
    for fold, (split, description) in enumerate(splits.folds(lab, plan)):
        trained, notes = lab.train(split), [f"Split: {description}."]
        if not all(
            session.fetch_rows(f"from {rows} where rating is not null limit 1") for rows in (split.held, "recduck_rows")
        ):
            raise RecduckError("the split leaves no rating to train on, or none to predict; try another, or more data")
        for label, spec in entrants.items():
            assert spec is not None
            measure_errors(trained, split, spec, errors, label, fold)
    result = session.fetch_result(f"from recduck_error_summary('{errors.table}') order by {order or 'rmse, model'}")
    best = min(result, key=lambda row: row.rmse)
    leads = errors.leads(
        best.model, f"select model, user_id, -sum(rmse * rmse * rows) as score from {errors.table} group by all"
    )
    return _report(result, plan, notes, f"Best RMSE: {best.model}, {best.rmse:.4f}.", leads, errors)


def _report(
    result: Result[Any], plan: EvaluationOptions, notes: list[str], verdict: str, leads: dict[str, bool], users: Ledger
) -> Evaluation:
    evaluation = Evaluation(result, plan.n)
    evaluation.notes = notes
    if len(result) > 1:
        close = [row.model for row in result if not leads.get(row.model, True)]
        rivals = f"It cannot be told apart from {', '.join(close)}." if close else "It is ahead of each other model."
        evaluation.notes.append(f"{verdict} {rivals}")
    if plan.per_user:
        evaluation.per_user = users.session.fetch_result(f"from {users.table} order by model, fold, user_id")
    return evaluation
