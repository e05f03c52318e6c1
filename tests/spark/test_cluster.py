"""A cluster of two executor processes on loopback gives the same results as a local database."""

import os
import re
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import psutil
import pyarrow as pa
import pytest
from helpers import approx_rows
from processes import ROOT, SAMPLE, assert_error, run_cli, run_successfully, start_python, wait_for_exit
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

import recduck
import recduck.spark
from recduck import RecduckError, UsageError
from recduck.loading.context import LoadContext
from recduck.loading.options import read_options
from recduck.models.rp3beta import RP3Beta
from recduck.spark import partitions
from recduck.spark.input import extract_events, partition_events

SHOP = ROOT / "data" / "shop"
ITEMS = SAMPLE / "items.csv"
pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.session.timeZone": "Pacific/Auckland",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.locality.wait": "0",
        "spark.shuffle.io.maxRetries": "0",  # do not retry fetches from a killed executor
        "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    environment = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        with SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate() as session:
            yield session


@pytest.fixture(scope="module")
def ratings(spark):
    return spark.read.csv(str(SAMPLE / "ratings.csv"), header=True, inferSchema=True)


@pytest.fixture(scope="module")
def local_db():
    with recduck.connect() as db:
        db.load(SAMPLE)
        yield db


@pytest.fixture(scope="module")
def fitted_path(ratings, tmp_path_factory):
    """The path of a fitted file that no test modifies."""
    path = tmp_path_factory.mktemp("fitted") / "model.duckdb"
    recduck.spark.fit(ratings, path, "item-cf", items=ITEMS, partitions=2)
    return path


@pytest.fixture
def fitted_copy(fitted_path, tmp_path):
    (path := tmp_path / "copy.duckdb").write_bytes(fitted_path.read_bytes())
    return path


def assert_same_recommendations(recommendations, expected):
    assert recommendations.columns == expected.columns and expected
    assert sorted(map(tuple, recommendations.collect())) == approx_rows(sorted(expected), 1e-8)


def assert_same_store(path, db):
    """Assert that the item numbers, counts, weights and load settings in `path` equal those of `db`."""
    queries = [
        "from recduck_item_codes order by item_no",
        "from recduck_weights order by item_no, other_no",
        "from recduck_priors order by item_no",
        "from event_kinds order by kind",
        "select recduck_newest_at(), recduck_scale_low(), recduck_scale_high(), recduck_like_at(), recduck_filler()",
        "from settings where key = 'model'",
    ]
    with recduck.connect(path, read_only=True) as spark_db:
        for query in queries:
            assert spark_db.sql(query) == approx_rows(db.sql(query), 1e-8), query


@pytest.mark.parametrize("model", ["item-iuf:shrink=2,half_life=30", "rp3beta:k=20", "alike"])
def test_recommendations_match_local_fit(model, ratings, local_db, tmp_path):
    recduck.spark.fit(ratings, path := tmp_path / "model.duckdb", model, items=ITEMS, partitions=3)
    local_db.fit(model)
    assert_same_store(path, local_db)
    assert_same_recommendations(recduck.spark.recommend_all(ratings, path, partitions=2), local_db.recommend_all())
    with recduck.connect(path, read_only=True) as db:
        assert db.recommend(likes=[1, 99]) == approx_rows(local_db.recommend(likes=[1, 99]))


def test_auto_selects_same_blend_as_local_fit(spark, tmp_path):
    orders, items = (spark.read.csv(str(SHOP / name), header=True) for name in ("orders.csv", "items.csv"))
    orders = orders.withColumns(
        {"order_date": orders.order_date.cast("timestamp_ntz"), "quantity": orders.quantity.cast("int")}
    )
    choice = recduck.spark.fit(orders, path := tmp_path / "model.duckdb", items=items, partitions=2, budget=600)
    with recduck.connect() as db:
        db.load(SHOP / "orders.csv", items=SHOP / "items.csv")
        assert choice == approx_rows(db.fit(budget=600)) and choice.model == "blend"
        assert_same_store(path, db)
        for options in ({}, {"again": True}):
            recommendations = recduck.spark.recommend_all(orders, path, 5, partitions=3, **options)
            assert_same_recommendations(recommendations, db.recommend_all(5, **options))
        with recduck.connect(path, read_only=True) as spark_db:
            best = spark_db.recommend(likes="TEA1")[0].item_id
            assert spark_db.why(None, best, likes="TEA1") == approx_rows(db.why(None, best, likes="TEA1"))


