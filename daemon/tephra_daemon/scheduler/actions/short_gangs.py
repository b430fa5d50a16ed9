"""A gang that stays short of its minimum does no work, so after a time it gives up the capacity that it holds."""

from functools import partial

from tephra_daemon.cache.features.short_gangs import ShortGangs, broken_sub_groups
from tephra_daemon.cache.model import BOUND, RELEASING, Job
from tephra_daemon.scheduler.framework.assumed_evictions import AssumedEvictions
from tephra_daemon.scheduler.framework.victim import Victim, is_system_pod
from tephra_daemon.scheduler.session.eligibility import lasting_blocker, missing_objects
from tephra_daemon.scheduler.session.minimums import stage_minimum
from tephra_daemon.scheduler.session.recorder import EvictionReason
from tephra_daemon.scheduler.session.reservations import UPKEEP
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.session.statement import Statement
from tephra_daemon.scheduler.victims.units import own_protection
from tephra_events.model.decisions import Grounds
from tephra_events.model.reasons import Reason


def short_gangs(session: Session) -> list[Job]:
    gangs = ShortGangs.of(session.cluster)
    short = [job for job in gangs.disrupted if gangs.is_short(job)] if session.policy.binds_whole else []
    return sorted(short, key=session.policy.job_key)


def reserve_through_backoff(session: Session, job: Job, action: str) -> bool:
    """Reserve for a refused pod while it may not be bound. Otherwise going first would come too late."""
    now_us = session.now_us
    waiting = sorted((task for task in job.pending if not lasting_blocker(task)), key=session.policy.task_key)
    if job.reserved or _overdue(session, job) or not any(task.backs_off(now_us) for task in waiting):
        return False
    if missing_objects(job) or session.classes.standing(job).never_fits:
        return False
    statement = Statement(session, job, action)
    return bool(stage_minimum(session, job, waiting, now=False, counted=False)) and statement.commit()


def evict_overdue(session: Session) -> None:
    """A gang that only waits for reserved capacity to be vacated is about to be whole, and is left alone."""
    for job in short_gangs(session):
        if _overdue(session, job) and (
            not job.reserved or any(task.backs_off(session.now_us) for task in job.reserved)
        ):
            session.attempt(job, UPKEEP, partial(_evict_rest, session, job))


def _overdue(session: Session, job: Job) -> bool:
    deadline_us = ShortGangs.of(session.cluster).deadline_us(job)
    return deadline_us is not None and deadline_us <= session.now_us


def _evict_rest(session: Session, job: Job) -> bool:
    """A job that has its minimum loses only its broken sub-groups."""
    statement, broken = Statement(session, job, UPKEEP), [] if job.gap() else broken_sub_groups(job)
    tasks = sorted((task for task in job.tasks if not broken or task.sub_job in broken), key=session.policy.task_key)
    for task in filter(job.reserved.__contains__, tasks):
        statement.unreserve(task, Reason.EXPIRED)
    running = sum(part.counts[BOUND] for part in broken) or job.ready_count
    grounds = Grounds(pods_running=running, pods_needed=running + (job.gap() or sum(part.gap() for part in broken)))
    for task in tasks:
        protected = (
            bool(own_protection(task.pod, session.cluster.settings))
            or is_system_pod(task.pod)
            or task.backs_off(session.now_us)
        )
        if job.queue and session.policy.protector(Victim(job, job.queue, (task,), whole=False), AssumedEvictions(())):
            continue
        protected = protected or bool(broken and task.pod.essential)
        if task.status is BOUND and (task.pod.node or task.bind) and not protected:
            statement.evictions[task] = EvictionReason("GangShort", None, "gang", not broken, grounds)
            session.staging.move(task, RELEASING, task.node)
    return statement.commit()
