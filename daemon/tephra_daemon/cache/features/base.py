"""The base class of a feature's state."""

from collections.abc import Iterable
from typing import Any, Self

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import Job
from tephra_events.model.checkpoint import Checkpoint, JobMemory


class Feature:
    """The state of one feature in one cluster. Its hooks are called if it is listed in `CHECKPOINTED`."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster

    @classmethod
    def of(cls, cluster: Cluster) -> Self:
        state: Self = cluster.features.get(cls) or cluster.features.setdefault(cls, cls(cluster))
        return state

    def close_session(self, now_us: int) -> None:
        """Called when a SessionClosed is folded."""

    def forget_job(self, job: Job) -> None:
        """Called when a job is deleted."""

    def timers(self) -> Iterable[int]:
        """The times at which a session is due even if nothing changes."""
        return ()

    def capture(self) -> dict[str, Any]:
        """Its fields of a Checkpoint."""
        return {}

    def capture_jobs(self) -> dict[Job, dict[str, Any]]:
        """Its fields of a JobMemory, for the jobs that it knows anything about."""
        return {}

    def prepare(self, checkpoint: Checkpoint) -> None:
        """Called before the objects are back, for what their folding reads."""

    def restore(self, checkpoint: Checkpoint, jobs: dict[Job, JobMemory]) -> None:
        """Called once the objects are back. `jobs` leaves out those that have only a phase."""
