"""Whether a class that failed before is sure to fail again, so that its turn can be skipped."""

from typing import NamedTuple

from tephra_daemon.cache.model import QueueState
from tephra_daemon.scheduler.backlog.lines import Line, lines_of
from tephra_daemon.scheduler.framework.job_classes import JobClass
from tephra_daemon.scheduler.framework.preemptor import LeastRequest
from tephra_daemon.scheduler.placement.selections import least_request
from tephra_daemon.scheduler.session.fifo import is_fifo
from tephra_daemon.scheduler.session.like_jobs import is_passing
from tephra_daemon.scheduler.session.minimums import capped, lacks_slots, sure_obstacle
from tephra_daemon.scheduler.session.reservations import might_bind
from tephra_daemon.scheduler.session.session import Session
from tephra_events.model.reasons import Reason

_ALLOCATE = "allocate"


class Stuck(NamedTuple):
    """Why a job cannot start, with or without evicting."""

    reason: Reason
    least: LeastRequest | None = None
    """Its request, if the reason is one that the parked classes are indexed by."""


class Parking:
    """The parked classes within one pass. Its verdicts read only the state and the log, never the index."""

    def __init__(self, session: Session) -> None:
        self._session, self._parked = session, session.parked
        self._woken: dict[QueueState | None, list[JobClass]] = {}
        self._verdicts: dict[Line, tuple[int, Stuck | None]] = {}
        self._seen = session.staging.mark()
        self._asked_at: dict[QueueState, int] = {}

    def woken(self, queue: QueueState) -> list[Line]:
        """The queue's classes that have been woken since it was last asked."""
        session = self._session
        if self._parked.has_any and self._asked_at.get(queue) != session.committed_mark:
            self._asked_at[queue] = session.committed_mark
            session.earmarks.apply_for(None)
            moved, self._seen = session.staging.steps[self._seen :], session.staging.mark()
            woken = self._parked.wake_for_jobs({step.task.job: None for step in moved if step.task.job})
            woken += self._parked.wake_for_nodes(session.placer.table)
            for job_class in woken + self._parked.wake_in(queue, self._might_evict):
                self._woken.setdefault(job_class.queue, []).append(job_class)
        return lines_of(self._woken.pop(queue), {}) if queue in self._woken else []

    def all_woken(self) -> list[Line]:
        return [line for queue in self.queues() for line in self.woken(queue)]

    def queues(self) -> dict[QueueState, None]:
        """Those that may have classes to wake."""
        return dict.fromkeys(filter(None, (*self._woken, *self._parked.queues())))

    def verdict(self, line: Line) -> Stuck | None:
        """None if the job has to be tried."""
        mark, stuck = self._verdicts.get(line, (-1, None))
        if mark != self._session.committed_mark:
            self._verdicts[line] = self._session.committed_mark, (stuck := self._judge(line))
        return stuck

    def _judge(self, line: Line) -> Stuck | None:
        session, job, queue = self._session, line.job, line.queue
        if job.reserved and not (job.pending or line.has_moved) and job.reason == Reason.RESERVED:
            session.earmarks.apply_for(None)
            return None if might_bind(session, job) else Stuck(Reason.RESERVED)
        if line.has_moved or not self._can_judge(line) or not (tasks := session.placeable(job)):
            return None
        session.earmarks.apply_for(None)
        least, needed = session.policy.least_request(job, tasks), session.policy.bind_gap(job) or 1
        refusal = session.policy.quota_refusal(queue, least_request(tasks, needed), hard_only=True)
        lacking = not refusal and lacks_slots(session, job, line.job_class.template.shapes)
        reason = refusal.reason if refusal else Reason.NO_NODE_FITS if lacking else None
        if reason and not self._might_evict(queue, least):
            return Stuck(reason, least)
        # Earmarks, shares and rules about other pods can stop it too, but they change with nearly every session.
        session.earmarks.apply_for(job)
        if self._might_evict(queue, least):
            return None
        wait = sure_obstacle(session, queue, job, tasks) or capped(session, queue)
        return wait and Stuck(Reason.NO_NODE_FITS if is_passing(session, line.job_class, wait) else wait.reason)

    def park(self, line: Line, stuck: Stuck) -> None:
        """Call it as the pass ends, for a line that has all of its class, once the queue's classes have been woken."""
        job_class, parked = line.job_class, self._parked
        if stuck.reason != job_class.state.reason or job_class.template.is_volatile:
            return
        self._session.earmarks.apply_for(None)
        parked.wake_for_nodes(self._session.placer.table)
        if stuck.least:
            parked.park_stuck(job_class, line.queue, stuck.least, lacks_nodes=stuck.reason is Reason.NO_NODE_FITS)
        elif stuck.reason is Reason.RESERVED:
            parked.park_reserved(job_class, line.queue)

    def _can_judge(self, line: Line) -> bool:
        state, template = line.job_class.state, line.job_class.template
        if state.reason is None or not state.allocate_failed or _ALLOCATE not in self._session.actions:
            return False
        return not (line.job.reserved or template.has_best_effort or is_fifo(line.queue))

    def _might_evict(self, queue: QueueState, least: LeastRequest) -> bool:
        return self._session.victim_supply().might_help(queue, least)
