"""When each node will be able to take one more pod, as the pods on it end."""

from collections.abc import Collection, Iterator
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from tephra_daemon.cache.capacity import FreeColumns, deficit_on, slots_on
from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import BOUND, Job, NodeState, Task
from tephra_daemon.cache.node_masks import everywhere
from tephra_daemon.cache.resources import MAX_QUANTITY, Resources
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Ints, NodeTable
from tephra_daemon.scheduler.actions.reserve.ends import NO_END, earliest_ends, planned_end_us
from tephra_events.model.record import MAX_TIME_US

# Later than any time, so that a known end is always preferred.
UNKNOWN = 2 * MAX_TIME_US
_UNLIKELY = 2 * UNKNOWN
"""Another scheduler's pod is often a service that never ends."""
_SCALE = 1000
_PERMANENT = ("DaemonSet/", "Node/")
"""The owners of pods that stay as long as their node."""


class Departure(NamedTuple):
    """When a running pod is expected to end."""

    time_us: int
    key: str
    task: Task


class CapacityForecast:
    """The times at which nodes can take one job's pods, from the run times of the pods on them."""

    def __init__(self, job: Job, stalled_nodes: Collection[str], now_us: int) -> None:
        self._job, self._now_us = job, now_us
        self._stalled = frozenset(stalled_nodes)
        self.nodes_read = 0

    def departures(self, node: NodeState) -> list[Departure]:
        """Soonest first."""
        others = (task for task in node.tasks if task.status is BOUND and task.job is not self._job)
        others = (task for task in others if not task.pod.owner.startswith(_PERMANENT))
        return sorted(Departure(self._end_us(task), task.key, task) for task in others)

    def on(self, node: NodeState, shape: Shape, most: int) -> list[int]:
        """A time for each further pod. Where it is not known, the node that lacks the least comes first."""
        times: list[int] = []
        slots, freed, gone = slots_on(node, shape), Resources(), set[Task]()
        for time_us, _, task in self.departures(node):
            freed.add(task.shape.request)
            gone.add(task)
            while len(times) < min(most, slots_on(node, shape, freed, gone) - slots):
                times.append(
                    time_us if time_us < UNKNOWN else time_us + self._lack(node, shape, slots + len(times) + 1)
                )
            if len(times) == most:
                break
        return times

    def soonest_first(self, cluster: Cluster, shape: Shape, rows: Ints, most: int) -> Iterator[int]:
        """A row for each time that `on` gives for any of these, in order. Only the nodes that are reached are read."""
        nodes, ends = cluster.table.nodes, earliest_ends(cluster)[rows]
        bounds = np.where(ends < NO_END, ends, UNKNOWN + _least_lacks(cluster.table, shape, rows))
        order, openings = np.argsort(bounds, kind="stable"), list[tuple[int, int]]()
        for bound in zip(bounds[order].tolist(), rows[order].tolist(), strict=True):
            while openings and openings[0] < bound:
                yield heappop(openings)[1]
            self.nodes_read += 1
            for time_us in self.on(nodes[bound[1]], shape, most):
                heappush(openings, (time_us, bound[1]))
        yield from (row for _, row in sorted(openings))

    def _lack(self, node: NodeState, shape: Shape, pods: int) -> int:
        shares = (amount * _SCALE // node.allocatable[name] for name, amount in deficit_on(node, shape, pods).items())
        return max(shares, default=0) + _UNLIKELY * (node.name in self._stalled)

    def _end_us(self, task: Task) -> int:
        """Nothing is known of a pod that has outlived its run time."""
        if self._now_us < (end_us := planned_end_us(task)) < NO_END:
            return end_us
        return UNKNOWN if task.job else _UNLIKELY


def _least_lacks(table: NodeTable, shape: Shape, rows: Ints) -> Ints:
    """As `CapacityForecast._lack` for one more pod, on nodes that could hold one."""
    free = FreeColumns(table, rows=rows)
    pods, lacks = free.slots(shape, everywhere(table)) + 1, np.zeros(len(rows), np.int64)
    for name, amount in shape.request:
        deficit = np.clip(pods * amount - free[name], 0, MAX_QUANTITY)
        lacks = np.maximum(lacks, deficit * _SCALE // table.allocatable[name][rows])
    return lacks
