"""How long each admitted job has held quota without running."""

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
            if job not in self._since_us:
                self._since_us[job] = now_us
                self.cluster.changed_jobs.add(job)
        else:
            self.forget_job(job)

    def deadline_us(self, job: Job) -> int | None:
        since_us = self._since_us.get(job)
        return None if since_us is None else since_us + self.cluster.settings.admission_timeout_us

    def has_timed_out(self, job: Job, now_us: int) -> bool:
        deadline_us = self.deadline_us(job)
        return deadline_us is not None and deadline_us <= now_us

    def forget_job(self, job: Job) -> None:
        if self._since_us.pop(job, None) is not None:
            self.cluster.changed_jobs.add(job)

    def capture_jobs(self) -> dict[Job, dict[str, Any]]:
        return {job: {"admitted_us": since_us} for job, since_us in self._since_us.items()}

    def restore(self, checkpoint: Checkpoint, jobs: dict[Job, JobMemory]) -> None:
        self._since_us = {job: memory.admitted_us for job, memory in jobs.items() if memory.admitted_us is not None}
