"""The public interface: one method for each command, with the same name, options and columns.

Modules that bring in NumPy or numba are imported lazily, so that one request starts quickly.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from datetime import date
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import Any, Literal, Self, cast

from recduck import export, rows, user_sql
from recduck.errors import RecduckError, UnknownOptionError, UsageError
from recduck.evaluation.options import EvaluationOptions
from recduck.fitting import fit
from recduck.messages import format_message
from recduck.models import macros
from recduck.models.fuzzy import Fuzzy
from recduck.models.spec import describe_models, is_auto, parse_spec
from recduck.recommending import lists, predict
from recduck.recommending.explain import explain_recommendation
from recduck.recommending.filters import Filters
from recduck.recommending.model_resolution import resolve_association_spec, resolve_spec
from recduck.recommending.query import QueryHistory, resolve_item, resolve_query, resolve_user
from recduck.recommending.rerank import MaxPer, parse_rerank_options
from recduck.results import Choice, Result
from recduck.runtime.limits import parse_limits
from recduck.runtime.session import Progress, Session, ignore_progress
from recduck.store import feedback, queries, result_tables
from recduck.store.connection import ConnectionManager, translate_errors
from recduck.store.files import LOCK_WAIT_SECONDS, open_or_create
from recduck.store.ids import Id, parse_ids, parse_pairs, validate_list_length
from recduck.store.model_metadata import read_last_spec
from recduck.store.settings import Scale, read_settings
from recduck.store.snapshot import Snapshot
lazy from recduck.evaluation.evaluate import evaluate_models
lazy from recduck.evaluation.papers import reproduce_experiment
lazy from recduck.evaluation.result import Evaluation
lazy from recduck.fitting.selection import select_model
lazy from recduck.loading.load import load
lazy from recduck.loading.options import read_options
lazy from recduck.loading.staging import stage_pairs, stage_users
lazy from recduck.loading.summary import LoadSummary
lazy from recduck.recommending.batch import open_batch_recommendations
lazy from recduck.recommending.batch_items import open_batch_bought_together, open_batch_similar_items

type Target = str | os.PathLike[str] | None
type Ids = Id | Iterable[Id] | None
type SplitKind = Literal["random", "time", "last"]


def connect(
    path: str | os.PathLike[str] | None = None,
    *,
    read_only: bool = False,
    threads: int | None = None,
    memory_limit: str | None = None,
    wait: float = LOCK_WAIT_SECONDS,
    adopt: bool = False,
    progress: Progress = ignore_progress,
) -> Database:
    """Open a database file, creating it unless `read_only`. With no path, the database is in memory."""
    file = None if path is None or str(path) == ":memory:" else Path(path).expanduser().absolute()
    schema, limits = macros.build_schema(), parse_limits(threads, memory_limit)
    with translate_errors(file):
        session = open_or_create(schema, file, read_only, adopt, wait, limits, progress)
        return Database(ConnectionManager(schema, file, read_only, adopt).attach_session(session))


def _checked[**P, T](method: Callable[P, T]) -> Callable[P, T]:
    """An option that a method does not take is refused with those that it does. A result says what it lacks."""

    @wraps(method)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            result = method(*arguments, **options)
        except TypeError:
            known = list(signature(method).parameters)[1:]
            for name in options.keys() - known:
                raise UnknownOptionError(f"unknown option '{name}'; the options are {', '.join(known)}") from None
            raise
        if (count := cast(Database, arguments[0])._connection.count_queued_events()) and isinstance(result, Result):
            result.notes.append(f"Events waiting in the inbox, and left out here: {count:,}. Any write takes them in.")
        return result

    return call


class Database:
    """A recommender in a DuckDB file. Threads can share it."""

    def __init__(self, access: ConnectionManager) -> None:
        self._connection, self.path, self.read_only = access, access.path, access.read_only

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def interrupt(self) -> None:
        """Stop the query that another thread is running."""
        self._connection.interrupt()

    @_checked
    def load(
        self,
        source: Any = None,
        *,
        items: Any = None,
        traits: Any = None,
        affinity: Any = None,
        append: bool = False,
        replace: bool = False,
        replace_all: bool = False,
        overlap: str | None = None,
        dry_run: bool = False,
        scale: Scale | None = None,
        like_at: float | None = None,
        skip_bad_rows: bool = False,
        event: Mapping[str, str] | Sequence[str] | None = None,
        layout: str | None = None,
        as_user: str | int | None = None,
        user_col: str | int | None = None,
        item_col: str | int | None = None,
        rating_col: str | int | None = None,
        amount_col: str | int | None = None,
        time_col: str | int | None = None,
        event_col: str | int | None = None,
        order_col: str | int | None = None,
        trait_col: str | int | Sequence[str | int] | None = None,
        title_col: str | int | None = None,
        genres_col: str | int | None = None,
        weight_col: str | int | None = None,
        items_id_col: str | int | None = None,
        encoding: str | None = None,
        delimiter: str | None = None,
        header: bool | None = None,
        items_header: bool | None = None,
        missing: str | float | Sequence[str | float] | None = None,
        date_order: str | None = None,
        decimal: str | None = None,
        sheet: str | int | None = None,
        table: str | None = None,
        query: str | None = None,
    ) -> LoadSummary:
        """Read events from files, a URL or a table, all or nothing. The keywords are the options of `recduck load`."""
        options = read_options(locals())
        with self._connection.begin_transaction(dry_run, loading=True) as session:
            summary = load(session, source, items, traits, affinity, options)
            if not dry_run:
                fit.update_model_after_load(session)
                export.record_sources(session, [source, items, traits, affinity])
            return summary

    @_checked
    def recommend(
        self,
        user: Id | None = None,
        n: int = 10,
        *,
        likes: Ids = None,
        dislikes: Ids = None,
        again: bool = False,
        new_user: bool = False,
        trait: Mapping[str, Any] | str | Iterable[str] | None = None,
        model: str = "auto",
        genre: Ids = None,
        exclude: Ids = None,
        where: str | None = None,
        new_items: bool = False,
        include_seen: bool = False,
        fill: bool = True,
        max_per: MaxPer = None,
        variety: float = 0,
        boost: str | None = None,
    ) -> Result[rows.Recommendation]:
        """The top n for a user, for a basket of `likes`, for both, or for a newcomer."""
        n, basket, rerank = (
            validate_list_length(n),
            None if likes is None else parse_ids(likes),
            parse_rerank_options(max_per, variety, boost),
        )
        filters = Filters(parse_ids(genre), where, new_items, include_seen, fill, parse_ids(exclude), rerank, again)
        query_fields = user, basket, new_user, parse_ids(dislikes), () if trait is None else parse_pairs(trait)
        filters.validate_again(user is not None and not basket)
        return self._connection.run_request(
            lambda snapshot: lists.recommend_items(snapshot, resolve_query(snapshot, *query_fields), n, model, filters),
            user,
        )

    @_checked
    def recommend_basket(
        self,
        items: Ids,
        n: int = 10,
        *,
        model: str = "auto",
        genre: Ids = None,
        exclude: Ids = None,
        where: str | None = None,
        new_items: bool = False,
        include_seen: bool = False,
        fill: bool = True,
        max_per: MaxPer = None,
        variety: float = 0,
        boost: str | None = None,
    ) -> Result[rows.Recommendation]:
        """The top n for someone query_fields likes these items."""
        return self.recommend(
            n=n, likes=items, model=model, genre=genre, exclude=exclude, where=where, new_items=new_items,
            include_seen=include_seen, fill=fill, max_per=max_per, variety=variety, boost=boost,
        )  # fmt: skip

    @_checked
    def scores(
        self,
        user: Id,
        *,
        model: str = "auto",
        genre: Ids = None,
        exclude: Ids = None,
        where: str | None = None,
        new_items: bool = False,
        include_seen: bool = False,
    ) -> Result[rows.Recommendation]:
        """Every item that the model scores for a user, in order."""
        filters = Filters(parse_ids(genre), where, new_items, include_seen, False, parse_ids(exclude))
        return self._connection.run_request(
            lambda snapshot: lists.recommend_items(snapshot, resolve_user(snapshot, user), None, model, filters), user
        )

    @_checked
    def recommend_all(
        self,
        n: int = 10,
        *,
        users: Any = None,
        again: bool = False,
        new_user: bool = False,
        model: str = "auto",
        output: Target = None,
        into: str | None = None,
        genre: Ids = None,
        exclude: Ids = None,
        where: str | None = None,
        new_items: bool = False,
        include_seen: bool = False,
        fill: bool = True,
        max_per: MaxPer = None,
        variety: float = 0,
        boost: str | None = None,
    ) -> Result[rows.Recommendation]:
        """The top n for every user, or for `users` (ids, a file or a table). `output` and `into` take the rows."""
        rerank = parse_rerank_options(max_per, variety, boost)
        filters = Filters(parse_ids(genre), where, new_items, include_seen, fill, parse_ids(exclude), rerank, again)
        filters.validate_again(not new_user)
        if new_user and users is None:
            raise UsageError("--new-user is about ids that are not known, and everyone is; leave it out")
        with self._bulk(filters, output, into, users) as snapshot:
            asked = None if users is None else _stage_users(snapshot.session, users)
            with open_batch_recommendations(
                snapshot, asked, validate_list_length(n), model, filters, new_user
            ) as query:
                return _deliver(snapshot.session, rows.Recommendation, query, output, into)

    @_checked
    def similar_items(
        self,
        item: Id,
        n: int = 10,
        *,
        model: str = "auto",
        genre: Ids = None,
        exclude: Ids = None,
        where: str | None = None,
        new_items: bool = False,
        max_per: MaxPer = None,
        variety: float = 0,
        boost: str | None = None,
    ) -> Result[rows.SimilarItem]:
        """The n items nearest to one, named by id or title."""
        n, rerank = validate_list_length(n), parse_rerank_options(max_per, variety, boost)
        filters = Filters(parse_ids(genre), where, new_items, False, False, parse_ids(exclude), rerank)
        return self._connection.run_request(
            lambda snapshot: lists.find_similar_items(snapshot, resolve_item(snapshot, item), n, model, filters)
        )

    @_checked
    def similar_items_all(
        self,
        n: int = 10,
        *,
        model: str = "auto",
        output: Target = None,
        into: str | None = None,
        genre: Ids = None,
        exclude: Ids = None,
        where: str | None = None,
        new_items: bool = False,
        max_per: MaxPer = None,
        variety: float = 0,
        boost: str | None = None,
    ) -> Result[rows.SimilarItemFor]:
        """`similar_items` for every item. `output` and `into` take the rows."""
        n, rerank = validate_list_length(n), parse_rerank_options(max_per, variety, boost)
        filters = Filters(parse_ids(genre), where, new_items, False, False, parse_ids(exclude), rerank)
        with (
            self._bulk(filters, output, into) as snapshot,
            open_batch_similar_items(snapshot, n, model, filters) as query,
        ):
            return _deliver(snapshot.session, rows.SimilarItemFor, query, output, into)

    @_checked
    def bought_together(
        self,
        items: Ids,
        n: int = 10,
        *,
        min_orders: int = 3,
        genre: Ids = None,
        exclude: Ids = None,
        where: str | None = None,
        max_per: MaxPer = None,
        variety: float = 0,
        boost: str | None = None,
    ) -> Result[rows.Companion]:
        """The n items that go best in one order with an item, or with the items of a cart."""
        n, cart, rerank = validate_list_length(n), parse_ids(items), parse_rerank_options(max_per, variety, boost)
        filters = Filters(parse_ids(genre), where, False, False, False, parse_ids(exclude), rerank)
        return self._connection.run_request(
            lambda snapshot: lists.find_bought_together(snapshot, cart, n, min_orders, filters)
        )

    @_checked
    def bought_together_all(
        self,
        n: int = 10,
        *,
        min_orders: int = 3,
        output: Target = None,
        into: str | None = None,
        genre: Ids = None,
        exclude: Ids = None,
        where: str | None = None,
        max_per: MaxPer = None,
        variety: float = 0,
        boost: str | None = None,
    ) -> Result[rows.CompanionFor]:
        """`bought_together` for every item. `output` and `into` take the rows."""
        n, rerank = validate_list_length(n), parse_rerank_options(max_per, variety, boost)
        filters = Filters(parse_ids(genre), where, False, False, False, parse_ids(exclude), rerank)
        with (
            self._bulk(filters, output, into) as snapshot,
            open_batch_bought_together(snapshot, resolve_association_spec(snapshot, min_orders), n, filters) as query,
        ):
            return _deliver(snapshot.session, rows.CompanionFor, query, output, into)

    @contextmanager
    def _bulk(self, filters: Filters, output: Target, into: str | None, *inputs: object) -> Iterator[Snapshot]:
        with self._connection.lock_snapshot(write=into is not None) as snapshot:
            named = export.find_quoted_paths(filters.where) + export.find_quoted_paths(
                filters.rerank.boost if filters.rerank else None
            )
            _check_targets(snapshot.session, output, into, *inputs, *named)
            yield snapshot

    @_checked
    def audience(
        self, item: Id, n: int = 10, *, model: str = "auto", include_seen: bool = False
    ) -> Result[rows.Prospect]:
        """The n users likeliest to want an item, with the scores that it has in their own lists."""
        n = validate_list_length(n)
        return self._connection.run_request(
            lambda snapshot: lists.find_audience(snapshot, resolve_item(snapshot, item), n, model, include_seen)
        )

    @_checked
    def similar_users(self, user: Id, n: int = 10, *, model: str = "auto") -> Result[rows.SimilarUser]:
        """The n users nearest to one."""
        return self._connection.run_request(
            lambda snapshot: lists.find_similar_users(
                snapshot, resolve_user(snapshot, user), validate_list_length(n), model
            ),
            user,
        )

    @_checked
    def why(
        self,
        user: Id | None,
        item: Id,
        *,
        likes: Ids = None,
        dislikes: Ids = None,
        again: bool = False,
        new_user: bool = False,
        trait: Mapping[str, Any] | str | Iterable[str] | None = None,
        model: str = "auto",
        genre: Ids = None,
        exclude: Ids = None,
        where: str | None = None,
        new_items: bool = False,
        include_seen: bool = False,
        fill: bool = True,
        max_per: MaxPer = None,
        variety: float = 0,
        boost: str | None = None,
    ) -> Result[rows.Reason]:
        """The parts of an item's score. `notes` says where it stands: its rank, or why it is not in the list."""
        basket, rerank = None if likes is None else parse_ids(likes), parse_rerank_options(max_per, variety, boost)
        filters = Filters(parse_ids(genre), where, new_items, include_seen, fill, parse_ids(exclude), rerank, again)
        query_fields = user, basket, new_user, parse_ids(dislikes), parse_pairs(trait)
        filters.validate_again(user is not None and not basket)
        return self._connection.run_request(
            lambda snapshot: explain_recommendation(
                snapshot, resolve_query(snapshot, *query_fields), resolve_item(snapshot, item), model, filters
            ),
            user,
        )

    @_checked
    def predict(self, user: Id, item: Id, *, model: str = "auto") -> Result[rows.Prediction]:
        """The rating that a user would give an item."""

        def request(snapshot: Snapshot) -> Result[rows.Prediction]:
            session, spec = snapshot.session, predict.resolve_rating_spec(snapshot, model)
            pair = predict.build_pair_sql(snapshot, user, item)
            with predict.open_predictions(snapshot, spec, pair, is_single_pair=True) as query:
                return Result.from_rows(rows.Prediction, session.fetch_rows(query))

        return self._connection.run_request(request, user)

    @_checked
    def predict_pairs(
        self, pairs: Any, *, model: str = "auto", output: Target = None, into: str | None = None
    ) -> Result[rows.Prediction]:
        """Predictions for a file or table of users and items, in its order."""
        with self._connection.lock_snapshot(write=into is not None) as snapshot:
            session, spec, staged = (
                snapshot.session,
                predict.resolve_rating_spec(snapshot, model),
                "recduck_wanted_pairs",
            )
            _check_targets(session, output, into, pairs)
            stage_pairs(session, pairs, staged)
            with predict.open_predictions(snapshot, spec, staged) as query:
                result = _deliver(session, rows.Prediction, query, output, into)
            result.notes += predict.describe_unknown_pairs(session, staged)
            return result

    @_checked
    def profile(self, user: Id, *, model: str = "fuzzy") -> Result[rows.GenreTaste]:
        """A user's likes, dislikes, delta_c and membership for each genre."""

        def request(snapshot: Snapshot) -> Result[rows.GenreTaste]:
            spec = resolve_spec(snapshot, "fuzzy" if is_auto(model) else model)
            if not isinstance(spec.model, Fuzzy):
                raise UsageError(f"{spec.name} has no taste profile; use fuzzy or fuzzy-paper")
            history = QueryHistory(snapshot, resolve_user(snapshot, user))
            return Result.from_rows(rows.GenreTaste, spec.model.compute_profile(spec, history))

        return self._connection.run_request(request, user)

    @_checked
    def rate(
        self,
        user: Id,
        item: Id,
        rating: float | None = None,
        *,
        amount: float | None = None,
        event: str | None = None,
        scale: Scale | None = None,
        new_item: bool = False,
    ) -> Result[rows.Recorded]:
        """Record one rating, purchase or other event. It shows in the next answer."""
        # Unless it may set the scale, it writes with one statement.
        with (
            self._connection.lock_session(write=True) as session,
            nullcontext() if scale is None else session.begin_transaction(),
        ):
            return feedback.record_event(session, user, item, rating, amount, event, scale, new_item)

    @_checked
    def forget(self, user: Id, item: Id | None = None) -> Result[rows.Forgotten]:
        """Remove one pair, or a whole user from the ratings, the traits and every table that recduck made."""
        with self._connection.lock_session(write=True) as session, session.begin_transaction():
            return feedback.forget_events(session, user, item)

    @_checked
    def block(self, items: Ids) -> Result[rows.NamedItem]:
        """Keep an item, or several, out of every list."""
        with self._connection.lock_session(write=True) as session, session.begin_transaction():
            return feedback.set_blocked(session, parse_ids(items), True)

    @_checked
    def unblock(self, items: Ids) -> Result[rows.NamedItem]:
        """Let blocked items be listed again."""
        with self._connection.lock_session(write=True) as session, session.begin_transaction():
            return feedback.set_blocked(session, parse_ids(items), False)

    @_checked
    def evaluate(
        self,
        model: str | Sequence[str] | None = None,
        *,
        task: Literal["rank", "predict"] = "rank",
        n: int = 10,
        split: SplitKind | None = None,
        cutoff: str | date | None = None,
        holdout: float = 0.2,
        folds: int | None = None,
        test: Any = None,
        seed: int = 0,
        include_seen: bool = False,
        fill: bool = True,
        sweep: str | None = None,
        budget: float = 60,
        per_user: bool = False,
        report: Target = None,
    ) -> Evaluation:
        """Measure models on held-out rows. Changes nothing. `report` is an HTML page to write."""
        page = None if report is None else Path(report)
        plan = EvaluationOptions(
            task, n, split, cutoff, holdout, folds, test, seed, include_seen, fill, sweep, budget, per_user, page
        )
        models = [model] if isinstance(model, str) else list(model or ())
        with self._connection.lock_snapshot() as snapshot:
            _check_targets(snapshot.session, page, None, test, kinds=export.HTML_SUFFIXES)
            return evaluate_models(snapshot, models, plan, select_model)

    @_checked
    def choose(
        self, model: str = "auto", *, split: SplitKind | None = None, budget: float = 60, seed: int = 0
    ) -> Choice:
        """The search of `fit` alone: the leaderboard, with the winner as `.model`. Changes nothing."""
        with self._connection.lock_snapshot() as snapshot:
            return fit.choose_spec(snapshot, model, EvaluationOptions(split=split, seed=seed, budget=budget))

    @_checked
    def fit(self, model: str = "auto", *, split: SplitKind | None = None, budget: float = 60, seed: int = 0) -> Choice:
        """Find the best model for this data, or take the one given, and store it as `auto`."""
        with self._connection.lock_session(write=True) as session:
            choice = self.choose(model, split=split, budget=budget, seed=seed)
            spec = parse_spec(choice.model, fitted=read_settings(session).model).bind_fitted(None)
            with self._connection.begin_transaction() as session:
                fit.store_model(session, spec)
        choice.model = str(spec)
        choice.notes += [
            *spec.model.describe_coefficients(spec),
            format_message(f"Stored {spec}; `auto` now means this model."),
        ]
        return choice

    def refit(self) -> Choice:
        """Compute the stored model again on today's data, with no search."""
        with self._connection.lock_session(write=True) as session:
            if (fitted := read_last_spec(session)) is None:
                raise RecduckError("no model is fitted, so there is none to compute again; run `recduck fit` first")
            return self.fit(fitted)

    @_checked
    def reproduce(
        self, experiment: Literal["usercf", "fuzzy"], *, repeats: int | None = None, seed: int = 0
    ) -> Evaluation:
        """Run one of the two source experiments on this data, with the published figures beside ours."""
        with self._connection.lock_session() as session:
            return reproduce_experiment(session, experiment, repeats, seed)

    @_checked
    def search(self, text: str, n: int = 20) -> Result[rows.FoundItem]:
        """Items whose titles hold every word of `text`, the best-liked first."""
        n = validate_list_length(n)
        return self._connection.run_request(lambda snapshot: lists.search_items(snapshot, text, n))

    def genres(self, item_ids: Ids) -> dict[str, str]:
        """The genres of some items, joined by `|`."""
        ids = list(parse_ids(item_ids))
        return self._connection.run_request(lambda snapshot: queries.read_genres(snapshot.session, ids))

    @_checked
    def info(self) -> Result[rows.Info]:
        """One row: what is stored, which model `auto` means, and how much has changed since its fit."""
        with self._connection.lock_session() as session:
            spec = parse_spec("auto", fitted=read_settings(session).model)
            result = queries.describe_database(session, str(spec))
        result.notes += spec.model.describe_coefficients(spec)
        return result

    @staticmethod
    def models() -> Result[rows.ModelInfo]:
        """The models, with their options and defaults."""
        return Result.from_rows(rows.ModelInfo, describe_models())

    @_checked
    def sql(
        self,
        query: str,
        params: Sequence[object] | Mapping[str, object] = (),
        *,
        tables: Mapping[str, Any] | None = None,
        write: bool = False,
        output: Target = None,
    ) -> Result[Any]:
        """Run SQL on the database: read-only unless `write`, and then all or nothing. `tables` names data frames."""
        with self._connection.lock_session(write) as session:
            return user_sql.run_user_sql(session, query, params, tables, write, output)

    def export(self, result: Result[Any], path: str | os.PathLike[str]) -> None:
        """Write a result to a .csv, .json or .parquet file."""
        with self._connection.lock_session() as session:
            export.check_target(session, Path(path))
            query, params = result.select()
            export.write_file(session, session.con.sql(query, params=params), Path(path))

    def save(self, result: Result[Any], into: str, meaning: str = "One row is a row of a result.") -> None:
        """Store a result as a table of the database."""
        with self._connection.lock_session(write=True) as session:
            result_tables.write_table(session, into, meaning, *result.select())


