"""allocate, preempt and reclaim, as one pass wherever they are listed: each job is placed, or evicts, in its turn.

Jobs within their queue's share go first, and those that would borrow after them (laws 15 and 16).
"""

from functools import partial

from tephra_daemon.cache.model import Job, QueueState, Task
from tephra_daemon.scheduler.actions._allocator import JobAllocator
from tephra_daemon.scheduler.actions._order import take_turns
from tephra_daemon.scheduler.actions._topology_allocator import allocator_for
from tephra_daemon.scheduler.actions.enqueue import unadmitted
from tephra_daemon.scheduler.actions.preempt import Evictor
from tephra_daemon.scheduler.actions.short_gangs import reserve_through_backoff, short_gangs
from tephra_daemon.scheduler.placement.selections import total_request
from tephra_daemon.scheduler.session.reservations import bind_reserved
from tephra_daemon.scheduler.session.session import EVICTING_ACTIONS, Session

ACTION = "allocate"
PLACING_ACTIONS = (ACTION, *EVICTING_ACTIONS)


def allocate(session: Session) -> None:
    allocates, short = ACTION in session.actions, short_gangs(session)
    if allocates and "enqueue" not in session.actions:
        for _, job in unadmitted(session):
            session.admit(job)
    for job in short if allocates else ():
        session.attempt(job, ACTION, partial(reserve_through_backoff, session, job, ACTION))
    candidates = session.candidates([action for action in dict.fromkeys(session.actions) if action in PLACING_ACTIONS])
    turns = _Turns(session, allocates)
    # A gang that was left short holds capacity and does no work, so it goes before all others.
    turns.serve_first(short, candidates)
    take_turns(session.policy, candidates, turns.take_within_share)
    # Other borrowers must not take what a hold has kept from a job within its share.
    turns.serve_first([hold.preemptor for hold in session.earmarks.holds], turns.borrowers)
    take_turns(session.policy, turns.borrowers, turns.take)


class _Turns:
    """The turns of all jobs. A turn places a job's minimum or one more pod, and says whether the job wants another."""

    def __init__(self, session: Session, allocates: bool) -> None:
        self._session, self._allocates, self._evictor = session, allocates, Evictor(session)
        self._allocators: dict[Job, JobAllocator | None] = {}
        """None once free capacity has no more to give the job."""
        self.borrowers: dict[QueueState, list[Job]] = {}

    def serve_first(self, jobs: list[Job], waiting: dict[QueueState, list[Job]]) -> None:
        """Give each of these jobs one turn ahead of the order. It stays in `waiting` only if it wants another."""
        for job in dict.fromkeys(jobs):
            if job.queue and job in waiting.get(job.queue, ()) and not self.take(job.queue, job):
                waiting[job.queue].remove(job)

    def take_within_share(self, queue: QueueState, job: Job) -> bool:
        tasks = self._upcoming(queue, job)
        request = tasks[0].shape.amounts if len(tasks) == 1 else total_request(tasks)
        behind_borrower = queue in self.borrowers and queue.spec and queue.spec.fifo
        if tasks and (behind_borrower or not self._session.policy.within_share(queue, request)):
            self.borrowers.setdefault(queue, []).append(job)
            return False
        return self.take(queue, job)

    def take(self, queue: QueueState, job: Job) -> bool:
        if allocator := self._allocator(queue, job):
            if self._session.attempt(job, ACTION, allocator.take):
                return True
            self._allocators[job] = None
        return bool(job.pending) and self._evictor.evict_for(queue, job)

    def _upcoming(self, queue: QueueState, job: Job) -> list[Task]:
        allocator, session = self._allocator(queue, job), self._session
        tasks = allocator.upcoming() if allocator else []
        return tasks or session.placeable(job)[: session.policy.reserve_gap(job) or 1]

    def _allocator(self, queue: QueueState, job: Job) -> JobAllocator | None:
        if job not in self._allocators:
            self._allocators[job] = self._start(queue, job) if self._allocates else None
        return self._allocators[job]

    def _start(self, queue: QueueState, job: Job) -> JobAllocator | None:
        session = self._session
        if job.reserved:
            session.attempt(job, ACTION, partial(bind_reserved, session, job, ACTION))
        tasks = session.placeable(job)
        heavy = [task for task in tasks if not task.shape.best_effort]
        if not heavy or (job.reserved and session.policy.bind_gap(job)):
            return None
        # Pods that request nothing are left to backfill, unless the gang cannot start without them.
        return allocator_for(session, queue, job, ACTION, heavy, [task for task in tasks if task.shape.best_effort])
