"""Whether a job that failed is tried again. It is not, while bounds show that it would fail for the same reason.

`repeated_failure` answers for one job as its turn comes. `UnschedulableJobs` answers for whole classes of jobs as a
session opens, so that the session's cost follows the classes and the nodes that have changed.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tephra_daemon.cache.capacity import ALL_ROWS, Free, FreeColumns
from tephra_daemon.cache.model import Job, QueueState
from tephra_daemon.cache.resources import Resources
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Ints
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_daemon.scheduler.placement.placer import Placer
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.reasons import Reason

_ALLOCATE = "allocate"
_WAITS = {reason.value: Wait(reason) for reason in (Reason.NO_NODE_FITS, Reason.QUEUE_CAPABILITY)}


def repeated_failure(
    last_discard: str | None, last_reason: str | None, bound: Callable[[], Wait | None]
) -> Wait | None:
    """The job's last reason, if the bound still gives it. It reads only logged state, so a restart changes nothing."""
    wait = bound() if last_discard and last_discard == last_reason else None
    return wait if wait and wait.reason == last_discard else None


class JobClass(NamedTuple):
    """Jobs that fail or start alike: their pods have one shape, all wait, and have no rule about other pods."""

    queue: QueueState
    shape: Shape
    needed: int
    reason: str


class _Slots:
    """How many pods of a shape the nodes could take, if every reservation were released."""

    def __init__(self, shape: Shape, placer: Placer) -> None:
        self._shape, self._admitted = shape, placer.view(shape).admitted
        self._by_node = np.zeros(placer.table.size, np.uint32)
        self.total = 0

    def update(self, rows: Ints | slice, free: FreeColumns) -> None:
        slots = free.slots(self._shape, self._admitted)
        self.total += int((slots - self._by_node[rows]).sum())
        self._by_node[rows] = slots


class UnschedulableJobs:
    """Waiting jobs that cannot start until capacity or quota changes. It is rebuilt with the placer."""

    def __init__(self, placer: Placer, policy: Policy) -> None:
        self._placer, self._policy = placer, policy
        self._known: dict[Job, tuple[int, str | None, JobClass | None]] = {}
        self._slots: dict[Shape, _Slots] = {}
        self._version = placer.table.version

    @staticmethod
    def can_skip_jobs(actions: Sequence[str], policy: Policy) -> bool:
        """Capacity and quota may only shrink between the opening of the session and a job's one turn."""
        before = actions[: actions.index(_ALLOCATE)] if actions.count(_ALLOCATE) == 1 else actions
        moves_capacity = policy.earmarks_capacity or policy.preempting or policy.reclaiming
        return _ALLOCATE in actions and not moves_capacity and all(a in ("enqueue", "backfill") for a in before)

    def classify(self, waiting: dict[Job, None]) -> tuple[dict[JobClass, list[Job]], list[Job]]:
        """The jobs that failed last time and have a class, and the others."""
        classes: dict[JobClass, list[Job]] = {}
        others, known = [], self._known
        for job in waiting:
            version, reason, job_class = known.get(job, (-1, None, None))
            if version != job.version or reason != job.reason:
                known[job] = job.version, job.reason, (job_class := self._class_of(job))
            if job_class and job.phase == "Inqueue" and job.discards.get(_ALLOCATE) == job.reason:
                classes.setdefault(job_class, []).append(job)
            else:
                others.append(job)
        if len(known) > len(waiting):
            self._known = {job: known[job] for job in waiting}
        return classes, others

    def stuck_jobs(self, classes: dict[JobClass, list[Job]], others: Iterable[Job]) -> dict[Job, Wait]:
        """Those of them that are sure to fail as before. The policy has been opened."""
        self._update_slots({job_class.shape: None for job_class in classes if job_class.reason == Reason.NO_NODE_FITS})
        stuck = [job_class for job_class in classes if self._stays_stuck(job_class)]
        limited = [job_class for job_class in stuck if self._policy.limits(job_class.queue, hard_only=True)]
        if limited := [job_class for job_class in limited if job_class.reason == Reason.NO_NODE_FITS]:
            # A capability that others use up before the job's turn would become its reason.
            competing = Resources()
            for job in (*others, *(job for job_class in classes.keys() - stuck for job in classes[job_class])):
                competing.add(job.requested.less(job.allocated).items())
            doubtful = {job_class for job_class in limited if self._refused(job_class, competing)}
            stuck = [job_class for job_class in stuck if job_class not in doubtful]
        found: dict[Job, Wait] = {}
        for job_class in stuck:
            found |= dict.fromkeys(classes[job_class], _WAITS[job_class.reason])
        return found

    def _class_of(self, job: Job) -> JobClass | None:
        if job.reason not in _WAITS or job.queue is None or job.sub_jobs or job.role_minimums:
            return None
        shapes = {task.shape: None for task in job.tasks}
        if len(shapes) != 1 or not job.min_member <= len(job.pending) == len(job.tasks):
            return None
        [shape] = shapes
        odd = (
            shape.best_effort or shape.pod_sets or shape.constraints.host_ports or (job.group and job.group.unsupported)
        )
        if odd or any(t.backoff or t.pod.gates or t.pod.unsupported or t.pod.claims for t in job.tasks):
            return None
        return JobClass(job.queue, shape, self._policy.bind_gap(job) or 1, job.reason)

    def _stays_stuck(self, job_class: JobClass) -> bool:
        spec = job_class.queue.spec
        if spec is None or spec.fifo or self._policy.closed(job_class.queue):
            return False
        if job_class.reason == Reason.NO_NODE_FITS:
            return self._slots[job_class.shape].total < job_class.needed
        return not self._placer.cluster.reserving and self._refused(job_class, Resources())

    def _refused(self, job_class: JobClass, competing: Resources) -> bool:
        request = {name: amount * job_class.needed + competing[name] for name, amount in job_class.shape.request}
        return self._policy.quota_refusal(job_class.queue, request, hard_only=True) is not None

    def _update_slots(self, shapes: dict[Shape, None]) -> None:
        table = self._placer.table
        touched, self._version = table.touched_since(self._version), table.version
        self._slots = {shape: slots for shape, slots in self._slots.items() if shape in shapes and touched is not None}
        if touched and self._slots:
            rows = np.array(list(dict.fromkeys(touched)), np.int64)
            free = FreeColumns(table, Free.WITHOUT_RESERVATIONS, rows)
            for slots in self._slots.values():
                slots.update(rows, free)
        if new := [shape for shape in shapes if shape not in self._slots]:
            free = FreeColumns(table, Free.WITHOUT_RESERVATIONS)
            for shape in new:
                self._slots[shape] = _Slots(shape, self._placer)
                self._slots[shape].update(ALL_ROWS, free)
