"""Where gradients are computed: one worker's algorithm, with weights in and a push out."""

import time
from collections.abc import Iterator
from functools import cached_property, partial, reduce

import numpy as np

from rondel.algos.algorithm import Algorithm
from rondel.algos.core.errors import RondelError
from rondel.algos.env_io.vector import Batch
from rondel.algos.networks.model import Gradient
from rondel.algos.networks.normalizer import Statistics
from rondel.algos.rollout.agent import Agent
from rondel.algos.rollout.returns import Rollout, flat

from .messages import Experience, Push, Snapshot, WorkerId, add_up
from .task import ACTING, ENVS, Task

RESIZE_RATIO = 1.5  # new envs lose the episodes under way, so a small change is not worth it


class GradientSource:
    """Runs the algorithm's `gradients` loop, one turn for each gradient."""

    snapshot: Snapshot

    def __init__(self, task: Task, worker_id: WorkerId, workers: int = 1) -> None:
        self.task, self.worker_id = task, worker_id
        algorithm = task.algorithm
        algorithm.check(task.spaces, workers=1)
        rng = np.random.default_rng(task.seeds(ACTING, worker_id.instance))
        model = algorithm.model(task.spaces, task.seed, task.device, training=True)
        self.batch = task.environment.batch(algorithm.envs_per_worker(workers))
        self.agent = Agent(self.batch, model, rng, worker_id.slot)
        self.agent.workers, self.agent.clips_rewards = workers, algorithm.clip_rewards
        self.agent.in_lock_step = task.learner.sync
        self.agent.normalizes_rewards = task.learner.normalize_rewards
        self.agent.normalizes_observations = task.learner.normalize_observations != "none"
        self._seeds = task.seeds(ENVS, worker_id.instance)
        if algorithm.target_period:
            self.agent.target = algorithm.model(task.spaces, task.seed, task.device, training=True)
        self.sequence = 0
        self._busy_seconds = 0.0  # since the learner was last told
        self._pull_seconds = 0.0
        self._follow_episodes(self.batch.size)

    def start(self) -> None:
        self._reset(self._seeds)
        self._reported = time.perf_counter()

    def share_with(self, workers: int) -> None:
        """From the next rollout, run this worker's share of the envs, unless it nearly does."""
        wanted, size = self.task.algorithm.envs_per_worker(workers), self.batch.size
        near = max(wanted, size) < RESIZE_RATIO * min(wanted, size)
        self.agent.workers = workers
        self.agent.next_envs = None if near else partial(self._new_batch, wanted)

    def _new_batch(self, size: int) -> Batch:
        calls, self.batch = self.batch.calls, self.task.environment.batch(size)
        self.batch.calls = calls
        self._reset(self._seeds.spawn(1)[0])
        return self.batch

    def _reset(self, seeds: np.random.SeedSequence) -> None:
        """Reset the envs, and stagger their episodes if asked to."""
        batch, rng = self.batch, self.agent.rng
        batch.reset(seeds)
        if steps := self.task.algorithm.stagger:
            restart_at = rng.integers(steps, size=batch.size)
            for t in range(steps):
                batch.step(batch.spaces.random_actions(batch.rows, rng))
                batch.restart(restart_at == t)

    def compute(self, snapshot: Snapshot, repeats: int = 1) -> Push:
        """The mean of up to `repeats` successive gradients at the snapshot's weights."""
        began = time.perf_counter()
        self.load(snapshot)
        algorithm = self._algorithm
        repeats = min(repeats, algorithm.most_repeats(self.batch.size) or repeats)
        gradients = [self._next_gradient() for _ in range(repeats)]
        real = [one for one in gradients if one.vector is not None]
        gradient = (real or gradients)[-1]
        if len(real) > 1:
            gradient = gradient._replace(vector=add_up([one.vector for one in real]) / len(real))
        self.sequence += 1
        versions = snapshot.version, snapshot.target_version
        size = sum(one.size for one in real)
        share = None if algorithm.envs else algorithm.batch_share(self.batch.size) * size
        seconds = time.perf_counter() - began
        self._busy_seconds += seconds
        seen, to_pool, self.agent.to_pool = self._experience(), self.agent.to_pool, None
        seconds += self._pull_seconds
        push = Push(
            self.worker_id, self.sequence, *versions, gradient, seen, share, seconds, to_pool
        )
        self._pull_seconds = seconds if push.is_pull else 0.0
        return push

    def load(self, snapshot: Snapshot) -> None:
        agent, self.snapshot = self.agent, snapshot
        agent.updates, agent.env_steps = round(snapshot.batches), snapshot.env_steps
        agent.pooled, agent.overlap = snapshot.pooled, snapshot.overlap
        agent.signals = snapshot.signals
        agent.model.load(snapshot.weights, snapshot.scaling)
        if snapshot.target is not None:
            agent.target.load(snapshot.target, snapshot.scaling)
        elif self.task.algorithm.target_period:
            agent.target.rescale(snapshot.scaling)

    @cached_property
    def _algorithm(self) -> Algorithm:
        """Made for the first gradient, by when the server has said how many workers there are."""
        return self.task.algorithm.for_workers(self.agent.workers)

    @cached_property
    def _gradients(self) -> Iterator[Gradient]:
        return self._algorithm.gradients(self.agent)

    def _next_gradient(self) -> Gradient:
        gradient = next(self._gradients, None)
        if not isinstance(gradient, Gradient):
            raise RondelError("an algorithm's gradients method must yield Gradients for ever")
        return gradient

    def _experience(self) -> Experience | None:
        """Of the rollouts that have ended since the push before."""
        rollouts, self.agent.unreported = self.agent.unreported, []
        if not rollouts:
            return None
        episodes: list[tuple[float, int]] = []
        statistics = reduce(Statistics.merge, (self._measure(one, episodes) for one in rollouts))
        lengths = (length for _, length in episodes)
        self.agent.longest_episode = max([self.agent.longest_episode, *lengths])
        before, self._reported = self._reported, time.perf_counter()
        spent = self.agent.env_seconds, self._busy_seconds - self.agent.env_seconds
        self.agent.env_seconds = self._busy_seconds = 0.0
        infos, self.agent.episode_infos = self.agent.episode_infos, []
        signals, self.agent.unreported_signals = self.agent.unreported_signals, 0
        steps, seconds = int(statistics.rewards.size), self._reported - before
        return Experience(steps, seconds, statistics, episodes, *spent, infos, signals)

    def _measure(self, rollout: Rollout, episodes: list[tuple[float, int]]) -> Statistics:
        if (envs := rollout.real.shape[1]) != self._episodes.envs:
            self._follow_episodes(envs)
        return self.task.statistics(flat(rollout.rows), self._episodes.follow(rollout, episodes))

    def _follow_episodes(self, envs: int) -> None:
        from rondel.algos.rollout.episodes import Episodes  # imports Numba, which is slow

        self._episodes = Episodes(envs, whole=not self.task.algorithm.stagger)
