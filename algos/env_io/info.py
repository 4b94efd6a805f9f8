"""What an env tells beside its observations: action masks, and the user's own metrics."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
from gymnasium.vector import VectorEnv

from rondel.algos.core.errors import RondelError

from .observations import MASK, check_mask_width

SUCCESS = "is_success"
MASK_METHOD = "action_masks"

MaskSource = Literal["entry", "method", "info"]


def mask_method(env: Any) -> Any:
    """The `action_masks` of a single or a vector env, under any wrappers; or None."""
    while not hasattr(env, MASK_METHOD) and hasattr(env, "unwrapped") and env is not env.unwrapped:
        env = env.env
    if method := getattr(env, MASK_METHOD, None):
        return method
    inner = [mask_method(one) for one in getattr(env, "envs", ())]  # as in a SyncVectorEnv
    return (lambda: [method() for method in inner]) if inner and all(inner) else None


def read_masks(env: Any, info: Any, source: MaskSource | None, width: int) -> np.ndarray:
    """[N, width], from a vector env or a single one that gives them beside the observation."""
    if source == "info" and MASK not in info:
        raise RondelError(f"the env's info has no {MASK}, which each reset and step must give")
    given = mask_method(env)() if source == "method" else info[MASK]
    return checked_masks(given if isinstance(env, VectorEnv) else [given], width)


def checked_masks(given: Any, width: int) -> np.ndarray:
    """A mask for several entries may also be a tuple with an array for each, as Gymnasium's are."""
    if isinstance(given, np.ndarray) and given.dtype != object:
        masks = given.reshape(len(given), -1)
    else:  # a vector env has None for the envs that gave no mask
        masks = np.array([np.ones(width) if one is None else _joined(one).ravel() for one in given])
    check_mask_width(masks.shape[1], width)
    if masks.dtype != bool and (odd := (masks != 0) & (masks != 1)).any():
        raise RondelError(
            f"an action mask must hold only 0 and 1, or booleans, not {masks[odd][0]}"
        )
    return masks


def _joined(mask: Any) -> np.ndarray:
    in_parts = isinstance(mask, tuple | list) and len(mask) and np.ndim(mask[0])
    return np.hstack(mask) if in_parts else np.asarray(mask)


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
    return (
        f"info_keys has {key!r}, but no episode's last info has held a finite number under that key"
    )


def info_of(vector_info: Mapping[str, Any], index: int, keys: Iterable[str]) -> dict[str, Any]:
    """One env's values from a vector env's `info`, in which `_key` tells the envs that gave one."""
    return {
        key: vector_info[key][index] if _has_rows(vector_info[key]) else vector_info[key]
        for key in keys
        if key in vector_info and (f"_{key}" not in vector_info or vector_info[f"_{key}"][index])
    }


def _has_rows(value: Any) -> bool:
    return not isinstance(value, Mapping) and np.ndim(value) > 0
