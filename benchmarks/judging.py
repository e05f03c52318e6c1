"""Score any library's answers against held-out ratings, both in CSV files. A like is a rating from 4 up."""

from pathlib import Path

import duckdb

NDCG = """
    with liked as (select user_id, item_id from test where rating >= 4 and user_id in (select user_id from train)),
    gains as (
        select user_id, count(*) as likes, coalesce(sum(1 / log2(rank + 1)), 0) as gain
        from liked left join answers using (user_id, item_id) group by user_id
    )
    select avg(gain / list_sum(list_transform(range(least(likes, 10)), lambda place: 1 / log2(place + 2)))) from gains
"""
RMSE = "select sqrt(avg((test.rating - answers.rating) ** 2)) from test join answers using (user_id, item_id)"


def judge(metric: str, train: Path, test: Path, answers: Path) -> float:
    with duckdb.connect() as con:
        con.execute("set enable_progress_bar = false")
        for name, path in {"train": train, "test": test, "answers": answers}.items():
            con.read_csv(str(path)).create_view(name)
        return con.sql(metric).fetchall()[0][0]
