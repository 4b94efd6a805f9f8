"""Workers and the learner in one plain loop: no Ray, and exactly repeatable."""

from .job import Job
from .learner import Learner, State
from .messages import Seat
from .networks import initial_weights
from .source import Source


class Simulation:
    """Workers take turns, so each gradient misses one push from every other worker."""

    def __init__(
        self, job: Job, workers: int, state: State | None = None, first_life: int = 0
    ) -> None:
        self.sources = [Source(job, Seat(slot, first_life + slot)) for slot in range(workers)]
        for source in self.sources:
            source.start()
        if state:
            self.learner = Learner.restore(job, state)
        else:
            self.learner = Learner(job, initial_weights(job.algorithm, job.spaces, job.seed))
        self._held = [self.learner.snapshot()] * workers
        self._turn = 0

    def step(self) -> None:
        """One push; in lock step, one round."""
        learner = self.learner
        if learner.settings.sync:
            snapshot = learner.snapshot()
            learner.receive_round([source.compute(snapshot) for source in self.sources])
            return
        push = self.sources[self._turn].compute(self._held[self._turn])
        learner.receive(push, len(self.sources))
        self._held[self._turn] = learner.snapshot(push.target_version)
        self._turn = (self._turn + 1) % len(self.sources)

    def close(self) -> None:
        for source in self.sources:
            source.batch.close()
