"""Build and cache what the engine needs for a model and its filters. Imports NumPy and numba."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy import ndarray as Array

from recduck.engine.csr import CsrMatrix
from recduck.engine.interactions import Interactions
from recduck.engine.ranker import Mask, Ranker
from recduck.engine.top_k import TopKProduct
from recduck.engine.weights import Weights
from recduck.models.base import Scorer
from recduck.models.item_model import ItemModel
from recduck.models.spec import Spec
from recduck.recommending.filters import Filters, get_catalog_view
from recduck.recommending.query import Query
from recduck.recommending.sql_backend import build_with_clause
from recduck.store.cache import Source, cached
from recduck.store.history import BatchHistory
from recduck.store.snapshot import Snapshot


class PreparedModel(NamedTuple):
    ranker: Ranker
    scorer: Scorer
    stored_users: TopKProduct | None  # a row for each stored user, if their query vectors are small enough to keep

    @property
    def nbytes(self) -> int:
        return self.ranker.mask.nbytes


def get_ranker_sources(snapshot: Snapshot, spec: Spec, filters: Filters | None = None) -> Source | None:
    """New events do not change the stored weights or the counts that go with them, but they do move time decay."""
    is_fixed = spec.is_stored and not spec.options.get("half_life")
    sources = Source.STORED | Source.WEIGHTS | Source.CATALOG if is_fixed else Source.ALL_DATA
    filter_sources = filters.find_sources(snapshot) if filters else sources
    return None if filter_sources is None else sources | filter_sources


@cached(get_ranker_sources)
def prepare_model(snapshot: Snapshot, spec: Spec, filters: Filters) -> PreparedModel:
    """`filters.exclude` must be empty: such lists seldom repeat, so they apply to each request and get no mask."""
    mask = build_mask(snapshot, spec, filters)  # first, so that an invalid filter fails before the long work
    scorer, interactions, _ = get_scorer(snapshot, spec), snapshot.stored_interactions, snapshot.user_numbers
    ranker = build_ranker(snapshot, spec, filters, mask, scorer)
    is_large = scorer.bytes_per_pair * len(interactions.feedback.indices) > snapshot.limits.array_bytes // 4
    if scorer.entries_per_query or is_large:
        return PreparedModel(ranker, scorer, None)
    stored_users = ranker.create_product(
        _build_stored_vectors(snapshot, spec), get_excluded_items(interactions, filters)
    )
    return PreparedModel(ranker, scorer, stored_users)


@cached(lambda snapshot, spec: Source.WEIGHTS if spec.is_stored else Source.ALL_DATA, prefetch=False)
def get_scorer(snapshot: Snapshot, spec: Spec) -> Scorer:
    if isinstance(spec.model, ItemModel):
        return spec.model.build_scorer(snapshot, spec, get_weights(snapshot, spec))
    return spec.ranking_model.build_scorer(snapshot, spec)


def get_weights(snapshot: Snapshot, spec: Spec) -> Weights:
    if spec.is_stored:
        return snapshot.fitted_weights
    serving_defaults = {name: option.default for name, option in spec.model.all_options.items() if option.is_serving}
    return _fit_weights(snapshot, spec.with_options(**serving_defaults))


@cached(Source.ALL_DATA, prefetch=False)
def _fit_weights(snapshot: Snapshot, spec: Spec) -> Weights:
    assert isinstance(spec.model, ItemModel)
    return spec.model.fit_weights(snapshot, spec)


def _get_vector_sources(snapshot: Snapshot, spec: Spec) -> Source:
    if spec.options.get("half_life") or (spec.ranking_model.has_weights and not spec.is_stored):
        return Source.ALL_DATA
    return Source.STORED | (Source.WEIGHTS if spec.is_stored else Source.CATALOG)


@cached(_get_vector_sources, prefetch=False)
def _build_stored_vectors(snapshot: Snapshot, spec: Spec) -> CsrMatrix:
    """Return the query vector of each stored user, by user number."""
    scorer, feedback = get_scorer(snapshot, spec), snapshot.stored_interactions.feedback
    block_count = snapshot.limits.count_passes(3 * len(feedback.indices)) if scorer.bytes_per_pair else 1
    blocks = np.array_split(np.arange(feedback.row_count), min(block_count, max(1, feedback.row_count)))
    histories = (BatchHistory(snapshot, users, stored_only=True) for users in blocks)
    return CsrMatrix.stack_rows([scorer.build_query_vectors(history) for history in histories])


@cached(get_ranker_sources)
def load_score_multipliers(snapshot: Snapshot, spec: Spec) -> Array:
    catalog = get_catalog_view(spec.uses_stored_counts)
    return snapshot.fetch_item_values(
        f"select item_no, recduck_score_multiplier({spec.sql}, trend, likes) from {catalog}"
    )


def build_mask(snapshot: Snapshot, spec: Spec, filters: Filters) -> Mask:
    """Return the candidate items, as SQL ranks them for a query with no history."""
    model, item_count = spec.ranking_model, snapshot.item_count
    scores_sql = "select 0 as item_no, 0 as contribution" if model.is_personalized else model.build_score_sql(spec.sql)
    numbers, tie_ranks, ranks, scores, is_fallback = snapshot.fetch_arrays(f"""
        {build_with_clause(snapshot, Query())},
        recduck_contributions as ({scores_sql}),
        recduck_spec as (select {spec.sql} as spec),
        recduck_candidates as materialized ({filters.build_candidate_sql(snapshot, spec.uses_stored_counts)})
        select
            item_no, row_number() over (order by item.likes desc, item.item_id),
            coalesce(rank, 0), coalesce(score, 0), coalesce(is_fill, true)
        from recduck_candidates as item
        left join recduck_rank_items(
            'recduck_query_history', 'recduck_contributions', 'recduck_candidates', 'recduck_spec', true
        ) using (item_no)
        order by rank
    """)
    items = snapshot.item_map.get_indexes(numbers)
    may_fall_back = bool(filters.fill) and model.uses_fallback(spec)
    mask = Mask.create_empty(item_count)._replace(default_order=items[(ranks > 0) & (~is_fallback | may_fall_back)])
    with np.errstate(divide="ignore", over="ignore"):
        mask.divisors[items] = 1 / load_score_multipliers(snapshot, spec)[items]
    mask.tie_ranks[items], mask.default_scores[items], mask.is_fallback[items] = tie_ranks, scores, is_fallback
    return mask


def build_ranker(snapshot: Snapshot, spec: Spec, filters: Filters, mask: Mask, scorer: Scorer) -> Ranker:
    weights, item_count = scorer.feature_weights, snapshot.item_count
    if spec.is_stored:  # items may have been added since the fit
        weights = weights.resize(max(weights.row_count, item_count), item_count)
    fallback_model = snapshot.fetch_value(f"select recduck_fallback_model({spec.sql})")
    ranker = Ranker(snapshot.catalog.item_ids, snapshot.catalog.titles, weights, mask, spec.name, fallback_model)
    if filters.rerank:
        ranker = filters.rerank.apply(snapshot, ranker, filters.build_candidate_sql(snapshot, True))
    return ranker.invert_exclusions() if filters.again else ranker


def get_excluded_items(interactions: Interactions, filters: Filters) -> CsrMatrix:
    """Return the items to leave out of each row's list. With `again`, the ranker lists only these."""
    if filters.again:
        return interactions.likes
    if filters.include_seen:
        return CsrMatrix.create_empty(interactions.feedback.row_count, interactions.feedback.column_count)
    return interactions.excluded


