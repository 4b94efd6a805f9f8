"""The rules of circular pong, as compiled kernels over a batch of games."""

import math

import numba
import numpy as np

from .state import (
    BALL_X,
    BALL_Y,
    FIELDS,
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


@numba.njit(cache=True)
def serve(paddle_angles: np.ndarray, ball_angles: np.ndarray) -> np.ndarray:
    """New games [N, FIELDS], each with its ball on the rim and heading for the centre."""
    games = np.zeros((len(ball_angles), FIELDS))
    for i, game in enumerate(games):
        x, y = math.cos(ball_angles[i]), math.sin(ball_angles[i])
        game[PADDLE_X], game[PADDLE_Y] = math.cos(paddle_angles[i]), math.sin(paddle_angles[i])
        game[BALL_X], game[BALL_Y], game[HEADING_X], game[HEADING_Y] = x, y, -x, -y
    return games


@numba.njit(cache=True)
def advance(
    games: np.ndarray, actions: np.ndarray, views: np.ndarray, rewards: np.ndarray, lost: np.ndarray
) -> None:
    """Step `games` [N, FIELDS] in place; fill in `views` [N, SEEN], `rewards` and `lost` [N]."""
    for action in actions:
        if not 0 <= action <= 2:
            raise ValueError("circular pong's actions are 0, 1 and 2")
    for i in range(len(games)):
        game = games[i]
        cos, sin = COSINES[actions[i]], SINES[actions[i]]
        ux = cos * game[PADDLE_X] - sin * game[PADDLE_Y]
        uy = sin * game[PADDLE_X] + cos * game[PADDLE_Y]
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

        game[PADDLE_X], game[PADDLE_Y] = ux, uy
        game[BALL_X], game[BALL_Y], game[HEADING_X], game[HEADING_Y] = x, y, px, py
        game[SCORE] += rewards[i] - LOSS_PENALTY * lost[i]
        game[HITS] += hit
        for column in range(SEEN):
            views[i, column] = game[column]
