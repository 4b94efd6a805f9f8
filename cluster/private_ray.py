"""A Ray that listens on loopback only, contacts nothing, and leaves no process behind."""

import logging
import os
import secrets
import site
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from subprocess import list2cmdline
from typing import Any
from unittest import mock

import psutil

OBJECT_STORE_BYTES = 512 * 2**20


@contextmanager
def private_ray(cpus: int) -> Iterator[None]:
    import ray
    from ray._private import ray_constants, services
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
        # The autoscaler, the dashboard and its agent have nothing to do here, and take seconds.
        idle = mock.patch.multiple(Node, start_monitor=mock.DEFAULT, start_api_server=mock.DEFAULT)
        start = partial(_without_agent, services.start_ray_process)
        with environ(private), idle, mock.patch.object(services, "start_ray_process", start):
            ray.init(
                "local",
                num_cpus=cpus,
                include_dashboard=False,
                object_store_memory=OBJECT_STORE_BYTES,
                logging_level=logging.ERROR,
                _node_ip_address="127.0.0.1",
            )
        yield


def _without_agent(start: Callable[..., Any], command: list[str], *rest: Any, **more: Any) -> Any:
    """The raylet insists on an agent, so it gets one that only waits for the raylet's end."""
    if any(word.startswith("--dashboard_agent_command=") for word in command):
        waiter = [sys.executable, "-I", "-S", "-c", "import sys; sys.stdin.read()"]
        ports = ("metrics-agent-port", "metrics_export_port", "dashboard_agent_listen_port")
        command = [*command, f"--dashboard_agent_command={list2cmdline(waiter)}"]
        command += [f"--{port}=-1" for port in ports]
    return start(command, *rest, **more)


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
