"""Deciding a recorded history again, and comparing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

from msgspec.structs import replace

from tephra_daemon.engine import ENGINE_VERSION, Engine
from tephra_events.codec import Entry, decode_decision
from tephra_events.decisions import Decision, Discard, Evict, JobStatus
from tephra_events.errors import (
    BrokenChainError,
    DamagedArchiveError,
    GapError,
    LogError,
    MalformedEntryError,
    NewerFormatError,
)
from tephra_events.history import History, RecordedSession
from tephra_replay.moments import END, Moment
from tephra_replay.tape import Tape, stamp_of

MOST_CHANGES_SHOWN = 20


class Difference(NamedTuple):
    """The first decision of a session that came out differently. None stands for one that is not there."""

    session: int
    index_in_session: int
    recorded: Decision | None
    replayed: Decision | None
    altered: bool = False
    """Whether the stored bytes also fail the hash, so that the log is at fault and not the engine."""
    changes: Sequence[Entry] = ()
    """The last changes before it. A session that folded none follows from the one before."""
    change_count: int = 0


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
    return verify_tape(Tape(history), shortcuts=shortcuts)


def verify_tape(tape: Tape, since: Moment = END, until: Moment = END, *, shortcuts: bool = True) -> Report:
    """Without `until` the end is not looked for first, since the way there is what is being checked."""
    first, last = tape.span(since, until) if until.given else (tape.first(since), None)
    history = tape.history.since(tape.start_before(first))
    engine, report = Engine(tape.checkpoint_before(first), shortcuts=shortcuts), Report()
    try:
        _verify_sessions(tape, history, engine, range(first, (last or 2**63) + 1), report)
    except (BrokenChainError, GapError, MalformedEntryError) as error:
        report.failure = Damage(engine.position.session + 1, str(error))
    except (DamagedArchiveError, NewerFormatError) as error:
        so_far = f"; the {report.sessions} sessions before that verify" if report.sessions else ""
        raise tape.with_advice(type(error)(f"{error}{so_far}"), engine.position.session) from None
    return report


def _verify_sessions(tape: Tape, history: History, engine: Engine, wanted: range, report: Report) -> None:
    later_starts = {start.session: start for start in tape.starts[1:]}
    changes: Sequence[Entry] = ()
    for session in history.sessions():
        changes, number = session.changes or changes, engine.position.session + 1
        if number < wanted.start:
            engine.recover(session)
            continue
        own_version = session.closed.engine == ENGINE_VERSION
        if difference := verify_session(engine, session):
            difference = difference._replace(changes=changes[-MOST_CHANGES_SHOWN:], change_count=len(changes))
            if own_version or difference.altered:
                report.failure = difference
                return
            report.other_engine.append(difference)
        # Seeking trusts the later checkpoints, which the hash does not cover.
        start = later_starts.get(number)
        if start and own_version and tape.history.since(start).checkpoint() != engine.checkpoint():
            report.failure = Damage(number, "the checkpoint after it is not the state that the log leads to")
            return
        report.sessions += 1
        report.changes += len(session.changes)
        report.decisions += len(session.decisions)
        tape.report(lambda: f"verifying: session {engine.position.session:,}{_out_of(tape, wanted)}")
        if number + 1 not in wanted:
            return


def _out_of(tape: Tape, wanted: range) -> str:
    try:
        return f" of {min(tape.end.session, wanted.stop - 1):,}"
    except LogError:
        return ""


def verify_session(engine: Engine, session: RecordedSession) -> Difference | None:
    """Whatever comes out, the engine goes on from what was recorded."""
    closed, number = session.closed, engine.position.session + 1
    if closed.session != number:
        raise GapError(f"session {number} is missing")
    recorded = [decode_decision(entry) for entry in session.decisions]
    for entry in session.changes:
        engine.fold(entry)
    draft = engine.decide(stamp_of(closed))
    difference = _first_difference(number, recorded[:-1], draft.decisions)
    if difference:
        draft.undo()
    try:
        engine.close_as_recorded(session.decisions, recorded)
    except BrokenChainError:
        if difference is None:
            raise
        return difference._replace(altered=True)
    return difference


def same_decision(old: Decision | None, new: Decision | None) -> bool:
    return old == new or _without_text(old) == _without_text(new)


def _first_difference(session: int, recorded: Sequence[Decision], replayed: Sequence[Decision]) -> Difference | None:
    if recorded == replayed:
        return None
    for index, (old, new) in enumerate(zip_longest(recorded, replayed)):
        if not same_decision(old, new):
            return Difference(session, index, old, new)
    return None


def _without_text(decision: Decision | None) -> Decision | None:
    return replace(decision, message="") if isinstance(decision, Evict | Discard | JobStatus) else decision
