"""NUMA nodes, and the kubelet's policies for them."""

from typing import Annotated, Literal

from msgspec import Meta

from tephra_events.model.record import Count, Record

MOST_NUMA_NODES = 8
"""As in the kubelet's topology manager."""
MOST_CPUS = 8192

TopologyPolicy = Literal["none", "best-effort", "restricted", "single-numa-node"]
Cpus = Annotated[int, Meta(ge=0, le=MOST_CPUS)]


class NumaNode(Record, frozen=True, kw_only=True):
    """The CPU counts of one NUMA node."""

    id: Count = 0
    cpus: Cpus = 0
    reserved: Cpus = 0
    """The CPUs that are reserved for the system."""
    free: Cpus = 0
    """The CPUs that are neither reserved nor pinned to a container."""
