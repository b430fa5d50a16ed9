"""The search for one preemptor's victims (laws 4, 5 and 10)."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from tephra_daemon.cache.model import RESERVED, NodeState, SubJob, Task
from tephra_daemon.cache.table import Mask
from tephra_daemon.scheduler.budget import SearchBudget
from tephra_daemon.scheduler.framework.preemptor import Preemptor, Victim, cheapest_first
from tephra_daemon.scheduler.framework.quota import Limit, excess
from tephra_daemon.scheduler.packing.search import pack
from tephra_daemon.scheduler.placement.placer import Placer
from tephra_daemon.scheduler.staging import Staging
from tephra_daemon.scheduler.topology.domains import Region
from tephra_daemon.scheduler.victims.estimate import Estimate
from tephra_daemon.scheduler.victims.filter import VictimFilter, VictimSet
from tephra_daemon.scheduler.victims.planner import VictimPlanner, stage_evictions
from tephra_daemon.scheduler.victims.pool import VictimPool
from tephra_daemon.scheduler.victims.regions import regions

MOST_FOR_EXHAUSTIVE = 16
_MOST_REGIONS = 4  # whose plans are compared

Placement = Sequence[tuple[Task, NodeState]]


class Plan(NamedTuple):
    """Victims, and where the preemptor's tasks go once they have."""

    victims: list[Victim]
    placement: Placement = ()
    """Empty when the tasks are all alike and any nodes with capacity will do."""
    regions: Mapping[SubJob, Region] = {}
    """The network domains that it was made for."""

    @property
    def weight(self) -> int:
        return sum(victim.weight for victim in self.victims)


class VictimSearch:
    """The search for one preemptor's best plan. Only `stage` and `stage_attempt` change the state."""

    def __init__(
        self,
        staging: Staging,
        placer: Placer,
        victim_filter: VictimFilter,
        limits: Sequence[Limit],
        budget: SearchBudget,
    ) -> None:
        self._staging, self._placer, self._filter = staging, placer, victim_filter
        self._limits, self._budget = limits, budget
        self._preemptor: Preemptor = victim_filter.preemptor
        self._excess: Mapping[str, int] = excess(limits, self._preemptor.queue.allocated, self._preemptor.request)
        self._best: Plan | None = None

    def without_victims(self) -> Plan | None:
        groups = self._preemptor.groups.items()
        if self._excess or any(fit.view.total_slots(now=False) < len(tasks) for fit, tasks in groups):
            return None
        estimate = Estimate(self._preemptor, self._excess)
        return self._prove([], estimate) if estimate.enough() else None

    def run(self, pool: VictimPool) -> Plan | None:
        plans = filter(None, (self._plan_in(region, pool) for region in regions(self._preemptor, pool)))
        self._best = min(islice(plans, _MOST_REGIONS), key=attrgetter("weight"), default=None)
        if pool.size <= MOST_FOR_EXHAUSTIVE:
            before, candidates = self._best, [v for v in pool.victims() if self._filter.objection(v) is None]
            nobody, everybody = (
                Estimate(self._preemptor, self._excess),
                Estimate(self._preemptor, self._excess, candidates),
            )
            self._try_all(candidates, VictimSet(self._filter), nobody, everybody)
            if self._best and self._best is not before:
                self._best = self._spare(self._best)
        return self._best

    def stage_attempt(self, pool: VictimPool) -> None:
        """Stage the planner's first choice, as far as it gets."""
        VictimPlanner(self._staging, pool, self._filter, self._budget, regions(self._preemptor, pool)[0]).run(
            self._staged_excess
        )

    def stage(self, plan: Plan) -> None:
        stage_evictions(self._staging, plan.victims)
        for task, node in plan.placement:
            self._staging.move(task, RESERVED, node)
        if not plan.placement:
            pack(
                self._staging, self._placer, self._preemptor.tasks, SearchBudget(len(self._preemptor.tasks)), now=False
            )

    def protections(self, pool: VictimPool) -> Counter[str]:
        """The pods that would stay even if all that may go did, by what protects them."""
        chosen, protected = VictimSet(self._filter), pool.protected()
        stay: dict[Task, str] = {}
        for victim in pool.victims():
            if not chosen.add(victim) and chosen.objection:
                stay |= dict.fromkeys(victim.tasks, chosen.objection)
        for victim in chosen.victims:
            for task in victim.tasks:
                stay.pop(task, None)
        return protected + Counter(stay.values())

    def _plan_in(self, region: Mask | None, pool: VictimPool) -> Plan | None:
        if region is not None and not self._budget.spend(len(region) // 16):
            return None
        start = self._staging.mark()
        victims = VictimPlanner(self._staging, pool, self._filter, self._budget, region).run(self._staged_excess)
        self._staging.rollback(start)
        plan = None if victims is None else self._prove(victims, Estimate(self._preemptor, self._excess, victims))
        return plan and self._spare(plan)

    def _staged_excess(self) -> dict[str, int]:
        others = self._preemptor.queue.allocated.less(self._preemptor.request)
        return dict(sorted(excess(self._limits, others, self._preemptor.request).items()))

    def _prove(self, victims: list[Victim], estimate: Estimate) -> Plan | None:
        """Place the preemptor with these victims gone, checking every predicate. The estimate says "enough"."""
        if estimate.exact:
            return Plan(victims)
        if self._budget.spent:
            return None
        staging, start = self._staging, self._staging.mark()
        self._budget.spend(len(stage_evictions(staging, victims)) // 8)
        evicted = staging.mark()
        placed = pack(staging, self._placer, self._preemptor.tasks, self._budget, now=False)
        placement = [(step.task, step.task.node) for step in staging.steps[evicted:] if step.task.node]
        staging.rollback(start)
        return Plan(victims, placement) if placed else None

    def _spare(self, plan: Plan) -> Plan:
        """Let off every victim that is not needed, the most important first."""
        estimate = Estimate(self._preemptor, self._excess, plan.victims)
        kept = dict.fromkeys(plan.victims)
        again = True
        while again:
            again = False
            for victim in reversed(cheapest_first(kept)):
                estimate.count(victim, -1)
                if estimate.enough() and (lighter := self._prove([v for v in kept if v is not victim], estimate)):
                    del kept[victim]
                    # A pod that stays can satisfy an affinity, and so make another victim needless.
                    plan, again = lighter, not estimate.exact
                else:
                    estimate.count(victim, 1)
        return plan

    def _try_all(self, rest: list[Victim], chosen: VictimSet, freed: Estimate, utmost: Estimate) -> None:
        """Every allowed set of `chosen` and some of `rest` that is lighter than the best. `utmost` counts both."""
        weight = sum(victim.weight for victim in chosen.victims)
        if chosen.victims and freed.enough() and (plan := self._prove(list(chosen.victims), freed)):
            self._best = plan
            return
        passed = []
        for index, victim in enumerate(rest):
            too_heavy = self._best is not None and weight + victim.weight >= self._best.weight
            if too_heavy or not utmost.enough() or not self._budget.spend():
                break
            if chosen.add(victim):
                freed.count(victim, 1)
                self._try_all(rest[index + 1 :], chosen, freed, utmost)
                freed.count(victim, -1)
                chosen.pop()
            utmost.count(victim, -1)
            passed.append(victim)
        for victim in passed:
            utmost.count(victim, 1)
