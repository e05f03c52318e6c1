"""The commands that edit stored data: `rate`, `forget`, `block` and `unblock`."""

from typing import Annotated

import typer

from recduck.commands import render
from recduck.commands.options import DEFAULT_DB, Db, Item, Items, MemoryLimit, Threads, User, run_with_write_lock
from recduck.results import Result


def rate(
    user: User,
    item: Item,
    rating: Annotated[float | None, typer.Argument(help="Omit for a purchase or a view.")] = None,
    amount: Annotated[float | None, typer.Option(help="Quantity; negative for a return.")] = None,
    event: Annotated[str | None, typer.Option(metavar="KIND", help="Event kind, such as view or dislike.")] = None,
    scale: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="LOW HIGH", help="Rating scale; required for a database's first rating."),
    ] = None,
    new_item: Annotated[
        bool, typer.Option("--new-item", help="Treat ITEM as a new id, even if it resembles a title.")
    ] = False,
    db: Db = DEFAULT_DB,
    threads: Threads = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Record one rating, purchase or other event.

    The event affects the user's next recommendations, with no refit.

    Example: recduck rate 1 42 4.5
    """
    result = run_with_write_lock(
        db,
        lambda database: database.rate(user, item, rating, amount=amount, event=event, scale=scale, new_item=new_item),
        threads=threads,
        memory_limit=memory_limit,
    )
    details = [f"{name} {value:g}" for name, value in (("rating", rating), ("amount", amount)) if value is not None]
    render.print_line(", ".join([f"Recorded user {result[0].user_id}", f"item {result[0].item_id}", *details]) + ".")
    for note in result.notes:
        render.print_note(note)


def forget(
    user: User,
    item: Annotated[str | None, typer.Argument(help="Delete only this item's events (id or title).")] = None,
    db: Db = DEFAULT_DB,
    threads: Threads = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Delete a user, or the user's events for one item.

    Deleting a user also removes their traits, and their rows in every table that --into created.

    Example: recduck forget 2
    """
    (row,) = run_with_write_lock(
        db, lambda database: database.forget(user, item), create=False, threads=threads, memory_limit=memory_limit
    )
    render.print_line(f"Removed {row.events:,} event{'' if row.events == 1 else 's'} of user {row.user_id}.")


def block(items: Items, db: Db = DEFAULT_DB) -> None:
    """Exclude items from every list.

    Example: recduck block 42
    """
    _print_changed_items("Blocked", run_with_write_lock(db, lambda database: database.block(items), create=False))


def unblock(items: Items, db: Db = DEFAULT_DB) -> None:
    """Allow blocked items in lists again.

    Example: recduck unblock 42
    """
    _print_changed_items("Unblocked", run_with_write_lock(db, lambda database: database.unblock(items), create=False))


def _print_changed_items(verb: str, result: Result) -> None:
    for row in result:
        render.print_line(f"{verb} item {row.item_id}{f' ({row.title})' if row.title else ''}.")
    for note in result.notes:
        render.print_note(note)
