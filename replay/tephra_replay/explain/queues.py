"""A queue after some session: its allocation against its deserved share, and the order of its waiting jobs."""

from collections import Counter

from msgspec import Struct

from tephra_daemon.cache.model import Job
from tephra_daemon.service.queue_uses import QueueUse
from tephra_events.model.checkpoint import Position
from tephra_events.model.decisions import Bind, Evict
from tephra_events.model.reasons import Reason
from tephra_events.text import counted
from tephra_replay.delegation import ask
from tephra_replay.explain.afterwards import afterwards
from tephra_replay.explain.answer import Answer
from tephra_replay.explain.as_made import limit_to_recorded_facts
from tephra_replay.formatting import amount_text, is_or_are, main_resource, some
from tephra_replay.lines import line_of
from tephra_replay.other_plugins import other_plugins_after
from tephra_replay.past_use import NamespaceUse, namespace_uses, shift_text, shifted_uses
from tephra_replay.queue_figures import queues_after
from tephra_replay.seeker import HistorySeeker, Moment, Span
from tephra_replay.subjects import Subject
from tephra_replay.views import QueueView

_OWN_LIMITS = {Reason.QUEUE_CAPABILITY: "capability", Reason.QUEUE_SHARE: "share", Reason.QUEUE_OVERUSED: "share"}


class WaitingInQueue(Struct, frozen=True):
    """A job that waits. It has no `place` if it waits for something else than its turn, or the order is not known."""

    place: int | None
    job: str
    priority: int
    pods: int
    created_us: int | None
    reason: str


class QueueExplanation(Answer, kw_only=True):
    """The answer of `explain --queue`."""

    queue: QueueView
    waiting: list[WaitingInQueue] = []
    borrowers: dict[str, dict[str, int]] = {}
    """What each of the other queues uses beyond its deserved share."""
    use: QueueUse | None = None
    """Under fairshare, its past usage and how that shifts its share."""
    namespaces: list[NamespaceUse] = []


def explain_queue(seeker: HistorySeeker, name: str, moment: Moment) -> tuple[QueueExplanation, Position]:
    engine, number, maker = seeker.engine_after(moment.session), moment.session, seeker.maker(moment.session)
    position, queue = engine.position, engine.cluster.queues.get(name)
    if queue is None:
        raise Subject("queue", name).not_found(seeker, engine.cluster, number, f"up to session {number}")
    moment, views = Moment(number, max(moment.time_us, position.time_us)), queues_after(seeker, engine)
    found = QueueExplanation(
        kind="queue", name=name, session=number, time_us=position.time_us, asked_us=moment.time_us, queue=views[name]
    )
    found.made_by, found.recorded_only = maker, not (maker.has_this_engine or seeker.releases.find(maker))
    found.borrowers = {other.name: other.borrowed for other in views.values() if other.borrowed and other.name != name}
    places: dict[str, int | None] = {}
    if maker.has_this_engine and (others := other_plugins_after(seeker, engine)):
        limit_to_recorded_facts(seeker, found, others)
    elif maker.has_this_engine:
        places = {job.key: place for place, job in enumerate(line_of(engine.survey(), queue), 1)}
        found.namespaces = [use for use in namespace_uses(engine.survey(), moment.time_us) if use.queue == name]
        found.use = next((use for use in shifted_uses(engine, moment.time_us) if use.queue == name), None)
    elif maker.release:
        theirs = ask(
            seeker, maker, Span(number, number), ["explain", f"--queue={name}", f"--at={number}"], QueueExplanation
        )
        places = {one.job: one.place for one in (theirs.waiting if theirs else ())}
        found.use, found.namespaces = (theirs.use, theirs.namespaces) if theirs else (None, [])
        limit_to_recorded_facts(seeker, found, theirs.other_plugins if theirs else ())
    waiting = (_waiting(job, job.reason, places.get(job.key)) for job in queue.jobs if job.reason)
    found.waiting = sorted(waiting, key=lambda one: (one.place is None, one.place or 0, one.created_us or 0, one.job))
    found.afterwards = afterwards(seeker, moment, name, lambda d: isinstance(d, Bind | Evict) and d.queue == name, {})
    found.verdict = [_allocation(found.queue) + _shifted(found.use), _waits(found)]
    return found, position


def _waiting(job: Job, reason: str, place: int | None) -> WaitingInQueue:
    created_us = job.group.created_us if job.group else None
    return WaitingInQueue(place, job.key, job.priority, len(job.pending) + len(job.reserved), created_us, reason)


def _allocation(queue: QueueView) -> str:
    if queue.state == "Missing":
        return f"Queue {queue.name} does not exist, though jobs name it."
    resource = main_resource(queue.borrowed or queue.requested, queue.deserved)
    state = "" if queue.state == "Open" else f" is {queue.state}, and"
    uses = f"Queue {queue.name}{state} uses {amount_text(resource, queue.allocated)} {resource}"
    if resource in queue.borrowed:
        deserved, borrowed = amount_text(resource, queue.deserved), amount_text(resource, queue.borrowed)
        return f"{uses} and its deserved share is {deserved}, so it is borrowing {borrowed}."
    if resource in queue.deserved:
        return f"{uses}, and its deserved share is {amount_text(resource, queue.deserved)}."
    return f"{uses}."


def _shifted(use: QueueUse | None) -> str:
    return f" Past usage {shift_text(use, 'its deserved share')}." if use and use.deserved != use.unshifted else ""


def _waits(found: QueueExplanation) -> str:
    if not found.waiting:
        return "None of its jobs is waiting."
    [(reason, count)], total = Counter(one.reason for one in found.waiting).most_common(1), len(found.waiting)
    most = "" if count == total else ", most"
    text = f"{counted(total, 'job')} {is_or_are(total)} waiting{most} with the reason {reason}"
    if reason in _OWN_LIMITS:
        text += f", so the queue's {_OWN_LIMITS[Reason(reason)]} is the first obstacle"
    elif found.borrowers and not found.queue.borrowed and reason == Reason.NO_NODE_FITS:
        text += f", while {some(list(found.borrowers), 2)} {is_or_are(len(found.borrowers))} borrowing"
    return f"{text}. Use `--job {found.waiting[0].job}` to see what would start the first."
