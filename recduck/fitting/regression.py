"""Fit the blend's coefficients to what users chose next: a softmax regression over each user's candidates.

    score = (c . features) * exp(b . fame), with c >= 0        chance ~ exp(sharpness * asinh(score))

The asinh changes no ranking. It lets a score be a plain sum while the log of a chance grows ever more slowly with it.
The candidates are a user's leading items, and other choices are left out. Accounting for those too would favour what
is popular, and help the order of no list.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy import ndarray as Array
lazy from scipy.optimize import minimize  # by its first use, most of SciPy has loaded while SQL kept the cores busy

_RIDGE = 0.5  # against the log-likelihood of all the users
_MOST_LIFT = 1.5
_LEAST_SPREAD = 0.002  # a feature that is hardly ever seen must not be scaled up without limit
_STEPS = 80
_USERS_A_PART = 700  # whose sums fit the cache; the same parts for any number of threads


class Lesson(NamedTuple):
    """A row a user and a column a candidate, the best so far first."""

    features: Array  # such a table for each feature
    fame: Array  # and for each half-life
    held: Array  # false where a row is padded
    chosen: Array  # how much of the user's choice each had


# Not by BLAS: its threads cost more than they save on sums this short, and far more on a busy machine.
_weighed, _dots = partial(np.einsum, "f,fuc->uc"), partial(np.einsum, "fuc,uc->f")


def regress(lessons: list[Lesson], threads: int = 1) -> tuple[Array, Array]:
    """c and b."""
    users, cells = sum(len(each.chosen) for each in lessons), sum(each.held.size for each in lessons)
    sizes = np.sqrt(sum(np.einsum("fuc,fuc->f", each.features, each.features) for each in lessons) / cells)
    centre = np.sum([each.fame.sum(axis=(1, 2)) for each in lessons], axis=0) / cells
    count, spread, ridge = len(sizes), np.maximum(sizes, _LEAST_SPREAD), _RIDGE / users
    start = np.concatenate([np.full(count, 1 / count), np.zeros(len(centre)), [2.0]])
    bounds = [(0.0, np.inf)] * count + [(-_MOST_LIFT, _MOST_LIFT)] * len(centre) + [(0.5, 20)]
    options = {"maxiter": _STEPS, "ftol": 1e-6, "maxcor": 30}
    parts = [
        Lesson(
            features[:, rows] / spread[:, None, None], fame[:, rows] - centre[:, None, None], held[rows], chosen[rows]
        )
        for features, fame, held, chosen in lessons
        for rows in (slice(first, first + _USERS_A_PART) for first in range(0, len(held), _USERS_A_PART))
    ]

    def loss(point: Array) -> tuple[float, Array]:
        misfits, gradients = zip(*pool.map(partial(_misfit, point.astype(np.float32)), parts), strict=True)
        away = np.append((point - start)[:-1], 0)
        return float(ridge * away @ away + sum(misfits) / users), sum(gradients) / users + 2 * ridge * away

    with ThreadPoolExecutor(threads) as pool:
        found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    assert np.isfinite(found.fun), "the blend could not be learned"  # or the start would pass for an answer
    c, b, _ = np.split(found.x, [count, -1])
    return c * (sizes > 0) / spread * np.exp(-b @ centre), b


def _misfit(point: Array, lesson: Lesson) -> tuple[float, Array]:
    """Minus the log-likelihood of some users' choices, and its gradient."""
    features, fame, held, chosen = lesson
    c, b, (sharpness,) = np.split(point, [len(features), -1])
    lift = np.exp(_weighed(b, fame)) if len(b) else 1  # over an empty axis, einsum reads memory that was never set
    score = _weighed(c, features) * lift
    curve = np.arcsinh(score)
    logits = sharpness * (curve - curve.max(axis=1, keepdims=True))
    odds = np.exp(np.maximum(logits, -40)) * held
    whole = odds.sum(axis=1, keepdims=True)
    errors = odds * (chosen.sum(axis=1, keepdims=True) / whole) - chosen
    slopes = errors * sharpness / np.sqrt(1 + score * score)
    gradient = [_dots(features, slopes * lift), _dots(fame, slopes * score), [np.sum(errors * curve)]]
    return np.sum(chosen * (np.log(whole) - logits), dtype=float), np.concatenate(gradient, dtype=float)
