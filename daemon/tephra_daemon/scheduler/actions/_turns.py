"""One job's turn in the pass of allocate, preempt and reclaim: free capacity first, and then victims."""

from functools import partial

from tephra_daemon.cache.features.searches import PLACEMENT, VICTIMS
from tephra_daemon.cache.model import Job, QueueState
from tephra_daemon.scheduler.actions._allocator import JobAllocator
from tephra_daemon.scheduler.actions._topology_allocator import allocator_for
from tephra_daemon.scheduler.actions.preempt import evict_for
from tephra_daemon.scheduler.backlog.lines import Line, Turn
from tephra_daemon.scheduler.placement.selections import total_request
from tephra_daemon.scheduler.session.like_jobs import fall_together
from tephra_daemon.scheduler.session.minimums import lacks_slots
from tephra_daemon.scheduler.session.reservations import bind_reserved, outranked_by
from tephra_daemon.scheduler.session.session import Session
from tephra_events.model.quantity import PODS

ACTION = "allocate"
_MANY_PODS, _MANY_SHAPES = 2000, 200


class JobTurns:
    """The turns of all jobs. A turn places a job's minimum or one more pod."""

    def __init__(self, session: Session, lines: list[Line]) -> None:
        self._session = session
        self._allocators: dict[Job, JobAllocator | None] = {}
        """None once free capacity has no more to give the job."""
        self._new_classes = {line.job_class for line in lines if line.job_class.state.reason is None}

    def would_borrow(self, line: Line, *, whatever_it_asks: bool) -> bool:
        session, job = self._session, line.job
        allocator = self._allocator(line.queue, job)
        tasks = (allocator and allocator.upcoming()) or session.placeable(job)[: session.policy.reserve_gap(job) or 1]
        if not tasks or whatever_it_asks:
            return bool(tasks)
        request = tasks[0].shape.amounts if len(tasks) == 1 else total_request(tasks)
        return not session.policy.within_share(line.queue, request)

    def take(self, line: Line) -> Turn:
        session, before = self._session, self._session.committed_mark
        if self._evicts_first(line):
            if again := self._evict(line):
                self._allocators[line.job] = None
            else:
                again = self._allocate(line)
        else:
            again = self._allocate(line) or (self._may_evict(line.job) and self._evict(line))
        if session.committed_mark == before:
            return fall_together(session, line, self.describe, blocks=session.fifo.is_first(line.job))
        line.has_moved = True
        return Turn.AGAIN if again else Turn.NEXT

    def describe(self, line: Line) -> None:
        """Make the attempts of a job that is known to fail, for the sake of their reasons."""
        session, job = self._session, line.job
        with session.describing():
            if allocator := self._start(line.queue, job):
                session.attempt(job, ACTION, allocator.take)
            evict_for(session, line.queue, job)

    def _allocate(self, line: Line) -> bool:
        session, job = self._session, line.job
        if allocator := self._allocator(line.queue, job):
            if backoff := session.searches.backs_off(job, PLACEMENT):
                session.note_put_off(job, ACTION, backoff)
                return False
            if len(line.job_class.template.shapes) >= _MANY_SHAPES and self._gives_way(line):
                return False
            if session.attempt(job, ACTION, allocator.take):
                return True
            self._allocators[job] = None
        return False

    def _evicts_first(self, line: Line) -> bool:
        """In a terse session, allocate's sure failure is put into numbers only if a new job goes on waiting."""
        session, job = self._session, line.job
        if not (session.is_terse and session.policy.scopes and job.reason is None) or job.allocated.get(PODS):
            return False
        if session.cluster.settings.max_evictions_per_minute or outranked_by(session, job):
            return False
        session.earmarks.apply_for(None)
        return lacks_slots(session, job, line.job_class.template.shapes)

    def _may_evict(self, job: Job) -> bool:
        """A job that allocate has deferred is not tried here either, since it may fit as it is."""
        return bool(job.pending) and not (
            self._allocators[job] and not self._session.searches.backs_off(job, PLACEMENT)
        )

    def _evict(self, line: Line) -> bool:
        if self._session.policy.scopes and len(line.job.pending) >= _MANY_PODS and self._gives_way(line):
            return False
        return evict_for(self._session, line.queue, line.job)

    def _gives_way(self, line: Line) -> bool:
        """One search of such a size outlasts a session's budget, so the jobs that have just come are bound first."""
        searches = self._session.searches
        others_are_new = len(self._new_classes) > (line.job_class in self._new_classes)
        gives_way = others_are_new and not (searches.continues or searches.backs_off(line.job, VICTIMS))
        if gives_way:
            searches.deferred += 1
            self._session.note_put_off(line.job, ACTION, None)
        return gives_way

    def _allocator(self, queue: QueueState, job: Job) -> JobAllocator | None:
        if job not in self._allocators:
            self._allocators[job] = self._start(queue, job)
        return self._allocators[job]

    def _start(self, queue: QueueState, job: Job) -> JobAllocator | None:
        session = self._session
        if ACTION not in session.actions:
            return None
        if job.reserved:
            session.attempt(job, ACTION, partial(bind_reserved, session, job, ACTION))
        tasks = session.placeable(job) if job.pending else []
        heavy = [task for task in tasks if not task.shape.best_effort]
        if not heavy or (job.reserved and session.policy.bind_gap(job)):
            return None
        # Pods that request nothing are left to backfill, unless the gang cannot start without them.
        return allocator_for(session, queue, job, ACTION, heavy, [task for task in tasks if task.shape.best_effort])
