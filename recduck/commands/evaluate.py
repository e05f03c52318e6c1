"""The `evaluate` and `reproduce` commands."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from recduck.commands import render
from recduck.commands.options import CommonOptions, Seed
from recduck.database import Database, check_targets
from recduck.errors import UsageError
from recduck.export import IMAGE_SUFFIXES
from recduck.results import Result
lazy from recduck.evaluation.plotting import require_matplotlib
lazy from recduck.evaluation.result import Evaluation

Plot = Annotated[Path | None, typer.Option(metavar="FILE", help="Plot the results to a .png or .svg file.")]
_PER_USER_TABLE_COMMENT = "One row is one user's metrics for one model in one fold."


def _check_plot_target(database: Database, plot: Path | None, *inputs: object) -> None:
    if plot is not None:
        require_matplotlib()
        check_targets(database, plot, inputs, IMAGE_SUFFIXES)


def evaluate(
    common: CommonOptions,
    model: Annotated[
        list[str] | None, typer.Option(metavar="SPEC", help="Repeatable. Default: a standard set.")
    ] = None,
    task: Annotated[Literal["rank", "predict"], typer.Option(help="Rank items, or predict ratings.")] = "rank",
    n: Annotated[int, typer.Option("-n", "--n", help="List length (the k of nDCG@k).")] = 10,
    split: Annotated[
        Literal["random", "time", "last"] | None,
        typer.Option(help="Default: time if it yields 300 test users, else random."),
    ] = None,
    cutoff: Annotated[str | None, typer.Option(metavar="DATE", help="Hold out events from this UTC time on.")] = None,
    holdout: Annotated[float, typer.Option(metavar="FRACTION", help="Fraction of events to hold out.")] = 0.2,
    folds: Annotated[int | None, typer.Option(metavar="K", help="Cross-validate on K random folds.")] = None,
    test: Annotated[str | None, typer.Option(metavar="FILE", help="Train on the database; test on this file.")] = None,
    seed: Seed = 0,
    include_seen: Annotated[bool, typer.Option("--include-seen", help="Also count reorders as hits.")] = False,
    fill: Annotated[bool, typer.Option("--fill/--no-fill", help="Pad short lists, as recommend does.")] = True,
    sweep: Annotated[str | None, typer.Option(metavar="KEY=V,V,...", help="Try each value of a model option.")] = None,
    budget: Annotated[float, typer.Option(metavar="SECONDS", help="Time limit per fit of --model auto.")] = 60,
    plot: Plot = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML report.")] = None,
    per_user: Annotated[Path | None, typer.Option(metavar="FILE", help="Write per-user metrics to a file.")] = None,
    into: Annotated[str | None, typer.Option(metavar="TABLE", help="Store per-user metrics in a table.")] = None,
) -> None:
    """Compare models on held-out events, without changing data.

    Example: recduck evaluate --model user-iif --sweep k=5,20,80 --data data/sample
    """

    def run_evaluation(database: Database) -> Evaluation:
        _check_plot_target(database, plot, test)
        check_targets(database, per_user, [test], into=into)
        result = database.evaluate(
            model, task=task, n=n, split=split, cutoff=cutoff, holdout=holdout, folds=folds, test=test, seed=seed,
            include_seen=include_seen, fill=fill, sweep=sweep, budget=budget, per_user=bool(per_user or into),
            report=report,
        )  # fmt: skip
        if plot:
            result.plot(plot)
        if per_user:
            database.export(result.per_user, per_user)
        if into:
            database.save(result.per_user, into, _PER_USER_TABLE_COMMENT)
        return result

    if per_user and common.output and per_user.resolve() == common.output.resolve():
        raise UsageError(f"--per-user and --output are both {per_user}; use two different paths")
    common.run_query(run_evaluation, render.print_metrics, write=into is not None, inputs=[test])


def _print_fuzzy_tables(result: Result) -> None:
    """Print the ranking rows and the prediction rows of the fuzzy experiment as separate tables."""
    headings = {"paper_precision": "paper", "precision_at_l": "at L", "average_precision": "AP", "ndcg": "nDCG"}
    headings |= {"paper_mae": "(paper)", "paper_nmae": "(paper) ", "paper_rmse": " (paper)", "answered": "answers"}
    types = {headings.get(name, name): sql_type for name, sql_type in result.types.items()}
    render.print_result(Result(types, [row for row in result if row.hit]))
    print()
    render.print_result(Result(types, [row for row in result if not row.hit]), hidden_columns=["users"])


def reproduce(
    common: CommonOptions,
    experiment: Annotated[Literal["usercf", "fuzzy"], typer.Argument(help="Experiment to run.")],
    repeats: Annotated[int | None, typer.Option(help="Folds for usercf (default 1), seeds for fuzzy (3).")] = None,
    seed: Seed = 0,
    plot: Plot = None,
) -> None:
    """Reproduce a published experiment and check its claims.

    usercf expects MovieLens 1M, and fuzzy expects MovieLens latest-small (2016).

    Example: recduck reproduce usercf --data data/sample
    """

    def run_experiment(database: Database) -> Evaluation:
        if plot and experiment == "fuzzy":
            raise UsageError(f"--plot {plot} is supported only by the usercf experiment, not by fuzzy; omit --plot")
        _check_plot_target(database, plot)
        result = database.reproduce(experiment, repeats=repeats, seed=seed)
        if plot:
            result.plot(plot)
        return result

    common.run_query(run_experiment, render.print_metrics if experiment == "usercf" else _print_fuzzy_tables)
