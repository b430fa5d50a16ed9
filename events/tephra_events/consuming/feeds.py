"""What a Reader gets from a log, wherever that is stored."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from tephra_events.consuming.cursors import Origin
from tephra_events.encoding.assembler import AssembledSession
from tephra_events.encoding.codec import Entry, readable_change
from tephra_events.model.changes import Change
from tephra_events.model.decisions import Decision, SessionClosed


class Session(NamedTuple):
    """What one session decided. `decisions` leaves out `closed`, and `changes` is empty unless it was asked for."""

    closed: SessionClosed
    decisions: Sequence[Decision]
    changes: Sequence[Change] = ()

    @property
    def number(self) -> int:
        return self.closed.session

    @property
    def time_us(self) -> int:
        return self.closed.time_us


class Feed(Protocol):
    """A log as a reader sees it, wherever it is stored."""

    beginning: Origin
    """Where the feed begins, with `start` and `now` resolved."""

    def next_sessions(self) -> list[Session] | None:
        """The next whole sessions, an empty list after a short wait, or None at the end. An error is raised again."""


def to_session(assembled: AssembledSession, entries: Iterable[Entry] | None) -> Session:
    """Malformed changes are left out. The session skipped them too, and its SessionClosed says why."""
    if entries is None:
        return Session(assembled.closed, assembled.decisions[:-1])
    changes = [change for change in map(readable_change, entries) if change is not None]
    return Session(assembled.closed, assembled.decisions[:-1], changes)
