"""How long each job has lacked capacity, and what is earmarked for it. Both are read from its JobStatus."""

from typing import Any, NamedTuple

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.base import Feature
from tephra_daemon.cache.indexes import set_member
from tephra_daemon.cache.model import Job
from tephra_events.model.checkpoint import Checkpoint, JobMemory, Keep
from tephra_events.model.decisions import JobStatus
from tephra_events.model.reasons import Reason

_FOR_LACK_OF_CAPACITY = (
    *(Reason.NO_NODE_FITS, Reason.SEARCH_BUDGET_SPENT, Reason.ROOM_KEPT),
    *(Reason.QUEUE_SHARE, Reason.QUEUE_OVERUSED, Reason.OVERCOMMITTED),
)
_ON_THE_WAY = (Reason.NOT_ENOUGH_PODS, Reason.RESERVED, Reason.BACKOFF, Reason.EVICTION_LIMIT, Reason.PAUSED)
"""These neither start the clock nor stop it. A job's pods are often made only once it is admitted."""


class Blocked(NamedTuple):
    """One job's wait for capacity, under the names of a checkpoint."""

    blocked_since_us: int | None = None
    keep: Keep | None = None
    """Its earmark, as last logged."""
    stalled_nodes: tuple[str, ...] = ()
    """The nodes of an earmark whose time ran out."""


_NOT_BLOCKED = Blocked()


class Starvation(Feature):
    """The jobs that wait for capacity, which the reserve action may earmark for them."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.blocked: dict[Job, Blocked] = {}
        self.earmarked: dict[Job, None] = {}
        """Those of them that have a `keep`."""

    def __getitem__(self, job: Job) -> Blocked:
        return self.blocked.get(job, _NOT_BLOCKED)

    def fold(self, job: Job, status: JobStatus) -> None:
        if status.reason not in _FOR_LACK_OF_CAPACITY and status.reason not in _ON_THE_WAY:
            self.forget_job(job)
            return
        (since_us, earlier, stalled), details, keep = self[job], status.details, None
        if status.reason == Reason.ROOM_KEPT:
            keep = Keep(kept=details.kept, until_us=details.until_us or 0, expected_start_us=details.expected_start_us)
        elif earlier and earlier.until_us <= status.time_us:
            since_us, stalled = status.time_us, tuple(sorted(set(earlier.kept.values())))
        if since_us is None and status.reason in _FOR_LACK_OF_CAPACITY:
            since_us = status.time_us
        if since_us is not None:
            self._set(job, Blocked(since_us, keep, stalled))

    def forget_job(self, job: Job) -> None:
        self.blocked.pop(job, None)
        self.earmarked.pop(job, None)

    def capture_jobs(self) -> dict[Job, dict[str, Any]]:
        return {job: blocked._asdict() for job, blocked in self.blocked.items()}

    def restore(self, checkpoint: Checkpoint, jobs: dict[Job, JobMemory]) -> None:
        for job, memory in jobs.items():
            if memory.blocked_since_us is not None:
                self._set(job, Blocked(memory.blocked_since_us, memory.keep, memory.stalled_nodes))

    def _set(self, job: Job, blocked: Blocked) -> None:
        self.blocked[job] = blocked
        set_member(self.earmarked, job, blocked.keep is not None)
