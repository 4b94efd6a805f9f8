"""Tiny envs whose right answers are known, and envs that misbehave on purpose."""

import os
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from gymnasium.vector import SyncVectorEnv

# For each kind of observation: its space, and how it shows a side, 0 or 1.
VIEWS = {
    "box": (Box(-1, 1, (1,)), lambda side: np.array([side], np.float32)),
    "scalar": (Box(-1, 1, (), np.float64), lambda side: np.array(side, np.float64)),
    "grid": (Box(0, 9, (2, 3), np.int32), lambda side: np.full((2, 3), 9 * side, np.int32)),
    "huge": (Box(0, 1e7, (2,)), lambda side: np.array([5e6 + 1e3 * side, 7], np.float32)),
    "discrete": (Discrete(2, start=-1), lambda side: side - 1),
    "multi": (MultiDiscrete([3, 2], start=[1, 5]), lambda side: np.array([2, 5 + side])),
    "image": (Box(0, 255, (12, 10, 3), np.uint8), lambda side: picture(side)),
    "nested": (
        Dict(z=Tuple([Discrete(2), Box(-1, 1, (2,))]), a=Box(0, 255, (12, 10, 3), np.uint8)),
        lambda side: {"a": picture(0), "z": (side, np.zeros(2, np.float32))},
    ),
}
# For each kind of action: its space, and the best action for each side.
MOVES = {
    "discrete": (Discrete(3, start=4), [4, 6]),
    "multi": (MultiDiscrete([[2, 3]], start=[[1, 0]]), [[[1, 2]], [[2, 0]]]),
    "box": (Box(10, 20, (1, 2)), [[[12, 18]], [[18, 12]]]),
}


def picture(side):
    image = np.zeros((12, 10, 3), np.uint8)
    image[6 * side : 6 * side + 6] = 255
    return image


class Bandit(gymnasium.Env):
    """One step: the reward is 1 for the action that suits the side shown, and less otherwise."""

    def __init__(self, view="box", move="discrete", note=None):
        self.observation_space, self._show = VIEWS[view]
        self.action_space, self._best = MOVES[move]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._side = int(self.np_random.integers(2))
        return self._show(self._side), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = 1 - np.abs(action - np.array(self._best[self._side])).mean() / 2
        return self._show(self._side), reward, True, False, {}


class Counter(gymnasium.Env):
    """Shows its step count in an array that it reuses, pays 1 a step, and ends after three."""

    observation_space = Box(0, 3, (1,))
    action_space = Discrete(2)

    def __init__(self, ending="terminated"):
        self._ending, self._count = ending, np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._count[0] = 0
        return self._count, {}

    def step(self, action):
        self._count += 1
        over = bool(self._count[0] == 3)
        ends = over and self._ending != "truncated", over and self._ending != "terminated"
        return self._count, 1.0, *ends, {}


class Treadmill(Counter):
    """Like `Counter`, but always shows 0. If only truncated, its value is 1 / (1 - gamma)."""

    def reset(self, *, seed=None, options=None):
        return 0 * super().reset(seed=seed)[0], {}

    def step(self, action):
        count, *rest = super().step(action)
        return 0 * count, *rest


class Delay(gymnasium.Env):
    """The first action decides the reward of the fourth step, against a small bribe at once."""

    observation_space = Discrete(8)
    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        self._time = self._choice = 0
        return 0, {}

    def step(self, action):
        self._time += 1
        if self._time == 1:
            self._choice = int(action)
        reward = {1: 0.1 * (1 - self._choice), 4: self._choice}.get(self._time, 0)
        return min(self._time, 3) + 4 * self._choice, reward, self._time == 4, False, {}


class Noise(gymnasium.Env):
    """Shows random numbers, and never ends."""

    observation_space = Box(0, 1, (1,))
    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        return self.np_random.random(1, np.float32), 0.0, False, False, {}


