"""What an env tells beside its observations: action masks, and the user's own metrics."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from typing import Any, Literal

import numpy as np
from gymnasium import Wrapper
from gymnasium.spaces import Dict, Tuple
from gymnasium.vector import SyncVectorEnv, VectorEnv, VectorWrapper

from rondel.algos.core.errors import RondelError

from .observations import MASK, check_mask_width
from .spaces import Spaces

SUCCESS = "is_success"
MASK_METHOD = "action_masks"

MaskSource = Literal["entry", "method", "info"]


def mask_method(env: Any) -> Any:
    """The `action_masks` of a single or a vector env, under any wrappers; or None."""
    while not hasattr(env, MASK_METHOD) and isinstance(env, Wrapper | VectorWrapper):
        env = env.env
    if callable(method := getattr(env, MASK_METHOD, None)):
        return method
    inner = [*map(mask_method, env.envs)] if isinstance(env, SyncVectorEnv) else []
    return (lambda: [method() for method in inner]) if inner and all(inner) else None


def read_masks(env: Any, info: Any, source: MaskSource | None, spaces: Spaces) -> np.ndarray:
    """[N, width], from a vector env or a single one that gives them beside the observation."""
    if source == "info" and MASK not in info:
        raise RondelError(f"the env's info has no {MASK}, which each reset and step must give")
    given = mask_method(env)() if source == "method" else info[MASK]
    return checked_masks(given if isinstance(env, VectorEnv) else [given], spaces)


def checked_masks(given: Any, spaces: Spaces) -> np.ndarray:
    """From an array [N, width], or from N masks that may be nested as the action space is."""
    if isinstance(given, np.ndarray) and given.dtype != object:
        masks = given.reshape(len(given), -1)
    else:
        masks = np.array([_joined(one, spaces) for one in given])
    check_mask_width(masks.shape[1], sum(spaces.mask_sizes))
    if masks.dtype != bool and (odd := (masks != 0) & (masks != 1)).any():
        raise RondelError(
            f"an action mask must hold only 0 and 1, or booleans, not {masks[odd][0]}"
        )
    return masks


def _joined(mask: Any, spaces: Spaces) -> np.ndarray:
    if mask is None:  # as a vector env has for the envs that gave none
        return np.ones(sum(spaces.mask_sizes))
    if isinstance(mask, np.ndarray) and mask.dtype != object:
        return mask.ravel()
    parts = list(_parts(mask, spaces.actions.space))
    if len(parts) > 1 and not set(accumulate(map(len, parts))) <= set(
        accumulate(spaces.mask_sizes)
    ):
        raise RondelError(
            f"the action mask has parts of {[*map(len, parts)]} entries, but those of "
            f"{spaces.actions.space} have {spaces.mask_sizes} choices, in that order"
        )
    return np.hstack(parts) if parts else np.empty(0)


def _parts(mask: Any, space: Any) -> Iterator[np.ndarray]:
    """A part for a Box is None, or left out of a dict."""
    if isinstance(mask, Mapping) and isinstance(space, Dict):
        for key, part in space.items():
            yield from _parts(mask.get(key), part)
    elif isinstance(mask, tuple | list) and mask and not np.isscalar(mask[0]):
        inner = space.spaces if isinstance(space, Tuple) else ()
        for index, part in enumerate(mask):
            yield from _parts(part, inner[index] if index < len(inner) else None)
    elif mask is not None:
        yield np.ravel(mask)


def metrics_in(info: Mapping[str, Any], keys: Iterable[str]) -> dict[str, float]:
    """Those of `keys`, and `is_success`, that an episode's last `info` holds."""
    found = {}
    for key in (*keys, SUCCESS):
        if (value := info.get(key)) is None:
            continue
        try:
            number = np.asarray(value).item()
        except ValueError:
            number = None
        if isinstance(number, int | float):
            found[key] = float(number)
        elif key in keys:
            raise RondelError(f"info[{key!r}] must be one number, not a {type(value).__name__}")
    return found


def missing_key(key: str) -> str:
    return f"no evaluation game so far has ended with a finite number in info[{key!r}]"


def info_of(vector_info: Mapping[str, Any], index: int, keys: Iterable[str]) -> dict[str, Any]:
    """One env's values from a vector env's `info`, in which `_key` tells the envs that gave one."""
    return {
        key: vector_info[key][index] if _has_rows(vector_info[key]) else vector_info[key]
        for key in keys
        if key in vector_info and (f"_{key}" not in vector_info or vector_info[f"_{key}"][index])
    }


def _has_rows(value: Any) -> bool:
    return not isinstance(value, Mapping) and np.ndim(value) > 0
