"""What keeps a pod's whole CPUs off the nodes' NUMA nodes."""

from collections.abc import Mapping, Sequence
from heapq import nsmallest

from msgspec import Struct

from tephra_daemon.cache.devices.numa_fit import NumaFit, free_cpus
from tephra_daemon.cache.model import Free, NodeState
from tephra_daemon.cache.numa import CpuRequest
from tephra_daemon.scheduler.placement.fit import Fit
from tephra_events.manifests.annotations import NUMA_POLICY
from tephra_events.model.quantity import CPU
from tephra_replay.devices.numa import NumaView, numa_of

_MOST_NODES = 4


class NumaObstacle(Struct, frozen=True):
    """A node, the NUMA rule that it fails, and its Numatopology if it has one."""

    node: str
    rule: str
    topology: NumaView | None


class Numa(Struct, frozen=True):
    """The NUMA topology of the few nodes that come closest to fitting a pod."""

    cpus: tuple[int, ...]
    """The CPUs of each container that asks for whole CPUs."""
    policy: str
    nodes: list[NumaObstacle]
    slip: str
    """Advice on the request, if the NUMA nodes of no node could ever meet it."""
    pinned: bool = False
    """Whether some node would have the CPUs for it, if other pods had not pinned them."""


def numa_for(fit: Fit, rejected: Mapping[str, int]) -> Numa | None:
    """None unless NUMA is among the reasons that the pod does not fit."""
    if (request := fit.shape.cpus) is None:
        return None
    devices, table = NumaFit(request), fit.cluster.table
    lasting = dict(devices.node_rules(table, fit.view.admitted))
    rules = lasting | {devices.rule: devices.slots(table, Free.LATER, slice(None)) > 0}
    is_named = not rejected.keys().isdisjoint(rules)
    if not (is_named or f"Insufficient {CPU}" in rejected):  # a node that is full fails on that first
        return None
    others = [rule.passed for rule in fit.view.rules if rule.name not in lasting]
    nodes = [node for node in table.nodes if all(passed[node.row] for passed in others)]
    failed = {node: next((name for name, passed in rules.items() if not passed[node.row]), "") for node in nodes}
    pinned = devices.rule in failed.values()
    if not (is_named or pinned):
        return None
    order = list(reversed(rules))  # a node that fails a later rule has come further
    nearest = nsmallest(_MOST_NODES, filter(failed.get, nodes), key=lambda n: (order.index(failed[n]), -_most_free(n)))
    obstacles = [NumaObstacle(node.name, failed[node], numa_of(node)) for node in nearest]
    never_fits = nodes and all(rule in lasting for rule in failed.values())
    advice = _advice(request, [node for node in nodes if failed[node] != "NumaPolicy"]) if never_fits else ""
    return Numa(request.containers, request.policy, obstacles, advice, pinned)


def _most_free(node: NodeState, when: Free = Free.LATER) -> int:
    return max(free_cpus(node, node.numa, when), default=0) if node.numa else 0


def _advice(request: CpuRequest, nodes: Sequence[NodeState]) -> str:
    """`nodes` are those that have its policy."""
    if not nodes:
        lacking = f"No eligible node has the static CPU manager and the policy {request.policy}"
        return f"{lacking}: check {NUMA_POLICY} against `tephra get numatopologies`."
    cpus, most = max(request.containers), max(_most_free(node, Free.WHEN_EMPTY) for node in nodes)
    if cpus > most:
        return f"A container asks for {cpus} CPUs, but no eligible NUMA node has more than {most}: ask for fewer."
    return "No node's NUMA nodes can fit all of its containers together: ask for fewer CPUs."
