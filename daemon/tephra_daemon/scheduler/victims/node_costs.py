"""The bounds of all nodes for one shape, kept in order, so that a search redoes only the nodes that have changed."""

from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Iterator

from msgspec import Struct

from tephra_daemon.cache.model import NodeState
from tephra_daemon.cache.table import NodeTable
from tephra_daemon.scheduler.framework.preemptor import Order, Victim
from tephra_daemon.scheduler.victims.bounds import MOST_AT_ONCE, LowerBound

Entry = tuple[int, Order, int, int]
"""A bound's weight, order and row, and the round of evictions in which it was made."""

_MOST_INSERTED = 64  # beyond it, sorting again is quicker


class NodeVictims(Struct):
    """The lightest victims that free some capacity on a node, if no filter objects."""

    victims: list[Victim]
    weight: int
    pods: int
    """How many more pods then fit."""
    allowed_at: list[int] | None = None
    """The version of each victim's job when a filter last allowed them."""


class NodeEvictionCosts:
    """The least weight of victims on each node, for one shape and each number of pods."""

    def __init__(
        self, table: NodeTable, nodes: Collection[NodeState], bounds_on: Callable[[NodeState], list[LowerBound]]
    ) -> None:
        """`nodes` is a live collection of those with victims."""
        self.entries: list[list[Entry]] = [[] for _ in range(MOST_AT_ONCE + 1)]
        """By the number of pods, lightest first."""
        self._table, self._nodes, self._bounds_on = table, nodes, bounds_on
        self._bounds: dict[NodeState, list[LowerBound]] = {}
        self._victims: dict[NodeState, tuple[int, dict[int, NodeVictims | None]]] = {}
        self._stale = dict.fromkeys(nodes)
        self._version = table.version

    def __iter__(self) -> Iterator[LowerBound]:
        return (bound for bounds in self._bounds.values() for bound in bounds)

    def victims_on(self, node: NodeState) -> dict[int, NodeVictims | None]:
        """For the node as it is, by the number of pods asked for. The caller fills it."""
        known = self._victims.get(node)
        if known is None or known[0] != node.version:
            known = self._victims[node] = node.version, {}
        return known[1]

    def drop(self, node: NodeState) -> None:
        """Its victims have changed."""
        self._victims.pop(node, None)
        self._stale[node] = None

    def refresh(self) -> None:
        table = self._table
        rows = table.touched_since(self._version)
        stale = self._stale | dict.fromkeys(self._nodes if rows is None else map(table.nodes.__getitem__, rows))
        self._stale, self._version = {}, table.version
        few = len(stale) <= _MOST_INSERTED
        for node in stale:
            old, new = self._bounds.pop(node, ()), self._bounds_on(node) if node in self._nodes else []
            if new:
                self._bounds[node] = new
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
