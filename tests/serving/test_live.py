"""The live handle and its inbox, in this process."""

import inspect
import lzma
import shutil
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from unittest.mock import Mock

import pytest
from helpers import get_item_ids
from processes import (
    ROOT,
    SAMPLE,
    TIMEOUT_SECONDS,
    assert_error,
    create_sample_database,
    query_with_duckdb,
    round_rows,
    run_cli,
    run_successfully,
    write_csv,
)

import recduck
from recduck import Database, Live, RecduckError, UnavailableError, UnknownItemError, UnknownUserError, UsageError
from recduck.serving import sync
from recduck.serving.replica_manager import NON_BLOCKING
from recduck.store.cache import ConnectionRequired
from recduck.store.event_rules import Event
from recduck.store.inbox import Inbox


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    path = create_sample_database(tmp_path_factory.mktemp("live"))
    assert "blend" in run_successfully("fit", "--db", path).column("model")[0]
    return path


@pytest.fixture
def path(fitted, tmp_path):
    return Path(shutil.copy(fitted, tmp_path))


@pytest.fixture
def eager(monkeypatch):
    """The background thread wastes no time."""
    for name, seconds in {"POLL_SECONDS": 0.01, "DRAIN_DELAY_SECONDS": 0, "RETRY_SECONDS": 0.05}.items():
        monkeypatch.setattr(sync, name, seconds)


@pytest.fixture
def idle(monkeypatch):
    """The background thread never gets a turn."""
    monkeypatch.setattr(sync, "POLL_SECONDS", 10 * TIMEOUT_SECONDS)


