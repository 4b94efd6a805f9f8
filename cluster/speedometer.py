"""Env steps a second, for each worker."""

from collections import defaultdict

from ..algos.core.tally import Tally


class Speedometer:
    """Workers time themselves, because a rollout may last for many reports, or a run for one."""

    def __init__(self) -> None:
        self._latest: dict[int, tuple[float, float]] = {}  # by slot: a speed, and until when
        self._played: dict[int, float] = defaultdict(float)

    @property
    def seconds(self) -> float:
        """For how long the earliest worker has played."""
        return max(self._played.values(), default=0.0)

    def read(self, tally: Tally, now: float) -> dict[int, float]:
        """By slot. A worker keeps its speed between pushes, until the next is twice as late."""
        for slot, seconds in tally.seconds.items():
            self._latest[slot] = tally.steps[slot] / seconds, now + 2 * seconds
            self._played[slot] += seconds
        return {slot: speed for slot, (speed, until) in self._latest.items() if now <= until}
