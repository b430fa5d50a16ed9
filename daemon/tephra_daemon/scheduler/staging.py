"""Tentative moves in the live state, with an undo log. Nothing is ever copied."""

from typing import NamedTuple

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import NodeState, Status, Task


class Step(NamedTuple):
    """Where a task was before it was moved."""

    task: Task
    status: Status
    node: NodeState | None


class Staging:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.steps: list[Step] = []

    def move(self, task: Task, status: Status, node: NodeState | None = None) -> None:
        self.steps.append(Step(task, task.status, task.node))
        self.cluster.move(task, status, node)

    def mark(self) -> int:
        return len(self.steps)

    def rollback(self, mark: int = 0) -> None:
        while len(self.steps) > mark:
            self.cluster.move(*self.steps.pop())

    def net_steps(self, mark: int = 0) -> list[Step]:
        """Where each task that has ended up elsewhere started, in the order of their last moves."""
        first: dict[Task, Step] = {}
        for step in self.steps[mark:]:
            first[step.task] = first.pop(step.task, step)
        return [step for task, step in first.items() if task.status is not step.status or task.node is not step.node]
