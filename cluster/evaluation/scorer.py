"""Plays and films the policies of one run."""

import logging
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np

from rondel.algos.env_io.vector import LoopBatch
from rondel.algos.policy.evaluation import EpisodeRunner, Game
from rondel.algos.policy.policy import Player, Policy
from rondel.algos.policy.video import Video
from rondel.algos.training.learner import State, snapshot_of
from rondel.algos.training.task import EVALUATION, Task
from rondel.cluster.config.settings import RunSettings
from rondel.cluster.reports import Clip

log = logging.getLogger("rondel")

CLIP_FRAMES, CLIP_SIDE = 100, 240


class Abandoned(Exception):
    """Games were left unfinished, as the run is to stop."""


class Scorer:
    def __init__(
        self, task: Task, settings: RunSettings, must_stop: Callable[[], object] = bool
    ) -> None:
        self._task, self._must_stop = task, must_stop
        self._policy = Policy(task.algorithm, task.spaces, task.seed)
        self._runner = EpisodeRunner(
            task.eval_environment, settings.eval_max_steps, task.algorithm.envs
        )
        self._frames = 0

    def warm_up(self) -> None:
        """Pay for imports and compilation now, so that they do not pass for a slow evaluation."""
        batch = self._runner.batch
        batch.reset(self._task.seeds(EVALUATION))
        batch.step(batch.spaces.random_actions(batch.rows, np.random.default_rng(0)))

    def progress(self) -> int:
        return self._runner.batch.calls + self._frames

    def play(self, policy: State, count: int, seeds: np.random.SeedSequence) -> list[Game]:
        self._policy.load(snapshot_of(policy))
        return self._runner.play(self._choose, count, seeds)

    def film(self, policy: State) -> Clip | None:
        """None if the env cannot draw itself here, which must not harm the run."""
        alone, batch = self._task.algorithm.envs == 1, self._runner.batch
        if isinstance(batch, LoopBatch) and "rgb_array" not in batch.first_env.metadata.get(
            "render_modes", ()
        ):
            return None
        self._policy.load(snapshot_of(policy))
        film = Video(self._task.eval_environment, Player(self._policy), policy["env_steps"])
        with self._runner.closed() if alone else nullcontext():
            try:
                return Clip(
                    policy["env_steps"], film.gif(CLIP_FRAMES, CLIP_SIDE, self._count_frame)
                )
            except Exception:
                log.debug("no clips", exc_info=True)
                return None

    def close(self) -> None:
        self._runner.close()

    def _choose(
        self, rows: np.ndarray, state: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        if self._must_stop():
            raise Abandoned
        return self._policy.choose(rows, state)

    def _count_frame(self) -> None:
        self._frames += 1
