"""Stable-Baselines3 in a benchmark, its JAX form SBX, or sb3-contrib."""

import importlib
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, create_mlp
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from rondel.algos.env_io.make import Environment

from .peer_evaluation import PeerEvaluation


class BatchedEnv(VecEnv):
    """A native Gymnasium vector env that resets in the same step, as Stable-Baselines3 wants it."""

    def __init__(self, env: str, count: int, seed: int, reward_scale: float) -> None:
        self._env = gymnasium.make_vec(env, count, autoreset_mode="SameStep")
        self._seed, self._scale = seed, reward_scale
        self._blank: list[dict[str, Any]] = [{} for _ in range(count)]
        super().__init__(count, self._env.single_observation_space, self._env.single_action_space)

    def reset(self) -> np.ndarray:
        return self._env.reset(seed=self._seed)[0]

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        observations, rewards, terminated, truncated, info = self._env.step(self._actions)
        ended, infos = terminated | truncated, self._blank.copy()
        for i in np.flatnonzero(ended):
            final = info["final_obs"][i]
            infos[i] = {"terminal_observation": final, "TimeLimit.truncated": not terminated[i]}
        return observations, rewards * self._scale, ended, infos

    def close(self) -> None:
        self._env.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self._env, attr_name)] * self.num_envs

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self._env, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        return [getattr(self._env, method_name)(*args, **kwargs)]

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs


class Trunk(BaseFeaturesExtractor):
    """ReLU layers that all heads share, as Rondel's are. `net_arch` would give A2C two sets."""

    def __init__(self, space: Any, hidden: list[int]) -> None:
        super().__init__(space, hidden[-1])
        self.layers = torch.nn.Sequential(*create_mlp(space.shape[0], -1, hidden))

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.layers(observations)


def play(
    folder: Path,
    launched: float,
    *,
    algorithm: str,
    env: str,
    envs: int,
    seed: int,
    seconds: float,
    stop_return: float,
    settings: dict[str, Any],
    hidden: list[int] | None = None,
    reward_scale: float | None = None,
    exploration_steps: int = 0,
    replay_ratio: int = 0,
    normalize: bool = False,
    zoo_network: bool = False,
    jax: bool = False,
    env_kwargs: dict[str, Any] | None = None,
    curve_games: int | None = None,
) -> dict[str, Any]:
    """With `reward_scale`, it gets the batched env. With `hidden`, ReLU layers of those widths."""
    torch.set_num_threads(2 if zoo_network else 1)  # one is faster on smaller networks
    masked, recurrent = algorithm == "MaskablePPO", algorithm == "RecurrentPPO"
    environment, spaces = Environment(env, env_kwargs or {}, masks=masked).settled()
    batch: VecEnv = (
        BatchedEnv(env, envs, seed, reward_scale)
        if reward_scale
        else make_vec_env(environment.make, envs)
    )
    endless = 10**10
    settings = dict(settings)
    if hidden:
        settings["policy_kwargs"] = {
            "net_arch": [],
            "features_extractor_class": Trunk,
            "features_extractor_kwargs": {"hidden": hidden},
        }
    if zoo_network:
        relu = importlib.import_module("jax.nn").relu if jax else torch.nn.ReLU
        settings["policy_kwargs"] = {
            "net_arch": {"pi": [256, 256], "vf": [256, 256]},
            "activation_fn": relu,
            "log_std_init": -2,
            "ortho_init": False,
        }
    if normalize:
        batch = VecNormalize(batch, gamma=settings.get("gamma", 0.99))
    if replay_ratio:
        settings["batch_size"] = replay_ratio * envs * settings["train_freq"]
    if exploration_steps:
        settings["exploration_fraction"] = exploration_steps / endless
    name = "sbx" if jax else "sb3_contrib" if masked or recurrent else "stable_baselines3"
    policy = "MlpLstmPolicy" if recurrent else "MlpPolicy"
    model = getattr(importlib.import_module(name), algorithm)(policy, batch, seed=seed, **settings)
    evaluation = PeerEvaluation(
        folder, launched, environment, seed, seconds, stop_return, curve_games
    )
    state = None

    def greedy(rows: np.ndarray, first: bool) -> np.ndarray:
        nonlocal state
        masks = {"action_masks": spaces.observations.masks(rows)} if masked else {}
        rows = rows[:, : spaces.observations.measured]
        seen = batch.normalize_obs(rows) if isinstance(batch, VecNormalize) else rows
        actions, state = model.policy.predict(
            seen, None if first else state, deterministic=True, **masks
        )
        return actions

    def goes_on(*_: Any) -> bool:
        return evaluation.goes_on(model.num_timesteps, model._n_updates, greedy)

    model.learn(endless, ConvertCallback(goes_on), log_interval=endless)
    return evaluation.result
