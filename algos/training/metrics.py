"""What the learner has seen since it was last asked."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping

from rondel.algos.env_io.info import SUCCESS

from .messages import Push


def info_tag(key: str, evaluation: bool = False) -> str:
    if key == SUCCESS:
        return "eval/success_rate" if evaluation else "rollout/success_rate"
    return f"eval/info/{key}" if evaluation else f"info/{key}"


class Metrics:
    def __init__(self) -> None:
        self.staleness: Counter[int] = Counter()  # of the gradients that were used
        self.steps: Counter[int] = Counter()  # by worker slot
        self.seconds: dict[int, float] = defaultdict(float)  # that those steps took
        self._sums: dict[str, float] = defaultdict(float)
        self._counts: dict[str, float] = defaultdict(float)

    def add_push(self, push: Push) -> None:
        self.add_metrics(push.gradient.metrics)
        if not push.experience:
            return
        steps, seconds, _, episodes, in_envs, on_gradients, infos, _ = push.experience
        spent = {
            "cluster/env_share": in_envs,
            "cluster/gradient_share": on_gradients,
            "cluster/wait_share": max(seconds - in_envs - on_gradients, 0),
        }
        self.add_metrics(spent, seconds)
        self.steps[push.worker_id.slot] += steps
        self.seconds[push.worker_id.slot] += seconds
        for info in infos:
            self.add_metrics({info_tag(key): value for key, value in info.items()})
        if episodes:
            returns, lengths = map(sum, zip(*episodes, strict=True))
            totals = {"rollout/ep_rew_mean": returns, "rollout/ep_len_mean": lengths}
            self.add_metrics(totals, len(episodes))

    def add_metrics(self, totals: Mapping[str, float], count: float = 1) -> None:
        for tag, total in totals.items():
            if math.isfinite(total):
                self._sums[tag] += total
                self._counts[tag] += count

    def means(self) -> dict[str, float]:
        """By TensorBoard tag. A tag with nothing to average is left out."""
        means = {tag: total / self._counts[tag] for tag, total in self._sums.items()}
        if self.staleness:
            total = sum(age * count for age, count in self.staleness.items())
            means["cluster/staleness"] = total / self.staleness.total()
        return means
