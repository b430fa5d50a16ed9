"""Building a cheap set of victims for all of a preemptor's tasks, node by node. It stages what it plans."""

from collections.abc import Callable, Iterable, Sequence

from tephra_daemon.cache.capacity import free_on
from tephra_daemon.cache.devices import device_fit
from tephra_daemon.cache.devices.interface import Shortfall
from tephra_daemon.cache.model import BOUND, RELEASING, RESERVED, NodeState, Task
from tephra_daemon.cache.table import Mask
from tephra_daemon.scheduler.budget import SearchBudget
from tephra_daemon.scheduler.framework.victim import Victim, cheapest_first
from tephra_daemon.scheduler.packing.search import hardest_first
from tephra_daemon.scheduler.placement.fit import Fit
from tephra_daemon.scheduler.placement.selections import total_request
from tephra_daemon.scheduler.staging import Place, Staging
from tephra_daemon.scheduler.victims.bounds import MOST_AT_ONCE
from tephra_daemon.scheduler.victims.candidates import Candidate, Candidates
from tephra_daemon.scheduler.victims.cover import cheapest_cover
from tephra_daemon.scheduler.victims.devices import Problem, with_shortfall
from tephra_daemon.scheduler.victims.estimate import MOST_GROUPS
from tephra_daemon.scheduler.victims.filter import VictimFilter
from tephra_daemon.scheduler.victims.node_order import NODES_PER_STEP
from tephra_daemon.scheduler.victims.pool import VictimPool

Placement = Sequence[Place]
Excess = Callable[[], dict[str, int]]
"""How far the preemptor's queue is over its limits, in the staged state."""


def stage_evictions(staging: Staging, victims: Sequence[Victim]) -> list[Task]:
    tasks = [task for victim in victims for task in victim.tasks if task.status is BOUND]
    for task in tasks:
        staging.move(task, RELEASING, task.node)
    return tasks


