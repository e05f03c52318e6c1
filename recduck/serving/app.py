"""The HTTP routes over a live handle."""

import asyncio
import json
import re
from collections.abc import Callable
from typing import Annotated, Any, get_origin, get_type_hints
from urllib.parse import parse_qsl

from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import ValidationError, create_model
from pydantic_core import ErrorDetails, to_json
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from recduck import __version__, rows
from recduck.errors import RecduckError, UnavailableError, UnknownItemError
from recduck.results import Result
from recduck.serving import schemas
from recduck.serving.auth import MAX_REQUEST_BYTES, AuthMiddleware, create_error_response
from recduck.serving.live import Live
from recduck.serving.replica_manager import NON_BLOCKING
from recduck.store.cache import ConnectionRequired

_METHOD_WITH_ROUTE = re.compile(r"`db\.(search|similar_items)\(\w*\)`")  # as a message spells it


def build_app(live: Live, token: str | None, **sql_options: str) -> FastAPI:
    """`sql_options` are the operator's `where` and `boost`, which apply to every list."""
    app = FastAPI(
        title="recduck", version=__version__, redoc_url=None,
        dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [],  # for /docs; the middleware checks it
        responses={"4XX": {"model": create_model("Refusal", error=str), "description": "Refused, with the reason."}},
        exception_handlers={HTTPException: _handle_unknown_route},
    )  # fmt: skip
    commit_lock = asyncio.Lock()

    @app.get("/recommend", response_model=_create_list_model(rows.Recommendation))
    async def recommend(query: Annotated[schemas.Recommend, Query()]) -> Response:
        """The top n for a user, a basket or a newcomer."""
        return _render_result(await _call(live.recommend, **query.get_options(), **sql_options))

    @app.get("/similar-items", response_model=_create_list_model(rows.SimilarItem))
    async def similar_items(query: Annotated[schemas.SimilarItems, Query()]) -> Response:
        """The items nearest to one."""
        return _render_result(await _call(live.similar_items, **query.get_options(), **sql_options))

    @app.get("/bought-together", response_model=_create_list_model(rows.Companion))
    async def bought_together(query: Annotated[schemas.BoughtTogether, Query()]) -> Response:
        """The items that share orders with an item or a cart."""
        options = query.get_options()
        return _render_result(await _call(live.bought_together, items=options.pop("item"), **options, **sql_options))

    @app.get("/why", response_model=_create_list_model(rows.Reason))
    async def why(query: Annotated[schemas.Why, Query()]) -> Response:
        """The parts of an item's score. The header Recduck-Notes gives its rank."""
        return _render_result(await _call(live.why, **{"user": None} | query.get_options(), **sql_options))

    @app.get("/search", response_model=_create_list_model(rows.FoundItem))
    async def search(query: Annotated[schemas.Search, Query()]) -> Response:
        """Items by title."""
        return _render_result(await _call(live.search, **query.get_options()))

    @app.get("/health", response_model=_create_row_model(rows.Health))
    async def health(query: Annotated[schemas.Parameters, Query()]) -> Response:
        """The served model, its age, the number of events that are not yet in the file, and any error."""
        return Response(to_json((await run_in_threadpool(live.health))._asdict()), media_type="application/json")

    @app.post("/rate", response_model=_create_list_model(rows.Recorded))
    async def rate(body: schemas.Rate) -> Response:
        """Record one event. When this responds, the event is on the disk, and the user's next list includes it."""
        try:
            if not body.new_item:
                await _call(live.check_item, item=body.item)
        except UnknownItemError as error:
            return create_error_response(404, f'{_format_for_http(str(error))}; to add an item, send "new_item": true')
        result, commit = await _call(live._submit_event, **body.__dict__)
        async with commit_lock:  # the events that arrive during one commit all go into the next
            if not commit.done():
                await asyncio.get_running_loop().run_in_executor(None, live._flush_events)
        commit.result()
        return _render_result(result)

    @app.post("/forget", response_model=_create_list_model(rows.Forgotten))
    async def forget(body: schemas.Forget) -> Response:
        """Remove one pair, or a whole user."""
        return _render_result(await run_in_threadpool(live.forget, body.user, body.item))

    app.add_middleware(_DirectDispatch, routes=[route for route in app.routes if isinstance(route, APIRoute)])
    app.add_middleware(AuthMiddleware, token=token)
    return app


