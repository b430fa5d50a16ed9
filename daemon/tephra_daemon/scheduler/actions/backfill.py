"""backfill: place the pods that request nothing. Full nodes and a queue's share do not stop them."""

from tephra_daemon.scheduler.actions._order import queue_by_queue
from tephra_daemon.scheduler.actions._topology_allocator import allocator_for
from tephra_daemon.scheduler.session.session import Session

ACTION = "backfill"


def backfill(session: Session) -> None:
    candidates = session.candidates()
    wanting = {queue: [job for job in jobs if job.best_effort_pending] for queue, jobs in candidates.items()}
    for queue, job in list(queue_by_queue(session.policy, wanting)):
        tasks = [task for task in session.placeable(job) if task.shape.best_effort]
        gap = session.policy.bind_gap(job)
        # A gang that also needs other pods is allocate's to place, and allocate's reason stands.
        if tasks and not (gap and (job.reserved or not session.policy.need(job, gap).met_by(tasks))):
            turns = allocator_for(session, queue, job, ACTION, tasks, [])
            while session.attempt(job, ACTION, turns.take):
                pass