def find_executor_pids():
    """Return the process ids of the executors that this test process started."""
    children = psutil.Process().children(recursive=True)
    return {
        child.pid
        for child in children
        if child.status() != psutil.STATUS_ZOMBIE and "CoarseGrainedExecutorBackend" in " ".join(child.cmdline())
    }


def build_executor_killer(pid_path):
    """Return an identity function for tasks. Its first call kills its executor, and writes that id to `pid_path`."""
    executor_pids = find_executor_pids()

    def step(value):
        for parent in psutil.Process().parents():
            if parent.pid in executor_pids:
                try:
                    with open(pid_path, "x") as file:
                        file.write(str(parent.pid))
                except FileExistsError:
                    break
                parent.kill()
                os._exit(1)
        return value

    return step


def test_results_are_unchanged_when_an_executor_is_killed(ratings, local_db, tmp_path, monkeypatch):
    """One is killed with its persisted partitions while the Gram matrix is summed, and one during `recommend_all`."""
    model, path, shuffle_blocks = (
        "ease:items=60,damping=0.5,k=30",
        tmp_path / "model.duckdb",
        partitions.SparkPartitions._shuffle_blocks,
    )

    def shuffle_with_kill(self, split, combine):
        kill = build_executor_killer(tmp_path / "fitting")
        return shuffle_blocks(self, split, lambda block_index, blocks: combine(kill(block_index), blocks))

    ratings.count()
    monkeypatch.setattr(partitions, "MAX_BLOCK_CELLS", 2000)  # so that every sum is split into several blocks
    monkeypatch.setattr(partitions.SparkPartitions, "_shuffle_blocks", shuffle_with_kill)
    recduck.spark.fit(ratings, path, model, items=ITEMS, partitions=3)
    local_db.fit(model)
    assert_same_store(path, local_db)

    recommendations, kill = (
        recduck.spark.recommend_all(ratings, path, partitions=3),
        build_executor_killer(tmp_path / "recommending"),
    )
    assert_same_recommendations(
        recommendations.mapInArrow(lambda batches: map(kill, batches), recommendations.schema), local_db.recommend_all()
    )
    killed = {int((tmp_path / name).read_text()) for name in ("fitting", "recommending")}
    assert len(killed) == 2 and not killed & find_executor_pids()


def build_dirty_log():
    """Return synthetic events with duplicates, returns, rare kinds, null ids, padded user ids and an outlier year."""
    rng, size, start = np.random.default_rng(1), 3000, datetime(2024, 1, 1, tzinfo=UTC)
    users = [
        rng.choice(["{}", " {}", "{}\u00a0"], p=[0.96, 0.02, 0.02]).format(f"u{user}")
        for user in rng.integers(0, 90, size)
    ]
    log = {
        "customer": [None if rng.random() < 0.03 else user for user in users],
        "sku": [None if item == 5 else int(item) for item in rng.zipf(1.3, size) % 70],
        "notes.free text": ["x"] * size,
        "event": [*rng.choice(["view", "purchase", "ping"], size - 1), "dislike"],
        "quantity": rng.choice([1, 2, -1], size, p=[0.6, 0.3, 0.1]),
        "order_id": [f"{user.strip()}-{rng.integers(6)}" for user in users],
        "time": [start.replace(year=2042), *(start + timedelta(hours=int(x)) for x in rng.integers(0, 2000, size - 1))],
    }
    return pa.table(log)


def test_dirty_event_log_matches_local_load(spark, tmp_path):
    log, path, kinds = build_dirty_log(), tmp_path / "model.duckdb", {"ping": "ignore"}
    model = "blend:k=30;any=0.2,prior.0=0.02,prior.14=0.05,lift.0=-0.1,lift.14=0.3,own.times=1,own.rate=2"
    frame = spark.createDataFrame(log)
    choice = recduck.spark.fit(frame, path, model, event=kinds, partitions=2)
    with recduck.connect() as db:
        db.load(log, event=kinds)
        db.fit(model)
        assert_same_store(path, db)
        assert f"{len(log) - db.info()[0].events:,} rows skipped" in choice.notes[0]
        assert_same_recommendations(recduck.spark.recommend_all(frame, path, partitions=2), db.recommend_all())


