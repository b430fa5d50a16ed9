"""The earliest time at which any pod on each node is to end, kept up to date for the nodes that change."""

from functools import partial

import numpy as np

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import NodeState, Task
from tephra_daemon.cache.table import Ints
from tephra_daemon.scheduler.session.earmarks import run_time_us
from tephra_events.model.record import MAX_TIME_US

NO_END = MAX_TIME_US + 1


def planned_end_us(task: Task) -> int:
    """By its run time, or NO_END."""
    longest_us, started_us = run_time_us(task), task.bind.time_us if task.bind else task.pod.started_us
    return min(started_us + longest_us, NO_END) if longest_us and started_us is not None else NO_END


def earliest_ends(cluster: Cluster) -> Ints:
    """By row. The caller must not change the array."""
    return cluster.table.derived("earliest ends", partial(_EarliestEnds, cluster)).current()


class _EarliestEnds:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._table = cluster, cluster.table
        self._ends = np.zeros(self._table.size, np.int64)
        self._seen: tuple[int, int] | None = None

    def current(self) -> Ints:
        for node in self._changed():
            self._ends[node.row] = min(map(planned_end_us, node.tasks), default=NO_END)
        self._seen = self._table.version, self._cluster.changed_jobs.version
        return self._ends

    def _changed(self) -> list[NodeState]:
        """A pod's end can also change with its group, or with a decision about it."""
        nodes = self._table.nodes
        rows = self._seen and self._table.touched_since(self._seen[0])
        jobs = self._seen and self._cluster.changed_jobs.since(self._seen[1])
        if rows is None or jobs is None:
            return nodes
        of_jobs = (task.node for job in jobs for task in job.tasks if task.node and task.node.spec)
        return list(dict.fromkeys((*(nodes[row] for row in rows), *of_jobs)))