class _DirectDispatch:
    """Call the endpoints without FastAPI, which then only documents them.

    FastAPI takes ten times as long to route and validate a request as the engine takes to rank it. Each endpoint has
    one parameter, `query` or `body`, which pydantic validates here.
    """

    def __init__(self, app: ASGIApp, routes: list[APIRoute]) -> None:
        self._app, self._routes = app, dict[tuple[str, str], ASGIApp]()
        for route in routes:
            hints = get_type_hints(route.endpoint)
            if model := hints.get("query"):
                self._routes["GET", route.path] = _Endpoint(route.endpoint, model, None)
            elif model := hints.get("body"):  # the limit is for a body that states no length
                endpoint = _Endpoint(route.endpoint, schemas.Parameters, model)
                self._routes["POST", route.path] = RequestBodyLimitMiddleware(endpoint, MAX_REQUEST_BYTES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._routes.get((scope.get("method", ""), scope.get("path", "")), self._app)(scope, receive, send)


class _Endpoint:
    def __init__(
        self, function: Callable[..., Any], query_model: type[schemas.Parameters], body_model: type[schemas.Body] | None
    ) -> None:
        self._function, self._query_model, self._body_model = function, query_model, body_model
        fields = query_model.model_fields
        self._list_fields = {name for name, field in fields.items() if get_origin(field.annotation) is list}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        values: dict[str, Any] = {}
        for name, value in parse_qsl(scope["query_string"].decode(errors="replace"), keep_blank_values=True):
            values[name] = [*values.get(name, ()), value] if name in self._list_fields else value
        try:
            parameters = self._query_model.model_validate(values)
            if self._body_model is not None:
                parameters = self._body_model.model_validate_json(await Request(scope, receive).body())
            response = await self._function(parameters)
        except ClientDisconnect:
            return
        except (ValidationError, RecduckError, HTTPException) as error:
            response = _translate_error(error)
        await response(scope, receive, send)


async def _call[T](method: Callable[..., T], **options: Any) -> T:
    """Call `method` on the event loop, which is faster, unless it needs the connection and so a thread."""
    try:
        with NON_BLOCKING.set(True):
            return method(**options)
    except ConnectionRequired:
        pass
    return await run_in_threadpool(method, **options)


def _render_result(result: Result[Any]) -> Response:
    headers = {"Recduck-Notes": json.dumps([*map(_format_for_http, result.notes)])} if result.notes else None
    return Response(to_json(result.dicts(), inf_nan_mode="null"), headers=headers, media_type="application/json")


async def _handle_unknown_route(request: Request, error: Exception) -> Response:
    return _translate_error(error)


def _translate_error(error: Exception) -> Response:
    if isinstance(error, ValidationError):
        return create_error_response(400, _describe_validation_error(error.errors()[0]))
    if isinstance(error, HTTPException):
        return create_error_response(error.status_code, f"{error.detail}; /docs lists the routes and their limits")
    if isinstance(error, UnavailableError):
        return create_error_response(503, str(error))
    return create_error_response(404 if isinstance(error, LookupError) else 400, _format_for_http(str(error)))


def _format_for_http(message: str) -> str:
    return _METHOD_WITH_ROUTE.sub(lambda match: f"/{match[1].replace('_', '-')}", message)


def _describe_validation_error(error: ErrorDetails) -> str:
    if not error["loc"]:
        return f"the body must be one JSON object ({error['msg']})"
    if error["type"] == "extra_forbidden":
        return f"unknown parameter {error['loc'][0]!r}; /docs lists those of each route"
    return f"{error['loc'][0]}: {error['msg']}"


def _create_row_model(row_type: type) -> Any:
    return create_model(row_type.__name__, **row_type.__annotations__)


def _create_list_model(row_type: type) -> Any:
    return list[_create_row_model(row_type)]  # type: ignore[misc]
