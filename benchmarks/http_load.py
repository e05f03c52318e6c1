"""Start `recduck serve` on loopback, and send it requests over raw sockets, so that the client is not the limit."""

import http.client
import json
import os
import re
import selectors
import socket
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

from timing import RECDUCK

TIMEOUT_SECONDS = 120


class Request(NamedTuple):
    label: str  # latencies are grouped by it
    message: bytes


def build_get_request(route: str, **parameters: object) -> Request:
    return Request(route, f"GET /{route}?{urlencode(parameters)} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())


def build_post_request(route: str, **fields: object) -> Request:
    body = json.dumps(fields)
    headers = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return Request(route, f"POST /{route} HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode())


class Server(NamedTuple):
    pid: int
    port: int

    def fetch_json(self, target: str) -> Any:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_SECONDS)) as connection:
            connection.request("GET", target)
            response = connection.getresponse()
            assert response.status == 200, response.read()
            return json.load(response)

    def run_load(
        self, generate_requests: Callable[[], Iterator[Request]], seconds: float, connection_count: int = 8
    ) -> dict[str, list[float]]:
        """Send each connection's requests one after another for `seconds`, and return the latencies by label."""
        latencies, deadline = defaultdict(list), time.perf_counter() + seconds

        def run_connection(connection: socket.socket) -> Iterator[None]:
            """Yields whenever it needs the socket to be readable."""
            for label, message in generate_requests():
                if (start := time.perf_counter()) > deadline:
                    return
                connection.sendall(message)
                response = b""
                while not _is_complete(response):
                    yield
                    assert (chunk := connection.recv(65536)), "the server closed the connection"
                    response += chunk
                latencies[label].append(time.perf_counter() - start)
                assert response.startswith(b"HTTP/1.1 200"), response

        with selectors.DefaultSelector() as selector:
            for _ in range(connection_count):
                connection = socket.create_connection(("127.0.0.1", self.port), TIMEOUT_SECONDS)
                next(selector.register(connection, selectors.EVENT_READ, run_connection(connection)).data)
            while selector.get_map():
                assert (ready := selector.select(TIMEOUT_SECONDS))
                for key, _ in ready:
                    if next(key.data, True):
                        selector.unregister(key.fileobj)
                        key.fileobj.close()
        return latencies


def _is_complete(response: bytes) -> bool:
    head, separator, body = response.partition(b"\r\n\r\n")
    return bool(separator) and len(body) == int(head.partition(b"content-length: ")[2].partition(b"\r")[0])


@contextmanager
def start_server(path: Path, *options: str) -> Iterator[Server]:
    command = [*RECDUCK, "serve", "--port", "0", "--db", str(path), *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | {"RECDUCK_TOKEN": ""}) as child:
        try:
            line = child.stderr.readline()
            assert line.startswith("Serving"), line + child.stderr.read()
            yield Server(child.pid, int(re.search(r"127\.0\.0\.1:(\d+)", line)[1]))
        finally:
            child.terminate()
