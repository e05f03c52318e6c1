"""Learn the blend: build the signals on each window's past, and fit their coefficients to what came next."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy import ndarray as Array

from recduck.engine.csr import CsrMatrix
from recduck.engine.top_k import TopKProduct, compute_product_at
from recduck.fitting.folds import LEAST_USERS, Window
from recduck.fitting.parallel import abreast
from recduck.fitting.regression import Lesson, regress
from recduck.models.blend.query_vectors import HISTORY_WEIGHTINGS, QueryVectorBuilder, pad_to_block
from recduck.models.blend.weights import INITIAL_COEFFICIENTS, build_uncombined_factors
from recduck.models.spec import Spec
from recduck.store.history import BatchHistory

_LIST = 10
_LEADING = 100
_ROUNDS = 2  # the second sees the mistakes that the first round's model would make
_LEAST_ALIKE = 0.01
_LEAST_PART = 0.005


class Pupils:
    """Those users of a window whom the blend learns from."""

    def __init__(self, window: Window, with_reorders: bool) -> None:
        self.snapshot, self.signals = window.snapshot, window.signals
        users, self.choices = window.choices(with_reorders)
        self.batch = BatchHistory(self.snapshot, users)
        self.hidden = (
            CsrMatrix.create_empty(len(users), self.snapshot.item_count)
            if with_reorders
            else self.batch.interactions.excluded
        )

    @cached_property
    def ballots(self) -> CsrMatrix:
        return QueryVectorBuilder.load(self.snapshot, self.snapshot.item_count).build(self.batch)

    def sums(self, cast: CsrMatrix, links: CsrMatrix, candidates: Array) -> Array:
        at = CsrMatrix.from_column_grid(candidates, links.column_count)
        return compute_product_at(cast, links, at, self.snapshot.limits.threads).reshape(candidates.shape)

    def scores(self, learned: Mapping[str, float]) -> tuple[CsrMatrix, CsrMatrix, Array]:
        return build_uncombined_factors(self.snapshot, self.signals, learned, self.ballots)

    def candidates(self, cast: CsrMatrix, links: CsrMatrix, divisors: Array) -> tuple[Array, Array, Array, Array]:
        """The rows of those who chose any of their leading items; those items; and a lesson's `held` and `chosen`."""
        product = TopKProduct(cast, links, self.hidden, self.snapshot.id_ranks, column_norms=divisors)
        leaders = self.snapshot.find_top_k(product, np.arange(self.batch.query_count), _LEADING, "Learning")
        hits = leaders.valid_mask & (
            self.sums(CsrMatrix.create_identity(self.batch.query_count), self.choices, leaders.indices) > 0
        )
        rows, choices = np.flatnonzero(hits.any(axis=1)), self.choices.row_lengths
        counted = np.minimum(choices, _LIST)  # as in a list, more choices than this can give no more hits
        chosen = hits * (counted / counted.mean() / choices).astype(np.float32)[:, None]
        return rows, leaders.indices[rows], leaders.valid_mask[rows], chosen[rows]


def learn(windows: list[Window], blend: Spec, is_hurried: bool) -> Spec:
    """New items are learned first and by themselves, so that reorders, which are far easier, cannot skew them."""
    spec, lessons = replace(blend, coefficients=INITIAL_COEFFICIENTS), list[Lesson]()
    if groups := _pupils(windows, with_reorders=False):
        for _ in range(1 if is_hurried else _ROUNDS):
            spec = replace(spec, coefficients=_learn_links(groups, spec, lessons))
    if groups := _pupils([window for window in windows if window.has_reorders], with_reorders=True):
        spec = replace(spec, coefficients=_learn_reorders(groups, spec))
    return spec


def _pupils(windows: list[Window], with_reorders: bool) -> list[Pupils]:
    return [group for window in windows if (group := Pupils(window, with_reorders)).batch.query_count]


def _taught(lesson: Callable[[Pupils], Lesson], groups: list[Pupils]) -> list[Lesson]:
    """None at all, if too few users chose a leading item."""
    lessons = [each for each in abreast(lesson, groups, groups[0].snapshot.limits.threads) if len(each.chosen)]
    return lessons if sum(len(each.chosen) for each in lessons) >= LEAST_USERS else []


