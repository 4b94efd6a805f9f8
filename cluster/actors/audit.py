"""Writes audit.jsonl, which shows what a server applied and which state it restarted from."""

import hashlib
import json
import time
from pathlib import Path
from typing import Any

import numpy as np

from rondel.algos.training.learner import Learner


class Audit:
    def __init__(self, path: Path, learner: Learner) -> None:
        self._path, self._learner = path, learner
        self._updates = learner.counters.updates
        self.record(started=True)

    def record(self, started: bool = False) -> None:
        """One line: the state's digest, and the gradients applied since the line before."""
        learner = self._learner
        applied = learner.last_applied if learner.counters.updates > self._updates else []
        self._updates = learner.counters.updates
        line = {
            "time": time.time(),
            "started": started,
            "digest": _digest([value for _, value in sorted(learner.state().items())]),
            "env_steps": learner.counters.env_steps,
            "updates": learner.counters.updates,
            "applied": learner.counters.applied,
            "gradients": [
                [*part.worker_id, part.sequence, _digest([push.gradient.vector, place])]
                for push in applied
                for place, part in enumerate(push.parts)
            ],
            "merged": sum(len(push.merged) for push in applied),
        }
        with self._path.open("a") as file:
            file.write(json.dumps(line) + "\n")


def _digest(values: list[Any]) -> str:
    content = b"".join(np.asarray(value).tobytes() for value in values)
    return hashlib.sha256(content).hexdigest()[:16]
