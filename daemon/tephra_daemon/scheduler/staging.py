"""Tentative moves in the live state, with an undo log. Nothing is ever copied."""

from collections.abc import Callable

from msgspec import Struct

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import NodeState, Status, Task


class Step(Struct, frozen=True):
    """Where a task was before it was moved."""

    task: Task
    status: Status
    node: NodeState | None


class Staging:
    """The undo log of a session's moves."""

    def __init__(self, cluster: Cluster, before_move: Callable[[int], None] | None = None) -> None:
        self.cluster, self._before_move = cluster, before_move
        self.steps: list[Step] = []

    def move(self, task: Task, status: Status, node: NodeState | None = None) -> None:
        if self._before_move:
            self._before_move(len(self.steps))
        self.steps.append(Step(task, task.status, task.node))
        self.cluster.move(task, status, node)

    def mark(self) -> int:
        return len(self.steps)

    def rollback(self, mark: int = 0) -> None:
        while len(self.steps) > mark:
            step = self.steps.pop()
            self.cluster.move(step.task, step.status, step.node)

    def net_steps(self, mark: int = 0) -> list[Step]:
        """Where each task that has ended up elsewhere started, in the order of their last moves."""
        first: dict[Task, Step] = {}
        for step in self.steps[mark:]:
            first[step.task] = first.pop(step.task, step)
        return [step for task, step in first.items() if task.status is not step.status or task.node is not step.node]
