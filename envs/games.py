"""A batch of games and what the player sees of them: the core of both Gymnasium envs."""

import importlib
from functools import cache
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from .state import FIELDS, HITS, SCORE, SEEN

STAY = 1


def observation_space(classic: bool) -> Box:
    reach = 1.02  # a lost ball ends just outside the rim
    frame = [1, 1, reach, reach, np.finfo(np.float32).max]
    high = np.array(frame * 2 if classic else [1, 1, reach, reach, 1, 1], np.float32)
    return Box(-high, high)


class Games:
    """`count` games. Each change makes `observations` a new array, so callers may keep it."""

    def __init__(self, count: int, classic: bool) -> None:
        self.classic = classic
        self.state = np.zeros((count, FIELDS))
        self.observations = np.zeros((count, 10 if classic else SEEN), np.float32)

    def start(
        self, which: np.ndarray, rng: np.random.Generator, options: dict[str, Any] | None = None
    ) -> None:
        """Begin new games at the indices `which`, from the angles in `options` or random ones."""
        angles = np.full((2, len(which)), np.nan)
        if options:
            angles[0] = options.get("paddle_angle", np.nan)
            angles[1] = options.get("ball_angle", np.nan)
        self.observations = seen = self.observations.copy()
        _rules().serve(self.state, which, angles, rng.random(angles.shape), seen)
        if self.classic:
            games = self.state[which]
            first = _frame(games, games)
            second = _frame(_advance(games, np.full(len(which), STAY))[0], games)
            self.state[which], seen[which] = games, np.hstack([first, second])

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray]:
        """Play one action in every game. Returns the rewards, and which games are lost."""
        actions = np.ascontiguousarray(actions, np.int64).reshape(len(self.state))
        seen, rewards, lost = _advance(self.state, actions)
        if self.classic:
            seen = np.hstack([self.observations[:, 5:], _frame(seen, self.state)])
        self.observations = seen
        return rewards, lost

    def info(self) -> dict[str, np.ndarray]:
        return {"score": self.state[:, SCORE].copy(), "hits": self.state[:, HITS].astype(np.int64)}


@cache
def _rules() -> Any:
    """Numba is slow to import, and a process that only reads the spaces skips it."""
    return importlib.import_module(f"{__package__}.rules")


def _advance(games: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count = len(games)
    results = np.empty((count, SEEN), np.float32), np.empty(count), np.empty(count, bool)
    _rules().advance(games, actions, *results)
    return results


def _frame(views: np.ndarray, games: np.ndarray) -> np.ndarray:
    return np.hstack([views[:, :4], games[:, SCORE, None]], dtype=np.float32)
