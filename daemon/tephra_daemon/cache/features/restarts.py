"""The demand of evicted jobs, from their eviction until their controllers have made their pods again."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.base import Feature
from tephra_daemon.cache.model import Job
from tephra_daemon.cache.resources import Resources
from tephra_events.model.checkpoint import Checkpoint, JobMemory, Restart
from tephra_events.model.decisions import Evict
from tephra_events.model.record import MAX_INTEGER


class Restarts(Feature):
    """The jobs whose evicted pods are expected back, by name, since one that restarts whole gets new UIDs."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.expected: dict[str, Restart] = {}
        self._evicted: dict[str, None] = {}

    def fold(self, decision: Evict) -> None:
        if decision.for_job:
            self._evicted[decision.job] = None

    def in_force(self, now_us: int) -> dict[str, Restart]:
        return {key: one for key, one in self.expected.items() if one.until_us is None or one.until_us > now_us}

    def awaited(self, key: str) -> dict[str, int]:
        """What the job's pods that are not back yet will request."""
        job = self.cluster.jobs.get(key)
        return Resources(self.expected[key].request).less(job.requested if job else {}).present()

    def close_session(self, now_us: int) -> None:
        for job in filter(None, map(self.cluster.jobs.get, self._evicted)):
            self._expect(job)
        self._evicted, self.expected = {}, self.in_force(now_us)
        for key, restart in list(self.expected.items()):
            if not self.awaited(key):
                del self.expected[key]
            elif restart.until_us is None and not self._is_stopping(key):
                self.expected[key] = replace(restart, until_us=now_us + self.cluster.settings.restart_timeout_us)

    def _expect(self, job: Job) -> None:
        request = Resources(job.requested)
        for task in job.tasks:
            request.add(task.shape.request, task.eviction is not None)
        if job.queue:
            amounts = {name: min(amount, MAX_INTEGER) for name, amount in request.present().items()}
            self.expected[job.key] = Restart(queue=job.queue.name, request=amounts)

    def _is_stopping(self, key: str) -> bool:
        job = self.cluster.jobs.get(key)
        return job is not None and any(task.eviction and task.node for task in job.tasks)

    def timers(self) -> Iterable[int]:
        return [restart.until_us for restart in self.expected.values() if restart.until_us is not None]

    def capture(self) -> dict[str, Any]:
        return {"restarts": dict(sorted(self.expected.items()))}

    def restore(self, checkpoint: Checkpoint, jobs: dict[Job, JobMemory]) -> None:
        self.expected = dict(checkpoint.restarts)
