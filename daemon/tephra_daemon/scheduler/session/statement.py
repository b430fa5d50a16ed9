"""A statement is one attempt for one job. Its moves become decisions together, or are all undone."""

from tephra_daemon.cache.model import BOUND, PENDING, RELEASING, RESERVED, Job, Task
from tephra_daemon.scheduler.placement.volume_binding import assumed_bindings
from tephra_daemon.scheduler.session.audit import broken_law
from tephra_daemon.scheduler.session.device_quota import over_limit
from tephra_daemon.scheduler.session.provisioning import assume_volumes, hold_back_binds
from tephra_daemon.scheduler.session.recorder import EvictionReason, RolledBack
from tephra_daemon.scheduler.session.session import Fault, Session
from tephra_daemon.scheduler.staging import Step
from tephra_daemon.scheduler.waits import EVICTIONS, Wait
from tephra_events.model.decisions import Staged
from tephra_events.model.reasons import Details, Reason
from tephra_events.model.record import MAX_TIME_US


class LawBrokenError(Exception):
    """A statement that failed its audit."""


class Statement:
    """The moves of one attempt, which commit or are undone together. One statement is open at a time."""

    def __init__(self, session: Session, job: Job, action: str) -> None:
        self.session, self.job, self.action = session, job, action
        self.evictions: dict[Task, EvictionReason] = {}
        self._start = session.staging.mark()
        self._released: dict[Task, Reason] = {}

    def unreserve(self, task: Task, reason: Reason) -> None:
        """Take away a reservation. If the task gets the same one back, nothing is recorded."""
        self._released[task] = reason
        self.session.staging.move(task, PENDING)

    def staged(self) -> RolledBack:
        """What a Discard would say had been staged."""
        tasks = [step.task for step in self.session.staging.net_steps(self._start)]
        return RolledBack(
            [Staged(t.key, t.node.name) for t in tasks if t.node and t.status in (BOUND, RESERVED)],
            [Staged(t.key, t.node.name) for t in tasks if t.node and t.status is RELEASING],
        )

    def rollback(self, mark: int | None = None) -> None:
        """To its start, or to a mark from before its evictions."""
        self.session.staging.rollback(self._start if mark is None else mark)
        self.evictions.clear()

    def discard(self, wait: Wait, undone: RolledBack | None = None) -> None:
        undone = undone or self.staged()
        self.rollback()
        self.session.discard(self.job, self.action, wait, undone)

    def commit(self) -> bool:
        """False if it had to be discarded after all."""
        session = self.session
        if session.only_describes:
            self.rollback()
            session.faults.append(Fault(self.job.key, self.action, LawBrokenError("law 10: it was taken to be stuck")))
            return False
        if session.cluster.volumes.unbound:
            hold_back_binds(session, self.job, [step.task for step in session.staging.net_steps(self._start)])
        steps = session.staging.net_steps(self._start)
        has_devices = session.cluster.shapes.sharing or session.cluster.claims.tasks
        if has_devices and (wait := over_limit(session, self.job, steps, evicts=bool(self.evictions))):
            self.discard(wait)
            return False
        if law := broken_law(session.policy, self.job, [step.task for step in steps], self.evictions):
            session.fail(self.job, self.action, Reason.LAW_BROKEN, LawBrokenError(law), law)
            return False
        if self.evictions and (left := session.evictions_left()) is not None and len(self.evictions) > left:
            limit, needed = session.cluster.settings.max_evictions_per_minute, len(self.evictions)
            session.eviction_limit_reached |= needed <= limit
            details = Details(needed={EVICTIONS: needed}, free={EVICTIONS: left}, limit={EVICTIONS: limit})
            self.discard(Wait(Reason.EVICTION_LIMIT, details))
            return False
        # Capacity is given up before it is taken, so that the decisions make sense one by one.
        if self._released or self.evictions:
            for step in steps:
                self._record_leaving(step)
        if session.cluster.volumes.unbound:
            assume_volumes(session.cluster, [step.task for step in steps])
        for step in steps:
            self._record_arriving(step.task)
        if self.evictions:
            session.evicted += self.evictions
            session.demand.note_evicted(task for task, reason in self.evictions.items() if reason.preemptor)
        session.committed_mark = session.staging.mark()
        return True

    def _record_leaving(self, step: Step) -> None:
        task, recorder = step.task, self.session.recorder
        if task.job and step.node:
            if task.status is RELEASING:
                recorder.evict(task.job, task, step.node, self.action, self.evictions[task])
            elif task.status is not BOUND:
                recorder.release(task.job, task, step.node, self.action, self._released[task])

    def _record_arriving(self, task: Task) -> None:
        session = self.session
        if task.job and task.node:
            if task.status is BOUND:
                session.recorder.bind(task.job, task, task.node, self.action)
            elif task.status is RESERVED:
                until_us = min(session.now_us + session.cluster.settings.reservation_timeout_us, MAX_TIME_US)
                volumes = tuple(assumed_bindings(session.cluster.volumes, task))
                session.recorder.reserve(task.job, task, task.node, self.action, until_us, volumes)
