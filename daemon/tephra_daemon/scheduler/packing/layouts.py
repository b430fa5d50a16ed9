"""The ways to give each sub-job of a job a domain that might hold it, likely cheapest first."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from tephra_daemon.cache.model import SubJob, Task
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.scheduler.budget import SearchBudget
from tephra_daemon.scheduler.placement.fit import Fit
from tephra_daemon.scheduler.placement.placer import Placer
from tephra_daemon.scheduler.placement.sub_groups import by_sub_job
from tephra_daemon.scheduler.topology.domains import Domain, DomainSet, Region, network_of

SlotCosts = Callable[[Fit, int], Callable[[int], list[int]]]
"""Given a fit and the most pods wanted: for a row, the cost of each pod that the node might take."""
Cost = Callable[[list[int]], int]

_Slot = tuple[int, int, int]  # price, row, and a number within the row


class Layout(NamedTuple):
    """A region of the network for each sub-job, and a lower bound on what it costs."""

    regions: Mapping[SubJob, Region]
    cost: int


class _Choice(NamedTuple):
    shares_with_unlike: bool
    cost: int
    crowding: int
    position: int
    slots: list[tuple[Shape, _Slot]]


def free_slots(now: bool) -> SlotCosts:
    def costs(fit: Fit, most: int) -> Callable[[int], list[int]]:
        slots = fit.view.slots(now).clip(0, most).astype(int).tolist()
        return lambda row: [0] * slots[row]

    return costs


def layouts(
    placer: Placer,
    tasks: Sequence[Task],
    costs: SlotCosts,
    budget: SearchBudget,
    cost: Cost = sum,
    among: DomainSet = -1,
) -> Iterator[Layout]:
    """For tasks of one job. Only the widest allowed domains are offered. Leave the state as it was between two."""
    return _Layouts(placer, tasks, costs, budget, cost).all(among)


class _Layouts:
    def __init__(
        self, placer: Placer, tasks: Sequence[Task], costs: SlotCosts, budget: SearchBudget, cost: Cost
    ) -> None:
        self._network, self._budget, self._cost = network_of(placer.cluster), budget, cost
        self._wanted = {
            sub_job: Counter(task.shape for task in members) for sub_job, members in by_sub_job(tasks).items()
        }
        self._sizes_vary = len({wanted.total() for wanted in self._wanted.values()}) > 1
        self._total = Counter(task.shape for task in tasks)
        with placer.confined(dict.fromkeys(self._wanted, ())):
            fits = {shape: placer.fit(task) for shape, task in {task.shape: task for task in tasks}.items()}
        self._costs = {shape: costs(fit, self._total[shape]) for shape, fit in fits.items()}
        self._admitted = {shape: fit.view.admitted for shape, fit in fits.items()}
        self._slots: dict[tuple[Shape, int], list[_Slot]] = {}
        self._taken: set[tuple[Shape, _Slot]] = set()
        self._assigned: dict[int, list[SubJob]] = {}

    def all(self, among: DomainSet) -> Iterator[Layout]:
        network, job = self._network, next(iter(self._wanted)).job
        whole = (self._choice(domain, self._total) for domain in network.widest(network.open_to(job) & among))
        limits = {sub_job: limit for sub_job in self._wanted if (limit := network.limit(sub_job)) is not None}
        # Those with the least choice choose first.
        sub_jobs = sorted(
            limits, key=lambda sub_job: (limits[sub_job], not sub_job.nodes, -self._wanted[sub_job].total())
        )
        for choice in sorted(filter(None, whole)):
            outer = network.domains[choice.position]
            options = {sub_job: self._options(sub_job, outer) for sub_job in sub_jobs}
            for inner in self._assignments(sub_jobs, options) if self._has_enough(options) else ():
                regions: dict[SubJob, Region] = dict.fromkeys(self._wanted, (outer.bit,))
                regions |= {
                    sub_job: (outer.bit, 1 << chosen.position) for sub_job, chosen in zip(sub_jobs, inner, strict=True)
                }
                yield Layout(regions, max(choice.cost, sum(chosen.cost for chosen in inner)))

    def _options(self, sub_job: SubJob, outer: Domain) -> list[Domain]:
        network = self._network
        allowed = network.open_to(sub_job)
        if any(
            network.inside(domain) & outer.bit
            for domain in network.listed(allowed)
            if len(domain.rows) >= len(outer.rows)
        ):
            return [outer]
        return [domain for domain in network.widest(allowed) if outer.mask[domain.rows].any()]

    def _has_enough(self, options: Mapping[SubJob, list[Domain]]) -> bool:
        """Counts sub-jobs that are alike together, since trying them in every order would take for ever."""
        alike = Counter(
            (tuple(self._wanted[sub_job].items()), tuple(domain.position for domain in domains))
            for sub_job, domains in options.items()
        )
        return all(
            sum(
                min(len(self._slots_in(shape, self._network.domains[i])) // pods for shape, pods in wanted)
                for i in domains
            )
            >= count
            for (wanted, domains), count in alike.items()
        )

    def _assignments(self, sub_jobs: list[SubJob], options: Mapping[SubJob, list[Domain]]) -> Iterator[list[_Choice]]:
        """Depth first, without recursion, since a job can have a thousand sub-jobs."""
        chosen: list[_Choice] = []
        untried: list[list[_Choice]] = []
        alike = self._interchangeable(options)
        # Where only the counts matter, counts that led to no assignment need not be tried with other domains.
        dead_ends: set[tuple[int, ...]] = set()
        fruitful = -1
        while True:
            if len(chosen) == len(sub_jobs):
                fruitful = len(chosen)
                yield chosen
            else:
                sub_job = sub_jobs[len(chosen)]
                infeasible = dead_ends and self._left_in(alike) in dead_ends
                choices = (
                    self._choice(domain, self._wanted[sub_job]) for domain in (() if infeasible else options[sub_job])
                )
                untried.append(sorted(filter(None, choices), reverse=True))
            while untried and (len(chosen) == len(untried) or not untried[-1]):
                if len(chosen) < len(untried):
                    untried.pop()
                    continue
                if alike and len(chosen) > fruitful:
                    dead_ends.add(self._left_in(alike))
                self._give_back(chosen.pop())
                fruitful = min(fruitful, len(chosen))
                if not self._budget.spend(1 + len(options[sub_jobs[len(chosen)]]) // 8):
                    untried[-1].clear()
            if not untried:
                return
            chosen.append(untried[-1].pop())
            self._taken.update(chosen[-1].slots)
            self._assigned.setdefault(chosen[-1].position, []).append(sub_jobs[len(chosen) - 1])

    def _give_back(self, choice: _Choice) -> None:
        self._taken.difference_update(choice.slots)
        self._assigned[choice.position].pop()

    def _interchangeable(self, options: Mapping[SubJob, list[Domain]]) -> list[Domain]:
        """The domains, if all sub-jobs choose among the same ones, none overlap, and all pods are alike. Else none."""
        if len(self._total) > 1 or len({tuple(d.position for d in domains) for domains in options.values()}) != 1:
            return []
        domains = next(iter(options.values()))
        rows = [row for domain in domains for row in domain.rows.tolist()]
        return domains if len(rows) == len(set(rows)) else []

    def _left_in(self, domains: list[Domain]) -> tuple[int, ...]:
        [shape] = self._total
        taken = (sum(self._wanted[sub_job][shape] for sub_job in self._assigned.get(d.position, ())) for d in domains)
        return tuple(sorted(len(self._slots_in(shape, d)) - pods for d, pods in zip(domains, taken, strict=True)))

    def _choice(self, domain: Domain, wanted: Counter[Shape]) -> _Choice | None:
        """The cheapest slots that no other sub-job has taken. Pods of unlike shapes may need the same capacity."""
        slots: list[tuple[Shape, _Slot]] = []
        for shape, pods in wanted.items():
            open_slots = ((shape, slot) for slot in self._slots_in(shape, domain) if (shape, slot) not in self._taken)
            found = list(islice(open_slots, pods))
            if len(found) < pods:
                return None
            slots += found
        # Sub-jobs of several sizes go together best if the large ones are spread out first.
        crowding = len(self._assigned.get(domain.position, ())) if self._sizes_vary else 0
        unlike = any(self._wanted[other].keys() != wanted.keys() for other in self._assigned.get(domain.position, ()))
        return _Choice(unlike, self._cost([slot[0] for _, slot in slots]), crowding, domain.position, slots)

    def _slots_in(self, shape: Shape, domain: Domain) -> list[_Slot]:
        if (shape, domain.position) not in self._slots:
            rows, costs = domain.rows[self._admitted[shape][domain.rows]].tolist(), self._costs[shape]
            found = ((cost, row, number) for row in rows for number, cost in enumerate(costs(row)))
            self._slots[shape, domain.position] = sorted(found)
        return self._slots[shape, domain.position]
