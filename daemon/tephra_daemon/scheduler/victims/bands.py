"""The running jobs of one queue and priority, and which of their pods each class of preemptors may take."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from tephra_daemon.cache.indexes import count_in, set_member
from tephra_daemon.cache.model import Job, QueueState, Task
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_daemon.scheduler.victims.filter import VictimFilter
from tephra_daemon.scheduler.victims.level import VictimLevel
from tephra_daemon.scheduler.victims.units import has_spare_pods, units_of, why_unevictable
from tephra_daemon.scheduler.victims.weights import Costs

_MOST_CLASSES = 16


class Terms(NamedTuple):
    """What victims are judged by, besides the preemptor."""

    policy: Policy
    costs: Costs
    unevictable: Mapping[Task, str]


class EligibleVictims:
    """A band as one class of preemptors sees it. Plugins that read beyond the victim's job are asked only later."""

    def __init__(self, queue: QueueState, jobs: Iterable[Job]) -> None:
        self.stale = dict.fromkeys(jobs)
        self._spare: dict[Job, int] = {}
        self.levels = VictimLevel(queue, self._spare), VictimLevel(queue, {})
        """Indexed by `Victim.whole`."""
        self.protected: dict[Job, dict[Task, str]] = {}
        """The pods that are part of no victim, with what protects each."""
        self.protected_counts: dict[str, int] = {}
        self._victims: dict[Job, list[Victim]] = {}

    def add(self, job: Job, units: list[Victim], victim_filter: VictimFilter, unevictable: Mapping[Task, str]) -> None:
        """Once one pod of a job may go by itself, the others are taken to. The search asks about each that it picks."""
        victims: list[Victim] = []
        protected, plain = {}, not (job.role_minimums or job.sub_jobs or job is victim_filter.preemptor.job)
        for victim in units:
            alike = victims and len(victim.tasks) == 1 and plain and not (victim.whole or victim.essential)
            objection = None if alike else victim_filter.objection(victim, job_only=True)
            for task in () if objection else victim.tasks:
                objection = objection or why_unevictable(task, unevictable, victim_filter.settings)
            if objection:
                # The later and larger unit's objection stands: without it, the pod could have gone with the others.
                protected.update(dict.fromkeys(victim.tasks, objection))
            else:
                victims.append(victim)
                self.levels[victim.whole].add(victim)
        self._victims[job] = victims
        if len(victims) > 1 and victim_filter.keeps_gangs:
            self._spare[job] = job.ready_count - job.min_member
        if protected:
            self._protect(job, protected, victims)

    def remove(self, job: Job) -> None:
        for victim in self._victims.pop(job, ()):
            self.levels[victim.whole].remove(victim)
        self._spare.pop(job, None)
        for rule in self.protected.pop(job, {}).values():
            count_in(self.protected_counts, rule, -1)

    def _protect(self, job: Job, protected: dict[Task, str], victims: list[Victim]) -> None:
        for task in (task for victim in victims for task in victim.tasks):
            protected.pop(task, None)
        self.protected[job] = protected
        for rule, pods in Counter(protected.values()).items():
            count_in(self.protected_counts, rule, pods)


class Band:
    """The running jobs of one queue and priority. Their victims are made only once some preemptor needs them."""

    def __init__(self, queue: QueueState, priority: int) -> None:
        self.queue, self.priority = queue, priority
        self.jobs: dict[Job, Resources] = {}
        """With what each is allocated."""
        self.elastic: dict[Job, None] = {}
        """Those that have spare pods."""
        self.allocated, self.elastic_allocated = Resources(), Resources()
        self._units: tuple[dict[Job, list[Victim]], ...] = {}, {}
        """Indexed by whether gangs are kept."""
        self._costs: Costs | None = None
        self._by_class: dict[Hashable, EligibleVictims] = {}

    def add(self, job: Job) -> None:
        self.jobs[job] = Resources(job.allocated)
        set_member(self.elastic, job, has_spare_pods(job))
        self._count(job, 1)

    def remove(self, job: Job) -> None:
        self._count(job, -1)
        del self.jobs[job]
        self.elastic.pop(job, None)
        for units in self._units:
            units.pop(job, None)

    def eligible(self, preemptor_class: Hashable, victim_filter: VictimFilter, terms: Terms) -> EligibleVictims:
        """Without the preemptor's own job. None of the band's pods may be staged when a search first calls it."""
        if terms.costs is not self._costs:
            self._assign_costs(terms.costs)
        eligible = self._by_class.pop(preemptor_class, None) or EligibleVictims(self.queue, self.jobs)
        self._by_class[preemptor_class] = eligible
        if len(self._by_class) > _MOST_CLASSES:
            del self._by_class[next(iter(self._by_class))]
        own = victim_filter.preemptor.job
        left_out = {own: None} if own in self.jobs else {}
        stale, eligible.stale = eligible.stale | left_out, left_out
        for job in stale:
            eligible.remove(job)
            if job in self.jobs and job is not own:
                eligible.add(
                    job, self._units_of(job, victim_filter.keeps_gangs, terms), victim_filter, terms.unevictable
                )
        return eligible

    def _count(self, job: Job, step: int) -> None:
        allocated = self.jobs[job].items()
        self.allocated.add(allocated, step)
        if job in self.elastic:
            self.elastic_allocated.add(allocated, step)
        for eligible in self._by_class.values():
            eligible.stale[job] = None
        # A class that no preemptor has asked about for long must not collect every job that ever ran.
        if self._by_class and len(next(iter(self._by_class.values())).stale) > 2 * len(self.jobs) + _MOST_CLASSES:
            del self._by_class[next(iter(self._by_class))]

    def _units_of(self, job: Job, keeps_gangs: bool, terms: Terms) -> list[Victim]:
        known = self._units[keeps_gangs]
        if job not in known:
            known[job] = units_of(job, self.queue, terms.policy, terms.costs, keeps_gangs=keeps_gangs)
        return known[job]

    def _assign_costs(self, costs: Costs) -> None:
        """Work lost grows by the minute."""
        self._costs = costs
        for job, units in (pair for known in self._units for pair in known.items()):
            costs.assign(job, units)
        for level in (level for eligible in self._by_class.values() for level in eligible.levels):
            level.forget_costs()
