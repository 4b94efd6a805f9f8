"""One game of any env that can draw itself, frame by frame."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from typing import Any, NamedTuple
from unittest import mock

import gymnasium
import numpy as np
from PIL import Image

from rondel.algos.core.errors import RondelError
from rondel.algos.env_io.info import read_masks
from rondel.algos.env_io.make import Environment, explained

GIF_RATE = 25  # frames a second; a faster env skips steps
# Many envs draw with pygame, which would otherwise complain of a missing display and sound card.
HEADLESS = {
    "SDL_VIDEODRIVER": "offscreen",  # given "dummy", some envs do not draw at all
    "SDL_AUDIODRIVER": "dummy",
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
}

Play = Callable[[Any, Any], Any]  # from an observation, and any separate mask, to an action


class Moment(NamedTuple):
    observation: Any
    mask: np.ndarray | None
    total: float  # the return so far
    ended: bool


def drawing_env(environment: Environment) -> gymnasium.Env[Any, Any]:
    with explained(environment.env):
        with closing(environment.make()) as plain:
            if "rgb_array" not in plain.metadata.get("render_modes", ()):
                raise RondelError(
                    f"{environment.env} cannot draw itself: it needs a render method, and "
                    "rgb_array among the render_modes of its metadata"
                )
        return environment.make(render_mode="rgb_array")


def frame_rate(env: gymnasium.Env[Any, Any]) -> float:
    return float(env.metadata.get("render_fps") or 30)


def game(
    env: gymnasium.Env[Any, Any], environment: Environment, play: Play, seed: int | None
) -> Iterator[Moment]:
    """Each moment of one episode in `env`, which `environment` made."""
    spaces = environment.reading.spaces(env.observation_space, env.action_space)
    (observation, info), total, ended = env.reset(seed=seed), 0.0, False
    while not ended:
        source, mask = environment.reading.mask, None
        if spaces.mask == "separate":
            mask = read_masks(env, info, source, spaces)[0]
        yield Moment(observation, mask, total, ended)
        observation, reward, terminated, truncated, info = env.step(play(observation, mask))
        total, ended = total + np.asarray(reward).item(), terminated or truncated
    yield Moment(observation, None, total, ended)


class Video:
    def __init__(self, environment: Environment, play: Play, seed: int | None) -> None:
        self._environment, self._play, self._seed = environment, play, seed

    def gif(self, frames: int, side: int, on_frame: Callable[[], Any] = bool) -> bytes:
        """At most `frames` pictures, of at most `side` pixels each way, at the env's own speed."""
        pictures: list[Image.Image] = []
        with mock.patch.dict(os.environ, HEADLESS), closing(drawing_env(self._environment)) as env:
            skip = max(round(frame_rate(env) / GIF_RATE), 1)
            moments = game(env, self._environment, self._play, self._seed)
            for _ in islice(moments, 0, frames * skip, skip):
                picture = Image.fromarray(np.asarray(env.render(), np.uint8))
                picture.thumbnail((side, side))
                pictures.append(picture.quantize(64, Image.Quantize.FASTOCTREE))
                on_frame()
            milliseconds = 1000 * skip / frame_rate(env)
        buffer = io.BytesIO()
        first, *rest = pictures
        first.save(buffer, "GIF", save_all=True, append_images=rest, duration=milliseconds, loop=0)
        return buffer.getvalue()
