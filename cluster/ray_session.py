"""Starts a private Ray on this machine, or attaches to a cluster."""

import logging
import os
import secrets
import site
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import psutil

from ..algos.core.errors import RondelError
from .places import job_id
from .shipping import stage

OBJECT_STORE_BYTES = 512 * 2**20
CLUSTER_GPU_SHARE = 0.25
TOKEN_ADVICE = (
    "the cluster refused the token, or there is none. Set RAY_AUTH_TOKEN to what "
    "`ray get-auth-token` prints on the head"
)


class Session(NamedTuple):
    """Whether this Ray is ours alone, and how its actors get the user's view of the machine."""

    own: bool
    environ: dict[str, str]
    path: list[str]
    gpu_share: float = CLUSTER_GPU_SHARE

    def enter(self) -> None:
        """Call this in an actor, before any code of the user's."""
        os.environ.update(self.environ)
        sys.path[:0] = self.path


def starts_own_ray(address: str | None) -> bool:
    running = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return address in (None, "local") and not running and not job_id()


def allowed_cores() -> int:
    """What `taskset` and a container's quota leave to this process."""
    from ray._private.utils import get_num_cpus

    affinity = getattr(os, "sched_getaffinity", None)
    quota = get_num_cpus(override_docker_cpu_warning=True)
    return max(int(min(quota, len(affinity(0))) if affinity else quota), 1)


@contextmanager
def ray_session(address: str | None, cpus: int, workers: int) -> Iterator[Session]:
    """`cpus` and `workers` size a Ray of our own. One that the caller started is left running."""
    import ray

    with ExitStack() as stack:
        if starts_own_ray(address):
            yield stack.enter_context(_own_ray(cpus, workers))
            return
        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            _attach(address, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        yield Session(False, {}, [])


@contextmanager
def _own_ray(cpus: int, workers: int) -> Iterator[Session]:
    """A Ray that listens on loopback only, contacts nothing, and leaves no process behind."""
    import ray
    from ray._private import ray_constants
    from ray._private.node import Node
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    me = psutil.Process()
    others = set(me.children())
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rondel-ray-")))
        # Without this file in HOME, the head asks cloud metadata addresses where it runs.
        (home / "ray_bootstrap_config.yaml").write_text("{}\n")
        private = {"HOME": str(home), "PYTHONUSERBASE": site.getuserbase()}
        quiet = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this means loopback only
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_worker_niceness": "0",  # at Ray's 15, any other busy program starves training
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        stack.callback(AuthenticationTokenLoader.instance().reset_cache)
        stack.enter_context(environ(quiet))
        AuthenticationTokenLoader.instance().reset_cache()
        # Ray read these two from the environment when it was imported, perhaps before us.
        stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        stack.enter_context(
            mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False)
        )
        stack.callback(_shut_down, others)
        # The autoscaler, the dashboard and most of its agent have nothing to do here, and take
        # seconds to start.
        idle = mock.patch.multiple(Node, start_monitor=mock.DEFAULT, start_api_server=mock.DEFAULT)
        minimal = mock.patch("ray._private.utils.get_dashboard_dependency_error", ImportError)
        with environ(private), idle, minimal:
            ray.init(
                "local",
                num_cpus=cpus,
                include_dashboard=False,
                object_store_memory=OBJECT_STORE_BYTES,
                logging_level=logging.ERROR,
                _node_ip_address="127.0.0.1",
            )
        gpus = ray.cluster_resources().get("GPU", 0)
        share = int(1000 / -(-workers // gpus)) / 1000 if gpus else 0
        yield Session(True, {"HOME": str(Path.home())}, [*map(os.path.abspath, sys.path)], share)


def _shut_down(others: set[psutil.Process]) -> None:
    import ray

    ours = []
    for child in set(psutil.Process().children()) - others:
        with suppress(psutil.Error):
            ours += [child, *child.children(recursive=True)]
    ray.shutdown()
    for process in ours:
        with suppress(psutil.Error):
            process.kill()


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


def _check_reachable(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if "://" in address or not port.isdigit():
        raise RondelError(
            f"--address takes auto or the head's HOST:PORT, not {address}; "
            "for a dashboard URL use `rondel submit`"
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except (OSError, OverflowError) as error:
        raise RondelError(
            f"cannot reach Ray at {address} ({error}). Check that `ray start --head` runs there"
        ) from None


@contextmanager
def environ(values: dict[str, str]) -> Iterator[None]:
    before = {key: os.environ.get(key) for key in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for key, value in before.items():
            if value is None:
                os.environ.pop(key, None)
            else:
                os.environ[key] = value
