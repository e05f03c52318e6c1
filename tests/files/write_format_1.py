"""Write format-1.duckdb.xz and format-1.json beside this script. Run it with recduck 0.1.0 (commit ab831b8).

The data is synthetic. The JSON holds what that release answered.
"""

import json
import lzma
import random
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import recduck

TABLES = """ratings likes co_rated genre_affinity items item_genres user_traits trait_affinity blocked_items
    picks stock stocked item_tags"""
ASKED = [
    *(f"db.recommend('{user}', 6)" for user in ("u1", "u2", "late", "student")),
    *(f"db.recommend('u1', 4, model='{model}', fill=False)" for model in ("user-iif", "item-cf", "trending", "fuzzy")),
    "db.recommend(likes=['3', 'Film 4'], n=4)",
    "db.recommend_all(2)",
    "db.why('u1', db.recommend('u1')[0].item_id)",
    "db.similar_items('3', 4)",
    "db.similar_users('u1', 4)",
    "db.predict('u1', '9')",
    "db.profile('student')",
    "db.evaluate(['popular', 'user-cf'], split='random')",
    "[row[:-1] for row in db.info()]",
    "db.sql('from recommend(?)', ['u2'])",
    "db.sql('select event_id, user_id, item_id, rating, amount, rated_at from events')",
    "db.sql('select user_id, item_id, rating, amount, rated_at from incoming')",
    *(f"db.sql('from {table} order by all')" for table in TABLES.split()),
]

assert recduck.__version__ == "0.1.0"
rng, start = random.Random(0), datetime(2024, 1, 1)
events = [
    {
        "user": f"u{rng.randrange(14)}",
        "item": str(rng.randrange(24)),
        "rating": rng.choice([2, 4, 4, 5, 5, None]),
        "time": start + timedelta(hours=rng.randrange(500)),
    }
    for _ in range(190)
]
genres = ["Action", "Comedy", "Drama"]
items = [{"item": str(at), "title": f"Film {at}", "genres": genres[at % 3], "price": at} for at in range(26)]
with tempfile.TemporaryDirectory() as folder:
    with recduck.connect(path := Path(folder, "old.duckdb")) as db:
        db.load(
            events,
            items=items,
            scale=(1, 5),
            traits=[{"user_id": "student", "trait": "young", "weight": 0.8}],
            affinity=[{"trait": "young", "genre": "Comedy", "delta": 0.9}],
        )
        db.fit("ease:l2=3,half_life=9")
        db.forget("u13")
        db.recommend_all(2, into="picks")
        db.sql(
            """
            insert into incoming values
                ('u1', '25', 5, null, '2024-01-25'), ('late', '3', 4, null, '2024-01-26'),
                ('late', 'novel', 5, null, '2024-01-26'), ('u2', '5', 1, null, null);
            insert into blocked_items values ('7');
            create table stock as select item_id, price % 3 as units from items;
            create view stocked as
                select user_id, sum(units) as units from ratings join stock using (item_id) group by all;
            create table item_tags as select 'mine' as own
            """,
            write=True,
        )
        answers = {call: eval(call) for call in ASKED}
    Path(__file__).with_name("format-1.duckdb.xz").write_bytes(lzma.compress(path.read_bytes()))
lines = [f"{json.dumps(call)}: {json.dumps(rows, default=str)}" for call, rows in answers.items()]
Path(__file__).with_name("format-1.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
