"""Deciding a recorded history again, and comparing."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tephra_daemon.engine import ENGINE_VERSION, Engine
from tephra_events.encoding.codec import Entry, decode_decision
from tephra_events.encoding.history import History, RecordedSession
from tephra_events.errors import (
    BrokenChainError,
    DamagedArchiveError,
    GapError,
    LogError,
    MalformedEntryError,
    NewerFormatError,
    TephraError,
    TrimmedError,
)
from tephra_events.model.decisions import Decision, Discard, Evict, JobStatus
from tephra_replay.delegation import Part, ask, parts_by_release
from tephra_replay.forks import in_order
from tephra_replay.other_plugins import OtherPlugin, other_plugins
from tephra_replay.points import END, HistoryPoint
from tephra_replay.releases import Maker
from tephra_replay.seeker import HistorySeeker, Span, stamp_of

MOST_CHANGES_SHOWN = 20
_MOST_SESSIONS_BACK = 10
_MOST_STRETCHES_A_PART = 4
_MOST_STRETCHES_AN_EXCERPT = 32
_ENDLESS = 2**63
_WRONG_CHECKPOINT = "the checkpoint after that session does not match the state that the log leads to"


class Difference(NamedTuple):
    """The first decision of a session that came out differently. None stands for one that is not there."""

    session: int
    index_in_session: int
    recorded: Decision | None
    replayed: Decision | None
    altered: bool = False
    """Whether the stored bytes also fail the hash, so that the log is at fault and not the engine."""
    changes: Sequence[Entry] = ()
    """The last changes before it. If its session applied none, they are those of an earlier session."""
    change_count: int = 0


class Damage(NamedTuple):
    """A session at which the log is not intact."""

    session: int
    message: str


@dataclass
class Report:
    """The answer of `replay verify`: how much was verified, and the first failure."""

    sessions: int = 0
    changes: int = 0
    decisions: int = 0
    failure: Difference | Damage | None = None
    other_engine: list[Difference] = field(default_factory=list)
    """Sessions that another engine version decided differently. Replay goes on from what was recorded."""
    unreadable: LogError | None = None
    """Why the history could be read no further."""
    delegated: Counter[Maker] = field(default_factory=Counter)
    """How many sessions each other release decided again itself."""
    missing: Counter[Maker] = field(default_factory=Counter)
    """How many sessions of each other engine version this one decided in its place."""
    other_plugins: Counter[OtherPlugin] = field(default_factory=Counter)
    """In how many sessions each Python plugin was not as it is here."""
    other_plugin_sessions: list[int] = field(default_factory=list)
    """Those of them that could not be checked: it is missing, or its other version decides them differently."""
    notes: list[str] = field(default_factory=list)

    @property
    def unchecked(self) -> int:
        return len(self.other_engine) + len(self.other_plugin_sessions)

    def add(self, later: "Report") -> None:
        self.sessions += later.sessions
        self.changes += later.changes
        self.decisions += later.decisions
        self.failure, self.unreadable = later.failure, later.unreadable
        self.other_engine += later.other_engine
        self.delegated += later.delegated
        self.missing += later.missing
        self.other_plugins += later.other_plugins
        self.other_plugin_sessions += later.other_plugin_sessions
        self.notes += later.notes


class _TheirPlugin(OtherPlugin, frozen=True):
    sessions: int


class _TheirReport(Struct):
    """What `verify -o json` prints, in any release."""

    result: str
    sessions: int
    changes: int
    decisions: int
    session: int = 0
    index: int | None = None
    message: str = ""
    recorded: Decision | None = None
    replayed: Decision | None = None
    other_plugins: list[_TheirPlugin] = []
    other_plugin_sessions: list[int] = []

    def failure(self) -> Difference | Damage | None:
        if self.index is not None:
            return Difference(self.session, self.index, self.recorded, self.replayed, self.result == "damaged")
        return Damage(self.session, self.message) if self.result == "damaged" else None


def verify(history: History, *, shortcuts: bool = True) -> Report:
    """Stops at the first failure. A damaged archive file raises DamagedArchiveError."""
    report = verify_span(HistorySeeker(history), shortcuts=shortcuts)
    if report.unreadable:
        raise report.unreadable
    return report


def verify_span(
    seeker: HistorySeeker,
    since: HistoryPoint = END,
    until: HistoryPoint = END,
    *,
    processes: int = 1,
    shortcuts: bool = True,
) -> Report:
    """Without `until` the end is not looked for first, since the way there is what is being checked."""
    first, last = seeker.span(since, until) if until.given else (seeker.first(since), _ENDLESS)
    by_release = parts_by_release(seeker, Span(first, last))
    parts = [part for whole in by_release for part in _parts(seeker, whole, processes)]
    if len(parts) == 1:
        return _with_changes(seeker, _verify_part(seeker, parts[0], first, shortcuts))
    total = Report()
    checks = (partial(_verify_in_worker, seeker, part, first, shortcuts) for part in parts)
    with closing(in_order(checks, processes)) as reports:
        for report in reports:
            total.add(report)
            if total.failure or total.unreadable:
                break
            seeker.show_progress(lambda: _how_far(seeker, first + total.sessions - 1, last))
    seeker.notes += total.notes
    return _with_changes(seeker, total)


def _parts(seeker: HistorySeeker, whole: Part, processes: int) -> list[Part]:
    """Each ends by comparing its state with the checkpoint that the next starts from, so they can run side by side."""
    stretches = seeker.stretches(whole.span) if processes > 1 or whole.maker else [whole.span]
    size = max(1, min(_MOST_STRETCHES_A_PART, len(stretches) // (4 * processes)))
    if whole.maker:  # another release is slow to start
        size = min(_MOST_STRETCHES_AN_EXCERPT, math.ceil(len(stretches) / processes))
    spans = (Span(stretches[i].first, stretches[i : i + size][-1].last) for i in range(0, len(stretches), size))
    return [Part(span, whole.maker) for span in spans]


def _verify_in_worker(seeker: HistorySeeker, part: Part, first: int, shortcuts: bool) -> Report:
    silent = seeker.silent()
    report = _verify_part(silent, part, first, shortcuts)
    report.notes = silent.notes
    return report


def _verify_part(seeker: HistorySeeker, part: Part, first: int, shortcuts: bool) -> Report:
    with suppress(LogError):  # the verifier meets it too, and says where
        if part.maker and (report := _delegated(seeker, part.span, part.maker)):
            return report
    return _Verifier(seeker, part.span, first, shortcuts).run()


def _delegated(seeker: HistorySeeker, span: Span, maker: Maker) -> Report | None:
    upgraded = _engine_changes_after(seeker, span.last, maker.engine)
    words = "verify", f"--since={span.first}", f"--until={span.last}", "--processes=1"
    theirs = ask(seeker, maker, span, words, _TheirReport, last_checkpoint=not upgraded)
    if theirs is None:
        return None
    failure, stored = theirs.failure(), seeker.checkpoint_after(span.last) if upgraded else None
    if not failure and stored and stored.position.hash != seeker.closed(span.last).hash:
        failure = Damage(span.last, _WRONG_CHECKPOINT)
    return Report(
        theirs.sessions,
        theirs.changes,
        theirs.decisions,
        failure,
        delegated=Counter({maker: theirs.sessions}),
        other_plugins=Counter({OtherPlugin(p.name, p.recorded, p.here): p.sessions for p in theirs.other_plugins}),
        other_plugin_sessions=theirs.other_plugin_sessions,
    )


def _engine_changes_after(seeker: HistorySeeker, number: int, engine: int) -> bool:
    """Then the checkpoint between is the new engine's, which may keep other things in mind."""
    try:
        return seeker.closed(number + 1).engine != engine
    except LogError:
        return False


