"""Servers as real processes on loopback."""

import http.client
import json
import re
import resource
import shutil
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import pytest
from processes import (
    ROOT,
    TIMEOUT_SECONDS,
    assert_error,
    create_sample_database,
    query_with_duckdb,
    run_cli,
    run_successfully,
    start_cli,
    start_python,
    wait_for_exit,
    wait_until,
    write_csv,
)

from recduck.serving.auth import is_loopback

JSON = {"Content-Type": "application/json"}
FIXED = ["--where", "price < 9", "--boost", "1 + price / 100"]


class Reply(NamedTuple):
    status: int
    body: Any
    notes: list[str]


class Client(NamedTuple):
    port: int
    process: Any
    path: Path

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_SECONDS))

    def send(self, target, body=None, headers=JSON):
        with self.connect() as connection:
            text = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", target, text, headers)
            response = connection.getresponse()
            return Reply(response.status, json.load(response), json.loads(response.getheader("Recduck-Notes", "[]")))

    def ok(self, target, body=None):
        reply = self.send(target, body)
        assert reply.status == 200, reply
        return reply.body


@contextmanager
def serving(path, *options, token=""):
    with start_cli("serve", "--port", 0, "--db", path, *options, env={"RECDUCK_TOKEN": token}) as child:
        line = child.stderr.readline()
        assert line.startswith("Serving"), line
        yield Client(int(re.search(r"127\.0\.0\.1:(\d+)", line)[1]), child, path)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    path = create_sample_database(tmp_path_factory.mktemp("fitted"))
    orders = "select 'buyer' || n, unnest(if(n < 4, [42, 7, 119], [n])), 'order' || n from range(1, 20) as t(n)"
    query_with_duckdb(path, f"insert into incoming (user_id, item_id, order_id) {orders}", write=True)
    run_successfully("fit", "--db", path)
    return path


@pytest.fixture
def path(fitted, tmp_path):
    return Path(shutil.copy(fitted, tmp_path))


@pytest.fixture(scope="module")
def server(fitted, tmp_path_factory):
    with serving(Path(shutil.copy(fitted, tmp_path_factory.mktemp("served"))), *FIXED) as client:
        yield client


def users_in(path, prefix):
    return [
        user
        for (user,) in query_with_duckdb(
            path, f"select user_id from events where user_id like '{prefix}%' order by all"
        )
    ]


@pytest.mark.parametrize(
    ("target", "command"),
    [
        ("/recommend?user=1&n=3&genre=Comedy&genre=Drama", "recommend 1 -n 3 --genre Comedy --genre Drama"),
        ("/recommend?likes=42&likes=7&fill=false", "recommend --likes 42 --likes 7 --no-fill"),
        ("/similar-items?item=The+Ninth%20Signal&exclude=7", "similar-items 119 --exclude 7"),
        ("/recommend?user=1&max_per=genre=2&variety=.3", "recommend 1 --max-per genre=2 --variety .3"),
        ("/bought-together?item=42&item=7", "bought-together 42 7"),
        ("/why?user=1&item=42", "why 1 42"),
        ("/search?text=harbour", "search harbour"),
    ],
)
def test_a_route_gives_what_its_command_prints(server, fitted, target, command):
    where = [] if command.startswith("search") else FIXED
    printed, reply = run_successfully(*command.split(), *where, "--db", fitted, "--format", "json"), server.send(target)
    assert reply.body == [pytest.approx(row) for row in json.loads(printed.out)] != []
    assert len(reply.notes) == len(printed.err.splitlines())


RATE = {"user": "mallory", "item": 42, "rating": 5}


