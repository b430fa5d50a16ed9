"""What past evictions mean for later ones: the rate limit, shuffle's intervals, and preemption in circles."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.base import Feature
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
        self._preemptors: dict[Job, _Preemptions] = {}

    def preemptions_lost(self, job: Job) -> int:
        """How often the job has won capacity by eviction and lost it again."""
        return self._preemptors[job].lost if job in self._preemptors else 0

    def fold(self, decision: Evict | Release) -> None:
        jobs = self.cluster.jobs
        if isinstance(decision, Evict):
            self.times_us.append(decision.time_us)
            if decision.cause == SHUFFLED:
                self.shuffled_us[decision.rule] = decision.time_us
            if preemptor := jobs.get(decision.for_job or ""):
                self._preemptors[preemptor] = _Preemptions(True, self.preemptions_lost(preemptor))
        elif decision.reason == Reason.EXPIRED:
            return
        if (job := jobs.get(decision.job)) and job in self._preemptors and self._preemptors[job].won:
            self._preemptors[job] = _Preemptions(False, self.preemptions_lost(job) + 1)

    def forget_preemptors(self) -> None:
        """Demand or supply has changed, so evictions that went in a circle before may now lead somewhere."""
        self._preemptors.clear()

    def close_session(self, now_us: int) -> None:
        self.times_us = [time_us for time_us in self.times_us if time_us + MINUTE_US > now_us]

    def forget_job(self, job: Job) -> None:
        self._preemptors.pop(job, None)

    def timers(self) -> Iterable[int]:
        return [t + MINUTE_US for t in self.times_us] if self.cluster.settings.max_evictions_per_minute else ()

    def capture(self) -> dict[str, Any]:
        return {"eviction_times_us": tuple(self.times_us), "shuffled_us": dict(self.shuffled_us)}

    def capture_jobs(self) -> dict[Job, dict[str, Any]]:
        return {job: {"has_claimed": won, "claims_lost": lost} for job, (won, lost) in self._preemptors.items()}

    def restore(self, checkpoint: Checkpoint, jobs: dict[Job, JobMemory]) -> None:
        self.times_us, self.shuffled_us = list(checkpoint.eviction_times_us), dict(checkpoint.shuffled_us)
        for job, memory in jobs.items():
            if memory.has_claimed or memory.claims_lost:
                self._preemptors[job] = _Preemptions(memory.has_claimed, memory.claims_lost)
