"""enqueue: admit Pending jobs whose minResources the plugins accept."""

from functools import partial

from tephra_daemon.cache.model import HOLDING, Job, QueueState
from tephra_daemon.scheduler.actions._order import take_turns
from tephra_daemon.scheduler.eligibility import job_hindrance, missing_objects
from tephra_daemon.scheduler.minimums import stage_minimum
from tephra_daemon.scheduler.session import Session

ACTION = "enqueue"


def enqueue(session: Session) -> None:
    voted_on: dict[QueueState, list[Job]] = {}
    for queue, job in unadmitted(session):
        # A job that can never fit is charged to nothing, so there is nothing to vote on (law 9).
        hopeless = job in session.demand.never_fit and not session.policy.closed(queue)
        started = job.counts[HOLDING] and not job.gap()
        if job.group and job.group.min_resources is not None and not (hopeless or started):
            voted_on.setdefault(queue, []).append(job)
        else:
            session.admit(job)
    take_turns(session.policy, voted_on, lambda _, job: session.guarded(job, ACTION, partial(_vote, session, job)))


def unadmitted(session: Session) -> list[tuple[QueueState, Job]]:
    waiting = session.cluster.waiting
    return [(job.queue, job) for job in waiting if job.phase == "Pending" and job.queue and not missing_objects(job)]


def _vote(session: Session, job: Job) -> bool:
    if refusal := session.policy.admission_refusal(job, partial(_could_start, session, job)):
        session.discard(job, ACTION, refusal)
    else:
        session.admit(job)
    return False


def _could_start(session: Session, job: Job) -> bool:
    if not job.pending or job_hindrance(job, session.policy, session.now_us):
        return False
    start = session.staging.mark()
    staged = stage_minimum(session, job, session.placeable(job), now=True, quota=False)
    session.staging.rollback(start)
    return staged is True
