"""Which victims each node would need to take pods of one class."""

from bisect import insort
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tephra_daemon.cache.capacity import deficit_on, slots_on
from tephra_daemon.cache.model import BOUND, NodeState
from tephra_daemon.cache.table import Mask
from tephra_daemon.scheduler.budget import SearchBudget
from tephra_daemon.scheduler.framework.victim import Rank, Victim, cheapest_first
from tephra_daemon.scheduler.placement.fit import Fit
from tephra_daemon.scheduler.placement.inter_pod import Conflict
from tephra_daemon.scheduler.placement.views import NO_FIT
from tephra_daemon.scheduler.victims.bounds import MOST_AT_ONCE, slots_after
from tephra_daemon.scheduler.victims.cover import Vector, cheapest_cover, filtered_cover
from tephra_daemon.scheduler.victims.devices import Problem, with_each_choice
from tephra_daemon.scheduler.victims.filter import VictimFilter
from tephra_daemon.scheduler.victims.node_costs import Entry, NodeVictims
from tephra_daemon.scheduler.victims.node_order import NodeOrder
from tephra_daemon.scheduler.victims.pool import VictimPool

_MOST_EVALUATED = 32  # nodes that are worked out in the hope of beating a candidate in hand


class Candidate(NamedTuple):
    """A node, and the victims that let it take `pods` more pods. Like bounds, the greatest is best."""

    negated_weight: int
    rank: Rank
    negated_row: int
    round: int
    """The round in which it was last found good."""
    pods: int
    victims: list[Victim]

    @property
    def weight(self) -> int:
        return -self.negated_weight


