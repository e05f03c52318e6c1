"""fit: the weights that it stores, what `auto` then means, and what happens as the data moves on."""

import duckdb
import numpy as np
import pytest
import reference
from helpers import (
    FITTABLE_MODELS,
    add_incoming,
    approx_rows,
    build_event_table,
    create_database,
    create_random_data,
    get_scored_items,
    parse_events,
    run_and_parse,
    store_data,
)
from reference import Data

from recduck.errors import RecduckError, UsageError
from recduck.fitting import fit

DATA = create_random_data(4, timed=True)
USER = max(DATA.users, key=lambda user: len(DATA.liked(user)))


def likes_matrix(data):
    items = sorted({item for _, item in data.likes})
    return items, np.array([[(user, item) in data.likes for item in items] for user in data.users], dtype=float)


def ease(x, l2):
    p = np.linalg.inv(x.T @ x + np.diag(np.broadcast_to(l2, x.shape[1])))
    return np.eye(len(p)) - p / np.diag(p)


def stored_matrix(db, items):
    place, found = {item: at for at, item in enumerate(items)}, np.zeros((len(items), len(items)))
    for item, other, weight in db.sql("""select own.item_id, other.item_id, weight from recduck_weights
        join recduck_item_codes as own using (item_no) join recduck_item_codes as other on other.item_no = other_no"""):
        found[place[item], place[other]] += weight
    return found


@pytest.mark.parametrize("items", [12, 530])
def test_ease_equals_the_textbook_inverse(db, items):
    data = create_random_data(5, rated=False, users=40, items=items, events=12 * items)
    names, x = likes_matrix(data)
    store_data(db, Data(data.events)).fit("ease:l2=5,k=1000")
    np.testing.assert_allclose(stored_matrix(db, names), ease(x, 5), atol=1e-10)


def test_ease_keeps_each_rows_largest_weights_by_size(db):
    data = create_random_data(6, users=40, events=250)
    names, x = likes_matrix(data)
    full = ease(x, 2)
    kept = np.where(np.abs(full) >= np.sort(np.abs(full), axis=1)[:, [-4]], full, 0)
    store_data(db, data).fit("ease:l2=2,k=4")
    assert (kept < 0).any()
    np.testing.assert_allclose(stored_matrix(db, names), kept, atol=1e-10)


def test_ease_with_regularisation_scaled_by_popularity(db):
    names, x = likes_matrix(DATA)
    likes = x.sum(axis=0)
    store_data(db, DATA).fit("ease:l2=2,pop_l2=1.5,beta=0.3")
    expected = ease(x, 2 + 1.5 * likes) * (likes[:, None] / likes) ** 0.3
    np.testing.assert_allclose(stored_matrix(db, names), expected, atol=1e-10)


def test_the_weights_of_rarer_items_are_scaled_to_the_solve(db):
    data = create_random_data(7, users=60, items=30, events=900)
    names, x = likes_matrix(data)
    order = np.argsort(-x.sum(axis=0), kind="stable")
    head, tail, x = order[:20], order[20:], x[:, order]
    alone = (x.T / (1 + x.sum(axis=1) / 5)) @ x / (x.sum(axis=0) + 5)[:, None] * (1 - np.eye(len(names)))
    worth = ease(x[:, :20], 5)[18:][alone[18:20, :20] > 0].sum() / alone[18:20, :20].sum()
    store_data(db, data).fit("ease:l2=5,items=20")
    assert 0.01 < worth < 1
    np.testing.assert_allclose(stored_matrix(db, names)[np.ix_(tail, head)], worth * alone[20:, :20], atol=1e-8)


def test_ease_solves_the_most_liked_items_and_covers_the_rest_sparsely(db):
    data = create_random_data(7, users=40, items=20, events=300)
    names, x = likes_matrix(data)
    head = np.argsort(-x.sum(axis=0), kind="stable")[:8]
    in_head = np.isin(np.arange(len(names)), head)
    store_data(db, data).fit("ease:l2=5,items=8")
    found = stored_matrix(db, names)
    np.testing.assert_allclose(found[np.ix_(head, head)], ease(x[:, head], 5), atol=1e-10)
    outside = ~np.outer(in_head, in_head)
    assert np.array_equal(found[outside] > 0, ((x.T @ x > 0) & ~np.eye(len(names), dtype=bool))[outside])


@pytest.mark.parametrize("name", [name for name in FITTABLE_MODELS if name not in ("random", "blend")])
def test_auto_means_the_stored_model_in_python_and_sql(db, name):
    spec = f"{name}:freshness=0.5" + {"ease": ",l2=2,half_life=9", "rp3beta": ",k=3", "user-cf": ",k=2"}.get(name, "")
    store_data(db, DATA, incoming=10).fit(spec)
    expected = reference.recommend(DATA, spec, USER)
    assert get_scored_items(db.recommend(USER)) == approx_rows(expected)
    assert get_scored_items(db.sql(f"from recommend({USER})")) == approx_rows(expected)
    assert db.sql(f"select sum(contribution) from why({USER}, {expected[0][0]})") == approx_rows([(expected[0][1],)])


