"""What past evictions mean for later ones: the rate limit, shuffle's intervals, and preemption in circles."""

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
        """Those of the last minute."""
        self.shuffled_us: dict[str, int] = {}
        """When each plugin last had shuffle evict a pod."""
        self._preemptors: dict[str, _Preemptions] = {}
        """By name, so that it outlasts the PodGroup of a job that restarts whole."""

    def preemptions_lost(self, job: str) -> int:
        """How often the job has won capacity by eviction and lost it again."""
        return self._preemptors[job].lost if job in self._preemptors else 0

    def losers(self, times: int) -> list[Job]:
        """The jobs that have done so at least this often."""
        jobs = self.cluster.jobs
        return [jobs[key] for key, past in self._preemptors.items() if past.lost >= times and key in jobs]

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

    def forget_preemptors(self) -> None:
        """Demand or supply has changed, so evictions that went in a circle before may now lead somewhere."""
        self._preemptors.clear()

    def close_session(self, now_us: int) -> None:
        self.times_us = [time_us for time_us in self.times_us if time_us + MINUTE_US > now_us]
        jobs, restarting = self.cluster.jobs, Restarts.of(self.cluster).expected
        self._preemptors = {job: past for job, past in self._preemptors.items() if job in jobs or job in restarting}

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
