"""How long each admitted job has held quota without running."""

from collections.abc import Iterable
from typing import Any

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.base import Feature
from tephra_daemon.cache.model import Job
from tephra_events.model.checkpoint import Checkpoint, JobMemory


class Admissions(Feature):
    """The Inqueue jobs that have minResources, with the time of the first session that left them so."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._since_us: dict[Job, int] = {}

    def note(self, job: Job, now_us: int) -> None:
        """Call it as a session closes, for a job that has changed."""
        if job.phase == "Inqueue" and job.group and job.group.min_resources:
            self._since_us.setdefault(job, now_us)
        else:
            self.forget_job(job)

    def has_timed_out(self, job: Job, now_us: int) -> bool:
        since_us = self._since_us.get(job)
        return since_us is not None and since_us + self.cluster.settings.admission_timeout_us <= now_us

    def forget_job(self, job: Job) -> None:
        self._since_us.pop(job, None)

    def timers(self) -> Iterable[int]:
        """The timeout of a job that has pods matters only to jobs that are not admitted."""
        unadmitted = self._since_us and any(job.phase == "Pending" for job in self.cluster.waiting)
        timeout_us = self.cluster.settings.admission_timeout_us
        return [since_us + timeout_us for job, since_us in self._since_us.items() if unadmitted or not job.tasks]

    def capture_jobs(self) -> dict[Job, dict[str, Any]]:
        return {job: {"admitted_us": since_us} for job, since_us in self._since_us.items()}

    def restore(self, checkpoint: Checkpoint, jobs: dict[Job, JobMemory]) -> None:
        self._since_us = {job: memory.admitted_us for job, memory in jobs.items() if memory.admitted_us is not None}
