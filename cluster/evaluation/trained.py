"""A finished or running run's policy, loaded without Ray."""

import logging
from contextlib import closing
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from rondel.algos.core.settings import Count, Whole
from rondel.algos.env_io.info import missing_key
from rondel.algos.env_io.make import Environment
from rondel.algos.env_io.spaces import Spaces, check_same_spaces
from rondel.algos.policy.evaluation import EpisodeRunner, Score
from rondel.algos.policy.policy import Policy
from rondel.algos.training.learner import policy_of, snapshot_of
from rondel.cluster.config.redaction import redacted
from rondel.cluster.config.resolve import Config
from rondel.cluster.config.settings import KWARGS
from rondel.cluster.config.validation import convert
from rondel.cluster.storage import locations
from rondel.cluster.storage.locations import Location
from rondel.cluster.storage.stored_settings import overrides
from rondel.cluster.storage.trust import CODE_SETTINGS, POLICY_SETTINGS, Trust

log = logging.getLogger("rondel")


class Trained:
    """`replacements` take the place of the run's own `env`, `wrappers`, `network` or `algorithm`.

    It plays where the run's evaluations did, with `env_kwargs` laid over the arguments there.
    With `needs_env` off, only the policy may be used, and the run's env need not be trusted.
    """

    def __init__(
        self,
        location: Location,
        last: bool = False,
        trust: Trust = Trust(),  # noqa: B008 (it is immutable)
        needs_env: bool = True,
        env_kwargs: dict[str, Any] | None = None,
        **replacements: Any,
    ) -> None:
        checkpoint = locations.load(location)
        given = {key: value for key, value in replacements.items() if value is not None}
        if isinstance(given.get("env"), str) and given["env"] != checkpoint.config["env"]:
            given |= {name: {} for name in KWARGS} | {"index_kwarg": None}  # of another env
        keys = CODE_SETTINGS if needs_env else POLICY_SETTINGS
        given = overrides(location, checkpoint.config, given, trust, keys)
        config = Config.of(checkpoint.config | given)
        more = convert("env_kwargs", dict[str, Any], env_kwargs)
        self.config = config = config.with_run(eval_env_kwargs=config.run.eval_env_kwargs | more)
        if not (last or checkpoint.best):
            log.warning("this run has no evaluation yet, so its latest policy is used")
        spaces = Spaces.described(checkpoint.spaces)
        self.policy = Policy(config.algorithm, spaces, config.run.seed or 0)
        state = checkpoint.best if checkpoint.best and not last else policy_of(checkpoint.state)
        self.policy.load(snapshot_of(state))

    def environment(self) -> Environment:
        """Checked against the policy."""
        environment, spaces = self.config.eval_environment.settled()
        check_same_spaces(self.policy.spaces, spaces)
        return environment

    def evaluate(self, episodes: int, seed: int | None) -> Score:
        episodes = convert("episodes", Count, episodes)
        seed = convert("seed", Whole | None, seed)
        with redacted(self.config.run.env_arguments):
            score = self._score(episodes, seed)
        for key in set(self.config.run.info_keys) - score.info.keys():
            log.warning(missing_key(key))
        return score

    def _score(self, episodes: int, seed: int | None) -> Score:
        environment = self.environment()
        seeds = np.random.SeedSequence(seed)
        runner = EpisodeRunner(
            environment, self.config.run.eval_max_steps, self.config.algorithm.envs
        )
        # More threads would gain nothing, and would slow down a run on the same machine.
        with closing(runner), threadpool_limits(1, "blas"):
            return runner.score(self.policy.choose, episodes, seeds)
