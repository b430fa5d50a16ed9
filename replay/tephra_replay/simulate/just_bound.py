"""Counting the pods that are evicted just after their bind, for a job that was already waiting at the bind."""

from tephra_events.model.decisions import Bind, Decision, Discard, Evict, JobStatus
from tephra_events.model.times import SECOND_US

_JUST_BOUND_US = 5 * SECOND_US


class JustBoundVictims:
    """A count of the victims that were just bound. A job waits from its first reason until its next bind."""

    def __init__(self) -> None:
        self.count = 0
        self._bound_us: dict[str, int] = {}
        self._waiting_since_us: dict[str, int] = {}

    def note(self, decision: Decision) -> None:
        match decision:
            case Bind():
                self._bound_us[decision.pod_uid] = decision.time_us
                self._waiting_since_us.pop(decision.job, None)
            case Evict():
                self.count += self._was_just_bound(decision)
            case Discard() | JobStatus() if decision.reason:
                self._waiting_since_us.setdefault(decision.job, decision.time_us)

    def _was_just_bound(self, evict: Evict) -> bool:
        bound_us, since_us = self._bound_us.get(evict.pod_uid), self._waiting_since_us.get(evict.for_job or "")
        if bound_us is None or since_us is None:
            return False
        return since_us <= bound_us and evict.time_us - bound_us <= _JUST_BOUND_US
