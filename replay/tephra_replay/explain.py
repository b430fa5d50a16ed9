"""Where a pod or job stood after some session, and why."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import HOLDING, PENDING, RELEASING, RESERVED, Job, Task
from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.eligibility import task_hindrance
from tephra_daemon.scheduler.messages import describe_wait
from tephra_daemon.scheduler.recorder import Stamp
from tephra_daemon.scheduler.waits import without_pods
from tephra_events.changes import Refused
from tephra_events.checkpoint import Position
from tephra_events.codec import Entry, decode_change, decode_decision
from tephra_events.decisions import Decision, Discard, Evict, JobStatus, PodDecision, SessionClosed
from tephra_events.errors import InputError
from tephra_events.fields import suggestion
from tephra_events.history import History, RecordedSession
from tephra_events.reasons import Details
from tephra_events.times import format_time, parse_time

MOST_HISTORY = 50


class Subject(NamedTuple):
    kind: str
    key: str

    @staticmethod
    def parse(kind: str, name: str) -> "Subject":
        return Subject(kind, name if "/" in name else f"default/{name}")


class Moment(NamedTuple):
    """With neither, the end of the log."""

    session: int | None = None
    time_us: int | None = None

    @staticmethod
    def parse(text: str | None) -> "Moment":
        if text is None:
            return Moment()
        if text.isascii() and text.isdigit() and len(text) < 20:
            return Moment(session=int(text))
        try:
            return Moment(time_us=parse_time(text))
        except ValueError as error:
            raise InputError(f"--at: {error}, or give a session number") from None

    def is_before(self, closed: SessionClosed) -> bool:
        return (self.session is not None and self.session < closed.session) or (
            self.time_us is not None and self.time_us < closed.time_us
        )


class Why(Struct, frozen=True):
    reason: str
    message: str
    details: Details
    action: str | None = None


class PodView(Struct, frozen=True):
    name: str
    state: str
    node: str | None
    requests: dict[str, int]


class JobView(Struct, frozen=True):
    name: str
    phase: str
    queue: str | None
    priority: int
    min_member: int
    pods: dict[str, int]
    """How many are in each state."""


class Refusal(Struct, frozen=True):
    """A Bind or Evict that could not be carried out. The time is that of the report."""

    type: str
    session: int
    pod: str
    time_us: int
    message: str


class Explanation(Struct, frozen=True):
    """A pod or job that had been deleted by then is None, and only its history is left."""

    kind: str
    name: str
    session: int
    time_us: int
    pod: PodView | None
    job: JobView | None
    waiting: Why | None
    attempts: list[Why]
    """What each action ran into in that session."""
    refusals: list[Refusal]
    history: list[Decision]
    history_omitted: int


class _Story:
    """The decisions that bear on the subject. Only the latest are kept."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self.decisions: deque[Decision] = deque(maxlen=MOST_HISTORY)
        self.refusals: deque[Refusal] = deque(maxlen=MOST_HISTORY)
        self.count = 0

    def fold(self, engine: Engine, entry: Entry) -> None:
        """Fold a change, and note it if it refuses one of these decisions."""
        unsettled = engine.cluster.unsettled
        before = len(unsettled)
        engine.fold(entry)
        if len(unsettled) < before and isinstance(change := decode_change(entry), Refused):
            for decision in self.decisions:
                if isinstance(decision, PodDecision) and decision.id == (change.log_id, change.session, change.index):
                    kind = type(decision).__name__
                    self.refusals.append(Refusal(kind, decision.session, decision.pod, entry.time_us, change.message))

    def add(self, decisions: list[Decision], job: Job | None) -> None:
        kind, key = self._subject
        job_key = key if kind == "job" else job.key if job else None
        for decision in decisions:
            if isinstance(decision, SessionClosed):
                continue
            if isinstance(decision, PodDecision) and kind == "pod":
                own = decision.pod == key
            else:
                own = decision.job == job_key
            if own or (isinstance(decision, Evict) and job_key is not None and decision.for_job == job_key):
                self.decisions.append(decision)
                self.count += 1


