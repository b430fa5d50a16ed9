"""Which victims each node would need to take pods of one class."""

from collections.abc import Iterable
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from tephra_daemon.cache.capacity import deficit_on, slots_on
from tephra_daemon.cache.model import BOUND, NodeState
from tephra_daemon.cache.table import Mask
from tephra_daemon.scheduler.budget import SearchBudget
from tephra_daemon.scheduler.framework.preemptor import Order, Victim, cheapest_first
from tephra_daemon.scheduler.placement.fit import Fit
from tephra_daemon.scheduler.placement.inter_pod import Conflict
from tephra_daemon.scheduler.placement.selections import total_request
from tephra_daemon.scheduler.placement.views import NO_FIT
from tephra_daemon.scheduler.victims.bounds import MOST_AT_ONCE, LowerBound
from tephra_daemon.scheduler.victims.cover import Vector, cheapest_cover, filtered_cover
from tephra_daemon.scheduler.victims.filter import VictimFilter
from tephra_daemon.scheduler.victims.node_costs import Entry, NodeVictims
from tephra_daemon.scheduler.victims.pool import VictimPool

_MOST_EVALUATED = 32  # nodes that are worked out in the hope of beating a candidate in hand


class Candidate(NamedTuple):
    """A node, and the victims that let it take `pods` more pods."""

    weight: int
    order: Order
    row: int
    round: int
    """How many times evictions had been staged when it was last found good."""
    pods: int
    victims: list[Victim]


