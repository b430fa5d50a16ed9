"""Running a session: open, review reservations, run the actions, record statuses."""

from collections.abc import Callable
from typing import NamedTuple

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.jobs import refresh_jobs
from tephra_daemon.cache.model import PENDING, RESERVED, Job
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.actions import short_gangs, steps_of
from tephra_daemon.scheduler.actions.regrets import regrets
from tephra_daemon.scheduler.actions.reserve.choice import earmark_capacity, earmark_timers
from tephra_daemon.scheduler.backlog.unschedulable import UnschedulableJobs
from tephra_daemon.scheduler.framework.demand import Demand
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_daemon.scheduler.framework.quota import loggable
from tephra_daemon.scheduler.framework.settings import Config
from tephra_daemon.scheduler.packing.feasibility import Feasibility
from tephra_daemon.scheduler.placement.placer import Placer
from tephra_daemon.scheduler.session import reservations
from tephra_daemon.scheduler.session.earmarks import Hold
from tephra_daemon.scheduler.session.eligibility import cannot_start, missing_objects, unsupported
from tephra_daemon.scheduler.session.observer import DEFAULT_OPTIONS, SessionOptions
from tephra_daemon.scheduler.session.recorder import Stamp
from tephra_daemon.scheduler.session.session import Fault, Session, SessionCaches
from tephra_daemon.scheduler.session.statuses import record_statuses
from tephra_daemon.scheduler.victims.pools import VictimPools
from tephra_daemon.scheduler.waits import without_pods
from tephra_events.model.decisions import Decision
from tephra_events.model.reasons import Details

_MOST_RESTARTS = 6


class Draft(NamedTuple):
    """A session that has run. Its moves are in the state already: fold its decisions, or undo it."""

    decisions: list[Decision]
    faults: list[Fault]
    undo: Callable[[], None]
    session: Session


class Scheduler:
    """The runner of sessions under one configuration. Turning `shortcuts` off changes no decision (law 11)."""

    def __init__(self, cluster: Cluster, config: Config, *, shortcuts: bool = True) -> None:
        self.config = config
        self._cluster, self._policy, self._shortcuts = cluster, Policy(config), shortcuts
        self._skips_unschedulable = shortcuts and UnschedulableJobs.can_skip_jobs(config.actions, self._policy)
        self._cached: tuple[SessionCaches, Feasibility, UnschedulableJobs] | None = None

    def open(self, stamp: Stamp, options: SessionOptions = DEFAULT_OPTIONS) -> Session:
        """A session in which nothing has been decided yet."""
        cluster = self._cluster
        caches, feasibility, unschedulable = self._caches()
        caches.placer.drop_fits()  # the last session may have been opened only to be looked at
        refresh_jobs(cluster)
        self._policy.begin(cluster, stamp.time_us)
        total = cluster.total()
        skips = self._skips_unschedulable and options.skip_unschedulable and not cluster.settings.pause
        classes, others = unschedulable.classify(cluster.waiting) if skips else ({}, list(cluster.waiting))
        feasibility.forget_all_but(cluster.waiting)
        for alike in list(classes):
            if not self._are_feasible(classes[alike], caches.placer, feasibility, total):
                others += classes.pop(alike)
        demand = self._demand(others, feasibility, total, stamp.time_us)
        self._policy.open(demand)
        session = Session(cluster, caches, demand, stamp, options)
        if classes:
            session.skip(unschedulable.stuck_jobs(classes, others))
        caches.placer.note_reservations()
        return session

    def run(self, stamp: Stamp, *, changed: bool, options: SessionOptions = DEFAULT_OPTIONS) -> Draft:
        """A session that would regret a placement is undone, and run again with those nodes closed to that job."""
        holds: list[Hold] = []
        session = self._decide(stamp, options, holds, changed=changed)
        for _ in range(_MOST_RESTARTS):
            if not (further := regrets(session, holds)):
                break
            holds += further
            session.close()
            session.staging.rollback()
            if options.observer:
                options.observer.session_restarted()
            session = self._decide(stamp, options, holds, changed=True)
        record_statuses(session)
        session.close()
        return Draft(session.recorder.decisions, session.faults, session.staging.rollback, session)

    def _decide(self, stamp: Stamp, options: SessionOptions, holds: list[Hold], *, changed: bool) -> Session:
        session = self.open(stamp, options)
        session.earmarks.holds = holds
        reservations.review(session, changed=changed)
        if not session.cluster.settings.pause:
            if self._policy.earmarks_capacity:
                earmark_capacity(session)
            for step in steps_of(self.config.actions):
                step(session)
            short_gangs.evict_overdue(session)
        return session

    def timers(self, after_us: int) -> list[int]:
        """When the passing of time alone could change a decision."""
        policy = self._policy
        own = earmark_timers(self._cluster, self.config.earmark_limits) if policy.earmarks_capacity else ()
        return [*own, *policy.timers(self._cluster, after_us)]

    def _caches(self) -> tuple[SessionCaches, Feasibility, UnschedulableJobs]:
        cluster, policy, cache = self._cluster, self._policy, self._shortcuts
        if self._cached is None or self._cached[0].placer.table is not cluster.table or not cache:
            placer = Placer(cluster, policy.filters, policy.scorers, keep_views=cache)
            caches = SessionCaches(policy, placer, self._pools(), self.config.actions, cache)
            self._cached = caches, Feasibility(placer, policy.filters), UnschedulableJobs(placer, policy)
        return self._cached

    def _pools(self) -> VictimPools:
        """A node that has only changed leaves its pods the victims that they were."""
        if self._shortcuts and self._cached and self._cached[0].placer.table.nodes == self._cluster.table.nodes:
            return self._cached[0].pools
        return VictimPools(self._cluster, self._policy, keep=self._shortcuts)

    def _demand(self, jobs: list[Job], feasibility: Feasibility, total: Resources, now_us: int) -> Demand:
        blocked = {job: tasks for job in jobs if (tasks := cannot_start(job, self._policy, now_us)) is not None}
        judged = (job for job in jobs if job not in blocked or not unsupported(job, self._policy, now_us))
        never_fit = {job: found for job in judged if (found := self._obstacle(job, feasibility, total)) is not None}
        return Demand(
            self._cluster, self._policy.filters, now_us, never_fit, blocked, reclaims=bool(self._policy.reclaiming)
        )

    def _are_feasible(self, alike: list[Job], placer: Placer, feasibility: Feasibility, total: Resources) -> bool:
        """Whether all these jobs are feasible. One answers for all, unless plugins tell pods of one shape apart."""
        if (queue := alike[0].queue) and (self._policy.queue_fault(queue) or self._policy.closed(queue)):
            return False
        return all(self._obstacle(job, feasibility, total) is None for job in alike[: None if placer.task_aware else 1])

    def _obstacle(self, job: Job, feasibility: Feasibility, total: Resources) -> Details | None:
        """A job is judged by its pods once it has enough of them, and until then by its minResources."""
        if job.group is None or missing_objects(job):
            return None
        gap = self._policy.bind_gap(job)
        if job.ready_count and not gap:
            return None
        if (job.pending or job.reserved) and not (gap and job.gap(RESERVED, PENDING)):
            return feasibility.obstacle(job, self._policy.need(job, gap))
        wanted = without_pods(job.group.min_resources or {})
        beyond = {name: amount for name, amount in wanted.items() if amount > total[name]}
        return Details(needed=beyond, limit={name: loggable(total[name]) for name in beyond}) if beyond else None
