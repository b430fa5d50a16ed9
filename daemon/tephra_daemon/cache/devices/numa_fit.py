"""Pinned CPUs as a kind of device.

The kubelet chooses the real ones, so a pick counts only until a Numatopology shows them. For the same reason no
eviction is made for them: which CPUs it would free is not known.
"""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from functools import partial

from tephra_daemon.cache.devices.interface import DeviceOrder, KindFit, Shortfall
from tephra_daemon.cache.devices.node_figures import node_figures
from tephra_daemon.cache.model import Free, NodeState, Task
from tephra_daemon.cache.numa import Counts, CpuRequest, picks, pods_admitted
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Ints, Mask, NodeTable
from tephra_events.model.devices import Device, Devices, of_kind
from tephra_events.model.objects import Numatopology
from tephra_events.model.reasons import Details

_UNLIMITED = 2**31


class NumaFit(KindFit):
    """A Guaranteed pod's whole CPUs, set against the nodes' Numatopologies."""

    rule, kinds = "NoNumaNodeFits", ("numa",)

    def __init__(self, request: CpuRequest) -> None:
        self._request = request

    @property
    def counts_exactly(self) -> bool:
        return True

    @property
    def resources(self) -> tuple[str, ...]:
        return ()

    def node_rules(self, table: NodeTable, admitted: Mask) -> Iterator[tuple[str, Mask]]:
        if policy := self._request.policy:
            yield "NumaPolicy", node_figures(table, policy, partial(_has_policy, policy), fixed=True) > 0
        yield "NumaNodesTooSmall", self.slots(table, Free.WHEN_EMPTY, slice(None)) > 0

    def slots_on(self, node: NodeState, when: Free, gone: Collection[Task] = ()) -> int:
        numa = self._pinning(node)
        if numa is None or numa.policy == "best-effort":
            return _UNLIMITED
        return pods_admitted(numa.policy, _sizes(numa), free_cpus(node, numa, when), self._request.containers)

    def slots(self, table: NodeTable, when: Free, rows: Ints | slice) -> Ints:
        is_fixed = when is Free.WHEN_EMPTY
        key = self._request.containers, is_fixed
        return node_figures(table, key, lambda node: self.slots_on(node, when), fixed=is_fixed)[rows]

    def spans(self, table: NodeTable) -> Ints:
        """How many NUMA nodes the pod's CPUs would lie on. Where too few are free, one more than there are."""

        def span(node: NodeState) -> int:
            used = {device.device for device in self._picked(node)}
            return len(used) or (len(numa.numa_nodes) + 1 if (numa := self._pinning(node)) else 0)

        return node_figures(table, (self._request.containers, "spans"), span)

    def assignments(
        self, node: NodeState, when: Free, order: DeviceOrder | None, beside: Sequence[Shape] = ()
    ) -> Iterator[Devices]:
        if self.slots_on(node, when):
            yield self._picked(node)

    def is_free(self, node: NodeState, when: Free, devices: Devices) -> bool:
        """The kubelet has no choice to make, so an earlier pick is good only if it would be made again."""
        return self.slots_on(node, when) > 0 and devices == self._picked(node)

    def shortfall(self, node: NodeState, devices: Devices) -> Shortfall:
        return ()

    def shortfalls(self, node: NodeState, weigh: Callable[[Shortfall], int | None]) -> Iterator[Shortfall]:
        if self.slots_on(node, Free.LATER):
            yield ()

    def node_class(self, node: NodeState) -> Hashable:
        numa = self._pinning(node)
        return numa and (numa.policy, _sizes(numa), free_cpus(node, numa, Free.LATER))

    def with_figures(self, details: Details, table: NodeTable, among: Mask) -> Details:
        return details

    def _pinning(self, node: NodeState) -> Numatopology | None:
        """The node's, if its kubelet aligns this pod's CPUs."""
        numa = node.numa
        return numa if numa and numa.static_cpu_manager and numa.policy != "none" and self._request.containers else None

    def _picked(self, node: NodeState) -> Devices:
        if (numa := self._pinning(node)) is None:
            return ()
        found = picks(numa.policy, _sizes(numa), free_cpus(node, numa, Free.LATER), self._request.containers)
        totals = zip(numa.numa_nodes, map(sum, zip(*found, strict=True)), strict=True) if found else ()
        return tuple(Device(device=str(one.id), kind="numa", cpus=n, revision=numa.revision) for one, n in totals if n)


def free_cpus(node: NodeState, numa: Numatopology, when: Free) -> Counts:
    if when is Free.WHEN_EMPTY:
        return tuple(max(one.cpus - one.reserved, 0) for one in numa.numa_nodes)
    free = {str(one.id): one.free for one in numa.numa_nodes}
    for pick in _unreported(node, numa):
        if pick.device in free:
            free[pick.device] = max(free[pick.device] - pick.cpus, 0)
    return tuple([free[str(one.id)] for one in numa.numa_nodes])


def _unreported(node: NodeState, numa: Numatopology) -> Iterator[Device]:
    """A pick is reported once its pod runs, and a later Numatopology has enough CPUs pinned to account for it."""
    pinned = sum([one.cpus - one.reserved - one.free for one in numa.numa_nodes])
    picked = ((own[0].revision, task.key, task, own) for task in node.tasks if (own := of_kind(task.devices, "numa")))
    for revision, _, task, own in sorted(picked):
        cpus = sum([pick.cpus for pick in own])
        if task.pod.phase == "Running" and revision != numa.revision and cpus <= pinned:
            pinned -= cpus
        else:
            yield from own


def _sizes(numa: Numatopology) -> Counts:
    return tuple([one.cpus for one in numa.numa_nodes])


def _has_policy(policy: str, node: NodeState) -> int:
    return int(node.numa is not None and node.numa.static_cpu_manager and node.numa.policy == policy)
