"""Evaluates and films the policies of one run."""

import logging

import numpy as np

from ..algos.core.evaluation import Judge
from ..algos.core.film import Film
from ..algos.core.job import EVALUATION, Job
from ..algos.core.learner import State, snapshot_of
from ..algos.core.policy import Policy
from .reports import Clip, Evaluation
from .settings import RunSettings

log = logging.getLogger("rondel")

CLIP_FRAMES, CLIP_SIDE = 100, 240


class Examiner:
    def __init__(self, job: Job, settings: RunSettings) -> None:
        self._job, self._settings = job, settings
        self._policy = Policy(job.algorithm, job.spaces, job.seed)
        self._judge = Judge(job.environment, settings.eval_max_steps, job.algorithm.envs)
        self._frames = 0

    def warm_up(self) -> None:
        """Pay for imports and compilation now, so that they do not pass for a slow evaluation."""
        batch, actions = self._judge.batch, self._job.spaces.actions
        batch.reset(self._job.seeds(EVALUATION))
        batch.step(actions.mode(np.zeros((batch.size, actions.width))))

    def progress(self) -> int:
        return self._judge.batch.calls + self._frames

    def evaluate(self, policy: State, final: bool = False) -> Evaluation:
        """On games that no other evaluation of this run has seen."""
        self._policy.load(snapshot_of(policy))
        seeds = self._job.seeds(EVALUATION, policy["env_steps"], int(final))
        goal = None if final else self._settings.stop_return
        episodes = self._settings.eval_episodes
        return Evaluation(policy, *self._judge.trial(self._policy.choose, episodes, seeds, goal))

    def film(self, policy: State) -> Clip | None:
        """None if the env cannot draw itself here, which must not harm the run."""
        self._policy.load(snapshot_of(policy))
        try:
            film = Film(self._job.environment, self._policy, policy["env_steps"])
            return Clip(policy["env_steps"], film.gif(CLIP_FRAMES, CLIP_SIDE, self._count_frame))
        except Exception:
            log.debug("no clips", exc_info=True)
            return None

    def close(self) -> None:
        self._judge.close()

    def _count_frame(self) -> None:
        self._frames += 1
