"""Where a pod or job stood after some session, and why.

The detail comes from a *trace*: the session run again with an observer. A *remedy* is a change that was tried, in a
fork of the state, and lets the job start.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

from msgspec import Struct

from tephra_daemon.cache.model import Job, Task
from tephra_daemon.engine import ENGINE_VERSION, Engine
from tephra_events.model.checkpoint import Position
from tephra_events.model.decisions import PodDecision, SessionClosed
from tephra_events.model.reasons import Reason
from tephra_replay.explain import waiting
from tephra_replay.explain.eviction import Eviction, eviction
from tephra_replay.explain.placement import Placement, placement
from tephra_replay.explain.record import Record, Refusal
from tephra_replay.explain.remedies import Remedy, remedies
from tephra_replay.explain.trace import Trace
from tephra_replay.explain.waiting import Situation, Why
from tephra_replay.forks import ForkedCall
from tephra_replay.seeker import HistorySeeker, close_as_recorded
from tephra_replay.subjects import AboutJob, Subject
from tephra_replay.views import JobView, PodView, job_view, pod_view
from tephra_replay.workloads import resolved

MOST_HISTORY = 50
_ONLY_TIME_HELPS = (Reason.RESERVED, Reason.BACKOFF, Reason.PAUSED)
_Decision = TypeVar("_Decision", bound=PodDecision)
_Finding = TypeVar("_Finding")


class Explanation(Struct, kw_only=True):
    """The answer of `explain`. A pod or job that had been deleted by then is None, and only its history is left."""

    kind: str
    name: str
    session: int
    time_us: int
    pod: PodView | None = None
    job: JobView | None = None
    waiting: Why | None = None
    attempts: list[Why] = []
    """What each action ran into in that session."""
    situation: Situation | None = None
    remedies: list[Remedy] | None = None
    """None if none were looked for."""
    eviction: Eviction | None = None
    placement: Placement | None = None
    refusals: list[Refusal] = []
    history: list[AboutJob] = []
    history_omitted: int = 0


class _Past(NamedTuple):
    """The part of an explanation that comes from earlier sessions."""

    decisions: list[AboutJob]
    refusals: list[Refusal]
    eviction: Eviction | None
    placement: Placement | None
    notes: list[str]


def explain(
    seeker: HistorySeeker, subject: Subject, number: int, *, suggest: bool = True
) -> tuple[Explanation, Position]:
    engine, recorded = seeker.engine_before(number)
    cluster = engine.cluster
    subject = resolved(subject, seeker, cluster, number)
    found = Explanation(kind=subject.kind, name=subject.key, session=number, time_us=recorded.closed.time_us)
    job, task = subject.job_and_task(cluster)
    with ForkedCall(lambda: _look_back(seeker.silent(), subject, number, job, task)) as looking:
        if job:
            _ask_why_it_waits(seeker, engine, recorded.closed, found, job, task)
        close_as_recorded(engine, recorded)
        found.pod, found.job = pod_view(task) if task else None, job_view(job) if job else None
        if suggest and job and found.waiting and found.waiting.reason not in _ONLY_TIME_HELPS:
            found.remedies = remedies(engine, job, task, found.waiting, partial(_show_trial, seeker))
        seeker.show_progress(lambda: "searching the earlier sessions")
        past = looking.result()
    seeker.notes += past.notes
    if not (task or job or past.decisions):
        raise subject.not_found(seeker, cluster, number, f"up to session {number}")
    found.history, found.history_omitted = past.decisions[-MOST_HISTORY:], len(past.decisions[:-MOST_HISTORY])
    found.refusals, found.eviction, found.placement = past.refusals[-MOST_HISTORY:], past.eviction, past.placement
    return found, engine.position


def _show_trial(seeker: HistorySeeker, count: int) -> None:
    seeker.show_progress(lambda: f"looking for what would let it start: trial {count}")


def _ask_why_it_waits(
    seeker: HistorySeeker, engine: Engine, closed: SessionClosed, found: Explanation, job: Job, task: Task | None
) -> None:
    if not (waiting.is_waiting(task) and (job.pending or job.reserved or job.gap() or job.phase != "Running")):
        return
    trace = Trace(engine, closed, job)
    if waiting.is_waiting(task) and (why := waiting.why_waiting(trace, job, task)):
        found.waiting, found.attempts = why, waiting.failed_attempts(trace, job)
        found.situation = waiting.situation(trace, job, task, why)
    trace.rewind(0)
    if closed.engine != ENGINE_VERSION:
        seeker.notes.append(f"engine version {closed.engine} made session {closed.session}; the figures are this one's")


def _look_back(seeker: HistorySeeker, subject: Subject, number: int, job: Job | None, task: Task | None) -> _Past:
    """A placement that an eviction has ended is no longer in question."""
    record = Record(seeker, subject, number, job, task)
    evicted, placed = record.last_eviction(), record.last_placement()
    why_evicted, why_placed, engine = None, None, None
    if evicted:
        why_evicted, engine = _again(seeker, evicted, eviction)
        why_evicted = why_evicted or Eviction(evicted)
    if placed and not (evicted and placed.session <= evicted.session):
        why_placed, _ = _again(seeker, placed, placement, engine)
    return _Past(record.decisions, list(record.refusals()), why_evicted, why_placed, seeker.notes)


def _again(
    seeker: HistorySeeker,
    decision: _Decision,
    ask: Callable[[Trace, _Decision], _Finding | None],
    near: Engine | None = None,
) -> tuple[_Finding | None, Engine]:
    engine, recorded = seeker.engine_before(decision.session, near)
    trace = Trace(engine, recorded.closed)
    finding = ask(trace, decision)
    trace.rewind(0)
    close_as_recorded(engine, recorded)
    if finding is None:
        what = f"the {type(decision).__name__} of {decision.pod} in session {decision.session}"
        seeker.notes.append(f"this engine does not make {what} again, so it cannot give the detail; run verify")
    return finding, engine
