"""Envs of the kinds that applied users bring."""

import time
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import TransformObservation

POSITIONS = {"CartPole-v1": [0, 2], "Pendulum-v1": [0, 1]}


class Waiting(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Waits at each step, as for an outside simulator."""

    def __init__(self, name: str, milliseconds: float) -> None:
        super().__init__(gymnasium.make(name, disable_env_checker=True))
        self._seconds = milliseconds / 1000

    def step(self, action: Any) -> Any:
        time.sleep(self._seconds)
        return self.env.step(action)


def without_velocities(name: str) -> gymnasium.Env[Any, Any]:
    env, shown = gymnasium.make(name, disable_env_checker=True), POSITIONS[name]
    space: Any = env.observation_space
    return TransformObservation(
        env, lambda seen: seen[shown], Box(space.low[shown], space.high[shown])
    )


class Packing(gymnasium.Env[Any, Any]):
    """Items arrive one by one, and each must go into a bin that has room for it.

    A bin that is exactly full is replaced by an empty one. Each item pays 1, until one fits
    nowhere or 100 are packed.
    """

    def __init__(self, bins: int = 6, capacity: int = 10, largest: int = 6) -> None:
        self.observation_space = Box(0, capacity, (bins + 1,))
        self.action_space = Discrete(bins)
        self._bins, self._capacity, self._largest = bins, capacity, largest

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._room, self._packed = np.full(self._bins, self._capacity), 0
        return self._next_item(), {}

    def step(self, action: Any) -> Any:
        if self._room[action] < self._item:
            raise ValueError(f"an item of {self._item} does not fit into bin {action}")
        self._room[action] = (self._room[action] - self._item) or self._capacity
        self._packed += 1
        observation, stuck = self._next_item(), not self.action_masks().any()
        return observation, 1.0, stuck, self._packed == 100, {}

    def action_masks(self) -> np.ndarray:
        return self._room >= self._item

    def _next_item(self) -> np.ndarray:
        self._item = int(self.np_random.integers(2, self._largest + 1))
        return np.array([*self._room, self._item], np.float32)
