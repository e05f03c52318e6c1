"""The file is the recommender: a process that imports only duckdb can use all of it."""

import json
import os
import subprocess
import sys

import pytest
from processes import ROOT, TIMEOUT_SECONDS, create_sample_database, query_with_duckdb, round_rows

import recduck

CLIENT = """
import json, sys
import duckdb

con, answers = duckdb.connect(sys.argv[1]), []
con.execute("set enable_progress_bar = false")
for query in json.load(sys.stdin):
    try:
        answers.append(con.execute(query).fetchall())
    except duckdb.Error as error:
        answers.append(str(error))
con.close()
assert "recduck" not in sys.modules
print(json.dumps(answers, default=str))
"""

# Each public macro: its call, and two values for the argument that is left open.
CALLS = {
    "recommend": ("recommend({}{})", ["1", "2"]),
    "scores": ("scores({}{})", ["1", "2"]),
    "recommend_basket": ("recommend_basket({}{})", ["[42, 3]", "[26]"]),
    "why": ("why({}, 42{})", ["1", "2"]),
    "similar_items": ("similar_items({}{})", ["42", "3"]),
    "similar_users": ("similar_users({}{})", ["1", "2"]),
    "genre_affinity_at": ("genre_affinity_at({}{})", ["0.1", "0.3"]),
}
BLEND = "blend;ease.overall=1,next.recent=0.5,alike.latest=0.2,prior.14=0.1,own.times=1"
PUBLIC = "not internal and not starts_with({0}, 'recduck_')"


@pytest.fixture(params=["this duckdb", "oldest duckdb"])
def client(request):
    interpreter = sys.executable if request.param == "this duckdb" else os.environ.get("RECDUCK_OLD_PYTHON")
    if not interpreter:
        pytest.skip("RECDUCK_OLD_PYTHON does not name a Python with duckdb 1.4")

    def ask(path, queries):
        """Each query's rows, or the text of its error."""
        ended = subprocess.run(
            [interpreter, "-I", "-c", CLIENT, path],
            input=json.dumps(queries), capture_output=True, text=True, timeout=TIMEOUT_SECONDS,
        )  # fmt: skip
        assert ended.returncode == 0, ended.stderr
        return [rows if isinstance(rows, str) else round_rows(rows) for rows in json.loads(ended.stdout)]

    return ask


def fit(path, model):
    if model:
        with recduck.connect(path) as db:
            db.fit(model)


def by_python(db, name, model="auto"):
    arguments = {"recommend_basket": [[42, 3]], "why": [1, 42], "similar_items": [42]}.get(name, [1])
    return round_rows(getattr(db, name)(*arguments, model=model))


# The same for the shelves, which need the shop, with the method that must agree.
SHELVES = {
    "bought_together": ("bought_together({})", ["'TEA1'", "'BAK1'"], lambda db: db.bought_together("TEA1")),
    "audience": ("audience({})", ["'TEA1'", "'BAK1'"], lambda db: db.audience("TEA1")),
    "recommend_again": ("recommend_again({})", ["'C001'", "'C002'"], lambda db: db.recommend("C001", again=True)),
    "recommend_visit": (
        "recommend_visit({}, ['BAK1'], disliked := ['TEA1'])",
        ["'C001'", "'C002'"],
        lambda db: db.recommend("C001", likes="BAK1", dislikes="TEA1"),
    ),
    "recommend_newcomer": (
        "recommend_newcomer({})",
        ["['country=France']", "['country=UK', 'country=Iceland']"],
        lambda db: db.recommend(new_user=True, trait="country=France"),
    ),
    "shaped": (
        "(with own as (from scores({})) from shaped('own', n := 3,"
        " max_per := 'genre=1', variety := 0.5, boost := 'price'))",
        ["'C001'", "'C002'"],
        lambda db: db.recommend("C001", 3, max_per="genre=1", variety=0.5, boost="price"),
    ),
}


