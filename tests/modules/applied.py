"""Envs with masks, mixed spaces, metrics of their own, and limits on their copies."""

import os
import socket
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from gymnasium.vector import SyncVectorEnv
from probes import Bandit, Noise, Recall


class Menu(gymnasium.Env):
    """Three steps. A dish pays its number, but only some are on offer, and others raise."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    action_space = Discrete(4, start=1)

    def __init__(self, place="info", runs_out=False, render_mode=None):
        self._place, self._runs_out = place, runs_out
        self.observation_space = Box(0, 3, (1,))
        if place == "entry":
            self.observation_space = Dict(action_mask=Box(0, 1, (4,)), time=Box(0, 3, (1,)))
        if place == "method":
            self.action_masks = lambda: self.offer.tolist()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._time = 0
        return self._show()

    def step(self, action):
        assert self.offer[action - 1], "an illegal move"
        self._time += 1
        reward = float(action == 1 + np.flatnonzero(self.offer)[-1])
        observation, info = self._show()
        return observation, reward, self._time == 3, False, info

    def render(self):
        return np.full((8, 8, 3), 80 * self._time, np.uint8)

    def _show(self):
        self.offer = self.np_random.permutation([True, True, False, False])
        self.offer &= self._time < (2 if self._runs_out else 3)
        time = np.float32([self._time])
        if self._place == "entry":
            return {"action_mask": np.float32(self.offer), "time": time}, {}
        return time, {"action_mask": np.int8(self.offer)} if self._place == "info" else {}


def vector_menu(num_envs, mode, place):
    return SyncVectorEnv([lambda: Menu(place)] * num_envs, autoreset_mode=mode)


gymnasium.register("VectorMenu-v0", vector_entry_point=vector_menu)


class MaskedRecall(Recall):
    """A third action would pay best, if it were ever legal."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    action_space = Discrete(3)

    def __init__(self, render_mode=None):
        pass

    def action_masks(self):
        return [1, 1, 0]

    def step(self, action):
        assert action != 2, "an illegal move"
        return super().step(action)

    def render(self):
        return np.full((8, 8, 3), 80 * self._time, np.uint8)


SWITCHBOARDS = {
    "bits": (MultiBinary(2), lambda a: a),
    "multi": (MultiDiscrete([3, 2], start=[5, 0]), lambda a: [a[0] - 5, a[1]]),
    "tuple": (Tuple([Discrete(2), MultiBinary(1)]), lambda a: [a[0], a[1][0]]),
    "mixed": (
        Dict(dial=Box(10, 20, ()), more=Tuple([Discrete(2, start=-1)])),
        lambda a: [(a["dial"] - 12) / 6, a["more"][0] + 1],
    ),
}


class Switchboard(gymnasium.Env):
    """One step, which pays 1 for repeating the two bits shown. With a mask, 7 is illegal."""

    observation_space = MultiBinary(2)

    def __init__(self, kind, masked=False):
        self.action_space, self._read = SWITCHBOARDS[kind]
        self._info = {"action_mask": (np.int8([1, 1, 0]), np.int8([1, 1]))} if masked else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._bits = self.np_random.integers(2, size=2, dtype=np.int8)
        return self._bits, self._info

    def step(self, action):
        assert self.action_space.contains(action) and not (self._info and action[0] == 7), action
        return self._bits, 1 - np.abs(self._read(action) - self._bits).mean(), True, False, {}


class Briefed(Bandit):
    """Its observation has a text, as MiniGrid's does."""

    def __init__(self):
        super().__init__()
        show, box = self._show, self.observation_space
        self.observation_space = Dict({"it's": box, "mission": Text(9)})
        self._show = lambda side: {"it's": show(side), "mission": "win"}


class Scored(Bandit):
    """Pays for the other side on the `test` split. Its last info has metrics."""

    def __init__(self, split="train", cost=3, key="cost", high=1):
        super().__init__()
        self._best = self._best[::-1] if split == "test" else self._best
        self._info = {key: cost}
        self.observation_space = Box(-1, high, (1,))

    def step(self, action):
        observation, reward, *flags, _ = super().step(action)
        return observation, reward, *flags, self._info | {"is_success": reward == 1}


def vector_scored(num_envs, mode):
    return SyncVectorEnv([Scored] * num_envs, autoreset_mode=mode)


gymnasium.register("VectorScored-v0", vector_entry_point=vector_scored)


class Solo(Bandit):
    """Allows one open copy in a process. Given a folder, it leaves a file there at a second."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    open = False

    def __init__(self, folder=None, render_mode=None):
        if Solo.open:
            if folder:
                Path(folder, f"second-in-{os.getpid()}").touch()
            raise RuntimeError("the simulator is running already")
        Solo.open = True
        super().__init__()

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)

    def close(self):
        Solo.open = False


WORLD = {}


class SharedWorld(Noise):
    """Its place lives in a global."""

    def reset(self, *, seed=None, options=None):
        WORLD["place"] = 0
        return np.float32([0]), {}

    def step(self, action):
        WORLD["place"] += 1 + int(action)
        return np.float32([WORLD["place"] / 100]), 0.0, WORLD["place"] > 50, False, {}


SHARED_RNG = np.random.default_rng()


class MerelyRandom(Noise):
    """Ignores its seed, and draws from a generator that all copies share."""

    def __init__(self, source):
        self._source = source

    def step(self, action):
        draw = np.random.random() if self._source == "numpy" else SHARED_RNG.random()  # noqa: NPY002
        return (
            np.float32([0]),
            float(draw < 0.07 if self._source == "rare" else draw),
            False,
            False,
            {},
        )


class Seated(Bandit):
    """Holds the seat with its number, as a licence server would."""

    def __init__(self, folder, seat):
        super().__init__()
        self.seat, self._held = seat, socket.socket(socket.AF_UNIX)
        self._held.bind(f"\0{Path(folder).name}-{seat}")
        Path(folder, f"seat-{seat}").touch()

    def close(self):
        self._held.close()
