"""Users' own wrappers, and the small integer that tells a node's copies of an env apart."""

import errno
import itertools
import socket
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium

from rondel.algos.core.errors import RondelError
from rondel.algos.core.imports import name_of, resolve

Env = gymnasium.Env[Any, Any]


def wrapped(env: Env, wrapper: Any) -> Env:
    reference, kwargs = _parts(wrapper)
    kind = resolve(reference)
    try:
        result = kind(env, **kwargs)
    except Exception as error:
        lists = any(isinstance(value, list) for value in kwargs.values())
        hint = ". In YAML, a tuple is written as !tuple [1, 2]" if lists else ""
        cause = f"{type(error).__name__}: {error}{hint}"
        raise RondelError(f"the wrapper {reference} raised {cause}") from error
    if not isinstance(result, gymnasium.Env):
        raise RondelError(f"the wrapper {reference} must give a gymnasium.Env, not {result!r}")
    return result


def as_data(wrapper: Any) -> str | dict[str, Any]:
    """As a run records it: `module:Class`, or that with its arguments."""
    reference, kwargs = _parts(wrapper)
    name = reference if isinstance(reference, str) else name_of(reference)
    return {name: kwargs} if kwargs else name


def _parts(wrapper: Any) -> tuple[Any, dict[str, Any]]:
    if isinstance(wrapper, partial) and not wrapper.args:
        return wrapper.func, dict(wrapper.keywords)
    if isinstance(wrapper, Mapping) and len(wrapper) == 1:
        [wrapper] = wrapper.items()
    pair = isinstance(wrapper, tuple | list) and len(wrapper) == 2
    reference, kwargs = wrapper if pair else (wrapper, None)
    named = callable(reference) or (isinstance(reference, str) and ":" in reference)
    if not (named and isinstance(kwargs or {}, Mapping)):
        raise RondelError(
            "wrappers: write each as module:Class, or with arguments as "
            f"{{module:Class: {{name: value}}}} (got {reference!r})"
        )
    return reference, dict(kwargs or {})


class Indexed(gymnasium.Wrapper[Any, Any, Any, Any]):
    """An env that is made with the lowest number that no other open one on this node has.

    The number is held as the name of a socket that has no file and takes no connections. So it is
    unique among all who share the node's ports, and the system frees it if the process dies.
    """

    def __init__(self, make: Callable[[int], Env]) -> None:
        if sys.platform != "linux":
            raise RondelError("index_kwarg needs Linux")
        self._claim = socket.socket(socket.AF_UNIX)
        try:
            super().__init__(make(next(filter(self._take, itertools.count()))))
        except BaseException:
            self._claim.close()
            raise

    def _take(self, index: int) -> bool:
        try:
            self._claim.bind(f"\0rondel.index.{index}")
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            return False
        return True

    def close(self) -> None:
        with self._claim:
            super().close()
