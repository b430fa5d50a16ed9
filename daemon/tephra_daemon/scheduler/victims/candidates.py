"""What each node would charge, in victims, for room for pods of one profile."""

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
from tephra_daemon.scheduler.victims.bounds import MOST_AT_ONCE, Bound
from tephra_daemon.scheduler.victims.cover import Vector, cheapest_cover, judged_cover
from tephra_daemon.scheduler.victims.filter import VictimFilter
from tephra_daemon.scheduler.victims.node_costs import Entry, NodeVictims
from tephra_daemon.scheduler.victims.pool import VictimPool

_PATIENCE = 32  # nodes that are worked out in the hope of beating an offer in hand


class Candidate(NamedTuple):
    weight: int
    order: Order
    row: int
    round: int
    """How many times evictions had been staged when it was last found good."""
    pods: int
    victims: list[Victim]


class Candidates:
    """With peer rules it is good for one pod; without, it follows the evictions that `changed` reports."""

    def __init__(
        self, fit: Fit, pool: VictimPool, jury: VictimFilter, budget: SearchBudget, within: Mask | None
    ) -> None:
        self._fit, self._pool, self._jury, self._budget = fit, pool, jury, budget
        view = fit.view
        admitted = view.admitted if within is None else view.admitted & within
        self._nodes, self._admitted = view.table.nodes, admitted.tolist()
        self.most_at_once = 1 if fit.rules else MOST_AT_ONCE
        self._round = 0
        self._changed_in: dict[int, int] = {}
        self._fails_from: dict[int, int] = {}
        self._offers: list[list[Candidate]] = [[] for _ in range(self.most_at_once + 1)]
        self._blocks = [(fit.allowed_by(rule, now=False), rule.conflicts()) for rule in fit.rules]
        self._cures: dict[int, list[Victim] | None] = {}
        self._prices = pool.bounds(fit.shape)
        self._bounds = self._first_bounds(admitted)

    def _first_bounds(self, admitted: Mask) -> list[list[Entry]]:
        """A heap for each number of pods. A sorted list is one already."""
        listed = self._prices.entries[: self.most_at_once + 1]
        if not self._fit.rules and admitted.all():
            return [entries.copy() for entries in listed]
        if not self._fit.rules:
            return [[entry for entry in entries if self._admitted[entry[2]]] for entries in listed]
        # A node with room may still need victims, to end a conflict.
        roomy = (self._fit.view.scores(now=False) > NO_FIT) & admitted
        wanted = (admitted & ~roomy).tolist()
        unpriced: list[Entry] = [(0, (), row, 0) for row in np.flatnonzero(roomy).tolist()]
        return [[], unpriced + [entry for entry in listed[1] if wanted[entry[2]]]]

    def changed(self, nodes: Iterable[NodeState]) -> None:
        self._round += 1
        for node in nodes:
            self._changed_in[node.row] = self._round
            self._fails_from.pop(node.row, None)
            for bound in self._wanted(self._pool.bounds_on(node, self._fit.shape)):
                heappush(self._bounds[bound.pods], (bound.weight, bound.order, bound.row, self._round))

    def least_weight(self, pods: int) -> int | None:
        """No offer for this many pods is lighter."""
        return min((heap[0][0] for heap in (self._bounds[pods], self._offers[pods]) if heap), default=None)

    def cheapest(self, pods: int, count: int) -> list[Candidate]:
        """The best offers of room for at least this many more pods, from `count` different nodes."""
        bounds, offers, patience = self._bounds[pods], self._offers[pods], _PATIENCE
        found: list[Candidate] = []
        while len(found) < count and (bounds or offers) and not self._budget.spent:
            if bounds and (not offers or (patience > 0 and bounds[0][:3] < offers[0][:3])):
                _, _, row, made_in = heappop(bounds)
                patience -= self._is_current(row, made_in) and self._work_out(row, pods)
                continue
            offer = heappop(offers)
            if self.stands(offer):
                found.append(offer if offer.round == self._round else offer._replace(round=self._round))
            elif self._is_current(offer.row, offer.round):
                self._work_out(offer.row, pods)
        for offer in found:
            heappush(offers, offer)
        return found

    def stands(self, offer: Candidate) -> bool:
        if not self._is_current(offer.row, offer.round):
            return False
        return offer.round == self._round or self._jury.allows(offer.victims)

    def _is_current(self, row: int, made_in: int) -> bool:
        return made_in >= self._changed_in.get(row, 0)

    def _wanted(self, bounds: Iterable[Bound]) -> Iterable[Bound]:
        return (bound for bound in bounds if bound.pods <= self.most_at_once and self._admitted[bound.row])

    def _work_out(self, row: int, pods: int) -> bool:
        conflicts = [found.at(row) for allowed, found in self._blocks if not allowed[row]] if self._blocks else []
        cures = list(map(self._cure_for, conflicts))
        if pods >= self._fails_from.get(row, pods + 1) or None in cures or not self._budget.spend():
            return False
        quote = self._quote(self._nodes[row], 0 if self._fit.rules else pods, conflicts, cures)
        if quote is None:
            self._fails_from[row] = pods
            return False
        victims = quote.victims
        heappush(self._offers[pods], Candidate(quote.weight, victims[0].order, row, self._round, quote.pods, victims))
        return True

    def _quote(
        self, node: NodeState, more: int, conflicts: list[Conflict], cures: list[list[Victim] | None]
    ) -> NodeVictims | None:
        """The lightest victims that make room for this many more pods, or with 0 for one in all."""
        known = {} if conflicts else self._prices.quotes_on(node)  # one claim's answer often serves the next
        if more in known and ((quote := known[more]) is None or self._allows(quote)):
            return quote
        room = slots_on(node, self._fit.shape)
        deficit = deficit_on(node, self._fit.shape, room + more if more else 1)
        offered = self._offered(node, deficit, conflicts, cures)
        amounts = (*deficit.values(), *(conflict.excess for conflict in conflicts))
        quote = known[more] = self._priced(node, room, cheapest_cover(amounts, offered, None))
        if quote is None or self._allows(quote):
            return quote
        return self._priced(node, room, judged_cover(amounts, offered, self._jury))

    def _priced(self, node: NodeState, room: int, victims: list[Victim] | None) -> NodeVictims | None:
        if victims is None:
            return None
        gone = [task for victim in victims for task in victim.tasks if task.node is node and task.status is BOUND]
        gained = 1 if self._fit.rules else slots_on(node, self._fit.shape, total_request(gone)) - room
        return NodeVictims(victims, sum([victim.weight for victim in victims]), gained)

    def _allows(self, quote: NodeVictims) -> bool:
        """A verdict that rests only on the victims' jobs stands until one of those changes."""
        if self._jury.reads_more_than_jobs:
            return self._jury.allows(quote.victims)
        versions = [victim.job.version for victim in quote.victims]
        if quote.allowed_at != versions:
            if not self._jury.allows(quote.victims):
                return False
            quote.allowed_at = versions
        return True

    def _offered(
        self, node: NodeState, deficit: dict[str, int], conflicts: list[Conflict], cures: list[list[Victim] | None]
    ) -> list[tuple[Victim, Vector]]:
        candidates = self._pool.on(node)
        if cures:
            further = (victim for cure in cures for victim in cure or ())
            candidates = cheapest_first(dict.fromkeys([*candidates, *further]))
        in_the_way = [frozenset(conflict.tasks) for conflict in conflicts]
        return [
            (v, (*map(v.frees(node).__getitem__, deficit), *[len(t.intersection(v.tasks)) for t in in_the_way]))
            for v in candidates
        ]

    def _cure_for(self, conflict: Conflict) -> list[Victim] | None:
        """The victims among the pods in the way, or None if they are too few."""
        if id(conflict) not in self._cures:
            tasks = frozenset(task for task in conflict.tasks if task.status is BOUND)
            nodes = {task.node: None for task in conflict.tasks if task in tasks and task.node}
            victims = [v for node in nodes for v in self._pool.on(node) if not tasks.isdisjoint(v.tasks)]
            curable = len(tasks.intersection(task for victim in victims for task in victim.tasks)) >= conflict.excess
            self._cures[id(conflict)] = victims if curable else None
        return self._cures[id(conflict)]
