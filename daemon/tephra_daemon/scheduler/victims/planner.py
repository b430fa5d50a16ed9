"""Building a cheap set of victims for a whole claim, node by node. It stages what it plans."""

from collections.abc import Callable, Sequence

from tephra_daemon.cache.model import BOUND, RELEASING, RESERVED, NodeState, Task
from tephra_daemon.cache.table import Mask
from tephra_daemon.scheduler.budget import SearchBudget
from tephra_daemon.scheduler.framework.preemptor import Victim
from tephra_daemon.scheduler.packing.search import hardest_first
from tephra_daemon.scheduler.placement.fit import Fit
from tephra_daemon.scheduler.placement.selections import total_request
from tephra_daemon.scheduler.staging import Staging
from tephra_daemon.scheduler.victims.bounds import MOST_AT_ONCE
from tephra_daemon.scheduler.victims.candidates import Candidate, Candidates
from tephra_daemon.scheduler.victims.cover import cheapest_cover
from tephra_daemon.scheduler.victims.filter import VictimFilter
from tephra_daemon.scheduler.victims.pool import VictimPool


def stage_evictions(staging: Staging, victims: Sequence[Victim]) -> list[Task]:
    tasks = [task for victim in victims for task in victim.tasks if task.status is BOUND]
    for task in tasks:
        staging.move(task, RELEASING, task.node)
    return tasks


class VictimPlanner:
    def __init__(
        self, staging: Staging, pool: VictimPool, jury: VictimFilter, budget: SearchBudget, region: Mask | None
    ) -> None:
        """`region` confines the tasks that have pod affinity."""
        self._region = region
        self._staging, self._pool, self._jury, self._budget = staging, pool, jury, budget

    def run(self, quota_excess: Callable[[], dict[str, int]]) -> list[Victim] | None:
        """`quota_excess` says how far the claimant's queue is over its limits, in the staged state."""
        groups = hardest_first(self._jury.claim.groups)
        try:
            done = all(self._place(fit, tasks) for fit, tasks in groups) and self._free_quota(quota_excess())
            return list(self._jury.staged) if done else None
        finally:
            self._jury.staged.clear()

    def _place(self, fit: Fit, tasks: list[Task]) -> bool:
        """Room that is idle or being released is used before any more is freed."""
        left = tasks[::-1]
        offers = None
        within = self._region if fit.shape.affinity_set else None
        while left:
            if node := fit.best(now=False, within=within):
                self._staging.move(left.pop(), RESERVED, node)
                continue
            if offers is None or fit.rules:
                offers = Candidates(fit, self._pool, self._jury, self._budget, within)
            wanted = 1 if fit.rules else len(left)
            plan = _best_value(offers, wanted) if wanted > MOST_AT_ONCE else _lightest_combination(offers, wanted)
            if not plan:
                return False
            for offer in plan:
                if not offers.stands(offer):
                    break
                offers.changed(self._evict(offer.victims))
                if any(victim.whole for victim in offer.victims):
                    break  # the gang's other nodes have room now too
        return True

    def _free_quota(self, excess: dict[str, int]) -> bool:
        """Any node will do for that."""
        if not excess:
            return True
        offered = []
        for victim in self._pool.victims():
            running = total_request([task for task in victim.tasks if task.status is BOUND])
            offered.append((victim, tuple(running[name] for name in excess)))
        victims = cheapest_cover(tuple(excess.values()), offered, self._jury)
        self._evict(victims or [])
        return victims is not None

    def _evict(self, victims: list[Victim]) -> list[NodeState]:
        if gangs := [victim.job for victim in victims if victim.whole]:
            self._jury.staged[:] = [victim for victim in self._jury.staged if victim.job not in gangs]
        self._jury.staged += victims
        return list(
            {task.node: None for task in stage_evictions(self._staging, victims) if task.node and task.node.spec}
        )


def _best_value(offers: Candidates, wanted: int) -> list[Candidate]:
    """The offer with the least weight for each pod that it makes room for."""
    best, best_pods = None, 1
    for pods in range(1, offers.most_at_once + 1):
        least = offers.least_weight(pods)
        if least is None or (best and least * best_pods >= best.weight * pods):
            continue
        for offer in offers.cheapest(pods, 1):
            useful = min(offer.pods, wanted)
            if best is None or offer.weight * best_pods < best.weight * useful:
                best, best_pods = offer, useful
    return [best] if best else []


def _lightest_combination(offers: Candidates, wanted: int) -> list[Candidate]:
    """At most one offer from each node, by dynamic programming. If none add up to enough, the most that do."""
    by_node: dict[int, list[Candidate]] = {}
    for pods in range(1, wanted + 1):
        for offer in offers.cheapest(pods, wanted - pods + 1):
            by_node.setdefault(offer.row, []).append(offer)
    best: dict[int, tuple[int, list[Candidate]]] = {0: (0, [])}
    for choices in by_node.values():
        for pods, (weight, chosen) in list(best.items()):
            for offer in choices:
                total = min(wanted, pods + offer.pods)
                if total not in best or weight + offer.weight < best[total][0]:
                    best[total] = weight + offer.weight, [*chosen, offer]
    return best[max(best)][1]
