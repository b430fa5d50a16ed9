"""The victim search for a job with network terms: the same search, in one choice of domains after another."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice

from tephra_daemon.cache.model import SubJob
from tephra_daemon.scheduler.packing.layouts import Layout, SlotCosts, free_slots, layouts
from tephra_daemon.scheduler.placement.fit import Fit
from tephra_daemon.scheduler.topology.domains import DomainSet, Region, network_of, terms_of
from tephra_daemon.scheduler.victims.bounds import weights_per_pod
from tephra_daemon.scheduler.victims.pool import VictimPool
from tephra_daemon.scheduler.victims.search import MOST_FOR_EXHAUSTIVE, Plan, VictimSearch

_MOST_COMPARED = 8
_MOST_NEARER, _MOST_TIERS = 2, 4
_ROWS_PER_STEP = 64


class DomainSearch(VictimSearch):
    """A VictimSearch that also chooses network domains."""

    def without_victims(self) -> Plan | None:
        for layout in () if self._excess else self._layouts(free_slots(now=False)):
            with self._within(layout.regions):
                if plan := super().without_victims():
                    return plan._replace(regions=layout.regions)
        return None

    def run(self, pool: VictimPool) -> Plan | None:
        """If it costs no more, the job goes to a lower tier than it must."""
        best, network = self._lightest(pool), network_of(self._placer.cluster)
        job = self._preemptor.job
        if best is None or not terms_of(job):
            return best
        tiers = sorted({domain.tier for domain in network.listed(network.open_to(job))})[:-1]
        for tier in tiers[:_MOST_TIERS]:
            for layout in islice(self._layouts(_by_victims(pool), network.up_to(tier)), _MOST_NEARER):
                with self._within(layout.regions):
                    plan = super().run(pool)
                if plan and plan.weight <= best.weight:
                    return plan._replace(regions=layout.regions)
        return best

    def _lightest(self, pool: VictimPool) -> Plan | None:
        best, compared = None, 0
        for layout in self._layouts(_by_victims(pool)):
            if (
                best
                and pool.size() > MOST_FOR_EXHAUSTIVE
                and (best.weight <= layout.cost or compared >= _MOST_COMPARED)
            ):
                break
            with self._within(layout.regions):
                plan = super().run(pool)
            compared += best is not None or plan is not None
            if plan and (best is None or plan.weight < best.weight):
                best = plan._replace(regions=layout.regions)
        return best

    def stage(self, plan: Plan) -> None:
        with self._within(plan.regions):
            super().stage(plan)

    def _layouts(self, costs: SlotCosts, among: DomainSet = -1) -> Iterator[Layout]:
        for layout in layouts(self._placer, self._preemptor.tasks, costs, self._budget, among=among):
            yield layout
            if not self._budget.spend(4 + self._placer.table.size // _ROWS_PER_STEP):
                return

    @contextmanager
    def _within(self, regions: Mapping[SubJob, Region]) -> Iterator[None]:
        preemptor, before = self._preemptor, self._preemptor.groups
        with self._placer.confined(regions):
            preemptor.groups = self._placer.group(preemptor.tasks)
            try:
                yield
            finally:
                preemptor.groups = before


def _by_victims(pool: VictimPool) -> SlotCosts:
    def costs(fit: Fit, most: int) -> Callable[[int], list[int]]:
        free = free_slots(now=False)(fit, most)
        weights = pool.least_weights(fit.shape)
        return lambda row: (free(row) + weights_per_pod(weights.get(row, ()), most))[:most]

    return costs
