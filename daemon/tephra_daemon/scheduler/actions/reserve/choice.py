"""Which jobs capacity is earmarked for."""

from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from heapq import heappop, heappush
from itertools import islice

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.searches import EARMARK
from tephra_daemon.cache.features.starvation import Starvation
from tephra_daemon.cache.model import PENDING, RESERVED, Job, QueueState, Task
from tephra_daemon.cache.node_masks import everywhere
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.actions.reserve.plan import EarmarkPlanner
from tephra_daemon.scheduler.backlog.lines import Line, lines_of
from tephra_daemon.scheduler.framework.interface import Key
from tephra_daemon.scheduler.framework.job_classes import Clock, JobClass
from tephra_daemon.scheduler.framework.quota import excess
from tephra_daemon.scheduler.framework.settings import EarmarkLimits
from tephra_daemon.scheduler.framework.templates import Standing
from tephra_daemon.scheduler.placement.selections import least_request, selections, total_request
from tephra_daemon.scheduler.session.earmarks import Earmark
from tephra_daemon.scheduler.session.eligibility import is_unstarted, missing_objects
from tephra_daemon.scheduler.session.fifo import is_fifo
from tephra_daemon.scheduler.session.like_jobs import singled_out
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.waits import without_pods
from tephra_events.model.quantity import PODS
from tephra_events.model.reasons import Reason
from tephra_events.model.record import MAX_TIME_US

ACTION = "reserve"

_MOST_SELECTIONS = 4


def earmark_capacity(session: Session) -> None:
    """In order. A job for which capacity is already earmarked gives way only to a higher priority."""
    policy, starvation, choice = session.policy, Starvation.of(session.cluster), _Choice(session)
    singles = singled_out(session)
    due = (alike for alike in session.classes.all.values() if alike in singles or _might_be_starved(session, alike))
    lines = [line for line in lines_of(due, singles) if _is_starved(session, line.job)]
    earmarked = [line.job for line in lines if line.job in starvation.earmarked]
    ranks = {queue: policy.queue_key(queue) for queue in {line.queue: None for line in lines}}

    def place(line: Line) -> tuple[int, Key, Key, Line]:
        job = line.job
        precedence = 0 if any(policy.goes_before(job, other) for other in earmarked) else 1 if job in earmarked else 2
        return precedence, ranks[line.queue], policy.job_key(job), line

    waiting = sorted(map(place, lines))
    while waiting:
        *_, line = heappop(waiting)
        if choice.is_full:
            session.earmarks.pass_over(line.job, "maxJobs")
        elif why := choice.rules_out(line):
            session.earmarks.pass_over(line.job, why)
        elif session.attempt(line.job, ACTION, partial(choice.consider, line.queue, line.job)) and line.advance():
            heappush(waiting, place(line))


def starvation_clocks(cluster: Cluster, limits: EarmarkLimits) -> list[Clock]:
    """When a job has waited long enough for an earmark, and when one with too few pods is no longer waited for."""
    starvation = Starvation.of(cluster)

    def starved_us(job: Job) -> int | None:
        since_us = starvation[job].blocked_since_us
        return None if since_us is None else since_us + limits.after_us

    def given_up_us(job: Job) -> int | None:
        lacks_pods = job.gap(RESERVED, PENDING) or not job.pending
        return (starvation[job].blocked_since_us or 0) + limits.after_us + limits.hold_us if lacks_pods else None

    return [starved_us, given_up_us]


def earmark_timers(cluster: Cluster) -> Iterator[int]:
    starvation = Starvation.of(cluster)
    return (keep.until_us for job in starvation.earmarked if job in cluster.waiting and (keep := starvation[job].keep))


def _might_be_starved(session: Session, job_class: JobClass) -> bool:
    return any(job_class.state.passed) or not session.policy.config.earmark_limits.after_us


