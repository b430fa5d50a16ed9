"""Victims that law 5 ranks alike but for their cost, by the nodes that they are on."""

from collections.abc import Iterable, Mapping
from functools import partial

from tephra_daemon.cache.model import Job, NodeState, QueueState
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import NodeTable
from tephra_daemon.scheduler.framework.victim import Victim, cheapest_in_level
from tephra_daemon.scheduler.victims.bounds import least_weights
from tephra_daemon.scheduler.victims.node_costs import NodeBounds, NodeEvictionCosts

MOST_SHAPES = 16
"""For how many shapes a level keeps its nodes in order."""


class VictimLevel:
    """The spare pods, or the whole jobs, of one queue and priority that a class of preemptors may take."""

    def __init__(self, queue: QueueState, spare: Mapping[Job, int]) -> None:
        self.queue, self.spare = queue, spare
        self.victims: dict[Victim, list[NodeState]] = {}
        """With their nodes."""
        self.spanning: dict[Victim, None] = {}
        """Those that have pods on several nodes."""
        self.by_node: dict[NodeState, list[Victim]] = {}
        self._unsorted: set[NodeState] = set()
        self._costs: dict[Shape, NodeEvictionCosts] = {}

    def add(self, victim: Victim) -> None:
        nodes = self.victims[victim] = victim.nodes()
        if len(nodes) > 1:
            self.spanning[victim] = None
        for node in nodes:
            if node in self.by_node:
                self.by_node[node].append(victim)
                self._unsorted.add(node)
            else:
                self.by_node[node] = [victim]
        if self._costs:
            self._note_change(nodes)

    def remove(self, victim: Victim) -> None:
        nodes = self.victims.pop(victim)
        self.spanning.pop(victim, None)
        for node in nodes:
            self.by_node[node].remove(victim)
            if not self.by_node[node]:
                del self.by_node[node]
                self._unsorted.discard(node)
        self._note_change(nodes)

    def forget_costs(self) -> None:
        self._unsorted, self._costs = set(self.by_node), {}

    def on(self, node: NodeState) -> list[Victim]:
        """The cheapest first. The caller must not change the list."""
        if node in self._unsorted:
            self._unsorted.remove(node)
            self.by_node[node] = cheapest_in_level(self.by_node[node])
        return self.by_node[node]

    def costs(self, shape: Shape, table: NodeTable) -> NodeEvictionCosts:
        costs = self._costs.pop(shape, None)
        if costs is None or costs.table is not table:
            costs = NodeEvictionCosts(table, self.by_node, partial(self._bounds_on, shape), local=shape.is_local)
        self._costs[shape] = costs
        if len(self._costs) > MOST_SHAPES:
            del self._costs[next(iter(self._costs))]
        costs.refresh()
        return costs

    def _bounds_on(self, shape: Shape, node: NodeState) -> NodeBounds:
        victims = self.on(node)
        weights = least_weights(node, shape, victims, [victim.cost for victim in victims], self.spare)
        return NodeBounds(node.version, victims[0].rank, weights)

    def _note_change(self, nodes: Iterable[NodeState]) -> None:
        for costs in self._costs.values():
            costs.stale.update(dict.fromkeys(nodes))
