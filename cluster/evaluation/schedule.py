"""When to evaluate and to film, so that neither takes much from training."""

from dataclasses import dataclass

# After an evaluation comes a rest this many times as long. It is shorter while a goal is set.
REST, REST_BEFORE_GOAL, REST_AFTER_CLIP = 25, 2, 60
NEAR_GOAL_SHARE = 0.05


def rest_for(goal: float | None) -> float:
    return REST if goal is None else REST_BEFORE_GOAL


@dataclass
class Schedule:
    """When the next evaluation or clip is due. Time counts from the start, in any unit.

    The gap after one is the longest of `least`, `share` of the time so far, and `rest` times
    what it took.
    """

    least: float
    share: float = 0.0
    rest: float = 0.0
    due_at: float = 0.0

    def due(self, now: float) -> bool:
        return now >= self.due_at

    def done(self, now: float, took: float = 0.0, near_goal: bool = False) -> None:
        gap = max(self.share * now, self.rest * took)
        if near_goal:
            gap = min(gap, NEAR_GOAL_SHARE * now)
        self.due_at = now + max(gap, self.least)
