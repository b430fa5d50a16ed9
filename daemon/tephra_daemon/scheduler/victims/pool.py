"""The victims that one search chooses from. It opens their levels only as far as it needs."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import NamedTuple

from tephra_daemon.cache.model import Job, NodeState, QueueState
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Mask, NodeTable
from tephra_daemon.scheduler.framework.victim import Victim, cheapest_first
from tephra_daemon.scheduler.victims.bounds import least_weights
from tephra_daemon.scheduler.victims.filter import VictimFilter
from tephra_daemon.scheduler.victims.index import VictimIndex
from tephra_daemon.scheduler.victims.level import VictimLevel
from tephra_daemon.scheduler.victims.node_costs import NodeBounds
from tephra_daemon.scheduler.victims.reach import Reach


class OpenLevel(NamedTuple):
    """A level, and how far its costs are shifted to make weights."""

    level: VictimLevel
    shift: int


class VictimPool:
    """One preemptor's possible victims. Any set from the open levels is lighter than one victim of a later level."""

    def __init__(self, index: VictimIndex, victim_filter: VictimFilter, table: NodeTable) -> None:
        if victim_filter.scope.reclaim:
            victim_filter.preemptor.note_free()
        self.reach, self.table, self._filter = Reach(index, victim_filter), table, victim_filter
        self._index = index
        self.opened: list[OpenLevel] = []
        self.exhausted: set[QueueState] = set()
        """The queues that can lose no more, with the evictions that are staged. The planner keeps it."""
        self.spare: dict[Job, int] = {}
        self._unseen = self.reach.levels()
        self._seen: list[list[VictimLevel]] = []
        self._open_count = self._size = 0

    def widen(self) -> bool:
        """Open the next level, and more if that adds little. False if all are open."""
        before = self._size
        while self._size <= before + before // 4 and (levels := self._levels_at(self._open_count)):
            self.opened += [OpenLevel(level, self._open_count * self.reach.level_bits) for level in levels]
            self._open_count += 1
            for level in levels:
                self._size += len(level.victims)
                self.spare |= level.spare
        return self._size > before

    def open_all(self) -> None:
        while self.widen():
            pass

    def is_empty(self) -> bool:
        return not self._levels_at(0)

    def has_any(self) -> bool:
        """Whether some victim could go alone. Vetoes are remembered, since a whole backlog may meet the same ones."""
        vetoed = self._index.vetoed()
        for level in self._all_levels():
            for victim in () if level.victims.keys() <= vetoed else reversed(level.victims):
                if (objection := self._filter.objection(victim)) is None:
                    return True
                if self._filter.holds_against_all(objection):
                    vetoed.add(victim)
        return False

    def each_allowed(self) -> Iterator[Victim]:
        """The victims of all levels that every plugin would let go alone, in no stated order."""
        # The latest are of the jobs that have just lost pods, and those are the likeliest to lose more.
        victims = (victim for level in self._all_levels() for victim in reversed(level.victims))
        return (victim for victim in victims if self._filter.objection(victim) is None)

    def size(self) -> int:
        """Of all levels."""
        return sum(len(level.victims) for level in self._all_levels())

    def size_reached(self) -> int:
        """Of the levels that have been looked at. Unlike the victims looked at, it does not depend on their order."""
        return sum(len(level.victims) for levels in self._seen for level in levels)

    def few(self, most: int, among: Mask | None = None) -> list[Victim] | None:
        """The victims of all levels, or those on some nodes, unless they are more than `most`."""
        found: set[Victim] = set()
        for level in self._all_levels():
            for victim, nodes in level.victims.items():
                if among is None or any(among[node.row] for node in nodes):
                    found.add(victim)
                    if len(found) > most:
                        return None
        return [victim for victim in self.victims() if victim in found]

    def victims(self) -> list[Victim]:
        """Of all levels, the cheapest first."""
        self.open_all()
        return self.open_victims()

    def open_victims(self) -> list[Victim]:
        return cheapest_first(victim for level, shift in self._usable() for victim in _weighed(level.victims, shift))

    def spanning(self) -> list[Victim]:
        """The open victims that have pods on several nodes, in no stated order."""
        return [victim for level, shift in self.opened for victim in _weighed(level.spanning, shift)]

    def on(self, node: NodeState) -> list[Victim]:
        """The open victims, the cheapest first. The caller must not change the list."""
        here = [_weighed(level.on(node), shift) for level, shift in self._usable() if node in level.by_node]
        return here[0] if len(here) == 1 else cheapest_first(victim for victims in here for victim in victims)

    def bounds_on(self, node: NodeState, shape: Shape) -> NodeBounds:
        if not (victims := self.on(node)):
            return NodeBounds(node.version, (), [])
        weights = least_weights(node, shape, victims, [victim.weight for victim in victims], self.spare)
        return NodeBounds(node.version, victims[0].rank, weights)

    def least_weights(self, shape: Shape) -> Mapping[int, list[int]]:
        """Of all levels, by row."""
        self.open_all()
        found: dict[int, list[int]] = {}
        shared: dict[NodeState, None] = {}
        for level, shift in self.opened:
            for node, bounds in level.costs(shape, self.table).by_node.items():
                if node.row in found:
                    shared[node] = None
                found[node.row] = [weight << shift for weight in bounds.weights] if shift else bounds.weights
        return found | {node.row: self.bounds_on(node, shape).weights for node in shared}

    def _usable(self) -> list[OpenLevel]:
        return [one for one in self.opened if one.level.queue not in self.exhausted] if self.exhausted else self.opened

    def _levels_at(self, position: int) -> list[VictimLevel]:
        if position == len(self._seen):
            self._seen.append(next(self._unseen, []))
        return self._seen[position]

    def _all_levels(self) -> Iterator[VictimLevel]:
        for position in count():
            if not (levels := self._levels_at(position)):
                return
            yield from levels


def _weighed(victims: Iterable[Victim], shift: int) -> list[Victim]:
    victims = list(victims)
    for victim in victims:
        victim.weight = victim.cost << shift
    return victims
