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
    MalformedEntryError,
    NewerFormatError,
    TephraError,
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
    check = _Check(tape, range(first, (last or 2**63) + 1), shortcuts)
    report = check.report
    try:
        check.run()
    except (BrokenChainError, GapError, MalformedEntryError) as error:
        report.failure = Damage(check.engine.position.session + 1, str(error))
    except (DamagedArchiveError, NewerFormatError) as error:
        so_far = f"; all is verified up to session {check.engine.position.session}" if report.sessions else ""
        raise tape.with_advice(type(error)(f"{error}{so_far}"), check.engine.position.session) from None
    return report


class _Check:
    def __init__(self, tape: Tape, wanted: range, shortcuts: bool) -> None:
        self._tape, self._wanted, self._shortcuts = tape, wanted, shortcuts
        self.engine, self.report = Engine(tape.checkpoint_before(wanted.start), shortcuts=shortcuts), Report()
        self._later_starts = {start.session: start for start in tape.starts[1:]}

    def run(self) -> None:
        tape, report = self._tape, self.report
        changes: Sequence[Entry] = ()
        for session in tape.history.since(tape.start_before(self._wanted.start)).sessions():
            changes = session.changes or changes
            if self.engine.position.session + 1 < self._wanted.start:
                self.engine.recover(session)
                continue
            report.failure = self._decisions(session, changes) or self._checkpoint(session)
            if report.failure:
                return
            report.sessions += 1
            report.changes += len(session.changes)
            report.decisions += len(session.decisions)
            tape.report(self._how_far)
            if self.engine.position.session + 1 not in self._wanted:
                return

    def _decisions(self, session: RecordedSession, changes: Sequence[Entry]) -> Difference | None:
        if difference := verify_session(self.engine, session):
            difference = difference._replace(changes=changes[-MOST_CHANGES_SHOWN:], change_count=len(changes))
            if difference.altered or session.closed.engine == ENGINE_VERSION:
                return difference
            self.report.other_engine.append(difference)
        return None

    def _checkpoint(self, session: RecordedSession) -> Damage | None:
        """Seeking trusts the later checkpoints, which the hash does not cover."""
        start = self._later_starts.get(self.engine.position.session)
        if start and (stored := self._tape.history.since(start).checkpoint()) != self.engine.checkpoint():
            if session.closed.engine == ENGINE_VERSION or stored.position != self.engine.position:
                return Damage(start.session, "the checkpoint after it is not the state that the log leads to")
            self.engine = Engine(stored, shortcuts=self._shortcuts)  # an upgraded daemon started from it too
        return None

    def _how_far(self) -> str:
        done = f"verifying: session {self.engine.position.session:,}"
        try:
            return f"{done} of {min(self._tape.end.session, self._wanted.stop - 1):,}"
        except TephraError:
            return done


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


def _same(old: Decision | None, new: Decision | None) -> bool:
    return old == new or _without_text(old) == _without_text(new)


def _first_difference(session: int, recorded: Sequence[Decision], replayed: Sequence[Decision]) -> Difference | None:
    if recorded == replayed:
        return None
    for index, (old, new) in enumerate(zip_longest(recorded, replayed)):
        if not _same(old, new):
            return Difference(session, index, old, new)
    return None


def _without_text(decision: Decision | None) -> Decision | None:
    return replace(decision, message="") if isinstance(decision, Evict | Discard | JobStatus) else decision
