"""The rules of circular pong, as one compiled kernel over a batch of games."""

import math

import numba
import numpy as np

from .state import (
    BALL_X,
    BALL_Y,
    HEADING_X,
    HEADING_Y,
    HITS,
    PADDLE,
    PADDLE_DISTANCE,
    PADDLE_HALF_WIDTH,
    SCORE,
)

TURN = 0.01 * math.pi
BALL_SPEED = 0.01
HIT_REWARD = 500.0
LOSS_PENALTY = 2000.0


@numba.njit(cache=True)
def advance(
    games: np.ndarray, actions: np.ndarray, views: np.ndarray, rewards: np.ndarray, lost: np.ndarray
) -> None:
    """Step `games` [N, FIELDS] in place, and fill in `views` [N, 6], `rewards` and `lost` [N]."""
    for action in actions:
        if not 0 <= action <= 2:
            raise ValueError("circular pong's actions are 0, 1 and 2")
    for i in range(len(games)):
        game = games[i]
        game[PADDLE] += TURN * (actions[i] - 1)
        ux, uy = math.cos(game[PADDLE]), math.sin(game[PADDLE])
        x, y, px, py = game[BALL_X], game[BALL_Y], game[HEADING_X], game[HEADING_Y]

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

        game[BALL_X], game[BALL_Y], game[HEADING_X], game[HEADING_Y] = x, y, px, py
        game[SCORE] += rewards[i] - LOSS_PENALTY * lost[i]
        game[HITS] += hit
        view = views[i]
        view[0], view[1], view[2], view[3], view[4], view[5] = ux, uy, x, y, px, py
