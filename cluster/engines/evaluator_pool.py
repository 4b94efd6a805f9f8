"""Evaluates a run on Ray: picks a policy, and shares its games out among evaluators."""

import logging
import math
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import ray
from ray.exceptions import RayError

from rondel.algos.policy.evaluation import Game
from rondel.algos.training.learner import State
from rondel.algos.training.task import Task
from rondel.cluster.actors.base import ActorSetup
from rondel.cluster.actors.evaluator import Evaluator, Played
from rondel.cluster.config.settings import RunSettings
from rondel.cluster.evaluation import schedule
from rondel.cluster.evaluation.judge import Judge, Purpose
from rondel.cluster.evaluation.milestones import Backlog
from rondel.cluster.evaluation.schedule import Schedule
from rondel.cluster.reports import Clip, Evaluation, Event, Reached
from rondel.cluster.storage.checkpoint import History

from .failures import Failure
from .managed_actor import ManagedActor
from .placement import beside_node, for_server

log = logging.getLogger("rondel")

LEAST_REST_SECONDS = 0.2
CURVE_SECONDS = 1.0  # that milestones may take even in the shortest run
EVALUATORS_PER_WORKER = 2 / 3
MOST_FAILURES = 2  # for each evaluator, after which an evaluation is given up

Part = tuple[int, np.random.SeedSequence]  # a number of games for one evaluator, and their seeds


class Job:
    """One policy's evaluation, while its games are out."""

    def __init__(self, judge: Judge, policy: State, purpose: Purpose, evaluators: int) -> None:
        self.policy, self.purpose, self._evaluators = policy, purpose, evaluators
        self.began, self.cpu_seconds = time.monotonic(), 0.0
        self.reached, self.failures = False, 0
        self._seeds = judge.seeds(policy, purpose)
        self._asking = judge.evaluate(policy, purpose, lambda: setattr(self, "reached", True))
        self._deal(next(self._asking))

    def take(self, played: Played) -> Evaluation | None:
        """A verdict waits for all the games that were dealt, as the quickest are no fair sample."""
        self._games += played.games
        self.cpu_seconds += played.cpu_seconds / self._evaluators
        try:
            if len(self._games) == self._wanted:
                self._deal(self._asking.send(self._games))
        except StopIteration as end:
            return end.value
        return None

    def deal_again(self, count: int) -> None:
        """As other games, since the same ones might fail in the same way."""
        self.parts.append((count, self._seeds.spawn(1)[0]))
        self.failures += 1

    def _deal(self, count: int) -> None:
        """Among several evaluators the parts are small, so that all finish together."""
        parts = min(count, 3 * self._evaluators - 2)
        sizes = map(len, np.array_split(range(count), parts))
        self.parts: deque[Part] = deque(zip(sizes, self._seeds.spawn(parts), strict=True))
        self._wanted, self._games = count, list[Game]()


