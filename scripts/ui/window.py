"""The window of `rondel play`: the env's own picture, and what the network makes of it."""

import os
import time
from contextlib import closing
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from rondel.algos.core.errors import RondelError
from rondel.algos.env_io.make import Environment
from rondel.algos.policy.policy import Player, Policy
from rondel.algos.policy.video import drawing_env, frame_rate, game

from .formatting import number

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
import pygame

HEIGHT, PANEL, MARGIN, LINE = 480, 260, 20, 26
MOST_BARS = 10
TITLES = {"probabilities": "probability", "q_values": "Q-value", "action": "action"}
DRAWS_PER_SECOND = 30
BACKGROUND, TEXT, BAR, BEST = (24, 29, 44), (220, 226, 240), (80, 92, 120), (90, 200, 250)


class Window:
    def __init__(self, title: str, picture: np.ndarray) -> None:
        try:
            pygame.display.init()
            hidden = pygame.display.get_driver() in ("offscreen", "dummy")
        except pygame.error:
            hidden = True
        if hidden and "SDL_VIDEODRIVER" not in os.environ:
            raise RondelError("there is no display to open a window on; record with --gif FILE")
        pygame.font.init()
        self._width = HEIGHT * picture.shape[1] // picture.shape[0]
        self._screen = pygame.display.set_mode((self._width + PANEL, HEIGHT))
        self._font = pygame.font.Font(size=26)
        pygame.display.set_caption(title)

    def draw(self, picture: np.ndarray, total: float, estimates: dict[str, Any] | None) -> None:
        self._screen.fill(BACKGROUND)
        surface = pygame.surfarray.make_surface(picture.swapaxes(0, 1))
        self._screen.blit(pygame.transform.smoothscale(surface, (self._width, HEIGHT)))
        self._row(0, "return", total)
        if estimates:
            self._row(1, "value estimate", float(estimates["value"]))
            title, scores = list(estimates.items())[1]
            self._row(3, TITLES[title])
            legal = scores[np.isfinite(scores)]
            low, high = (0, 1) if title == "probabilities" else (legal.min(), legal.max())
            for index, score in enumerate(scores[:MOST_BARS]):
                if not np.isfinite(score):
                    continue
                length = 4 + (PANEL - 2 * MARGIN - 4) * (score - low) / ((high - low) or 1)
                bar = (self._width + MARGIN, MARGIN + (4 + index) * LINE + 18, int(length), 4)
                pygame.draw.rect(self._screen, BEST if score == scores.max() else BAR, bar)
                self._row(4 + index, str(index), round(float(score), 3))
        self._row(16, "space: pause    Esc: quit")
        pygame.display.flip()

    def stays_open(self) -> bool:
        """Handle the user's events, and wait here while paused."""
        paused = False
        while True:
            for event in [pygame.event.wait()] if paused else pygame.event.get():
                key = event.key if event.type == pygame.KEYDOWN else None
                if event.type == pygame.QUIT or key == pygame.K_ESCAPE:
                    return False
                paused ^= key == pygame.K_SPACE
            if not paused:
                return True

    def _row(self, line: int, label: str, value: float | None = None) -> None:
        top = MARGIN + line * LINE
        self._screen.blit(self._font.render(label, True, TEXT), (self._width + MARGIN, top))
        text = self._font.render(number(value, ""), True, TEXT)
        self._screen.blit(text, text.get_rect(topright=(self._width + PANEL - MARGIN, top)))


def arrow_action(space: Any) -> int:
    """Left is the first action and right the last; with neither held, the middle one."""
    keys = pygame.key.get_pressed()
    direction = keys[pygame.K_RIGHT] - keys[pygame.K_LEFT]
    return int(space.start + (space.n - 1) * (direction + 1) // 2)


def watch(environment: Environment, policy: Policy | None, human: bool, seed: int | None) -> None:
    """Show game after game until the window is closed."""
    with closing(drawing_env(environment)) as env:
        space = env.action_space
        if human and not (isinstance(space, Discrete) and int(space.n) <= 3):
            raise RondelError(f"the arrow keys cover two or three Discrete actions, not {space}")
        env.reset(seed=seed)
        window = Window(f"Rondel: {environment.env}", np.asarray(env.render()))
        clock, drawn = pygame.time.Clock(), 0.0
        while True:
            player, estimates = Player(policy) if policy else None, None

            def play(observation: Any, mask: Any, player: Player | None = player) -> Any:
                chosen = player(observation, mask) if player else None  # keeps its memory current
                return arrow_action(space) if human else chosen

            for observation, mask, total, ended in game(env, environment, play, seed):
                if time.monotonic() - drawn > 1 / DRAWS_PER_SECOND:
                    drawn = time.monotonic()
                    if player and not ended:
                        estimates = player.estimates(observation, mask)
                    window.draw(np.asarray(env.render()), total, estimates)
                if not window.stays_open():
                    return
                clock.tick(frame_rate(env))
            print(f"Game over: return {number(total)}", flush=True)
            seed = None
