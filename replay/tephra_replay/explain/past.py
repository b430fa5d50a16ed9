"""The part of an explanation that comes from earlier sessions."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from tephra_daemon.cache.model import Job, Task
from tephra_events.model.decisions import Bind, Evict, JobStatus, PodDecision
from tephra_replay.explain.answer import Explanation, Namesake
from tephra_replay.explain.as_made import PastDecisions
from tephra_replay.explain.eviction import Eviction
from tephra_replay.explain.outcomes import evictions_of
from tephra_replay.explain.placement import Placement
from tephra_replay.explain.record import Record, Refusal
from tephra_replay.seeker import HistorySeeker
from tephra_replay.subjects import AboutJob, Subject


class Past(NamedTuple):
    """The recorded decisions about a pod or job, with the reasons for its last eviction and placement."""

    job: str | None
    decisions: list[AboutJob]
    of_job: list[AboutJob]
    refusals: list[Refusal]
    evictions: list[list[Evict]]
    eviction: Eviction | None
    placement: Placement | None
    notes: list[str]

    @property
    def statuses(self) -> list[JobStatus]:
        return [decision for decision in self.of_job if isinstance(decision, JobStatus)]


def look_back(seeker: HistorySeeker, subject: Subject, number: int, job: Job | None, task: Task | None) -> Past:
    """A placement is no longer in question once an eviction has ended it, or another pod has taken the name."""
    record, reasons = Record(seeker, subject, number, job, task), PastDecisions(seeker)
    evicted, placed = record.last_eviction(), record.last_placement()
    why_evicted = reasons.why_evicted(evicted) if evicted else None
    is_over = placed and ((evicted and placed.session <= evicted.session) or (task and task.pod.uid != placed.pod_uid))
    why_placed = reasons.why_placed(placed) if placed and not is_over else None
    refusals, evictions = (
        list(record.refusals(record.decisions)),
        evictions_of(record.of_job, list(record.refusals(record.of_job))),
    )
    return Past(record.job, record.decisions, record.of_job, refusals, evictions, why_evicted, why_placed, seeker.notes)


def waiting_since_us(seeker: HistorySeeker, past: Past, job: Job) -> int | None:
    """None if the wait may have begun before the log does."""
    since_us, has_start = None, not job.group or (job.group.created_us or 0) >= seeker.starts[0].time_us
    for status in past.statuses:
        since_us = (status.time_us if since_us is None else since_us) if status.reason else None
        has_start = has_start or not status.reason
    return since_us if has_start else None


def namesakes(decisions: Sequence[AboutJob], key: str, task: Task | None) -> list[Namesake]:
    found: dict[str, Namesake] = {}
    for decision in decisions:
        if isinstance(decision, PodDecision) and decision.pod == key:
            one = found.setdefault(decision.pod_uid, Namesake(decision.pod_uid))
            if isinstance(decision, Bind):
                one.node, one.bound_us = decision.node, decision.time_us
            elif isinstance(decision, Evict):
                one.node, one.evicted_us = decision.node, decision.time_us
    if task:
        found.setdefault(task.pod.uid, Namesake(task.pod.uid)).exists = True
    return list(found.values()) if len(found) > 1 else []


def cause_of(found: Explanation, past: Past) -> Literal["eviction", "lost-node"] | None:
    """The later of the two. If a lost node left the gang below `minMember`, it is the cause of that eviction too."""
    evict = found.eviction.decision if found.eviction else None
    if evict and not (any(evict in together for together in past.evictions) and _still_out(found, past, evict)):
        evict = None
    lost = [one for one in found.lost_nodes if found.kind == "job" or found.name in one.pods or found.waiting]
    if lost and not (evict and evict.for_job and evict.session > lost[-1].session):
        return "lost-node"
    return "eviction" if evict else None


def _still_out(found: Explanation, past: Past, evict: Evict) -> bool:
    """Whether the pod, or as many pods as the job lost, have yet to be bound again."""
    binds = [d for d in past.of_job if isinstance(d, Bind) and d.id > evict.id]
    if found.kind == "pod":
        is_placed = found.pod and found.pod.uid != evict.pod_uid and found.pod.state not in ("Pending", "Reserved")
        return not (is_placed or any(bind.pod == evict.pod for bind in binds))
    lost = sum(len(together) for together in past.evictions if together[0].session == evict.session)
    return len(binds) < lost and (
        found.job is None or found.waiting is not None or "Evicted" in found.job.pods or not binds
    )