class Faulty(Noise):
    """At its 50th step it has a fault: in each process, or given `once`, in the first worker."""

    def __init__(self, fault, once=None):
        self._fault, self._once, self._steps, self._slow = fault, once, 0, False

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self._steps += 1
        if self._steps == 50 and self._chosen():
            observation = observation * (np.nan if self._fault == "observation" else 1)
            reward = np.nan if self._fault == "reward" else reward
            self._slow = self._fault == "slow"
            if self._fault == "exit":
                os._exit(1)
            time.sleep(10**6 if self._fault == "hang" else 0)
        time.sleep(1 if self._slow else 0)  # so a rollout of eight outlasts a timeout of 6 s
        return observation, reward, *rest

    def _chosen(self):
        if not self._once:
            return True
        try:
            if in_a_worker():
                os.mkdir(self._once)
                return True
        except FileExistsError:
            pass
        return False


class Stuck(Noise):
    """A worker waits for ever to make it."""

    def __init__(self):
        time.sleep(10**6 if in_a_worker() else 0)


class Witness(Noise):
    """Writes down the HOME of each process that makes it, and says so."""

    def __init__(self, folder):
        Path(folder, f"home-{os.getpid()}").write_text(os.environ["HOME"])
        print("the witness is here")


def in_a_worker():
    return Path("/proc/self/cmdline").read_text().startswith("ray::Worker")


def tiny_network(space):
    """A user's own trunk for the nested view."""
    import torch

    class Tiny(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mix", torch.randn(2, 8))
            self.layer = torch.nn.Linear(8, 8)
            self.unused = torch.nn.Parameter(torch.ones(1))

        def forward(self, observation):
            assert observation["a"].shape[1:] == (3, 12, 10)
            return self.layer(observation["z"][0] @ self.mix).tanh()

    return Tiny()


for kind in (Bandit, Counter, Treadmill, Delay, Noise, Faulty, Stuck, Witness):
    gymnasium.register(f"{kind.__name__}-v0", kind)


class Copying(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return observation.copy()


def vector_counter(num_envs, mode, ending="terminated"):
    return SyncVectorEnv([lambda: Copying(Counter(ending))] * num_envs, autoreset_mode=mode)


gymnasium.register("VectorCounter-v0", vector_entry_point=vector_counter)


class Recall(gymnasium.Env):
    """Shows a side, then two blanks. Only then does it pay 1, for naming that side."""

    observation_space = Discrete(3)
    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._side, self._time = int(self.np_random.integers(2)), 0
        return self._side, {}

    def step(self, action):
        self._time += 1
        return 2, float(self._time == 3 and action == self._side), self._time == 3, False, {}


class Dials(gymnasium.Env):
    """Ten steps, each with a new cue. The reward is higher the nearer three dials are set to it."""

    observation_space = action_space = Box(-1, 1, (3,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._time = 0
        return self._next_cue(), {}

    def step(self, action):
        self._time += 1
        reward = 1 - float(np.abs(action - self._cue).mean())
        return self._next_cue(), reward, self._time == 10, False, {}

    def _next_cue(self):
        self._cue = self.np_random.uniform(-1, 1, 3).astype(np.float32)
        return self._cue


class Desert(gymnasium.Env):
    """Pays only at 40 paces from the start, either way. A random walk of 60 never gets there."""

    observation_space = Box(-40, 40, (1,))
    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        self._place = self._time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self._place, self._time = self._place + 2 * action - 1, self._time + 1
        there = bool(abs(self._place) == 40)
        return np.float32([self._place]), float(there), there, self._time == 60, {}


class Puddle(gymnasium.Env):
    """A walk on a plane, which pays once for stepping into a puddle. It times out by itself."""

    observation_space = Box(-1, 1, (2,))
    action_space = Discrete(4)

    def reset(self, *, seed=None, options=None):
        self._place, self._time = np.zeros(2, np.float32), 0
        return self._place, {}

    def step(self, action):
        move = np.float32([[1, 0], [-1, 0], [0, 1], [0, -1]])[action]
        self._place, self._time = (self._place + 0.03 * move).clip(-1, 1), self._time + 1
        there = bool(np.linalg.norm(self._place - [0.4, 0.12]) < 0.15)
        return self._place, float(there), there, self._time == 80, {}
