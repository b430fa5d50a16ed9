"""One job's turns in allocate or backfill. The first reaches the job's minimum; each later one places one more pod."""

from itertools import islice
from typing import NamedTuple

from tephra_daemon.cache.features.searches import PLACEMENT
from tephra_daemon.cache.model import PENDING, RESERVED, Job, NodeState, QueueState, Task
from tephra_daemon.scheduler.packing.rejections import explain_rejections, explain_shortfall
from tephra_daemon.scheduler.packing.search import all_alike
from tephra_daemon.scheduler.session.device_quota import DeviceAllowance
from tephra_daemon.scheduler.session.minimums import capped, stage_minimum, sure_obstacle
from tephra_daemon.scheduler.session.recorder import NOTHING_STAGED, RolledBack
from tephra_daemon.scheduler.session.reservations import Outranking, outranked_by
from tephra_daemon.scheduler.session.session import Session
from tephra_daemon.scheduler.session.statement import Statement
from tephra_daemon.scheduler.staging import Place
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.reasons import NO_DETAILS, Reason

_FEW_SHAPES, _STEPS_PER_SHAPE = 16, 8
"""Looking at the nodes for each of more shapes than that counts as searching."""


class Failure(NamedTuple):
    """Why a turn failed, and what it had staged."""

    wait: Wait
    undone: RolledBack


class JobAllocator:
    """The placement of one job's tasks in one action, a turn at a time."""

    def __init__(
        self, session: Session, queue: QueueState, job: Job, action: str, tasks: list[Task], fillers: list[Task]
    ) -> None:
        """`fillers` are placed only to complete the minimum."""
        self._session, self._queue, self._job, self._action = session, queue, job, action
        self._tasks, self._fillers = tasks, fillers
        self._next = 0
        self._obstacle: Wait | None = None
        """What stopped the first task that has been passed over."""

    def take(self) -> bool:
        """Returns whether the job wants another turn."""
        session, job = self._session, self._job
        if session.waits_for_fifo(job, self._action):
            return False
        lower, steps = outranked_by(session, job), session.searches.counter.steps
        statement = Statement(session, job, self._action)
        failure = self._stage(statement)
        if failure and lower:
            outranking = Outranking(statement, lower)
            self._next, self._obstacle = 0, None
            if self._stage(statement) is None:
                outranking.give_back()
                failure = None
        if failure:
            statement.discard(*failure)
            if len(job.shapes) > _FEW_SHAPES:
                session.searches.counter.steps += _STEPS_PER_SHAPE * len(job.shapes)
            session.searches.note_failure(job, PLACEMENT, steps)
            return False
        return statement.commit() and not session.policy.bind_gap(job) and self._has_more()

    def upcoming(self) -> list[Task]:
        """The tasks that its next turn would try first."""
        tasks = (self._tasks[index] for index in range(self._next, len(self._tasks)))
        return list(islice((t for t in tasks if t.status is PENDING), self._session.policy.bind_gap(self._job) or 1))

    def _has_more(self) -> bool:
        while self._next < len(self._tasks) and self._tasks[self._next].status is not PENDING:
            self._next += 1
        return self._next < len(self._tasks) or self._obstacle is not None

    def _is_no_news(self, reason: Reason) -> bool:
        return not self._session.needs_numbers(self._job, self._action, reason)

    def _bound(self) -> Wait | None:
        return sure_obstacle(self._session, self._queue, self._job, self._pending())

    def _stage(self, statement: Statement) -> Failure | None:
        """Stage the turn's placements. On failure nothing of them stays staged."""
        session, job = self._session, self._job
        if (
            (job.reason or session.is_lookahead)
            and not self._next
            and (bound := self._bound())
            and self._is_no_news(bound.reason)
        ):
            return Failure(bound, NOTHING_STAGED)
        start, gap = session.staging.mark(), session.policy.bind_gap(job)
        stop = None if self._tasks[0].shape.best_effort else capped(session, self._queue)
        placed = [] if stop else self._place_in_order(gap)
        if placed and not session.policy.bind_gap(job):
            return None
        undone = statement.staged()
        session.staging.rollback(start)
        wait = stop or self._obstacle
        sure = self._bound()
        if gap and not (sure or stop):
            found = self._stage_otherwise(placed)
            if found:
                self._next, self._obstacle = 0, None
                return None
            if found is None and wait:
                wait = Wait(Reason.SEARCH_BUDGET_SPENT, wait.details)
        return Failure(self._explained(sure, wait, gap), undone)

    def _explained(self, sure: Wait | None, met: Wait | None, gap: int) -> Wait:
        """The bounds' reason is the one to give, since it is what the next session compares with."""
        if sure and sure.reason is not Reason.NO_NODE_FITS:
            return sure
        if met and (sure is None or met.reason is Reason.NO_NODE_FITS):
            return met
        details = explain_shortfall(self._session.staging, self._session.placer, self._pending(), max(gap, 1))
        return Wait(Reason.NO_NODE_FITS, details or NO_DETAILS)

    def _place_in_order(self, gap: int) -> list[Place]:
        """Volcano's way: each task on its best node, until the job may bind."""
        session, job = self._session, self._job
        placed: list[Place] = []
        end = len(self._tasks) + (len(self._fillers) if gap else 0)
        while self._next < end and end - self._next >= (gap and job.gap(RESERVED)):
            index = self._next - len(self._tasks)
            task = self._tasks[self._next] if index < 0 else self._fillers[index]
            self._next += 1
            if task.status is PENDING and (node := self._place(task, gap, len(placed))):
                placed.append(Place(task, node, task.devices))
                if not session.policy.bind_gap(job):
                    break
        return placed

    def _place(self, task: Task, gap: int, found: int) -> NodeState | None:
        session = self._session
        if refusal := session.policy.quota_refusal(self._queue, task.shape.amounts):
            self._obstacle = self._obstacle or refusal
            return None
        fit = session.placer.fit(task)
        allowance = (
            DeviceAllowance.of(session, self._queue, task, max(gap - found - 1, 0)) if task.shape.devices else None
        )
        preferred = allowance.nodes() if allowance else None
        if preferred is None:
            preferred = session.policy.preferred_nodes(self._queue, task.shape.amounts)
        choice = fit.choose(task.pod.nominated_node, preferred)
        if choice is None:
            if self._obstacle is None:
                needed = max(gap, 1)
                details = explain_rejections(fit, task, pods_needed=needed, pods_found=min(found, needed - 1))
                self._obstacle = Wait(Reason.NO_NODE_FITS, details)
            return None
        node, status = choice
        session.staging.move(task, status, node, allowance.devices(node, status) if allowance else ())
        return node

    def _stage_otherwise(self, placed: list[Place]) -> bool | None:
        """Another choice of tasks and nodes, or else capacity that is being released. None if a budget ran out."""
        session, job, tasks = self._session, self._job, self._pending()
        searchable = job.role_minimums or not all_alike(session.placer.group(tasks))
        searchable = searchable and session.searches.may_begin()
        found = stage_minimum(session, job, tasks, now=True) if searchable else False
        if found or not session.cluster.in_transit:
            return found
        start = session.staging.mark()
        for task, node, devices in placed:
            session.staging.move(task, RESERVED, node, devices)
            if not job.gap(RESERVED):
                return True
        session.staging.rollback(start)
        return stage_minimum(session, job, tasks, now=False) if searchable else False

    def _pending(self) -> list[Task]:
        gap = self._session.policy.bind_gap(self._job)
        return [task for task in (*self._tasks, *(self._fillers if gap else ())) if task.status is PENDING]