def test_every_shelf_answers_directly_and_laterally(client, tmp_path):
    with recduck.connect(path := tmp_path / "shop.duckdb") as db:
        db.load(ROOT / "data" / "shop", trait_col="country")
        db.fit(BLEND)
        expected = [round_rows(ask(db)) for _, _, ask in SHELVES.values()] + [
            round_rows(db.bought_together(["TEA1", "BAK1"]))
        ]
    queries = []
    for call, values, _ in SHELVES.values():
        queries += [f"from {call.format(value)}" for value in values]
        queries.append(f"select r.* from (values ({'), ('.join(values)})) as t(item_id), {call.format('t.item_id')} r")
    answers = iter(client(path, [*queries, "from bought_together(['TEA1', 'BAK1'])"]))
    for name, rows in zip(SHELVES, expected, strict=False):
        first, second, lateral = next(answers), next(answers), next(answers)
        assert rows and first == rows, name
        assert isinstance(lateral, list), (name, lateral)
        assert sorted(lateral, key=str) == sorted(first + second, key=str), name
    assert next(answers) == expected[-1]


def test_these_tests_name_every_public_macro(path):
    macros = query_with_duckdb(
        path, f"select function_name from duckdb_functions() where {PUBLIC.format('function_name')}"
    )
    assert {name for (name,) in macros} == {*CALLS, *SHELVES}


def test_every_view_answers_directly_and_laterally(client, path):
    query_with_duckdb(path, "insert into incoming (user_id, item_id, rating) values (1, 42, 5)", write=True)
    query_with_duckdb(path, "insert into recduck_tags values ('42', 'quiet', 1)", write=True)
    views = query_with_duckdb(
        path,
        f"""select view_name, column_name from duckdb_views() join (
            select table_name as view_name, column_name from duckdb_columns()
            where column_name in ('user_id', 'item_id')
        ) using (view_name) where {PUBLIC.format("view_name")}""",
    )
    public = query_with_duckdb(path, f"select view_name from duckdb_views() where {PUBLIC.format('view_name')}")
    assert {name for (name,) in public} - dict(views).keys() == {"event_kinds"}
    direct = [f"from {view} where {key} = '42' order by all" for view, key in dict(views).items()]
    lateral = [
        f"select v.* from (values ('42')) as t(id), lateral (from {view} where {key} = t.id) as v order by all"
        for view, key in dict(views).items()
    ]
    expected = [round_rows(json.loads(json.dumps(query_with_duckdb(path, query), default=str))) for query in direct]
    assert all(expected)
    assert client(path, direct + lateral) == expected * 2


@pytest.mark.parametrize("model", [None, BLEND])
def test_every_macro_answers_directly_and_laterally(client, path, model):
    fit(path, model)
    queries = []
    for call, values in CALLS.values():
        queries += [f"from {call.format(value, '')}" for value in values]
        # The outer column has a name that the macros use too.
        queries.append(
            f"select r.* from (values ({'), ('.join(values)})) as t(user_id), {call.format('user_id', '')} r"
        )
    answers = iter(client(path, queries))
    with recduck.connect(path, read_only=True) as db:
        for name in CALLS:
            first, second, lateral = next(answers), next(answers), next(answers)
            assert all(isinstance(rows, list) for rows in (first, second, lateral)), (name, first, lateral)
            assert first and sorted(lateral, key=str) == sorted(first + second, key=str), name
            if hasattr(db, name):
                assert first == by_python(db, name), name


@pytest.mark.parametrize("fitted", [None, "rp3beta"])
def test_macros_take_a_model_and_k(client, path, fitted):
    fit(path, fitted)
    models = ["random", "popular", "trending", "user-cf", "item-iuf:k=5"] if fitted is None else [fitted, "user-iif"]
    cases = [("recommend", f"model := '{model}'", model) for model in models] + [
        ("recommend", "model := 'user-cf', k := 5", "user-cf:k=5"),
        ("scores", "model := 'item-cf', k := 5", "item-cf:k=5"),
        ("recommend_basket", "model := 'item-cf', k := 5", "item-cf:k=5"),
        ("why", "model := 'user-cf', k := 20", "user-cf:k=20"),
        ("similar_items", "model := 'item-iuf'", "item-iuf"),
        ("similar_users", "model := 'user-cf'", "user-cf"),
    ]
    queries = []
    for name, options, _ in cases:
        call, (value, _) = CALLS[name]
        queries.append(f"from {call.format(value, ', ' + options)}")
        queries.append(f"select r.* from (values ({value})) as t(item_id), {call.format('item_id', ', ' + options)} r")
    answers = iter(client(path, queries))
    with recduck.connect(path, read_only=True) as db:
        for name, _, model in cases:
            expected = by_python(db, name, model)
            assert expected and next(answers) == expected, (name, model)
            assert sorted(next(answers)) == sorted(expected), (name, model)


