"""Evaluates a run on Ray: picks a policy, and shares its games out among evaluators."""

import logging
import math
import time
from collections.abc import Iterator
from typing import Any

import ray
from ray.exceptions import RayError

from rondel.algos.training.learner import State
from rondel.algos.training.task import Task
from rondel.cluster.actors.base import ActorSetup
from rondel.cluster.actors.evaluator import Evaluator, Played
from rondel.cluster.config.settings import RunSettings
from rondel.cluster.evaluation import schedule
from rondel.cluster.evaluation.job import Job, Part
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
OVERLAP_SHARE = 0.1  # of the time so far, after which a job no longer holds back the next
MOST_JOBS = 2  # without a verdict at once, as each takes CPU from the workers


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
        self._jobs: list[Job] = []  # oldest first, which is also the order of their reports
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
        if self._may_begin(now) and any(actor.idle for actor in self):
            self._begin(server, now)
        self._latest = None  # it would grow old
        undecided_first = sorted(self._jobs, key=lambda job: job.decided)
        for actor in self:
            for job in undecided_first:
                if actor.idle and (part := job.next_part()):
                    self._out[actor] = job, part
                    actor.call("play", server, job.policy, part.games, part.seeds)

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
        job, part = self._out.pop(actor)
        if job not in self._jobs:  # it is over, or was given up
            return
        reached_before = job.reached
        job.take(part, *result)
        if job.reached and not reached_before:
            self._jobs = [job, *(other for other in self._jobs if other.purpose is Purpose.FINAL)]
            self.backlog.clear()
            yield Reached()
        while self._jobs and (evaluation := self._jobs[0].evaluation):
            job = self._jobs.pop(0)
            self.done = job.purpose is Purpose.FINAL
            self._note_cost(job, evaluation, now)
            yield evaluation

    def fail(self, actor: ManagedActor, failure: Failure) -> None:
        """Its games go to the next evaluator that is free."""
        if actor in self._out:
            job, part = self._out.pop(actor)
            job.deal_again(part)
            hopeless = job.failures > MOST_FAILURES * len(self._evaluators) and not self._ending
            if hopeless and job in self._jobs:
                self._jobs.remove(job)  # it may be this policy that breaks the env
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
        if not self.backlog.asked_for:
            self._jobs = [
                job
                for job in self._jobs
                if job.purpose is Purpose.CURVE or job.reached or job.evaluation
            ]

    def _may_begin(self, now: float) -> bool:
        """One game can last for much of a short run, and a goal should not go unseen that long."""
        if self.pending or self.done or (self._jobs and self.backlog.asked_for):
            return False
        if not self._jobs:
            return True
        if self._ending:
            return self._jobs[-1].purpose is not Purpose.FINAL
        slow = time.monotonic() - self._jobs[-1].began > OVERLAP_SHARE * now
        hope = any(job.reached or job.hopeful for job in self._jobs)
        room = sum(not job.decided for job in self._jobs) < MOST_JOBS
        return self._settings.stop_return is not None and slow and room and not hope

    def _begin(self, server: Any, now: float) -> None:
        """Takes the next step toward a job or a clip. Milestones come first."""
        clip_is_due = self._clips.due(now) and not self._ending
        if milestone := self.backlog.next(now):
            self._jobs.append(Job(self._judge, *milestone, len([*self])))
        elif not self._latest:
            if self._ending or clip_is_due or self._evaluations.due(now):
                self.pending = server.policies.remote()
        elif clip_is_due:
            self._clips.due_at = math.inf  # for good, if the env cannot draw itself
            next(actor for actor in self if actor.idle).call("film", server, self._latest)
        else:
            purpose = Purpose.FINAL if self._ending else Purpose.REGULAR
            self._jobs.append(Job(self._judge, self._latest, purpose, len([*self])))

    def _note_cost(self, job: Job, evaluation: Evaluation, now: float) -> None:
        took = time.monotonic() - job.began
        if job.purpose is Purpose.CURVE:
            self.backlog.charge(took)
        elif not self.backlog.asked_for:
            if self._settings.stop_return is not None:  # an env that waits takes little from others
                took = min(took, max(job.cpu_seconds, schedule.NEAR_GOAL_SHARE * now / 2))
            near_goal = evaluation.score.episodes > self._settings.eval_episodes
            self._evaluations.done(now, took, near_goal)
