"""Numba, which is slow to import. The driver imports no module that uses it."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(*arguments: Any, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compiles for these types now, before a worker is timed.

    Numba's cache notices edits to the function's own file alone.
    """

    def compile_(function: Callable[..., Any]) -> Any:
        try:
            return njit(arguments, cache=True, **options)(function)
        except RuntimeError:  # neither the package's folder nor the user's cache is writable
            return njit(arguments, **options)(function)

    return compile_
