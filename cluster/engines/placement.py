"""Where actors run, and how many workers a run has."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import zip_longest
from typing import Any, NamedTuple

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rondel.cluster.runtime.ray_queries import free_resources


class Placement(NamedTuple):
    """Ray's options for an actor, and the node that they tie it to, if any."""

    options: dict[str, Any]
    node_id: str | None = None


@cache
def _remote(actor_class: type) -> Any:
    return ray.remote(actor_class)


def spawn(actor_class: type, **options: Any) -> Any:
    """Ray never restarts our actors or repeats a call, and keeps no record of each call."""
    return (
        _remote(actor_class)
        .options(max_restarts=0, max_task_retries=0, enable_task_events=False, **options)
        .remote()
    )


def beside_driver() -> Placement:
    """On the driver's node, taking up none of Ray's CPUs."""
    node_id = ray.get_runtime_context().get_node_id()
    labels = {"ray.io/node-id": node_id}
    options = {"num_cpus": 0, "scheduling_strategy": "DEFAULT", "label_selector": labels}
    return Placement(options, node_id)


def beside_node(node_id: str) -> Placement:
    """On that node while it lasts, taking up none of Ray's CPUs."""
    strategy = NodeAffinitySchedulingStrategy(node_id, soft=True)
    # Ray sends an actor that asks for nothing at all to a random node, so it asks for one byte.
    return Placement({"num_cpus": 0, "memory": 1, "scheduling_strategy": strategy}, node_id)


def for_server() -> Placement:
    """Beside the driver. In a sweep's trial, beside the first worker, to spare the head."""
    if not (group := ray.util.get_current_placement_group()):
        return beside_driver()
    nodes = ray.util.placement_group_table(group)["bundles_to_node_id"]
    return beside_node(nodes[1]) if nodes.get(1) else beside_driver()


def any_node(gpus: float) -> Placement:
    """For a worker that waits until there is room. An autoscaler adds machines for it."""
    options: dict[str, Any] = {"num_cpus": 1, "num_gpus": gpus}
    if not ray.util.get_current_placement_group():  # a sweep's trial stays within its own
        options["scheduling_strategy"] = "SPREAD"
    return Placement(options)


def free_places(gpus: float, starting_on: Iterable[str | None]) -> list[Placement]:
    """One for each further worker that fits now. The nodes take turns in the list.

    `starting_on` has the node of each worker that Ray may not have counted yet. Autoscalers ignore
    an actor that is tied to a node, so even a worker that loses its place to another job asks for
    no machine.
    """
    taken = Counter(starting_on)
    by_node = []
    for node_id, free in free_resources().items():
        fitting = min(free.get("CPU", 0), free.get("GPU", 0) / gpus) if gpus else free.get("CPU", 0)
        place = any_node(gpus)
        if node_id:
            strategy = NodeAffinitySchedulingStrategy(node_id, soft=False)
            place = Placement(place.options | {"scheduling_strategy": strategy}, node_id)
        by_node.append([place] * (int(fitting) - taken[node_id]))
    return [place for turn in zip_longest(*by_node) for place in turn if place]


def reserved_cpus() -> int:
    """The CPUs of the placement group that this process runs in, or 0 outside one."""
    group = ray.util.get_current_placement_group()
    return int(sum(bundle.get("CPU", 0) for bundle in group.bundle_specs)) if group else 0
