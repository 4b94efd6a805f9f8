"""Keeps the server's load bounded, by asking workers for more rollouts in each push."""

import math
import time

CALM, AIM, BUSY = 0.3, 0.5, 0.65
MOST_REPEATS = 256


def next_repeats(repeats: int, busy: float) -> int:
    """Load is inversely proportional to `repeats`. Aim at half a core, and do not dither."""
    if CALM <= busy <= BUSY:
        return repeats
    return min(max(math.ceil(repeats * busy / AIM), math.ceil(repeats / 2)), MOST_REPEATS)


class Load:
    """This process's share of one core. It includes Ray's work on each call, which is most."""

    def __init__(self) -> None:
        self._cpu, self._wall = time.process_time(), time.monotonic()

    def since_last_asked(self) -> float:
        cpu, wall = self._cpu, self._wall
        self._cpu, self._wall = time.process_time(), time.monotonic()
        return (self._cpu - cpu) / max(self._wall - wall, 1e-3)
