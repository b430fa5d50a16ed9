"""The bounds of all nodes for one shape, kept in order, so that a claim pays only for the nodes that have changed."""

from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Iterator

from tephra_daemon.cache.model import NodeState
from tephra_daemon.scheduler.victims.bounds import MOST_AT_ONCE, Bound
from tephra_daemon.scheduler.victims.claim import Order, Victim

Entry = tuple[int, Order, int, int]
"""A bound's weight, order and row, and the round of evictions in which it was made."""

_MOST_INSERTED = 64  # beyond it, sorting again is quicker


class PriceList:
    def __init__(self, bounds_on: Callable[[NodeState], list[Bound]]) -> None:
        self.entries: list[list[Entry]] = [[] for _ in range(MOST_AT_ONCE + 1)]
        """By the number of pods, lightest first."""
        self.covers: dict[NodeState, tuple[int, dict[int, list[Victim] | None]]] = {}
        """For a version of the node: the lightest victims that make room for so many pods, if no jury objects."""
        self.allowed: dict[tuple[NodeState, int], list[tuple[Victim, int]]] = {}
        """By node and size, the last set that a jury allowed, with the version of each victim's job."""
        self._bounds_on = bounds_on
        self._bounds: dict[NodeState, list[Bound]] = {}
        self._versions: dict[NodeState, int] = {}

    def __iter__(self) -> Iterator[Bound]:
        return (bound for bounds in self._bounds.values() for bound in bounds)

    def drop(self, node: NodeState) -> None:
        """Its victims have changed."""
        self.covers.pop(node, None)
        if node in self._versions:
            self._versions[node] = -1

    def refresh(self, nodes: Collection[NodeState]) -> None:
        """`nodes` are those with victims."""
        versions = self._versions
        stale = [node for node, version in versions.items() if version != node.version]
        if len(nodes) != len(versions) or stale:
            stale += [node for node in nodes if node not in versions]
        few = len(stale) <= _MOST_INSERTED
        for node in stale:
            old, new = self._bounds.pop(node, ()), self._bounds_on(node) if node in nodes else []
            versions.pop(node, None)
            if node in nodes:
                self._bounds[node], versions[node] = new, node.version
            for weight, order, row, pods in old if few else ():
                del self.entries[pods][bisect_left(self.entries[pods], (weight, order, row, 0))]
            for weight, order, row, pods in new if few else ():
                insort(self.entries[pods], (weight, order, row, 0))
        if not few:
            self._sort_again()

    def _sort_again(self) -> None:
        self.entries = [[] for _ in self.entries]
        for weight, order, row, pods in self:
            self.entries[pods].append((weight, order, row, 0))
        for entries in self.entries:
            entries.sort()
