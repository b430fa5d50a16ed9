"""A job's roles can prefer to share a node, or not to."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tephra_daemon.cache.capacity import FreeColumns
from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import ALLOCATED, PENDING, Job, Task
from tephra_daemon.cache.resources import Resources
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Floats, Ints, NodeTable
from tephra_daemon.scheduler.framework.arguments import Argument
from tephra_daemon.scheduler.framework.interface import Key, OrderPlugin
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.placement.interface import ScorePlugin
from tephra_daemon.scheduler.placement.views import Preference
from tephra_daemon.scheduler.plugins.nodes._buckets import Bucket, Buckets
from tephra_events.fields import Fields

_LAST: Key = (1, 0, 0, 0, 0)


class _Membership(NamedTuple):
    buckets: Buckets
    bucket: Bucket
    role: str


class TaskTopology(Plugin, OrderPlugin, ScorePlugin):
    """Volcano's task-topology plugin: it places a job's pods bucket by bucket."""

    name = "task-topology"
    summary = "Prefers to put a job's roles on one node, or apart, as its annotations say"
    arguments = (Argument("task-topology.weight", "1", "The plugin's weight"),)

    def __init__(self, arguments: Fields) -> None:
        self._weight = arguments.integer("task-topology.weight", 1)

    def begin(self, cluster: Cluster, now_us: int) -> None:
        super().begin(cluster, now_us)
        self._buckets: dict[Job | None, Buckets] = {
            job: Buckets(job, job.group)
            for job in cluster.waiting
            if job.group and (job.group.role_affinity or job.group.role_anti_affinity)
        }

    def task_order(self, task: Task) -> Key:
        """Pods that were running as the session opened all tie, so that their order as victims never changes."""
        membership = None if task.pod.node or task.bind else self.task_state(task)
        return (
            (0, -membership.bucket.waiting, membership.bucket.index, *membership.buckets.rank(membership.role))
            if membership
            else _LAST
        )

    def task_state(self, task: Task) -> _Membership | None:
        buckets = self._buckets.get(task.job)
        return _Membership(buckets, buckets.of[task], task.pod.role) if buckets and task in buckets.of else None

    def task_scoring(self, task_state: _Membership, shape: Shape, table: NodeTable) -> Iterator[Preference]:
        buckets, bucket, role = task_state
        scale = self._weight * 100 / buckets.largest

        def score(rows: Ints) -> Floats:
            colocated = np.zeros(table.size)
            for task, own in buckets.of.items():
                if ALLOCATED[task.status] and task.node and task.node.spec:
                    colocated[task.node.row] += (own is bucket) - ((role, task.pod.role) in buckets.apart)
            return (colocated[rows] + _fitting_together(bucket, shape, table, rows)) * scale

        if self._weight:
            yield score


def _fitting_together(bucket: Bucket, shape: Shape, table: NodeTable, rows: Ints) -> Floats:
    """How many of the bucket's unplaced pods each node can take: one of this shape, then the others in order."""
    waiting = [task.shape for task in bucket.members if task.status is PENDING]
    if shape in waiting:
        waiting.remove(shape)
    free = FreeColumns(table, rows=rows)
    wanted, fitting = Resources(shape.amounts), np.ones(len(rows))
    for other in waiting:
        wanted.add(other.request)
        fits = np.logical_and.reduce([free[name] >= float(amount) for name, amount in wanted.items()])
        if not fits.any():
            break
        fitting += fits
    return fitting
