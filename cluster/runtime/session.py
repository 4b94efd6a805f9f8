"""Starts a private Ray on this machine, or attaches to a cluster."""

import logging
import os
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

from rondel.algos.algorithm import Algorithm
from rondel.algos.core.errors import RondelError
from rondel.cluster.storage.locations import job_id

from .cleanup import Cleanup
from .forkserver import forkserver
from .private_ray import PRIVATE_ENVIRON, import_for_loopback, private_ray
from .ray_queries import allowed_cores, internals_are_tested, is_connected_to
from .shipping import stage

PLAYING_MODULES = (  # which compile as they are imported
    "rondel.algos.rollout.episodes",
    "rondel.algos.rollout.scan",
    "rondel.algos.env_io.sampling",
)
ACTOR_MODULES = (
    "rondel.cluster.actors.worker",
    "rondel.cluster.actors.evaluator",
    "rondel.algos.training.adam",
    *PLAYING_MODULES,
    # Ray imports these as each actor starts.
    "ray._common.pydantic_compat",
    "ray._common.usage.usage_lib",
    "ray._private.arrow_serialization",
    "pyarrow.json",
    "pydantic.v1",
)
CLUSTER_GPU_SHARE = 0.25
CROWD = 4  # workers for each core
TOKEN_ADVICE = (
    "cannot authenticate with the cluster. Set RAY_AUTH_TOKEN to what `ray get-auth-token` prints "
    "on the head, or set RAY_AUTH_MODE=disabled if the cluster runs without authentication"
)


class Session(NamedTuple):
    """The Ray that a run uses."""

    own: bool  # whether we started it, for this run alone
    environ: dict[str, str]  # variables that an actor must set to see what the driver sees
    path: list[str]  # likewise, for the front of `sys.path`
    gpu_share: float = CLUSTER_GPU_SHARE  # the part of a GPU that each worker reserves
    crowded: bool = False  # whether there are far more workers than cores, as for an env that waits

    def enter(self) -> None:
        """Call this in an actor, before any code of the user's."""
        os.environ.update(self.environ)
        sys.path[:0] = self.path


def starts_own_ray(address: str | None) -> bool:
    return address in (None, "local") and not _ray_is_started() and not job_id()


def _ray_is_started() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def check_address(address: str | None) -> None:
    """A process can use only one Ray, so refuse an address that names another."""
    if address == "local" and job_id():
        raise RondelError("a Ray job runs on its own cluster, so its address cannot be local")
    if address is None or address == "auto" or not _ray_is_started():
        return
    import ray

    if address != "local":
        _check_form(address)
        with suppress(OSError, ValueError):  # an unknown host is not the one that we are on
            if is_connected_to(address):
                return
    raise RondelError(
        f"cannot use the address {address}: this process is already connected to the Ray at "
        f"{ray.get_runtime_context().gcs_address}. Leave the address out to train there, or "
        "call ray.shutdown() first"
    )


def preloading(address: str | None, algorithm: Algorithm) -> AbstractContextManager[list[str]]:
    """Starts the forkserver if we will start Ray. Yields `forkserver_args` for `ray_session`."""
    check_address(address)
    if not starts_own_ray(address):
        return nullcontext([])
    if not internals_are_tested():
        import_for_loopback()
        return nullcontext([])
    fast = algorithm.fast_path and not algorithm.network
    modules = [*ACTOR_MODULES, "rondel.algos.networks.autograd"]
    modules += ["rondel.algos.networks.fast.mlp"] if fast else []
    return forkserver(modules, PRIVATE_ENVIRON)


@contextmanager
def ray_session(
    address: str | None,
    cpus: int,
    workers: int,
    forkserver_args: Sequence[str] = (),
    runtime_envs: bool = True,
) -> Iterator[Session]:
    """All but `address` describe a Ray of our own. One that the caller started is left running."""
    if starts_own_ray(address) and not internals_are_tested():
        import_for_loopback()
    import ray

    check_address(address)
    with ExitStack() as stack:
        if starts_own_ray(address):
            stack.enter_context(private_ray(cpus, forkserver_args, runtime_envs))
            gpus = ray.cluster_resources().get("GPU", 0)
            share = int(1000 / -(-workers // gpus)) / 1000 if gpus else 0
            path = [*map(os.path.abspath, sys.path)]
            crowded = os.name == "posix" and workers > CROWD * allowed_cores()
            yield Session(True, {"HOME": str(Path.home())}, path, share, crowded)
            return
        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            _attach(address, stack.enter_context(Cleanup()).folder)
        yield Session(False, {}, [])


def _attach(address: str | None, staging: Path) -> None:
    import ray
    from ray.exceptions import AuthenticationError

    options: dict[str, Any] = {}
    if not job_id():  # a job's code has been shipped already
        _check_reachable(address or "auto")
        stage(staging)
        options["runtime_env"] = {"working_dir": str(staging)}
    try:
        ray.init(address or "auto", logging_level=logging.ERROR, **options)
    except AuthenticationError:
        raise RondelError(TOKEN_ADVICE) from None
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise RondelError(f"cannot attach to Ray at {address}: {error}") from None


def _check_form(address: str) -> None:
    if "://" in address or not address.rpartition(":")[2].isdigit():
        raise RondelError(
            f"--address takes auto or the head's HOST:PORT, not {address}; "
            "for a dashboard URL use `rondel submit`"
        )


def _check_reachable(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    if address == "auto":
        return
    _check_form(address)
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except (OSError, OverflowError) as error:
        raise RondelError(
            f"cannot reach Ray at {address} ({error}). Check that `ray start --head` runs there"
        ) from None
