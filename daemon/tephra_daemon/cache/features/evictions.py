"""What past evictions mean for later ones: the rate limit, shuffle's intervals, and preemption in circles."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import Any, NamedTuple

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.base import Feature
from tephra_daemon.cache.features.restarts import Restarts
from tephra_daemon.cache.model import Job
from tephra_events.model.checkpoint import Checkpoint, JobMemory
from tephra_events.model.decisions import Evict, Release
from tephra_events.model.reasons import Reason
from tephra_events.model.times import MINUTE_US

SHUFFLED = "Shuffled"


class _Preemptions(NamedTuple):
    won: bool
    """Whether pods were evicted for the job since it last lost capacity."""
    lost: int


class EvictionHistory(Feature):
    """Recent evictions, and the jobs for which pods were evicted since demand last changed."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.times_us: list[int] = []
        """Those of the last minute, in order."""
        self.shuffled_us: dict[str, int] = {}
        """When each plugin last had shuffle evict a pod."""
        self._preemptors: dict[str, _Preemptions] = {}
        """By name, so that it outlasts the PodGroup of a job that restarts whole."""
        self._losers: dict[str, None] = {}
        self._deleted: dict[str, None] = {}
        """Those of them whose jobs have been deleted, and may not be back."""

    def preemptions_lost(self, job: str) -> int:
        """How often the job has won capacity by eviction and lost it again."""
        return self._preemptors[job].lost if job in self._preemptors else 0

    def losers(self, times: int) -> list[Job]:
        """The jobs that have done so at least this often."""
        jobs = self.cluster.jobs
        return [jobs[key] for key in self._losers if self.preemptions_lost(key) >= times and key in jobs]

    def fold(self, decision: Evict | Release) -> None:
        if isinstance(decision, Evict):
            self.times_us.append(decision.time_us)
            if decision.cause == SHUFFLED:
                self.shuffled_us[decision.rule] = decision.time_us
            if decision.for_job:
                self._preemptors[decision.for_job] = _Preemptions(True, self.preemptions_lost(decision.for_job))
        elif decision.reason == Reason.EXPIRED:
            return
        if (earlier := self._preemptors.get(decision.job)) and earlier.won:
            self._preemptors[decision.job] = _Preemptions(False, earlier.lost + 1)
            self._losers[decision.job] = None

    def forget_preemptors(self) -> None:
        """Demand or supply has changed, so evictions that went in a circle before may now lead somewhere."""
        self._preemptors, self._losers, self._deleted = {}, {}, {}

    def forget_job(self, job: Job) -> None:
        if job.key in self._preemptors:
            self._deleted[job.key] = None

    def close_session(self, now_us: int) -> None:
        del self.times_us[: bisect_right(self.times_us, now_us - MINUTE_US)]
        jobs, restarting = self.cluster.jobs, Restarts.of(self.cluster).expected
        for key in [key for key in self._deleted if key in jobs or key not in restarting]:
            del self._deleted[key]
            if key not in jobs:
                del self._preemptors[key]
                self._losers.pop(key, None)

    def timers(self) -> Iterable[int]:
        return [t + MINUTE_US for t in self.times_us] if self.cluster.settings.max_evictions_per_minute else ()

    def capture(self) -> dict[str, Any]:
        absent = sorted(self._preemptors.keys() - self.cluster.jobs.keys())
        return {
            "eviction_times_us": tuple(self.times_us),
            "shuffled_us": dict(self.shuffled_us),
            "absent_jobs": {job: JobMemory(**self._fields(job)) for job in absent},
        }

    def capture_jobs(self) -> dict[Job, dict[str, Any]]:
        return {job: self._fields(job.key) for job in filter(None, map(self.cluster.jobs.get, self._preemptors))}

    def _fields(self, job: str) -> dict[str, Any]:
        return {"has_claimed": self._preemptors[job].won, "claims_lost": self._preemptors[job].lost}

    def restore(self, checkpoint: Checkpoint, jobs: dict[Job, JobMemory]) -> None:
        self.times_us, self.shuffled_us = list(checkpoint.eviction_times_us), dict(checkpoint.shuffled_us)
        for job, memory in (*((job.key, memory) for job, memory in jobs.items()), *checkpoint.absent_jobs.items()):
            if memory.has_claimed or memory.claims_lost:
                self._preemptors[job] = _Preemptions(memory.has_claimed, memory.claims_lost)
                self._losers |= {job: None} if memory.claims_lost else {}
                self._deleted |= {} if job in self.cluster.jobs else {job: None}
