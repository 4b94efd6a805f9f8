"""The engine that trains without Ray, in this process."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from rondel.algos.policy.evaluation import answered
from rondel.algos.training.learner import State
from rondel.algos.training.simulation import Simulation
from rondel.algos.training.task import Task, prepare_process
from rondel.cluster.actors.audit import Audit
from rondel.cluster.actors.clock import TrainingClock
from rondel.cluster.config.settings import RunSettings
from rondel.cluster.evaluation.judge import Judge, Purpose
from rondel.cluster.evaluation.milestones import Backlog, Milestones
from rondel.cluster.evaluation.schedule import Schedule, rest_for
from rondel.cluster.evaluation.scorer import Abandoned, Scorer
from rondel.cluster.reports import Evaluation, Event, Report
from rondel.cluster.storage.checkpoint import Checkpoint
from rondel.cluster.storage.folder import RunFolder

POLL_SECONDS = 0.5
# Evaluations go by gradients and not by the clock, so that a run with a goal repeats as well.
LEAST_GAP, GAP_SHARE = 50, 0.1
CURVE_STEPS = 20_000  # that milestones may take even in the shortest run


class LocalEngine:
    def __init__(
        self,
        task: Task,
        settings: RunSettings,
        start: Checkpoint,
        folder: RunFolder,
        must_stop: Callable[[], object],
    ) -> None:
        workers, history = settings.workers or 1, start.history
        prepare_process(task, history.instances)
        # Skip the evaluator's number, so that the workers get the same random streams as on Ray.
        history.instances += 1
        self._simulation = Simulation(task, workers, start.state, history.instances)
        history.instances += workers
        self._learner = learner = self._simulation.learner
        self._scorer, self._judge = Scorer(task, settings, must_stop), Judge(task, settings)
        self._milestones, self._backlog = (
            Milestones(settings, learner),
            Backlog(settings, CURVE_STEPS),
        )
        self._first_step = learner.counters.env_steps
        self._clock = TrainingClock(settings, learner.counters)
        self._audit = Audit(folder.audit, learner) if settings.audit else None
        first = math.inf if settings.eval_every else learner.counters.applied + LEAST_GAP
        self._evaluations = Schedule(
            LEAST_GAP, GAP_SHARE, rest_for(settings.stop_return), due_at=first
        )

    def poll(self) -> Iterator[Event]:
        with suppress(Abandoned):
            yield from self._train()
        yield from self.stop()

    def stop(self) -> Iterator[Event]:
        learner, clock, workers = self._learner, self._clock, len(self._simulation.sources)
        counters, metrics = dict(vars(learner.counters)), learner.take_metrics()
        yield Report(counters, learner.state(), metrics, clock.seconds, clock.finished, workers)

    def last_evaluation(self) -> Iterator[Event | None]:
        with suppress(Abandoned):
            yield self._evaluate(self._learner.policy(), Purpose.FINAL)

    def close(self) -> None:
        self._simulation.close()
        self._scorer.close()

    def _train(self) -> Iterator[Evaluation]:
        """For a moment, or up to the next evaluation."""
        counters, until = self._learner.counters, time.monotonic() + POLL_SECONDS
        while not self._clock.finished and time.monotonic() < until:
            self._simulation.step()
            self._clock.tick()
            if self._audit:
                self._audit.record()
            self._milestones.check()
            self._backlog.add(self._milestones.take())
            if chosen := self._backlog.next(counters.env_steps - self._first_step):
                yield (evaluation := self._evaluate(*chosen))
                self._backlog.charge(evaluation.score.episodes * evaluation.score.mean_length)
                break
            if self._evaluations.due(counters.applied):
                evaluation = self._evaluate(self._learner.policy(), Purpose.REGULAR)
                steps = evaluation.score.episodes * evaluation.score.mean_length
                took = steps * counters.applied / counters.env_steps
                self._evaluations.done(counters.applied, took)
                yield evaluation
                break

    def _evaluate(self, policy: State, purpose: Purpose) -> Evaluation:
        seeds = self._judge.seeds(policy, purpose)
        asking = self._judge.evaluate(policy, purpose)
        return answered(asking, lambda count: self._scorer.play(policy, count, seeds))
