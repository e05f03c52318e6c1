"""Access control: a request needs the token or, if there is none, must come from a local program, not a web page."""

import hmac
from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

TOKEN_VARIABLE = "RECDUCK_TOKEN"
MAX_REQUEST_BYTES = 16_384  # of a body, and of a query string
_PUBLIC_PATHS = ("/docs", "/openapi.json")  # a browser cannot send the token for these, and they hold no data


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def create_error_response(status: int, reason: str) -> JSONResponse:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    return JSONResponse({"error": reason}, status, headers)


class AuthMiddleware:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token and token.encode(errors="surrogateescape")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        rejection = self._find_rejection(scope) if scope["type"] == "http" else None
        await (create_error_response(*rejection) if rejection else self._app)(scope, receive, send)

    def _find_rejection(self, scope: Scope) -> tuple[int, str] | None:
        headers = dict(scope["headers"])
        host = headers.get(b"host", b"")
        if self._token:
            scheme, _, presented_token = headers.get(b"authorization", b"").partition(b" ")
            is_valid = hmac.compare_digest(presented_token, self._token) and scheme.lower() == b"bearer"
            if not is_valid and scope["path"] not in _PUBLIC_PATHS:
                return 401, "send the server's token in the header Authorization: Bearer TOKEN"
        elif not _is_loopback_header(host):  # a web page can point its own name at this machine
            return 403, f"ask for localhost or a loopback address, or start the server with {TOKEN_VARIABLE} set"
        if len(scope["query_string"]) > MAX_REQUEST_BYTES:
            return 414, f"the query string is over {MAX_REQUEST_BYTES:,} bytes"
        if int(headers.get(b"content-length", 0)) > MAX_REQUEST_BYTES:
            return 413, f"the body is over {MAX_REQUEST_BYTES:,} bytes"
        if scope["method"] == "POST":
            if b"origin" in headers and headers[b"origin"].partition(b"://")[2] != host:
                return 403, "another site's page may not write here; send feedback from your own server"
            # A browser sends this type to another site only after a CORS preflight, which this server never allows.
            if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != b"application/json":
                return 415, "send a JSON object, with the header Content-Type: application/json"
        return None


@lru_cache(maxsize=16)
def _is_loopback_header(host: bytes) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host.decode()}").hostname or "")
    except ValueError:
        return False
