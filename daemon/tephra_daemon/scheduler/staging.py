"""Tentative moves in the live state, with an undo log. Nothing is ever copied."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.devices import device_fit
from tephra_daemon.cache.devices.interface import DeviceOrder
from tephra_daemon.cache.model import BOUND, Free, NodeState, Status, Task
from tephra_daemon.cache.shapes import Shape
from tephra_events.model.devices import Devices


class Step(Struct, frozen=True):
    """Where a task was before it was moved."""

    task: Task
    status: Status
    node: NodeState | None
    devices: Devices

    @property
    def has_moved(self) -> bool:
        task = self.task
        return task.status is not self.status or task.node is not self.node or task.devices != self.devices


class Place(NamedTuple):
    """Where a task is to go."""

    task: Task
    node: NodeState
    devices: Devices


def places_of(tasks: Iterable[Task]) -> list[Place]:
    """Where they are now."""
    return [Place(task, task.node, task.devices) for task in tasks if task.node]


class Staging:
    """The undo log of a session's moves."""

    def __init__(
        self,
        cluster: Cluster,
        before_move: Callable[[int], None] | None = None,
        device_order: DeviceOrder | None = None,
    ) -> None:
        self.cluster, self._before_move, self._device_order = cluster, before_move, device_order
        self.steps: list[Step] = []

    def move(self, task: Task, status: Status, node: NodeState | None = None, devices: Devices = ()) -> None:
        """A task keeps its devices on its node. On another it gets these if they are free, and else the best."""
        if self._before_move:
            self._before_move(len(self.steps))
        self.steps.append(Step(task, task.status, task.node, task.devices))
        if node is task.node:
            devices = task.devices
        elif node and task.shape.devices:
            is_free = devices and device_fit(task.shape).is_free(node, _when(status), devices)
            devices = devices if is_free else next(self.assignments(task, status, node), ())
        else:
            devices = ()
        self.cluster.move(task, status, node, devices)

    def assignments(
        self, task: Task, status: Status, node: NodeState, beside: Sequence[Shape] = ()
    ) -> Iterator[Devices]:
        """The devices that it could get there, the best first. Pods of the shapes `beside` are yet to be placed."""
        if not task.shape.devices:
            return iter(((),))
        return device_fit(task.shape).assignments(node, _when(status), self._device_order, beside)

    def mark(self) -> int:
        return len(self.steps)

    def rollback(self, mark: int = 0) -> None:
        while len(self.steps) > mark:
            step = self.steps.pop()
            self.cluster.move(step.task, step.status, step.node, step.devices)

    def net_steps(self, mark: int = 0) -> list[Step]:
        """Where each task that has ended up elsewhere started, in the order of their last moves."""
        first: dict[Task, Step] = {}
        for step in self.steps[mark:]:
            first[step.task] = first.pop(step.task, step)
        return [step for step in first.values() if step.has_moved]


def _when(status: Status) -> Free:
    return Free.NOW if status is BOUND else Free.LATER
