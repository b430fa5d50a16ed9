"""The quota that admitted jobs hold before their pods run, and whom they hold it against (law 17)."""

import math
from collections.abc import Callable
from typing import NamedTuple

from tephra_daemon.cache.capacity import FreeColumns
from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.admissions import Admissions
from tephra_daemon.cache.model import Job, QueueState
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.framework.job_classes import JobClasses
from tephra_events.model.quantity import PODS


class _Hold(NamedTuple):
    """Against whom a job's quota is held: up to this priority and, once timed out, only jobs that cannot start."""

    priority: float
    timed_out: bool
    awaits_turn: bool = False
    """Whether no action has tried to place it yet."""


_AGAINST_ALL, _AGAINST_NONE = _Hold(math.inf, False), _Hold(-math.inf, False)


class AdmittedJobs:
    """The admitted jobs of one session."""

    def __init__(self, cluster: Cluster, now_us: int, classes: JobClasses) -> None:
        self._cluster, self._now_us, self._classes = cluster, now_us, classes
        self.additions = 0
        self._total: Resources | None = None
        self._excused: set[Job] = set()
        self._weak: dict[QueueState | None, dict[_Hold, Resources]] | None = None
        """The part of each queue's `min_unused` that is not held against all. None stands for all queues."""

    def has_timed_out(self, job: Job) -> bool:
        return Admissions.of(self._cluster).has_timed_out(job, self._now_us)

    def add(self, job: Job) -> None:
        """Call it for a job that this session admits."""
        self.additions, self._total = self.additions + 1, None
        self._note_hold(job, self._hold_of(job), 1)

    def _note_hold(self, job: Job, hold: _Hold, jobs: int) -> None:
        if self._weak is not None and job.min_unused and hold != _AGAINST_ALL:
            for scope in (job.queue, None):
                self._weak.setdefault(scope, {}).setdefault(hold, Resources()).add(job.min_unused.items(), jobs)

    def excuse(self, job: Job) -> None:
        """Capacity is earmarked for the job, so its minResources need not keep others from being admitted."""
        self._excused.add(job)
        self._weak = None

    def holds(self, job: Job, against: Job, could_start: Callable[[], bool]) -> bool:
        return self._applies(self._hold_of(job), against, could_start)

    def min_unused(self, queue: QueueState | None, against: Job, could_start: Callable[[], bool]) -> Resources:
        """The minResources of admitted jobs that no pod uses yet, as far as they count against a job.

        Those of one queue or, with None, of all.
        """
        min_unused = Resources(queue.min_unused if queue else self._all_unused())
        for hold, amounts in self._weak_in(queue).items():
            if not self._applies(hold, against, could_start):
                min_unused.add(amounts.items(), -1)
        return min_unused

    def awaiting_turn(self, queue: QueueState, against: Job) -> Resources:
        """The minResources of the queue's admitted jobs that are yet to be tried, and go before it."""
        total = Resources()
        for hold, amounts in self._weak_in(queue).items():
            if hold.awaits_turn and not hold.timed_out and hold.priority >= against.priority:
                total.add(amounts.items())
        return total

    def _all_unused(self) -> Resources:
        if self._total is None:
            self._total = Resources()
            for queue in self._cluster.queues.values():
                self._total.add(queue.min_unused.items())
        return self._total

    def _weak_in(self, queue: QueueState | None) -> dict[_Hold, Resources]:
        if self._weak is None:
            self._weak = {}
            self._classes.catch_up()
            for alike in self._classes.all.values():
                if (first := alike.first).min_unused:
                    self._note_hold(first, self._usual_hold(first), len(alike.members))
            for job in filter(self._classes.of, self._excused):
                self._note_hold(job, self._usual_hold(job), -1)
                self._note_hold(job, _AGAINST_NONE, 1)
        return self._weak.get(queue, {})

    def _hold_of(self, job: Job) -> _Hold:
        return _AGAINST_NONE if job in self._excused else self._usual_hold(job)

    def _usual_hold(self, job: Job) -> _Hold:
        """It is the same for identical jobs."""
        if self._classes.standing(job).stuck:
            return _AGAINST_NONE
        tried = job.pending and job.discards.keys() - {"enqueue"}
        return _AGAINST_ALL if job.allocated[PODS] else _Hold(job.priority, self.has_timed_out(job), not tried)

    def _applies(self, hold: _Hold, against: Job, could_start: Callable[[], bool]) -> bool:
        if against.priority > hold.priority:
            return False
        return not (hold.timed_out and (could_start() if against.pending else self._fits_in_total(against)))

    def _fits_in_total(self, job: Job) -> bool:
        """Of a job with no pods, only its minResources are known."""
        table, wanted = self._cluster.table, (job.group and job.group.min_resources) or {}
        free = table.derived("schedulable free", Resources, stamp=table.version)
        for name in wanted.keys() - free.keys():
            free[name] = FreeColumns(table).total(name, table.ready & table.uncordoned)
        return all(amount <= free[name] for name, amount in wanted.items())
