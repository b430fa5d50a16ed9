"""What the actions of one session share."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.evictions import EvictionHistory
from tephra_daemon.cache.jobs import update_min_resources
from tephra_daemon.cache.model import Job, Task
from tephra_daemon.scheduler.backlog.searches import SessionSearches
from tephra_daemon.scheduler.backlog.unschedulable import ParkedClasses
from tephra_daemon.scheduler.framework.demand import Demand
from tephra_daemon.scheduler.framework.job_classes import JobClass, JobClasses
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_daemon.scheduler.placement.placer import Placer
from tephra_daemon.scheduler.session.earmarks import Earmarks
from tephra_daemon.scheduler.session.eligibility import PlaceableTasks
from tephra_daemon.scheduler.session.fifo import FifoQueues
from tephra_daemon.scheduler.session.observer import DEFAULT_OPTIONS, SessionOptions
from tephra_daemon.scheduler.session.recorder import NOTHING_STAGED, Recorder, RolledBack, Stamp
from tephra_daemon.scheduler.staging import Staging
from tephra_daemon.scheduler.victims.filter import VictimFilter
from tephra_daemon.scheduler.victims.index import VictimIndex
from tephra_daemon.scheduler.victims.pool import VictimPool
from tephra_daemon.scheduler.victims.supply import VictimSupply
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.decisions import SearchBackoff
from tephra_events.model.reasons import Details, Reason
from tephra_events.model.times import MINUTE_US

EVICTING_ACTIONS = ("preempt", "reclaim", "gangpreempt", "gangreclaim")
DEFRAGMENT = "defragment"
_LONG_BACKLOG = 1000
MOST_PREEMPTIONS_LOST = 3
"""The votes rule out swaps between two jobs, but not every longer cycle of preemptions. This ends those (law 8)."""


class Fault(NamedTuple):
    """A bug that was contained. Whoever runs the engine reports it."""

    job: str
    action: str
    error: Exception


class Failed(NamedTuple):
    """What an attempt ran into, and whether a Discard was written for it."""

    wait: Wait
    is_news: bool


class Protected(NamedTuple):
    """The protected pods that are all that keeps a job from starting by eviction."""

    by_rule: Mapping[str, int]
    until_us: int | None


class SessionCaches(NamedTuple):
    """What lasts from one session to the next, though no decision depends on its doing so."""

    policy: Policy
    placer: Placer
    victims: VictimIndex
    classes: JobClasses
    parked: ParkedClasses


class Session:
    """One run of the configured actions, at one time: the cluster, the plugins, and the decisions made so far."""

    def __init__(
        self, cluster: Cluster, caches: SessionCaches, demand: Demand, stamp: Stamp, options: SessionOptions
    ) -> None:
        self.cluster, self.demand, self.now_us = cluster, demand, stamp.time_us
        self._caches, self.actions = caches, caches.policy.config.actions
        self.policy, self.placer, self.victims, self.classes, self.parked = caches
        self._options, observer, placer = options, options.observer, self.placer
        before_move = (lambda step: observer.task_moving(step, placer.regions)) if observer else None
        self.staging = Staging(cluster, before_move, self.policy.card_key)
        self.recorder = Recorder(stamp)
        self.earmarks = Earmarks(cluster, self.policy, self.classes, self.now_us)
        self.searches = SessionSearches(cluster, self.now_us)
        self.placeable = PlaceableTasks(self.policy, self.now_us)
        self.fifo = FifoQueues(self.policy, self.classes, self.placeable)
        self.is_terse = len(cluster.waiting) > _LONG_BACKLOG and not self.repeats_reasons
        """Whether so many jobs wait that the log leaves out what would flood it. `explain` still finds that."""
        self.circling = EvictionHistory.of(cluster).losers(MOST_PREEMPTIONS_LOST)
        """The jobs that may not evict."""
        self.admitted: dict[Job, None] = {}
        self.waits: dict[Job, Wait] = {}
        self.failures: dict[Job, dict[str, Failed]] = {}
        """What each job's own attempts have run into, by action, if it is news or the job's reason."""
        self.class_reasons: dict[JobClass, Reason] = {}
        """The reason that all of a class have been given, where it is not the logged one."""
        self.protected: dict[Job, Protected] = {}
        self.evicted: list[Task] = []
        self.is_lookahead = False
        """Whether it only looks at what the next session would do, and is then undone."""
        self.only_describes = False
        """Whether the attempts are known to fail, and are made only to put the reason into numbers."""
        self.faults: list[Fault] = []
        self.committed_mark = 0
        self.eviction_limit_reached = False
        """A statement has hit the eviction limit, so later ones must not evict ahead of it."""
        self._discards: dict[tuple[Job, str], str] = {}
        self._supply: tuple[object, VictimSupply] | None = None

    def lookahead(self) -> "Session":
        """A session that goes on from where this one stands. Roll its staging back before this one does more."""
        ahead = Session(self.cluster, self._caches, self.demand, self.recorder.stamp, DEFAULT_OPTIONS)
        ahead.earmarks, ahead.is_lookahead = self.earmarks, True
        return ahead

    @contextmanager
    def describing(self) -> Iterator[None]:
        """Meanwhile nothing is committed, and no step counts against the session's budget."""
        before = self.searches, self.only_describes
        self.searches, self.only_describes = SessionSearches(self.cluster, self.now_us), True
        try:
            yield
        finally:
            self.searches, self.only_describes = before

    def admit(self, job: Job) -> None:
        job.phase = "Inqueue"
        self.admitted[job] = None
        self.cluster.note_status(job)
        update_min_resources(job)
        self.demand.note_admitted(job)
        self.policy.note_admitted(job)
        if job.queue:
            self.fifo.forget(job.queue)

    def close(self) -> None:
        """Phases change when JobStatus is folded, which is how the fold can tell progress from a changed reason."""
        self.earmarks.apply_for(None)
        self.placer.drop_fits()
        self.cluster.volumes.assumed.clear()
        for job in self.admitted:
            job.phase = "Pending"
            self.cluster.note_status(job)

    def waits_for_fifo(self, job: Job, action: str) -> bool:
        if ahead := self.fifo.predecessor(job):
            self.discard(job, action, Wait(Reason.QUEUED_BEHIND, Details(subject=ahead.key)))
        return ahead is not None

    @property
    def repeats_reasons(self) -> bool:
        """Whether the caller wants reasons that the log has already, so that parked jobs too must be described."""
        return bool(self._options.repeat_reasons or self._options.repeat_discards)

    def explains(self, job: Job) -> bool:
        """Whether the caller wants all that can be found out about the job, however long that takes."""
        return job in self._options.repeat_discards

    def last_reason(self, job: Job) -> str | None:
        """The reason that need not be written again."""
        return None if job in self._options.repeat_reasons else job.reason

    def needs_numbers(self, job: Job, action: str, reason: Reason) -> bool:
        """Whether a failure of the action that gives the job its reason would be written anywhere."""
        return not self.is_lookahead and not self.last_discard(job, action) == self.last_reason(job) == reason

    def last_discard(self, job: Job, action: str) -> str | None:
        """The reason for which a Discard need not be written again."""
        logged = None if job in self._options.repeat_discards else job.discards.get(action)
        return self._discards.get((job, action)) or logged

    def victim_pool(self, victim_filter: VictimFilter) -> VictimPool:
        if self._options.observer:
            self._options.observer.victims_sought(victim_filter)
        return VictimPool(self.victims, victim_filter, self.placer.table)

    def victim_supply(self) -> VictimSupply:
        """For the job whose earmarks are applied. Call it between statements."""
        state = self.committed_mark, self.earmarks.applied
        if self._supply is None or self._supply[0] != state:
            self._supply = state, VictimSupply(self.policy, self.victims)
        return self._supply[1]

    def discard(
        self, job: Job, action: str, wait: Wait, undone: RolledBack = NOTHING_STAGED, *, on_its_own: bool = True
    ) -> None:
        """Note a failed attempt. What stopped an eviction is the job's own reason only if nothing else does."""
        if self.is_lookahead:
            return
        gives_reason = action != DEFRAGMENT and (action not in EVICTING_ACTIONS or job not in self.waits)
        gives_reason = gives_reason or wait.reason is Reason.EVICTION_LIMIT
        is_news = self.last_discard(job, action) != wait.reason
        if on_its_own and (is_news or gives_reason):
            self.failures.setdefault(job, {})[action] = Failed(wait, is_news)
        if gives_reason:
            self.waits[job] = wait
        if is_news:
            self._discards[job, action] = wait.reason
            self.recorder.discard(job, action, wait, undone)

    def note_put_off(self, job: Job, action: str, backoff: SearchBackoff | None) -> None:
        """SessionClosed tells of it, so a job keeps any reason that it has. Only a caller who asks gets a Discard."""
        if self.is_lookahead:
            return
        wait = Wait(Reason.SEARCH_DEFERRED, Details(until_us=backoff.until_us if backoff else None))
        if action not in EVICTING_ACTIONS and (self.explains(job) or job.reason in (None, wait.reason)):
            self.waits.setdefault(job, wait)
        if self.explains(job):
            self.recorder.discard(job, action, wait, NOTHING_STAGED)

    def attempt(self, job: Job, action: str, run: Callable[[], bool]) -> bool:
        """Run one job's attempt so that a bug in it stops no other job (law 13)."""
        self.placer.trim()
        self.earmarks.apply_for(job, may_borrow=action not in EVICTING_ACTIONS and action != DEFRAGMENT)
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
