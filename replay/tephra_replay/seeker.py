"""Finding a point in a history, and restoring the engine there from the nearest checkpoint."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple, NoReturn, TypeVar

from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.session.recorder import Stamp
from tephra_events.encoding.codec import Entry, decode_decision, readable_change
from tephra_events.encoding.history import History, RecordedSession
from tephra_events.errors import DamagedArchiveError, GapError, InputError, LogError, TrimmedError
from tephra_events.model.changes import Withdrawn
from tephra_events.model.checkpoint import Checkpoint, Position
from tephra_events.model.decisions import Decision, SessionClosed
from tephra_events.model.times import DAY_US, MINUTE_US, format_time
from tephra_replay.forks import Patience
from tephra_replay.formatting import duration
from tephra_replay.points import END, HistoryPoint
from tephra_replay.releases import Maker, Releases

_Item = TypeVar("_Item")
ShowProgress = Callable[[Callable[[], str]], None]
"""It is handed a function that makes the text, since most steps show nothing."""
WITHDRAWN = Withdrawn.__name__.encode()
"""The type of such an entry, as it is stored."""
_OBSERVED = "for some or all of this time the bridge was only observing, so decisions were not carried out"


class Span(NamedTuple):
    """A range of session numbers. Both ends are included."""

    first: int
    last: int

    @property
    def is_empty(self) -> bool:
        return self.first > self.last


class Moment(NamedTuple):
    """The state after a session, at a time before the next. An earlier time stands for that of the session."""

    session: int
    time_us: int = 0


class HistorySeeker:
    """Random access to a history. One whose end is damaged is read as far as it is intact, and `notes` says so."""

    def __init__(
        self,
        history: History,
        progress: ShowProgress = lambda _: None,
        now_us: int | None = None,
        releases: Releases | None = None,
    ) -> None:
        """A time ago counts from `now_us`, or without it from the last session."""
        self.history, self.show_progress, self.now_us = history, progress, now_us
        self.releases = Releases() if releases is None else releases
        self.notes: list[str] = []
        self.is_truncated = False
        self._last_found: SessionClosed | None = None
        self.patience = Patience()
        """For the trials of what would happen."""

    @cached_property
    def starts(self) -> list[Position]:
        return list(self.history.starts())

    @cached_property
    def end(self) -> SessionClosed:
        return self._last_closed(END) or self._fail_as_empty()

    def _fail_as_empty(self) -> NoReturn:
        trimmed = f" left: sessions 1 to {self.starts[0].session} are in the daemon's archive, so pass its --data-dir"
        _fail(f"the log has no sessions{trimmed * bool(self.starts[0].session)}")

    def silent(self) -> "HistorySeeker":
        """A copy for a forked process, which shows no progress and has its own notes."""
        seeker = copy.copy(self)
        seeker.show_progress, seeker.notes = lambda _: None, []
        return seeker

    def absolute(self, point: HistoryPoint) -> HistoryPoint:
        """A time ago or a time of day becomes a time. The latter is the last such time that the history has."""
        if point.ago_us is None and point.clock_us is None:
            return point
        now_us = self.end.time_us if self.now_us is None else self.now_us
        found = point.counted_from(now_us)
        if point.clock_us is not None and found.is_before(self.closed(self.starts[0].session + 1)):
            later = point.counted_from(now_us + DAY_US)
            start_us = self.closed(self.starts[0].session + 1).time_us
            if (later.time_us or 0) - now_us < start_us - (found.time_us or 0):
                return later
        return found

    def last(self, point: HistoryPoint) -> int:
        """The last session at or before a point."""
        if not point.given:
            return self.end.session
        point = self.absolute(point)
        closed = self._last_closed(point)
        if closed is None:
            first = next(self.history.sessions(), None) or self._fail_as_empty()
            _fail(f"{point.flag}: the log starts later, with {_session_text(first.closed)}")
        if point.session not in (None, closed.session):
            _fail(f"{point.flag}: the log ends with {_session_text(closed)}")
        horizon_us = closed.time_us if self.now_us is None else self.now_us
        if point.time_us is not None and point.time_us > horizon_us + MINUTE_US and closed == self.end:
            gap = duration(point.time_us - closed.time_us)
            self.notes.append(f"{point.flag}: the log ends {gap} before that, with {_session_text(closed)}")
        return closed.session

    def moment(self, point: HistoryPoint) -> Moment:
        number, asked_us = self.last(point), self.absolute(point).time_us
        horizon_us = self.end.time_us if self.now_us is None else self.now_us
        return Moment(number, min(asked_us or 0, horizon_us))

    def last_or_start(self, point: HistoryPoint) -> int:
        """As `last`, but with no point, or one before the first session, where the history starts."""
        if point.given and self._last_closed(self.absolute(point)):
            return self.last(point)
        if point.given and point.session != self.starts[0].session:
            self.notes.append(f"{point.flag}: the log starts later, so its start is used instead")
        return self.starts[0].session

    def first(self, point: HistoryPoint) -> int:
        """The first session at or after a point."""
        point, earliest = self.absolute(point), self.starts[0].session + 1
        if point.time_us is not None:
            before = self._last_closed(HistoryPoint(time_us=point.time_us - 1))
            number = before.session + 1 if before else earliest
        else:
            number = max(point.session or 0, earliest)
        if point.given and number > self.end.session:
            _fail(f"{point.flag}: the log ends with {_session_text(self.end)}")
        return number

    def span(self, since: HistoryPoint = END, until: HistoryPoint = END) -> Span:
        if since.clock_us is not None and until.clock_us is not None:  # they are less than a day apart
            since = self.absolute(since)
            until = until.following(since.time_us or 0)
        span = Span(self.first(since), self.last(until))
        if span.is_empty:
            _fail("there is no session between --since and --until")
        return span

    def sessions(self, span: Span) -> Iterator[RecordedSession]:
        if span.is_empty:
            return
        start = self.start_before(span.first)
        number = start.session
        try:
            for number, session in enumerate(self.sessions_from(start), start.session + 1):
                if number >= span.first:
                    yield session
                if number == span.last:
                    return
        except LogError as error:
            raise self.with_advice(error, number) from None
        raise self.gap_at(number + 1)

    def sessions_from(self, start: Position) -> Iterator[RecordedSession]:
        """All the sessions after one of `starts`."""
        number = start.session + 1
        try:
            for session in self.history.since(start).sessions():
                yield session
                number += 1
        except GapError as gap:
            raise self.gap_at(number, gap) from None

    def gap_at(self, number: int, gap: GapError | None = None) -> GapError:
        """The error for a session that is not there. It is no damage if the daemon has trimmed it meanwhile."""
        from tephra_events.redis_log.streams import LiveHistory  # reading an archive does not load the Redis client

        if isinstance(self.history, LiveHistory) and (oldest := self.history.log.first_session()) > number:
            cause = f"the daemon trimmed session {number} from Redis while this command was reading"
            return TrimmedError(f"{cause}; run it again, or pass the daemon's --data-dir", oldest, number)
        return gap or GapError(f"session {number} is missing")

    def play(self, span: Span, doing: str) -> Iterator[RecordedSession]:
        """As `sessions`, with progress shown."""
        return self._counting(self.sessions(span), span.last - span.first + 1, doing, " sessions")

    def note_if_observed(self, changes: Iterable[Entry]) -> None:
        """Add a note if the last of these changes that withdraws decisions is a trial's."""
        withdrawals = [entry for entry in changes if entry.type == WITHDRAWN]
        if withdrawals and isinstance(last := readable_change(withdrawals[-1]), Withdrawn) and last.observing:
            self.notes += [] if _OBSERVED in self.notes else [_OBSERVED]

    def counting(self, items: Sequence[_Item], doing: str) -> Iterator[_Item]:
        return self._counting(items, len(items), doing, "")

    def _counting(self, items: Iterable[_Item], total: int, doing: str, unit: str) -> Iterator[_Item]:
        for done, item in enumerate(items):
            self.show_progress(partial(_how_far, doing, done, total, unit))
            yield item

    def engine_after(self, number: int) -> Engine:
        try:
            engine = Engine(self.checkpoint_before(number + 1))
        except DamagedArchiveError:
            engine = Engine(self.checkpoint_before(number))  # the damage may lie just after the session
        for session in self.play(Span(engine.position.session + 1, number), "seeking"):
            engine.recover(session)
        return engine

    def engine_before(self, number: int, engine: Engine | None = None) -> tuple[Engine, RecordedSession]:
        """With that session's changes applied and nothing decided. `engine` is used if that is the shorter way."""
        if engine is None or not self.start_before(number).session <= engine.position.session < number:
            engine = Engine(self.checkpoint_before(number))
        for session in self.play(Span(engine.position.session + 1, number), "seeking"):
            if engine.position.session + 1 < number:
                engine.recover(session)
        engine.fold_all(session.changes)
        return engine, session

    def start_before(self, number: int) -> Position:
        return next((start for start in reversed(self.starts) if start.session < number), self.starts[0])

    def checkpoint_before(self, number: int) -> Checkpoint:
        start = self.start_before(number)
        try:
            return self.checkpoint_at(start)
        except DamagedArchiveError as error:
            raise self.with_advice(error, start.session) from None

    def checkpoint_at(self, start: Position) -> Checkpoint:
        try:
            return self.history.since(start).checkpoint()
        except GapError as gap:
            raise self.gap_at(start.session + 1, gap) from None

    def checkpoint_after(self, number: int) -> Checkpoint | None:
        """The one that is stored right after that session, if any is."""
        return self.checkpoint_before(number + 1) if number in self._checkpointed else None

    @cached_property
    def _checkpointed(self) -> set[int]:
        return {start.session for start in self.starts}

    def closed(self, number: int) -> SessionClosed:
        if not (self._last_found and self._last_found.session == number):
            self._last_found = next(self.sessions(Span(number, number))).closed
        return self._last_found

    def maker(self, number: int) -> Maker:
        """Of that session. For the state in which the history starts, of its first."""
        return Maker.of(self.closed(max(number, self.starts[0].session + 1)))

    def stretches(self, span: Span) -> list[Span]:
        """The span, cut at every checkpoint."""
        cuts = [start.session for start in self.starts if span.first <= start.session < span.last]
        return [Span(a + 1, b) for a, b in zip([span.first - 1, *cuts], [*cuts, span.last], strict=True)]

    def narrowed(self, span: Span, kind: str, keys: Iterable[str]) -> Span:
        """The span without sessions at its ends that are known not to bear on these jobs, or on these Node objects.

        Nothing is known of a plain history. The console has an index, and may even leave nothing.
        """
        return span

    def with_advice(self, error: LogError, intact: int) -> LogError:
        """`intact` is the last session that could be read before the error."""
        if isinstance(error, TrimmedError):
            return error
        ways = [f"--until {intact} reads what comes before"] if intact > self.starts[0].session else []
        later = (start for start in self.starts[1:] if start.session >= intact and self._is_readable(start))
        if start := next(later, None):
            ways.append(f"--since {start.session + 1} reads what comes after")
        return type(error)(f"{error}; {', and '.join(ways)}") if ways else error

    def _is_readable(self, start: Position) -> bool:
        try:
            later = self.history.since(start)
            return bool(later.checkpoint() and next(later.sessions(), None))
        except LogError:
            return False

    def _last_closed(self, point: HistoryPoint) -> SessionClosed | None:
        """This applies no session. A checkpoint that no session follows in time sends the search further back."""
        damage = None
        for start in reversed([start for start in self.starts if not point.is_before(start)]):
            found, error = self._scan(start, point)
            damage = damage or error
            if found:
                if damage:
                    self._accept_damage(damage, found, point)
                self._last_found = found  # it is likely to be asked for next, which would take the same scan
                return found
        if damage:
            raise self.with_advice(damage, self.starts[0].session)
        return None

    def _scan(self, start: Position, point: HistoryPoint) -> tuple[SessionClosed | None, LogError | None]:
        found = None
        try:
            for session in self.sessions_from(start):
                closed = session.closed
                if point.is_before(closed):
                    break
                found = closed
                if point.session == closed.session:
                    break
        except LogError as error:
            return found, error
        return found, None

    def _accept_damage(self, damage: LogError, found: SessionClosed, point: HistoryPoint) -> None:
        if point.session is not None and point.session > found.session:
            raise self.with_advice(damage, found.session)
        if point.session is None:
            self.notes.append(f"{damage}; it was read as far as {_session_text(found)}")
            self.is_truncated = True


def stamp_of(closed: SessionClosed) -> Stamp:
    return Stamp(closed.log_id, closed.session, closed.time_us)


def close_as_recorded(engine: Engine, session: RecordedSession) -> list[Decision]:
    decisions = [decode_decision(entry) for entry in session.decisions]
    engine.close_as_recorded(session.decisions, decisions)
    return decisions


def _how_far(doing: str, done: int, total: int, unit: str) -> str:
    return f"{doing}: {done:,} of {total:,}{unit} ({100 * done // total}%)"


def _session_text(closed: SessionClosed) -> str:
    return f"session {closed.session} at {format_time(closed.time_us)}"


def _fail(message: str) -> NoReturn:
    raise InputError(message)