def explain(history: History, subject: Subject, moment: Moment) -> tuple[Explanation, Position]:
    engine, story = Engine(history.checkpoint()), _Story(subject)
    cluster = engine.cluster
    fresh: list[Decision] = []
    for session, is_last in _sessions_until(history, moment):
        for entry in session.changes:
            story.fold(engine, entry)
        job = _job_of(cluster, subject)
        if is_last and job:
            fresh = _decide_aloud(engine, session.closed, job)
        decisions = [decode_decision(entry) for entry in session.decisions]
        engine.close_as_recorded(session.decisions, decisions)
        story.add(decisions, job)
    task, job = cluster.tasks.get(subject.key) if subject.kind == "pod" else None, _job_of(cluster, subject)
    if not (task or job or story.count):
        hint = suggestion(subject.key, cluster.tasks if subject.kind == "pod" else cluster.jobs)
        if subject.key in (cluster.jobs if subject.kind == "pod" else cluster.tasks):
            hint = f"; did you mean --{'job' if subject.kind == 'pod' else 'pod'}?"
        raise InputError(f"there is no {subject.kind} {subject.key} up to session {engine.position.session}{hint}")
    waits = task is None or task.status in (PENDING, RESERVED)
    return Explanation(
        kind=subject.kind,
        name=subject.key,
        session=engine.position.session,
        time_us=engine.position.time_us,
        pod=_pod_view(task) if task else None,
        job=_job_view(job) if job else None,
        waiting=_why_waiting(task, fresh, engine.position.time_us) if waits else None,
        attempts=[Why(d.reason, d.message, d.details, d.action) for d in fresh if isinstance(d, Discard) and waits],
        refusals=list(story.refusals),
        history=list(story.decisions),
        history_omitted=story.count - len(story.decisions),
    ), engine.position


def _sessions_until(history: History, moment: Moment) -> Iterator[tuple[RecordedSession, bool]]:
    """Each session up to the moment, and whether it is the last of them."""
    previous = None
    for session in history.sessions():
        closed = session.closed
        if moment.is_before(closed):
            if previous is None:
                raise InputError(
                    f"--at: the log starts later, with session {closed.session} at {format_time(closed.time_us)}"
                )
            break
        if previous:
            yield previous, False
        previous = session
    if previous is None:
        raise InputError("the log has no sessions")
    if moment.session is not None and moment.session > previous.closed.session:
        raise InputError(f"--at: the log ends with session {previous.closed.session}")
    yield previous, True


def _decide_aloud(engine: Engine, closed: SessionClosed, job: Job) -> list[Decision]:
    """The log gives a reason's numbers only when the reason changes. With the last one forgotten, they come afresh."""
    reason, discards = job.reason, job.discards
    job.reason, job.discards = None, {}
    draft = engine.decide(Stamp(closed.log_id, closed.session, closed.time_us))
    draft.undo()
    job.reason, job.discards = reason, discards
    return [d for d in draft.decisions if isinstance(d, Discard | JobStatus) and d.job == job.key]


def _job_of(cluster: Cluster, subject: Subject) -> Job | None:
    if subject.kind == "job":
        return cluster.jobs.get(subject.key)
    task = cluster.tasks.get(subject.key)
    return task.job if task else None


def _why_waiting(task: Task | None, fresh: list[Decision], now_us: int) -> Why | None:
    if task and (wait := task_hindrance(task, now_us)):
        return Why(wait.reason, describe_wait(wait), wait.details)
    return next((Why(d.reason, d.message, d.details) for d in fresh if isinstance(d, JobStatus) and d.reason), None)


def _state(task: Task) -> str:
    pod = task.pod
    if task.status is HOLDING:
        return "Binding" if task.bind else "Running" if pod.phase == "Running" else "Bound"
    if task.status is RELEASING:
        return "Evicted" if task.eviction else "Terminating"
    if task.status in (PENDING, RESERVED):
        return task.status.name.title()
    if pod.phase in ("Succeeded", "Failed"):
        return pod.phase
    return "Terminating" if pod.terminating else "LeftToAnotherScheduler"


def _pod_view(task: Task) -> PodView:
    return PodView(task.key, _state(task), task.node.name if task.node else None, without_pods(task.pod.requests))


def _job_view(job: Job) -> JobView:
    states = sorted(_state(task) for task in job.tasks)
    pods = {state: states.count(state) for state in dict.fromkeys(states)}
    return JobView(job.key, job.phase, job.queue.name if job.queue else None, job.priority, job.min_member, pods)
