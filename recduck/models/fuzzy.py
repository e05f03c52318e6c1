"""The fuzzy model: the max-min mapping and the Hamming distance, formulas 6 and 7 of Ponizovkin (2017).

A user is a fuzzy set `w_U` over characteristics X, an item is a fuzzy set `w_I` over genres Y, and `delta_c` relates
each x to each y. All three come from sql/models/fuzzy.sql. `nu` is a user's profile: a membership for each genre.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar

lazy import numpy as np
lazy from numpy import ndarray as Array

from recduck.models.base import Option, RankingModel, RatingModel, Scorer
from recduck.rows import Reason
lazy from recduck.engine.csr import CsrMatrix
lazy from recduck.models.spec import Spec
lazy from recduck.store.dataset import Dataset
lazy from recduck.store.history import History

type FetchArrays = Callable[[str], list[Any]]  # runs a query on the CTEs of a `History`

_CELLS_PER_CHUNK = 2_000_000
_TIE_BREAK_SHARE = 2e-7  # of a score, decided by `alike`: enough to order ties, and too little to print


def compose_max_min(user: Array, genre: Array, w_u: Array, delta_c: Array, shape: tuple[int, int]) -> Array:
    """Formula 6: nu(u, y) = max over x of min(delta_c(x, y), w_U(u, x)).

    The four arrays have one entry for each (u, x, y). A missing entry has delta_c = 0.
    """
    nu = np.zeros(shape)
    np.maximum.at(nu, (user, genre), np.minimum(delta_c, w_u))
    return nu


def compute_hamming_distances(nu: Array, item_offsets: Array, genre: Array, w_i: Array) -> Array:
    """Formula 7: rho(u, i) = mean over y of |nu(u, y) - w_I(i, y)|, as a user-by-item matrix.

    Only the genres that item i has are listed, from `item_offsets[i]` on. Each other genre differs by nu itself.
    """
    listed = nu[:, genre]
    corrections = np.add.reduceat(np.abs(listed - w_i) - listed, item_offsets, axis=1)
    return (nu.sum(axis=1, keepdims=True) + corrections) / nu.shape[1]


class FuzzyProfile:
    """Our variant: a negative delta_c becomes 0, and nu is divided by its largest value."""

    sql_files: ClassVar[tuple[str, ...]] = ("genre_rules", "fuzzy")
    needs_genres: ClassVar[bool] = True
    negative_delta = 0.0

    def build_epsilon_sql(self, spec: Spec) -> str:
        return f"{spec['epsilon']!r}::double" if "epsilon" in spec.options else "null"

    def compute_nu(self, dataset: Dataset, spec: Spec, fetch_arrays: FetchArrays, query_count: int) -> Array:
        """Return a row for each query. The row of a query without a profile is NaN."""
        nu = self._compute_paper_nu(dataset, spec, fetch_arrays, query_count)
        if not (has_profile := nu.any(axis=1)).all():
            relation = f"from recduck_favorite_relation('recduck_query_history', '{dataset.genre_table}')"
            nu[~has_profile] = _compose_relation(dataset, relation, fetch_arrays, query_count)[~has_profile]
        largest = nu.max(axis=1, keepdims=True)
        return np.divide(nu, largest, out=np.full_like(nu, np.nan), where=largest > 0)

    def _compute_paper_nu(self, dataset: Dataset, spec: Spec, fetch_arrays: FetchArrays, query_count: int) -> Array:
        arguments = f"'{dataset.genre_table}', {self.build_epsilon_sql(spec)}, {self.negative_delta}"
        relation = f"from recduck_item_relation('recduck_query_history', {arguments})"
        if dataset.has_traits:
            relation += " union all from recduck_trait_relation('recduck_queries')"
        return _compose_relation(dataset, relation, fetch_arrays, query_count)

    def compute_similarities(self, dataset: Dataset, spec: Spec, nu: Array) -> Array:
        """Return 1 - distance, with a column for each genre set. It is NaN without a profile, or beyond `within`."""
        genres = dataset.genre_matrix
        chunk_size = max(1, _CELLS_PER_CHUNK // max(1, len(genres.genre_indexes)))
        arrays = genres.set_offsets, genres.genre_indexes, genres.memberships
        distances = np.vstack(
            [
                compute_hamming_distances(nu[start : start + chunk_size], *arrays)
                for start in range(0, len(nu), chunk_size)
            ]
        )
        return np.where(distances.round(9) <= float(spec.options.get("within", 1)), (1 - distances).round(14), np.nan)


def _compose_relation(dataset: Dataset, relation: str, fetch_arrays: FetchArrays, query_count: int) -> Array:
    source = f"query_index from ({relation}) join recduck_queries using (user_no)"
    genre, w_u, delta_c, user = fetch_arrays(
        f"select genre, membership, delta, {source if query_count > 1 else f'0 from ({relation})'}"
    )
    return compose_max_min(user, genre, w_u, delta_c, (query_count, len(dataset.genre_matrix.genres)))


class PaperProfile(FuzzyProfile):
    """The steps as the paper prints them."""

    negative_delta = 0.0001

    def compute_nu(self, dataset: Dataset, spec: Spec, fetch_arrays: FetchArrays, query_count: int) -> Array:
        nu = self._compute_paper_nu(dataset, spec, fetch_arrays, query_count)
        (profiled,) = fetch_arrays("from recduck_profiled_users('recduck_queries', 'recduck_query_history')")
        nu[~np.isin(np.arange(query_count), profiled)] = np.nan
        return nu


class Fuzzy(FuzzyProfile, RankingModel):
    name = "fuzzy"
    summary = "Items whose genres match the user's taste"
    options = {"within": Option(1, high=1)}
    reads_content = True

    def build_score_sql(self, spec_sql: str) -> None:
        return None

    def build_item_neighbor_sql(self, spec_sql: str) -> str:
        return "from recduck_genre_item_neighbors('recduck_seed_item', 'hamming')"

    def uses_fallback(self, spec: Spec) -> bool:
        """The fallback would bring back the items that `within` excludes."""
        return spec["within"] == 1

    def compute_scores(self, spec: Spec, history: History, feedback: tuple[Array, Array, Array]) -> Array:
        """Return a column for each item of `genre_matrix`, with 0 for no score.

        `feedback` is in the form of `History.list_weighted_feedback`.
        """
        dataset, nu = history.dataset, self._compute_history_nu(spec, history)
        similarities = np.nan_to_num(self.compute_similarities(dataset, spec, nu))[:, dataset.genre_matrix.item_sets]
        return similarities * self.compute_tie_break_factors(dataset, feedback, len(nu))

    def compute_tie_break_factors(
        self, dataset: Dataset, feedback: tuple[Array, Array, Array], query_count: int
    ) -> Array | float:
        """Items with equal genres tie. Return factors just under 1 that order them by content score and likes."""
        terms, item_numbers = dataset.term_matrix, dataset.genre_matrix.item_numbers
        likes = dataset.item_counts.likes[dataset.item_map.get_indexes(item_numbers)]
        content_scores = terms.compute_scores(*feedback, query_count)[terms.find_rows(item_numbers)[0]].T
        preferences = np.cbrt(content_scores * (1 + likes))  # the root separates the low values
        best = preferences.max(axis=1, keepdims=True, initial=0)
        return 1 - _TIE_BREAK_SHARE * np.divide(
            best - preferences, best, out=np.zeros_like(preferences), where=best > 0
        )

    @contextmanager
    def open_score_query(self, spec: Spec, history: History) -> Iterator[str]:
        queries, item_numbers, weights = history.fetch_arrays(
            "select 0, item_no, recduck_feedback_weight(standing) from recduck_query_history"
        )
        (scores,) = self.compute_scores(spec, history, (queries, item_numbers, weights))
        columns = {"item_no": history.dataset.genre_matrix.item_numbers, "contribution": scores}
        with history.dataset.register_arrays("recduck_scores", **columns) as table:
            yield f"select *, '' as via, '' as label from {table}"

    def explain_score(self, spec: Spec, history: History, item_no: int, score: float) -> list[Reason]:
        """Each genre contributes (1 - |nu - w_I|) / |Y|. The item's own genres come first."""
        dataset, (nu,) = history.dataset, self._compute_history_nu(spec, history)
        memberships = dict(dataset.fetch_rows("select genre, weight from recduck_genres where item_no = ?", item_no))
        genres = dataset.genre_matrix.genres
        w_i = np.array([memberships.get(genre, 0) for genre in genres])
        agreement = 1 - np.abs(nu - w_i)
        contributions = (agreement * score / agreement.sum()).tolist()
        return [
            Reason(genres[y], f"the user's taste for it is {nu[y]:.2f}; the item has {w_i[y]:.2f}", contributions[y])
            for y in np.lexsort((-nu, w_i == 0))
        ]

    def compute_profile(self, spec: Spec, history: History) -> list[tuple[Any, ...]]:
        """Return the rows of `profile` for a single query."""
        (nu,) = np.nan_to_num(self._compute_history_nu(spec, history))
        with history.open_tables() as tables:
            return history.dataset.fetch_rows(
                f"""
                with {tables},
                recduck_held as (from recduck_rated_feedback('recduck_query_history', {self.build_epsilon_sql(spec)}))
                select
                    genre, coalesce(likes, 0), coalesce(dislikes, 0), coalesce(delta, 0),
                    (?::double[])[genre_index + 1] as nu
                from recduck_genre_index
                left join recduck_affinity('recduck_held', 'recduck_genres', {self.negative_delta}) using (genre)
                order by nu desc, coalesce(likes - dislikes, 0) desc, genre
                """,
                nu.tolist(),
            )

    def build_scorer(self, dataset: Dataset, spec: Spec) -> Scorer:
        return _FuzzyScorer(self, dataset, spec)

    def _compute_history_nu(self, spec: Spec, history: History) -> Array:
        return self.compute_nu(history.dataset, spec, history.fetch_arrays, history.query_count)


