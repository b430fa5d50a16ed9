"""Why a job waits: the stage that stopped it, and what it met there."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from tephra_daemon.cache.capacity import FreeColumns
from tephra_daemon.cache.model import PENDING, RELEASING, RESERVED, Job, Task
from tephra_daemon.scheduler.framework.quota import loggable
from tephra_daemon.scheduler.packing.rejections import explain_rejections, explain_shortfall
from tephra_daemon.scheduler.placement.selections import total_request
from tephra_daemon.scheduler.session.eligibility import task_blocker
from tephra_daemon.scheduler.session.messages import describe_wait
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.waits import without_pods
from tephra_events.model.decisions import Bind, Discard, JobStatus, Reserve
from tephra_events.model.reasons import Details, Reason
from tephra_events.text import counted
from tephra_replay.explain.cards import Cards, cards_for
from tephra_replay.explain.claim_holders import releasing_claims
from tephra_replay.explain.claims import Claims, claims_for, unready_claims
from tephra_replay.explain.numa import Numa, numa_for
from tephra_replay.explain.trace import Attempt, Trace
from tephra_replay.views import QueueView, queue_views

ELIGIBILITY, RESERVATION = "eligibility", "reservation"
"""The stages that are not actions: the job was never tried, or its pods are pipelined."""
_MOST_AHEAD = 8
_MOST_NAMED = 3


class Why(Struct, frozen=True):
    """A reason for waiting, and the action that met it."""

    reason: str
    message: str
    details: Details
    action: str | None = None


class ResourceFit(Struct, frozen=True):
    """A pod's need of one resource against what is free, on the *eligible* nodes: those that its constraints allow."""

    pod_needs: int
    most_free_on_a_node: int
    minimum_needs: int
    free_on_all_nodes: int
    queue_has_left: int | None


class Nodes(Struct, frozen=True):
    """How the nodes fit one of the job's pods."""

    pod: str
    total: int
    rejected: dict[str, int]
    examples: dict[str, list[str]]
    room: dict[str, ResourceFit]
    cards: Cards | None = None
    numa: Numa | None = None


class JobAhead(Struct, frozen=True):
    """A job that had its turn earlier in the session."""

    job: str
    queue: str
    priority: int
    ahead_by: str
    outcome: str


class Situation(Struct, frozen=True):
    """The nodes, the queue and the jobs ahead when the job's turn came, or at the session's end if it had none."""

    stage: str
    nodes: Nodes | None
    queue: QueueView | None
    ahead: list[JobAhead]
    ahead_count: int
    terminating: list[str]
    """The pods that must terminate before its pipelined pods can be bound."""
    claims: Claims | None = None
    releasing_claims: list[str] = []
    """The ResourceClaims whose allocation Kubernetes must clear before that."""


def why_waiting(trace: Trace, job: Job, task: Task | None) -> Why | None:
    if task and (wait := task_blocker(task, trace.session.now_us)):
        return Why(wait.reason, describe_wait(wait), wait.details)
    statuses = (d for d in trace.decisions if isinstance(d, JobStatus) and d.job == job.key)
    return next((Why(d.reason, d.message, d.details) for d in statuses if d.reason), None)


def failed_attempts(trace: Trace, job: Job) -> list[Why]:
    discards = (d for d in trace.decisions if isinstance(d, Discard) and d.job == job.key)
    return [Why(d.reason, d.message, d.details, d.action) for d in discards]


def situation(trace: Trace, job: Job, task: Task | None, why: Why) -> Situation:
    """Rewinds the trace."""
    session = trace.session
    tried = sorted(failed_attempts(trace, job), key=lambda attempt: attempt.reason != why.reason)
    stage = RESERVATION if job.reserved else (tried[0].action if tried else None) or ELIGIBILITY
    nodes = {member.node: None for member in job.reserved if member.node}
    terminating = sorted(other.key for node in nodes for other in node.tasks if other.status is RELEASING)
    attempts = [attempt for attempt in trace.attempts if attempt.action == stage]
    own = max((index for index, attempt in enumerate(attempts) if attempt.job is job), default=None)
    if own is not None:
        trace.rewind(attempts[own].steps.stop, attempts[own])
    seen = None if stage == RESERVATION else _nodes(session, job, task, why.details)
    claims, releasing = _claims(session, job, task, seen, why), releasing_claims(job.reserved)
    queue = queue_views(session)[job.queue.name] if job.queue else None
    before = [attempt for attempt in attempts[: own or 0] if attempt.job is not job]
    ahead_count = len(_all_ahead(session, job, before)) if own is not None else 0
    return Situation(stage, seen, queue, _jobs_ahead(trace, job, before), ahead_count, terminating, claims, releasing)