class Candidates:
    """The candidates for one Fit, lightest first. If pods are in its way, they hold for one pod only."""

    def __init__(
        self, fit: Fit, pool: VictimPool, victim_filter: VictimFilter, budget: SearchBudget, within: Mask | None
    ) -> None:
        self._fit, self._pool, self._filter, self._budget = fit, pool, victim_filter, budget
        admitted = fit.view.admitted if within is None else fit.view.admitted & within
        self.most_at_once = 1 if fit.rules or fit.shape.devices else MOST_AT_ONCE
        self.has_conflicts = any(rule.concerns_running_pods for rule in fit.rules)
        self._fails_from: dict[int, int] = {}
        self._candidates: list[list[Candidate]] = [[] for _ in range(self.most_at_once + 1)]
        self._removables: dict[int, list[Victim] | None] = {}
        self._open_now: Mask | None = None
        self._open_ever: Mask | None = None
        self._blocks = []
        with_capacity: list[int] = []
        if self.has_conflicts:
            pool.open_all()
            self._blocks = [(fit.allowed_by(rule, now=False), rule.conflicts()) for rule in fit.rules]
            # A node with capacity may still need victims, to end a conflict.
            with_capacity = np.flatnonzero((fit.view.scores(now=False) > NO_FIT) & admitted).tolist()
        self._order = NodeOrder(pool, fit.shape, admitted, budget, with_capacity)

    def widen(self) -> bool:
        """Take in further levels of victims. False if there are none."""
        if not self._pool.widen():
            return False
        self._retry(self._order.take_in_levels())
        return True

    def changed(self, nodes: list[NodeState]) -> None:
        self._order.changed(nodes)
        self._retry(nodes)

    def least_weight(self, pods: int) -> int | None:
        """No candidate for this many pods is lighter."""
        tops = [entries[-1][0] for entries in (self._order.entries(pods), self._candidates[pods]) if entries]
        return -max(tops) if tops else None

    def confine(self, open_now: Mask | None) -> None:
        """From now on pass over the nodes that the Fit's rules close. Only `open_now` may grow again."""
        if self._fit.rules and not self.has_conflicts:
            self._open_now, self._open_ever = open_now, self._fit.allowed(opening=False)

    def cheapest(self, pods: int, count: int) -> list[Candidate]:
        """The best candidates for at least this many more pods, from `count` different nodes."""
        bounds, candidates, evaluations_left = self._order.entries(pods), self._candidates[pods], _MOST_EVALUATED
        found, passed = list[Candidate](), list[tuple[Any, list[Any]]]()
        while len(found) < count and (bounds or candidates) and not self._budget.spent:
            bounded = bounds and (not candidates or (evaluations_left > 0 and bounds[-1][:3] > candidates[-1][:3]))
            source: list[Any] = bounds if bounded else candidates
            entry = source.pop()
            row = -entry[2]
            if not self._order.is_current(row, entry[3]) or not (self._open_ever is None or self._open_ever[row]):
                continue
            if not (self._open_now is None or self._open_now[row]):
                passed.append((entry, source))
            elif bounded or not self.is_valid(entry):
                evaluations_left -= self._evaluate(row, pods) and bool(bounded)
            else:
                found.append(entry if entry.round == self._order.round else entry._replace(round=self._order.round))
        self._budget.note(len(passed) // 32)
        for entry, source in (*reversed(passed), *((candidate, candidates) for candidate in reversed(found))):
            _put_back(source, entry)
        return found

    def is_valid(self, candidate: Candidate) -> bool:
        if not self._order.is_current(-candidate.negated_row, candidate.round):
            return False
        return candidate.round == self._order.round or self._filter.allows(candidate.victims)

    def _retry(self, nodes: Iterable[NodeState]) -> None:
        for node in nodes if self._fails_from else ():
            self._fails_from.pop(node.row, None)

    def _evaluate(self, row: int, pods: int) -> bool:
        conflicts = [found.at(row) for allowed, found in self._blocks if not allowed[row]] if self._blocks else []
        removables = list(map(self._victims_among, conflicts))
        if pods >= self._fails_from.get(row, pods + 1) or None in removables or not self._budget.spend():
            return False
        node = self._pool.table.nodes[row]
        found = self._victims_for(node, 0 if self.has_conflicts else pods, conflicts, removables)
        if found is None:
            self._fails_from[row] = pods
            return False
        weight = sum([victim.weight for victim in found.victims])
        candidate = Candidate(-weight, found.victims[0].rank, -row, self._order.round, found.pods, found.victims)
        insort(self._candidates[pods], candidate)
        return True

    def _victims_for(
        self, node: NodeState, more: int, conflicts: list[Conflict], removables: list[list[Victim] | None]
    ) -> NodeVictims | None:
        """The lightest victims that let the node take `more` further pods or, if that is 0, one pod in total."""
        victims = self._pool.on(node)
        known = {} if conflicts else self._order.covers(node)  # one preemptor's answer often serves the next
        if more in known and ((found := known[more]) is None or self._allows(found)):
            return found
        slots = slots_on(node, self._fit.shape)
        deficit = deficit_on(node, self._fit.shape, slots + more if more else 1)
        offered = self._offered(node, victims, deficit, conflicts, removables)
        amounts = (*deficit.values(), *(conflict.excess for conflict in conflicts))
        problems: list[Problem] = [(amounts, offered)]
        if self._fit.shape.devices:  # pods that have devices are placed one by one, so the node has none to spare
            problems = [] if slots and more else list(with_each_choice(node, self._fit.shape, problems[0]))
        found = known[more] = self._lightest(node, slots, [cheapest_cover(*problem, None) for problem in problems])
        if found is None or self._allows(found):
            return found
        self._budget.spend(len(offered) // 2)
        return self._lightest(node, slots, [filtered_cover(*problem, self._filter) for problem in problems])

    def _lightest(self, node: NodeState, slots: int, covers: list[list[Victim] | None]) -> NodeVictims | None:
        """The first of them that does let the node take a pod."""
        found = [victims for victims in covers if victims]
        for victims in sorted(found, key=_preference, reverse=True) if len(found) > 1 else found:
            if after := slots_after(node, self._fit.shape, victims):
                return NodeVictims(victims, after - slots)
        return None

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

    @staticmethod
    def _offered(
        node: NodeState,
        victims: list[Victim],
        deficit: dict[str, int],
        conflicts: list[Conflict],
        removables: list[list[Victim] | None],
    ) -> list[tuple[Victim, Vector]]:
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


def _preference(victims: list[Victim]) -> tuple[int, Rank]:
    """As between nodes, a tie goes to the victim that is served last."""
    return -sum(victim.weight for victim in victims), victims[0].rank


def _put_back(entries: list[Any], entry: Entry | Candidate) -> None:
    """Most belong at the end."""
    if entries and entries[-1] > entry:
        insort(entries, entry)
    else:
        entries.append(entry)
