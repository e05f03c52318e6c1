"""Time each kind of request through the terminal, Python, plain SQL and HTTP, after a default `fit`.

    python benchmarks/features.py [--sets NAME ...] [--work FOLDER]

Each set is a synthetic shop: ratings made into orders, with a catalogue and a country for each user. Figures are
medians, in milliseconds, over different users and items. A handle or server has been asked a few times before.
"""

import argparse
import shutil
from collections.abc import Callable
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

import duckdb
import synthetic
from http_load import start_server
from timing import HERE, RECDUCK, process, ratings_csv, timed

import recduck

# A method and its keywords, and a macro. `u` stands for a user, and `i` and `j` for items.
FEATURES = {
    "recommend": ("recommend", {"user": "u"}, "recommend($u)"),
    "a basket": ("recommend", {"likes": "i"}, "recommend_basket([$i])"),
    "a visit": (
        "recommend",
        {"user": "u", "likes": "i", "dislikes": "j"},
        "recommend_visit($u, [$i], [$j])",
    ),
    "--again": ("recommend", {"user": "u", "again": True}, "recommend_again($u)"),
    "a newcomer": ("recommend", {"new_user": True, "trait": "country=C1"}, "recommend_newcomer(['country=C1'])"),
    "shaped": ("recommend", {"user": "u", "max_per": "genre=2", "variety": 0.5}, None),
    "similar-items": ("similar_items", {"item": "i"}, "similar_items($i)"),
    "bought-together": ("bought_together", {"items": "i"}, "bought_together($i)"),
    "why": ("why", {"user": "u", "item": "i"}, "why($u, $i)"),
    "search": ("search", {"text": "i"}, None),
    "audience": ("audience", {"item": "i"}, "audience($i)"),
    "similar-users": ("similar_users", {"user": "u"}, "similar_users($u)"),
}
ROUTES = {"recommend", "similar_items", "bought_together", "why", "search"}
Ids = dict[str, str]


def build(name: str, work: Path) -> Path:
    """A user's events of 60 days are one order."""
    path, items = work / f"{name}-shop.duckdb", work / f"{name}-items.csv"
    if not path.exists():
        synthetic.write_items(name, items)
        duckdb.sql("set enable_progress_bar = false")
        orders = duckdb.sql(f"""
            select user_id, item_id, timestamp, user_id * 1000 + timestamp // 5184000 as order_id,
                'C' || user_id % 20 as country
            from read_csv('{ratings_csv(name, work, work)}')""")
        with recduck.connect(path) as db:
            db.load(orders, items=items, trait_col="country")
            db.fit()
    return path


def milliseconds(ask: Callable[[Ids], object], asked: list[Ids], warm: int) -> str:
    times: list[float] = []
    for ids in asked:
        times.append(timed(ask, ids))
        if sum(times[warm:]) > 1:
            break
    return f"{float(f'{1e3 * median(times[warm:]):.2g}'):,g}"


def filled(keywords: dict[str, object], ids: Ids) -> dict[str, object]:
    return {name: ids.get(value, value) for name, value in keywords.items()}


def arguments(keywords: dict[str, object]) -> list[object]:
    words = [value for name, value in keywords.items() if name in ("user", "item", "items", "text")]
    for name, value in keywords.items():
        if name not in ("user", "item", "items", "text"):
            words += [f"--{name.replace('_', '-')}", value][: 1 if value is True else 2]
    return words


def survey(path: Path) -> None:
    with duckdb.connect(path, read_only=True) as con:
        drawn = con.sql("select user_id, item_id from events order by hash(event_id) limit 200").fetchall()
    asked = [{"u": u, "i": i, "j": j} for (u, _), (_, i), (_, j) in zip(drawn, drawn[1:], drawn[2:], strict=False)]
    asked = [ids for ids in asked if ids["i"] != ids["j"]]
    table: dict[str, list[str]] = {name: [] for name in FEATURES}

    def column(ask: Callable[[str, dict[str, object], str | None, Ids], object], warm: int, can: Callable) -> None:
        for name, (method, keywords, macro) in FEATURES.items():
            one = lambda ids: ask(method, filled(keywords, ids), macro, ids)  # noqa: B023, E731
            table[name].append(milliseconds(one, asked, warm) if can(method, macro) else "")

    def command(method: str, keywords: dict[str, object], *_: object) -> None:
        process(*RECDUCK, method.replace("_", "-"), *arguments(keywords), "--db", path)

    column(command, 0, lambda *_: True)
    with recduck.connect(path, read_only=True) as db:
        column(lambda method, keywords, *_: getattr(db, method)(**keywords), 5, lambda *_: True)
    with duckdb.connect(path, read_only=True) as con:
        con.execute("set enable_progress_bar = false")

        def query(method: str, keywords: dict[str, object], macro: str | None, ids: Ids) -> None:
            con.execute(f"from {macro}", {key: value for key, value in ids.items() if f"${key}" in macro}).fetchall()

        column(query, 0, lambda _, macro: macro)
    with start_server(Path(shutil.copy(path, path.with_name("served.duckdb")))) as server:

        def get(method: str, keywords: dict[str, object], *_: object) -> None:
            server.fetch_json(f"/{method.replace('_', '-')}?{urlencode(keywords).replace('items=', 'item=')}")

        column(get, 5, lambda method, _: method in ROUTES)
    print(f"| {path.stem} | Terminal | Python | SQL | HTTP |")
    for name, cells in table.items():
        print("|", " | ".join([name, *cells]), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sets", nargs="+", choices=list(synthetic.SHAPES), default=["small", "10m"])
    parser.add_argument("--work", type=Path, default=HERE / "data")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    for name in given.sets:
        survey(build(name, given.work))
