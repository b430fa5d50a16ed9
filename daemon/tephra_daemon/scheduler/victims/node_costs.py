"""The bounds of one level's nodes for one shape, kept in order. Only the nodes that have changed are redone."""

from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Iterable

from msgspec import Struct

from tephra_daemon.cache.model import NodeState
from tephra_daemon.cache.table import NodeTable
from tephra_daemon.scheduler.framework.victim import Rank, Victim

Entry = tuple[int, Rank, int, int]
"""A bound's negated weight, its rank, its negated row, and the round in which it was made. The greatest is best."""
_MOST_INSERTED = 64  # beyond it, sorting again is quicker


class NodeVictims(Struct):
    """The lightest victims that free some capacity on a node, if no filter objects."""

    victims: list[Victim]
    pods: int
    """How many more pods then fit."""
    allowed_at: list[int] | None = None
    """The version of each victim's job when a filter last allowed them."""


class NodeBounds(Struct):
    """What is known of evicting on one node, at one version of it."""

    version: int
    rank: Rank
    """That of its lightest victim."""
    weights: list[int]
    """As `least_weights` gives them."""
    covers: dict[int, NodeVictims | None] = {}
    """By the number of pods asked for. The search fills it."""


class NodeEvictionCosts:
    """The least cost of one level's victims on each node, for one shape and each number of pods."""

    def __init__(
        self,
        table: NodeTable,
        nodes: Collection[NodeState],
        bounds_on: Callable[[NodeState], NodeBounds],
        *,
        local: bool,
    ) -> None:
        """`nodes` is a live collection of those with victims."""
        self.table, self._nodes, self._bounds_on, self._local = table, nodes, bounds_on, local
        self.by_node: dict[NodeState, NodeBounds] = {}
        self.stale = dict.fromkeys(nodes)
        """The nodes whose victims have changed."""
        self._entries: dict[int, list[Entry]] = {}
        self._version = table.version

    def entries(self, pods: int) -> list[Entry]:
        """In order. The caller must not change the list."""
        if pods not in self._entries:
            able = ((node, bounds) for node, bounds in self.by_node.items() if len(bounds.weights) >= pods)
            self._entries[pods] = sorted([(-b.weights[pods - 1], b.rank, -node.row, 0) for node, b in able])
        return self._entries[pods]

    def refresh(self) -> None:
        stale = self.stale | dict.fromkeys(self._moved())
        self.stale, self._version = {}, self.table.version
        if len(stale) > _MOST_INSERTED:
            self._entries = {}
        for node in stale:
            old, new = self.by_node.pop(node, None), self._bounds_on(node) if node in self._nodes else None
            if new:
                self.by_node[node] = new
            for pods, entries in self._entries.items():
                if old and len(old.weights) >= pods:
                    del entries[bisect_left(entries, (-old.weights[pods - 1], old.rank, -node.row, 0))]
                if new and len(new.weights) >= pods:
                    insort(entries, (-new.weights[pods - 1], new.rank, -node.row, 0))

    def _moved(self) -> Iterable[NodeState]:
        table, by_node = self.table, self.by_node
        is_near = table.version - self._version < len(by_node)
        rows = table.touched_since(self._version, local=self._local) if is_near else None
        if rows is None:
            return [node for node, bounds in by_node.items() if bounds.version != node.version]
        return filter(by_node.__contains__, map(table.nodes.__getitem__, rows))
