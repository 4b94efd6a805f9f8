"""Atari games through ALE's own vector env, which preprocesses in compiled code."""

import importlib
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Dict
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

FRAME_SKIP, FRAMES = 4, 4
# The arguments of ALE's single env that its vector env takes too.
SHARED_ARGUMENTS = {
    "game",
    "repeat_action_probability",
    "full_action_space",
    "max_num_frames_per_episode",
}
SCREEN = {"img_height": 210, "img_width": 160, "grayscale": False, "stack_num": 1}


def vector_arguments(registered: dict[str, Any], given: dict[str, Any]) -> dict[str, Any] | None:
    """Those for `vector_atari`, or None if the user has given one that only the single env has."""
    if not given.keys() <= SHARED_ARGUMENTS:
        return None
    return {key: value for key, value in (registered | given).items() if key in SHARED_ARGUMENTS}


def vector_atari(
    count: int, side: int, threads: int = 1, **arguments: Any
) -> VectorEnv[Any, Any, Any]:
    """The protocol of Mnih et al. (2015), but with the game's own score and whole games."""
    standard = {"img_height": side, "img_width": side, "frameskip": FRAME_SKIP, "stack_num": FRAMES}
    kind = importlib.import_module("ale_py.vector_env").AtariVectorEnv
    return kind(
        num_envs=count,
        num_threads=min(threads, count),
        reward_clipping=False,
        **standard | arguments,
    )


def preprocessed(env: gymnasium.Env[Any, Any], side: int) -> gymnasium.Env[Any, Any]:
    """Nearly the same by Gymnasium's wrappers, for an env that skips no frames itself."""
    env = gymnasium.wrappers.AtariPreprocessing(env, frame_skip=FRAME_SKIP, screen_size=side)
    return gymnasium.wrappers.FrameStackObservation(env, FRAMES)


class LastAction(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Observations become a dict of `frames` and `last_action`, as in Espeholt et al. (2018).

    A game answers its joystick some frames late, and a sticky action lasts longer still. So much of
    what the last action does is not in the pictures yet. A game starts with action 0, the no-op.
    """

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        self.observation_space = Dict(_seen(env.observation_space, env.action_space))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        frames, info = self.env.reset(seed=seed, options=options)
        nothing = np.zeros(self.action_space.shape or (), self.action_space.dtype)[()]
        return _seen(frames, nothing), info

    def step(self, action: Any) -> Any:
        frames, *rest = self.env.step(action)
        return _seen(frames, action), *rest


class LastActions(VectorWrapper):
    """The same for ALE's vector env, which spends the step after a game's end on a reset."""

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        super().__init__(env)
        single = Dict(_seen(env.single_observation_space, env.single_action_space))
        self.single_observation_space = single
        self.observation_space = batch_space(single, env.num_envs)
        self._actions, self._ended = np.zeros(env.num_envs, int), np.zeros(env.num_envs, bool)

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        kept = ~options["reset_mask"] if options else False
        frames, info = self.env.reset(seed=seed, options=options)
        self._actions, self._ended = self._actions * kept, self._ended & kept
        return _seen(frames, self._actions), info

    def step(self, actions: Any) -> Any:
        frames, rewards, terminated, truncated, info = self.env.step(actions)
        self._actions, self._ended = actions * ~self._ended, np.logical_or(terminated, truncated)
        return _seen(frames, self._actions), rewards, terminated, truncated, info


def _seen(frames: Any, last_action: Any) -> dict[str, Any]:
    return {"frames": frames, "last_action": last_action}


class SingleAtari(gymnasium.Env[Any, Any]):
    """One game exactly as training sees it. To draw, a twin plays the same moves in full colour."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 60 // FRAME_SKIP}  # noqa: RUF012

    def __init__(self, side: int, render_mode: str | None = None, **arguments: Any) -> None:
        self.render_mode = render_mode
        self._games = [vector_atari(1, side, **arguments)]
        if render_mode:
            self._games.append(vector_atari(1, side, **arguments | SCREEN))
        self.observation_space = self._games[0].single_observation_space
        self.action_space = self._games[0].single_action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        seed = int(self.np_random.integers(2**30))
        answers = [game.reset(seed=seed) for game in self._games]
        self._screen = answers[-1][0]
        return answers[0][0][0], {}

    def step(self, action: Any) -> Any:
        answers = [game.step(np.array([action])) for game in self._games]
        self._screen = answers[-1][0]
        return *(part[0] for part in answers[0][:4]), {"lives": answers[0][4]["lives"][0]}

    def render(self) -> Any:
        return self._screen[0, 0]
