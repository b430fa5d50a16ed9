"""Finding a moment in a history, and winding the engine there from the nearest checkpoint."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple, NoReturn, TypeVar

from tephra_daemon.engine import Engine
from tephra_daemon.scheduler.session.recorder import Stamp
from tephra_events.encoding.codec import decode_decision
from tephra_events.encoding.history import History, RecordedSession
from tephra_events.errors import DamagedArchiveError, GapError, InputError, LogError
from tephra_events.model.checkpoint import Checkpoint, Position
from tephra_events.model.decisions import Decision, SessionClosed
from tephra_events.model.times import MINUTE_US, format_time
from tephra_replay.moments import END, Moment
from tephra_replay.phrases import duration

_Engine = TypeVar("_Engine", bound=Engine)
_Item = TypeVar("_Item")
ShowProgress = Callable[[Callable[[], str]], None]
"""It is handed a function that makes the text, since most steps show nothing."""


class Span(NamedTuple):
    """Session numbers. Both are included."""

    first: int
    last: int


class HistorySeeker:
    """A history whose end is damaged is read as far as it is intact, and `notes` says so."""

    def __init__(self, history: History, progress: ShowProgress = lambda _: None, now_us: int | None = None) -> None:
        """A time ago counts from `now_us`, or without it from the last session."""
        self.history, self.show_progress, self.now_us = history, progress, now_us
        self.notes: list[str] = []
        self.is_cut_short = False

    @cached_property
    def starts(self) -> list[Position]:
        return list(self.history.starts())

    @cached_property
    def end(self) -> SessionClosed:
        return self._last_closed(END) or _fail("the log has no sessions")

    def silent(self) -> "HistorySeeker":
        """For a forked process. It has its own notes."""
        seeker = copy.copy(self)
        seeker.show_progress, seeker.notes = lambda _: None, []
        return seeker

    def absolute(self, moment: Moment) -> Moment:
        """A time ago becomes a time."""
        if moment.ago_us is None:
            return moment
        now_us = self.end.time_us if self.now_us is None else self.now_us
        return Moment(time_us=now_us - moment.ago_us, flag=moment.flag)

    def last(self, moment: Moment) -> int:
        """The last session at or before a moment."""
        if not moment.given:
            return self.end.session
        moment = self.absolute(moment)
        closed = self._last_closed(moment)
        if closed is None:
            first = next(self.history.sessions(), None) or _fail("the log has no sessions")
            _fail(f"{moment.flag}: the log starts later, with {_named(first.closed)}")
        if moment.session not in (None, closed.session):
            _fail(f"{moment.flag}: the log ends with {_named(closed)}")
        horizon_us = closed.time_us if self.now_us is None else self.now_us
        if moment.time_us is not None and moment.time_us > horizon_us + MINUTE_US and closed == self.end:
            gap = duration(moment.time_us - closed.time_us)
            self.notes.append(f"{moment.flag}: the log ends {gap} before that, with {_named(closed)}")
        return closed.session

    def last_or_start(self, moment: Moment) -> int:
        """As `last`, but with no moment, or one before the first session, where the history starts."""
        if moment.given and self._last_closed(self.absolute(moment)):
            return self.last(moment)
        if moment.given and moment.session != self.starts[0].session:
            self.notes.append(f"{moment.flag}: the log starts later, so its start is taken")
        return self.starts[0].session

    def first(self, moment: Moment) -> int:
        """The first session at or after a moment."""
        moment, earliest = self.absolute(moment), self.starts[0].session + 1
        if moment.time_us is not None:
            before = self._last_closed(Moment(time_us=moment.time_us - 1))
            number = before.session + 1 if before else earliest
        else:
            number = max(moment.session or 0, earliest)
        if moment.given and number > self.end.session:
            _fail(f"{moment.flag}: the log ends with {_named(self.end)}")
        return number

    def span(self, since: Moment = END, until: Moment = END) -> Span:
        span = Span(self.first(since), self.last(until))
        if span.first > span.last:
            _fail("there is no session between --since and --until")
        return span

    def sessions(self, span: Span) -> Iterator[RecordedSession]:
        if span.first > span.last:
            return
        start = self.start_before(span.first)
        number = start.session
        try:
            for number, session in enumerate(self.history.since(start).sessions(), start.session + 1):
                if number >= span.first:
                    yield session
                if number == span.last:
                    return
        except LogError as error:
            raise self.with_advice(error, number) from None
        raise GapError(f"session {number + 1} is missing")

    def play(self, span: Span, doing: str) -> Iterator[RecordedSession]:
        """As `sessions`, with progress shown."""
        return self._counting(self.sessions(span), span.last - span.first + 1, doing, " sessions")

    def counting(self, items: Sequence[_Item], doing: str) -> Iterator[_Item]:
        return self._counting(items, len(items), doing, "")

    def _counting(self, items: Iterable[_Item], total: int, doing: str, unit: str) -> Iterator[_Item]:
        for done, item in enumerate(items):
            self.show_progress(partial(_how_far, doing, done, total, unit))
            yield item

    def engine_after(self, number: int) -> Engine:
        return self.wound(Engine, number)

    def wound(self, kind: type[_Engine], number: int) -> _Engine:
        """An engine of that class, as it stood after a session."""
        try:
            engine = kind(self.checkpoint_before(number + 1))
        except DamagedArchiveError:
            engine = kind(self.checkpoint_before(number))  # the damage may lie just after the session
        for session in self.play(Span(engine.position.session + 1, number), "seeking"):
            engine.recover(session)
        return engine

    def engine_before(self, number: int, engine: Engine | None = None) -> tuple[Engine, RecordedSession]:
        """With that session's changes folded and nothing decided. `engine` is used if that is the shorter way."""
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
            return self.history.since(start).checkpoint()
        except DamagedArchiveError as error:
            raise self.with_advice(error, start.session) from None

    def stretches(self, span: Span) -> list[Span]:
        """The span, cut at every checkpoint."""
        cuts = [start.session for start in self.starts if span.first <= start.session < span.last]
        return [Span(a + 1, b) for a, b in zip([span.first - 1, *cuts], [*cuts, span.last], strict=True)]

    def with_advice(self, error: LogError, intact: int) -> LogError:
        """`intact` is the last session that could be read before the error."""
        ways = [f"--until {intact} reads what comes before"] if intact > self.starts[0].session else []
        later = (start for start in self.starts[1:] if start.session >= intact and self._opens(start))
        if start := next(later, None):
            ways.append(f"--since {start.session + 1} reads what comes after")
        return type(error)(f"{error}; {', and '.join(ways)}") if ways else error

    def _opens(self, start: Position) -> bool:
        try:
            later = self.history.since(start)
            return bool(later.checkpoint() and next(later.sessions(), None))
        except LogError:
            return False

    def _last_closed(self, moment: Moment) -> SessionClosed | None:
        """No session is folded for this. A checkpoint that no session follows in time sends the search further back."""
        damage = None
        for start in reversed([start for start in self.starts if not moment.is_before(start)]):
            found, error = self._scan(start, moment)
            damage = damage or error
            if found:
                if damage:
                    self._tolerate(damage, found, moment)
                return found
        if damage:
            raise self.with_advice(damage, self.starts[0].session)
        return None

    def _scan(self, start: Position, moment: Moment) -> tuple[SessionClosed | None, LogError | None]:
        found = None
        try:
            for session in self.history.since(start).sessions():
                closed = session.closed
                if moment.is_before(closed):
                    break
                found = closed
                if moment.session == closed.session:
                    break
        except LogError as error:
            return found, error
        return found, None

    def _tolerate(self, damage: LogError, found: SessionClosed, moment: Moment) -> None:
        if moment.session is not None and moment.session > found.session:
            raise self.with_advice(damage, found.session)
        if moment.session is None:
            self.notes.append(f"{damage}; it was read as far as {_named(found)}")
            self.is_cut_short = True


def stamp_of(closed: SessionClosed) -> Stamp:
    return Stamp(closed.log_id, closed.session, closed.time_us)


def close_as_recorded(engine: Engine, session: RecordedSession) -> list[Decision]:
    decisions = [decode_decision(entry) for entry in session.decisions]
    engine.close_as_recorded(session.decisions, decisions)
    return decisions


def _how_far(doing: str, done: int, total: int, unit: str) -> str:
    return f"{doing}: {done:,} of {total:,}{unit} ({100 * done // total}%)"


def _named(closed: SessionClosed) -> str:
    return f"session {closed.session} at {format_time(closed.time_us)}"


def _fail(message: str) -> NoReturn:
    raise InputError(message)