def build_neighbor_product(snapshot: Snapshot, spec: Spec, item_indexes: Array) -> TopKProduct | None:
    """Return a row of neighbor scores for each of `item_indexes`, or None if only SQL can compute them."""
    model, item_count = spec.ranking_model, snapshot.item_count
    product = None if spec.is_stored else model.build_neighbor_product(snapshot, spec, item_indexes)
    if product is None and model.has_weights:
        seeds, weights = CsrMatrix.create_one_hot(item_indexes, item_count), get_weights(snapshot, spec).matrix
        return TopKProduct(seeds, weights.resize(item_count, item_count), seeds, snapshot.id_ranks)
    return product


def build_neighbor_ranker(snapshot: Snapshot, product: TopKProduct, filters: Filters) -> tuple[Ranker, TopKProduct]:
    """Apply `filters` to a neighbor product. A list of similar items has no fallback items."""
    candidates = filters.build_candidate_sql(snapshot, True)
    divisors = snapshot.fetch_item_values(f"select item_no, 1 from ({candidates})", default=np.inf)
    mask = Mask.create_empty(snapshot.item_count)._replace(divisors=divisors, tie_ranks=product.tie_ranks)
    ranker = Ranker(snapshot.catalog.item_ids, snapshot.catalog.titles, product.right, mask, "", "")
    if filters.rerank:
        ranker = filters.rerank.apply(snapshot, ranker, candidates)
    return ranker, product.with_divisors(ranker.mask.divisors, ranker.mask.tie_ranks)


def replace_tie_ranks(ranker: Ranker, tie_ranks: Array) -> Ranker:
    return replace(ranker, mask=ranker.mask._replace(tie_ranks=tie_ranks))
