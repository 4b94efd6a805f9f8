"""A run from start to end."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from rondel.algos.core.errors import RondelError
from rondel.algos.env_io.spaces import Spaces, check_same_spaces
from rondel.algos.policy.policy import Policy
from rondel.algos.training.learner import snapshot_of
from rondel.algos.training.task import Task, process_restored
from rondel.cluster.config.resolve import Config, resumed
from rondel.cluster.config.settings import KWARGS, RunSettings
from rondel.cluster.metrics.callback import Callback, watcher
from rondel.cluster.metrics.recorder import Progress, Recorder
from rondel.cluster.runtime.publishing import published
from rondel.cluster.runtime.ray_queries import allowed_cores
from rondel.cluster.runtime.session import (
    CLUSTER_GPU_SHARE,
    Session,
    preloading,
    ray_session,
    starts_own_ray,
)
from rondel.cluster.runtime.signals import StopSignals
from rondel.cluster.storage.checkpoint import Checkpoint
from rondel.cluster.storage.locations import Location, OpenRun

from .config import yaml_files
from .config.redaction import redact, redacted
from .reports import Engine
from .storage import init_from, locations, stored_settings
from .storage.folder import RunFolder
from .storage.trust import CODE_SETTINGS, Trust, remember

log = logging.getLogger("rondel")

SIMULATED_WORKERS = 2


@dataclass(frozen=True)
class Result:
    """Where a run is, and its summary.json."""

    location: str
    summary: dict[str, Any]
    signal: int | None = None  # the signal that interrupted the run, if any


@dataclass
class RunOptions:
    """How one call of `train` or `resume` runs. Unlike settings, these are not stored."""

    address: str | None = None
    on_start: Callable[[OpenRun, Config], None] | None = None  # called once the folder is open
    watch: Callable[[Progress], object] | None = None  # gets each report; true stops the run
    session: Session | None = None  # set if the caller has already started Ray
    forkserver_args: Sequence[str] = ()  # makes a Ray that we start use the forkserver
    callback: Callback | None = None  # the user's, in place of `watch`
    started: float = field(default_factory=time.monotonic)


def train(config: Config, out: Location | None, options: RunOptions) -> Result:
    with (
        redacted(config.run.env_arguments),
        _prepared(init_from.with_shape_of_source(config), options) as (config, task, options),
    ):
        source = config.run.init_from
        start = Checkpoint(
            {}, task.spaces.describe(), init_from.initial_state(source, task) if source else {}
        )
        label = f"{config.name}-{config.values()['env']}"
        with _writing(out or locations.new_location(label), new=True) as open_run:
            try:
                return _run(open_run, config, task, start, options)
            finally:
                if not open_run.folder.checkpoints():  # there is nothing to resume or evaluate
                    open_run.folder.clear()


def resume(
    location: Location, settings: Mapping[str, Any], trust: Trust, options: RunOptions
) -> Result:
    trust.check_working_directory(location)  # Ray's processes import from it in any case
    with _writing(location, new=False) as open_run, ExitStack() as stack:
        checkpoint = open_run.folder.load()
        config = _resumed_config(open_run, checkpoint, settings, trust)
        stack.enter_context(redacted(config.run.env_arguments))
        config, task, options = stack.enter_context(_prepared(config, options))
        check_same_spaces(Spaces.described(checkpoint.spaces), task.spaces, exactly=True)
        # Loading the weights checks that they fit the network.
        Policy(task.algorithm, task.spaces, task.seed).load(snapshot_of(checkpoint.state))
        steps = checkpoint.state["env_steps"]
        if config.run.steps and steps >= config.run.steps:
            raise RondelError(
                f"the run has taken {steps:,} steps, and its limit is {config.run.steps:,}; "
                "give a larger --steps, or --seconds"
            )
        _keep_best_of_earlier_env(open_run.folder, checkpoint, config.values())
        log.info(f"resuming from step {steps:,}")
        return _run(open_run, config, task, checkpoint, options)


@contextmanager
def _writing(location: Location, new: bool) -> Iterator[OpenRun]:
    """Closing a run may upload it one last time, which a further signal must not cut short."""
    with ExitStack() as closing_down, locations.writing(location, new) as open_run:
        try:
            yield open_run
        finally:
            closing_down.enter_context(StopSignals())


def _resumed_config(
    open_run: OpenRun, checkpoint: Checkpoint, settings: Mapping[str, Any], trust: Trust
) -> Config:
    saved, edited = checkpoint.config, stored_settings.config_file(open_run.folder, checkpoint)
    given = stored_settings.overrides(
        open_run.location, saved | edited, settings, trust, CODE_SETTINGS
    )
    return resumed(saved, edited, given, open_run.folder.config)


def _keep_best_of_earlier_env(
    folder: RunFolder, checkpoint: Checkpoint, settings: Mapping[str, Any]
) -> None:
    """Scores in different envs cannot be compared, so each env has a best policy of its own."""
    changed = any(settings[key] != checkpoint.config[key] for key in ("env", "wrappers", *KWARGS))
    unnamed = "<" in settings["env"]  # a lambda or a partial, which may have changed unseen
    if checkpoint.best and (changed or unnamed):
        name = folder.keep_earlier_env(checkpoint)
        log.info(f"the best policy so far is kept in the run's subfolder {name}")
    if changed:
        checkpoint.best = {}
        checkpoint.history.best_eval_return = checkpoint.history.best_selection_return = None


@contextmanager
def _prepared(config: Config, options: RunOptions) -> Iterator[tuple[Config, Task, RunOptions]]:
    """Check the settings while the forkserver imports the actors' modules, which takes longer."""
    forkserver = (
        preloading(options.address, config.algorithm) if config.run.ray else nullcontext([])
    )
    with forkserver as forkserver_args:
        yield *_check(config, options), replace(options, forkserver_args=forkserver_args)