def test_scale_is_inferred_from_all_partitions(spark, tmp_path):
    """Only one user has the maximum rating. Most partitions are empty."""
    rows = [
        ("a", 1, 3, date(2024, 2, 1)),
        ("a", 2, 4, date(2024, 2, 3)),
        ("b", 1, 4, date(2024, 1, 2)),
        ("b", 3, 2, date(2024, 3, 5)),
    ]
    rows += [
        ("c", 1, 10, date(2024, 3, 25)),
        ("c", 4, 7, date(2024, 3, 26)),
        ("c", 2, 8, date(2024, 3, 27)),
        ("b", 3, 6, None),
    ]
    frame, path = spark.createDataFrame(rows), tmp_path / "model.duckdb"
    recduck.spark.fit(frame, path, "ease", partitions=7)
    with recduck.connect() as db:
        db.load(rows, header=False)
        db.fit("ease")
        assert_same_store(path, db)
        assert_same_recommendations(recduck.spark.recommend_all(frame, path, partitions=7), db.recommend_all())


TYPED_TABLES = {
    "text ids": {
        "user": [" a", "a\u00a0", "NA", "", None, "b", "guest", "c", "c"],
        "item": ["NA", "007", "x", "x", "x", "(not set)", "x", "#N/A", "7.0"],
        "time": [1_700_000_000_123 + step for step in range(8)] + [0],
    },
    "numeric ids": {
        "user": [1.0, 2.5, float("nan"), 1e17, 3.0, 3.0, 4.0],
        "item": ["7.0", "7", "8", "8", "NA", "9.00", "7.65612E+16"],
        "rating": pa.array([3.7, 5, 1, 1, 2, float("nan"), 9], pa.float32()),
        "time": [1_700_000_000.5] * 7,
    },
    "floats as text": {
        "user": [Decimal("1.00"), Decimal("2.00"), None, Decimal("2.00")],
        "item": ["7.0", "NA", "8", "9.00"],
        "rating": [1, 9, 5, 99],
        "quantity": [99, 1, 1, 2],
        "time": [1_700_000_000_123_456_789] * 4,
    },
    "orders and kinds": {
        "order": [1, 1, 1, 2, 2, 3, 3, None, 4, 4, 5],
        "user": ["a", None, "a", "b", None, "c", None, None, "d", "d", "e"],
        "item": list("xyzxyxyxxyx"),
        "type": ["Purchase ", "purchase", "ＢＵＹ", "impression", "buy", None, "buy", "buy", "Refund", "like", "buy"],
        "quantity": [1, 0, 2, 1, 1, 1, 1, 1, 3, 0, 1e16],
        "time": [datetime(2024, 9, 29, 2, 30), None, None, *[datetime(2024, 3, 1)] * 8],
    },
}


@pytest.mark.parametrize("name", TYPED_TABLES)
def test_typed_columns_convert_as_in_load(spark, name):
    table = pa.table(TYPED_TABLES[name])
    options = {
        "missing": ["guest", 99],
        "skip_bad_rows": True,
        "scale": (1, 5) if "rating" in table.column_names else None,
    }
    frame = spark.createDataFrame(table, from_arrow_schema(table.schema, prefer_timestamp_ntz=True))
    with recduck.connect() as db:
        with db._connection.lock_session() as session, LoadContext(session, read_options(options)) as context:
            rows = partition_events(context, frame, options["scale"], 2).rows
        actual = extract_events(rows.toArrow()).sort_by("event_id").drop_columns("event_id").to_pylist()
        db.load(table, **options)
        expected = db.sql(f"select {', '.join(actual[0])} from events order by event_id")
    assert [tuple(row.values()) for row in actual] == expected


