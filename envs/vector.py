"""Circular pong as a native Gymnasium vector env."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from .drawing import Painter
from .games import Games, observation_space
from .single import CircularPong

NO_LIMIT = 2**62


class CircularPongVector(VectorEnv[np.ndarray, np.ndarray, np.ndarray]):
    """`num_envs` games of `CircularPong` in one kernel call, in any of the autoreset modes."""

    def __init__(
        self,
        num_envs: int = 1,
        classic: bool = False,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
    ) -> None:
        self.num_envs = num_envs
        self.render_mode = render_mode
        self.single_observation_space = observation_space(classic)
        self.single_action_space = Discrete(3)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._mode = AutoresetMode(autoreset_mode)
        self.metadata = {**CircularPong.metadata, "autoreset_mode": self._mode}
        self._limit = min(max(max_episode_steps or 0, 0) or NO_LIMIT, NO_LIMIT)
        self._games = Games(num_envs, classic)
        self._clock, self._deadlines = 0, np.full(num_envs, self._limit)
        self._all = np.ones(num_envs, bool)
        self._ended = np.empty(0, np.intp)
        self._painters = [Painter() for _ in range(num_envs if render_mode else 0)]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        mask = (options or {}).get("reset_mask", self._all)
        if np.shape(mask) != (self.num_envs,):
            raise ValueError(f"reset_mask must have the shape {(self.num_envs,)}")
        self._start(np.flatnonzero(mask), options)
        self._ended = self._ended[np.logical_not(mask)[self._ended]]
        return self._games.observations, self._info()

    def step(
        self, actions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        rewards, lost = self._games.step(actions)
        self._clock += 1
        if self._mode is AutoresetMode.NEXT_STEP and len(self._ended):
            self._start(self._ended)
            rewards[self._ended], lost[self._ended] = 0, False
        truncated = self._deadlines <= self._clock
        ended = lost | truncated
        self._ended = ended.nonzero()[0]
        final = {}
        if self._mode is AutoresetMode.SAME_STEP and len(self._ended):
            final = self._final_info(ended)
            self._start(self._ended)
        return self._games.observations, rewards, lost, truncated, self._info() | final

    def render(self) -> tuple[Any, ...] | None:
        pairs = zip(self._painters, self._games.state, strict=False)
        return tuple(painter.draw(game) for painter, game in pairs) or None

    def _start(self, which: np.ndarray, options: dict[str, Any] | None = None) -> None:
        self._games.start(which, self.np_random, options)
        self._deadlines[which] = self._clock + self._limit

    def _info(self, present: np.ndarray | None = None) -> dict[str, Any]:
        present = self._all.copy() if present is None else present
        return {**self._games.info(), "_score": present, "_hits": present}

    def _final_info(self, ended: np.ndarray) -> dict[str, Any]:
        observations = np.full(self.num_envs, None, object)
        for index in self._ended:
            observations[index] = self._games.observations[index]
        return {
            "final_obs": observations,
            "_final_obs": ended,
            "final_info": self._info(ended),
            "_final_info": ended,
        }
