"""The `fit` and `refit` commands."""

from typing import Annotated, Literal

import typer

from recduck.commands import render
from recduck.commands.options import CommonOptions, Seed
from recduck.database import Database, check_targets
from recduck.errors import UsageError
from recduck.results import Result


def fit(
    common: CommonOptions,
    model: Annotated[str, typer.Option(metavar="SPEC", help="Train this model, with no model selection.")] = "auto",
    split: Annotated[
        Literal["random", "time", "last"] | None,
        typer.Option(help="Validation split. Default: both time and last, if the data allows."),
    ] = None,
    budget: Annotated[float, typer.Option(metavar="SECONDS", help="Time limit for model selection.")] = 60,
    seed: Seed = 0,
) -> None:
    """Select and train the best model, and store it as `auto`.

    Example: recduck fit --budget 20
    """
    _reject_data_option(common, "fit")
    with common.open_database(write=True):  # fail before the search if the file is not writable
        pass
    with common.open_database() as database:  # read-only, so that the search blocks no readers
        check_targets(database, common.output)
        leaderboard = database.choose(model, split=split, budget=budget, seed=seed)

    def store_selected_model(database: Database) -> Result:
        return Result(leaderboard.types, leaderboard, leaderboard.notes + database.fit(leaderboard.model).notes)

    common.run_query(store_selected_model, render.print_leaderboard, write=True)


def refit(common: CommonOptions) -> None:
    """Retrain the stored model on the current data.

    Example: recduck refit
    """
    _reject_data_option(common, "refit")
    common.run_query(Database.refit, render.print_leaderboard, write=True)


def _reject_data_option(common: CommonOptions, command: str) -> None:
    if common.data:
        raise UsageError(
            f"--data {common.data} is loaded in memory, but {command} stores its model in a database;"
            " run `recduck load` first, and omit --data"
        )
