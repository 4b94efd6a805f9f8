"""What we need of Ray that its public API does not offer.

It is imported only on the versions in `ray_queries.TESTED`.
"""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from subprocess import list2cmdline
from typing import Any
from unittest import mock

from ray._private import ray_constants, services, state, utils
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

from .cleanup import Cleanup

# The raylet insists on its agents. This one only waits for the raylet's end.
IDLE_AGENT = list2cmdline([sys.executable, "-I", "-S", "-c", "import sys; sys.stdin.read()"])
NO_DASHBOARD_AGENT = [
    f"--dashboard_agent_command={IDLE_AGENT}",
    "--dashboard_agent_listen_port=-1",
    "--metrics-agent-port=-1",
    "--metrics_export_port=-1",
]
NO_RUNTIME_ENV_AGENT = [f"--runtime_env_agent_command={IDLE_AGENT}", "--runtime_env_agent_port=-1"]
# A fork is quick, and `ray.init` would wait for processes that are started ahead of time.
ON_DEMAND = ["--num_prestart_python_workers=0", "--maximum_startup_concurrency=64"]


def usable_cpus() -> float:
    """The machine's CPUs, or a container's quota."""
    return float(utils.get_num_cpus(override_docker_cpu_warning=True))


def free_resources_by_node() -> dict[str | None, dict[str, float]]:
    """What no task or actor holds, for each live node's id."""
    return dict(state.available_resources_per_node())


def reload_authentication() -> None:
    """Ray caches the mode and the token that it first found in the environment."""
    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


def single_machine() -> AbstractContextManager[Any]:
    """Ray read these two from the environment when it was imported, perhaps before we set it."""
    return mock.patch.multiple(
        ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False
    )


@contextmanager
def minimal_start(
    cleanup: Cleanup, home: dict[str, str], forkserver_args: Sequence[str], runtime_envs: bool
) -> Iterator[None]:
    """Has `ray.init` start only what one run needs. Each part left out saves about a second.

    There is no autoscaler or dashboard, Python processes come from the forkserver, and all
    processes and sockets belong to `cleanup`. `home` is added to their environment.
    """
    start_ray_process = services.start_ray_process

    def start(command: list[str], kind: str, *rest: Any, **more: Any) -> Any:
        if kind == ray_constants.PROCESS_TYPE_RAYLET:
            command = [_via_forkserver(word, forkserver_args) for word in command]
            command += NO_DASHBOARD_AGENT
            command += [] if runtime_envs else NO_RUNTIME_ENV_AGENT
            command += ON_DEMAND if forkserver_args else []
        elif kind == ray_constants.PROCESS_TYPE_LOG_MONITOR:
            command[2:2] = forkserver_args  # after `python -u`
        return start_ray_process(command, kind, *rest, **more)

    def popen(command: list[str], env: dict[str, str], **options: Any) -> Any:
        return cleanup.start(command, env=env | home, **options)

    def socket_path(_node: Node, _given: str | None, default_prefix: str) -> str:
        return str(cleanup.folder / default_prefix)  # Ray's own is some 50 characters longer

    with (
        mock.patch.multiple(
            Node,
            start_monitor=mock.DEFAULT,
            start_api_server=mock.DEFAULT,
            start_reaper_process=mock.DEFAULT,
            _prepare_socket_file=socket_path,
        ),
        mock.patch.object(utils, "get_dashboard_dependency_error"),  # it imports them all
        mock.patch.multiple(services, start_ray_process=start, ConsolePopen=popen),
    ):
        yield


def _via_forkserver(word: str, arguments: Sequence[str]) -> str:
    """In the workers' command, Python's own arguments come after Ray's set-up script."""
    if not word.startswith("--python_worker_command="):
        return word
    return re.sub(r'setup_worker\.py"?', lambda end: f"{end[0]} {list2cmdline(arguments)}", word)
