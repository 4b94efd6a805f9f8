"""How to make a user's env, singly or as a batch."""

import importlib
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce
from importlib.util import find_spec
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, _find_spec
from gymnasium.vector import VectorEnv

from rondel.algos.core.errors import RondelError
from rondel.algos.core.imports import resolve

from . import atari
from .spaces import Spaces
from .vector import NO_TIME_LIMIT, Batch, LoopBatch, NativeBatch, Reading
from .wrappers import Indexed, wrapped


@contextmanager
def explained(env: object) -> Iterator[None]:
    """Turn whatever goes wrong in making `env` into a message."""
    try:
        yield
    except RondelError:
        raise
    except Exception as error:
        raise RondelError(f"cannot make the env {env}: {type(error).__name__}: {error}") from error


@dataclass(frozen=True)
class Environment:
    """`env` is a Gymnasium id, `module:Id`, a factory, or `module:factory()`."""

    env: str | Callable[..., Any]
    kwargs: dict[str, Any] = field(default_factory=dict)
    native: bool = True
    atari_side: int = 0  # of the pictures that Atari's preprocessing makes; 0 for no preprocessing
    wrappers: tuple[Any, ...] = ()
    index_kwarg: str | None = None
    masks: bool = False  # whether `settled` looks for an action mask
    reading: Reading = field(default_factory=Reading)
    atari_last_action: bool = False  # whether that preprocessing adds it to the observation
    threads: int = 1  # with which ALE's vector env may step a batch
    # For other processes, which may not have run the code that registered the id.
    registration: EnvSpec | None = None
    time_limit: int | None = None  # in steps, if `settled` has found that the env declares one

    def __post_init__(self) -> None:
        limit = self.kwargs.get("max_episode_steps")
        if isinstance(limit, int) and limit < 1 and limit != -1 and self.spec():
            raise RondelError(f"max_episode_steps must be positive, or -1 for none (got {limit})")
        if isinstance(self.env, str) and re.fullmatch(r"[\w.]+:[\w.]+\(.+\)", self.env, re.DOTALL):
            raise RondelError(
                f"write the factory as {self.env.partition('(')[0]}(), and give its arguments "
                "with --env-kwargs, as in --env-kwargs '{size: 8}'"
            )
        if self.index_kwarg in self.kwargs:
            raise RondelError(
                f"{self.index_kwarg} is the index_kwarg, so it cannot be in env_kwargs"
            )

    def spec(self) -> EnvSpec | None:
        """The env's registration; None for a factory."""
        if not isinstance(self.env, str) or self.env.endswith("()"):
            return None
        if self.registration:
            if ":" in self.env:
                importlib.import_module(self.env.partition(":")[0])
            return self.registration
        try:
            return _find_spec(self.env)  # unlike gymnasium.spec, this takes all that make() takes
        except gymnasium.error.UnregisteredEnv:
            if not (self.env.startswith("ALE/") or find_spec("ale_py")):
                raise
        importlib.import_module("ale_py")  # which registers the Atari ids
        return _find_spec(self.env)

    def shows_atari_screen(self) -> bool:
        """Whether the id is an Atari game's, however it is spelled, and it is seen as pictures."""
        spec = self.spec()
        return bool(
            spec and _is_atari(spec) and (spec.kwargs | self.kwargs).get("obs_type") != "ram"
        )

    def make(self, **extra: Any) -> gymnasium.Env[Any, Any]:
        if name := self.index_kwarg:
            return Indexed(lambda index: self._make(extra | {name: index}))
        return self._make(extra)

    def _make(self, extra: dict[str, Any]) -> gymnasium.Env[Any, Any]:
        if arguments := self._atari_arguments():
            game = atari.SingleAtari(self.atari_side, **arguments, **extra)
            return self._wrapped(game)
        kwargs: dict[str, Any] = self.kwargs | extra | ({"frameskip": 1} if self.atari_side else {})
        if spec := self.spec():
            kwargs.setdefault("disable_env_checker", True)
            _deduplicate_mujoco_warnings(spec)
            env = gymnasium.make(spec, **kwargs)
        else:
            env = resolve(self.env[:-2] if isinstance(self.env, str) else self.env)(**kwargs)
        if not isinstance(env, gymnasium.Env):
            raise RondelError(f"an env factory must return one gymnasium.Env, not {env!r}")
        if self.atari_side:
            env = atari.preprocessed(env, self.atari_side)
        return self._wrapped(env)

    def _wrapped(self, env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
        if self.atari_last_action:
            env = atari.LastAction(env)
        env = reduce(wrapped, self.wrappers, env)
        _refuse_running_normalisation(env)
        return env

    def batch(self, size: int) -> Batch:
        native = self._make_native(size)
        return (
            NativeBatch(native, self.reading)
            if native
            else LoopBatch(self.make, size, self.reading)
        )

    def inspect(self) -> Spaces:
        """The env's spaces, or an error that says why it cannot be made."""
        return self.settled()[1]

    def settled(self) -> tuple["Environment", Spaces]:
        """The same env, with all that making it once reveals; and its spaces."""
        with explained(self.env):
            with closing(self.batch(1)) as batch:
                native, mask = isinstance(batch, NativeBatch), self.masks and batch.find_mask()
            spec = self.spec()
            if (
                self.masks
                and native
                and not (mask or self.atari_side)
                and spec
                and spec.entry_point
            ):
                with closing(replace(self, native=False).batch(1)) as single:
                    native = not (mask := single.find_mask())  # speed is not worth an illegal move
            native = native or bool(self._atari_arguments())  # also singly, under wrappers
        reading = self.reading._replace(mask=mask or None)
        spaces = reading.spaces(batch.spaces.observations.space, batch.spaces.actions.space)
        found = replace(self, native=native, reading=reading, registration=spec)
        return replace(found, time_limit=batch.time_limit), spaces

    @property
    def batches_are_cheap(self) -> bool:
        """Once settled: whether many games take little longer than a few."""
        return self.native and not self.atari_side

    def _atari_arguments(self) -> dict[str, Any] | None:
        """If ALE's own vector env is to be used."""
        spec = self.spec() if self.atari_side and self.native and not self.index_kwarg else None
        return (
            atari.vector_arguments(spec.kwargs, self.kwargs) if spec and _is_atari(spec) else None
        )

    def _make_native(self, size: int) -> VectorEnv[Any, Any, Any] | None:
        if arguments := self._atari_arguments():
            if self.wrappers:
                return None
            games = atari.vector_atari(size, self.atari_side, self.threads, **arguments)
            return atari.LastActions(games) if self.atari_last_action else games
        spec = self.spec()
        if not (spec and spec.vector_entry_point):
            return None
        if self.wrappers or self.index_kwarg:
            if not spec.entry_point:
                raise RondelError(
                    f"wrappers and index_kwarg need single envs, and {spec.id} has none"
                )
            return None
        # ALE's vector form always preprocesses.
        if spec.entry_point and (
            _is_atari(spec) or self.atari_side or spec.additional_wrappers or not self.native
        ):
            return None
        kwargs = dict(self.kwargs)
        # `make` reads None as the registered limit and -1 as none. `make_vec` would pass both on.
        if (limit := kwargs.pop("max_episode_steps", None)) is not None:
            kwargs["max_episode_steps"] = NO_TIME_LIMIT if limit == -1 else limit
        try:
            env = gymnasium.make_vec(spec, size, "vector_entry_point", **kwargs)
        except TypeError:
            if not (spec.entry_point and self.kwargs):
                raise
            return None  # only the single form takes these keyword arguments
        _refuse_running_normalisation(env)
        return env


def _is_atari(spec: EnvSpec) -> bool:
    return str(spec.entry_point).startswith("ale_py")


def _deduplicate_mujoco_warnings(spec: EnvSpec) -> None:
    """MuJoCo would print a model's warnings for every copy, and log them in the current folder."""
    if str(spec.entry_point).startswith("gymnasium.envs.mujoco") and find_spec("mujoco"):
        mujoco = importlib.import_module("mujoco")
        if mujoco.get_mju_user_warning() is None:
            mujoco.set_mju_user_warning(warnings.warn)


def _refuse_running_normalisation(env: Any) -> None:
    """Each copy of such a wrapper learns statistics of its own, which no checkpoint holds."""
    single, vector = gymnasium.wrappers, gymnasium.wrappers.vector
    kinds = (
        single.NormalizeObservation,
        single.NormalizeReward,
        vector.NormalizeObservation,
        vector.NormalizeReward,
    )
    while isinstance(env, gymnasium.Wrapper | gymnasium.vector.VectorWrapper):
        if isinstance(env, kinds) and env.update_running_mean:
            raise RondelError(
                f"remove the wrapper {type(env).__name__} from the env: Rondel normalises "
                "observations and rewards itself. With it, returns would be reported in the wrong "
                "units, or the saved policy would lack the wrapper's statistics"
            )
        env = env.env
    for inner in getattr(env, "envs", ()) if isinstance(env, VectorEnv) else ():
        _refuse_running_normalisation(inner)
