"""Pictures of a game."""

import math
from collections import deque

import numpy as np

from .state import BALL_X, BALL_Y, HITS, PADDLE_HALF_WIDTH, PADDLE_X, PADDLE_Y, SCORE

FRAMES_PER_SECOND = 100
SIZE = 400
CANVAS = 2 * SIZE  # drawn large and scaled down, for smooth edges
BACKGROUND, RIM, PADDLE_COLOUR = (16, 20, 32), (80, 92, 120), (90, 200, 250)
BALL_COLOUR, TEXT = (255, 200, 80), (220, 226, 240)
TRAIL_LENGTH = 0.6


class Painter:
    """Draws one game, and remembers where it drew the ball so as to give it a trail."""

    def __init__(self) -> None:
        self._trail: deque[tuple[float, float]] = deque(maxlen=100)

    def draw(self, game: np.ndarray) -> np.ndarray:
        """The game as a uint8 image [SIZE, SIZE, 3]."""
        from PIL import Image, ImageDraw

        image = Image.new("RGB", (CANVAS, CANVAS), BACKGROUND)
        pen = ImageDraw.Draw(image)
        pen.ellipse([_pixel(-1, 1), _pixel(1, -1)], outline=RIM, width=4)
        for place, strength in reversed(self._follow((game[BALL_X], game[BALL_Y]))):
            shade = np.add(BACKGROUND, 0.5 * strength * np.subtract(BALL_COLOUR, BACKGROUND))
            pen.circle(_pixel(*place), 2 + 6 * strength, fill=tuple(shade.astype(int)))
        pen.circle(_pixel(game[BALL_X], game[BALL_Y]), 12, fill=BALL_COLOUR)
        angle = math.atan2(game[PADDLE_Y], game[PADDLE_X])
        ends = angle + np.array([-1, 1]) * math.asin(PADDLE_HALF_WIDTH)
        pen.line([_pixel(math.cos(a), math.sin(a)) for a in ends], fill=PADDLE_COLOUR, width=12)
        pen.text((16, 12), f"score {game[SCORE]:,.0f}", fill=TEXT, font_size=30)
        pen.text((CANVAS - 16, 12), f"hits {game[HITS]:.0f}", fill=TEXT, font_size=30, anchor="ra")
        return np.array(image.reduce(CANVAS // SIZE))

    def _follow(self, ball: tuple[float, float]) -> list[tuple[tuple[float, float], float]]:
        """The trail from the ball backwards, with a strength that fades from 1 to 0."""
        if not self._trail or self._trail[0] != ball:
            self._trail.appendleft(ball)
        points, distance, previous = [], 0.0, ball
        for place in self._trail:
            distance += math.dist(place, previous)
            if distance > TRAIL_LENGTH:
                break
            points.append((place, 1 - distance / TRAIL_LENGTH))
            previous = place
        return points


def _pixel(x: float, y: float) -> tuple[float, float]:
    return CANVAS * (0.5 + 0.45 * x), CANVAS * (0.5 - 0.45 * y)
