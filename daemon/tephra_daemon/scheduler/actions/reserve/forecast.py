"""When each node will be able to take one more pod, as the pods on it end."""

from collections.abc import Collection
from typing import NamedTuple

from tephra_daemon.cache.capacity import deficit_on, slots_on
from tephra_daemon.cache.model import BOUND, Job, NodeState, Task
from tephra_daemon.cache.resources import Resources
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.scheduler.session.earmarks import run_time_us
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

    def departures(self, node: NodeState) -> list[Departure]:
        """Soonest first."""
        others = (task for task in node.tasks if task.status is BOUND and task.job is not self._job)
        others = (task for task in others if not task.pod.owner.startswith(_PERMANENT))
        return sorted(Departure(self._end_us(task), task.key, task) for task in others)

    def on(self, node: NodeState, shape: Shape, most: int) -> list[int]:
        """A time for each further pod. Where it is not known, the node that lacks the least comes first."""
        times: list[int] = []
        slots, freed = slots_on(node, shape), Resources()
        for time_us, _, task in self.departures(node):
            freed.add(task.shape.request)
            while len(times) < min(most, slots_on(node, shape, freed) - slots):
                times.append(
                    time_us if time_us < UNKNOWN else time_us + self._lack(node, shape, slots + len(times) + 1)
                )
            if len(times) == most:
                break
        return times

    def _lack(self, node: NodeState, shape: Shape, pods: int) -> int:
        shares = (amount * _SCALE // node.allocatable[name] for name, amount in deficit_on(node, shape, pods).items())
        return max(shares) + _UNLIKELY * (node.name in self._stalled)

    def _end_us(self, task: Task) -> int:
        """Nothing is known of a pod that has outlived its run time."""
        longest_us, started_us = run_time_us(task), task.bind.time_us if task.bind else task.pod.started_us
        if longest_us and started_us is not None and self._now_us < started_us + longest_us <= MAX_TIME_US:
            return started_us + longest_us
        return UNKNOWN if task.job else _UNLIKELY
