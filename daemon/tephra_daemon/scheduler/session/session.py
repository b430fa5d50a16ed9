"""What the actions of one session share."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.evictions import EvictionHistory
from tephra_daemon.cache.jobs import update_min_resources
from tephra_daemon.cache.model import PENDING, Job, QueueState, Task
from tephra_daemon.scheduler.framework.demand import Demand
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_daemon.scheduler.placement.placer import Placer
from tephra_daemon.scheduler.placement.selections import least_request
from tephra_daemon.scheduler.session.earmarks import Earmarks
from tephra_daemon.scheduler.session.eligibility import is_unstarted, job_blocker, task_blocker
from tephra_daemon.scheduler.session.observer import DEFAULT_OPTIONS, SessionOptions
from tephra_daemon.scheduler.session.recorder import Recorder, RolledBack, Stamp
from tephra_daemon.scheduler.staging import Staging
from tephra_daemon.scheduler.victims.filter import VictimFilter
from tephra_daemon.scheduler.victims.pool import VictimPool
from tephra_daemon.scheduler.victims.pools import VictimPools
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.reasons import Details, Reason
from tephra_events.model.times import MINUTE_US

EVICTING_ACTIONS = ("preempt", "reclaim", "gangpreempt", "gangreclaim")


class Fault(NamedTuple):
    """A bug that was contained. Whoever runs the engine reports it."""

    job: str
    action: str
    error: Exception


class SessionCaches(NamedTuple):
    """What lasts from one session to the next, though no decision depends on its doing so."""

    policy: Policy
    placer: Placer
    pools: VictimPools
    actions: tuple[str, ...]
    shortcuts: bool


class Session:
    """One run of the configured actions, at one time: the cluster, the plugins, and the decisions made so far."""

    def __init__(
        self, cluster: Cluster, caches: SessionCaches, demand: Demand, stamp: Stamp, options: SessionOptions
    ) -> None:
        self.cluster, self.demand, self.now_us = cluster, demand, stamp.time_us
        self.policy, self.placer, self.pools, self.actions, self.shortcuts = caches
        self._options, observer, placer = options, options.observer, self.placer
        self.staging = Staging(cluster, (lambda step: observer.task_moving(step, placer.regions)) if observer else None)
        self.recorder = Recorder(stamp)
        self.earmarks = Earmarks(cluster, self.policy, self.now_us)
        self.admitted: dict[Job, None] = {}
        self.waits: dict[Job, Wait] = {}
        self.protected: dict[Job, Mapping[str, int]] = {}
        """The protected pods that are all that keeps a job from starting by eviction, counted by rule."""
        self.evicted: list[Task] = []
        self.is_lookahead = False
        """Whether it only looks at what the next session would do, and is then undone."""
        self.skipped: dict[Job, Wait] = {}
        """Jobs that allocate and backfill leave out, with what they would run into."""
        self.faults: list[Fault] = []
        self.committed_mark = 0
        self.eviction_limit_reached = False
        """A statement has hit the eviction limit, so later ones must not evict ahead of it."""
        self._discards: dict[tuple[Job, str], str] = {}
        self._ordered: dict[Job, list[Task]] = {}
        self._fifos: dict[QueueState, list[Job]] = {}

    def lookahead(self) -> "Session":
        """A session that goes on from where this one stands. Roll its staging back before this one does more."""
        caches = SessionCaches(self.policy, self.placer, self.pools, self.actions, self.shortcuts)
        ahead = Session(self.cluster, caches, self.demand, self.recorder.stamp, DEFAULT_OPTIONS)
        ahead.earmarks, ahead.is_lookahead = self.earmarks, True
        return ahead

    def skip(self, skipped: dict[Job, Wait]) -> None:
        self.skipped = skipped
        self.waits |= skipped

    def unskipped(self) -> list[Job]:
        return [job for job in self.cluster.waiting if job not in self.skipped]

    def admit(self, job: Job) -> None:
        job.phase = "Inqueue"
        self.admitted[job] = None
        self.cluster.touched[job] = None
        update_min_resources(job)
        self.demand.admitted.add(job)
        self.policy.note_admitted(job)
        if job.queue:
            self._fifos.pop(job.queue, None)

    def close(self) -> None:
        """Phases change when JobStatus is folded, which is how the fold can tell progress from a changed reason."""
        self.earmarks.apply_for(None)
        self.placer.drop_fits()
        self.cluster.volumes.assumed.clear()
        for job in self.admitted:
            job.phase = "Pending"

    def candidates(self, actions: Sequence[str] = ()) -> dict[QueueState, list[Job]]:
        """The admitted jobs that have a task to place, by queue and in no stated order.

        Each of the actions records a Discard for the jobs that can never fit.
        """
        by_queue: dict[QueueState, list[Job]] = {}
        infeasible = []
        for job in self.unskipped():
            if job.phase == "Pending" or job.queue is None or not (job.pending or job.reserved):
                continue
            if job in self.demand.never_fit:
                infeasible.append(job)
            elif job_blocker(job, self.policy, self.now_us) is None:
                by_queue.setdefault(job.queue, []).append(job)
        for action, job in product(actions, sorted(infeasible, key=lambda job: job.key)):
            self.discard(job, action, Wait(Reason.NEVER_FITS, self.demand.never_fit[job]))
        return by_queue

    def placeable(self, job: Job) -> list[Task]:
        """The job's pending tasks that may be tried, in task order."""
        if job not in self._ordered:
            tasks = [task for task in (*job.pending, *job.reserved) if not task_blocker(task, self.now_us)]
            self._ordered[job] = sorted(tasks, key=self.policy.task_key) if len(tasks) > 1 else tasks
        return [task for task in self._ordered[job] if task.status is PENDING]

    def fifo_predecessor(self, job: Job) -> Job | None:
        """In a fifo queue, the first job before this one that could start and has not."""
        queue, policy = job.queue, self.policy
        if not (queue and queue.spec and queue.spec.fifo):
            return None
        if queue not in self._fifos:
            members = (other for other in self.cluster.waiting if other.queue is queue and self._is_in_fifo(other))
            self._fifos[queue] = sorted(members, key=policy.job_key, reverse=True)
        line = self._fifos[queue]
        while line and not is_unstarted(line[-1], policy):
            line.pop()
        return line[-1] if line and policy.job_key(line[-1]) < policy.job_key(job) else None

    def _is_in_fifo(self, job: Job) -> bool:
        if job.phase == "Pending" or not job.pending or job in self.demand.never_fit or job.queue is None:
            return False
        if not is_unstarted(job, self.policy) or job_blocker(job, self.policy, self.now_us):
            return False
        least = least_request(self.placeable(job), self.policy.bind_gap(job) or 1)
        limits = self.policy.limits(job.queue, hard_only=True)
        return all(amount <= limit.amounts.get(name, amount) for limit in limits for name, amount in least.items())

    def waits_for_fifo(self, job: Job, action: str) -> bool:
        if ahead := self.fifo_predecessor(job):
            self.discard(job, action, Wait(Reason.QUEUED_BEHIND, Details(subject=ahead.key)))
        return ahead is not None

    def last_reason(self, job: Job) -> str | None:
        """The reason that need not be written again."""
        return None if job in self._options.repeat_reasons else job.reason

    def last_discard(self, job: Job, action: str) -> str | None:
        """The reason for which a Discard need not be written again."""
        logged = None if job in self._options.repeat_discards else job.discards.get(action)
        return self._discards.get((job, action)) or logged

    def victim_pool(self, victim_filter: VictimFilter) -> tuple[VictimPool, dict[QueueState, str]]:
        """The possible victims of a preemptor, and the queues that are out of its reach, with the cause."""
        if self._options.observer:
            self._options.observer.victims_sought(victim_filter)
        return self.pools.for_preemptor(victim_filter, self.now_us)

    def discard(self, job: Job, action: str, wait: Wait, undone: RolledBack | None = None) -> None:
        """Note a failed attempt. What stopped an eviction is the job's own reason only if nothing else does."""
        if self.is_lookahead:
            return
        if action not in EVICTING_ACTIONS or job not in self.waits or wait.reason is Reason.EVICTION_LIMIT:
            self.waits[job] = wait
        if self.last_discard(job, action) != wait.reason:
            self._discards[job, action] = wait.reason
            self.recorder.discard(job, action, wait, undone or RolledBack())

    def attempt(self, job: Job, action: str, run: Callable[[], bool]) -> bool:
        """Run one job's attempt so that a bug in it stops no other job (law 13)."""
        self.placer.trim()
        self.earmarks.apply_for(job, may_borrow=action not in EVICTING_ACTIONS)
        steps, decisions = self.staging.steps, self.recorder.decisions
        first_step, first_decision = len(steps), len(decisions)
        try:
            return run()
        except Exception as error:
            self.fail(job, action, Reason.INTERNAL_ERROR, error, type(error).__name__)
            return False
        finally:
            if observer := self._options.observer:
                observer.attempt_ended(job, action, range(first_step, len(steps)), decisions[first_decision:])

    def fail(self, job: Job, action: str, reason: Reason, error: Exception, subject: str) -> None:
        self.staging.rollback(self.committed_mark)
        self.faults.append(Fault(job.key, action, error))
        self.discard(job, action, Wait(reason, Details(subject=subject)))

    def evictions_left(self) -> int | None:
        """None if there is no limit."""
        limit = self.cluster.settings.max_evictions_per_minute
        if not limit:
            return None
        if self.is_lookahead:
            return limit
        recent = sum(time_us + MINUTE_US > self.now_us for time_us in EvictionHistory.of(self.cluster).times_us)
        return 0 if self.eviction_limit_reached else max(0, limit - recent - self.recorder.eviction_count)
