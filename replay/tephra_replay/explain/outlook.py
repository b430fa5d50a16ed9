"""A waiting job's place in its queue, and an estimate of its start."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tephra_daemon.cache.model import BOUND, RELEASING, Job, QueueState, Task
from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.actions.reserve.ends import NO_END, planned_end_us
from tephra_daemon.scheduler.session.session import Session
from tephra_events.encoding.codec import decode_decision
from tephra_events.errors import LogError
from tephra_events.model.changes import Change
from tephra_events.model.decisions import JobStatus
from tephra_events.model.objects import PodGroup
from tephra_events.model.reasons import Reason
from tephra_events.model.times import HOUR_US
from tephra_replay.explain.supposing import delete, put, sessions_after
from tephra_replay.explain.waiting import Why
from tephra_replay.forks import ForkedCall
from tephra_replay.formatting import duration
from tephra_replay.seeker import HistorySeeker, Moment, Span
from tephra_replay.subjects import key_bytes

IN_LINE = frozenset(
    (
        *(Reason.NO_NODE_FITS, Reason.RESERVED, Reason.ROOM_KEPT, Reason.QUEUED_BEHIND, Reason.OVERCOMMITTED),
        *(Reason.QUEUE_CAPABILITY, Reason.QUEUE_SHARE, Reason.QUEUE_DESERVED, Reason.QUEUE_OVERUSED),
        *(Reason.RESOURCE_QUOTA, Reason.SEARCH_BUDGET_SPENT, Reason.SEARCH_DEFERRED, Reason.WOULD_BE_RECLAIMED),
        *(Reason.NO_VICTIMS, Reason.NOT_ENOUGH_VICTIMS, Reason.PREEMPTION_NEVER, Reason.CIRCLING),
        *(Reason.EVICTION_LIMIT, Reason.BACKOFF, Reason.VOLUME_BINDING, Reason.PAUSED),
    )
)
"""The reasons of the jobs that wait for their turn. For any other, the end of other jobs changes nothing."""
_NOT_YET_PLACED = IN_LINE - {Reason.RESERVED, Reason.BACKOFF, Reason.VOLUME_BINDING}
_MOST_STEPS = 40
_LOOKS_BACK_US = 6 * HOUR_US
_MOST_STRETCHES = 12
_ENOUGH_STARTS, _FEWEST_STARTS = 20, 3
_STATUS = JobStatus.__name__.encode()

Basis = Literal["reservation", "backoff", "run-times", "queue-rate", "none"]


class Outlook(Struct, frozen=True):
    """Where a job stands among those of its queue that wait for their turn, and when it may start."""

    place: int | None
    """From 1. None if it waits for something else than its turn."""
    of: int
    start_us: int | None
    basis: Basis
    text: str
    """What the estimate rests on, or why there is none."""


def line_of(session: Session, queue: QueueState) -> list[Job]:
    """In the order of their turns. Those with capacity reserved have had theirs."""
    waiting = (job for job in queue.jobs if job.reason in IN_LINE)
    return sorted(waiting, key=lambda job: (not job.reserved, session.policy.job_key(job)))


def outlook(seeker: HistorySeeker, engine: Engine, job: Job, why: Why, moment: Moment, *, trials: bool) -> Outlook:
    """Without `trials` no session is run, so declared run times are not used."""
    line = line_of(engine.survey(), job.queue) if job.queue else []
    if job not in line or why.reason not in IN_LINE:
        return Outlook(None, len(line), None, "none", "waiting alone will not start it")
    place = line.index(job) + 1
    estimate = _scheduled(job, why) or (_by_run_times(engine, job, moment) if trials else None)
    return Outlook(place, len(line), *(estimate or _by_rate(seeker, job, place, moment)))


_Estimate = tuple[int | None, Basis, str]


def _scheduled(job: Job, why: Why) -> _Estimate | None:
    """What the scheduler itself has settled."""
    if why.reason == Reason.PAUSED:
        return None, "none", "scheduling is paused"
    if why.reason == Reason.BACKOFF:
        return why.details.until_us, "backoff", "its backoff ends then"
    if why.reason == Reason.VOLUME_BINDING:
        return None, "reservation", "it starts once its claims are bound"
    if job.reserved:
        return None, "reservation", "it starts once the terminating pods on its nodes have gone"
    if why.details.expected_start_us:
        return why.details.expected_start_us, "run-times", "the pods on the nodes that are kept for it end by then"
    return None


def _by_run_times(engine: Engine, job: Job, moment: Moment) -> _Estimate | None:
    if not _ends(engine):
        return None
    start_us = ForkedCall(lambda: _run_forward(engine, job, moment.time_us)).result()
    text = "sessions were run forward, with each pod ending at its declared run time and no new job"
    return None if start_us is None else (start_us, "run-times", text)


def _ends(engine: Engine) -> list[tuple[int, Task]]:
    ends = ((planned_end_us(task), task) for task in engine.cluster.tasks.values() if task.status is BOUND)
    return sorted((end for end in ends if end[0] < NO_END), key=lambda end: end[0])


def _run_forward(engine: Engine, job: Job, now_us: int) -> int | None:
    """The first steps take one end each, and later ones ever more, so that a long wait takes few sessions."""
    pending = dict(job.pending)
    for step in range(_MOST_STEPS):
        if not (ends := _ends(engine)):
            break
        now_us = max(now_us, ends[min(int(1.25**step), len(ends)) - 1][0])
        ended = (task for end_us, task in ends if end_us <= now_us)
        changes: list[Change] = [put(replace(t.pod, node=t.node.name, phase="Succeeded")) for t in ended if t.node]
        for _ in range(2):  # the second time, for the victims of the first
            changes += [delete(task.pod) for task in engine.cluster.tasks.values() if task.status is RELEASING]
            if changes:
                list(sessions_after(engine, changes, now_us))
            changes = []
        has_started = not job.gap() and any(task.status is BOUND for task in pending)
        if has_started or (not pending and job.phase != "Pending"):
            return now_us
    return None


def _by_rate(seeker: HistorySeeker, job: Job, place: int, moment: Moment) -> _Estimate:
    """The line is taken to move on as fast as it lately has, while there was one."""
    queue, starts, busy_us, end_us = job.queue.name if job.queue else "", 0, 0, moment.time_us
    since_us = end_us - _LOOKS_BACK_US
    with suppress(LogError):
        for stretch in seeker.stretches(Span(seeker.starts[0].session + 1, moment.session))[::-1][:_MOST_STRETCHES]:
            for step in reversed(list(_line_over_time(seeker, stretch, queue))):
                busy_us += (end_us - max(step.time_us, since_us)) * step.has_line
                end_us = step.time_us
                starts += step.has_started and end_us >= since_us
                if starts == _ENOUGH_STARTS or end_us < since_us:
                    return _at_that_rate(place, moment, starts, busy_us)
    return _at_that_rate(place, moment, starts, busy_us)


def _at_that_rate(place: int, moment: Moment, starts: int, busy_us: int) -> _Estimate:
    if starts < _FEWEST_STARTS or not busy_us:
        return None, "none", "no run times tell, and too few jobs have left the line lately"
    text = f"the last {starts} jobs left the line at one every {duration(busy_us // starts)}"
    return moment.time_us + place * busy_us // starts, "queue-rate", text


class _Step(NamedTuple):
    time_us: int
    has_started: bool
    """Whether a job has left the line by starting."""
    has_line: bool
    """Whether any job waits from then on."""


def _line_over_time(seeker: HistorySeeker, stretch: Span, queue: str) -> Iterator[_Step]:
    """A job that waits only for the pods that were evicted for it has had its turn."""
    checkpoint, name = seeker.checkpoint_before(stretch.first), key_bytes(queue)
    groups = (stored.object for stored in checkpoint.objects if isinstance(stored.object, PodGroup))
    own = {group.key for group in groups if group.queue in (queue, "")}
    line = {key for key, memory in checkpoint.jobs.items() if key in own and memory.reason in _NOT_YET_PLACED}
    yield _Step(checkpoint.position.time_us, False, bool(line))
    for session in seeker.play(stretch, "counting the queue's starts"):
        for status in (decode_decision(e) for e in session.decisions if e.type == _STATUS and name in e.data):
            if isinstance(status, JobStatus) and status.queue == queue:
                is_placed = status.reason == Reason.RESERVED or (status.reason is None and status.phase != "Pending")
                has_started = is_placed and status.job in line
                (line.add if status.reason in _NOT_YET_PLACED else line.discard)(status.job)
                yield _Step(status.time_us, has_started, bool(line))
