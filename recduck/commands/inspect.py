"""The commands that inspect the database and the models: `search`, `info`, `sql` and `models`."""

from functools import partial
from typing import Annotated

import typer

from recduck.commands import render
from recduck.commands.options import CommonOptions, ListLength
from recduck.database import Database
from recduck.results import Result


def search(
    common: CommonOptions,
    text: Annotated[list[str], typer.Argument(help="Words that the title must contain.")],
    n: ListLength = 20,
) -> None:
    """Find items by title.

    Example: recduck search harbour --data data/sample
    """
    common.run_query(lambda db: db.search(" ".join(text), n))


def _print_info(result: Result) -> None:
    pairs = [(name.replace("_", " "), value) for name, value in result.dicts()[0].items() if value is not None]
    formats: dict[type, str] = {int: ",", float: "g"}
    render.print_key_values([(name, format(value, formats.get(type(value), ""))) for name, value in pairs])


def info(common: CommonOptions) -> None:
    """Show counts, the stored model and changes since the fit.

    Example: recduck info --data data/sample
    """
    common.run_query(lambda db: db.info(), _print_info)


def sql(
    common: CommonOptions,
    query: Annotated[str, typer.Argument(help="SQL statements to run.")],
    write: Annotated[bool, typer.Option("--write", help="Allow statements that modify the database.")] = False,
) -> None:
    """Run SQL on the database, read-only unless --write.

    Example: recduck sql "from recommend(1, n := 3)" --data data/sample
    """
    if write:
        common.run_query(lambda db: db.sql(query, write=True), partial(render.print_result, exact=True), write=True)
    else:
        common.run_streaming_query(lambda db, file: db.sql(query, output=file), exact=True)


def models() -> None:
    """List the models, with their options and defaults.

    Example: recduck models
    """
    render.print_result(Database.models())
