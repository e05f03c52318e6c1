"""Events that are pending in memory give the same histories and lists as the same events in the database."""

import random
import shutil
from contextlib import ExitStack, suppress
from datetime import datetime

import pytest
from helpers import DATA_SHAPES, approx_rows, create_database, create_random_data, force_backend, insert_rows
from processes import TIMEOUT_SECONDS
from reference import MIX

import recduck
from recduck.recommending.query import QueryHistory, resolve_user
from recduck.serving import sync
from recduck.serving.replica_manager import NON_BLOCKING
from recduck.store.cache import ConnectionRequired
from recduck.store.write import compact_incoming

BLEND = "blend;" + ",".join(f"{name}={value}" for name, value in MIX.items())


def draw_event_options(rng, has_ratings):
    return {
        "rating": rng.choice([1, 3.5, 5, None, None]) if has_ratings else None,
        "amount": rng.choice([None, None, 1, 2, -1, -2]),
        "event": rng.choice([None, None, "view", "view", "purchase", "dislike", "return"]),
    }


def get_scores(handle, user, **options):
    """A removal recounts the stored likes, which order ties and fallback items, so only scores are compared."""
    try:
        return {row.item_id: row.score for row in handle.recommend(user, 99, fill=False, **options)}
    except recduck.UnknownUserError:
        return {"unknown user": 1}


@pytest.mark.parametrize("model", [BLEND, "ease:l2=2"], ids=["blend", "ease"])
@pytest.mark.parametrize(("seed", "kind"), list(enumerate(DATA_SHAPES)))
def test_pending_events_give_the_lists_of_stored_events(tmp_path, monkeypatch, model, seed, kind):
    monkeypatch.setattr(sync, "POLL_SECONDS", 10 * TIMEOUT_SECONDS)  # so that the replica never gets the events
    rng, data = random.Random(seed), create_random_data(seed, **DATA_SHAPES[kind], users=12, events=120)
    with create_database(data, path := tmp_path / "live.duckdb") as db:
        db.fit(model)
    users, items = [*data.users, *(f"visitor {number}" for number in range(8))], [*data.items, "new 1", "new 2"]
    requests = [(user, {}) for user in users] + [
        (user, {"likes": rng.sample(data.items, 2), "dislikes": rng.choice(data.items), "new_user": True})
        for user in users[::3]
    ]
    with recduck.live(path) as live, ExitStack() as stack:
        for user, options in requests:
            get_scores(live, user, **options)
        stack.enter_context(NON_BLOCKING.set(True))  # from here on, no request may run SQL
        for _ in range(150):
            live.rate(
                rng.choice(users), rng.choice(items), new_item=True, **draw_event_options(rng, bool(data.ratings))
            )
            if rng.random() < 0.15:
                user, item = rng.choice(users), rng.choice([*data.items, None])
                with suppress(ConnectionRequired):  # which is raised if there is nothing to forget
                    live.forget(user, item)
        pending = [get_scores(live, user, **options) for user, options in requests]
    with recduck.connect(shutil.copy(path, tmp_path / "stored.duckdb")) as db:
        with db._connection.begin_transaction() as session:
            compact_incoming(session)
        for backend in ("sql", "engine"):
            with force_backend(backend):
                assert [get_scores(db, user, **options) for user, options in requests] == [
                    pytest.approx(scores, abs=1e-9) for scores in pending
                ]


@pytest.mark.parametrize("has_ratings", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_merge_kernel_equals_the_sql_merge(db, seed, has_ratings):
    """Each of 400 users is one case: a few events with any times, orders, kinds and amounts. Half are stored."""
    rng = random.Random(seed)
    db.load(
        [{"user": "first", "item": "0"} | ({"rating": 4} if has_ratings else {})],
        replace_all=True,
        scale=(1, 5) if has_ratings else None,
    )
    rows = []
    for _ in range(3000):
        options, day = draw_event_options(rng, has_ratings), rng.choice([None, 1, 2, 2, 3, 4])
        amount = rng.choice([options["amount"], 0.1, 0.2, -0.3, 0])
        time, order = day and datetime(2024, 1, day), rng.choice([None, "a", "b"])
        kind = rng.choice([options["event"]] * 9 + ["impression"])
        rows.append((f"u{rng.randrange(400)}", str(rng.randrange(4)), options["rating"], amount, time, kind, order))
    insert_rows(db, "incoming", rows[:1500])
    with db._connection.begin_transaction() as session:
        compact_incoming(session)
    insert_rows(db, "incoming", rows[1500:])
    expected = db.sql("""
        select user_id, item_no, pair.standing + 1, coalesce(step.ago, 0), coalesce(pair.times, 1)
        from recduck_pairs as pair
        left join recduck_time_steps('recduck_pairs') as step using (user_no, item_no)
        join recduck_users using (user_no)
        order by all
    """)
    with db._connection.lock_snapshot() as snapshot:
        actual = [
            (user_id, *entry)
            for user_id in sorted({row[0] for row in expected})
            for entry in zip(*QueryHistory(snapshot, resolve_user(snapshot, user_id)).timeline[1:], strict=True)
        ]
    assert actual == approx_rows(expected)
