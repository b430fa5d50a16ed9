"""An engine that follows the log, from its latest checkpoint. It decides nothing."""

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from tephra_daemon.engine import Engine
from tephra_daemon.service.log.lost_keys import LostKeysError, lost_keys
from tephra_daemon.service.log.tail import Tail
from tephra_daemon.service.process.gc_tuning import gc_paused
from tephra_events.encoding.codec import Entry, decode_decision
from tephra_events.encoding.history import RecordedSession
from tephra_events.errors import BrokenChainError, GapError, MalformedEntryError
from tephra_events.model.checkpoint import Checkpoint, Position
from tephra_events.model.decisions import Decision
from tephra_events.redis_log.streams import Log

_MOST_RESTARTS = 3
_MANY_PODS = 10_000
_Sessions = Iterator[tuple[RecordedSession, list[Decision]]]
_State = TypeVar("_State")


def latest_engine(log: Log) -> Engine:
    """An engine at the last closed session."""
    return EngineReplica().catch_up(log)


def _leads_through(log: Log, position: Position) -> bool:
    """Whether the log leads through this session. One that has been trimmed is assumed to be right."""
    if not position.session:
        return True
    closed = log.closing(position.session)
    return closed.hash == position.hash if closed else position.session < log.first_session() - 1


class Loss(NamedTuple):
    """What was known when Redis turned out to have lost sessions."""

    position: Position
    sources: list[str]
    config: Mapping[str, Any] | None = None
    configured_us: int = 0


class EngineReplica:
    """An engine that is kept in step with the log, and is restored from a checkpoint when it is in doubt."""

    def __init__(self, *, keeps_tail: bool = False) -> None:
        self._engine: Engine | None = None
        self._keeps_tail = keeps_tail
        self.tail: Tail | None = None
        """The copy of the log's end. It outlasts a dropped engine, until another engine has caught up."""
        self.high_water_mark = Position()
        """The latest session that Redis has acknowledged or shown to this process."""
        self._pods = 0
        self.loss: Loss | None = None
        self.entries_since_checkpoint = self.bytes_since_checkpoint = 0
        """What has been applied since the checkpoint that the engine started from, or that was last taken."""

    def check(self, log: Log) -> None:
        """Call it after reconnecting.

        The engine is kept, unless it has applied changes that are in no session of the log.
        """
        self.refuse_lost_keys(log)
        engine = self._engine
        self._pods = len(engine.cluster.tasks) if engine else self._pods
        if not _leads_through(log, self.high_water_mark):
            known = (sequenced_sources(engine), engine.config, engine.configured_us) if engine else ([], None, 0)
            self.loss = Loss(self.high_water_mark, *known)
            self.high_water_mark, self._engine = Position(), None
        elif engine and (
            engine.change_count or self._differs_from_tail(engine) or not _leads_through(log, engine.position)
        ):
            self._engine = None

    def catch_up(self, log: Log, interrupted: Callable[[], bool] = lambda: False) -> Engine:
        """Raises LogError if the log is damaged even from its latest checkpoint on, and LostKeysError."""
        self.refuse_lost_keys(log)
        for _ in range(_MOST_RESTARTS):
            try:
                return self._apply(log, _followed, interrupted)
            except (GapError, BrokenChainError, MalformedEntryError):  # it may have been trimmed, or begun anew
                self.check(log)
                self._engine = None
        return self._apply(log, _unchecked, interrupted)

    def acknowledge(self, decisions: Sequence[Entry]) -> None:
        """The session that the engine has just closed is in the log."""
        self.high_water_mark = self._engine.position if self._engine else self.high_water_mark
        self._note(self.tail, (), decisions)

    def note_changes(self, changes: Sequence[Entry]) -> None:
        """Record the changes that the leader has applied."""
        self._note(self.tail, changes, ())

    def shorten_tail(self, log: Log, starts: Sequence[Position]) -> None:
        """For the retention thread, once it has archived what lies before these checkpoints."""
        if tail := self.tail:
            tail.advance(log, starts)

    def _note(self, tail: Tail | None, changes: Sequence[Entry], decisions: Sequence[Entry]) -> None:
        self.entries_since_checkpoint += len(changes) + len(decisions)
        for entry in chain(changes, decisions):
            self.bytes_since_checkpoint += len(entry.data)
        if tail:
            tail.changes.extend(changes)
            tail.decisions.extend(decisions)

    def refuse_lost_keys(self, log: Log) -> None:
        """Raises LostKeysError. Restoring an engine from such a log would replace the only copy of what is lost."""
        if self.tail and (lost := lost_keys(log, self.tail)):
            raise LostKeysError(lost)

    def _differs_from_tail(self, engine: Engine) -> bool:
        """Whether the engine and the tail end differently, as they do after a commit whose reply was lost."""
        end = engine.position.session, engine.position.hash, engine.last_change
        return self._keeps_tail and (self.tail is None or self.tail.end != end)

    def _apply(self, log: Log, read: Callable[[Log, Position], _Sessions], interrupted: Callable[[], bool]) -> Engine:
        tail = self.tail
        if self._engine is None:
            if self._pods > _MANY_PODS:
                gc.collect()  # an engine is full of cycles, and two large ones at once may not fit
            with gc_paused():
                engine = from_latest_checkpoint(log, Engine)
            tail = Tail.at(log, engine.position) if self._keeps_tail else None
            self._engine, self.entries_since_checkpoint, self.bytes_since_checkpoint = engine, 0, 0
        for session, decisions in read(log, self._engine.position):
            if interrupted():
                break
            self._engine.fold_all(session.changes)
            self._engine.close_as_recorded(session.decisions, decisions)
            self._note(tail, *session)
        self.tail = tail
        self.high_water_mark = max(self.high_water_mark, self._engine.position, key=lambda position: position.session)
        return self._engine


def sequenced_sources(engine: Engine) -> list[str]:
    """The sources that can be asked for a sync: they number their changes, and have objects or pause scheduling."""
    return [
        source
        for source in sorted({*engine.store.sources(), *engine.sources.holds})
        if source in engine.sources.positions
    ]


def _followed(log: Log, position: Position) -> _Sessions:
    return log.follow(position, cross_logs=True)


def _unchecked(log: Log, position: Position) -> _Sessions:
    """The sessions of a damaged log, unchecked.

    The engine names the damage, and ignores any in the checkpoint's session.
    """
    return ((session, list(map(decode_decision, session.decisions))) for session in log.sessions(position))


def from_latest_checkpoint(log: Log, restore: Callable[[Checkpoint], _State]) -> _State:
    """What `restore` builds from the latest checkpoint. An older one stands in if that one is damaged or missing."""
    oldest, *later = log.starts()
    for start in reversed(later):
        try:
            return restore(log.checkpoint(start))
        except (MalformedEntryError, GapError):
            continue
    return restore(log.checkpoint(oldest))
