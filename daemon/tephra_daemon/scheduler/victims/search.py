"""The search for one preemptor's victims (laws 4, 5 and 10)."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import islice
from operator import attrgetter, itemgetter, or_
from typing import NamedTuple

from tephra_daemon.cache.capacity import slots_on
from tephra_daemon.cache.model import RESERVED, NodeState, SubJob
from tephra_daemon.cache.table import Mask
from tephra_daemon.scheduler.budget import SearchBudget
from tephra_daemon.scheduler.framework.preemptor import Preemptor
from tephra_daemon.scheduler.framework.quota import Limit, excess
from tephra_daemon.scheduler.framework.victim import Victim, cheapest_first
from tephra_daemon.scheduler.packing.search import hardest_first, pack
from tephra_daemon.scheduler.placement.placer import Placer
from tephra_daemon.scheduler.staging import Staging, places_of
from tephra_daemon.scheduler.topology.domains import Region
from tephra_daemon.scheduler.victims.estimate import Estimate
from tephra_daemon.scheduler.victims.filter import VictimFilter, VictimSet
from tephra_daemon.scheduler.victims.planner import Placement, VictimPlanner, stage_evictions
from tephra_daemon.scheduler.victims.pool import VictimPool
from tephra_daemon.scheduler.victims.regions import regions

MOST_FOR_EXHAUSTIVE = 16
_MOST_GANGS_FIRST = 3
_MOST_PODS_FOR_GANGS_FIRST = 512  # among the victims of more, one gang makes little difference
_MOST_REGIONS = 4  # whose plans are compared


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
    """The search for one preemptor's best plan. Only `stage` changes the state."""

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
        self.on_dead_end: Callable[[], None] = lambda: None
        """Called whenever the planner gets no further, with all that it has planned still staged."""

    def without_victims(self) -> Plan | None:
        groups = self._preemptor.groups.items()
        if self._excess or any(fit.view.total_slots(now=False) < len(tasks) for fit, tasks in groups):
            return None
        estimate = Estimate(self._preemptor, self._excess)
        return self._prove([], estimate) if estimate.enough() else None

    def run(self, pool: VictimPool) -> Plan | None:
        plans = ((self._plan_in(region, pool), region) for region in regions(self._preemptor, pool))
        found = islice(((plan, region) for plan, region in plans if plan), _MOST_REGIONS)
        self._best, region = min(found, key=lambda pair: pair[0].weight, default=(None, None))
        if self._best and self._is_one_plain_pod():
            return self._best  # the planner has compared all the nodes
        if (few := self._few_relevant(pool)) is not None:
            self._try_every_set(self._filter.allowed_alone(few))
        elif self._best:
            self._best = self._try_gangs_first(self._best, region, pool)
        elif len(self._preemptor.groups) > 1 or not all(fit.shape.is_local for fit in self._preemptor.groups):
            self._best = self._plan_by_placement(pool)
        return self._best

    def _is_one_plain_pod(self) -> bool:
        return len(self._preemptor.tasks) == 1 and not (
            self._excess or not all(fit.is_plain for fit in self._preemptor.groups)
        )

    def _few_relevant(self, pool: VictimPool) -> list[Victim] | None:
        """The victims that could matter, if there are few enough to try every set."""
        fits = self._preemptor.groups
        if self._excess or any(fit.rules or not fit.shape.is_local for fit in fits):
            return pool.few(MOST_FOR_EXHAUSTIVE)  # a pod on any node may hold quota or a device, or be in the way
        return pool.few(MOST_FOR_EXHAUSTIVE, reduce(or_, [fit.view.admitted for fit in fits]))

    def _try_every_set(self, victims: list[Victim]) -> None:
        before, preemptor = self._best, self._preemptor
        nobody, everybody = Estimate(preemptor, self._excess), Estimate(preemptor, self._excess, victims)
        self._try_all(victims, VictimSet(self._filter), nobody, everybody)
        if self._best and self._best is not before:
            self._best = self._spare(self._best)

    def _try_gangs_first(self, best: Plan, region: Mask | None, pool: VictimPool) -> Plan:
        """Node by node, a gang's whole weight is set against one node's gain, so the planner passes gangs over."""
        if not 1 < len(self._preemptor.tasks) <= _MOST_PODS_FOR_GANGS_FIRST:
            return best
        [(fit, tasks), *_], limit, by_value = hardest_first(self._preemptor.groups), best.weight, []
        admitted, replaceable = fit.view.admitted, _heaviest_nodes(best.victims)
        for gang in cheapest_first(v for v in pool.spanning() if v.weight < limit and v not in best.victims):
            nodes = (node for node in gang.nodes() if admitted[node.row])
            gain = sum(
                slots_on(node, fit.shape, gang.frees(node), gang.tasks) - slots_on(node, fit.shape) for node in nodes
            )
            if gain > 1 and gang.weight < sum(replaceable[:gain]):
                by_value.append((gang.weight // min(gain, len(tasks)), gang))
        allowed = (gang for _, gang in sorted(by_value, key=itemgetter(0)) if self._filter.objection(gang) is None)
        for gang in islice(allowed, _MOST_GANGS_FIRST):
            if gang.weight < best.weight and (plan := self._plan_in(region, pool, [gang])):
                best = min(best, plan, key=attrgetter("weight"))
        return best

    def _plan_by_placement(self, pool: VictimPool) -> Plan | None:
        """Nodes first and victims after, since the cheapest node for one pod can be the only one for an unlike pod."""
        allowed = self._filter.allowed_alone(pool.victims())
        everybody = Estimate(self._preemptor, self._excess, allowed)
        utmost = self._prove(allowed, everybody, exact=False) if everybody.enough() else None
        if utmost is None:
            return None
        return self._planned(pool, None, lambda planner: planner.run_for(utmost.placement, self._staged_excess))

    def stage(self, plan: Plan) -> None:
        stage_evictions(self._staging, plan.victims)
        for task, node, devices in plan.placement:
            self._staging.move(task, RESERVED, node, devices)
        if not plan.placement:
            pack(
                self._staging, self._placer, self._preemptor.tasks, SearchBudget(len(self._preemptor.tasks)), now=False
            )

    def _plan_in(self, region: Mask | None, pool: VictimPool, first: Sequence[Victim] = ()) -> Plan | None:
        if region is not None and not self._budget.spend(len(region) // 16):
            return None
        return self._planned(pool, region, lambda planner: planner.run(self._staged_excess, first))

    def _planned(
        self, pool: VictimPool, region: Mask | None, run: Callable[[VictimPlanner], list[Victim] | None]
    ) -> Plan | None:
        start = self._staging.mark()
        victims = run(VictimPlanner(self._staging, pool, self._filter, self._budget, region, self.on_dead_end))
        self._budget.note((self._staging.mark() - start) // 2)
        self._staging.rollback(start)
        return None if victims is None else self._without_needless(victims)

    def _without_needless(self, victims: list[Victim]) -> Plan | None:
        """The estimate is rarely wrong, so all that it finds needless are let off together, and that is proved once."""
        if len(victims) == 1 and self._is_one_plain_pod():
            return Plan(victims)
        estimate, needed = Estimate(self._preemptor, self._excess, victims), dict.fromkeys(victims)
        for victim in reversed(cheapest_first(victims)):
            estimate.count(victim, -1)
            if estimate.enough():
                del needed[victim]
            else:
                estimate.count(victim, 1)
        if (plan := self._prove(list(needed), estimate)) or len(needed) == len(victims):
            return plan
        plan = self._prove(victims, estimate)
        return plan and self._spare(plan)

    def might_do(self, victims: list[Victim]) -> bool:
        """Whether they would free enough, by arithmetic alone."""
        return Estimate(self._preemptor, self._excess, victims).enough()

    def _staged_excess(self) -> dict[str, int]:
        if not self._limits:
            return {}
        preemptor = self._preemptor
        others = preemptor.queue.allocated.less(preemptor.request if preemptor.tasks[0].node else {})
        return dict(sorted(excess(self._limits, others, self._preemptor.request).items()))

    def _prove(self, victims: list[Victim], estimate: Estimate, *, exact: bool = True) -> Plan | None:
        """Place the preemptor with these victims gone, checking every predicate. The estimate says "enough"."""
        if exact and estimate.exact:
            return Plan(victims)
        if self._budget.spent:
            return None
        staging, start = self._staging, self._staging.mark()
        self._budget.spend(len(stage_evictions(staging, victims)) // 8)
        evicted = staging.mark()
        placed = pack(staging, self._placer, self._preemptor.tasks, self._budget, now=False)
        placement = places_of(step.task for step in staging.steps[evicted:])
        staging.rollback(start)
        return Plan(victims, placement) if placed else None

    def _spare(self, plan: Plan) -> Plan:
        """Let off every victim that is not needed, the most important first, and prove each step."""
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


def _heaviest_nodes(victims: Sequence[Victim]) -> list[int]:
    """The weights that the victims have on each node, the greatest first. Each counts on one of its nodes."""
    weights: Counter[NodeState | None] = Counter()
    for victim in victims:
        weights[victim.tasks[0].node] += victim.weight
    return sorted(weights.values(), reverse=True)
