"""A `Result` keeps its values when it is saved, exported, pickled or converted to a data frame."""

import pickle

import pyarrow.parquet

import recduck


def test_save_preserves_values_and_types():
    query = """select 'é"😀' || chr(0), 'null', 0.1::double + 0.2, 0.1::float, -1/0, 0/0, 18446744073709551615::ubigint,
        -170141183460469231731687303715884105727, 12345678901234567890.123456789, 0.000000001, true, date '0033-01-02',
        timestamp '2024-03-31 01:02:03.000004', uuid(), '\\xff'::blob, [1.5], interval 1 day"""
    with recduck.connect() as db:
        result = db.sql(f"{query} union all select {', '.join(['null'] * 17)}")
        db.save(result, "saved")
        saved = db.sql("from saved")
    assert (repr(list(map(tuple, saved))), saved.types) == (repr(list(map(tuple, result))), result.types)


def test_large_result_exports_under_a_small_memory_limit(tmp_path):
    with recduck.connect(memory_limit="200MB") as db:
        result = db.sql("select range as rank, 'item ' || range as item_id, range / 7 as score from range(100000)")
        assert all(isinstance(param, str) for param in result.select()[1])
        db.export(result, tmp_path / "out.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist() == result.dicts()


def test_result_converts_to_data_frames_after_close(path):
    with recduck.connect(path, read_only=True) as db:
        results = [
            db.recommend(1),
            db.recommend(likes=[42]),
            db.info(),
            db.search("zzz"),
            db.sql("from ratings limit 3"),
        ]
        results.append(db.sql("select [1, 2] as l, {'a': 'x'} as s, 1.50 as d, date '2024-03-31' as \"a day\""))
    for result in results:
        assert result.arrow().to_pylist() == result.pl().to_dicts() == result.dicts()
        assert (list(result.df().columns), len(result.df())) == (result.columns, len(result))
        assert pickle.loads(pickle.dumps(result)).dicts() == result.dicts()
    assert results[0].df().to_dict("records") == results[0].dicts()