class EvaluatorPool:
    """The first evaluator runs beside the server. Others join the workers on their nodes, unless
    the env has a vector form, with which one evaluator plays many games at once.
    """

    def __init__(
        self, task: Task, settings: RunSettings, setup: ActorSetup, history: History
    ) -> None:
        self._settings, self._setup, self._history = settings, setup, history
        self._most = 1 if task.eval_environment.batches_are_cheap else settings.eval_episodes
        self._judge = Judge(task, settings)
        self.backlog = Backlog(settings, CURVE_SECONDS)
        rest = schedule.rest_for(settings.stop_return)
        first = math.inf if settings.eval_every else 0
        self._evaluations = Schedule(LEAST_REST_SECONDS, rest=rest, due_at=first)
        clip_gap = settings.clip_seconds or math.inf
        self._clips = Schedule(clip_gap, rest=schedule.REST_AFTER_CLIP, due_at=clip_gap)
        self._evaluators = [ManagedActor(Evaluator, -1, setup, history)]
        self._evaluators[0].start(for_server())
        self._out: dict[ManagedActor, tuple[Job, Part]] = {}
        self._job: Job | None = None
        self._latest: State | None = None  # fetched from the server, and not used yet
        self.pending: Any = None  # the reference to that call
        self._outdated: Any = None  # such a call from before the end of training
        self._failures_left, self._ending = math.inf, False
        self.done = False  # after `finish`: whether nothing more will be evaluated

    def __iter__(self) -> Iterator[ManagedActor]:
        return (actor for actor in self._evaluators if actor.handle is not None)

    def fill(self, worker_nodes: list[str]) -> None:
        """`worker_nodes` has the node of each worker. Evaluators take up none of Ray's CPUs."""
        wanted = min(int(EVALUATORS_PER_WORKER * len(worker_nodes)), self._most)
        while len(self._evaluators) < wanted:
            slot = -1 - len(self._evaluators)
            self._evaluators.append(ManagedActor(Evaluator, slot, self._setup, self._history))
        for number, actor in enumerate(self._evaluators[:wanted]):
            if actor.handle is None:
                actor.start(beside_node(sorted(worker_nodes)[number * len(worker_nodes) // wanted]))

    def assign(self, server: Any, now: float) -> None:
        """Give idle evaluators their next call. `now` is the time since training began."""
        if not (self._job or self.pending or self.done) and any(actor.idle for actor in self):
            self._begin(server, now)
        for actor in self:
            if actor.idle and self._job and self._job.parts:
                self._out[actor] = job, part = self._job, self._job.parts.popleft()
                actor.call("play", server, job.policy, *part)

    def collect(self) -> None:
        """Take the policies that the server was asked for."""
        reference, self.pending = self.pending, None
        try:
            milestones, self._latest = ray.get(reference)
        except RayError:  # the supervisor will replace the server
            return
        self.backlog.add(milestones)
        if reference is self._outdated:
            self._latest = None

    def take(self, actor: ManagedActor, result: Played | Clip, now: float) -> Iterator[Event]:
        if isinstance(result, Clip):
            self._clips.done(now, time.monotonic() - actor.called_at)
            yield result
            return
        job, _ = self._out.pop(actor)
        if job is not self._job:  # it was given up
            return
        reached_before, evaluation = job.reached, job.take(result)
        if job.reached and not reached_before:
            self.backlog.clear()
            yield Reached()
        if evaluation:
            self._job, self.done = None, job.purpose is Purpose.FINAL
            self._note_cost(job, evaluation, now)
            yield evaluation

    def fail(self, actor: ManagedActor, failure: Failure) -> None:
        """Its games go to the next evaluator that is free."""
        if actor in self._out:
            job, (count, _) = self._out.pop(actor)
            job.deal_again(count)
            if (
                job is self._job
                and job.failures > MOST_FAILURES * len(self._evaluators)
                and not self._ending
            ):
                self._job = None  # it may be this policy that breaks the env
        self._failures_left -= actor.ready
        actor.fail(failure, least_steps=0)
        if actor is self._evaluators[0]:
            actor.start(for_server())
        if self._failures_left <= 0:
            log.warning("the last weights could not be evaluated")
            self.done = True

    def finish(self) -> None:
        """From now on evaluate only what is owed, and then the last weights."""
        self._ending, self._failures_left = True, MOST_FAILURES * len(self._evaluators)
        self._latest, self._outdated = None, self.pending
        job = self._job
        if job and job.purpose is Purpose.REGULAR and not (job.reached or self.backlog.asked_for):
            self._job = None

    def _begin(self, server: Any, now: float) -> None:
        clip_is_due = self._clips.due(now) and not self._ending
        if chosen := self.backlog.next(now):
            self._job = Job(self._judge, *chosen, len([*self]))
        elif not self._latest:
            if self._ending or clip_is_due or self._evaluations.due(now):
                self.pending = server.policies.remote()
        elif clip_is_due:
            self._clips.due_at = math.inf  # for good, if the env cannot draw itself
            next(actor for actor in self if actor.idle).call("film", server, self._latest)
        else:
            purpose = Purpose.FINAL if self._ending else Purpose.REGULAR
            self._job = Job(self._judge, self._latest, purpose, len([*self]))
        self._latest = None  # also after a milestone, since later ones may follow that

    def _note_cost(self, job: Job, evaluation: Evaluation, now: float) -> None:
        took = time.monotonic() - job.began
        if job.purpose is Purpose.CURVE:
            self.backlog.charge(took)
        elif not self.backlog.asked_for:
            if self._settings.stop_return is not None:  # an env that waits takes little from others
                took = min(took, max(job.cpu_seconds, schedule.NEAR_GOAL_SHARE * now / 2))
            near_goal = evaluation.score.episodes > self._settings.eval_episodes
            self._evaluations.done(now, took, near_goal)
