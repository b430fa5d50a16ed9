"""What happened just after the moment in question. Whoever asks about 03:12 may well mean 03:12:40."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import groupby, islice

from msgspec import Struct

from tephra_events.encoding.codec import decode_decision
from tephra_events.errors import LogError
from tephra_events.model.decisions import Bind, Evict, JobStatus, Release, Reserve
from tephra_events.model.times import MINUTE_US
from tephra_events.text import counted
from tephra_replay.explain.node_states import HAPPENED, State, reports_in
from tephra_replay.formatting import some
from tephra_replay.seeker import HistorySeeker, Moment, Span
from tephra_replay.subjects import AboutJob, key_bytes

_WINDOW_US = 5 * MINUTE_US
_MOST_EVENTS = 10


class Event(Struct, frozen=True):
    """Something that a later session applied or decided, in words."""

    session: int
    time_us: int
    text: str


def afterwards(
    seeker: HistorySeeker, moment: Moment, key: str, concerns: Callable[[AboutJob], bool], nodes: Mapping[str, State]
) -> list[Event]:
    """The decisions that name `key` and that it `concerns`, and changes to these nodes, which are in these states."""
    found: list[Event] = []
    with suppress(LogError):  # the question was not about those sessions
        for event in islice(_events(seeker, moment, key_bytes(key), concerns, dict(nodes)), _MOST_EVENTS):
            found += [] if found and found[-1].text == event.text else [event]
    return found


def _events(
    seeker: HistorySeeker, moment: Moment, key: bytes, concerns: Callable[[AboutJob], bool], nodes: dict[str, State]
) -> Iterator[Event]:
    for session in seeker.sessions(Span(moment.session + 1, seeker.silent().end.session)):
        closed = session.closed
        if closed.time_us > moment.time_us + _WINDOW_US:
            return
        for name, state, time_us in reports_in(session.changes, nodes):
            if state != nodes[name]:
                yield Event(closed.session, time_us, f"node {name} {HAPPENED[state]}")
            nodes[name] = state
        decoded = (decode_decision(entry) for entry in session.decisions if key in entry.data)
        decisions = (d for d in decoded if isinstance(d, AboutJob) and concerns(d))
        for _, alike in groupby(decisions, lambda d: (type(d), d.job)):
            if text := _in_words(list(alike)):
                yield Event(closed.session, closed.time_us, text)


def _in_words(alike: Sequence[AboutJob]) -> str:
    first = alike[0]
    if isinstance(first, JobStatus):
        return f"{first.job} was waiting with the reason {first.reason}" if first.reason else ""
    if not isinstance(first, Bind | Evict | Reserve | Release):
        return ""
    pods = first.pod if len(alike) == 1 else f"{counted(len(alike), 'pod')} of {first.job}"
    was = "was" if len(alike) == 1 else "were"
    nodes = some(list(dict.fromkeys(getattr(decision, "node", "") for decision in alike)), 2)
    if isinstance(first, Evict) and first.destination:
        destinations = dict.fromkeys(decision.destination for decision in alike if isinstance(decision, Evict))
        return f"{pods} {was} moved to {some(list(destinations), 2)} for {first.for_job}"
    if isinstance(first, Evict):
        return f"{pods} {was} evicted ({first.cause}){f' for {first.for_job}' if first.for_job else ''}"
    if isinstance(first, Release):
        return f"{pods} {was} no longer pipelined ({first.reason})"
    return f"{pods} {was} {'bound' if isinstance(first, Bind) else 'pipelined'} to {nodes}"