@pytest.mark.parametrize(
    ("column", "expression", "message"),
    [
        ("rating", "string(rating)", r"column rating has type string.*F\.col\('rating'\)\.cast\('double'\)"),
        ("quantity", "true", r"column quantity has type boolean.*cast\('double'\)"),
        ("timestamp", "string(timestamp)", r"column timestamp has type string.*cast\('timestamp_ntz'\)"),
        ("user_id", "binary(string(user_id))", r"column user_id has type binary.*cast\('string'\).*F\.hex"),
        ("timestamp", "20240331", "type int and values from 20240331 to 20240331.*timestamp_seconds"),
        ("timestamp", "timestamp * if(user_id = 1, 1000L, 1L)", "not Unix times of one unit"),
        (
            "rating",
            "if(user_id = 1 and item_id = 33, 6, rating)",
            "row 2 of partition 0.*'6.0' is outside.*skip_bad_rows",
        ),
        ("event", "if(user_id = 1, 'gift', 'view')", "no known meaning: gift"),
        ("event", "'impression'", "every row .* ignored"),
        ("event", "string(timestamp)", "over 2,000 distinct values"),
        ("item_id", "null", "no row has both a user and an item"),
    ],
)
def test_invalid_column_is_reported_with_a_remedy(ratings, tmp_path, column, expression, message):
    with pytest.raises(RecduckError, match=message):
        recduck.spark.fit(ratings.withColumn(column, F.expr(expression)), tmp_path / "model.duckdb", scale=(0.5, 5))


def test_unmatched_numeric_column_is_reported_as_possible_rating(ratings, tmp_path):
    with pytest.raises(RecduckError, match="'note'.*rating_col=3"):
        recduck.spark.fit(ratings.withColumnRenamed("rating", "note"), tmp_path / "model.duckdb")


def test_recommend_all_applies_filters_and_accepts_new_events(spark, ratings, local_db, fitted_copy):
    local_db.fit("item-cf")
    options = {"genre": "Comedy", "where": "price < 4", "exclude": [42], "max_per": {"year": 1}}
    expected = local_db.recommend_all(3, users=[1, 2], **options)
    new_events = spark.createDataFrame([(1, 9999, 5.0, 1720265387), (2, 9998, 5.0, 1720265387)], ratings.schema)
    selected_events = ratings.where("user_id <= 2").union(new_events)
    assert_same_recommendations(recduck.spark.recommend_all(selected_events, fitted_copy, 3, **options), expected)


def test_fitted_file_has_no_events_and_serves_on_every_interface(local_db, fitted_copy):
    local_db.fit("item-cf")
    basket = local_db.recommend(likes=[1, 99])
    with recduck.connect(fitted_copy) as db:
        assert db.sql("from events") == db.sql("from recduck_user_codes") == []
        for _ in range(4):  # by SQL, and then by the engine
            assert db.recommend(likes=[1, 99]) == approx_rows(basket)
            assert db.recommend(new_user=True) == approx_rows(local_db.recommend(new_user=True))
            assert [row[:4] for row in db.similar_items(99)] == approx_rows(
                [row[:4] for row in local_db.similar_items(99)]
            )
        assert db.search("letter") == local_db.search("letter")
        assert db.info()[0].likes == local_db.info()[0].likes and "6,685 events" in db.info().notes[0]
        operations = [db.fit, db.refit, db.evaluate, lambda: db.recommend(likes=[1], model="rp3beta")]
        for operation in [*operations, lambda: db.bought_together(1)]:
            with pytest.raises(RecduckError, match="fitted on a cluster"):
                operation()
    items = [row.item_id for row in basket]
    assert run_successfully("recommend", "--likes", 1, "--likes", 99, "--db", fitted_copy).column("item_id") == items
    assert_error(run_cli("refit", "--db", fitted_copy), "fitted on a cluster")
    with duckdb.connect(fitted_copy, read_only=True) as con:
        assert [item for (item,) in con.sql("select item_id from recommend_basket([1, 99])").fetchall()] == items
    with recduck.live(fitted_copy) as live:
        assert live.recommend(likes=[1, 99]) == approx_rows(basket)


def test_writes_to_fitted_file_keep_item_counts(fitted_copy):
    with recduck.connect(fitted_copy) as db:
        counts = "select *, recduck_newest_at() from recduck_item_codes where item_id <> 'new' order by item_no"
        before, (first, second, *_) = db.sql(counts), db.recommend(likes=[99])
        db.block(first.item_id)
        db.rate("ann", 99, 5)
        db.load([{"user": "bob", "item": item, "rating": 5} for item in ("99", "new")], append=True)
        assert db.recommend("ann")[0].item_id == second.item_id
        db.forget("ann")
        assert db.sql(counts) == before and db.search("new")[0].likes == 1
        db.load(SAMPLE, replace_all=True)
        assert db.fit("item-cf").model == "item-cf"


