"""Numba, which is slow to import. The driver imports no module that uses it."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit


def compiled(*arguments: Any, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compiles for these types now, before a worker is timed.

    Numba's cache notices edits to the function's own file alone, and finds an entry by name. So the
    name gets a checksum of the whole folder, which must hold all that the function calls.
    """

    def compile_(function: Callable[..., Any]) -> Any:
        sources = sorted(Path(function.__code__.co_filename).parent.glob("[a-z]*.py"))
        function.__qualname__ += f"_{zlib.crc32(b''.join(map(Path.read_bytes, sources))):x}"
        try:
            return njit(arguments, cache=True, **options)(function)
        except RuntimeError:  # neither the package's folder nor the user's cache is writable
            return njit(arguments, **options)(function)

    return compile_
