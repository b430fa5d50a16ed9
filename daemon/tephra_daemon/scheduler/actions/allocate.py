"""allocate: place the pods that request something, queue by queue and job by job, a turn at a time."""

from functools import partial

from tephra_daemon.cache.model import Job, QueueState
from tephra_daemon.scheduler.actions._allocator import JobAllocator
from tephra_daemon.scheduler.actions._order import take_turns
from tephra_daemon.scheduler.actions._topology_allocator import allocator_for
from tephra_daemon.scheduler.actions.enqueue import unadmitted
from tephra_daemon.scheduler.actions.short_gangs import reserve_through_backoff, short_gangs
from tephra_daemon.scheduler.session.reservations import bind_reserved
from tephra_daemon.scheduler.session.session import Session

ACTION = "allocate"


def allocate(session: Session) -> None:
    if "enqueue" not in session.actions:
        for _, job in unadmitted(session):
            session.admit(job)
    short = short_gangs(session)
    for job in short:
        session.attempt(job, ACTION, partial(reserve_through_backoff, session, job, ACTION))
    candidates = session.candidates(ACTION)
    turns: dict[Job, JobAllocator] = {}

    def turn(queue: QueueState, job: Job) -> bool:
        if job not in turns:
            if job.reserved:
                bind_reserved(session, job, ACTION)
            tasks = session.placeable(job)
            heavy = [task for task in tasks if not task.shape.best_effort]
            if not heavy or (job.reserved and session.policy.bind_gap(job)):
                return False
            # Pods that request nothing are left to backfill, unless the gang cannot start without them.
            turns[job] = allocator_for(
                session, queue, job, ACTION, heavy, [task for task in tasks if task.shape.best_effort]
            )
        return turns[job].take()

    def attempt_turn(queue: QueueState, job: Job) -> bool:
        return session.attempt(job, ACTION, partial(turn, queue, job))

    # A gang that was left short holds capacity and does no work, so it goes before all others.
    for job in short:
        if job.queue and job in candidates.get(job.queue, ()) and not attempt_turn(job.queue, job):
            candidates[job.queue].remove(job)
    take_turns(session.policy, candidates, attempt_turn)
