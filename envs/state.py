"""A game's state is one float64 row. These are its columns, and the paddle's geometry."""

import math

PADDLE_X, PADDLE_Y, BALL_X, BALL_Y, HEADING_X, HEADING_Y, SCORE, HITS = range(FIELDS := 8)
SEEN = 6  # the columns that make the usual observation

PADDLE_HALF_WIDTH = 1 / 3
PADDLE_DISTANCE = math.sqrt(1 - PADDLE_HALF_WIDTH**2)
