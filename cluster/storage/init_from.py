"""Starts a new run from another's best policy."""

import hashlib
from pathlib import Path
from typing import Any

from rondel.algos.core.errors import RondelError
from rondel.algos.env_io.spaces import Spaces, check_same_spaces
from rondel.algos.networks.normalizer import Moments
from rondel.algos.policy.policy import Policy
from rondel.algos.training.learner import Learner, State, policy_of, snapshot_of, statistics_of
from rondel.algos.training.task import Task
from rondel.cluster.config.resolve import Config
from rondel.cluster.config.settings import FIXED

from . import locations
from .checkpoint import Checkpoint
from .trust import Trust

# The settings that give the weights their meaning.
SHAPE = [*(key for key in FIXED if key not in ("algorithm", "seed", "tuned", "atari")), "network"]
SAME_NETWORKS = {"a3c", "ppo"}
# The old statistics count as at most this many steps, so that they can follow a changed env.
MOST_INHERITED_STEPS = 100_000


def shipped_copy(location: str) -> Path:
    """Where a job finds a run from its submitter's machine, within its working directory."""
    return Path(f"rondel-init-from-{hashlib.sha256(location.encode()).hexdigest()[:16]}")


def _load(location: str) -> Checkpoint:
    return locations.load(copy if (copy := shipped_copy(location)).exists() else location)


def with_shape_of_source(config: Config) -> Config:
    """`config`, with the source run's network wherever it has not been given another."""
    if not (location := config.run.init_from):
        return config
    source, own = _load(location).config, config.values()
    names = source["algorithm"], config.name
    if names[0] != names[1] and not {*names} <= SAME_NETWORKS and ":" not in "".join(names):
        raise RondelError(
            f"{location} was trained with {names[0]}, whose network {names[1]} cannot use; "
            f"name {names[0]} as the learner"
        )
    taken: dict[str, Any] = {key: source[key] for key in SHAPE if key in source and key in own}
    for key in [key for key in taken if config.given is None or key in config.given - config.tuned]:
        if taken.pop(key) != own[key] and key != "network":  # whose class may have moved
            raise RondelError(
                f"init_from needs the {key} of {location}, {source[key]}, not {own[key]}"
            )
    if taken.get("network"):
        try:
            Trust().check(location, source, ["network"])
        except RondelError:
            raise RondelError(
                f"{location} has the network {source['network']!r}, which you have not used on "
                "this machine. If you trust it, give it as --network"
            ) from None
    return config.with_settings(taken)


def initial_state(location: str, task: Task) -> State:
    """That of a learner with the source's best weights, normalisation and count of signals."""
    source = _load(location)
    problem = f"the env's spaces are not those that {location} learned in"
    check_same_spaces(Spaces.described(source.spaces), task.spaces, problem, to_learn=True)
    snapshot = snapshot_of(source.best or policy_of(source.state))
    Policy(task.algorithm, task.spaces, task.seed).load(snapshot)  # checks that they fit
    learner, known = (
        Learner(task.learner_spec(), snapshot.weights),
        statistics_of(source.state | source.best),
    )
    learner.scaling, learner.counters.signals = snapshot.scaling, source.state["signals"]
    learner.statistics = known._replace(
        observations=_discounted(known.observations), rewards=_discounted(known.rewards)
    )
    return learner.state()


def _discounted(moments: Moments) -> Moments:
    share = MOST_INHERITED_STEPS / max(moments.size, MOST_INHERITED_STEPS)
    return Moments(moments.size * share, moments.mean, moments.scatter * share)
