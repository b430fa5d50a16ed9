"""A log as a sequence of sessions, wherever it is stored."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple, Protocol

from tephra_events.encoding.codec import Entry, decode_decision
from tephra_events.errors import GapError, MalformedEntryError
from tephra_events.model.checkpoint import Checkpoint, Position
from tephra_events.model.decisions import SessionClosed

CLOSING_TYPE = SessionClosed.__name__.encode()
LEAST_EVENTS_BETWEEN_CHECKPOINTS = 10_000


class RecordedSession(NamedTuple):
    """The changes that a session applied, and its decisions, of which the last is SessionClosed."""

    changes: Sequence[Entry]
    decisions: Sequence[Entry]

    @property
    def closed(self) -> SessionClosed:
        return decode_closing(self.decisions[-1])


class History(Protocol):
    """A checkpoint and the sessions after it: a log in Redis, an archive, or a folder of segments."""

    def checkpoint(self) -> Checkpoint:
        """The state before the first session."""

    def sessions(self) -> Iterator[RecordedSession]:
        """Every closed session, oldest first."""

    def starts(self) -> Sequence[Position]:
        """The position of each checkpoint, oldest first. Only `session` and `time_us` are sure to be set."""

    def since(self, start: Position) -> "History":
        """The same history from the checkpoint at one of `starts()` on."""


def events_between_checkpoints(pods: int) -> int:
    """Often enough to seek quickly, and never so often that checkpoints outweigh the events."""
    return max(LEAST_EVENTS_BETWEEN_CHECKPOINTS, pods)


class CheckpointSchedule:
    """A count of the events since the last checkpoint, which says when the next is due."""

    def __init__(self) -> None:
        self._events = 0

    def count(self, session: RecordedSession) -> None:
        self._events += len(session.changes) + len(session.decisions)

    def take(self, pods: int) -> bool:
        """Whether a checkpoint is due for a cluster with this many pods. If so, the count starts again."""
        due = self._events >= events_between_checkpoints(pods)
        if due:
            self._events = 0
        return due


class MemoryHistory:
    """Sessions and checkpoints in memory, which follow a checkpoint or the whole of another history."""

    def __init__(self, earlier: History | Checkpoint, parts: Sequence[RecordedSession | Checkpoint] = ()) -> None:
        self._earlier, self._parts = earlier, list(parts)

    def append(self, part: RecordedSession | Checkpoint) -> None:
        self._parts.append(part)

    def checkpoint(self) -> Checkpoint:
        return self._earlier if isinstance(self._earlier, Checkpoint) else self._earlier.checkpoint()

    def sessions(self) -> Iterator[RecordedSession]:
        earlier = () if isinstance(self._earlier, Checkpoint) else self._earlier.sessions()
        return chain(earlier, (part for part in self._parts if isinstance(part, RecordedSession)))

    def starts(self) -> Sequence[Position]:
        earlier = [self._earlier.position] if isinstance(self._earlier, Checkpoint) else self._earlier.starts()
        return [*earlier, *(part.position for part in self._parts if isinstance(part, Checkpoint))]

    def since(self, start: Position) -> History:
        for index, part in enumerate(self._parts):
            if isinstance(part, Checkpoint) and part.position == start:
                return MemoryHistory(part, self._parts[index + 1 :])
        if not isinstance(self._earlier, Checkpoint):
            return MemoryHistory(self._earlier.since(start), self._parts)
        if start != self._earlier.position:
            raise GapError(f"there is no checkpoint after session {start.session}")
        return self


def with_checkpoints(history: History) -> Iterator[RecordedSession | Checkpoint]:
    """The sessions, with each checkpoint but the first in its place among them. `write_archive` takes this."""
    starts = {start.session: start for start in history.starts()[1:]}
    for session in history.sessions():
        yield session
        if starts and (start := starts.pop(session.closed.session, None)):
            yield history.since(start).checkpoint()


def decode_closing(entry: Entry) -> SessionClosed:
    closed = decode_decision(entry)
    if not isinstance(closed, SessionClosed):
        raise MalformedEntryError(f"entry {entry.id} should close a session, but is a {type(closed).__name__}")
    return closed