def _is_starved(session: Session, job: Job) -> bool:
    policy, now_us = session.policy, session.now_us
    since_us, keep, stalled_nodes = Starvation.of(session.cluster)[job]
    if keep and keep.until_us <= now_us:
        return False
    waited = (now_us if since_us is None else since_us) + policy.config.earmark_limits.after_us <= now_us
    # Once its time has run out, an overdue job too lets others have the capacity for a while.
    due = (waited and ACTION in session.actions) or (policy.overdue(job) and (waited or not stalled_nodes))
    return (
        due and is_unstarted(job, policy) and not session.classes.standing(job).never_fits and not missing_objects(job)
    )


class _Choice:
    def __init__(self, session: Session) -> None:
        self._session, self._policy, self._limits = session, session.policy, session.policy.config.earmark_limits
        self._open = everywhere(session.cluster.table)
        self._starvation = Starvation.of(session.cluster)
        self._total = Resources()
        self._awaited = 0
        """Admitted jobs whose pods are still to come."""
        self._gathering = 0
        """Jobs whose capacity is not all free yet. One that can start now takes no other's place."""
        self._waited_for: dict[QueueState, dict[str, int]] | None = None
        self._failed: set[Hashable] = set()

    @property
    def is_full(self) -> bool:
        return self._gathering >= self._limits.most_jobs

    def rules_out(self, line: Line) -> str:
        """What `consider` would find first, where the job's request is known without choosing among its pods."""
        job, template = line.job, line.job_class.template
        if (
            job.phase == "Pending"
            or len(template.shapes) != 1
            or job.allocated[PODS]
            or job.sub_jobs
            or job.role_minimums
        ):
            return ""
        if template.standing != Standing() or is_fifo(line.queue) or job.gap(PENDING):
            return ""
        return self._objection(line.queue, least_request(list(job.pending), self._policy.reserve_gap(job) or 1))

    def _objection(self, queue: QueueState, request: Mapping[str, int]) -> str:
        if not self._is_small_enough(request):
            return "maxPercent"
        return "quota" if self._would_be_reclaimed(queue, request) else ""

    def consider(self, queue: QueueState, job: Job) -> bool:
        """Returns whether the job has got anything, so that the next one like it may too."""
        session = self._session
        session.earmarks.apply_for(None)
        if job.phase == "Pending" and not self._admit(queue, job):
            return False
        if job.gap(RESERVED, PENDING) or not job.pending:
            since_us = self._starvation[job].blocked_since_us or 0
            awaited = since_us + self._limits.after_us + self._limits.hold_us > session.now_us
            self._awaited += awaited
            return awaited and self._awaited < self._limits.most_jobs
        if job.reserved or session.classes.standing(job).blocked or session.fifo.predecessor(job):
            return False
        before = len(session.earmarks.active)
        found = not self._policy.closed(queue) and any(
            self._earmark(queue, job, tasks) for tasks in self._minimums(job)
        )
        return found and len(session.earmarks.active) > before

    def _admit(self, queue: QueueState, job: Job) -> bool:
        """Small jobs can keep a large one from being admitted, just as from being placed."""
        session = self._session
        if "enqueue" in session.actions and self._policy.gate_refusal(job):
            return False
        if job.reason not in (Reason.OVERCOMMITTED, Reason.QUEUE_SHARE):
            return self._admit_as_enqueue_would(queue, job)
        if self._gathering + self._awaited >= self._limits.most_jobs:
            return self._admit_as_enqueue_would(queue, job)
        if not self._is_small_enough(Resources((job.group and job.group.min_resources) or {})):
            return self._pass_over(job, "maxPercent")
        for refusal in self._policy.admission_refusals(job, lambda: True)[:1]:
            needed, limit = refusal.details.needed, refusal.details.limit
            if refusal.reason is not Reason.QUEUE_SHARE or any(needed[name] > limit[name] for name in needed):
                return self._pass_over(job, "quota")
        session.admit(job)
        return True

    def _admit_as_enqueue_would(self, queue: QueueState, job: Job) -> bool:
        """Only sooner, so that an overdue job has its capacity earmarked from its first session."""
        session = self._session
        if not {"enqueue", "allocate"}.intersection(session.actions) or (queue.spec and queue.spec.fifo):
            return False
        voted_on = "enqueue" in session.actions and job.group and job.group.min_resources is not None
        if voted_on and self._policy.admission_refusals(job, lambda: False):
            return False
        session.admit(job)
        return True

    def _pass_over(self, job: Job, why: str) -> bool:
        self._session.earmarks.pass_over(job, why)
        return False

    def _minimums(self, job: Job) -> Iterator[list[Task]]:
        need = self._policy.need(job, self._policy.reserve_gap(job))
        return islice(selections(self._session.placer, self._session.placeable(job), need), _MOST_SELECTIONS)

    def _earmark(self, queue: QueueState, job: Job, tasks: list[Task]) -> bool:
        session, request, keep = self._session, total_request(tasks), self._starvation[job].keep
        if why := self._objection(queue, request):
            return self._pass_over(job, why)
        contested = self._share_is_contested(queue, request)
        if not keep and (contested or self._quota_rules_out(queue, request)):
            return self._pass_over(job, "quota")
        groups = tuple((fit, len(members)) for fit, members in session.placer.group(tasks).items())
        key = queue, job if job.sub_jobs else None, groups
        searches, steps = session.searches, session.searches.counter.steps
        if not keep and (key in self._failed or searches.backs_off(job, EARMARK) or not searches.may_begin()):
            return self._pass_over(job, "nodes")
        limits = self._policy.limits(queue) if self._others_wait(queue, request) else self._policy.max_limits(queue)
        planner = EarmarkPlanner(session, queue, job, tasks, self._open)
        if (earmark := planner.run(limits)) is None:
            # Plans that succeed are made again in every session, so they must leave its budget to other searches.
            searches.counter.steps += 0 if keep else planner.counter.steps
            self._failed.add(key)
            searches.note_failure(job, EARMARK, steps)
            return self._pass_over(job, "quota" if contested else "nodes")
        session.earmarks.pass_over(job, "")
        gathers = earmark.pods_found < len(tasks)
        if gathers or keep or len(session.earmarks.active) < self._limits.most_jobs:
            self._gathering += gathers
            self._add(earmark)
            self._total.add(request.items())
        return True

    def _add(self, earmark: Earmark) -> None:
        session, job, keep = self._session, earmark.job, self._starvation[earmark.job].keep
        earmark.until_us = keep.until_us if keep else min(session.now_us + self._limits.hold_us, MAX_TIME_US)
        session.earmarks.active.append(earmark)
        session.demand.admitted.excuse(job)
        self._open[[node.row for node in earmark.owed]] = False

    def _is_small_enough(self, request: Mapping[str, int]) -> bool:
        total, percent = self._session.demand.total, self._limits.most_percent
        wanted = ((name, amount) for name, amount in request.items() if amount > 0 and name != PODS)
        return all((self._total[name] + amount) * 100 <= total[name] * percent for name, amount in wanted)

    def _quota_rules_out(self, queue: QueueState, request: Resources) -> bool:
        if self._policy.quota_refusal(queue, request, hard_only=True):
            return True
        limits = self._policy.max_limits(queue)
        return any(amount > limit.amounts.get(name, amount) for limit in limits for name, amount in request.items())

    def _would_be_reclaimed(self, queue: QueueState, request: Mapping[str, int]) -> bool:
        """A queue that waits is soon below its deserved, and takes back what was gathered for a borrower (law 16)."""
        policy = self._policy
        borrows = policy.reclaiming and not policy.within_share(queue, request)
        return bool(borrows) and self._others_wait(queue, without_pods(request))

    def _share_is_contested(self, queue: QueueState, request: Resources) -> bool:
        """A share that no other queue is waiting for only says that the cluster is full."""
        return self._others_wait(queue, excess(self._policy.limits(queue), queue.allocated, request))

    def _others_wait(self, queue: QueueState, wanted: Mapping[str, int]) -> bool:
        if self._waited_for is None:
            queues = (other for other in self._session.cluster.queues.values() if other.spec)
            self._waited_for = {q: without_pods(self._session.demand.requested(q).less(q.allocated)) for q in queues}
        return any(name in names for other, names in self._waited_for.items() if other is not queue for name in wanted)