def soon(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def at_once():
    before = NON_BLOCKING.set(True)
    try:
        yield
    finally:
        NON_BLOCKING.reset(before)


def knows(live, user):
    try:
        return bool(live.recommend(user))
    except UnknownUserError:
        return False


def leave(path, *users, rating=5):
    """Events in the inbox, as a server that was killed leaves them."""
    with closing(Inbox(path)) as inbox:
        for user in users:
            inbox.append([Event(user, "42", rating, None, datetime(2030, 1, 1))], 0)


def recorded(path):
    with recduck.connect(path, read_only=True, wait=TIMEOUT_SECONDS) as db:
        return [user for (user,) in db.sql("select user_id from recduck_events where recorded order by all")]


def inbox_bytes(path):
    """Only while no connection of this process is writing to it, because this drops the process's locks."""
    return b"".join(file.read_bytes() for file in path.parent.glob("*.inbox*"))


def test_it_answers_as_a_database_with_the_same_events_does(path, idle, tmp_path):
    with recduck.connect(shutil.copy(path, tmp_path / "twin.duckdb")) as db, recduck.live(path) as live:
        for handle in (db, live):
            handle.rate(1, "The Ninth Signal", 5)
            handle.rate("ann", 7, 4)
            handle.rate("ann", "fresh", event="view", new_item=True)
            handle.forget(3)
        seen = db.sql("select min(item_id) from ratings where user_id = '2'")[0][0]
        assert live.forget(2, seen) == db.forget(2, seen)
        live._get_manager().publish()
        for ask in [
            lambda it: it.recommend(1, genre="Comedy", where="price < 9"),
            lambda it: it.recommend(2),
            lambda it: it.recommend("ann"),
            lambda it: it.similar_items(42),
            lambda it: it.why("ann", 42),
            lambda it: it.search("fresh"),
        ]:
            assert round_rows(ask(live)) == round_rows(ask(db)) != []
        assert not knows(live, 3)
    events = "select user_id, item_id, rating, amount, kind from events order by all"
    assert query_with_duckdb(path, events) == query_with_duckdb(tmp_path / "twin.duckdb", events)
    with pytest.raises(RecduckError, match="closed"):
        live.rate(1, 42, 5)


def test_every_method_that_asks_for_one_list_is_there_with_its_keywords():
    asking = [
        name
        for name, method in inspect.getmembers(Database, inspect.isfunction)
        if "_connection.run_request(" in inspect.getsource(method)
    ]
    assert "recommend" in asking
    for name in asking:
        assert inspect.signature(getattr(Live, name)) == inspect.signature(getattr(Database, name))


def test_bad_feedback_is_refused_before_it_reaches_the_inbox(path, idle):
    with recduck.live(path) as live:
        for error, words, call in [
            (RecduckError, "outside the scale", lambda: live.rate(1, 42, 11)),
            (UsageError, "must be a number", lambda: live.rate(1, 42, float("nan"))),
            (UsageError, "unknown kind", lambda: live.rate(1, 42, event="wink")),
            (UsageError, "Unicode", lambda: live.rate("\ud800", 42, 5)),
            (UnknownItemError, "did you mean", lambda: live.rate(1, "The Ninth Signl", 5)),
            (UnknownUserError, "nobody", lambda: live.forget("nobody")),
        ]:
            with pytest.raises(error, match=words):
                call()
        assert live.health().waiting == 0
    with pytest.raises(RecduckError, match="no database"):
        recduck.live(path.with_name("missing.duckdb"))


def test_events_and_the_lists_after_them_need_no_connection(path, idle):
    with recduck.live(path) as live, at_once():
        for user in (1, "visitor"):
            live.rate(user, top_item := live.recommend(user, new_user=True)[0].item_id, 5)
            live.rate(user, "new item", event="view", new_item=True)
            live.check_item("new item")
            assert top_item not in get_item_ids(live.recommend(user)) and len(live.recommend(user)) == 10
            assert live.forget(user, top_item)[0].events == 1
            assert top_item in get_item_ids(live.recommend(user, 150))
        live.forget("visitor")
        assert not knows(live, "visitor")
        with pytest.raises(ConnectionRequired):
            live.recommend(1, where="price > 5")


def test_new_filter_does_not_wait_for_the_background_connection(path, idle):
    with recduck.live(path) as live, ThreadPoolExecutor(1) as pool:
        live.forget(2)
        with live._get_manager().replica.write_lock:
            assert pool.submit(live.recommend, 1, where="price > 5").result(TIMEOUT_SECONDS)


def test_sql_request_sees_the_users_own_queued_events(path, idle):
    with recduck.live(path) as live:
        live.rate("ann", 42, 5)
        assert live.predict("ann", 7) and {row.genre for row in live.profile("ann") if row.likes} == {
            "Family",
            "Romance",
        }


def test_concurrent_writers_share_one_commit(path, idle, monkeypatch):
    group_sizes, append = [], Inbox.append
    monkeypatch.setattr(
        Inbox, "append", lambda self, events, after: group_sizes.append(len(events)) or append(self, events, after)
    )
    with recduck.live(path) as live, ThreadPoolExecutor(5) as pool:
        queue = live._get_manager().queue
        with queue.lock_inbox():
            futures = [pool.submit(live.rate, user, 42, 5) for user in "abcde"]
            soon(lambda: len(queue._submitted) == 5)
        assert all(future.result() for future in futures) and group_sizes == [5]
    assert recorded(path) == list("abcde")


def test_failed_commit_raises_in_every_writer_and_adds_no_event(path, idle, monkeypatch):
    with recduck.live(path) as live:
        _, other_commit = live._submit_event("bo", 42, 5, None, None, False)
        monkeypatch.setattr(Inbox, "append", Mock(side_effect=UnavailableError("disk full")))
        with pytest.raises(UnavailableError):
            live.rate("ann", 42, 5)
        assert isinstance(other_commit.exception(), UnavailableError)
        assert not knows(live, "ann") and not knows(live, "bo")


def test_filter_is_prefetched_for_the_model_of_a_new_fit(path, idle):
    with recduck.live(path) as live:
        assert live.recommend(1, where="price > 5")[0].source == "blend"
        run_successfully("fit", "--model", "ease", "--db", path)
        live._get_manager().refresh()
        with at_once():
            assert live.recommend(1, where="price > 5")[0].source == "ease"


def test_what_was_asked_lately_is_ready_before_new_events_show(path, idle):
    with recduck.live(path) as live:
        before = {row.item_id: row.score for row in live.recommend(new_user=True, n=200, model="popular")}
        live.rate("ann", 42, 5)
        live._get_manager().publish()
        with at_once():
            after = {row.item_id: row.score for row in live.recommend(new_user=True, n=200, model="popular")}
        assert after["42"] > before["42"]


def test_a_filter_on_other_tables_outlasts_events_unless_it_reads_them(path, idle):
    query_with_duckdb(path, "create table stock as select '42' as item_id", write=True)
    stocked, rated = (f"item_id in (select item_id from {table})" for table in ("stock", "incoming"))
    with recduck.live(path) as live:
        assert [get_item_ids(live.recommend(2, where=where, include_seen=True)) for where in (stocked, rated)] == [
            ["42"],
            [],
        ]
        live.rate(1, 7, 5)
        live._get_manager().publish()
        with at_once():
            assert get_item_ids(live.recommend(2, where=stocked, include_seen=True)) == ["42"]
        assert get_item_ids(live.recommend(2, where=rated, include_seen=True)) == ["7"]


def test_threads_read_their_own_writes_while_the_file_is_stored_to_folded_and_copied(path, eager, monkeypatch):
    monkeypatch.setattr(sync, "COMPACTION_ROW_COUNT", 3)
    with recduck.live(path) as live, ThreadPoolExecutor(3) as pool:
        first, is_copied = live.health().copied_at, threading.Event()

        def visit(user):
            rated = []
            while len(rated) < 4 or (len(rated) < 60 and not is_copied.wait(0.05)):
                rated.append(live.recommend(user, 1, new_user=True)[0].item_id)
                live.rate(user, rated[-1], 5)
                assert not set(rated) & set(get_item_ids(live.recommend(user, 30)))
            return [user] * len(rated)

        visitors = pool.map(visit, "abc")
        soon(lambda: live.health().copied_at > first)
        is_copied.set()
        expected = sum(visitors, [])
    assert recorded(path) == expected


def test_workers_share_events_without_copying_the_file_again(path, eager):
    with recduck.live(path) as one, recduck.live(path) as other:
        copied = [one.health().copied_at, other.health().copied_at]
        one.rate("ann", 42, 5)
        soon(lambda: knows(other, "ann") and other.health().waiting == 0)
        assert recorded(path) == ["ann"]
        for live in (one, other):
            live._get_manager().refresh()
        assert [one.health().copied_at, other.health().copied_at] == copied
        other.forget("ann")
        soon(lambda: not knows(one, "ann") and one.health().waiting == 0)
    assert recorded(path) == [] and b"ann" not in inbox_bytes(path)


def test_events_that_another_writer_took_unseen_are_found_in_the_file(path, idle):
    with recduck.live(path) as live:
        live.rate("own", 42, 5)
        leave(path, "unseen")
        with recduck.connect(path) as db:
            db.sql("insert into blocked_items values (?)", [top := db.recommend(1)[0].item_id], write=True)
        assert knows(live, "own") and not knows(live, "unseen")
        live._get_manager().refresh()
        assert knows(live, "own") and knows(live, "unseen") and top not in get_item_ids(live.recommend(1))
    assert recorded(path) == ["own", "unseen"]


def test_a_damaged_file_is_reported_and_gets_no_events_until_it_is_whole(path, fitted, eager):
    with recduck.live(path) as live:
        expected, whole = live.recommend(1), fitted.read_bytes()
        (broken := path.with_name("broken")).write_bytes(whole[:12288] + bytes(len(whole) - 12288))
        broken.replace(path)
        soon(lambda: live.health().fault)
        live.rate("ann", 42, 5)
        assert "damaged" in live.health().fault and live.recommend(1) == expected and knows(live, "ann")
        Path(shutil.copy(fitted, broken)).replace(path)
        soon(lambda: live.health()[-2:] == (0, None))
    assert recorded(path) == ["ann"]


def test_an_inbox_that_is_deleted_while_serving_is_made_again(path, idle):
    with recduck.live(path) as live:
        live.rate("ann", 42, 5)
        run_successfully("rate", "bo", 42, 5, "--db", path)
        for file in path.parent.glob("*.inbox*"):
            file.unlink()
        live.rate("cy", 42, 5)
        assert knows(live, "cy")
    assert recorded(path) == ["ann", "bo", "cy"]


def test_a_file_of_format_1_is_served_as_it_is_until_an_event_goes_in(tmp_path, idle):
    before = lzma.decompress((ROOT / "tests" / "files" / "format-1.duckdb.xz").read_bytes())
    (path := tmp_path / "old.duckdb").write_bytes(before)
    with recduck.live(path) as live:
        live.rate("ann", item := live.recommend("u1")[0].item_id, 5)
        assert knows(live, "ann") and path.read_bytes() == before
    assert query_with_duckdb(path, "select item_id from ratings where user_id = 'ann'") == [(item,)]


def test_a_purchase_after_a_return_counts_as_it_does_in_a_database(tmp_path, idle):
    with recduck.connect(path := tmp_path / "shop.duckdb") as db:
        db.load(write_csv(tmp_path / "orders.csv", "user,item,quantity", [("ann", "tea", 2), ("bo", "pot", 1)]))
    with recduck.live(path) as live:
        live.rate("ann", "tea", amount=-2)
        live.rate("ann", "tea")
    assert query_with_duckdb(path, "select amount from incoming order by rated_at") == [(-2,), (1,)]


def test_readers_say_that_events_wait_and_any_write_takes_them_in(path):
    leave(path, "ann", "bo")
    for command in (["info"], ["recommend", 1]):
        assert "waiting in the inbox, and left out here: 2" in run_successfully(*command, "--db", path).err
    run_successfully("forget", "ann", "--db", path)
    assert "inbox" not in run_successfully("info", "--db", path).err
    assert recorded(path) == ["bo"] and b"ann" not in inbox_bytes(path)


def test_a_crash_after_the_events_are_stored_stores_none_twice(path, monkeypatch):
    leave(path, "ann")
    with monkeypatch.context() as patch, recduck.connect(path) as db, pytest.raises(ZeroDivisionError):
        patch.setattr(Inbox, "acknowledge", lambda *_: 1 / 0)
        db.rate("never", 42, 5)
    assert recorded(path) == ["ann"]
    leave(path, "bo")
    run_successfully("rate", "cy", 42, 5, "--db", path)
    assert recorded(path) == ["ann", "bo", "cy"]


def test_a_database_from_elsewhere_takes_what_waits_whatever_it_has_taken_before(path, tmp_path):
    other = Path(shutil.copy(path, tmp_path / "other.duckdb"))
    leave(path, "ann")
    leave(other, "bo")
    run_successfully("rate", "cy", 42, 5, "--db", other)
    other.replace(path)
    run_successfully("rate", "di", 42, 5, "--db", path)
    assert recorded(path) == ["ann", "bo", "cy", "di"]


def test_waiting_events_outlast_a_replacing_load(path):
    leave(path, "ann")
    run_successfully("load", SAMPLE / "ratings.csv", "--replace", "--db", path)
    assert recorded(path) == ["ann"]


def test_an_event_that_no_longer_fits_the_scale_is_set_aside_until_its_user_is_forgotten(path):
    leave(path, "ann", rating=9)
    leave(path, "bo")
    run_successfully("rate", "cy", 42, 5, "--db", path)
    assert recorded(path) == ["bo", "cy"] and "recduck_refused" in run_successfully("info", "--db", path).err
    assert query_with_duckdb(path, "select user_id, rating from recduck_refused") == [("ann", 9)]
    run_successfully("forget", "ann", "--db", path)
    assert query_with_duckdb(path, "from recduck_refused") == []


def test_a_damaged_inbox_stops_writes_but_no_reader(path):
    Path(f"{path}.inbox").write_bytes(b"not SQLite" * 100)
    assert run_successfully("recommend", 1, "--db", path).rows
    assert_error(run_cli("rate", 1, 42, 5, "--db", path), ".inbox could not be used", "move it away")


def test_the_inbox_is_as_private_as_its_database(path):
    path.chmod(0o640)
    leave(path, "ann")
    assert Path(f"{path}.inbox").stat().st_mode & 0o777 == 0o640
    with closing(sqlite3.connect(f"{path}.inbox")) as con:
        assert con.execute("select user_id from events").fetchall() == [("ann",)]
