"""Stuck jobs that a session can leave out, because bounds show that they would fail for the same reason as before.

Jobs of one kind stand or fall together, so a session's cost follows the kinds and the nodes that have changed.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tephra_daemon.cache.model import Job, QueueState
from tephra_daemon.cache.resources import Resources
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Ints, NodeTable
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_daemon.scheduler.placement.placer import Placer
from tephra_daemon.scheduler.placement.views import MAX_SLOTS
from tephra_daemon.scheduler.waits import Wait
from tephra_events.model.reasons import Reason

_ALLOCATE = "allocate"
_WAITS = {reason.value: Wait(reason) for reason in (Reason.NO_NODE_FITS, Reason.QUEUE_CAPABILITY)}


class JobClass(NamedTuple):
    """Of a job whose pods are all alike and all wait, with no rule about other pods."""

    queue: QueueState
    shape: Shape
    needed: int
    reason: str


class _Room:
    """How many pods of a shape the nodes have room for, if every reservation were lifted."""

    def __init__(self, shape: Shape, placer: Placer) -> None:
        self._request, self._admitted = shape.request, placer.view(shape).admitted
        self._slots = np.zeros(placer.table.size, np.uint32)
        self.total = 0

    def update(self, rows: Ints | slice, free: "_Free") -> None:
        slots = np.where(self._admitted[rows], MAX_SLOTS, 0)
        for name, amount in self._request:
            slots = np.minimum(slots, free[name] // amount)
        self.total += int((slots - self._slots[rows]).sum())
        self._slots[rows] = slots


class _Free(dict[str, Ints]):
    def __init__(self, table: NodeTable, rows: Ints | slice) -> None:
        table.sync()
        self._table, self._rows = table, rows

    def __missing__(self, name: str) -> Ints:
        table, rows = self._table, self._rows
        free = self[name] = np.maximum(
            table.allocatable[name][rows] - table.committed[name][rows] + table.held[name][rows], 0
        )
        return free


class UnschedulableJobs:
    """Good for as long as its placer."""

    def __init__(self, placer: Placer, policy: Policy) -> None:
        self._placer, self._policy = placer, policy
        self._known: dict[Job, tuple[int, str | None, JobClass | None]] = {}
        self._rooms: dict[Shape, _Room] = {}
        self._version = placer.table.version

    @staticmethod
    def suits(actions: Sequence[str], policy: Policy) -> bool:
        """Room and quota may only shrink between the opening of the session and a job's one turn."""
        before = actions[: actions.index(_ALLOCATE)] if actions.count(_ALLOCATE) == 1 else actions
        return _ALLOCATE in actions and not policy.keeps_room and all(a in ("enqueue", "backfill") for a in before)

    def sort_out(self, waiting: dict[Job, None]) -> tuple[dict[JobClass, list[Job]], list[Job]]:
        """The jobs that failed last time and have a kind, and the others."""
        kinds: dict[JobClass, list[Job]] = {}
        others, known = [], self._known
        for job in waiting:
            version, reason, kind = known.get(job, (-1, None, None))
            if version != job.version or reason != job.reason:
                known[job] = job.version, job.reason, (kind := self._kind_of(job))
            if kind and job.phase == "Inqueue" and job.discards.get(_ALLOCATE) == job.reason:
                kinds.setdefault(kind, []).append(job)
            else:
                others.append(job)
        if len(known) > len(waiting):
            self._known = {job: known[job] for job in waiting}
        return kinds, others

    def dormant(self, kinds: dict[JobClass, list[Job]], others: Iterable[Job]) -> dict[Job, Wait]:
        """Those of them that are sure to fail as before. The policy has been opened."""
        self._update_rooms({kind.shape: None for kind in kinds if kind.reason == Reason.NO_NODE_FITS})
        stuck = [kind for kind in kinds if self._stays_stuck(kind)]
        limited = [kind for kind in stuck if self._policy.limits(kind.queue, hard_only=True)]
        if limited := [kind for kind in limited if kind.reason == Reason.NO_NODE_FITS]:
            # A capability that others use up before the job's turn would become its reason.
            rivals = Resources()
            for job in (*others, *(job for kind in kinds.keys() - stuck for job in kinds[kind])):
                rivals.add(job.requested.less(job.allocated).items())
            doubtful = {kind for kind in limited if self._refused(kind, rivals)}
            stuck = [kind for kind in stuck if kind not in doubtful]
        found: dict[Job, Wait] = {}
        for kind in stuck:
            found |= dict.fromkeys(kinds[kind], _WAITS[kind.reason])
        return found

    def _kind_of(self, job: Job) -> JobClass | None:
        if job.reason not in _WAITS or job.queue is None or job.parts or job.role_minimums:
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

    def _stays_stuck(self, kind: JobClass) -> bool:
        spec = kind.queue.spec
        if spec is None or spec.fifo or self._policy.closed(kind.queue):
            return False
        if kind.reason == Reason.NO_NODE_FITS:
            return self._rooms[kind.shape].total < kind.needed
        return not self._placer.cluster.reserving and self._refused(kind, Resources())

    def _refused(self, kind: JobClass, rivals: Resources) -> bool:
        request = {name: amount * kind.needed + rivals[name] for name, amount in kind.shape.request}
        return self._policy.quota_refusal(kind.queue, request, hard_only=True) is not None

    def _update_rooms(self, shapes: dict[Shape, None]) -> None:
        table = self._placer.table
        touched, self._version = table.touched_since(self._version), table.version
        self._rooms = {shape: room for shape, room in self._rooms.items() if shape in shapes and touched is not None}
        if touched and self._rooms:
            rows = np.array(list(dict.fromkeys(touched)), np.int64)
            free = _Free(table, rows)
            for room in self._rooms.values():
                room.update(rows, free)
        if new := [shape for shape in shapes if shape not in self._rooms]:
            free = _Free(table, slice(None))
            for shape in new:
                self._rooms[shape] = _Room(shape, self._placer)
                self._rooms[shape].update(slice(None), free)
