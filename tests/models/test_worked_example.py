"""One example, worked by hand to 6 decimals, on the terminal, in Python and in SQL."""

import duckdb
import pytest
from helpers import approx_rows, run_and_parse

import recduck

RATINGS = "A,a,5 A,b,4.5 A,d,2 B,a,4 B,c,5 C,b,5 C,e,4 C,f,1 D,a,3 D,c,4 D,d,5 D,e,4.5"
ITEMS = "a,Alpha,Action|Sci-Fi b,Beta,Action c,Gamma,Action|Sci-Fi d,Delta,Drama e,Epsilon,Drama|Sci-Fi f,Zeta,Action"
CO_RATING = {
    "user-cf": [("c", 0.985599), ("e", 0.910684)],
    "user-iif": [("e", 0.774412), ("c", 0.765487)],
    "item-cf": [("e", 0.908248), ("c", 0.816497), ("f", 0.707107)],
    "item-iuf": [("c", 0.625263), ("e", 0.614333), ("f", 0.510070)],
}
SCORES = CO_RATING | {
    "fuzzy-paper": [("f", 0.777744), ("c", 0.666633), ("e", 0.222256)],
    "fuzzy": [("c", 0.833333), ("f", 0.833333), ("e", 0.166667)],
}
NEIGHBOURS = {
    "user-cf": [("D", 0.577350), ("B", 0.408248), ("C", 0.333333)],
    "user-iif": [("D", 0.470999), ("C", 0.303413), ("B", 0.294489)],
}
PROFILES = {
    "fuzzy-paper": [("Action", 2, 0, 2 / 3, 2 / 3), ("Sci-Fi", 1, 0, 1 / 3, 1 / 3), ("Drama", 0, 1, 0.0001, 0.0001)],
    "fuzzy": [("Action", 2, 0, 2 / 3, 1.0), ("Sci-Fi", 1, 0, 1 / 3, 0.5), ("Drama", 0, 1, 0.0, 0.0)],
}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("worked")
    (folder / "ratings.csv").write_text("\n".join(["user_id,item_id,rating", *RATINGS.split()]))
    (folder / "items.csv").write_text("\n".join(["item_id,title,genres", *ITEMS.split(), "g,Eta,"]))
    with recduck.connect(folder / "worked.duckdb") as db:
        db.load(folder / "ratings.csv", items=folder / "items.csv")
    return folder / "worked.duckdb"


@pytest.fixture
def db(file):
    with recduck.connect(file, read_only=True) as db:
        yield db


@pytest.fixture
def con(file):
    with duckdb.connect(file, read_only=True) as con:
        yield con


def to_6_decimals(rows):
    return approx_rows(rows, 5.1e-7)


@pytest.mark.parametrize("model", SCORES)
def test_scores_in_python(db, model):
    rows = db.recommend("A", model=model, fill=False)
    assert rows.columns == ["user_id", "rank", "item_id", "title", "score", "source"]
    assert [(row.item_id, row.score) for row in rows] == to_6_decimals(SCORES[model])


@pytest.mark.parametrize("model", SCORES)
def test_scores_on_the_terminal(file, capfd, model):
    rows = run_and_parse(capfd, "recommend", "A", "--model", model, "--no-fill", "--db", file)
    assert [(row["item_id"], float(row["score"])) for row in rows] == to_6_decimals(SCORES[model])


@pytest.mark.parametrize("model", CO_RATING)
def test_scores_in_sql(con, model):
    for call in (f"recommend('A', model := '{model}', fill := false)", f"scores('A', model := '{model}')"):
        assert con.sql(f"select item_id, score from {call}").fetchall() == to_6_decimals(SCORES[model])


@pytest.mark.parametrize("model", NEIGHBOURS)
def test_neighbours_on_every_surface(file, capfd, model):
    expected = to_6_decimals(NEIGHBOURS[model])
    printed = run_and_parse(capfd, "similar-users", "A", "--model", model, "--db", file)
    assert [(row["user_id"], float(row["score"])) for row in printed] == expected
    assert [row["co_count"] for row in printed] == ["2", "1", "1"]
    with recduck.connect(file, read_only=True) as db:
        assert [(row.user_id, row.score) for row in db.similar_users("A", model=model)] == expected
    with duckdb.connect(file, read_only=True) as con:
        assert con.sql(f"select user_id, score from similar_users('A', model := '{model}')").fetchall() == expected


def test_auto_is_user_iif_and_fills_say_so(con):
    rows = con.sql("select user_id, rank, title, source from recommend('A')").fetchall()
    sources = {"Epsilon": "user-iif", "Gamma": "user-iif", "Eta": "popular"}  # Zeta has only a dislike
    assert rows == [("A", rank, *pair) for rank, pair in enumerate(sources.items(), 1)]


def test_k_limits_the_neighbours(con):
    rows = con.sql("select item_id, score from scores('A', model := 'user-cf', k := 1)").fetchall()
    assert rows == to_6_decimals([("c", 0.577350), ("e", 0.577350)])


def test_why_names_the_neighbours(file, capfd):
    expected = to_6_decimals([("D", 0.470999), ("C", 0.303413)])
    printed = run_and_parse(capfd, "why", "A", "Epsilon", "--db", file)
    assert [(row["via"], float(row["contribution"])) for row in printed] == expected
    with duckdb.connect(file, read_only=True) as con:
        assert con.sql("select via, contribution from why('A', 'e')").fetchall() == expected


def test_why_names_the_users_own_items(db):
    assert db.why("A", "e", model="item-cf") == to_6_decimals([("b", "Beta", 0.5), ("a", "Alpha", 0.408248)])


@pytest.mark.parametrize("model", PROFILES)
def test_profile(db, model):
    rows = db.profile("A", model=model)
    assert rows.columns == ["genre", "likes", "dislikes", "delta", "membership"]
    assert rows == approx_rows(PROFILES[model])


def test_affinity_in_sql(con):
    rows = con.sql("from genre_affinity_at(0.1) where user_id = 'A' order by delta desc").fetchall()
    assert rows == approx_rows([("A", *row[:4]) for row in PROFILES["fuzzy-paper"]])


def test_a_row_in_incoming_changes_the_next_answer_and_counts_once(file, tmp_path):
    copy = tmp_path / "copy.duckdb"
    copy.write_bytes(file.read_bytes())
    with duckdb.connect(copy) as con:
        for _ in range(2):
            con.execute("insert into incoming (user_id, item_id, rating) values ('A', 'c', 5)")
            rows = con.sql("select item_id, score from scores('A', model := 'user-cf')").fetchall()
            assert rows == approx_rows([("e", 3 / 4 + 1 / 12**0.5)])