def check_targets(
    database: Database,
    file: Target,
    inputs: Sequence[object] = (),
    kinds: tuple[str, ...] = export.TABLE_SUFFIXES,
    into: str | None = None,
) -> None:
    """Refuse now, rather than after long work, a file or table that could not be written or must not be replaced."""
    with database._connection.lock_session() as session:
        _check_targets(session, file, into, *inputs, kinds=kinds)


def _check_targets(
    session: Session, file: Target, into: str | None, *inputs: object, kinds: tuple[str, ...] = export.TABLE_SUFFIXES
) -> None:
    if file is not None:
        export.check_target(session, Path(file), inputs, kinds)
    if into is not None:
        result_tables.check_table_name(session, into)


def _stage_users(session: Session, users: Any) -> str:
    """A table of (position, user_id)."""
    table = "recduck_wanted_users"
    if isinstance(users, Sequence | set) and not isinstance(users, str) or getattr(users, "ndim", 0) == 1:
        query, params = Result({"position": "BIGINT", "user_id": "VARCHAR"}, enumerate(parse_ids(users))).select()
        session.con.execute(f"create or replace temp table {table} as {query}", params)
    else:
        stage_users(session, users, table)
    return table


def _deliver(session: Session, row: type[Any], query: str, file: Target, into: str | None) -> Result[Any]:
    """The rows of a query or, if they go to a file or table, a note that says so."""
    if file is None and into is None:
        return Result.from_rows(row, session.fetch_rows(query))
    notes = []
    if into is not None:
        count = result_tables.write_table(session, into, "One row is a row of a bulk answer.", query)
        notes.append(f"Wrote {count:,} rows to the table {into}.")
    if file is not None:
        notes.append(f"Wrote {export.write_file(session, session.con.sql(query), Path(file)):,} rows to {file}.")
    return Result({}, [], notes)