def test_mistakes_are_errors_that_name_their_cause(client, path):
    mistakes = {
        "from recommend('nobody')": "nobody",
        "select count(*) from scores('nobody')": "nobody",
        "from similar_users('nobody')": "nobody",
        "from similar_items('nothing')": "nothing",
        "from recommend_basket(['nothing'])": "nothing",
        "from bought_together(42)": "no orders",
        "from audience(42)": "recduck fit",
        "with own as (from scores(1)) from shaped('own', max_per := 'colour=1')": "colour",
        "from why(1, 'nothing')": "nothing",
        "from recommend(1, model := 'magic')": "magic",
        "from recommend(1, model := 'user-cf:depth=2')": "depth",
        "from recommend(1, model := 'fuzzy')": "--into",
        "from recommend(1, model := 'ease')": "recduck fit",
    }
    for (query, cause), error in zip(mistakes.items(), client(path, list(mistakes)), strict=True):
        assert isinstance(error, str) and cause in error.split("LINE")[0], query


@pytest.mark.parametrize("model", [None, "item-cf"])
def test_an_inserted_row_counts_at_once_and_once(client, path, model):
    fit(path, model)
    with recduck.connect(path, read_only=True) as db:
        top = db.recommend(1)[0].item_id
    insert = f"insert into incoming (user_id, item_id, rating) values (1, {top}, 5)"
    look = [
        "from recommend(1)",
        "select count(*) from ratings",
        f"select user_count from item_users where item_id = '{top}'",
    ]
    answers = client(path, [*look, insert, *look, insert, *look])
    before, once, twice = answers[0:3], answers[4:7], answers[8:11]
    assert before[0][0][2] == top and top not in [row[2] for row in once[0]]
    assert once[1:] == [[(rows[0][0] + 1,)] for rows in before[1:]]
    assert twice == once

    with recduck.connect(path) as db:
        assert round_rows(db.recommend(1)) == once[0]
        db.fit("user-iif")
        assert db.info()[0].incoming == 0
        folded = round_rows(db.recommend(1))
    assert client(path, look) == [folded, *once[1:]]


@pytest.mark.parametrize("model", [None, "item-cf"])
def test_a_callers_own_names_do_not_replace_ours(client, path, model):
    fit(path, model)
    names = [
        "ratings",
        "items",
        "likes",
        "events",
        "incoming",
        "settings",
        "item_genres",
        "blocked_items",
        "user_traits",
    ]
    own = "with " + ", ".join(f"{name} as (select 1 as mine)" for name in names)
    queries = [f"from {call.format(values[0], '')} order by all" for call, values in CALLS.values()]
    answers = client(path, queries + [f"{own} {query}" for query in queries])
    assert all(rows and isinstance(rows, list) for rows in answers), answers
    assert answers[: len(queries)] == answers[len(queries) :]


def test_an_attached_file_answers_after_use(client, path):
    queries = [f"from {call.format(values[0], '')} order by all" for call, values in CALLS.values()]
    queries += ["insert into incoming (user_id, item_id, rating) values (1, 42, 5)", "from recommend(1)"]
    expected = client(create_sample_database(path.parent, "twin.duckdb"), queries)
    assert all(rows and isinstance(rows, list) for rows in expected), expected
    setup = ["create table ratings as select 1 as mine", f"attach '{path}' as shop", "use shop"]
    assert client(":memory:", setup + queries)[len(setup) :] == expected


@pytest.mark.parametrize("model", [None, BLEND])
def test_a_user_known_only_by_traits_gets_the_list_that_python_gives(client, path, model):
    with recduck.connect(path) as db:
        db.load(traits=ROOT / "data" / "traits" / "traits.csv", affinity=ROOT / "data" / "traits" / "affinity.csv")
        if model:
            db.fit(model)
        own, other = db.recommend("student"), db.recommend(1)
        expected = [own, db.scores("student"), sorted(db.why("student", own[0].item_id)), own + other]
    assert own[0].source == "fuzzy"
    queries = [
        "from recommend('student')",
        "from scores('student')",
        f"from why('student', {own[0].item_id}) order by all",
        "select r.* from (values ('student'), ('1')) as t(id), recommend(t.id) as r order by id desc, rank",
    ]
    assert client(path, queries) == [round_rows(rows) for rows in expected]
