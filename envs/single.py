"""Circular pong as a Gymnasium env."""

from typing import Any

import gymnasium
import numpy as np

from .drawing import FRAMES_PER_SECOND, Painter
from .games import Games, observation_space


class CircularPong(gymnasium.Env[np.ndarray, np.int64]):
    """A ball moves inside the unit circle; slide a flat paddle around the rim to keep it in.

    Actions: 0, 1 and 2 turn the paddle by -0.01π, 0 and +0.01π.

    Observation: the paddle's (cos, sin), the ball's position and the ball's unit direction.
    With `classic`, two successive frames of paddle, ball position and score, the older first;
    `reset` then plays one still step, which adds to the score but not to the return.

    Reward: 1 / (1 + the distance from the ball to the rim behind the paddle's middle), plus
    500 for a hit. The game terminates when the ball leaves the circle, which takes 2,000 from
    the score but nothing from the reward. `info` holds `score` and `hits`.

    Start: the paddle is anywhere; the ball is on the far half of the rim, heading for the
    centre. The reset options `paddle_angle` and `ball_angle` fix them.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": FRAMES_PER_SECOND}  # noqa: RUF012

    def __init__(self, classic: bool = False, render_mode: str | None = None) -> None:
        self.observation_space = observation_space(classic)
        self.action_space = gymnasium.spaces.Discrete(3)
        self.render_mode = render_mode
        self._games = Games(1, classic)
        self._painter = Painter()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._games.start(np.arange(1), self.np_random, options)
        return self._games.observations[0], self._info()

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        rewards, lost = self._games.step(action)
        return self._games.observations[0], float(rewards[0]), bool(lost[0]), False, self._info()

    def render(self) -> Any:
        return self._painter.draw(self._games.state[0]) if self.render_mode else None

    def _info(self) -> dict[str, Any]:
        return {key: values.item() for key, values in self._games.info().items()}
