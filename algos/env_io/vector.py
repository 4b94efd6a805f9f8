"""Batches of envs behind one interface, whichever way they reset themselves."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from rondel.algos.core.errors import RondelError

from .info import SUCCESS, MaskSource, info_of, mask_method, metrics_in, read_masks
from .observations import MASK
from .spaces import Spaces

log = logging.getLogger("rondel")

NO_TIME_LIMIT = 2**31 - 1


class Step(NamedTuple):
    """What each of N envs did."""

    successors: np.ndarray  # where the actions led: the final observation if an episode ended
    rewards: np.ndarray
    terminated: np.ndarray  # nothing after it counts toward the return that is learned
    ended: np.ndarray  # the episode was terminated or truncated
    real: np.ndarray  # False where the env only reset itself, which is no transition


class Reading(NamedTuple):
    """How a batch reads its env."""

    mask: MaskSource | None = None
    joint: bool = False  # as for `Spaces`
    info_keys: tuple[str, ...] = ()
    lives: bool = False  # whether a fall in info["lives"] counts as a termination

    def spaces(self, observation_space: Any, action_space: Any) -> Spaces:
        place = self.mask and ("entry" if self.mask == "entry" else "separate")
        return Spaces(observation_space, action_space, place, self.joint)


PLAIN = Reading()


class Batch(ABC):
    """N envs that reset themselves. `rows` holds the observations to act on next."""

    rows: np.ndarray
    first_env: Any

    def __init__(self, size: int, spaces: Spaces, time_limit: int | None, reading: Reading) -> None:
        self.time_limit = time_limit if time_limit and 0 < time_limit < NO_TIME_LIMIT else None
        self.size = size
        self.spaces = spaces
        self.calls = 0  # into the user's code: a worker is hung when this stands still
        # The user's metrics for the episodes that the latest step ended, by each env's index.
        self.final_infos: dict[int, dict[str, float]] = {}
        self._reading, self._steps, self._lives = reading, 0, np.zeros(size, int)

    def find_mask(self) -> MaskSource | None:
        """Where the env gives an action mask, if it does. This may reset it."""
        if not self.spaces.actions.choices:
            return None
        if any(leaf.path[:1] == (MASK,) for leaf in self.spaces.observations.leaves):
            return "entry"
        if mask_method(self.first_env):
            return "method"
        if MASK in _reset_answer(self.first_env.reset(seed=0))[1]:
            return "info"
        with suppress(Exception):  # a worker will meet the same error, and report it
            if MASK in self.first_env.step(self.first_env.action_space.sample())[4]:
                log.warning(f"the env's {MASK} is ignored, because its reset's info lacks it")
        return None

    def reset(self, seeds: np.random.SeedSequence) -> None:
        self._steps = 0
        self._reset((seeds.generate_state(self.size) >> 2).tolist())
        self._check("observation", self.spaces.observations.vectors(self.rows))
        self._check_moves()

    def step(self, actions: np.ndarray, wanted: np.ndarray | None = None) -> Step:
        """Play rows of actions. Results are undefined for envs outside the mask `wanted`."""
        self.final_infos = {}
        step = self._step(self.spaces.for_env(actions), wanted)
        self._steps += 1
        self._check("reward", step.rewards)
        self._check("observation", self.spaces.observations.vectors(step.successors))
        if self.rows is not step.successors:
            self._check("observation", self.spaces.observations.vectors(self.rows))
        self._check_moves(step.ended if self.rows is step.successors else None)
        return step

    def _check_moves(self, final: np.ndarray | None = None) -> None:
        if not self.spaces.mask:
            return
        stuck = self.spaces.stuck(self.rows)
        if (stuck if final is None else stuck & ~final).any():
            raise RondelError(
                f"the action mask allows no action at the env's step {self._steps}, though the "
                "episode has not ended"
            )

    def _note_final(self, index: int, info: Any) -> None:
        if metrics := metrics_in(info, self._reading.info_keys):
            self.final_infos[index] = metrics

    def _check(self, what: str, values: np.ndarray) -> None:
        if not (math.isfinite(np.vdot(values, values)) or np.isfinite(values).all()):  # quick first
            bad = values[~np.isfinite(values)][0]
            raise RondelError(
                f"the env gave a non-finite {what} ({'NaN' if np.isnan(bad) else bad}) "
                f"at its step {self._steps}"
            )

    @abstractmethod
    def restart(self, mask: np.ndarray) -> None:
        """Begin new episodes in these envs."""

    @abstractmethod
    def _reset(self, seeds: list[int]) -> None: ...

    @abstractmethod
    def _step(self, actions: Any, wanted: np.ndarray | None) -> Step: ...

    @abstractmethod
    def close(self) -> None: ...


class LoopBatch(Batch):
    """Single envs, stepped in turn.

    Gymnasium's SyncVectorEnv would merge their `info`s, which is slow and fails on some, and
    would lose the final observation of an env that reuses its array.
    """

    def __init__(
        self, make: Callable[[], gymnasium.Env[Any, Any]], size: int, reading: Reading = PLAIN
    ) -> None:
        self._make = make
        self._envs = [make()]  # the others come with the first reset, where they count as calls
        self.first_env = env = self._envs[0]
        name = "_max_episode_steps"  # a TimeLimit wrapper's
        limit = env.get_wrapper_attr(name) if env.has_wrapper_attr(name) else None
        super().__init__(
            size, reading.spaces(env.observation_space, env.action_space), limit, reading
        )
        self._latest: list[Any] = [None] * size
        self._real = np.ones(size, bool)
        self._has_masks = self.spaces.observations.separate_mask
        self._masks = np.ones((size, self.spaces.observations.mask_width), np.float32)

    def _reset(self, seeds: list[int]) -> None:
        for index, seed in enumerate(seeds):
            if index == len(self._envs):
                self._envs.append(self._make())
            self._begin(index, seed=seed)
            self.calls += 1
        self.rows = self.spaces.observations.pack_each(self._latest, self._masks)

    def restart(self, mask: np.ndarray) -> None:
        for index in np.flatnonzero(mask).tolist():
            self._begin(index)
        self.rows = self.spaces.observations.pack_each(self._latest, self._masks)
        self._check_moves()

    def _step(self, actions: Any, wanted: np.ndarray | None) -> Step:
        rewards = np.zeros(self.size)
        terminated, ended = np.zeros(self.size, bool), np.zeros(self.size, bool)
        actions, successors = self.spaces.each_action(actions), self._latest.copy()
        final_masks = {}
        for i in range(self.size) if wanted is None else np.flatnonzero(wanted).tolist():
            answer = self._envs[i].step(actions[i])
            if len(answer) != 5:
                raise RondelError(
                    "the env's step must return (observation, reward, terminated, truncated, info)"
                )
            observation, reward, stopped, truncated, info = answer
            successors[i] = self._latest[i] = _copy(observation)
            rewards[i] = reward.item() if isinstance(reward, np.ndarray) else reward
            if self._reading.lives:
                lives = info.get("lives", 0)
                terminated[i], self._lives[i] = lives < self._lives[i], lives
            # Nothing follows a termination, and a final `info` may leave the mask out.
            if self._has_masks and not stopped:
                missing = truncated and self._reading.mask == "info" and MASK not in info
                self._masks[i] = 1 if missing else self._read_mask(i, info)
            if stopped or truncated:
                terminated[i], ended[i], final_masks[i] = bool(stopped), True, self._masks[i].copy()
                self._note_final(i, info or {})
                self._begin(i)
            self.calls += 1
        pack = self.spaces.observations.pack_each
        self.rows = rows = pack(self._latest, self._masks)
        if final_masks:
            masks = self._masks.copy()
            masks[ended] = list(final_masks.values())
            rows = pack(successors, masks)
        return Step(rows, rewards, terminated, ended, self._real)

    def _begin(self, index: int, **options: Any) -> None:
        observation, info = _reset_answer(self._envs[index].reset(**options))
        self._latest[index], self._lives[index] = _copy(observation), 0
        if self._has_masks:
            self._masks[index] = self._read_mask(index, info)

    def _read_mask(self, index: int, info: Any) -> np.ndarray:
        return read_masks(self._envs[index], info, self._reading.mask, self.spaces)[0]

    def close(self) -> None:
        for env in self._envs:
            env.close()


class NativeBatch(Batch):
    """An env's own vector form, in any autoreset mode."""

    def __init__(self, env: VectorEnv[Any, Any, Any], reading: Reading = PLAIN) -> None:
        spaces = reading.spaces(env.single_observation_space, env.single_action_space)
        limit = env.spec.kwargs.get("max_episode_steps") if env.spec else None
        super().__init__(env.num_envs, spaces, limit, reading)
        self._env = self.first_env = env
        self._mode = AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP))
        self._masks = np.ones((self.size, spaces.observations.mask_width), np.float32)

    def _reset(self, seeds: list[int]) -> None:
        self.rows = self._pack(*self._env.reset(seed=seeds[0]))
        self._real = np.ones(self.size, bool)
        self._lives[:] = 0
        self.calls += 1

    def _step(self, actions: Any, wanted: np.ndarray | None) -> Step:
        observations, rewards, terminated, truncated, info = self._env.step(actions)
        self.calls += 1
        terminated = np.array(terminated, bool)
        ended = np.logical_or(terminated, truncated)
        if self._reading.lives and "lives" in info:
            terminated |= self._real & (info["lives"] < self._lives)
            self._lives = np.array(info["lives"])
        all_final = self._mode is not AutoresetMode.SAME_STEP and self.spaces.mask and ended.all()
        self.rows = self._pack(observations, {MASK: self._masks} | info if all_final else info)
        step = Step(self.rows, np.array(rewards, np.float64), terminated, ended, self._real)
        if not step.rewards.shape == terminated.shape == ended.shape == (self.size,):
            raise RondelError(f"a vector env's rewards and flags need the shape ({self.size},)")
        final_info = info.get("final_info", info)
        keys = (*self._reading.info_keys, SUCCESS)
        if any(key in final_info for key in keys):
            for index in np.flatnonzero(ended).tolist():
                self._note_final(index, info_of(final_info, index, keys))
        if self._mode is AutoresetMode.NEXT_STEP:
            self._real = ~ended
        elif self._mode is AutoresetMode.SAME_STEP and ended.any():
            self.rows = self.rows.copy()
            step.successors[ended] = self._final_rows(info, ended)
        elif self._mode is AutoresetMode.DISABLED:
            self.restart(ended)
        return step

    def restart(self, mask: np.ndarray) -> None:
        if mask.any():
            self.rows = self._pack(*self._env.reset(options={"reset_mask": mask.copy()}), mask)
            self._real = self._real | mask

    def _pack(self, observations: Any, info: Any, fresh: Any = slice(None)) -> np.ndarray:
        """After a restart, `info` is only about the envs in `fresh`."""
        if self.spaces.observations.separate_mask:
            masks = read_masks(self._env, info, self._reading.mask, self.spaces)
            self._masks[fresh] = masks[fresh]
        rows = self.spaces.observations.pack(observations, self._masks)
        if len(rows) != self.size:
            raise RondelError(f"a vector env of {self.size} envs gave {len(rows)} observations")
        return rows

    def _final_rows(self, info: dict[str, Any], ended: np.ndarray) -> np.ndarray:
        """Where the env has reset itself and kept no final mask, all actions count as legal."""
        final, layout, masks = (
            info["final_obs"],
            self.spaces.observations,
            np.ones_like(self._masks),
        )
        if self._reading.mask == "info" and MASK in info.get("final_info", ()):
            masks = read_masks(self._env, info["final_info"], "info", self.spaces)
        if isinstance(final, dict | tuple):
            return layout.pack(final, masks)[ended]
        return layout.pack_each([final[i] for i in np.flatnonzero(ended)], masks[ended])

    def close(self) -> None:
        self._env.close()


def _reset_answer(answer: Any) -> tuple[Any, Any]:
    if not (isinstance(answer, tuple | list) and len(answer) == 2):
        raise RondelError("the env's reset must return (observation, info)")
    return answer[0], answer[1] or {}


def _copy(observation: Any) -> Any:
    return observation.copy() if isinstance(observation, np.ndarray) else deepcopy(observation)
