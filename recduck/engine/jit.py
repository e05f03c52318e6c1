"""Compile a function with numba."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit


def jit(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`@jit` or `@jit(error_model="numpy")`. The code runs without the GIL, and is kept on disk where it can be."""
    if function is None:
        return partial(jit, **options)
    try:
        return njit(function, nogil=True, cache=True, **options)
    except RuntimeError:  # neither the install folder nor the user's cache folder can be written
        return njit(function, nogil=True, **options)
