"""A run from start to end."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from ..algos.core.errors import RondelError
from ..algos.core.job import Job
from ..algos.core.learner import snapshot_of
from ..algos.core.paths import build_model
from ..algos.core.policy import Policy
from ..algos.core.process import process_restored
from . import places, yaml_files
from .checkpoint import Checkpoint
from .config import Config, resumed
from .places import Location, Place
from .publishing import published
from .ray_session import Session, allowed_cores, head_start, ray_session, starts_own_ray
from .recorder import Progress, Recorder
from .reports import Engine
from .signals import StopSignals

log = logging.getLogger("rondel")

SIMULATED_WORKERS = 2


@dataclass(frozen=True)
class Result:
    """Where a run is, and its summary.json."""

    location: str
    summary: dict[str, Any]
    signal: int | None = None  # the one that interrupted it


@dataclass
class Launch:
    """How this invocation runs, apart from the settings that a run keeps."""

    address: str | None = None
    on_open: Callable[[Place, Config], None] | None = None
    watch: Callable[[Progress], None] | None = None
    session: Session | None = None  # of a Ray that is already up
    forking: Sequence[str] = ()  # for a Ray that is still to start
    started: float = field(default_factory=time.monotonic)


def train(config: Config, out: Location | None, launch: Launch) -> Result:
    with _begun(config, launch) as (config, job, launch):
        label = f"{config.name}-{config.values()['env']}"
        with places.writing(out or places.new_location(label), new=True) as place:
            try:
                return _run(place, config, job, Checkpoint({}, job.spaces.describe()), launch)
            finally:
                place.folder.clear_if_unused()


def resume(location: Location, settings: Mapping[str, Any], launch: Launch) -> Result:
    with places.writing(location, new=False) as place, ExitStack() as stack:
        checkpoint = place.folder.load()
        config = resumed(checkpoint.config, place.folder.config, settings)
        config, job, launch = stack.enter_context(_begun(config, launch))
        checkpoint.check_fits(job.spaces)
        Policy(job.algorithm, job.spaces, job.seed).load(snapshot_of(checkpoint.state))  # it fits
        if any(config.values()[key] != checkpoint.config[key] for key in ("env", "env_kwargs")):
            checkpoint.history.best_eval_return = None  # a score in another env is no bar here
        steps = checkpoint.state["env_steps"]
        if config.run.steps and steps >= config.run.steps:
            raise RondelError(
                f"the run has taken {steps:,} steps, and its limit is {config.run.steps:,}; "
                "give a larger --steps, or --seconds"
            )
        log.info(f"resuming from step {steps:,}")
        return _run(place, config, job, checkpoint, launch)


@contextmanager
def _begun(config: Config, launch: Launch) -> Iterator[tuple[Config, Job, Launch]]:
    """The actors' imports take longest, so they begin before our own checks and Ray's start."""
    early = head_start(launch.address, config.algorithm) if config.run.ray else nullcontext([])
    with early as forking:
        yield *_prepare(config, launch), replace(launch, forking=forking)


def _prepare(config: Config, launch: Launch) -> tuple[Config, Job]:
    """Everything that can be checked before Ray starts."""
    if launch.address and not config.run.ray:
        raise RondelError("--address needs Ray, so it cannot go with --no-ray")
    local = not config.run.ray or starts_own_ray(launch.address)
    if local and not config.run.workers:
        config = config.with_run(workers=allowed_cores() if config.run.ray else SIMULATED_WORKERS)
    config, job = config.prepare()
    yaml_files.dump(config.values())
    if local:
        job.algorithm.check(job.spaces, config.run.workers or 0)
    if local and job.device != "cpu":
        build_model(job.algorithm, job.spaces, job.seed, job.device)
    return config, job


def _run(place: Place, config: Config, job: Job, checkpoint: Checkpoint, launch: Launch) -> Result:
    checkpoint.config = config.values()
    place.folder.write_config(checkpoint.config)
    if launch.on_open:
        launch.on_open(place, config)
    recorder = Recorder(place.folder, config.run, checkpoint, launch.started, launch.watch)
    with StopSignals() as signals, ExitStack() as stack:
        try:
            engine = stack.enter_context(_engine(place, config, job, checkpoint, launch))
            stack.enter_context(published(place.folder.path))
            signals.install()  # Ray has replaced the handler for SIGTERM
            status = _drive(engine, recorder, signals, place)
        except SystemExit:  # how Ray Tune stops a trial early
            recorder.close(recorder.save("stopped"))
            raise
        except Exception as error:
            with suppress(RondelError, OSError):  # the first cause matters more
                recorder.close(recorder.save("failed", str(error)))
            raise
        summary = recorder.save(status)
        recorder.close(summary)
        return Result(place.location, summary, signals.received)


def _drive(engine: Engine, recorder: Recorder, signals: StopSignals, place: Place) -> str:
    while not (recorder.finished or recorder.reached or signals.received or place.lost()):
        for news in engine.poll():
            recorder.take(news)
    status = "solved" if recorder.reached else "finished" if recorder.finished else "interrupted"
    for news in engine.stop():
        recorder.take(news)
    if status != "interrupted":
        recorder.save("running")
        for late in engine.last_evaluation():
            if late:
                recorder.take(late)
            if signals.received:
                break
    return status


@contextmanager
def _engine(
    place: Place, config: Config, job: Job, start: Checkpoint, launch: Launch
) -> Iterator[Engine]:
    if not config.run.ray:
        from .solo import Solo

        with process_restored(), closing(Solo(job, config.run, start, place.folder)) as solo:
            yield solo
        return
    from .supervisor import Supervisor

    workers = config.run.workers or 0
    # Without a nursery Ray starts a process early for each CPU, so count server and evaluator.
    own = ray_session(launch.address, workers + 2, workers, launch.forking, runtime_envs=False)
    with (
        nullcontext(launch.session) if launch.session else own as session,
        closing(Supervisor(job, config.run, start, place.folder, session)) as supervisor,
    ):
        yield supervisor
