"""Run models on a lab's training rows, and keep each user's result."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numpy import ndarray as Array

from recduck.errors import RecduckError
from recduck.evaluation.scorers import ScorerFactory
from recduck.evaluation.training_database import Split
from recduck.models.spec import Spec
from recduck.recommending import predict
from recduck.recommending.batch import create_list_table, write_lists
from recduck.recommending.filters import Filters
from recduck.results import Result
from recduck.runtime.quoting import quote_literal
from recduck.runtime.session import Session
from recduck.store.snapshot import Snapshot


class Ledger:
    """A table of results, each under a model's label and a fold."""

    def __init__(self, session: Session) -> None:
        self.session, self.table, self.is_empty = (
            session,
            f"{session.catalog_name}.main.recduck_{uuid.uuid4().hex}",
            True,
        )

    def add(self, label: str, fold: int, source: str, session: Session | None = None) -> None:
        """`session` reads the source, if that is in another lab."""
        verb = f"create table {self.table} as" if self.is_empty else f"insert into {self.table}"
        (session or self.session).con.execute(
            f"{verb} select {quote_literal(label)} as model, {fold} as fold, * from {source}"
        )
        self.is_empty = False

    def leads(self, leader: str, scored: str) -> dict[str, bool]:
        """For each other model: whether the leader's lead is more than noise. `scored` is (model, user_id, score)."""
        rows = self.session.fetch_rows(
            f"with scored as materialized ({scored}) from recduck_paired_difference('scored', {quote_literal(leader)})"
        )
        return {model: margin is not None and round(lead - margin, 9) > 0 for model, lead, margin in rows}


def advice_for_orders(snapshot: Snapshot) -> str:
    """If there are orders, and next to none has a user."""
    return (
        "to take each order as a user, load its column as both --user-col and --order-col"
        * snapshot.settings.has_only_anonymous_orders
    )


class Trial:
    """Ranks, from the training rows, for the users of a split who have a hit to be had."""

    def __init__(self, trained: Snapshot, split: Split, n: int, filters: Filters) -> None:
        self.snapshot, self.split, self.n, self.filters = trained, split, n, filters
        self.scorers = ScorerFactory(trained)
        (self.users,) = trained.session.fetch_arrays(
            f"select user_no from recduck_user_codes semi join {split.truth} using (user_id)"
        )
        if not len(self.users):
            remedy = advice_for_orders(trained) or "pass --include-seen to count reorders, or try another split"
            raise RecduckError(f"no user has both a training row and a held-out like of a new item; {remedy}")

    @contextmanager
    def listed(self, spec: Spec, ties: Array | None = None) -> Iterator[str]:
        """A table of (user_id, rank, item_id)."""
        session, spec = self.snapshot.session, spec.bind_fitted(None).validate_data(self.snapshot)
        with create_list_table(session) as numbered:
            write_lists(
                self.snapshot, spec, self.users, self.n, self.filters, numbered, self.scorers.build_scorer(spec), ties
            )
            named = f"""select user_id, rank, item_id from {numbered}
                join recduck_user_codes using (user_no) join recduck_item_codes using (item_no)"""
            with session.create_temp_table("recduck_listed", named) as table:
                yield table


class Board:
    """The ranking metrics of some models."""

    def __init__(self, session: Session) -> None:
        self.session, self.users, self._lists = session, Ledger(session), Ledger(session)
        self._writing = threading.Lock()  # threads may each measure a trial of their own

    def measure(self, trial: Trial, spec: Spec, label: str, fold: int = 0, ties: Array | None = None) -> None:
        with trial.listed(spec, ties) as lists, self._writing:
            truth, session = trial.split.truth, trial.snapshot.session
            self._lists.add(label, fold, f"recduck_list_metrics('{lists}')", session)
            self.users.add(label, fold, f"recduck_user_metrics('{lists}', '{truth}', '{truth}', {trial.n})", session)

    def forget(self, label: str) -> None:
        for ledger in (self.users, self._lists):
            self.session.fetch_rows(f"delete from {ledger.table} where model = ?", label)

    def ndcg(self, label: str, fold: int) -> float:
        query = f"select round(avg(ndcg), 9) from {self.users.table} where model = ? and fold = ?"
        return float(self.session.fetch_value(query, label, fold))

    def summary(self, order: str | None = None) -> Result[Any]:
        order = order or "round(ndcg, 9) desc, model"
        return self.session.fetch_result(
            f"from recduck_summary('{self.users.table}', '{self._lists.table}') order by {order}"
        )

    def leads(self, leader: str) -> dict[str, bool]:
        return self.users.leads(
            leader, f"select model, user_id, ndcg as score from recduck_user_means('{self.users.table}')"
        )


def measure_errors(trained: Snapshot, split: Split, spec: Spec, ledger: Ledger, label: str, fold: int) -> None:
    pairs = f"(select 1 as position, user_id, item_id from {split.held} where rating is not null)"
    with (
        predict.open_predictions(trained, spec, pairs) as query,
        trained.session.create_temp_table("recduck_guesses", query) as guesses,
    ):
        ledger.add(label, fold, f"recduck_user_errors('{guesses}', '{split.held}', {quote_literal(spec.name)})")
