"""The review of reservations as a session opens: those that can no longer be used are released (law 7)."""

from collections.abc import Iterable
from functools import partial

from tephra_daemon.cache.capacity import free_on
from tephra_daemon.cache.model import RESERVED, Job, QueueState
from tephra_daemon.scheduler.framework.templates import Standing
from tephra_daemon.scheduler.placement.fit import Fit
from tephra_daemon.scheduler.session.eligibility import lasting_blocker, missing_objects
from tephra_daemon.scheduler.session.provisioning import assumption_broken
from tephra_daemon.scheduler.session.reservations import UPKEEP, Reservations, put_back, unreserve_all
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.session.statement import Statement
from tephra_events.model.reasons import Reason


def review(session: Session, *, changed: bool) -> None:
    """Release what can no longer be used. Without changes, only time can have spoilt a reservation."""
    for key in sorted(session.cluster.unsettled.lapsed):
        session.recorder.release_lapsed(session.cluster.unsettled.lapsed[key], UPKEEP)
    doubtful = [
        job
        for job in session.cluster.reserving
        if _has_expired(session, job) or (changed and not _stands(session, job))
    ]
    # The last in order is looked at first, so that it is the one to go if two no longer fit together.
    for job in sorted(doubtful, key=session.policy.job_key, reverse=True):
        session.attempt(job, UPKEEP, partial(_review_job, session, job, changed))


def _has_expired(session: Session, job: Job) -> bool:
    return any(task.reservation and task.reservation.until_us <= session.now_us for task in job.reserved)


def _stands(session: Session, job: Job) -> bool:
    """True if taking the job's reservations away and putting them back is sure to change nothing."""
    job_class, policy = session.classes.of(job), session.policy
    if not (job_class and job.queue) or job_class.template.standing != Standing() or job.sub_jobs or job.gap(RESERVED):
        return False
    if any(exclusion.applies_to(job) for exclusion in session.earmarks.exclusions):
        return False
    if policy.quota_refusal(job.queue, {}, hard_only=True) or _is_over_capability(session, job.queue):
        return False
    fits: dict[Fit, None] = {}
    for task in job.reserved:
        node, fit = task.node, session.placer.fit(task)
        if task.pod.claims or task.devices or task.shape.devices:
            return False
        if lasting_blocker(task) or not (node and node.spec and fit.view.admitted[node.row]):
            return False
        if any(free_on(node, name) < 0 for name in task.shape.amounts):
            return False
        fits[fit] = None
    # Rules that count only its own pods were met at the last review, if neither the job nor a node has changed since.
    reviewed = job_class.template.reviewed_on is session.placer.edition
    return not any(fit.rules for fit in fits) or (reviewed and _counts_only_own(job, fits))


def _is_over_capability(session: Session, queue: QueueState) -> bool:
    limits = session.policy.limits(queue, hard_only=True)
    return any(limit.counted(queue.allocated)[name] > most for limit in limits for name, most in limit.amounts.items())


def _review_job(session: Session, job: Job, changed: bool) -> bool:
    statement = Statement(session, job, UPKEEP)
    if _has_expired(session, job):
        unreserve_all(statement, job, Reason.EXPIRED)
    elif changed and assumption_broken(session.cluster, job):
        unreserve_all(statement, job, Reason.ROOM_LOST)
    elif changed:
        reservations = unreserve_all(statement, job, Reason.ROOM_LOST)
        if missing_objects(job) is None and not session.classes.standing(job).never_fits:
            put_back(session, job, reservations, hard_only=True)
        if job_class := session.classes.of(job):
            job_class.template.reviewed_on = session.placer.edition if _is_alone(session, job, reservations) else None
    return statement.commit()


def _is_alone(session: Session, job: Job, reservations: Reservations) -> bool:
    """Whether it has all of them back, under rules that count no other job's pods."""
    if any(task.status is not RESERVED for task, *_ in reservations):
        return False
    return _counts_only_own(job, session.placer.group(job.reserved))


def _counts_only_own(job: Job, fits: Iterable[Fit]) -> bool:
    return all(task.job is job for fit in fits for rule in fit.rules for task in rule.pod_counts.staying)
