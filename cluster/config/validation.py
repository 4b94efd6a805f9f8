"""Checks values from flags, YAML or Python against the types of settings."""

import contextlib
import difflib
import os
import reprlib
from collections.abc import Iterable, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from rondel.algos.core.errors import RondelError

from .yaml_files import Ambiguous, other_meaning

# Names that other libraries use, and what does their job here.
ELSEWHERE = {
    name: advice
    for names, advice in {
        "logger loggers wandb mlflow callbacks": "in Python, callback= gets each report to log",
        "tensorboard_log log_dir logdir save_path checkpoint_dir": "all files go into `out`",
        "verbose progress_bar": "the command shows progress; in Python, callback= gets each report",
        "total_timesteps timesteps n_timesteps max_steps": "use steps",
        "learning_rate": "use lr",
        "n_envs num_envs": "use total_envs, or envs for each worker",
        "num_workers n_workers num_env_runners": "use workers",
        "n_steps": "use rollout, or n_step for DQN's returns",
        "batch_size": "use minibatch for PPO, or replay_ratio for DQN",
        "n_epochs": "use epochs",
        "ent_coef": "use entropy_weight",
        "vf_coef": "use value_weight",
        "buffer_size": "use replay_size",
        "learning_starts": "use replay_start",
        "eval_freq": "use eval_every",
        "eval_env": "use eval_env_kwargs",
        "n_eval_episodes": "use eval_episodes",
        "policy policy_kwargs net_arch model": "use hidden, or network for a module of your own",
        "lstm use_lstm recurrent": "use memory, as in --memory gru",
        "info_keywords": "use info_keys",
        "load pretrained restore": "use init_from for a new run, or `rondel resume` to go on",
    }.items()
    for name in names.split()
}


def checked(values: Mapping[Any, Any], owners: Iterable[type], context: str) -> dict[str, Any]:
    """Convert each of `values` to the type of its field in one of the dataclasses `owners`."""
    hints = {
        k: v for owner in owners for k, v in get_type_hints(owner, include_extras=True).items()
    }
    result = {}
    for key, value in values.items():
        name = str(key).replace("-", "_")
        if name not in hints:
            raise RondelError(f"{context} has no setting {key!r}{suggestion(name, hints)}")
        if name in result:
            raise RondelError(f"{name} is given twice")
        result[name] = convert(name, hints[name], value)
    return result


def convert(name: str, hint: Any, value: Any) -> Any:
    adapter: TypeAdapter[Any] = TypeAdapter(hint, config=ConfigDict(allow_inf_nan=False))
    try:
        if isinstance(value, bool) and hint not in (bool, bool | None):
            raise RondelError(f"{name}: {value} is not a valid value")
        if get_origin(hint) is dict and isinstance(value, dict):
            value = _unambiguous(name, value)
        elif name == "wrappers":
            value = _unambiguous(name, value if isinstance(value, list | tuple) else [value])
        elif isinstance(value, os.PathLike):
            value = os.fspath(value)
        return adapter.validate_python(_as_meant(hint, value))
    except ValidationError as error:
        reason = error.errors()[0]["msg"].replace("Input should", "must")
        # Keyword arguments may hold a token, so they are not repeated.
        got = f"a {type(value).__name__}" if get_origin(hint) is dict else reprlib.repr(value)
        raise RondelError(f"{name}: {reason} (got {got})") from None


def suggestion(word: str, known: Iterable[str]) -> str:
    if advice := ELSEWHERE.get(word.removeprefix("--").replace("-", "_")):
        return f"; {advice}"
    close = difflib.get_close_matches(word, list(known), n=1, cutoff=0.7)
    return f"; did you mean {close[0]}?" if close else ""


def _unambiguous(name: str, value: Any) -> Any:
    """Refuses `no`, `None` and the like in keyword arguments, which have no types to go by."""
    if isinstance(value, Ambiguous):
        raise RondelError(
            f"{name}: {value} is ambiguous; write {other_meaning(value)}, "
            f"or '{value}' in quotes for the string"
        )
    if type(value) is dict:
        return {
            str(key) if isinstance(key, Ambiguous) else key: _unambiguous(f"{name}.{key}", item)
            for key, item in value.items()
        }
    if type(value) in (list, tuple):
        return type(value)(_unambiguous(name, item) for item in value)
    return value


def _as_meant(hint: Any, value: Any) -> Any:
    """Accepts 1e6 for an integer, `none` for unset, one item for a list, and null for {} or []."""
    if get_origin(hint) is tuple and isinstance(value, int | str):
        return (value,)
    if get_origin(hint) in (dict, tuple) and value is None:
        return get_origin(hint)()
    if not isinstance(value, str):
        return value
    if value.lower() in ("none", "null") and type(None) in get_args(hint):
        return None
    if "e" in value.lower() and hint is not str and str not in get_args(hint):
        with contextlib.suppress(InvalidOperation):
            return float(Decimal(value))
    return str(value) if isinstance(value, Ambiguous) else value