class VictimPlanner:
    """A greedy choice of victims, which takes the best candidate node after node."""

    def __init__(
        self,
        staging: Staging,
        pool: VictimPool,
        victim_filter: VictimFilter,
        budget: SearchBudget,
        region: Mask | None,
        on_dead_end: Callable[[], None],
    ) -> None:
        """`region` confines the tasks that have pod affinity. At a dead end, all that was planned is still staged."""
        self._region, self._on_dead_end = region, on_dead_end
        self._staging, self._pool, self._filter, self._budget = staging, pool, victim_filter, budget
        self._candidates: tuple[tuple[Fit, int, int], Candidates] | None = None

    def run(self, quota_excess: Excess, first: Sequence[Victim] = ()) -> list[Victim] | None:
        """The victims, starting with `first`."""
        groups = hardest_first(self._filter.preemptor.groups)
        if len(groups) == 1 and groups[0][0].counts_exactly and not groups[0][0].shape.devices:
            return self._finish((self._free_capacity(fit, tasks) for fit, tasks in groups), quota_excess, first)
        place = self._place if len(groups) <= MOST_GROUPS else self._place_among_many
        return self._finish((place(fit, tasks) for fit, tasks in groups), quota_excess, first)

    def run_for(self, placement: Placement, quota_excess: Excess) -> list[Victim] | None:
        """The victims that let each task go to the node that is given for it."""
        by_node: dict[NodeState, list[Place]] = {}
        for place in placement:
            by_node.setdefault(place.node, []).append(place)
        return self._finish((self._place_on(node, places) for node, places in by_node.items()), quota_excess, ())

    def _finish(self, steps: Iterable[bool], quota_excess: Excess, first: Sequence[Victim]) -> list[Victim] | None:
        try:
            self._evict(list(first))
            if all(steps) and self._free_quota(quota_excess):
                return list(self._filter.staged)
            self._on_dead_end()
            return None
        finally:
            self._pool.exhausted.clear()
            self._filter.staged.clear()

    def _place_on(self, node: NodeState, places: list[Place]) -> bool:
        needed = total_request([place.task for place in places])
        deficit = {name: short for name, amount in needed.items() if (short := amount - free_on(node, name)) > 0}
        if not self._cover(self._problem(node, deficit)):
            return False
        for task, _, devices in places:
            shortfall = device_fit(task.shape).shortfall(node, devices) if devices else ()
            if shortfall and not self._cover(with_shortfall(self._holders(node, shortfall), shortfall)):
                return False
            self._staging.move(task, RESERVED, node, devices)
        return True

    def _problem(self, node: NodeState, deficit: dict[str, int]) -> Problem:
        offered = [(victim, tuple(map(victim.frees(node).__getitem__, deficit))) for victim in self._pool.on(node)]
        return tuple(deficit.values()), offered

    def _holders(self, node: NodeState, shortfall: Shortfall) -> Problem:
        """A device may be held from another node."""
        nodes = {node: None} | {task.node: None for lack in shortfall for task in lack.gives if task.node}
        victims = cheapest_first(dict.fromkeys(victim for one in nodes for victim in self._pool.on(one)))
        return (), [(victim, ()) for victim in victims]

    def _cover(self, problem: Problem) -> bool:
        if victims := problem[0] and cheapest_cover(*problem, self._filter):
            self._evict(victims)
        return victims is not None

    def _free_capacity(self, fit: Fit, tasks: list[Task]) -> bool:
        """As `_place`, where counting is enough. The tasks are staged only to show a dead end."""
        while (lacking := len(tasks) - fit.view.total_slots(now=False)) > 0 or not _holds(fit, len(tasks)):
            useful = [rule.would_gain(fit.view.slots(now=False)) for rule in fit.rules]
            if not self._evict_for(fit, lacking, None, *useful):
                for task in tasks[: fit.most_placeable(False, alone=True)]:
                    self._staging.move(task, RESERVED, fit.best(now=False))
                return False
        return True

    def _place(self, fit: Fit, tasks: list[Task]) -> bool:
        """Capacity that is idle or being released is used before any more is freed."""
        left, within = tasks[::-1], self._region if fit.shape.affinity_set else None
        while left:
            if node := fit.best(now=False, within=within):
                self._staging.move(left.pop(), RESERVED, node)
            elif not self._evict_for(fit, len(left), within, fit.allowed(opening=True)):
                return False
        return True

    def _place_among_many(self, fit: Fit, tasks: list[Task]) -> bool:
        """Ordering the nodes anew for each of many groups is too slow, so the last order is kept while it serves."""
        for index, task in enumerate(tasks):
            last = self._candidates[0][0] if self._candidates and not fit.rules else None
            node = last and fit.best(now=False)
            if last and not (node or last.rules or (last.view.admitted & ~fit.view.admitted).any()):
                node = fit.best(now=False) if self._evict_for(last, 1, None) else None
            if not node:
                return self._place(fit, tasks[index:]) and self._pay_for_order(fit)
            self._staging.move(task, RESERVED, node)
            if self._candidates:
                self._candidates[1].changed([node])
        return True

    def _pay_for_order(self, fit: Fit) -> bool:
        was_made = self._candidates and self._candidates[0][0] is fit
        return not was_made or self._budget.spend(self._pool.table.size // NODES_PER_STEP)

    def _evict_for(self, fit: Fit, wanted: int, within: Mask | None, open_now: Mask | None = None) -> bool:
        """Stage the victims for some of the pods, on the nodes that are open to the next. False if there are none."""
        state = fit, len(self._pool.exhausted), 0 if fit.shape.is_local else self._pool.table.all_touched
        if self._candidates is None or self._candidates[0] != state or self._candidates[1].has_conflicts:
            self._candidates = state, Candidates(fit, self._pool, self._filter, self._budget, within)
        candidates = self._candidates[1]
        candidates.confine(open_now)
        plan = _next_candidates(candidates, 1 if candidates.most_at_once == 1 else wanted)
        for candidate in plan:
            if not candidates.is_valid(candidate):
                break
            candidates.changed(self._evict(candidate.victims))
            if any(len(victim.tasks) > 1 for victim in candidate.victims):
                break  # the gang's other nodes have capacity now too
        return bool(plan)

    def _free_quota(self, quota_excess: Excess) -> bool:
        """Any node will do for that. The charge for a shared claim passes to the next of its pods."""
        while excess := quota_excess():
            offered = []
            for victim in filter(self._filter.preemptor.frees_quota, self._pool.open_victims()):
                running = total_request([task for task in victim.tasks if task.status is BOUND])
                offered.append((victim, tuple(running[name] for name in excess)))
            self._budget.note(len(offered) // 8)
            if victims := cheapest_cover(tuple(excess.values()), offered, self._filter):
                self._evict(victims)
                if not self._staging.cluster.claims.shared:
                    break
            elif not self._pool.widen():
                return False
        return True

    def _evict(self, victims: list[Victim]) -> list[NodeState]:
        larger = (victim for victim in victims if any(task.status is not BOUND for task in victim.tasks))
        if together := {task for victim in larger for task in victim.tasks}:
            self._filter.staged[:] = [victim for victim in self._filter.staged if victim.tasks[0] not in together]
        self._filter.staged += victims
        evicted = stage_evictions(self._staging, victims)
        for queue in {victim.queue for victim in victims}:
            if not self._pool.reach.can_lose_more(queue):
                self._pool.exhausted.add(queue)
        return list({task.node: None for task in evicted if task.node and task.node.spec})


def _holds(fit: Fit, pods: int) -> bool:
    return fit.most_placeable(now=False, alone=True) >= pods


def _next_candidates(candidates: Candidates, wanted: int) -> list[Candidate]:
    """Further levels of victims are taken in only while the open ones are not enough."""
    while True:
        if wanted > MOST_AT_ONCE:
            plan, enough = _best_value(candidates, wanted), 0
        else:
            plan, enough = _lightest_combination(candidates, wanted), wanted
        if (plan and sum(candidate.pods for candidate in plan) >= enough) or not candidates.widen():
            return plan


def _best_value(candidates: Candidates, wanted: int) -> list[Candidate]:
    """The candidate with the lowest weight per pod placed."""
    best, best_pods = None, 1
    for pods in range(1, candidates.most_at_once + 1):
        least = candidates.least_weight(pods)
        if least is None or (best and least * best_pods >= best.weight * pods):
            continue
        for candidate in candidates.cheapest(pods, 1):
            useful = min(candidate.pods, wanted)
            if best is None or candidate.weight * best_pods < best.weight * useful:
                best, best_pods = candidate, useful
    return [best] if best else []


def _lightest_combination(candidates: Candidates, wanted: int) -> list[Candidate]:
    """At most one candidate from each node, by dynamic programming. If none add up to enough, the most that do."""
    if wanted == 1:
        return candidates.cheapest(1, 1)
    by_node: dict[int, list[Candidate]] = {}
    for pods in range(1, wanted + 1):
        for candidate in candidates.cheapest(pods, wanted - pods + 1):
            by_node.setdefault(candidate.negated_row, []).append(candidate)
    best: dict[int, tuple[int, list[Candidate]]] = {0: (0, [])}
    for choices in by_node.values():
        for pods, (weight, chosen) in list(best.items()):
            for candidate in choices:
                total = min(wanted, pods + candidate.pods)
                if total not in best or weight + candidate.weight < best[total][0]:
                    best[total] = weight + candidate.weight, [*chosen, candidate]
    return best[max(best)][1]
