"""Users' own classes and functions, named as `module:name`."""

import pkgutil
from collections.abc import Callable
from typing import Any

from .errors import RondelError


def resolve(reference: str | Callable[..., Any]) -> Any:
    if not isinstance(reference, str):
        return reference
    try:
        return pkgutil.resolve_name(reference)
    except (ImportError, AttributeError, ValueError) as error:
        raise RondelError(
            f"cannot import {reference}: {error}. If it exists only inside a program, "
            "pass it again from that program"
        ) from error


def name_of(target: Callable[..., Any]) -> str:
    """The name to record for `target`. That of a lambda or a partial does not resolve."""
    name = getattr(target, "__qualname__", f"<{type(target).__name__}>")
    return f"{target.__module__ if hasattr(target, '__module__') else 'unknown'}:{name}"
