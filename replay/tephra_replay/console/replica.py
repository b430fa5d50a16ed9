"""The engine at one session of a history, and a seeker that starts from it."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from tephra_daemon.engine import Engine
from tephra_daemon.service.process.gc_tuning import gc_paused
from tephra_events.encoding.history import RecordedSession
from tephra_events.model.checkpoint import Position
from tephra_events.model.decisions import SessionClosed
from tephra_replay.console.index import Index
from tephra_replay.console.mentions import Mentions
from tephra_replay.console.source import Source
from tephra_replay.points import HistoryPoint
from tephra_replay.seeker import HistorySeeker, Span, close_as_recorded


class Extent(NamedTuple):
    """How far a replica has got."""

    first_session: int
    first_us: int
    last_session: int
    last_us: int
    last_hash: str
    indexed_from: int
    namespaces: frozenset[str]
    queues: list[str]
    notes: list[str]


class Start(NamedTuple):
    """Where a replica starts. With no session it reads to the end, indexing all or from the last checkpoint."""

    session: int | None = None
    indexes_all: bool = False
    mentions: Mentions | None = None
    """For a replica at a past session: the mentions that the replica at the end has collected."""


class Replica:
    """An engine that has applied the changes of `session` but not its decisions, so that the session can be traced.

    A replica that was restored from the checkpoint after that session has applied both.
    """

    def __init__(self, source: Source, start: Start) -> None:
        self._source, self._log, self.is_at_end = source, source.log(), start.session is None
        self.history = source.history(self._log)
        seeker = HistorySeeker(self.history)
        self.starts, self._notes, self.mentions = seeker.starts, seeker.notes, start.mentions
        self.index: Index | None = None
        self._first_us = 0
        if start.session is None:
            self._read_to_end(seeker, start.indexes_all)
        elif any(start.session == checkpoint.session for checkpoint in self.starts):
            # A whole cluster's sync is one session, and takes far longer to apply than the next checkpoint.
            self.session = next(seeker.sessions(Span(start.session, start.session)))
            self.engine = seeker.engine_after(start.session)
        else:
            self.engine, self.session = seeker.engine_before(start.session)

    def _read_to_end(self, seeker: HistorySeeker, indexes_all: bool) -> None:
        oldest, end = self.starts[0], seeker.end
        first = (oldest if indexes_all else seeker.start_before(end.session)).session + 1
        self._first_us = oldest.time_us or seeker.closed(1).time_us
        with gc_paused():
            self.engine = Engine(seeker.checkpoint_before(first))
        self.index = Index(self.engine, end.time_us)
        self.mentions, sessions = self.index.mentions, seeker.sessions(Span(first, end.session))
        self._open(next(sessions))
        for session in sessions:
            self._advance(session)

    def follow(self) -> Extent:
        """Apply the sessions that have closed since. After a LogError the replica is of no more use."""
        if self._log and self.is_at_end:
            closed = self.session.closed
            position = Position(
                log_id=closed.log_id,
                session=closed.session,
                hash=closed.hash,
                time_us=closed.time_us,
                last_change=closed.changes_through,
            )
            for session, _ in self._log.follow(position, cross_logs=True):
                self._advance(session)
            self.history = self._source.history(self._log)
            self.starts = list(self.history.starts())
        return self._extent()

    @property
    def is_open(self) -> bool:
        return self.engine.position.session < self.session.closed.session

    def close_session(self, next_us: int | None = None) -> Engine:
        """Apply the session's decisions, unless they have been applied already."""
        if self.is_open:
            decisions = close_as_recorded(self.engine, self.session)
            if self.index:
                self.index.add(self.engine, self.session, decisions, next_us)
        return self.engine

    def _advance(self, session: RecordedSession) -> None:
        self.close_session(session.closed.time_us)
        self._open(session)

    def _open(self, session: RecordedSession) -> None:
        self.session = session
        self.engine.fold_all(session.changes)
        if self.index:
            self.index.mentions.add_changes(session, self.engine.cluster)

    def _extent(self) -> Extent:
        closed, start = self.session.closed, self.starts[0]
        touched = self.engine.cluster.touched  # the index has yet to see these
        namespaces = {job.key.partition("/")[0] for job in touched}
        queues = [*(self.index.queues if self.index else ()), *sorted({job.queue.name for job in touched if job.queue})]
        return Extent(
            first_session=start.session + 1,
            first_us=start.time_us or self._first_us,
            last_session=closed.session,
            last_us=closed.time_us,
            last_hash=closed.hash,
            indexed_from=self.index.first_session if self.index else closed.session,
            namespaces=frozenset(namespaces.union(self.index.namespaces if self.index else ())),
            queues=list(dict.fromkeys(queues)),
            notes=self._notes,
        )

    def seeker(self, now_us: int | None) -> HistorySeeker:
        """A seeker that hands out this replica's own engine, so use it only in a fork."""
        return _SeekerAtReplica(self, now_us, self._source)


class _SeekerAtReplica(HistorySeeker):
    """A seeker that reads nothing to get to the replica's session, the first time that it is asked to."""

    def __init__(self, replica: Replica, now_us: int | None, source: Source) -> None:
        super().__init__(replica.history, now_us=now_us, releases=source.releases)
        self._replica, self._closed, self._is_lent = replica, replica.session.closed, False
        self.starts = replica.starts

    @cached_property
    def end(self) -> SessionClosed:
        return self._closed if self._replica.is_at_end else super().end

    def last(self, point: HistoryPoint) -> int:
        return self._closed.session if point.session == self._closed.session else super().last(point)

    def sessions(self, span: Span) -> Iterator[RecordedSession]:
        is_own = span.first == span.last == self._closed.session
        return iter([self._replica.session]) if is_own else super().sessions(span)

    def narrowed(self, span: Span, kind: str, keys: Iterable[str]) -> Span:
        return self._replica.mentions.narrowed(span, kind, keys) if self._replica.mentions else span

    def engine_after(self, number: int) -> Engine:
        return self._replica.close_session() if self._lends(number) else super().engine_after(number)

    def engine_before(self, number: int, engine: Engine | None = None) -> tuple[Engine, RecordedSession]:
        if self._replica.is_open and self._lends(number):
            return self._replica.engine, self._replica.session
        return super().engine_before(number, engine)

    def _lends(self, number: int) -> bool:
        lends = number == self._closed.session and not self._is_lent
        self._is_lent |= lends
        return lends
