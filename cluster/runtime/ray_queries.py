"""Questions for Ray. Its private parts answer best, on the versions where they are tested."""

import os
import socket
from functools import cache
from importlib.metadata import version
from typing import Any

from packaging.specifiers import SpecifierSet

TESTED = SpecifierSet(">=2.61,<2.62")  # a worker of 2.58 cannot be forked


@cache
def internals_are_tested() -> bool:
    return TESTED.contains(version("ray"))


def allowed_cores() -> int:
    """What `taskset` and a container's quota leave to this process."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if internals_are_tested():
        from .ray_internals import usable_cpus

        cores = int(min(usable_cpus(), cores or 1))
    return cores or 1


def free_resources() -> dict[str | None, dict[str, float]]:
    """What no task or actor holds: by each live node's id, or else in total under None."""
    import ray

    if not internals_are_tested():
        return {None: ray.available_resources()}
    from .ray_internals import free_resources_by_node

    return free_resources_by_node()


def is_connected_to(address: str) -> bool:
    """Whether the Ray that this process is connected to has its head at HOST:PORT."""
    import ray

    head_ip, _, head_port = str(ray.get_runtime_context().gcs_address).rpartition(":")
    host, _, port = address.rpartition(":")
    ips = {found[4][0] for found in socket.getaddrinfo(host.strip("[]"), None)}
    if ips & {"127.0.0.1", "::1"}:
        ips.add(str(ray.util.get_node_ip_address()))
    return port == head_port and head_ip.strip("[]") in ips


def logs_folder() -> str:
    """Of the Ray that this process is connected to, on this node."""
    import ray

    context: Any = ray.init(ignore_reinit_error=True, configure_logging=False)
    return f"{context.address_info['session_dir']}/logs"
