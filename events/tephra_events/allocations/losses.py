"""The work that an eviction destroys, by the simulator's rules.

A job's pods get work done only while `minMember` of them have started. A victim loses its unsaved work. If that takes
the job below its minimum, or the victim is essential, the other pods lose theirs too.
"""

from collections.abc import Iterator

from tephra_events.allocations.state import TrackedJob, TrackedPod, has_finished
from tephra_events.model.objects import Pod


class Gang:
    """A job's working pods, as they were before the first of a session's victims stopped."""

    def __init__(self, job: TrackedJob) -> None:
        started = {tracked: _started_us(tracked.pod) for tracked in job.pods if _counts(tracked.pod)}
        self._surplus = len(started) - job.minimum
        self._working: dict[TrackedPod, int] = {}
        if self._surplus >= 0 and not any(_ends_job(tracked) for tracked in job.pods):
            up_us = sorted(started.values())[job.minimum - 1]
            self._working = {t: max(since_us, up_us) for t, since_us in started.items() if not has_finished(t.pod)}

    def lose(self, victim: TrackedPod, evicted_us: int) -> Iterator[tuple[TrackedPod, int]]:
        """Each pod that loses work with this victim, and how much."""
        self._surplus -= victim in self._working
        for loser in list(self._working) if victim.pod.essential or self._surplus < 0 else [victim]:
            if (since_us := self._working.pop(loser, None)) is not None:
                yield loser, max(0, evicted_us - max(since_us, loser.pod.checkpointed_us or 0))


def is_interrupted(pod: Pod) -> bool:
    """Whether the pod stops without having done its work. A pod that is told to stop may still exit with 0."""
    return pod.terminating or pod.phase == "Failed"


def _counts(pod: Pod) -> bool:
    """Whether the pod counts toward its job's minimum."""
    has_started = pod.phase != "Pending" or pod.started_us is not None
    return not is_interrupted(pod) and (pod.phase == "Succeeded" or (bool(pod.node) and has_started))


def _started_us(pod: Pod) -> int:
    """The pod's start, or its creation if it gives none. The choice of victims uses the same rule."""
    return pod.created_us or 0 if pod.started_us is None else pod.started_us


def _ends_job(tracked: TrackedPod) -> bool:
    return tracked.pod.essential and tracked.pod.terminating and bool(tracked.node)
