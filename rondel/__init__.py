"""Distributed reinforcement learning on Ray. Importing it registers circular pong."""

from __future__ import annotations

from pathlib import Path
from signal import raise_signal
from typing import TYPE_CHECKING, Any

from . import envs
from .algos.core.errors import RondelError

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from .algos.policy.evaluation import Score
    from .algos.policy.policy import Policy
    from .cluster.metrics.callback import Callback
    from .cluster.run import Result
    from .cluster.storage.locations import Location

__all__ = ["RondelError", "envs", "evaluate", "load_policy", "resume", "train"]


def train(
    algorithm: str | type | None = None,
    *,
    out: Location | None = None,
    config: Location | None = None,
    preset: str | None = None,
    address: str | None = None,
    callback: Callback | None = None,
    **settings: Any,
) -> Result:
    """Train as `rondel train` does. `settings` are its flags, with underscores.

    `env` may also be a function that returns a Gymnasium env, `network` a torch module class, and
    `algorithm` a subclass of `rondel.algorithm.Algorithm`. The result has the run's `location`
    and `summary`. `callback` gets each report, and ends the run by returning something true.
    """
    from .cluster import run
    from .cluster.config.resolve import resolve

    settings |= {"algorithm": algorithm} if algorithm else {}
    resolved = resolve(settings, Path(config) if config else None, preset)
    return _pass_on_signal(run.train(resolved, out, run.RunOptions(address, callback=callback)))


def resume(
    run_folder: Location,
    *,
    address: str | None = None,
    trust: bool = False,
    callback: Callback | None = None,
    **settings: Any,
) -> Result:
    """Go on from a run's latest checkpoint, as `rondel resume` does.

    `trust` allows code that the run names and that you have not used before.
    """
    from .cluster import run
    from .cluster.storage.trust import Trust

    options = run.RunOptions(address, callback=callback)
    return _pass_on_signal(run.resume(run_folder, settings, Trust(trust), options))


def load_policy(
    run_folder: Location,
    last: bool = False,
    *,
    network: Callable[..., Any] | None = None,
    algorithm: type | None = None,
    trust: bool = False,
) -> Policy:
    """A function from one raw observation, or a batch, to actions. It needs no Ray.

    It is the best-evaluated policy, or with `last` the latest. `network` and `algorithm` replace
    the classes that the run names. `trust` allows code that you have not used before.
    """
    from .cluster.evaluation.trained import Trained
    from .cluster.storage.trust import Trust

    return Trained(
        run_folder, last, Trust(trust), needs_env=False, network=network, algorithm=algorithm
    ).policy


def evaluate(
    run_folder: Location,
    episodes: int = 100,
    seed: int | None = None,
    last: bool = False,
    *,
    env: str | Callable[..., Any] | None = None,
    env_kwargs: dict[str, Any] | None = None,
    wrappers: Sequence[Any] | None = None,
    network: Callable[..., Any] | None = None,
    algorithm: type | None = None,
    trust: bool = False,
) -> Score:
    """Play greedy games as `rondel eval` does.

    `env_kwargs` replace or add to the run's. `env` and `wrappers` replace its own; a function gets
    those of the run's arguments that it takes and has not bound itself. The other keywords are
    those of `load_policy`.
    """
    from .cluster.evaluation.trained import Trained
    from .cluster.storage.trust import Trust

    code = {"env": env, "wrappers": wrappers, "network": network, "algorithm": algorithm}
    trained = Trained(run_folder, last, Trust(trust), True, env_kwargs, **code)
    return trained.evaluate(episodes, seed)


def _pass_on_signal(result: Result) -> Result:
    """The run is saved; now let Ctrl-C or SIGTERM do what the calling program expects."""
    if result.signal:
        raise_signal(result.signal)
    return result
