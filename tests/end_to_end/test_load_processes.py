"""Loads that need their own process: standard input, the time zone and missing libraries."""

import subprocess
import sys

import duckdb
from processes import start_cli


def test_stdin_timestamps_ignore_local_time_zone(tmp_path):
    with start_cli("load", "-", "--db", path := tmp_path / "new.duckdb", env={"TZ": "America/New_York"}) as child:
        out, err = child.communicate("user,item,time\n1,a,2024-07-01 12:00\n1,b,1719835200\n")
    assert "2 pairs of 1 user and 2 items" in out and f"{path}\n" in out, err
    with duckdb.connect(path, read_only=True) as con:
        assert con.sql("select distinct rated_at::varchar from events").fetchall() == [("2024-07-01 12:00:00",)]


def test_polars_and_relations_need_neither_pandas_nor_pyarrow():
    script = """
import sys
sys.modules["pandas"] = sys.modules["pyarrow"] = None
import duckdb, polars, recduck
db = recduck.connect()
db.load(polars.DataFrame({"user": [1], "item": ["a"]}))
print(db.load(duckdb.connect().sql("select 2 as user, 'a' as item"), append=True).pairs)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "2\n", result.stderr
