"""The engine that trains without Ray, in this process."""

import time
from collections.abc import Iterator

from ..algos.core.job import Job
from ..algos.core.learner import policy_of
from ..algos.core.process import prepare_process
from ..algos.core.simulation import Simulation
from .audit import Audit
from .checkpoint import Checkpoint
from .examiner import Examiner
from .folder import RunFolder
from .reports import News, Report
from .settings import RunSettings
from .stint import Stint

POLL_SECONDS = 0.5
# Evaluations go by gradients and not by the clock, so that a run with a goal repeats as well.
LEAST_GAP, GAP_SHARE = 50, 0.1


class Solo:
    def __init__(
        self, job: Job, settings: RunSettings, start: Checkpoint, folder: RunFolder
    ) -> None:
        workers, history = settings.workers or 1, start.history
        prepare_process(job, history.lives)
        history.lives += 1  # the evaluator's, so that the workers get the same streams as on Ray
        self._simulation = Simulation(job, workers, start.state, history.lives)
        history.lives += workers
        self._learner = learner = self._simulation.learner
        self._examiner = Examiner(job, settings)
        self._stint = Stint(settings, learner.counters)
        self._audit = Audit(folder.audit, learner) if settings.audit else None
        self._evaluate_at = learner.counters.applied + LEAST_GAP

    def poll(self) -> Iterator[News]:
        counters, until = self._learner.counters, time.monotonic() + POLL_SECONDS
        while not self._stint.finished and time.monotonic() < until:
            self._simulation.step()
            self._stint.tick()
            if self._audit:
                self._audit.record()
            if counters.applied >= self._evaluate_at:
                gap = max(LEAST_GAP, int(GAP_SHARE * counters.applied))
                self._evaluate_at = counters.applied + gap
                yield self._examiner.evaluate(policy_of(self._learner.state()))
                break
        yield from self.stop()

    def stop(self) -> Iterator[News]:
        learner, stint, workers = self._learner, self._stint, len(self._simulation.sources)
        yield Report(learner.state(), learner.take_tally(), stint.seconds, stint.finished, workers)

    def last_evaluation(self) -> Iterator[News | None]:
        yield self._examiner.evaluate(policy_of(self._learner.state()), final=True)

    def close(self) -> None:
        self._simulation.close()
        self._examiner.close()