@pytest.mark.parametrize(
    ("status", "words", "target", "body", "headers"),
    [
        (400, "unknown parameter 'where'", "/recommend?user=1&where=true", None, {}),
        (400, "unknown parameter 'boost'", "/similar-items?item=42&boost=2", None, {}),
        (400, "unknown parameter 'x'", "/health?x=1", None, {}),
        (400, "1000", "/recommend?user=1&n=1001", None, {}),
        (400, "n: ", "/recommend?user=1&n=ten", None, {}),
        (400, "item: ", "/similar-items", None, {}),
        (400, "unknown genre", "/recommend?user=1&genre=x'--", None, {}),
        (400, "not an id", "/recommend?user=%00", None, {}),
        (404, "unknown user", "/recommend?user=nobody", None, {}),
        (404, "unknown item", "/why?user=1&item=%ff", None, {}),
        (404, "/docs", "/sql", None, {}),
        (405, "/docs", "/rate?user=1&item=42", None, {}),
        (414, "16,384", "/search?text=" + "a" * 17000, None, {}),
        (400, "JSON", "/rate", '{"user": ', JSON),
        (400, "JSON", "/rate", "[1]", JSON),
        (400, "rating: ", "/rate", '{"user": 1, "item": 42, "rating": NaN}', JSON),
        (400, "Invalid JSON", "/forget", '{"user": "\\ud800"}', JSON),
        (400, "user: ", "/rate", RATE | {"user": True}, JSON),
        (400, "unknown parameter 'stars'", "/rate", RATE | {"stars": 5}, JSON),
        (400, "outside the scale", "/rate", RATE | {"rating": 50}, JSON),
        (404, "unknown item", "/rate", RATE | {"item": 99999}, JSON),
        (404, 'with /search; to add an item, send "new_item"', "/rate", RATE | {"item": 99999}, JSON),
        (404, "unknown user", "/forget", {"user": "nobody"}, JSON),
        (413, "16,384", "/rate", " " * 17000, JSON),
        (413, "Too Large", "/rate", [b" " * 17000], JSON),  # in chunks, with no length
        (415, "application/json", "/rate", RATE, {"Content-Type": "text/plain"}),
        (415, "application/json", "/rate", RATE, {}),
        (403, "another site", "/rate", RATE, JSON | {"Origin": "https://shop.example"}),
        (403, "loopback", "/rate", RATE, JSON | {"Host": "shop.example", "Origin": "http://shop.example"}),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_request_is_refused_with_its_reason(server, status, words, target, body, headers):
    reply = server.send(target, body, headers)
    assert reply.status == status and words in reply.body["error"], reply
    assert server.send("/recommend?user=mallory").status == 404


def test_the_openapi_page_describes_every_route(server):
    paths = server.ok("/openapi.json")["paths"]
    assert " ".join(paths) == "/recommend /similar-items /bought-together /why /search /health /rate /forget"
    assert {"user", "n", "genre"} <= {each["name"] for each in paths["/recommend"]["get"]["parameters"]}


def test_the_terminal_works_on_a_file_that_clients_are_using(server, tmp_path):
    is_over, path = threading.Event(), server.path

    def shop(name):
        for number in count():
            server.ok("/rate", {"user": (user := f"shopper-{name}-{number:04}"), "item": 42, "rating": 5})
            assert "42" not in [row["item_id"] for row in server.ok(f"/recommend?user={user}&n=200")]
            yield user
            if is_over.wait(0.1):
                return

    with ThreadPoolExecutor(2) as pool:
        shoppers = [pool.submit(list, shop(name)) for name in "ab"]
        try:
            export = write_csv(tmp_path / "night.csv", "user_id,item_id,rating", [("night", 7, 5)])
            run_successfully("load", export, "--append", "--db", path)
            run_successfully("refit", "--db", path)
            run_successfully("forget", 2, "--db", path)
            run_successfully("fit", "--model", "rp3beta", "--db", path)
            assert run_successfully("info", "--db", path).column("model")[0].startswith("rp3beta")
            wait_until(lambda: server.ok("/health")["model"].startswith("rp3beta"), server.process)
        finally:
            is_over.set()
        acknowledged = [user for shopper in shoppers for user in shopper.result()]
    assert server.ok("/recommend?user=night")[0]["source"] == "rp3beta"
    assert server.send("/recommend?user=2").status == 404
    wait_until(lambda: server.ok("/health")["waiting"] == 0, server.process)
    query = "select user_id from events where user_id like 'shopper%' order by all"
    assert run_successfully("sql", query, "--db", path).column("user_id") == acknowledged
    health = server.ok("/health")
    assert health["fault"] is None and health["model_age_seconds"] >= 0


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_on_a_full_disk_feedback_is_refused_and_answers_go_on(server):
    server.ok("/rate", RATE | {"user": "disk-before"})
    before = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        for target, body in ("/rate", RATE | {"user": "disk-during"}), ("/forget", {"user": "disk-before"}):
            reply = server.send(target, body)
            assert reply.status == 503 and "disk space" in reply.body["error"], reply
        assert server.ok("/recommend?user=1") and server.ok("/recommend?user=disk-before") and server.ok("/health")
        assert server.send("/recommend?user=disk-during").status == 404
    finally:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)
    server.ok("/rate", RATE | {"user": "disk-later"})
    query = "select user_id from events where user_id like 'disk%' order by all"
    run_successfully("sql", "select 1", "--write", "--db", server.path)
    assert run_successfully("sql", query, "--db", server.path).column("user_id") == ["disk-before", "disk-later"]


def test_a_token_guards_the_data_and_sigterm_finishes_requests_and_empties_the_inbox(path):
    token = "correct-horse-battery"
    allowed = JSON | {"Authorization": f"Bearer {token}", "Host": "shop.example"}
    with serving(path, token=token) as client, client.connect() as slow:
        for headers in (JSON, JSON | {"Authorization": "Bearer wrong"}, JSON | {"Authorization": token}):
            assert client.send("/rate", RATE, headers).status == client.send("/health", None, headers).status == 401
        assert client.send("/rate", RATE | {"user": "last-1"}, allowed).status == 200
        body = json.dumps(RATE | {"user": "last-2"}).encode()
        slow.request("POST", "/rate", None, allowed | {"Content-Length": len(body), "Expect": "100-continue"})
        assert b"100 Continue" in slow.sock.recv(100)  # so the request is under way
        client.process.send_signal(signal.SIGTERM)
        slow.send(body)
        assert slow.getresponse().status == 200
        ended = wait_for_exit(client.process)
    assert ended == (0, "", "")
    assert users_in(path, "last") == ["last-1", "last-2"] and "inbox" not in run_successfully("info", "--db", path).err


def test_it_will_not_start_unsafely_or_in_vain(path, monkeypatch):
    monkeypatch.delenv("RECDUCK_TOKEN", raising=False)
    assert all(map(is_loopback, ["127.0.0.1", "::1", "localhost"]))
    assert not any(map(is_loopback, ["0.0.0.0", "::", "", "127.0.0.1.example", "localhost.example"]))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert_error(run_cli("serve", "--host", "0.0.0.0", "--port", port, "--db", path), "RECDUCK_TOKEN", code=2)
        assert_error(run_cli("serve", "--port", port, "--db", path), "cannot listen", "--port")
    assert_error(run_cli("serve", "--port", 0, "--where", "colour = 1", "--db", path), "--where", code=2)


APP = """
import os, flask, recduck

app, live = flask.Flask(__name__), recduck.live(os.environ["SERVED"])
if os.environ["ASKS_FIRST"]:
    live.recommend(1)

@app.post("/rate")
def rate():
    live.rate(**flask.request.json)
    return {"worker": os.getpid(), "items": [row.item_id for row in live.recommend(flask.request.json["user"], 200)]}

@app.post("/search")
def search():
    return {"found": len(live.search(**flask.request.json))}
"""


def on_both(client, target, first, second):
    """A worker takes one request at a time, so while one waits for the rest of a body, the other must answer."""
    with client.connect() as slow:
        body = json.dumps(first).encode()
        slow.request("POST", target, None, JSON | {"Content-Length": len(body), "Expect": "100-continue"})
        assert b"100 Continue" in slow.sock.recv(100)
        other = client.ok(target, second)
        slow.send(body)
        return [json.load(slow.getresponse()), other]


@pytest.mark.parametrize("asks_first", ["", "yes"])
def test_two_preloaded_gunicorn_workers_share_a_file(path, asks_first):
    path.with_name("site_app.py").write_text(APP)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--preload", "--workers", 2, "--bind", f"fd://{listener.fileno()}", "--timeout", TIMEOUT_SECONDS]
        env = {"SERVED": path, "ASKS_FIRST": asks_first, "HOME": path.parent, "XDG_RUNTIME_DIR": path.parent}
        with start_python(
            "-m", "gunicorn", *options, "site_app:app", env=env, cwd=path.parent, pass_fds=[listener.fileno()]
        ) as master:
            client = Client(listener.getsockname()[1], master, path)
            try:
                new = {"user": "site-1", "item": "brand-new", "rating": 5, "new_item": True}
                first, other = on_both(client, "/rate", new, RATE | {"user": "site-2"})
                assert first["worker"] != other["worker"] and other["items"] and "42" not in other["items"]
                wait_until(
                    lambda: on_both(client, "/search", *[{"text": "brand-new"}] * 2) == [{"found": 1}] * 2, master
                )
                run_successfully("forget", "site-2", "--db", path)
                client.ok("/rate", RATE | {"user": "site-3"})
            finally:
                master.terminate()
                ended = wait_for_exit(master)
    assert ended.code == 0 and "Traceback" not in ended.err and "SIG" not in ended.err.replace("SIGTERM", ""), ended
    assert users_in(path, "site") == ["site-1", "site-3"]


def test_a_few_kills_lose_and_double_nothing():
    with start_python(ROOT / "benchmarks" / "kills.py", "--kills", 4, "--seed", 1) as child:
        ended = wait_for_exit(child)
    assert ended.out.endswith("0 lost, 0 doubled, 0 returned\n"), ended
    assert not re.search(r" 0 (events|users)", ended.out)
