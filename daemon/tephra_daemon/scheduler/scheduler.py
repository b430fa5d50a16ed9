"""Running a session: open, review reservations, run the actions, record statuses."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.jobs import refresh_jobs
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.actions import short_gangs, steps_of
from tephra_daemon.scheduler.actions.regrets import regrets
from tephra_daemon.scheduler.actions.reserve.choice import earmark_capacity, earmark_timers
from tephra_daemon.scheduler.backlog.searches import SessionSearches
from tephra_daemon.scheduler.backlog.unschedulable import ParkedClasses
from tephra_daemon.scheduler.budget import StepCounter
from tephra_daemon.scheduler.clocks import JobClocks
from tephra_daemon.scheduler.framework.demand import Demand
from tephra_daemon.scheduler.framework.job_classes import JobClasses
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_daemon.scheduler.framework.settings import Config
from tephra_daemon.scheduler.packing.feasibility import Feasibility
from tephra_daemon.scheduler.placement.placer import Placer
from tephra_daemon.scheduler.session.earmarks import NodeExclusion
from tephra_daemon.scheduler.session.observer import DEFAULT_OPTIONS, SessionOptions
from tephra_daemon.scheduler.session.recorder import Stamp
from tephra_daemon.scheduler.session.review import review
from tephra_daemon.scheduler.session.session import Fault, Session, SessionCaches
from tephra_daemon.scheduler.session.standings import Standings
from tephra_daemon.scheduler.session.statuses import record_statuses
from tephra_daemon.scheduler.victims.index import VictimIndex
from tephra_events.model.decisions import Decision, SessionClosed

_MOST_RESTARTS = 6


class Draft(NamedTuple):
    """A session that has run. Its moves are in the state already: fold its decisions, or undo it."""

    decisions: list[Decision]
    faults: list[Fault]
    undo: Callable[[], None]
    session: Session

    def with_searches(self, closed: SessionClosed) -> SessionClosed:
        searches = self.session.searches
        return replace(closed, searches_deferred=searches.deferred, search_backoffs=searches.backoffs())


class _JudgedWith(NamedTuple):
    queues: object = None
    others: object = None
    nodes: object = None


class Scheduler:
    """The runner of sessions under one configuration. Turning `shortcuts` off changes no decision (law 11)."""

    def __init__(self, cluster: Cluster, config: Config, *, shortcuts: bool = True) -> None:
        self.config = config
        self._cluster, self._policy, self._shortcuts = cluster, Policy(config), shortcuts
        self._steps = steps_of(config.actions)
        self._clocks = JobClocks(cluster, self._policy)
        self._backlog: tuple[JobClasses, ParkedClasses] | None = None
        self._cached: tuple[SessionCaches, Feasibility] | None = None
        self._judged_with = _JudgedWith()

    def open(self, stamp: Stamp, options: SessionOptions = DEFAULT_OPTIONS) -> Session:
        """A session in which nothing has been decided yet."""
        cluster, policy, now_us = self._cluster, self._policy, stamp.time_us
        caches, feasibility = self._caches()
        caches.placer.drop_fits()  # the last session may have been opened only to be looked at
        refresh_jobs(cluster)
        policy.begin(cluster, now_us)
        total = cluster.total()
        self._open_backlog(caches, Standings(policy, feasibility, total, now_us), total, now_us)
        if options.repeat_reasons or options.repeat_discards:
            caches.parked.wake_all()
        caches.victims.open(now_us, total.present())
        demand = Demand(cluster, policy.filters, now_us, caches.classes, reclaims=bool(policy.reclaiming))
        policy.open(demand)
        caches.placer.note_reservations()
        return Session(cluster, caches, demand, stamp, options)

    def run(self, stamp: Stamp, *, changes: int, options: SessionOptions = DEFAULT_OPTIONS) -> Draft:
        """A session that would regret a placement is undone, and run again with those nodes closed to that job.

        Looking ahead and running again share one more budget. A session that has deferred searches does neither.
        """
        exclusions, steps = list[NodeExclusion](), StepCounter()
        session = self._decide(stamp, options, exclusions, changes)
        for _ in range(_MOST_RESTARTS):
            spent = session.searches.deferred or steps.steps >= session.searches.most_steps
            if spent or not (further := regrets(session, exclusions, steps)):
                break
            exclusions += further
            session.close()
            session.staging.rollback()
            if options.observer:
                options.observer.session_restarted()
            session = self._decide(stamp, options, exclusions, changes)
            steps.steps += session.searches.counter.steps
        record_statuses(session)
        session.close()
        session.faults += [Fault("", "plugin", error) for error in self._policy.take_errors()]
        return Draft(session.recorder.decisions, session.faults, session.staging.rollback, session)

    def _decide(self, stamp: Stamp, options: SessionOptions, exclusions: list[NodeExclusion], changes: int) -> Session:
        session = self.open(stamp, options)
        session.searches = SessionSearches(self._cluster, stamp.time_us, changes)
        session.earmarks.exclusions = exclusions
        review(session, changed=bool(changes or exclusions))
        if not session.cluster.settings.pause:
            if self._policy.earmarks_capacity:
                earmark_capacity(session)
            for step in self._steps:
                step(session)
            short_gangs.evict_overdue(session)
        return session

    def timers(self, after_us: int) -> list[int]:
        """When the passing of time alone could change a decision."""
        own = earmark_timers(self._cluster) if self._policy.earmarks_capacity else ()
        return [*own, *self._clocks.timers(self._waiting()[0], after_us), *self._policy.timers(self._cluster, after_us)]

    def _open_backlog(self, caches: SessionCaches, standings: Standings, total: Resources, now_us: int) -> None:
        """Templates are judged again as far as the objects that their standings rest on have changed."""
        cluster, before = self._cluster, self._judged_with
        others = cluster.hypernodes.version, cluster.volumes.catalog.version, dict(cluster.namespaces)
        self._judged_with = _JudgedWith(cluster.queue_tree, others, (cluster.node_changes, total))
        if cluster.queue_tree is not before.queues:
            caches.parked.wake_all()
        judge_all, nodes_changed = self._judged_with[:2] != before[:2], self._judged_with.nodes != before.nodes
        caches.classes.open(now_us, standings, judge_all=judge_all, nodes_changed=nodes_changed)

    def _waiting(self) -> tuple[JobClasses, ParkedClasses]:
        if self._backlog is None:
            policy = self._policy
            classes = JobClasses(self._cluster, self._clocks.all, policy.job_traits, run_times=policy.earmarks_capacity)
            self._backlog = classes, ParkedClasses(classes, self._policy)
        return self._backlog

    def _caches(self) -> tuple[SessionCaches, Feasibility]:
        cluster, policy, keep = self._cluster, self._policy, self._shortcuts
        if not keep:
            self._backlog = self._cached = None
        if self._cached is None or self._cached[0].placer.edition is not cluster.table.edition:
            placer = Placer(cluster, policy.filters, policy.scorers, keep_views=keep)
            caches = SessionCaches(policy, placer, self._victims(), *self._waiting())
            self._cached = caches, Feasibility(placer, policy.filters)
        return self._cached

    def _victims(self) -> VictimIndex:
        """A node that has only changed leaves its pods the victims that they were."""
        if self._cached and self._cached[0].placer.table.nodes == self._cluster.table.nodes:
            return self._cached[0].victims
        return VictimIndex(self._cluster, self._policy, keep=self._shortcuts)