def _learn_links(groups: list[Pupils], spec: Spec, earlier: list[Lesson]) -> Mapping[str, float]:
    """This round's lessons join the earlier ones.

    A window that lacks a signal or a half-life that another has gives zeros for it.
    """
    tables = list(dict.fromkeys(name for group in groups for name in group.signals.matrices))
    half_lives = list(dict.fromkeys(days for group in groups for days in group.signals.popularity_features))
    ways = HISTORY_WEIGHTINGS if len(half_lives) > 1 else HISTORY_WEIGHTINGS[:1]  # with no times they are all the same
    names = [*(f"{name}.{way}" for name in tables for way in ways), *(f"prior.{days}" for days in half_lives)]

    def lesson(group: Pupils) -> Lesson:
        rows, candidates, held, chosen = group.candidates(*group.scores(spec.coefficients))
        features, cast = np.zeros((len(names), *candidates.shape), np.float32), group.ballots.select_rows(rows)
        for name, links in group.signals.matrices.items():
            for way in ways:
                features[names.index(f"{name}.{way}")] = group.sums(cast, pad_to_block(way, links), candidates)
        for days, fame in group.signals.popularity_features.items():
            features[names.index(f"prior.{days}")] = fame[candidates]
        return Lesson(features, features[-len(half_lives) :], held, chosen)

    if not (lessons := _taught(lesson, groups)):
        return spec.coefficients
    earlier += lessons
    c, b = regress(earlier, groups[0].snapshot.limits.threads)
    lifts = {f"lift.{days}": value for days, value in zip(half_lives, b, strict=True)}
    c *= (_parts(lessons, c, b) >= _LEAST_PART) | np.char.startswith(names, "prior")  # to save the others' cost
    shares = _shares(names, np.sum([_leads(each, c, b) for each in lessons], axis=0))
    if "alike" in tables:  # it is all that links an item that no one has rated
        at = names.index("alike.overall")
        c[at] = max(c[at], _LEAST_ALIKE)
    return _rounded(dict(zip(names, c, strict=True)) | lifts | shares)


def _parts(lessons: list[Lesson], c: Array, b: Array) -> Array:
    """How much of the scores of a user's ten best candidates each feature gives, beyond what it gives them all."""
    parts = np.zeros(len(c))
    for features, fame, held, _ in lessons:
        least = features.min(axis=2, where=held, initial=np.inf, keepdims=True).clip(0)
        lift = np.exp(np.tensordot(b, fame[..., :_LIST], 1)) * held[:, :_LIST]
        parts += c * np.einsum("fuc,uc->f", features[..., :_LIST] - least, lift).clip(0)
    return parts / max(parts.sum(), 1e-30)


def _leads(lesson: Lesson, c: Array, b: Array) -> Array:
    """How far each feature puts users' ten best candidates ahead of their others. These add up, so they can cancel."""
    features, fame, held, _ = lesson
    lift = np.exp(np.tensordot(b, fame, 1))
    scores = np.where(held, np.tensordot(c, features, 1) * lift, -np.inf)
    places = (-scores).argsort(axis=1, kind="stable").argsort(axis=1)
    first_other = np.minimum(held.sum(axis=1, keepdims=True) - 1, _LIST)  # of ten or fewer, the last
    best, others = (held & some for some in (places < _LIST, places >= first_other))
    best, others = (some / some.sum(axis=1, keepdims=True) for some in (best, others))
    return c * np.einsum("fuc,uc->f", features, (best - others) * lift)


def _shares(names: list[str], leads: Array) -> dict[str, float]:
    sources = np.array([name.partition(".")[0] for name in names])
    totals = {source: max(leads[sources == source].sum(), 0) for source in sources}
    return {f"share.{source}": round(lead / max(sum(totals.values()), 1e-30), 2) for source, lead in totals.items()}


def _learn_reorders(groups: list[Pupils], spec: Spec) -> dict[str, float]:
    """The rest of the score is one feature, which sets the scale of the other two."""
    linking = dict(spec.coefficients)

    def lesson(group: Pupils) -> Lesson:
        cast, links, divisors = group.scores(linking | {"own.times": 1})
        rows, candidates, held, chosen = group.candidates(cast, links, divisors)
        times = group.sums(
            group.ballots.select_rows(rows),
            pad_to_block("own", CsrMatrix.create_identity(links.column_count)),
            candidates,
        )
        rest = group.sums(cast.select_rows(rows), links, candidates) / divisors[candidates] - times
        by_rate = times * group.signals.reorder_rates[candidates]
        features = np.array([rest, times, by_rate], np.float32)
        return Lesson(features, features[:0], held, chosen)

    if not (lessons := _taught(lesson, groups)):
        return linking
    c, _ = regress(lessons)
    times, rate = c[1:] / max(c[0], 1e-3 * c.max(), 1e-30)
    return linking | _rounded({"own.times": times, "own.rate": rate})


def _rounded(learned: dict[str, float]) -> dict[str, float]:
    return {name: float(f"{value:.3g}") for name, value in learned.items() if abs(value) > 1e-9}
