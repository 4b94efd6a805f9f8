"""Stable-Baselines3's speed on an Atari game, with its own wrappers and network."""

import time
from pathlib import Path
from typing import Any

import stable_baselines3
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack


def play(
    folder: Path,
    launched: float,
    *,
    algorithm: str,
    env: str,
    envs: int,
    seed: int,
    seconds: float,
    settings: dict[str, Any],
) -> dict[str, Any]:
    """It is timed from the end of one update to the end of another. Torch has every core."""
    games = make_atari_env(f"ale_py:{env}", envs, seed, env_kwargs={"frameskip": 1})
    model = getattr(stable_baselines3, algorithm)("CnnPolicy", VecFrameStack(games, 4), **settings)
    marks: dict[int, tuple[float, int]] = {}  # by the count of updates: the time, and the steps

    def goes_on(*_: Any) -> bool:
        if model._n_updates:
            marks.setdefault(model._n_updates, (time.monotonic(), model.num_timesteps))
        return len(marks) < 2 or marks[max(marks)][0] - marks[min(marks)][0] < seconds

    model.learn(10**10, ConvertCallback(goes_on), log_interval=10**10)
    (began, before), (ended, after) = marks[min(marks)], marks[max(marks)]
    return {"train_seconds": ended - began, "steps_per_second": (after - before) / (ended - began)}
