"""Putting entries together into sessions, and noticing when one does not follow from the one before."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

from tephra_events.consuming.cursors import Cursor, Origin
from tephra_events.encoding.codec import Entry, decode_change, decode_decision
from tephra_events.errors import GapError, MalformedEntryError, NewLogError, TrimmedError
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
    """With `start` and `now` pinned down."""

    def next_sessions(self) -> list[Session] | None:
        """Some whole sessions, none if a short wait brought none, or None at the end. An error repeats."""


class Trail:
    def __init__(self, session: int, after: Cursor | None, cross_logs: bool) -> None:
        self.expected = after.following if after else (session, 0)
        self.last = after
        self._closed = after
        self._open: list[Decision] = []
        self._cross_logs = cross_logs

    def follow(self, entries: Iterable[Entry]) -> Iterator[Session]:
        """An entry that raises is not taken, so giving it again raises again."""
        session, index = self.expected
        taken: Decision | None = None
        try:
            for entry in entries:
                decision = decode_decision(entry)
                if decision.index != index or decision.session != session:
                    raise GapError(f"decision {index} of session {session} is missing; the next entry is {entry.id}")
                if isinstance(decision, SessionClosed):
                    whole = self._close(decision)
                    taken, session, index = decision, session + 1, 0
                    yield whole
                else:
                    self._open.append(decision)
                    taken, index = decision, index + 1
        finally:
            self.expected, self.last = (session, index), Cursor.of(taken) if taken else self.last

    def _close(self, closed: SessionClosed) -> Session:
        before = self._closed
        if before and before.hash and closed.previous_hash != before.hash:
            raise lost_error(before, resume_at=closed.session)
        if before and closed.log_id != before.log_id and not self._cross_logs:
            raise NewLogError(
                f"session {closed.session} starts the log {closed.log_id}, so decisions that followed session "
                f"{closed.session - 1} in the log {before.log_id} may be lost; {_how_to_resume(closed.session)}",
                closed.session,
            )
        whole = Session(closed, self._open)
        self._closed, self._open = Cursor.of(closed), []
        return whole


def readable_changes(entries: Iterable[Entry]) -> list[Change]:
    """The session skipped the malformed ones too, and its SessionClosed says why."""
    changes = []
    for entry in entries:
        with suppress(MalformedEntryError):
            changes.append(decode_change(entry))
    return changes


def trimmed_error(missing: str, resume_at: int, first_missing: int | None = None) -> TrimmedError:
    return TrimmedError(
        f"{missing} is missing, since the log now begins with session {resume_at}; "
        f"read what came before from an archive, or {_how_to_resume(resume_at)}",
        resume_at,
        first_missing,
    )


def lost_error(last: Cursor, resume_at: int) -> NewLogError:
    return NewLogError(
        f"the log no longer holds the decision {last.entry_id} of log {last.log_id}, which was read from it: "
        f"entries were lost, unless the cursor is of another cluster; {_how_to_resume(resume_at)}",
        resume_at,
        lost=True,
    )


def _how_to_resume(session: int) -> str:
    return f"resume with start={session}"
