"""The pause before a pod is bound or evicted again, after such a decision was refused."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.base import Feature
from tephra_daemon.cache.model import Job, Task
from tephra_events.model.checkpoint import Backoff, Checkpoint, JobMemory

_MAX_DOUBLINGS = 40


class Backoffs(Feature):
    """The tasks that have a backoff. Each refusal doubles it, until the pod is seen bound."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.active: dict[Task, None] = {}
        """Those whose backoff had not ended when the last session closed."""
        self._refused: dict[Task, None] = {}

    def start(self, task: Task, time_us: int) -> None:
        earlier, settings = task.backoff.refusals if task.backoff else 0, self.cluster.settings
        pause_us = min(settings.backoff_first_us << min(earlier, _MAX_DOUBLINGS), settings.backoff_longest_us)
        task.backoff = Backoff(refusals=earlier + 1, until_us=time_us + pause_us)
        self.active[task] = self._refused[task] = None

    def forget_task(self, task: Task) -> None:
        self.active.pop(task, None)
        self._refused.pop(task, None)

    def close_session(self, now_us: int) -> None:
        self.active = {task: None for task in self.active if task.backs_off(now_us)}

    def timers(self) -> Iterable[int]:
        return (task.backoff.until_us for task in self.active if task.backoff)

    def capture(self) -> dict[str, Any]:
        return {"backoffs": {t.key: t.backoff for t in sorted(self._refused, key=attrgetter("key")) if t.backoff}}

    def restore(self, checkpoint: Checkpoint, jobs: dict[Job, JobMemory]) -> None:
        for key, backoff in checkpoint.backoffs.items():
            task = self.cluster.tasks[key]
            task.backoff, self._refused[task] = backoff, None
        self.active = {task: None for task in self._refused if task.backs_off(checkpoint.position.time_us)}