def _claims(session: Session, job: Job, task: Task | None, seen: Nodes | None, why: Why) -> Claims | None:
    if why.reason == Reason.CLAIM_UNREADY:
        unready = (one for one in ([task] if task else job.pending) if one.shape.claim_obstacle)
        first = min(unready, key=lambda one: one.key, default=None)
        return unready_claims(session.cluster, first.pod) if first else None
    if seen is None:
        return None
    tried = session.cluster.tasks[seen.pod]
    return claims_for(session.placer.fit(tried), tried, seen.rejected)


def _all_ahead(session: Session, job: Job, before: Sequence[Attempt]) -> set[Job]:
    """Identical jobs share one attempt, so the other members of their equivalence classes are counted too."""
    ahead, job_key = {attempt.job for attempt in before}, session.policy.job_key
    classes = {session.classes.of(other) for other in (job, *ahead)}
    for alike in filter(None, classes):
        ahead.update(other for other in alike.jobs() if other.queue is not job.queue or job_key(other) < job_key(job))
    return ahead


def _nodes(session: Session, job: Job, task: Task | None, given: Details) -> Nodes | None:
    tasks = session.placeable(job)
    if not tasks:
        return None
    needed = max(session.policy.bind_gap(job), 1)
    details: Details | None = given
    if given.nodes is None:
        details = explain_shortfall(session.staging, session.placer, tasks[:needed], needed)
    named = session.cluster.tasks.get(details.subject) if details else None
    task = named or (task if task and task.status is PENDING else tasks[0])
    fit = session.placer.fit(task)
    # The reason's own figures may be those of a gang that is half placed.
    now = explain_rejections(fit, task, pods_needed=needed, pods_found=0)
    rejected = dict((details or now).rejected)
    table = session.cluster.table
    failing = {r.name: np.flatnonzero(~r.passed)[:_MOST_NAMED] for r in fit.view.rules if r.name in rejected}
    examples = {name: [table.nodes[row].name for row in rows] for name, rows in failing.items()}
    minimum, fits = total_request(tasks[:needed]), {}
    for name, amount in without_pods(task.shape.amounts).items():
        in_all, left = loggable(FreeColumns(table).total(name, fit.view.admitted)), _left_to_queue(session, job, name)
        fits[name] = ResourceFit(amount, now.free.get(name, 0), loggable(minimum[name]), in_all, left)
    return Nodes(task.key, table.size, rejected, examples, fits, cards_for(fit, rejected), numa_for(fit, rejected))


def _left_to_queue(session: Session, job: Job, resource: str) -> int | None:
    """Under the tightest of its limits. None if nothing limits that resource."""
    queue = job.queue
    if queue is None or queue.spec is None:
        return None
    limits = (limit for limit in session.policy.limits(queue) if resource in limit.amounts)
    left = (limit.amounts[resource] - limit.counted(queue.allocated)[resource] for limit in limits)
    return min(map(loggable, left), default=None)


def _jobs_ahead(trace: Trace, job: Job, before: Sequence[Attempt]) -> list[JobAhead]:
    """Those that got capacity are the ones to show. Each is compared with the job as things stood at its first turn."""
    firsts = {attempt.job: attempt for attempt in reversed(before)}
    placed = Counter(attempt.job for attempt in before for d in attempt.decisions if isinstance(d, Bind | Reserve))
    order = list(dict.fromkeys(attempt.job for attempt in before))
    shown = set(sorted(order, key=lambda other: not placed[other])[:_MOST_AHEAD])
    reasons = {d.job: d.reason for d in trace.decisions if isinstance(d, JobStatus)}
    ahead = []
    for other in reversed([other for other in order if other in shown]):
        trace.rewind(firsts[other].steps.start)
        reason = reasons.get(other.key, other.reason)
        outcome = (
            f"placed {counted(placed[other], 'pod')}"
            if placed[other]
            else f"waiting: {reason}"
            if reason
            else "admitted"
        )
        queue = other.queue.name if other.queue else ""
        ahead.append(JobAhead(other.key, queue, other.priority, _ahead_by(trace.session, other, job), outcome))
    return ahead[::-1]


def _ahead_by(session: Session, other: Job, job: Job) -> str:
    """The first plugin that tells the two apart, if it favours the other."""
    if other.queue and job.queue and other.queue is not job.queue:
        keys = [(p.name, p.queue_order(other.queue), p.queue_order(job.queue)) for p in session.policy.queue_orderers]
        what = "queue order"
    else:
        keys = [(p.name, p.job_order(other), p.job_order(job)) for p in session.policy.job_orderers]
        what = "job order"
    for name, theirs, ours in keys:
        if theirs != ours:
            return f"{what} ({name})" if theirs < ours else "it was tried earlier"
    return f"{what} (age, then name)"


def is_waiting(task: Task | None) -> bool:
    return task is None or task.status in (PENDING, RESERVED)
