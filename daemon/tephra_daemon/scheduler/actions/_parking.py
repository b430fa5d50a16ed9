"""Whether a class that failed before is sure to fail again, so that its turn can be skipped."""

from typing import NamedTuple

from tephra_daemon.cache.model import QueueState
from tephra_daemon.scheduler.backlog.lines import Line, lines_of
from tephra_daemon.scheduler.framework.job_classes import JobClass
from tephra_daemon.scheduler.framework.preemptor import LeastRequest
from tephra_daemon.scheduler.placement.selections import least_request
from tephra_daemon.scheduler.session.fifo import is_fifo
from tephra_daemon.scheduler.session.minimums import capped, sure_obstacle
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

    def woken(self, queue: QueueState) -> list[Line]:
        """The queue's classes that have been woken since it was last asked."""
        if self._parked.queues:
            self._session.earmarks.apply_for(None)
            woken = self._parked.wake_for_nodes(self._session.placer.table)
            for job_class in woken + self._parked.wake_in(queue, self._might_evict):
                self._woken.setdefault(job_class.queue, []).append(job_class)
        return lines_of(self._woken.pop(queue), {}) if queue in self._woken else []

    def queues(self) -> list[QueueState]:
        """Those that may have classes to wake."""
        return list(dict.fromkeys(filter(None, (*self._woken, *self._parked.queues))))

    def verdict(self, line: Line) -> Stuck | None:
        """None if the job has to be tried."""
        session, job, queue = self._session, line.job, line.queue
        if line.has_moved or not self._can_judge(line) or not (tasks := session.placeable(job)):
            return None
        session.earmarks.apply_for(None)
        least, needed = session.policy.least_request(job, tasks), session.policy.bind_gap(job) or 1
        refusal = session.policy.quota_refusal(queue, least_request(tasks, needed), hard_only=True)
        reason = refusal.reason if refusal else Reason.NO_NODE_FITS if self._slots(line) < needed else None
        if reason and not self._might_evict(queue, least):
            return Stuck(reason, least)
        # Earmarks, shares and rules about other pods can stop it too, but they change with nearly every session.
        session.earmarks.apply_for(job)
        if self._might_evict(queue, least):
            return None
        wait = sure_obstacle(session, queue, job, tasks) or capped(session, queue)
        return wait and Stuck(wait.reason)

    def park(self, line: Line, stuck: Stuck) -> None:
        """Call it as the pass ends, for a line that has all of its class, once the queue's classes have been woken."""
        job_class = line.job_class
        if stuck.least and stuck.reason == job_class.state.reason and not job_class.template.is_volatile:
            self._session.earmarks.apply_for(None)
            self._parked.wake_for_nodes(self._session.placer.table)
            self._parked.park(job_class, line.queue, stuck.least, lacks_nodes=stuck.reason is Reason.NO_NODE_FITS)

    def _can_judge(self, line: Line) -> bool:
        state, template = line.job_class.state, line.job_class.template
        if state.reason is None or _ALLOCATE not in state.discarded_by or _ALLOCATE not in self._session.actions:
            return False
        return not (line.job.reserved or template.has_best_effort or is_fifo(line.queue))

    def _slots(self, line: Line) -> int:
        view = self._session.placer.view
        return sum(
            min(pods, view(shape).total_slots(now=False)) for shape, pods in line.job_class.template.shapes.items()
        )

    def _might_evict(self, queue: QueueState, least: LeastRequest) -> bool:
        return self._session.victim_supply().might_help(queue, least)
