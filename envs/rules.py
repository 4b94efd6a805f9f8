"""The rules of circular pong, as compiled kernels over a batch of games."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np

from .state import (
    BALL_X,
    BALL_Y,
    HEADING_X,
    HEADING_Y,
    HITS,
    PADDLE_DISTANCE,
    PADDLE_HALF_WIDTH,
    PADDLE_X,
    PADDLE_Y,
    SCORE,
    SEEN,
)

TURNS = 0.01 * math.pi * np.array([-1, 0, 1])  # by action
COSINES, SINES = np.cos(TURNS), np.sin(TURNS)
BALL_SPEED = 0.01
HIT_REWARD = 500.0
LOSS_PENALTY = 2000.0


def _kernel(function: Callable[..., None]) -> Any:
    kernel = numba.njit(error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        kernel.enable_caching()
    return kernel


@_kernel
def serve(
    games: np.ndarray, which: np.ndarray, angles: np.ndarray, draws: np.ndarray, views: np.ndarray
) -> None:
    """Begin new games in the rows `which`, each with its ball on the rim, heading for the centre.

    `angles` [2, len(which)] are the paddles' and the balls'. A NaN leaves it to a uniform draw.
    """
    for n, i in enumerate(which):
        paddle, ball = angles[0, n], angles[1, n]
        if math.isnan(paddle):
            paddle = 2 * math.pi * draws[0, n]
        if math.isnan(ball):
            ball = paddle + math.pi * (draws[1, n] + 0.5)
        game, x, y = games[i], math.cos(ball), math.sin(ball)
        game[PADDLE_X], game[PADDLE_Y] = math.cos(paddle), math.sin(paddle)
        game[BALL_X], game[BALL_Y], game[HEADING_X], game[HEADING_Y] = x, y, -x, -y
        game[SCORE] = game[HITS] = 0
        for column in range(SEEN):
            views[i, column] = game[column]


@_kernel
def advance(
    games: np.ndarray, actions: np.ndarray, views: np.ndarray, rewards: np.ndarray, lost: np.ndarray
) -> None:
    """Step `games` [N, FIELDS] in place; fill in `views` [N, SEEN], `rewards` and `lost` [N]."""
    for action in actions:
        if not 0 <= action <= 2:
            raise ValueError("circular pong's actions are 0, 1 and 2")
    for i in range(len(games)):
        cos, sin = COSINES[actions[i]], SINES[actions[i]]
        ux = cos * games[i, PADDLE_X] - sin * games[i, PADDLE_Y]
        uy = sin * games[i, PADDLE_X] + cos * games[i, PADDLE_Y]
        x, y = games[i, BALL_X], games[i, BALL_Y]
        px, py = games[i, HEADING_X], games[i, HEADING_Y]

        # In the paddle's frame: how far the ball flies to the paddle's line, and where it lands.
        approach = px * ux + py * uy
        gap = PADDLE_DISTANCE - (x * ux + y * uy)
        hit = False
        if approach > 0 and 0 <= gap <= BALL_SPEED * approach:
            flight = gap / approach
            hit = abs((y + flight * py) * ux - (x + flight * px) * uy) <= PADDLE_HALF_WIDTH

        if hit:
            px, py = px - 2 * approach * ux, py - 2 * approach * uy
        else:
            x, y = x + BALL_SPEED * px, y + BALL_SPEED * py
        rewards[i] = 1 / (1 + math.sqrt((ux - x) ** 2 + (uy - y) ** 2)) + HIT_REWARD * hit
        lost[i] = x * x + y * y > 1

        games[i, PADDLE_X], games[i, PADDLE_Y] = ux, uy
        games[i, BALL_X], games[i, BALL_Y] = x, y
        games[i, HEADING_X], games[i, HEADING_Y] = px, py
        games[i, SCORE] += rewards[i] - LOSS_PENALTY * lost[i]
        games[i, HITS] += hit
        for column in range(SEEN):
            views[i, column] = games[i, column]