def _check(config: Config, options: RunOptions) -> tuple[Config, Task]:
    """Check all that can be checked before Ray starts, and fill in the remaining defaults."""
    if options.callback is not None and not callable(options.callback):
        raise RondelError(f"callback must be one function, not a {type(options.callback).__name__}")
    if options.address and not config.run.ray:
        raise RondelError("--address needs Ray, so it cannot go with --no-ray")
    local = not config.run.ray or starts_own_ray(options.address)
    if local and not config.run.workers:
        config = config.with_run(workers=_local_workers(config.run))
    config, task = config.prepare()
    if local and config.run.ray:  # cores that no worker has go to an env that can use threads
        threads = max(allowed_cores() // (config.run.workers or 1), 1)
        task = replace(task, environment=replace(task.environment, threads=threads))
    yaml_files.dump(config.values())  # raises if the settings cannot be stored
    if local:
        task.algorithm.check(task.spaces, config.run.workers or 0)
    if local and task.device != "cpu":
        task.algorithm.model(task.spaces, task.seed, task.device)
    return config, task


def _local_workers(settings: RunSettings) -> int:
    """A GPU is shared as on a cluster. More workers would bring it smaller batches, in turns."""
    if not settings.ray:
        return SIMULATED_WORKERS
    if settings.device != "cuda":
        return allowed_cores()
    import torch

    return min(allowed_cores(), round(max(torch.cuda.device_count(), 1) / CLUSTER_GPU_SHARE))


def _run(
    open_run: OpenRun, config: Config, task: Task, checkpoint: Checkpoint, options: RunOptions
) -> Result:
    checkpoint.config = config.values()
    remember(checkpoint.config)
    open_run.folder.write_config(checkpoint.config)
    if options.on_start:
        options.on_start(open_run, config)
    watch = (
        watcher(options.callback, task, open_run.location) if options.callback else options.watch
    )
    recorder = Recorder(open_run.folder, config.run, checkpoint, options.started, watch)
    with StopSignals() as signals, ExitStack() as stack:
        try:
            engine = stack.enter_context(
                _engine(open_run, config, task, checkpoint, options, signals)
            )
            stack.enter_context(published(open_run))
            signals.install()  # Ray has replaced the handler for SIGTERM
            status = _train_until_stopped(engine, recorder, signals, open_run)
        except SystemExit:  # how Ray Tune stops a trial early
            recorder.close(recorder.save("stopped"))
            raise
        except Exception as error:
            with suppress(RondelError, OSError):  # a failure to save must not hide `error`
                recorder.close(
                    recorder.save("failed", redact(str(error), config.run.env_arguments))
                )
            raise
        summary = recorder.save(status)
        recorder.close(summary)
        return Result(open_run.location, summary, signals.received)


def _train_until_stopped(
    engine: Engine, recorder: Recorder, signals: StopSignals, open_run: OpenRun
) -> str:
    while not (recorder.finished or recorder.reached or signals.received or open_run.lost()):
        for event in engine.poll():
            recorder.take(event)
    ended = recorder.reached or recorder.finished
    for event in engine.stop():
        recorder.take(event)
    if ended:
        recorder.save("running")
        for evaluation in engine.last_evaluation():
            if evaluation:
                recorder.take(evaluation)
            if signals.received:
                break
        recorder.show()
    if recorder.reached or recorder.stopped:
        return "solved" if recorder.reached else "stopped"
    return "finished" if ended else "interrupted"


@contextmanager
def _engine(
    open_run: OpenRun,
    config: Config,
    task: Task,
    start: Checkpoint,
    options: RunOptions,
    signals: StopSignals,
) -> Iterator[Engine]:
    if not config.run.ray:
        from rondel.cluster.engines.local import LocalEngine

        with (
            process_restored(),
            closing(
                LocalEngine(task, config.run, start, open_run.folder, lambda: signals.received)
            ) as engine,
        ):
            yield engine
        return
    from rondel.cluster.engines.supervisor import Supervisor

    workers = config.run.workers or 0
    # Without a forkserver Ray starts a process early for each CPU, so count server and evaluator.
    new_session = ray_session(
        options.address, workers + 2, workers, options.forkserver_args, runtime_envs=False
    )
    with (
        nullcontext(options.session) if options.session else new_session as session,
        closing(Supervisor(task, config.run, start, open_run.folder, session)) as supervisor,
    ):
        yield supervisor
