"""The timeline of a pod, job, node or queue: changes, the decisions that they led to, and how those turned out."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from msgspec import Struct

from tephra_daemon.engine import Engine
from tephra_events.encoding.history import RecordedSession
from tephra_events.model.decisions import Decision, Evict, PodDecision
from tephra_events.model.describe import row_of
from tephra_events.text import counted
from tephra_replay.seeker import HistorySeeker, Span, close_as_recorded
from tephra_replay.subjects import AboutJob, Subject, key_bytes
from tephra_replay.timeline import Causes, TimelineEvent, fold
from tephra_replay.workloads import resolved

Role = Literal["change", "cause", "decision", "outcome"]
_MOST_CAUSES = 3


class TimelineRow(Struct, frozen=True, omit_defaults=True, gc=False):
    """One row of a timeline. A cause is a change to something else, and an outcome one that settles a decision."""

    session: int
    time_us: int
    role: Role
    type: str
    kind: str
    name: str
    node: str
    text: str
    decision: Decision | None = None


class SessionEvents(NamedTuple):
    """The changes and decisions of one session, or those of them that concern one subject."""

    session: int
    changes: list[TimelineEvent]
    decisions: list[AboutJob]
    causes: Causes

    def rows(self, is_own: Callable[[TimelineEvent], bool]) -> Iterator[TimelineRow]:
        """`is_own` says which changes are in the timeline anyway."""
        rows = [_row(self.session, change, "outcome" if change.settles else "change") for change in self.changes]
        yield from sorted([*rows, *self._causes(is_own)], key=lambda row: row.time_us) if self.decisions else rows
        for decision in self.decisions:
            _, kind, name, node, text = row_of(decision) or ()
            about = "Pod" if isinstance(decision, PodDecision) else "PodGroup"
            yield TimelineRow(self.session, decision.time_us, "decision", kind, about, name, node, text, decision)

    def _causes(self, is_own: Callable[[TimelineEvent], bool]) -> Iterator[TimelineRow]:
        # Decisions of one kind about one place have the same causes, and a gang may have thousands.
        unlike = {(type(d), d.job, getattr(d, "node", ""), getattr(d, "for_job", "")): d for d in self.decisions}
        found = {id(c): c for d in unlike.values() for c in self.causes.of(d) if not is_own(c)}
        shown = list(found.values())[:_MOST_CAUSES]
        for cause in shown:
            more = cause is shown[-1] and len(found) > len(shown)
            yield _row(self.causes.session, cause, "cause", "and more changes like it" if more else "")


def _row(session: int, change: TimelineEvent, role: Role, remark: str = "") -> TimelineRow:
    text, node = "; ".join(filter(None, (change.text, remark))), change.node if change.kind == "Pod" else ""
    return TimelineRow(session, change.time_us, role, change.type, change.kind, change.key, node, text)


def read_session(engine: Engine, session: RecordedSession, previous: SessionEvents | None) -> SessionEvents:
    """Applies the session. One that only goes on where the last made progress has the same causes."""
    goes_on = not session.changes and engine.position.progressed
    changes = [event for entry in session.changes for event in fold(engine, entry)]
    decisions = [decision for decision in close_as_recorded(engine, session) if isinstance(decision, AboutJob)]
    number = engine.position.session
    causes = previous.causes if previous and goes_on else Causes(number, changes)
    return SessionEvents(number, changes, decisions, causes)


def subject_timeline(seeker: HistorySeeker, subject: Subject, span: Span) -> Iterator[TimelineRow]:
    """Stretches in which the subject neither exists nor is named are not applied."""
    engine, known, events = seeker.engine_after(span.first - 1), False, None
    if subject.kind == "job" and not subject.exists_in(engine.cluster):
        subject = resolved(subject, seeker, seeker.engine_after(span.last).cluster, span.last)
    for whole in seeker.stretches(span):
        stretch = seeker.narrowed(whole, "job", [subject.key]) if subject.kind == "job" else whole
        exists = subject.exists_in(engine.cluster)
        known = known or exists
        if stretch.is_empty or not (exists or _is_named(subject, seeker.play(stretch, "searching"))):
            continue
        if engine.position.session != stretch.first - 1:
            engine, events = seeker.engine_after(stretch.first - 1), None
        for session in seeker.play(stretch, f"reading up to session {stretch.last:,} of {span.last:,}"):
            events = read_session(engine, session, events)
            seeker.note_if_observed(session.changes)
            for row in _rows_for(subject, events, engine):
                known = True
                yield row
    if not known:
        where = f"in {counted(span.last - span.first + 1, 'session')} from {span.first} to {span.last}"
        raise subject.not_found(seeker, seeker.engine_after(span.last).cluster, span.last, where)


def _is_named(subject: Subject, sessions: Iterable[RecordedSession]) -> bool:
    name = key_bytes(subject.key.rpartition("/")[2] if subject.kind in ("pod", "job") else subject.key)
    return any(name in entry.data for session in sessions for entries in session for entry in entries)


def _rows_for(subject: Subject, events: SessionEvents, engine: Engine) -> Iterator[TimelineRow]:
    kind, key = subject
    task = engine.cluster.tasks.get(key) if kind == "pod" else None
    job = task.job.key if task and task.job else None

    def is_own(change: TimelineEvent) -> bool:
        if kind == "pod":
            return (change.kind, change.key) in (("Pod", key), ("PodGroup", job))
        return bool(getattr(change, kind) == key)

    if kind == "pod":
        decisions = [d for d in events.decisions if _concerns_pod(d, key, job)]
    else:
        decisions = [d for d in events.decisions if getattr(d, kind, None) == key or _evicts_for(d, kind, key, engine)]
    return events._replace(changes=list(filter(is_own, events.changes)), decisions=decisions).rows(is_own)


def _concerns_pod(decision: AboutJob, pod: str, job: str | None) -> bool:
    if not isinstance(decision, PodDecision):
        return decision.job == job
    return decision.pod == pod or (isinstance(decision, Evict) and job is not None and decision.for_job == job)


def _evicts_for(decision: AboutJob, kind: str, key: str, engine: Engine) -> bool:
    """Whether the decision evicts a pod for this job, or for a job of this queue."""
    if not isinstance(decision, Evict) or not (preemptor := engine.cluster.jobs.get(decision.for_job or "")):
        return False
    return (kind, key) in (("job", preemptor.key), ("queue", preemptor.queue and preemptor.queue.name))
