"""`recduck load` as a command."""

import duckdb
from load_helpers import CLEAN
from processes import assert_error, run_cli, run_successfully


def test_failed_load_creates_no_file(tmp_path):
    (source := tmp_path / "ratings.csv").write_text(CLEAN + "8,025,good,1700172800\n")
    assert_error(run_cli("load", source, "--db", tmp_path / "new.duckdb"), "ratings.csv, line 5, column rating")
    assert list(tmp_path.iterdir()) == [source]


def test_dry_run_does_not_modify_file(tmp_path, path):
    (log := tmp_path / "log.csv").write_text("user,item,event,land\nann,1,gift,Peru\nann,2,view,Peru\n")
    before = path.read_bytes()
    out = run_successfully(
        "load", log, "--dry-run", "--append", "--event", "gift=like", "--trait-col", "land", "--db", path
    ).out
    assert all(phrase in out for phrase in ("0.5 to 5", "gift = like (1)", "trait = land", "nothing was written"))
    assert path.read_bytes() == before


def test_adopt_loads_table_from_target_file(tmp_path):
    with duckdb.connect(shop := tmp_path / "shop.duckdb") as con:
        con.execute("create table orders as select 1 as customer, 'mug' as sku, 2 as quantity")
    for extra_arguments in (["--dry-run"], []):
        assert (
            "1 pair of 1 user"
            in run_successfully("load", shop, "--table", "orders", "--db", shop, "--adopt", *extra_arguments).out
        )