class _FuzzyScorer(Scorer):
    """The features are the items that have genres."""

    def __init__(self, model: Fuzzy, dataset: Dataset, spec: Spec) -> None:
        item_indexes = dataset.item_map.get_indexes(dataset.genre_matrix.item_numbers)
        self._model, self._spec = model, spec
        self.feature_weights = CsrMatrix.create_one_hot(item_indexes, dataset.item_count)
        self.entries_per_query = max(dataset.term_matrix.shares.shape)

    def build_query_vectors(self, history: History) -> CsrMatrix:
        return CsrMatrix.from_dense(self._model.compute_scores(self._spec, history, history.list_weighted_feedback()))


class FuzzyPaper(PaperProfile, Fuzzy):
    name = "fuzzy-paper"
    summary = "fuzzy, exactly as its paper prints it"
    options = {"epsilon": Option(0.1, high=1), **Fuzzy.options}

    def compute_tie_break_factors(
        self, dataset: Dataset, feedback: tuple[Array, Array, Array], query_count: int
    ) -> float:
        return 1


class FuzzyRating(FuzzyProfile, RatingModel):
    name = "fuzzy"
    summary = "The rating at the distance between taste and genres"
    neighbor_column = None

    @contextmanager
    def open_prediction_query(self, dataset: Dataset, spec: Spec, pairs: str) -> Iterator[str]:
        genres = dataset.genre_matrix
        chunk_size = max(1, _CELLS_PER_CHUNK // max(len(genres.set_offsets), len(genres.genres)))
        numbered_pairs = f"""
            select *, dense_rank() over (order by user_no) - 1 as user_index, row_number() over () - 1 as pair_index
            from (select distinct user_id, item_id from {pairs})
            join (select user_id, user_no from recduck_users) using (user_id)
            join (select item_id, item_no from recduck_genre_sets) using (item_id)
        """
        with dataset.create_temp_table("recduck_numbered_pairs", numbered_pairs) as table:

            def fetch_for_users(start: int, stop: int, query: str) -> list[Any]:
                return dataset.fetch_arrays(f"""
                    with recduck_queries as materialized (
                        select distinct user_no, user_id, user_index - {start} as query_index from {table}
                        where user_index >= {start} and user_index < {stop}
                    ),
                    recduck_query_history as materialized (from recduck_history('recduck_queries'))
                    {query}""")

            users, item_numbers = dataset.fetch_arrays(f"select user_index, item_no from {table} order by pair_index")
            genre_sets = genres.item_sets[np.searchsorted(genres.item_numbers, item_numbers)]
            scores, user_count = np.empty(len(users)), users.max(initial=-1) + 1
            for start in range(0, user_count, chunk_size):
                stop = min(start + chunk_size, user_count)
                nu = self.compute_nu(dataset, spec, partial(fetch_for_users, start, stop), stop - start)
                chunk = (users >= start) & (users < stop)
                scores[chunk] = self.compute_similarities(dataset, spec, nu)[users[chunk] - start, genre_sets[chunk]]
            scored = np.flatnonzero(~np.isnan(scores))
            with dataset.register_arrays("recduck_scores", pair_index=scored, score=scores[scored]) as score_table:
                yield f"""select user_id, item_id, recduck_rating_at(1 - score) as rating
                    from {score_table} join {table} using (pair_index)"""


class FuzzyPaperRating(PaperProfile, FuzzyRating):
    name = "fuzzy-paper"
    summary = FuzzyPaper.summary
    options = {"epsilon": Option(0.1, high=1)}
