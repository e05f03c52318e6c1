"""The `load` command."""

from typing import Annotated, Any

import typer

from recduck.commands.options import DEFAULT_DB, Db, MemoryLimit, Threads, run_with_write_lock
from recduck.commands.progress import PROGRESS_BARS
from recduck.commands.render import print_key_values
from recduck.database import Database, connect
from recduck.store.files import path_exists
lazy from recduck.loading.summary import LoadSummary

_CONNECTION_PARAMETERS = ("adopt", "db", "threads", "memory_limit")


def _declare_column_option(help_text: str) -> Any:
    return typer.Option(metavar="COL", help=help_text, rich_help_panel="Columns (a name, a 1-based index, or none)")


def _declare_format_option(help_text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, metavar=metavar, help=help_text, show_default=False, rich_help_panel="File format")


def load(
    source: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SOURCE]...", help="Events: files, a directory, an archive, a URL, or - for stdin."),
    ] = None,
    items: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Item metadata: titles, genres, tags, other columns. Repeatable."),
    ] = None,
    traits: Annotated[
        str | None, typer.Option(metavar="FILE", help="User attributes, or rows of user, trait, weight.")
    ] = None,
    affinity: Annotated[str | None, typer.Option(metavar="FILE", help="Rows of trait, genre, delta.")] = None,
    append: Annotated[bool, typer.Option("--append", help="Append to the stored data.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the stored data with these sources.")] = False,
    replace_all: Annotated[
        bool, typer.Option("--replace-all", help="Also drop the catalog, traits and events from `rate`.")
    ] = False,
    overlap: Annotated[
        str | None, typer.Option(metavar="skip|add", help="How --append handles a row that equals a stored one.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the load summary without writing.")] = False,
    scale: Annotated[
        tuple[float, float] | None, typer.Option(metavar="LOW HIGH", help="Minimum and maximum possible rating.")
    ] = None,
    like_at: Annotated[
        float | None, typer.Option(metavar="RATING", help="Minimum rating that is a like. Default: 3.5 of 5.")
    ] = None,
    event: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND=MEANING", help="Map an event kind to like, interest, dislike or ignore. Repeatable."
        ),
    ] = None,
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Skip and report invalid rows instead of failing.")
    ] = False,
    user_col: Annotated[str | None, _declare_column_option("User id.")] = None,
    item_col: Annotated[str | None, _declare_column_option("Item id.")] = None,
    rating_col: Annotated[str | None, _declare_column_option("Rating.")] = None,
    amount_col: Annotated[str | None, _declare_column_option("Quantity, play count or duration.")] = None,
    time_col: Annotated[str | None, _declare_column_option("Timestamp.")] = None,
    event_col: Annotated[str | None, _declare_column_option("Event kind, such as view or purchase.")] = None,
    order_col: Annotated[str | None, _declare_column_option("Order, basket or session id.")] = None,
    trait_col: Annotated[
        list[str] | None, _declare_column_option("User attribute, such as country. Repeatable.")
    ] = None,
    title_col: Annotated[str | None, _declare_column_option("Title, in the item file or the event file.")] = None,
    genres_col: Annotated[
        str | None, _declare_column_option("Genres, or one-hot columns such as a,b,c or 6-24.")
    ] = None,
    weight_col: Annotated[str | None, _declare_column_option("Weight of the item's genre, from 0 to 1.")] = None,
    items_id_col: Annotated[str | None, _declare_column_option("Item id in the item file.")] = None,
    layout: Annotated[
        str | None, _declare_format_option("wide, baskets or sequences. Default: one event per row.", metavar="NAME")
    ] = None,
    as_user: Annotated[
        str | None, _declare_format_option("User id for a file with no user column.", metavar="ID")
    ] = None,
    encoding: Annotated[
        str | None, _declare_format_option("Text encoding, such as utf-8, cp1251 or shift_jis.", metavar="NAME")
    ] = None,
    delimiter: Annotated[
        str | None, _declare_format_option("Field delimiter, or the word tab or space.", metavar="TEXT")
    ] = None,
    header: Annotated[
        bool | None, _declare_format_option("Whether the event file has a header row.", "--header/--no-header")
    ] = None,
    items_header: Annotated[
        bool | None,
        _declare_format_option(
            "Whether the item, trait and affinity files have one.", "--items-header/--no-items-header"
        ),
    ] = None,
    missing: Annotated[
        list[str] | None, _declare_format_option("A value to read as null. Repeatable.", metavar="VALUE")
    ] = None,
    date_order: Annotated[
        str | None, _declare_format_option("Field order of dates such as 03/04/2024.", metavar="dmy|mdy|ymd")
    ] = None,
    decimal: Annotated[
        str | None,
        _declare_format_option("Decimal separator, for ambiguous numbers such as 1,234.", metavar="point|comma"),
    ] = None,
    sheet: Annotated[str | None, _declare_format_option("Sheet to read from a workbook.", metavar="NAME")] = None,
    table: Annotated[
        str | None, _declare_format_option("Table or view to read from a DuckDB file.", metavar="NAME")
    ] = None,
    query: Annotated[
        str | None, _declare_format_option("SELECT statement to run on a DuckDB file.", metavar="SQL")
    ] = None,
    adopt: Annotated[bool, typer.Option("--adopt", help="Add recduck's tables to an existing DuckDB file.")] = False,
    db: Db = DEFAULT_DB,
    threads: Threads = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Load ratings, orders or an event log, in one transaction.

    Example: recduck load data/sample/ratings.csv --items data/sample/items.csv --replace
    """
    arguments = {name: value for name, value in locals().items() if name not in _CONNECTION_PARAMETERS and value != []}

    def load_sources(database: Database) -> LoadSummary:
        return database.load(**arguments)

    if dry_run:
        # A file that is not yet adopted has no events, so the dry run uses an empty in-memory database.
        existing_path = db if path_exists(db.expanduser()) and not adopt else None
        with connect(
            existing_path,
            read_only=existing_path is not None,
            threads=threads,
            memory_limit=memory_limit,
            progress=PROGRESS_BARS.track_task,
        ) as database:
            summary = load_sources(database)
    else:
        summary = run_with_write_lock(db, load_sources, threads=threads, memory_limit=memory_limit, adopt=adopt)
    summary.database = db.expanduser().absolute()  # a new database is written under a temporary name
    print_key_values(summary.list_facts())