def _how_far(seeker: HistorySeeker, number: int, last: int) -> str:
    try:
        return f"verifying: session {number:,} of {min(seeker.end.session, last):,}"
    except TephraError:
        return f"verifying: session {number:,}"


def _with_changes(seeker: HistorySeeker, report: Report) -> Report:
    """For the differences that are shown."""
    if isinstance(report.failure, Difference):
        report.failure = _and_changes_before(seeker, report.failure)
    report.other_engine[:1] = [_and_changes_before(seeker, difference) for difference in report.other_engine[:1]]
    return report


def _and_changes_before(seeker: HistorySeeker, difference: Difference) -> Difference:
    span = Span(max(difference.session - _MOST_SESSIONS_BACK, seeker.starts[0].session + 1), difference.session)
    changes: Sequence[Entry] = ()
    with suppress(LogError):
        for session in seeker.sessions(span):
            changes = session.changes or changes
    return difference._replace(changes=changes[-MOST_CHANGES_SHOWN:], change_count=len(changes))


class _Verifier:
    def __init__(self, seeker: HistorySeeker, span: Span, first_of_all: int, shortcuts: bool) -> None:
        self._seeker, self._span, self._first_of_all, self._shortcuts = seeker, span, first_of_all, shortcuts
        self._engine, self._report = Engine(seeker.checkpoint_before(span.first), shortcuts=shortcuts), Report()
        self._later_starts = {start.session: start for start in seeker.starts[1:]}

    def run(self) -> Report:
        try:
            self._check_all()
        except (DamagedArchiveError, NewerFormatError, TrimmedError) as error:
            intact = self._engine.position.session
            so_far = f"; the log is verified up to session {intact}" if intact >= self._first_of_all else ""
            self._report.unreadable = self._seeker.with_advice(type(error)(f"{error}{so_far}"), intact)
        except (BrokenChainError, GapError, MalformedEntryError) as error:
            self._report.failure = Damage(self._engine.position.session + 1, str(error))
        return self._report

    def _check_all(self) -> None:
        seeker, report, span = self._seeker, self._report, self._span
        for session in seeker.sessions_from(seeker.start_before(span.first)):
            if self._engine.position.session + 1 < span.first:
                self._engine.recover(session)
                continue
            report.failure = self._decisions(session) or self._checkpoint(session)
            if report.failure:
                return
            report.sessions += 1
            report.changes += len(session.changes)
            report.decisions += len(session.decisions)
            seeker.show_progress(lambda: _how_far(seeker, self._engine.position.session, span.last))
            if self._engine.position.session == span.last:
                return
        if span.last != _ENDLESS:
            raise seeker.gap_at(self._engine.position.session + 1)

    def _decisions(self, session: RecordedSession) -> Difference | None:
        difference = verify_session(self._engine, session)
        if difference and difference.altered:
            return difference
        report, maker = self._report, Maker.of(session.closed)
        others = other_plugins(self._engine, session.closed)
        report.other_plugins.update(others)
        if not maker.has_this_engine:
            report.missing[maker] += 1
        if others and (difference or any(other.is_missing for other in others)):
            report.other_plugin_sessions.append(session.closed.session)
        elif maker.has_this_engine:
            return difference
        elif difference:
            report.other_engine.append(difference)
        return None

    def _checkpoint(self, session: RecordedSession) -> Damage | None:
        """Seeking trusts the later checkpoints, which the hash does not cover."""
        seeker, position = self._seeker, self._engine.position
        start = self._later_starts.get(position.session)
        if start and (stored := seeker.checkpoint_at(start)) != self._engine.checkpoint():
            is_ours = session.closed.engine == ENGINE_VERSION
            is_ours = is_ours and not _engine_changes_after(seeker, position.session, ENGINE_VERSION)
            if is_ours or replace(stored.position, progressed=position.progressed) != position:
                return Damage(position.session, _WRONG_CHECKPOINT)
            self._engine = Engine(stored, shortcuts=self._shortcuts)  # an upgraded daemon started from it too
        return None


def verify_session(engine: Engine, session: RecordedSession) -> Difference | None:
    """Whatever comes out, the engine goes on from what was recorded."""
    closed, number = session.closed, engine.position.session + 1
    if closed.session != number:
        raise GapError(f"session {number} is missing")
    recorded = [decode_decision(entry) for entry in session.decisions]
    engine.fold_all(session.changes)
    draft = engine.decide(stamp_of(closed))
    difference = _first_difference(number, recorded[:-1], draft.decisions)
    if not difference and (replayed := draft.with_searches(closed)) != closed:
        difference = Difference(number, closed.index, closed, replayed)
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
