"""The `serve` command."""

import logging
import os
import socket
from contextvars import Context
from typing import Annotated, Any

import typer
lazy import uvicorn
lazy from fastapi import FastAPI

from recduck.commands import entry, render
from recduck.commands.options import DEFAULT_DB, Db, MemoryLimit, Threads
from recduck.errors import RecduckError, UsageError
lazy from recduck.serving.live import live

_SHUTDOWN_TIMEOUT_SECONDS = 20  # for the requests in progress


def serve(
    host: Annotated[str, typer.Option(help="Any address but loopback needs RECDUCK_TOKEN set.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    where: Annotated[str | None, typer.Option(metavar="SQL", help="A condition on the items of every list.")] = None,
    boost: Annotated[str | None, typer.Option(metavar="SQL", help="A factor on the scores of every list.")] = None,
    db: Db = DEFAULT_DB,
    threads: Threads = None,
    memory_limit: MemoryLimit = None,
) -> None:
    """Serve lists and record events over HTTP.

    Other commands can use the database meanwhile.

    Example: recduck serve --port 8000 --where "price > 0"
    """
    try:
        import uvicorn  # noqa: F401

        from recduck.serving.app import build_app
        from recduck.serving.auth import TOKEN_VARIABLE, is_loopback
    except ImportError as error:
        raise RecduckError(f"serve needs {error.name}; install the extra recduck[serve]") from None
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    if not (token or is_loopback(host)):
        raise UsageError(f"other machines can reach '{host}'; set {TOKEN_VARIABLE} to a long random secret first")
    sql_options: dict[str, Any] = {name: sql for name, sql in {"where": where, "boost": boost}.items() if sql}
    logging.basicConfig(format="%(asctime)s %(message)s")
    with _open_listener(host, port) as listener, live(db, threads=threads, memory_limit=memory_limit) as handle:
        handle.recommend(new_user=True, **sql_options)  # invalid SQL fails now, and not in each request
        handle.search("warm-up")  # builds the index before the first request needs it
        app = build_app(handle, token, **sql_options)
        address = f"[{host}]" if ":" in host else host
        render.print_note(f"Serving {db} at http://{address}:{listener.getsockname()[1]}; the routes are at /docs.")
        Context().run(run_app, app, listener)  # a new context, in which messages name keywords, not options


def run_app(app: FastAPI, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app, log_config=None, access_log=False, proxy_headers=False, server_header=False, ws="none", lifespan="off",
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )  # fmt: skip
    server = uvicorn.Server(config)
    entry.STOP_CALLBACKS.append(lambda: setattr(server, "should_exit", True))
    server.run([listener])


def _open_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown address"
        raise RecduckError(f"cannot listen on {host}, port {port}: {reason}; give another --host or --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
