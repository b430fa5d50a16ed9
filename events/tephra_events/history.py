"""A log as a sequence of sessions, wherever it is stored."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from tephra_events.checkpoint import Checkpoint
from tephra_events.codec import Entry, decode_decision
from tephra_events.decisions import SessionClosed
from tephra_events.errors import MalformedEntryError

CLOSING_TYPE = SessionClosed.__name__.encode()


class RecordedSession(NamedTuple):
    """The changes that a session folded, and its decisions, of which the last is SessionClosed."""

    changes: Sequence[Entry]
    decisions: Sequence[Entry]

    @property
    def closed(self) -> SessionClosed:
        return decode_closing(self.decisions[-1])


class History(Protocol):
    def checkpoint(self) -> Checkpoint:
        """The state before the first session."""

    def sessions(self) -> Iterator[RecordedSession]:
        """Every closed session, oldest first."""


def decode_closing(entry: Entry) -> SessionClosed:
    closed = decode_decision(entry)
    if not isinstance(closed, SessionClosed):
        raise MalformedEntryError(f"entry {entry.id} should close a session, but is a {type(closed).__name__}")
    return closed
