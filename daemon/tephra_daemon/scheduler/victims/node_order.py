"""The order in which a search works out nodes for one shape: by the least that their open victims could weigh."""

from bisect import insort
from collections.abc import Iterable, Sequence

from tephra_daemon.cache.model import NodeState
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Mask
from tephra_daemon.scheduler.budget import SearchBudget
from tephra_daemon.scheduler.victims.node_costs import Entry, NodeBounds, NodeEvictionCosts, NodeVictims
from tephra_daemon.scheduler.victims.pool import VictimPool

NODES_PER_STEP = 4


class NodeOrder:
    """The bounds of all nodes. Those with victims of one level only come from that level, which keeps them."""

    def __init__(
        self, pool: VictimPool, shape: Shape, admitted: Mask, budget: SearchBudget, first_rows: Sequence[int]
    ) -> None:
        """The first rows come before all others, whatever is on them."""
        self._pool, self._shape, self._budget = pool, shape, budget
        self._admitted = None if admitted.all() else admitted.tolist()
        self.round = 0
        """Rises whenever some nodes' victims change."""
        self._levels: list[tuple[NodeEvictionCosts, int]] = []
        self._taken_in = 0
        self._own: dict[int, tuple[int, NodeBounds]] = {}
        """The bounds that were worked out for this search, with their rounds, by row."""
        self._entries: dict[int, list[Entry]] = {}
        if not pool.opened:
            pool.widen()
        self.take_in_levels()
        if first_rows:
            self.round += 1
            self._own |= {row: (self.round, NodeBounds(-1, (), [0])) for row in first_rows}

    def take_in_levels(self) -> list[NodeState]:
        """Those that the pool has opened since. Returns the nodes that they share with other levels."""
        pool, shared = self._pool, dict[NodeState, None]()
        for level, shift in pool.opened[self._taken_in :]:
            if level.queue not in pool.exhausted:
                costs = level.costs(self._shape, pool.table)
                for earlier, _ in self._levels:
                    shared |= dict.fromkeys(costs.by_node.keys() & earlier.by_node.keys())
                self._levels.append((costs, shift))
                for pods, entries in self._entries.items():
                    entries[:] = sorted(entries + self._shifted(costs, shift, pods))
        self._taken_in = len(pool.opened)
        if shared:
            self._budget.note(len(shared) // NODES_PER_STEP)
            self.changed(shared)
        return list(shared)

    def changed(self, nodes: Iterable[NodeState]) -> None:
        self.round += 1
        for node in nodes:
            if self._admitted is None or self._admitted[node.row]:
                bounds = self._pool.bounds_on(node, self._shape)
                self._own[node.row] = self.round, bounds
                for pods, entries in self._entries.items():
                    if len(bounds.weights) >= pods:
                        insort(entries, (-bounds.weights[pods - 1], bounds.rank, -node.row, self.round))

    def entries(self, pods: int) -> list[Entry]:
        """For this many more pods, the best last. The caller takes them out. Some may be out of date."""
        if pods not in self._entries:
            entries = self._entries[pods] = []
            for costs, shift in self._levels:
                entries += self._shifted(costs, shift, pods)
            for row, (made_in, bounds) in self._own.items():
                if len(bounds.weights) >= pods:
                    entries.append((-bounds.weights[pods - 1], bounds.rank, -row, made_in))
            if self._own or len(self._levels) > 1:
                entries.sort()
        return self._entries[pods]

    def is_current(self, row: int, made_in: int) -> bool:
        return row not in self._own or made_in >= self._own[row][0]

    def covers(self, node: NodeState) -> dict[int, NodeVictims | None]:
        """Where to look for, and to keep, the node's lightest victims."""
        for costs, _ in () if node.row in self._own else self._levels:
            if (bounds := costs.by_node.get(node)) and bounds.version == node.version:
                return bounds.covers
        return {}

    def _shifted(self, costs: NodeEvictionCosts, shift: int, pods: int) -> list[Entry]:
        entries, admitted = costs.entries(pods), self._admitted
        if admitted is not None:
            entries = [entry for entry in entries if admitted[-entry[2]]]
        return [(weight << shift, rank, row, 0) for weight, rank, row, _ in entries] if shift else entries
