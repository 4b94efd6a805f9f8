"""Tries settings × seeds, and ranks them.

Ray Tune queues the trials and stops those that lag behind. Each trial is an ordinary run folder.
"""

import contextlib
import itertools
import json
import logging
import math
import statistics
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rondel.algos.core.errors import RondelError
from rondel.algos.env_io.info import missing_key
from rondel.algos.training.metrics import info_tag
from rondel.cluster.config import yaml_files
from rondel.cluster.config.resolve import Config
from rondel.cluster.config.settings import LIMITS
from rondel.cluster.metrics.recorder import Progress
from rondel.cluster.run import RunOptions, train
from rondel.cluster.runtime.cleanup import Cleanup
from rondel.cluster.runtime.private_ray import environ
from rondel.cluster.runtime.publishing import published
from rondel.cluster.runtime.ray_queries import allowed_cores
from rondel.cluster.runtime.session import (
    Session,
    preloading,
    ray_session,
    starts_own_ray,
)
from rondel.cluster.runtime.signals import hangup_as_sigterm
from rondel.cluster.storage import locations
from rondel.cluster.storage.atomic import write_atomically
from rondel.cluster.storage.folder import RunFolder
from rondel.cluster.storage.init_from import shipped_copy, with_shape_of_source
from rondel.cluster.storage.locations import Location, is_uri

log = logging.getLogger("rondel")

MOST_TRIALS = 10_000
WINNER = "best.yaml"
GRACE_SHARE = 0.3  # the share of its budget that every trial gets
TUNE_ENVIRON = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints its tables even when asked for silence
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # reports have no score at first
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "600",
}


class Candidate(NamedTuple):
    """One combination of the settings being tried."""

    choices: dict[str, Any]
    config: Config


class Ranking(NamedTuple):
    """What trials are compared by: the greedy return, or the mean of a key in the env's `info`."""

    key: str | None = None
    lowest_wins: bool = False

    @property
    def tag(self) -> str:
        return info_tag(self.key, evaluation=True) if self.key else "eval/mean_reward"

    @property
    def sign(self) -> int:
        return -1 if self.lowest_wins else 1


class CandidateResult(NamedTuple):
    """How a candidate did in the last evaluation of each seed that has one."""

    number: int
    choices: dict[str, Any]
    returns: list[float]
    statuses: list[str]
    scores: list[float]  # what it is ranked by

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.scores) if self.scores else None

    def rank_key(self, ranking: Ranking) -> tuple[bool, float]:
        """A candidate with a failed or lost seed ranks below all that have none."""
        complete = set(self.statuses) <= {"finished", "stopped"}
        complete &= len(self.scores) == len(self.statuses)
        return complete, -math.inf if self.mean is None else ranking.sign * self.mean


def candidates(base: Config, grid: Mapping[str, Sequence[Any]], seeds: int) -> list[Candidate]:
    """Every combination of the values in `grid`. Raises if any of them is invalid."""
    if (count := seeds * math.prod(map(len, grid.values()))) > MOST_TRIALS:
        raise RondelError(f"that makes {count:,} trials, and the limit is {MOST_TRIALS:,}")
    if fixed := {"algorithm", "seed", "env", "tuned", "workers", *LIMITS} & grid.keys():
        raise RondelError(f"{', '.join(sorted(fixed))} must be the same for all candidates")
    if (source := base.run.init_from) and not (is_uri(source) or shipped_copy(source).exists()):
        base = base.with_run(init_from=str(locations.local_path(source).absolute()))
    result = []
    for values in itertools.product(*grid.values()):
        choices = dict(zip(grid, values, strict=True))
        config, _ = with_shape_of_source(base.with_settings(choices)).prepare()
        result.append(Candidate(choices, config))
    return result


def sweep(
    entries: list[Candidate],
    seeds: range,
    out: Location | None,
    address: str | None,
    early_stop: bool,
    ranking: Ranking = Ranking(),  # noqa: B008 (it is immutable)
) -> tuple[str, list[CandidateResult]]:
    """Returns the sweep's folder and the ranking, best first. Writes both into that folder."""
    workers = entries[0].config.run.workers or 1
    cpus = max(allowed_cores(), workers) if starts_own_ray(address) else 0
    with (
        locations.writing(
            out or locations.new_location(f"sweep-{entries[0].config.name}"), True
        ) as open_run,
        preloading(address, entries[0].config.algorithm) as forkserver_args,
        ray_session(address, cpus, cpus, forkserver_args) as session,
        published(open_run),
    ):
        root = open_run.folder.path.absolute()
        log.info(
            f"{len(entries) * len(seeds)} trials of {workers} worker(s), in {open_run.location}"
        )
        trials = {
            _trial_folder(root, number, seed): config.with_run(seed=seed, workers=workers).values()
            for seed in seeds
            for number, (_, config) in enumerate(entries)
        }
        # Trials that wait for room make an autoscaler add machines, which only --workers may do.
        at_once = 0 if entries[0].config.run.workers else _free_places(entries[0].config, session)
        _run_trials(trials, workers, at_once, session, early_stop, ranking)
        results = [
            _read_result(root, n, one.choices, seeds, ranking.key) for n, one in enumerate(entries)
        ]
        results.sort(key=lambda result: result.rank_key(ranking), reverse=True)
        if not results[0].returns:
            raise RondelError(f"no trial got as far as an evaluation; see {open_run.location}")
        if ranking.key and not any(result.scores for result in results):
            raise RondelError(
                f"{missing_key(ranking.key)}. `rondel compare` ranks the trials in "
                f"{open_run.location} by their return"
            )
        rows = [result._asdict() | {"mean": result.mean} for result in results]
        write_atomically(root / "ranking.json", json.dumps(rows, indent=2).encode())
        winner = entries[results[0].number].config.with_run(seed=None, workers=workers)
        write_atomically(root / WINNER, yaml_files.dump(winner.values()).encode())
        return open_run.location, results


