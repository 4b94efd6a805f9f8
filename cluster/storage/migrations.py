"""Brings stored runs of every released format up to the current one.

A run must resume with the behaviour that it had. So whoever adds, renames or reinterprets a
setting, a counter or a field of the history adds a line to the newest step here. Once a format
is released its step is frozen, and the next change raises FORMAT and starts a new step.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rondel.algos.env_io.spaces import Spaces
from rondel.algos.networks.normalizer import Moments, has_varied

FORMAT = 3

Values = dict[str, Any]


class Stored(NamedTuple):
    """The parts of a checkpoint. Migrations change them in place."""

    config: Values
    state: Values
    best: Values
    history: Values
    spaces: list[Any]


def migrate(stored: Stored, format_: int) -> None:
    for number in range(format_, FORMAT):
        _STEPS[number].settings(stored.config)
        _STEPS[number].data(stored)


def migrated_settings(settings: Values, format_: int) -> Values:
    """For a checkpoint's settings, and for the config.yaml that lies beside it."""
    settings = dict(settings)
    for number in range(format_, FORMAT):
        _STEPS[number].settings(settings)
    return settings


def _settings_from_1(settings: Values) -> None:
    settings.setdefault("average_share", 0.0)
    if settings.get("algorithm") == "a3c":
        settings.setdefault("gae_lambda_start", 1.0)
    if (settings.get("workers") or 0) > 2 and not settings.get("sync"):
        settings["aggregate"] = settings.get("aggregate") or math.ceil(settings["workers"] / 4)


def _data_from_1(stored: Stored) -> None:
    stored.state["average"] = stored.state["weights"]


def _settings_from_2(settings: Values) -> None:
    if settings.get("sync"):  # lock step never used it, but could store it
        settings["aggregate"] = None
    settings.setdefault("activation", "relu")
    native = settings.get("native", True) and not settings.get("atari")
    singly = {"obs_type", "mode", "difficulty"} & {*(settings.get("env_kwargs") or ())}
    by_ales_vector_env = native and not singly and "ALE/" in str(settings.get("env"))
    as_it_was: Values = {
        "wrappers": [],
        "index_kwarg": None,
        "masks": False,
        "info_keys": [],
        "init_from": None,
        "eval_env_kwargs": {},
        "eval_every": None,
        "stretch_rollout": False,
        "atari_side": 84,
        "atari_last_action": False,
        "atari_lives": False,
        "clip_rewards": by_ales_vector_env,
        "convolutions": "large",
        "center_images": False,
        "bfloat16": False,
    }
    settings.update(as_it_was | settings)
    settings.setdefault("total_envs", 32)  # unused, as such a run has `envs`
    if settings.get("algorithm") == "a3c":
        added = {
            "value_hidden": [],
            "state_dependent_std": True,
            "initial_std": 1,
            "bound_weight": 0,
            "noise_hold": 1,
            "novelty_weight": 0,
            "damp_time_limits": False,
            "advantage_envs": 1,
            "memory": "none",
            "memory_size": 64,
        }
        settings.update(added | settings)
    if settings.get("atari"):  # it always meant Gymnasium's wrappers
        settings["native"] = False
    else:  # `_data_from_2` infers it from the observations' shape
        settings.pop("atari", None)


def _data_from_2(stored: Stored) -> None:
    stored.state["batches"] = stored.state["signals"] = stored.state["updates"]
    stored.history["instances"] = stored.history.pop("lives")
    stored.history["warmup_seconds"] = stored.history.pop("lead_seconds", 0.0)
    if stored.config["algorithm"] == "a3c":  # it never used its target network
        del stored.state["target"]
    stored.history["best_selection_return"] = stored.history["best_eval_return"]

    # Without `atari`, an id under ALE/ was preprocessed all the same, by ALE's own vector env.
    stacked = stored.spaces[0].get("shape") == [4, 84, 84]
    stored.config.setdefault("atari", stacked and "ALE/" in stored.config["env"])

    # Images were scaled by their declared bound, and inputs that never varied by about 1e8.
    peaks = stored.state["peaks"] = Spaces.described(stored.spaces).observations.declared_peaks()
    stored.state.update(pixels_size=0, pixels_mean=np.empty(0), pixels_scatter=np.empty(0))
    varied = has_varied(Moments(*(stored.state[f"observations_{key}"] for key in Moments._fields)))
    for policy in filter(None, (stored.state, stored.best)):
        policy["scaling_peaks"], policy["scaling_pixel_center"] = peaks, np.empty(0, np.float32)
        policy["scaling_matrix"][np.flatnonzero(~varied)] = 0


class _Step(NamedTuple):
    settings: Callable[[Values], None]
    data: Callable[[Stored], None]


# By the format that each step starts from.
_STEPS = {1: _Step(_settings_from_1, _data_from_1), 2: _Step(_settings_from_2, _data_from_2)}
