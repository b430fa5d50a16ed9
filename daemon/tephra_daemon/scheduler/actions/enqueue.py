"""enqueue: admit Pending jobs whose minResources the plugins accept."""

from functools import partial

from tephra_daemon.cache.model import BOUND, Job, QueueState
from tephra_daemon.scheduler.actions._order import take_turns
from tephra_daemon.scheduler.session.eligibility import job_blocker, missing_objects
from tephra_daemon.scheduler.session.minimums import stage_minimum
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.reasons import Details, Reason

ACTION = "enqueue"


def enqueue(session: Session) -> None:
    voted_on: dict[QueueState, list[Job]] = {}
    for queue, job in unadmitted(session):
        # A job that can never fit is charged to nothing, so there is nothing to vote on (law 9).
        infeasible = job in session.demand.never_fit and not session.policy.closed(queue)
        started = job.counts[BOUND] and not job.gap()
        fifo = queue.spec and queue.spec.fifo
        if job.group and (job.group.min_resources is not None or fifo) and not (infeasible or started):
            voted_on.setdefault(queue, []).append(job)
        else:
            session.admit(job)
    heads: dict[QueueState, Job] = {}
    take_turns(
        session.policy,
        voted_on,
        lambda queue, job: session.attempt(job, ACTION, partial(_vote, session, queue, job, heads)),
    )


def unadmitted(session: Session) -> list[tuple[QueueState, Job]]:
    waiting = session.cluster.waiting
    return [(job.queue, job) for job in waiting if job.phase == "Pending" and job.queue and not missing_objects(job)]


def _vote(session: Session, queue: QueueState, job: Job, heads: dict[QueueState, Job]) -> bool:
    """`heads` has the first job that was refused in each fifo queue."""
    votable = job.group and job.group.min_resources is not None
    if queue in heads:
        session.discard(job, ACTION, Wait(Reason.QUEUED_BEHIND, Details(subject=heads[queue].key)))
    elif votable and (refusal := session.policy.admission_refusal(job, partial(_could_start, session, job))):
        session.discard(job, ACTION, refusal)
        # A job that could never be admitted holds up no other.
        too_large = any(amount > refusal.details.limit[name] for name, amount in refusal.details.needed.items())
        if queue.spec and queue.spec.fifo and refusal.details.needed and not too_large:
            heads[queue] = job
    else:
        session.admit(job)
    return False


def _could_start(session: Session, job: Job) -> bool:
    if not job.pending or job_blocker(job, session.policy, session.now_us):
        return False
    start = session.staging.mark()
    staged = stage_minimum(session, job, session.placeable(job), now=True, quota=False)
    session.staging.rollback(start)
    return staged is True