def _free_places(config: Config, session: Session) -> int:
    from rondel.cluster.engines.placement import free_places

    return max(len(free_places(session.gpu_share if config.run.device == "cuda" else 0, [])), 1)


def _trial_folder(root: Path, number: int, seed: int) -> Path:
    return root / f"trial-{number}-seed-{seed}"


def _read_result(
    root: Path, number: int, choices: dict[str, Any], seeds: range, key: str | None
) -> CandidateResult:
    result = CandidateResult(number, choices, [], [], [])
    for seed in seeds:
        summary: dict[str, Any] = {"status": "not run"}
        with contextlib.suppress(FileNotFoundError):
            summary = json.loads(RunFolder(_trial_folder(root, number, seed)).summary.read_bytes())
        result.statuses.append(summary["status"])
        if summary.get("last_eval_return") is not None:
            result.returns.append(score := summary["last_eval_return"])
            if (score := summary.get("last_eval_info", {}).get(key) if key else score) is not None:
                result.scores.append(score)
    return result


def _run_trials(
    trials: dict[Path, dict[str, Any]],
    workers: int,
    at_once: int,
    session: Session,
    early_stop: bool,
    ranking: Ranking,
) -> None:
    """Trains each run folder in `trials` with its settings, at most `at_once` unless 0."""
    import ray
    from ray import tune
    from ray.tune.progress_reporter import TrialProgressCallback
    from ray.tune.schedulers import MedianStoppingRule

    class Announcer(TrialProgressCallback):  # in place of Tune's own
        def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
            log.info(f"{Path(trial.config['folder']).name} has ended")

    # A trial holds a CPU for each of its workers, so trials queue rather than share. Its driver
    # stays on this node, where the sweep's folder is; its other actors go with its workers.
    here = {f"node:{ray.util.get_node_ip_address()}": 0.001}
    on_gpu = next(iter(trials.values()))["device"] == "cuda"
    worker = {"CPU": 1.0} | ({"GPU": session.gpu_share} if on_gpu else {})
    bundles = tune.PlacementGroupFactory([here] + [worker] * workers)
    # Any finite slice would pause trials, which would then start again from nothing.
    never: Any = math.inf
    rule = MedianStoppingRule(
        "done_share", "score", "max", grace_period=GRACE_SHARE, min_time_slice=never
    )
    settings = {str(folder): values for folder, values in trials.items()}
    with Cleanup() as scratch, environ(TUNE_ENVIRON), hangup_as_sigterm():
        tune.Tuner(
            tune.with_resources(
                tune.with_parameters(
                    _train_trial, settings=settings, session=session, ranking=ranking
                ),
                bundles,
            ),
            param_space={"folder": tune.grid_search(list(settings))},
            tune_config=tune.TuneConfig(
                max_concurrent_trials=at_once or None,
                # Or a trial would ask for room just before the one that it follows has left.
                reuse_actors=bool(at_once) and not session.own,
                scheduler=rule if early_stop else None,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=str(scratch.folder), verbose=0, callbacks=[Announcer()]
            ),
        ).fit()


def _train_trial(
    choice: dict[str, str], settings: dict[str, dict[str, Any]], session: Session, ranking: Ranking
) -> None:
    from ray import tune

    session.enter()
    sys.unraisablehook = show_unless_exiting
    config = Config.of(settings[choice["folder"]])

    def report(progress: Progress) -> None:
        share = config.run.share_done(progress.env_steps, progress.seconds)
        if share < 1 and ranking.tag in progress.scalars:
            tune.report(
                {"done_share": share, "score": ranking.sign * progress.scalars[ranking.tag]}
            )

    tune.report({"done_share": 0})  # the stopping rule fails on a trial that ends with no report
    train(config, choice["folder"], RunOptions(watch=report, session=session))


def show_unless_exiting(event: Any) -> None:
    """Ray ends a finished trial by SIGTERM, whose SystemExit may come up within a finalizer."""
    if event.exc_type is not SystemExit:
        sys.__unraisablehook__(event)
