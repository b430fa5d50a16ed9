"""Deciding a recorded history again, and comparing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

from msgspec.structs import replace

from tephra_daemon.engine import ENGINE_VERSION, Engine
from tephra_daemon.scheduler.recorder import Stamp
from tephra_events.codec import decode_decision
from tephra_events.decisions import Decision, Discard, Evict, JobStatus
from tephra_events.errors import BrokenChainError, GapError, MalformedEntryError
from tephra_events.history import History, RecordedSession


class Difference(NamedTuple):
    """The first decision of a session that came out differently. None stands for one that is not there."""

    session: int
    index_in_session: int
    recorded: Decision | None
    replayed: Decision | None
    altered: bool = False
    """Whether the stored bytes also fail the hash, so that the log is at fault and not the engine."""


class Damage(NamedTuple):
    session: int
    message: str


@dataclass
class Report:
    sessions: int = 0
    changes: int = 0
    decisions: int = 0
    failure: Difference | Damage | None = None
    other_engine: list[Difference] = field(default_factory=list)
    """Sessions that another engine version decided differently. Replay goes on from what was recorded."""


def verify(history: History, *, shortcuts: bool = True) -> Report:
    """Stops at the first failure. A damaged archive file raises DamagedArchiveError."""
    engine, report = Engine(history.checkpoint(), shortcuts=shortcuts), Report()
    try:
        for session in history.sessions():
            report.failure = _verify_session(engine, session, report)
            if report.failure:
                break
            report.sessions += 1
            report.changes += len(session.changes)
            report.decisions += len(session.decisions)
    except (BrokenChainError, GapError, MalformedEntryError) as error:
        report.failure = Damage(engine.position.session + 1, str(error))
    return report


def _verify_session(engine: Engine, session: RecordedSession, report: Report) -> Difference | None:
    closed, number = session.closed, engine.position.session + 1
    if closed.session != number:
        raise GapError(f"session {number} is missing")
    recorded = [decode_decision(entry) for entry in session.decisions]
    for entry in session.changes:
        engine.fold(entry)
    draft = engine.decide(Stamp(closed.log_id, number, closed.time_us))
    difference = _first_difference(number, recorded[:-1], draft.decisions)
    if difference:
        draft.undo()
    try:
        engine.close_as_recorded(session.decisions, recorded)
    except BrokenChainError:
        if difference is None:
            raise
        return difference._replace(altered=True)
    if difference and closed.engine != ENGINE_VERSION:
        report.other_engine.append(difference)
        return None
    return difference


def _first_difference(session: int, recorded: Sequence[Decision], replayed: Sequence[Decision]) -> Difference | None:
    for index, (old, new) in enumerate(zip_longest(recorded, replayed)):
        if old != new and _without_text(old) != _without_text(new):
            return Difference(session, index, old, new)
    return None


def _without_text(decision: Decision | None) -> Decision | None:
    return replace(decision, message="") if isinstance(decision, Evict | Discard | JobStatus) else decision