def test_a_fit_from_the_terminal_serves_a_plain_client(tmp_path, capfd):
    file, spec = tmp_path / "data.duckdb", "rp3beta:k=4"
    create_database(DATA, file).close()
    run_and_parse(capfd, "fit", "--model", spec, "--db", file)
    expected, item = approx_rows(reference.recommend(DATA, spec, USER)), min(DATA.liked(USER))
    printed = run_and_parse(capfd, "recommend", USER, "--db", file)
    assert [(row["item_id"], pytest.approx(float(row["score"]), abs=1e-6), row["source"]) for row in printed] == (
        reference.recommend(DATA, spec, USER)
    )
    with duckdb.connect(file, read_only=True) as con:

        def rows(call):
            return con.sql(f"select item_id, score, source from {call}").fetchall()

        assert rows(f"recommend({USER})") == rows(f"recommend({USER}, model := 'rp3beta')") == expected
        assert rows(f"(values ({USER})) as t(id), recommend(t.id) order by rank") == expected
        assert rows(f"recommend_basket([{item}])") == approx_rows(reference.recommend(DATA, spec, basket=[item]))
        near = con.sql(f"select item_id, score from similar_items({item})").fetchall()
        assert near == approx_rows(reference.rp3beta_weights(DATA, k=4)[item].items())


def test_other_options_than_the_stored_ones_are_computed_afresh(db):
    store_data(db, DATA).fit("item-cf:k=1")
    for spec in ("item-cf:k=5", "item-cf:k=1,half_life=2"):
        expected = approx_rows(reference.recommend(DATA, spec, USER))
        assert get_scored_items(db.recommend(USER, model=spec)) == expected
        assert get_scored_items(db.sql(f"from recommend({USER}, model := '{spec}')")) == expected


def test_history_is_read_live(db):
    store_data(db, Data(parse_events("u a, u b, v c, v d"))).fit("item-cf")
    db.rate("new", "a")
    assert get_scored_items(db.scores("new")) == approx_rows([("b", 1.0, "item-cf")])
    add_incoming(db, parse_events("new c, new b"))
    assert get_scored_items(db.sql("from scores('new')")) == approx_rows([("d", 1.0, "item-cf")])
    db.forget("new", "c")
    assert db.scores("new") == []


def test_info_says_how_much_has_changed_since_the_fit(db):
    def drift():
        (row,) = db.info()
        return row.model, row.events_added_since_fit, row.events_removed_since_fit

    store_data(db, Data(parse_events("u a, u b, v c, v d, w a")), incoming=1)
    assert drift() == ("user-iif", None, None)
    db.fit("item-cf:k=3")
    assert drift() == ("item-cf:k=3", 0, 0)
    db.rate("w", "b")
    db.forget("v")
    db.load(build_event_table(parse_events("x a, x c")), append=True)
    assert drift() == ("item-cf:k=3", 3, 2)
    assert "100.0%" in db.info().notes[0]


def test_replacing_the_data_drops_the_model(db):
    store_data(db, DATA).fit("ease")
    db.load(build_event_table(parse_events("u a, v a, v b")), replace_all=True)
    assert db.sql("from recduck_weights") == []
    assert db.recommend("u")[0].source == db.sql("from recommend('u')")[0].source == "user-iif"


@pytest.mark.parametrize("failure", [KeyboardInterrupt, RecduckError])
def test_a_failing_fit_leaves_the_old_model_serving(db, monkeypatch, failure):
    store_data(db, DATA).fit("rp3beta")
    write = fit.write_weights

    def write_and_fail(*arguments):
        write(*arguments)
        raise failure("stopped")

    monkeypatch.setattr(fit, "write_weights", write_and_fail)
    with pytest.raises(failure):
        db.fit("item-cf")
    expected = approx_rows(reference.recommend(DATA, "rp3beta", USER))
    assert get_scored_items(db.recommend(USER)) == expected
    assert get_scored_items(db.sql(f"from recommend({USER})")) == expected


def test_a_model_that_could_not_be_served_is_refused(db):
    store_data(db, create_random_data(4))
    with pytest.raises(UsageError, match="into="):
        db.fit("fuzzy")
    with pytest.raises(RecduckError, match="needs times"):
        db.fit("ease:half_life=3")
    assert db.info()[0].fitted_at is None


def test_forget_removes_a_user_from_every_derived_table(db):
    store_data(db, DATA, incoming=20).fit("item-cf")
    db.recommend_all(into="lists")
    db.save(db.evaluate("popular", folds=2, per_user=True).per_user, "results")
    db.sql("create table mine as from lists", write=True)
    tables = db.sql("""select table_name from duckdb_tables() where not temporary
        and table_oid in (select table_oid from duckdb_columns() where column_name = 'user_id')""")

    def holding():
        return {table for (table,) in tables if db.sql(f"from {table} where user_id = '{USER}' limit 1")}

    assert {"lists", "results", "mine"} < holding()
    db.forget(USER)
    assert holding() == {"mine"}
    assert {row.user_id for row in db.sql("from lists")} == set(DATA.users) - {USER}


def test_why_answers_for_any_item_under_a_fitted_model(db):
    store_data(db, Data(parse_events("u a 5, v a 5, v b 5, v c 5, w a 5, w b 5"))).fit("item-cf")
    assert db.why("u", "c") == approx_rows([("a", "a", 1 / 3**0.5)])
    assert "is ranked 2 by item-cf" in db.why("u", "c").notes[0]
    assert "already seen" in db.why("u", "a").notes[0]
    assert "filtered out by exclude=" in db.why("u", "b", exclude="b").notes[0]
