"""A Ray for one run: it listens on loopback only, contacts nothing, and leaves nothing behind."""

import importlib
import ipaddress
import logging
import os
import secrets
import site
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import psutil

from rondel.algos.core.errors import RondelError

from .cleanup import Cleanup, kill
from .ray_queries import internals_are_tested

OBJECT_STORE_BYTES = 512 * 2**20
START_SECONDS = 120
SHORT_TMPDIR = 20  # leaves room for the long socket names of Ray's public start-up
MANY_NODES = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
PRIVATE_ENVIRON = {
    MANY_NODES: "0",  # on any system, this means loopback only
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_worker_niceness": "0",  # at Ray's 15, any other busy program starves training
    "RAY_AUTH_MODE": "token",
}


@contextmanager
def private_ray(cpus: int, forkserver_args: Sequence[str], runtime_envs: bool) -> Iterator[None]:
    before = _exposed([psutil.Process()])
    tested = internals_are_tested()
    with _lean_ray(cpus, forkserver_args, runtime_envs) if tested else _stock_ray(cpus) as cleanup:
        if exposed := _exposed([psutil.Process(), *cleanup.processes()]) - before:
            raise RondelError(
                f"Ray {version('ray')} listens on {', '.join(sorted(exposed))}, where other "
                "machines could reach it, so it was stopped. Install the Ray in requirements.txt"
            )
        yield


@cache
def import_for_loopback() -> None:
    """Without Ray's private parts, only its import can keep it on loopback and ask for a token."""
    needed = {key: PRIVATE_ENVIRON[key] for key in (MANY_NODES, "RAY_AUTH_MODE")}
    if "ray" not in sys.modules:
        os.environ[MANY_NODES] = "0"
        with environ(_stock_environ()):
            importlib.import_module("ray")
    elif any(os.environ.get(key) != value for key, value in needed.items()):
        settings = " and ".join(f"{key}={value}" for key, value in needed.items())
        raise RondelError(
            f"Ray {version('ray')} is imported already, so it is too late to make it private. Set "
            f"{settings} before your program imports it, or call ray.init yourself"
        )


@contextmanager
def _lean_ray(cpus: int, forkserver_args: Sequence[str], runtime_envs: bool) -> Iterator[Cleanup]:
    import ray

    from . import ray_internals

    with ExitStack() as stack:
        cleanup = stack.enter_context(Cleanup())
        stack.callback(ray_internals.reload_authentication)
        stack.enter_context(environ(PRIVATE_ENVIRON | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}))
        ray_internals.reload_authentication()
        stack.enter_context(ray_internals.single_machine())
        stack.callback(_shut_down, cleanup)
        home = _private_home(cleanup.folder)
        with ray_internals.minimal_start(cleanup, home, forkserver_args, runtime_envs):
            ray.init(
                "local",
                num_cpus=cpus,
                include_dashboard=False,
                object_store_memory=OBJECT_STORE_BYTES,
                logging_level=logging.ERROR,
                _node_ip_address="127.0.0.1",
                _skip_env_hook=True,
                _temp_dir=str(cleanup.folder),
            )
        yield cleanup


@contextmanager
def _stock_ray(cpus: int) -> Iterator[Cleanup]:
    """By Ray's public commands alone, which take some seconds longer."""
    import ray

    with Cleanup(SHORT_TMPDIR) as cleanup, environ(_stock_environ()):
        folder = cleanup.folder
        command = [sys.executable, "-P", "-m", "ray.scripts.scripts", "start", "--head", "--block"]
        command += ["--port=0", "--node-ip-address=127.0.0.1", "--include-dashboard=false"]
        command += ["--dashboard-agent-listen-port=0", f"--temp-dir={folder}", f"--num-cpus={cpus}"]
        command += [f"--object-store-memory={OBJECT_STORE_BYTES}"]
        home = _private_home(folder)
        with (log := folder / "start.log").open("w") as file:
            head = cleanup.start(
                command, env=os.environ | home, stdin=subprocess.DEVNULL, stdout=file, stderr=file
            )
        address, deadline = folder / "ray_current_cluster", time.monotonic() + START_SECONDS
        while not (address.exists() and address.read_text()):
            if head.poll() is not None or time.monotonic() > deadline:
                raise RondelError(f"Ray {version('ray')} did not start:\n{log.read_text()}")
            time.sleep(0.1)
        try:
            ray.init(address.read_text().strip(), logging_level=logging.ERROR)
            yield cleanup
        finally:
            _shut_down(cleanup)


def _private_home(folder: Path) -> dict[str, str]:
    """Makes `folder` fit to be the HOME of Ray's processes, and returns their variables."""
    # Without this file in HOME, the head asks cloud metadata addresses where it runs.
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase()}


@cache
def _stock_environ() -> dict[str, str]:
    """The same for every run of this process, because Ray keeps the first token that it reads."""
    token = {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
    return PRIVATE_ENVIRON | token | {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}


def _exposed(processes: Iterable[psutil.Process]) -> set[str]:
    """The addresses beyond loopback on which these processes listen."""
    found = set()
    for process in processes:
        with suppress(psutil.Error):
            for entry in process.net_connections("tcp"):
                if entry.status == psutil.CONN_LISTEN and entry.laddr:
                    ip, port = entry.laddr
                    if not ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback:
                        found.add(f"{ip} port {port}")
    return found


def _shut_down(cleanup: Cleanup) -> None:
    import ray

    processes = cleanup.processes()  # now, while each can still be traced to its parent
    ray.shutdown()
    kill(processes)


@contextmanager
def environ(values: dict[str, str]) -> Iterator[None]:
    """Sets these environment variables for a while, and leaves all others alone."""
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
