"""A daemon's own copy of the end of the log, from which it writes lost keys again."""

import threading
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from tephra_events.encoding.codec import Entry
from tephra_events.encoding.history import decode_closing
from tephra_events.errors import GapError
from tephra_events.model.checkpoint import START_ID, Position
from tephra_events.redis_log import lookup
from tephra_events.redis_log.client import id_before, sortable_id
from tephra_events.redis_log.streams import Log


class Contents(NamedTuple):
    """The contents of a log that is trimmed through a session. A stream that is None is to stay as it is."""

    trimmed: int
    checkpoints: Mapping[Position, bytes]
    changes: Sequence[Entry] | None
    decisions: Sequence[Entry] | None


class Tail:
    """A stored checkpoint and every entry after it. As in Redis, each stream begins with the last entry before it.

    The main loop appends, and the retention thread moves the start.
    """

    def __init__(self) -> None:
        self.start, self._checkpoints = Position(), dict[Position, bytes]()
        self.changes, self.decisions = list[Entry](), list[Entry]()
        self._lock = threading.Lock()

    @classmethod
    def at(cls, log: Log, start: Position) -> Self:
        """Raises GapError if Redis lacks the checkpoint, or the end of its session."""
        tail = cls()
        if start.session:
            tail.start, tail._checkpoints = start, {start: log.stored_checkpoint(start.session)}
            if (closed := log.closing(start.session)) is None:
                raise GapError(f"session {start.session} is missing from the decisions of cluster {log.cluster}")
            tail.decisions = lookup.between(log, "decisions", f"{start.session}-{closed.index}", "+", 1)
            last = start.last_change
            tail.changes = lookup.between(log, "changes", last, last, 1) or stand_in_for(last)
        return tail

    @property
    def end(self) -> tuple[int, str, str]:
        """The number and hash of its last session, and the id of its last change."""
        closed = decode_closing(self.decisions[-1]) if self.decisions else Position()
        return closed.session, closed.hash, self.changes[-1].id if self.changes else START_ID

    def contents(self) -> Contents:
        with self._lock:
            return Contents(self.start.session, self._checkpoints, list(self.changes), list(self.decisions))

    def advance(self, log: Log, starts: Sequence[Position]) -> None:
        """Forget what is before the latest of these checkpoints in Redis that this copy leads through."""
        reached = self.end[0]
        start = next((start for start in reversed(starts) if self.start.session < start.session <= reached), None)
        if start is None:
            return
        closing = _index(self.decisions, id_before(start.session + 1)) - 1
        if decode_closing(self.decisions[closing]).hash == start.hash:
            stored = log.stored_checkpoint(start.session)
            with self._lock:
                self.start, self._checkpoints = start, {start: stored}
                del self.decisions[:closing], self.changes[: _index(self.changes, start.last_change)]


def stand_in_for(last_change: str) -> list[Entry]:
    """An empty entry in place of the last change before a checkpoint. No reader needs more of that than its id."""
    return [] if last_change == START_ID else [Entry(last_change, b"", b"", b"")]


def _index(entries: Sequence[Entry], entry_id: str) -> int:
    return bisect_left(entries, sortable_id(entry_id), key=lambda entry: sortable_id(entry.id))
