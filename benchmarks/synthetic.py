"""Seeded synthetic ratings, with tastes to find.

Users' activity is log-normal, and items' popularity follows Zipf's law. Items fall into groups, and each user favours
three: most of their items come from those, and get better ratings. Each user is active for one stretch of three years.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import duckdb
import numpy as np

GROUPS, FAVOURED = 60, 0.7
START, SPAN = 1_600_000_000, 100_000_000
_USERS_A_PART = 50_000


@dataclass(frozen=True)
class Shape:
    users: int
    items: int
    draws_a_user: float  # repeated draws of one item are dropped
    spread: float = 1.1  # sigma of the log of a user's activity
    zipf: float = 0.9


DENSE, SPARSE = Shape(138_000, 27_000, 238), Shape(1_000_000, 200_000, 12)
SHAPES = {
    "small": Shape(3000, 2000, 80),
    "dense": DENSE,
    "sparse": SPARSE,
    "10m": Shape(200_000, 50_000, 64.5),
    "100m": Shape(2_000_000, 50_000, 64.5),
    "dense-tenth": replace(DENSE, users=13_800),
}


def write(name: str, path: Path, seed: int = 0) -> None:
    """In the order of time, as a log is."""
    shape, rng = SHAPES[name], np.random.default_rng(seed)
    ids, quality = rng.permutation(shape.items) + 1, rng.normal(0, 0.4, shape.items)
    popularity = np.arange(1, shape.items + 1) ** -shape.zipf
    by_group = np.argsort(np.arange(shape.items) % GROUPS, kind="stable")
    chances = np.cumsum(popularity[by_group])
    ends = np.append(0, chances[np.cumsum(np.bincount(by_group % GROUPS)) - 1])
    with duckdb.connect() as con:
        con.execute("set enable_progress_bar = false")
        con.execute("create table ratings (user_id int, item_id int, rating tinyint, timestamp int)")
        for first in range(0, shape.users, _USERS_A_PART):
            count = min(_USERS_A_PART, shape.users - first)
            activity = rng.lognormal(np.log(shape.draws_a_user) - shape.spread**2 / 2, shape.spread, count)
            users = np.repeat(np.arange(count), np.clip(activity.round(), 1, shape.items // 2).astype(int))
            tastes = rng.integers(GROUPS, size=(count, 3))
            group = tastes[users, rng.choice(3, len(users), p=[0.5, 0.3, 0.2])]
            is_favoured = rng.random(len(users)) < FAVOURED
            low, high = np.where(is_favoured, ends[group], 0), np.where(is_favoured, ends[group + 1], ends[-1])
            items = by_group[np.searchsorted(chances, rng.uniform(low, high))]
            users, items = np.divmod(np.unique(users * shape.items + items), shape.items)
            suits = (tastes[users] == (items % GROUPS)[:, None]).any(axis=1)
            stretch = np.sort(rng.uniform(-0.3, 1.3, (count, 2)))
            stretch = np.where((stretch[:, :1] < 1) & (stretch[:, 1:] > 0), stretch.clip(0, 1), [0, 1])
            part = {
                "user_id": first + users + 1,
                "item_id": ids[items],
                "rating": rng.normal(3 + 0.9 * suits + quality[items], 0.9).round().clip(1, 5),
                "timestamp": START + SPAN * rng.uniform(*stretch[users].T),
            }
            con.register("part", part)
            con.execute("insert into ratings from part")
        con.sql("from ratings order by timestamp, user_id, item_id").write_csv(str(path))


def write_items(name: str, path: Path, seed: int = 0) -> None:
    """A title, a price and one to three of 18 genres for each item."""
    rng = np.random.default_rng(seed)
    lines = ["item_id,title,price,genres"]
    for item in range(1, SHAPES[name].items + 1):
        genres = "|".join(f"Genre {genre}" for genre in rng.choice(18, rng.integers(1, 4), replace=False))
        lines.append(f"{item},Item number {item},{rng.integers(1, 50)},{genres}")
    path.write_text("\n".join(lines) + "\n")
