"""The times that a job was evicted, and what became of the preemptor each time."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tephra_daemon.cache.cluster import Cluster
from tephra_events.encoding.codec import decode_decision
from tephra_events.model.decisions import Bind, Evict, Release, Reserve
from tephra_replay.explain.record import Refusal
from tephra_replay.seeker import HistorySeeker, Span
from tephra_replay.subjects import AboutJob, key_bytes

MOST_FOLLOWED = 10


class EvictionOutcome(Struct, frozen=True):
    """One session's evictions from a job for one other job, or for none, and how that turned out."""

    session: int
    time_us: int
    cause: str
    pods: list[str]
    for_job: str | None
    outcome: Literal["started", "waiting", "deleted"] | None = None
    """What became of `for_job`. `deleted` means that it was deleted before it had started."""
    started_us: int | None = None
    released: str | None = None
    """Why it lost the capacity that was freed for it, if it did."""
    destinations: list[str] = []
    """The nodes to which the pods were moved, if they were."""


def evictions_of(decisions: Sequence[AboutJob], refusals: Collection[Refusal]) -> list[list[Evict]]:
    """Each time that the job lost pods. An eviction that was refused did not happen."""
    refused = {(refusal.session, refusal.pod) for refusal in refusals if refusal.type == Evict.__name__}
    evicts = (d for d in decisions if isinstance(d, Evict) and (d.session, d.pod) not in refused)
    return [list(together) for _, together in groupby(evicts, lambda d: (d.session, d.for_job))]


class Following:
    """What is known so far of one session's evictions from a job, as the decisions about `for_job` are shown to it."""

    def __init__(self, evicts: Sequence[Evict]) -> None:
        first, destinations = evicts[0], dict.fromkeys(evict.destination for evict in evicts if evict.destination)
        facts = first.session, first.time_us, first.cause, [evict.pod for evict in evicts], first.for_job
        self.outcome = EvictionOutcome(*facts, "waiting" if first.for_job else None, destinations=list(destinations))
        self._pipelined = set[str]()

    @property
    def is_open(self) -> bool:
        return self.outcome.outcome == "waiting"

    def see(self, decision: AboutJob) -> None:
        released = self.outcome.released
        if isinstance(decision, Reserve):
            self._pipelined.add(decision.pod)
        elif isinstance(decision, Release) and decision.pod in self._pipelined:
            self.outcome = replace(self.outcome, released=released or decision.reason)
        elif isinstance(decision, Bind) and (decision.pod in self._pipelined or released) and self.is_open:
            self.outcome = replace(self.outcome, outcome="started", started_us=decision.time_us)

    def close_if_deleted(self, cluster: Cluster) -> None:
        if self.is_open and self.outcome.for_job not in cluster.jobs:
            self.outcome = replace(self.outcome, outcome="deleted")


def outcome_of(seeker: HistorySeeker, cluster: Cluster, evicts: Sequence[Evict], last: int) -> EvictionOutcome:
    """As far as it was known after the session `last`, of which `cluster` is the state."""
    following, first = Following(evicts), evicts[0]
    for decision in _later(seeker, first, first.for_job, last) if first.for_job else ():
        following.see(decision)
        if not following.is_open:
            break
    following.close_if_deleted(cluster)
    return following.outcome


def _later(seeker: HistorySeeker, evict: Evict, job: str, last: int) -> Iterator[AboutJob]:
    key = key_bytes(job)
    for session in seeker.play(seeker.narrowed(Span(evict.session, last), "job", [job]), f"following {job}"):
        for decision in (decode_decision(entry) for entry in session.decisions if key in entry.data):
            if isinstance(decision, AboutJob) and decision.job == job:
                yield decision
