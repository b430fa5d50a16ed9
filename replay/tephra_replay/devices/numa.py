"""A node's NUMA nodes as plain figures, for printing and for JSON."""

from msgspec import Struct
from msgspec.structs import replace

from tephra_daemon.cache.devices.numa_fit import free_cpus
from tephra_daemon.cache.model import Free, NodeState
from tephra_events.model.numa import NumaNode
from tephra_events.model.objects import Numatopology


class NumaView(Struct, frozen=True):
    """A Numatopology, less the CPUs that were picked for pods and that it does not show yet."""

    name: str
    cpu_manager: str
    policy: str
    numa_nodes: tuple[NumaNode, ...]


def numa_of(node: NodeState) -> NumaView | None:
    return numa_view(node.numa, node) if node.numa else None


def numa_view(topology: Numatopology, node: NodeState | None) -> NumaView:
    parts = topology.numa_nodes
    if node:
        free = free_cpus(node, topology, Free.LATER)
        parts = tuple(replace(one, free=cpus) for one, cpus in zip(parts, free, strict=True))
    return NumaView(topology.name, "static" if topology.static_cpu_manager else "none", topology.policy, parts)
