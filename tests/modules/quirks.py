"""Envs and networks with habits that users' own have, and that could go wrong in silence."""

import os
import time
from contextlib import suppress
from pathlib import Path

import gymnasium
import numpy as np
import probes
from gymnasium.spaces import Box, Discrete


class Rich(probes.Bandit):
    def __init__(self, factor):
        super().__init__()
        self._factor = factor

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward * self._factor, *rest


class Straggler(probes.Bandit):
    """With a folder, games have a second step. The first ten go badly, and the first never ends."""

    def __init__(self, folder=None):
        super().__init__()
        self._folder = folder

    def reset(self, *, seed=None, options=None):
        self._steps, self._number = 0, None
        return super().reset(seed=seed)

    def step(self, action):
        observation, reward, *_ = super().step(action)
        self._steps += 1
        if self._steps == 1:
            return observation, reward, not self._folder, False, {}
        for number in range(10):
            with suppress(FileExistsError):
                if self._number is None:
                    Path(self._folder, str(number)).touch(exist_ok=False)
                    self._number = number
        time.sleep(0.1 * (self._number == 0))
        return observation, -1.0 * (self._number is not None), self._number != 0, False, {}


class Year(probes.Noise):
    """Pays 1 a step, and ends by itself with no TimeLimit wrapper."""

    def __init__(self, length=35_040):
        self._length = length

    def reset(self, *, seed=None, options=None):
        self._time = 0
        return super().reset(seed=seed)

    def step(self, action):
        self._time += 1
        return super().step(action)[0], 1.0, self._time == self._length, False, {}


class Lottery(probes.Noise):
    """Whatever the action, the one reward is a standard normal number."""

    def step(self, action):
        return super().step(action)[0], self.np_random.normal(), True, False, {}


class Map(probes.Bandit):
    """Shows the side as one code in a 10 × 10 map of codes from 0 to 2."""

    def __init__(self, high):
        super().__init__()
        self.observation_space, self._show = Box(0, high, (10, 10), np.uint8), self.show

    @staticmethod
    def show(side):
        cells = np.eye(10, dtype=np.uint8)
        cells[2 + 5 * side, 4] = 2
        return cells


class Misdeclared(probes.Noise):
    def __init__(self, kind):
        self.observation_space, self._seen = {
            "fractions": (Box(0, 255, (8, 8), np.uint8), np.full((8, 8), 0.5)),
            "large": (Box(0, 255, (8, 8), np.uint8), np.full((8, 8), 256)),
            "code": (Discrete(2), 0.5),
        }[kind]

    def reset(self, *, seed=None, options=None):
        return self._seen, {}


class Shy(probes.Counter):
    """Like highway-env, it draws only if SDL's driver is not the dummy one."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, render_mode=None):
        super().__init__()

    def render(self):
        shade = 0 if os.environ.get("SDL_VIDEODRIVER") == "dummy" else 200
        return np.full((8, 8, 3), shade, np.uint8)


def with_extras(constant=5.0, offset=0.0):
    """CartPole, with a constant input and a copy of another input."""
    return gymnasium.wrappers.TransformObservation(
        gymnasium.make("CartPole-v1"),
        lambda seen: np.float32([*seen, constant, seen[2] + offset]),
        Box(-np.inf, np.inf, (6,)),
    )


def normalised(wrapper):
    env = getattr(gymnasium.wrappers, wrapper)(gymnasium.make("CartPole-v1"))
    return gymnasium.wrappers.RecordEpisodeStatistics(env)


def batch_norm(space, mean=0.0):
    from torch import nn

    network = nn.Sequential(nn.Linear(space.shape[0], 8), nn.BatchNorm1d(8))
    network[1].running_mean.fill_(mean)
    return network


def pretrained_batch_norm(space):
    return batch_norm(space, mean=0.1)