class Candidates:
    """The candidates for one Fit, lightest first. With inter-pod rules they hold for one pod only."""

    def __init__(
        self, fit: Fit, pool: VictimPool, victim_filter: VictimFilter, budget: SearchBudget, within: Mask | None
    ) -> None:
        self._fit, self._pool, self._filter, self._budget = fit, pool, victim_filter, budget
        view = fit.view
        admitted = view.admitted if within is None else view.admitted & within
        self._nodes, self._admitted = view.table.nodes, admitted.tolist()
        self.most_at_once = 1 if fit.rules else MOST_AT_ONCE
        self._round = 0
        self._changed_in: dict[int, int] = {}
        self._fails_from: dict[int, int] = {}
        self._candidates: list[list[Candidate]] = [[] for _ in range(self.most_at_once + 1)]
        self._blocks = [(fit.allowed_by(rule, now=False), rule.conflicts()) for rule in fit.rules]
        self._removables: dict[int, list[Victim] | None] = {}
        self._costs = pool.bounds(fit.shape)
        self._bounds = self._first_bounds(admitted)

    def _first_bounds(self, admitted: Mask) -> list[list[Entry]]:
        """A heap for each number of pods. A sorted list is one already."""
        listed = self._costs.entries[: self.most_at_once + 1]
        if not self._fit.rules and admitted.all():
            return [entries.copy() for entries in listed]
        if not self._fit.rules:
            return [[entry for entry in entries if self._admitted[entry[2]]] for entries in listed]
        # A node with capacity may still need victims, to end a conflict.
        fitting = (self._fit.view.scores(now=False) > NO_FIT) & admitted
        wanted = (admitted & ~fitting).tolist()
        unweighed: list[Entry] = [(0, (), row, 0) for row in np.flatnonzero(fitting).tolist()]
        return [[], unweighed + [entry for entry in listed[1] if wanted[entry[2]]]]

    def changed(self, nodes: Iterable[NodeState]) -> None:
        self._round += 1
        for node in nodes:
            self._changed_in[node.row] = self._round
            self._fails_from.pop(node.row, None)
            for bound in self._wanted(self._pool.bounds_on(node, self._fit.shape)):
                heappush(self._bounds[bound.pods], (bound.weight, bound.order, bound.row, self._round))

    def least_weight(self, pods: int) -> int | None:
        """No candidate for this many pods is lighter."""
        return min((heap[0][0] for heap in (self._bounds[pods], self._candidates[pods]) if heap), default=None)

    def cheapest(self, pods: int, count: int) -> list[Candidate]:
        """The best candidates for at least this many more pods, from `count` different nodes."""
        bounds, candidates, evaluations_left = self._bounds[pods], self._candidates[pods], _MOST_EVALUATED
        found: list[Candidate] = []
        while len(found) < count and (bounds or candidates) and not self._budget.spent:
            if bounds and (not candidates or (evaluations_left > 0 and bounds[0][:3] < candidates[0][:3])):
                _, _, row, made_in = heappop(bounds)
                evaluations_left -= self._is_current(row, made_in) and self._evaluate(row, pods)
                continue
            candidate = heappop(candidates)
            if self.is_valid(candidate):
                found.append(candidate if candidate.round == self._round else candidate._replace(round=self._round))
            elif self._is_current(candidate.row, candidate.round):
                self._evaluate(candidate.row, pods)
        for candidate in found:
            heappush(candidates, candidate)
        return found

    def is_valid(self, candidate: Candidate) -> bool:
        if not self._is_current(candidate.row, candidate.round):
            return False
        return candidate.round == self._round or self._filter.allows(candidate.victims)

    def _is_current(self, row: int, made_in: int) -> bool:
        return made_in >= self._changed_in.get(row, 0)

    def _wanted(self, bounds: Iterable[LowerBound]) -> Iterable[LowerBound]:
        return (bound for bound in bounds if bound.pods <= self.most_at_once and self._admitted[bound.row])

    def _evaluate(self, row: int, pods: int) -> bool:
        conflicts = [found.at(row) for allowed, found in self._blocks if not allowed[row]] if self._blocks else []
        removables = list(map(self._victims_among, conflicts))
        if pods >= self._fails_from.get(row, pods + 1) or None in removables or not self._budget.spend():
            return False
        node_victims = self._victims_for(self._nodes[row], 0 if self._fit.rules else pods, conflicts, removables)
        if node_victims is None:
            self._fails_from[row] = pods
            return False
        victims = node_victims.victims
        heappush(
            self._candidates[pods],
            Candidate(node_victims.weight, victims[0].order, row, self._round, node_victims.pods, victims),
        )
        return True

    def _victims_for(
        self, node: NodeState, more: int, conflicts: list[Conflict], removables: list[list[Victim] | None]
    ) -> NodeVictims | None:
        """The lightest victims that let the node take `more` further pods or, if that is 0, one pod in total."""
        known = {} if conflicts else self._costs.victims_on(node)  # one preemptor's answer often serves the next
        if more in known and ((node_victims := known[more]) is None or self._allows(node_victims)):
            return node_victims
        slots = slots_on(node, self._fit.shape)
        deficit = deficit_on(node, self._fit.shape, slots + more if more else 1)
        offered = self._offered(node, deficit, conflicts, removables)
        amounts = (*deficit.values(), *(conflict.excess for conflict in conflicts))
        node_victims = known[more] = self._weighed(node, slots, cheapest_cover(amounts, offered, None))
        if node_victims is None or self._allows(node_victims):
            return node_victims
        return self._weighed(node, slots, filtered_cover(amounts, offered, self._filter))

    def _weighed(self, node: NodeState, slots: int, victims: list[Victim] | None) -> NodeVictims | None:
        if victims is None:
            return None
        gone = [task for victim in victims for task in victim.tasks if task.node is node and task.status is BOUND]
        gained = 1 if self._fit.rules else slots_on(node, self._fit.shape, total_request(gone)) - slots
        return NodeVictims(victims, sum([victim.weight for victim in victims]), gained)

    def _allows(self, node_victims: NodeVictims) -> bool:
        """A verdict that rests only on the victims' jobs stands until one of those changes."""
        if self._filter.reads_more_than_jobs:
            return self._filter.allows(node_victims.victims)
        versions = [victim.job.version for victim in node_victims.victims]
        if node_victims.allowed_at != versions:
            if not self._filter.allows(node_victims.victims):
                return False
            node_victims.allowed_at = versions
        return True

    def _offered(
        self, node: NodeState, deficit: dict[str, int], conflicts: list[Conflict], removables: list[list[Victim] | None]
    ) -> list[tuple[Victim, Vector]]:
        victims = self._pool.on(node)
        if removables:
            further = (victim for removable in removables for victim in removable or ())
            victims = cheapest_first(dict.fromkeys([*victims, *further]))
        in_the_way = [frozenset(conflict.tasks) for conflict in conflicts]
        return [
            (v, (*map(v.frees(node).__getitem__, deficit), *[len(t.intersection(v.tasks)) for t in in_the_way]))
            for v in victims
        ]

    def _victims_among(self, conflict: Conflict) -> list[Victim] | None:
        """The victims among the pods in the way, or None if they are too few."""
        if id(conflict) not in self._removables:
            tasks = frozenset(task for task in conflict.tasks if task.status is BOUND)
            nodes = {task.node: None for task in conflict.tasks if task in tasks and task.node}
            victims = [v for node in nodes for v in self._pool.on(node) if not tasks.isdisjoint(v.tasks)]
            resolvable = len(tasks.intersection(task for victim in victims for task in victim.tasks)) >= conflict.excess
            self._removables[id(conflict)] = victims if resolvable else None
        return self._removables[id(conflict)]