def test_failed_fit_leaves_existing_file_unchanged(ratings, fitted_copy, monkeypatch):
    with recduck.connect(fitted_copy) as db:
        db.block(1)
        db.rate("ann", 99, 5)
    with pytest.raises(RecduckError, match="holds ratings.*replace=True"):
        recduck.spark.fit(ratings, fitted_copy, "popular")
    before = fitted_copy.read_bytes()
    monkeypatch.setattr(
        RP3Beta, "fit_weights", lambda self, dataset, spec: dataset.interactions
    )  # reads all users at once
    with pytest.raises(UsageError, match="cannot run on Spark"):
        recduck.spark.fit(ratings, fitted_copy, "rp3beta", replace=True)
    assert fitted_copy.read_bytes() == before
    recduck.spark.fit(ratings.withColumn("timestamp", F.lit(None)), fitted_copy, "popular", replace=True, like_at=5)
    with recduck.connect(fitted_copy) as db:
        (info,) = db.info()
        assert (info.model, info.events, info.blocked_items, info.like_at) == ("popular", 0, 1, 5)
        assert db.recommend(new_user=True)[0].title


def test_invalid_arguments_raise_descriptive_errors(spark, ratings, fitted_path, tmp_path):
    path, fit, recommend_all = tmp_path / "model.duckdb", recduck.spark.fit, recduck.spark.recommend_all
    with_outlier = ratings.withColumn("rating", F.expr("if(user_id = 1 and item_id = 33, 99, rating)"))
    (notes := tmp_path / "notes.csv").write_text("a,b\n")
    for call, message in [
        (lambda: fit(ratings.toDF("who", "what", "rating", "time"), path), "user_col"),
        (lambda: fit(ratings, path, item_col="product"), "product"),
        (
            lambda: fit(ratings.withColumn("item_id", F.array("item_id")), path),
            r"item_id has type array<int>.*F\.explode",
        ),
        (lambda: fit(ratings.limit(0), path), "no rows"),
        (
            lambda: fit(with_outlier, path),
            r"row 2 of partition 0, column rating: '99.0' \(1 row\) is an unlikely rating",
        ),
        (lambda: fit(ratings, path, "user-iif"), "user-iif cannot run on Spark.*item-cf"),
        (lambda: fit(ratings, path, "eese"), "unknown ranking model"),
        (lambda: fit(ratings, path, partitions=0), "partitions"),
        (lambda: fit(ratings, "s3://bucket/model.duckdb"), "on the driver"),
        (lambda: fit(ratings, tmp_path / "no" / "model.duckdb"), "does not exist"),
        (lambda: fit(ratings, notes), "notes.csv"),
        (lambda: fit(ratings.drop("timestamp"), path, "ease:half_life=3"), "needs times"),
        (lambda: fit([("ann", 1)], path), "must be a Spark DataFrame"),
        (lambda: recommend_all(ratings, path), "model.duckdb"),
        (lambda: recommend_all(ratings, fitted_path, genre="Opera"), "unknown genre"),
        (lambda: recommend_all(ratings, fitted_path, model="ease"), "ease cannot run on Spark"),
        (lambda: recommend_all(ratings.drop("rating"), fitted_path), "rating_col"),
    ]:
        with pytest.raises(RecduckError, match=message):
            call()
    assert list(tmp_path.iterdir()) == [notes] and notes.read_text() == "a,b\n"


def test_docs_example_prints_documented_output(spark, tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs" / "spark.md").read_text(encoding="utf-8")
    ((code, expected_output),) = re.findall(r"```py\n(.*?)```\s+```text\n(.*?)```", page, re.S)
    monkeypatch.chdir(tmp_path)
    exec(code.replace('"data/', f'"{ROOT}/data/'), {})
    assert capsys.readouterr().out.split() == expected_output.split()


@pytest.mark.parametrize("call", ["session()", "fit(None, 'model.duckdb')"])
def test_missing_java_is_reported(call, tmp_path):
    with start_python(
        "-c", f"import recduck.spark; recduck.spark.{call}", env={"PATH": tmp_path, "JAVA_HOME": ""}
    ) as child:
        assert "RecduckError: Spark needs Java 17" in wait_for_exit(child).err
