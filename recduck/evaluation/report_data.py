"""What the report for people says, gathered while the training rows are still at hand."""

from typing import Any, NamedTuple

from recduck.evaluation.metrics import Board, Trial
from recduck.models.spec import Spec
from recduck.results import Result
from recduck.runtime.quoting import quote_literal
from recduck.runtime.session import Session
from recduck.store.sql_files import read_sql_file

BASELINE = "popular"
_SHOWN = 10


class Example(NamedTuple):
    user_id: str
    items: int  # in their history
    history: list[str]  # titles, the newest first
    listed: list[tuple[str, bool]]  # titles, and whether the user then took each
    took: int
    missed: list[str]


class Story(NamedTuple):
    model: str
    lift: tuple[float | None, float | None, float | None]  # over the baseline, and its interval
    thirds: Result[Any]
    spread: dict[str, Any]  # a row of `recduck_list_diversity` for the model and for the baseline
    examples: list[Example]


def gather(trial: Trial, board: Board, summary: Result[Any], specs: dict[str, Spec], seed: int) -> Story:
    """About `auto` if it was measured, and else about the best model but the baseline."""
    session, truth = board.session, trial.split.truth
    model = max(summary, key=lambda row: (row.model == "auto", row.model != BASELINE, row.ndcg)).model
    session.con.execute(read_sql_file("evaluation/report"))
    both, spread = f"{quote_literal(model)}, {quote_literal(BASELINE)}", {}
    for label in dict.fromkeys([model, BASELINE]):
        with trial.listed(specs[label]) as lists:
            spread[label] = session.fetch_result(f"from recduck_list_diversity('{lists}')")[0]
            if label == model:
                drawn = session.fetch_rows(f"""
                    select user_id, items from recduck_user_terciles('{truth}')
                    qualify row_number() over (partition by third order by md5('{seed}' || user_id)) = 1 order by third
                """)
                examples = [_example(session, lists, truth, *user) for user in drawn]
    lift = session.fetch_rows(f"from recduck_hit_lift('{board.users.table}', {both})")[0]
    thirds = session.fetch_result(f"from recduck_hits_by_tercile('{board.users.table}', '{truth}', {both})")
    return Story(model, lift, thirds, spread, examples)


def _example(session: Session, lists: str, truth: str, user_id: str, items: int) -> Example:
    def titled(rows: str, order: str) -> list[Any]:
        return session.fetch_rows(f"""
            select coalesce(title, item_id), item_id from {rows} join recduck_stored_catalog using (item_id)
            where user_id = {quote_literal(user_id)} order by {order}, item_id
        """)

    history = titled("(from recduck_named_pairs where standing > 0)", "liked_at desc nulls last")
    listed = titled(lists, "rank")
    took = dict(
        session.fetch_rows(f"""select item_id, coalesce(title, item_id) from {truth} left join recduck_stored_catalog
            using (item_id) where user_id = {quote_literal(user_id)} order by 2, 1""")
    )
    missed = [title for item_id, title in took.items() if item_id not in {each for _, each in listed}]
    shown = [(title, item_id in took) for title, item_id in listed[: 2 * _SHOWN]]
    return Example(user_id, items, [title for title, _ in history[:_SHOWN]], shown, len(took), missed[:_SHOWN])
