"""The search for the least work to move, so that a job's tasks and all the moved pods have a place."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from heapq import heappop, heappush
from itertools import islice
from typing import NamedTuple

import numpy as np

from tephra_daemon.cache.capacity import FreeColumns, deficit_on
from tephra_daemon.cache.model import PENDING, RESERVED, NodeState, Task
from tephra_daemon.scheduler.actions.defragment.movable import MovablePods
from tephra_daemon.scheduler.budget import SearchBudget, StepCounter
from tephra_daemon.scheduler.framework.victim import Victim, cheapest_first
from tephra_daemon.scheduler.packing.search import hardest_first, pack
from tephra_daemon.scheduler.placement.fit import Fit
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.staging import Place, places_of
from tephra_daemon.scheduler.victims.cover import cheapest_cover
from tephra_daemon.scheduler.victims.devices import with_each_choice

_MOST_NODES = 128
"""Of the nodes with movable pods, so many are compared: those that lack the least."""
_MOST_FOR_EXHAUSTIVE = 10
_MOST_COVERS_TRIED = 32
_STEPS_PER_PROOF, _NODES_PER_STEP = 64, 16


class MovePlan(NamedTuple):
    """Victims with their destinations, and where the job's tasks go once those have left."""

    victims: list[Victim]
    destinations: dict[Task, NodeState]
    placement: list[Place]


class MoveSearch:
    """One search, which leaves nothing staged. With few movable pods it is exact, and else greedy, node by node."""

    def __init__(self, session: Session, tasks: list[Task], movable: MovablePods, budget: SearchBudget) -> None:
        self._staging, self._placer, self._movable, self._budget = session.staging, session.placer, movable, budget
        self._tasks = [task for _, alike in hardest_first(self._placer.group(tasks)) for task in alike]

    def run(self) -> MovePlan | None:
        if plan := self._prove([], self._tasks):
            return plan
        nodes = self._near_nodes()
        victims = cheapest_first({victim: None for node in nodes for victim in self._movable.on(node)})
        if len(victims) <= _MOST_FOR_EXHAUSTIVE:
            return self._lightest_set(victims)
        return (plan := self._node_by_node(nodes)) and self._without_needless(plan)

    def _near_nodes(self) -> list[NodeState]:
        fits, table = list(self._placer.group(self._tasks)), self._placer.table
        free, lacking = FreeColumns(table), np.zeros(table.size)
        for name, amount in fits[0].shape.request:
            lacking = np.maximum(lacking, (amount - free[name]) / amount)
        usable = np.logical_or.reduce([fit.view.empty_slots() > 0 for fit in fits])
        rows = [row for row in np.argsort(lacking, kind="stable").tolist() if usable[row]]
        found: list[NodeState] = []
        for looked_at, row in enumerate(rows, 1):
            if len(found) >= _MOST_NODES + len(self._tasks) or not self._budget.spend(not looked_at % _NODES_PER_STEP):
                break
            if victims := self._movable.on(table.nodes[row]):
                self._budget.note(1 + len(victims) // 4)
                found.append(table.nodes[row])
        return found

    def _lightest_set(self, victims: list[Victim]) -> MovePlan | None:
        """Every set, in order of weight."""
        sets: list[tuple[int, tuple[int, ...]]] = [(victims[0].weight, (0,))] if victims else []
        while sets and self._budget.spend():
            weight, chosen = heappop(sets)
            if plan := self._prove([victims[index] for index in chosen], self._tasks):
                return plan
            if (following := chosen[-1] + 1) < len(victims):
                more = weight + victims[following].weight
                heappush(sets, (more, (*chosen, following)))
                heappush(sets, (more - victims[chosen[-1]].weight, (*chosen[:-1], following)))
        return None

    def _node_by_node(self, nodes: list[NodeState]) -> MovePlan | None:
        """For each task in turn that has no place, the lightest cover that leaves one for all who are moved so far."""
        victims: list[Victim] = []
        plan = None
        while plan is None or len(plan.placement) < len(self._tasks):
            placed, covers = self._next_covers(victims, nodes)
            tasks = self._tasks[: placed + 1]
            proofs = (self._prove([*victims, *cover], tasks) for cover in islice(covers, _MOST_COVERS_TRIED))
            if (plan := next(filter(None, proofs), None)) is None:
                return None
            victims = plan.victims
        return plan

    def _next_covers(self, gone: list[Victim], nodes: list[NodeState]) -> tuple[int, list[list[Victim]]]:
        """How many of the tasks have a place without these victims, and the ways to give the next one too."""
        with self._without(gone):
            for placed, task in enumerate(self._tasks):
                fit = self._placer.fit(task)
                if (node := fit.best(now=False)) is None:
                    self._budget.note(len(nodes) // 4)
                    covers = [c for one in nodes if fit.view.admitted[one.row] for c in self._covers(fit, one)]
                    return placed, sorted(covers, key=lambda cover: sum(victim.weight for victim in cover))
                self._staging.move(task, RESERVED, node)
        return len(self._tasks), [[]]

    def _covers(self, fit: Fit, node: NodeState) -> Iterator[list[Victim]]:
        """The lightest, and then one without its largest victim, which may be what fits nowhere else."""
        victims = [victim for victim in self._movable.on(node) if all(task.node for task in victim.tasks)]
        deficit = deficit_on(node, fit.shape, 1)
        for _ in range(2):
            problem = tuple(deficit.values()), [(v, tuple(v.frees(node)[name] for name in deficit)) for v in victims]
            problems = with_each_choice(node, fit.shape, problem) if fit.shape.devices else [problem] * bool(deficit)
            covers = filter(None, (cheapest_cover(*one, None) for one in problems))
            if not (cover := min(covers, key=lambda found: sum(victim.weight for victim in found), default=None)):
                return
            yield cover
            victims.remove(max(cover, key=lambda victim: [victim.request[name] for name in deficit]))

    def _without_needless(self, plan: MovePlan) -> MovePlan:
        for victim in reversed(cheapest_first(plan.victims)) if len(plan.victims) > 1 else ():
            plan = self._prove([other for other in plan.victims if other is not victim], self._tasks) or plan
        return plan

    @contextmanager
    def _without(self, victims: Sequence[Victim]) -> Iterator[list[Task]]:
        """Meanwhile their pods wait, as their replacements will."""
        start, tasks = self._staging.mark(), [task for victim in victims for task in victim.tasks]
        for task in tasks:
            self._staging.move(task, PENDING)
        try:
            yield tasks
        finally:
            self._staging.rollback(start)

    def _prove(self, victims: list[Victim], tasks: list[Task]) -> MovePlan | None:
        if self._budget.spent or not self._movable.allows(victims):
            return None
        with self._without(victims) as moved:
            # A job with a network limit or sub-groups is packed by itself.
            together = [task for task in (*tasks, *moved) if not task.sub_job]
            apart = {task.job: None for task in (*tasks, *moved) if task.sub_job}
            groups = [*([t for t in (*tasks, *moved) if t.job is job] for job in apart), together]
            budget = SearchBudget(_STEPS_PER_PROOF + 4 * (len(tasks) + len(moved)), counter := StepCounter())
            is_placed = all(pack(self._staging, self._placer, group, budget, now=False) for group in groups if group)
            self._budget.spend(1 + len(moved) + counter.steps)
            if not (is_placed and self._movable.within_quota(victims)):
                return None
            return MovePlan(victims, {place.task: place.node for place in places_of(moved)}, places_of(tasks))
