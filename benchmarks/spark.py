"""Measure the run time and shuffle size of recduck.spark on a local cluster of two executors.

python benchmarks/spark.py DATA [MODEL ...] [--partitions N] [--users N]

DATA is a CSV file of events, or the name of a shape in synthetic.py.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import synthetic
from pyspark.sql import DataFrame, SparkSession

import recduck.spark

_SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "2g",
    "spark.executor.memory": "2g",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
}


def get_shuffle_bytes(spark: SparkSession) -> int:
    """Return the shuffle bytes that all stages have written so far."""
    context = spark.sparkContext
    time.sleep(1)  # the metrics arrive a moment after a job ends
    url = f"{context.uiWebUrl}/api/v1/applications/{context.applicationId}/stages"
    with build_opener(ProxyHandler({})).open(url) as response:
        return sum(stage["shuffleWriteBytes"] for stage in json.load(response))


def measure_model(events: DataFrame, model: str, path: Path, partitions: int | None) -> None:
    jobs = {
        "fit": lambda: recduck.spark.fit(events, path, model, partitions=partitions),
        "recommend_all": lambda: recduck.spark.recommend_all(events, path, partitions=partitions).count(),
    }
    for name, job in jobs.items():
        before, started = get_shuffle_bytes(events.sparkSession), time.perf_counter()
        job()
        seconds, size = time.perf_counter() - started, get_shuffle_bytes(events.sparkSession) - before
        file = f"file {path.stat().st_size / 1e6:.0f} MB"
        print(f"{model:10} {name:14} {seconds:5.0f} s   shuffle {size / 1e6:6.0f} MB   {file}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("models", nargs="*", default=["item-cf", "rp3beta", "ease", "blend"])
    parser.add_argument("--partitions", type=int)
    parser.add_argument("--users", type=int, help="keep only the users whose ids are at most this")
    arguments = parser.parse_args()
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    with tempfile.TemporaryDirectory() as name:
        directory, source = Path(name), Path(arguments.data)
        if arguments.data in synthetic.SHAPES:
            synthetic.write(arguments.data, source := directory / "events.csv")
        with SparkSession.builder.master("local-cluster[2,1,2048]").config(map=_SETTINGS).getOrCreate() as spark:
            events = spark.read.csv(str(source), header=True, inferSchema=True)
            events = events.where(f"user_id <= {arguments.users}") if arguments.users else events
            events.write.parquet(parquet := str(directory / "events"))
            events = spark.read.parquet(parquet)
            print(f"{events.count():,} events", flush=True)
            for index, model in enumerate(arguments.models):
                measure_model(events, model, directory / f"{index}.duckdb", arguments.partitions)


if __name__ == "__main__":
    main()
