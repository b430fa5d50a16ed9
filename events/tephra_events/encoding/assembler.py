"""Grouping stream entries into sessions, and noticing when one does not follow from the one before."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from tephra_events.encoding.codec import Entry, decode_decision
from tephra_events.encoding.history import CLOSING_TYPE
from tephra_events.errors import GapError, NewLogError, TrimmedError
from tephra_events.model.decisions import Decision, SessionClosed


class Cursor(NamedTuple):
    """A decision that was read. Its time and hash tell it from a decision that has since replaced it."""

    log_id: str
    session: int
    number: int
    time_us: int
    hash: str
    """Empty unless the decision closed its session."""

    @classmethod
    def of(cls, decision: Decision) -> "Cursor":
        closing = decision.hash if isinstance(decision, SessionClosed) else ""
        return cls(decision.log_id, decision.session, decision.index, decision.time_us, closing)

    @property
    def entry_id(self) -> str:
        return f"{self.session}-{self.number}"

    @property
    def following(self) -> tuple[int, int]:
        """The session and index of the next decision."""
        return (self.session + 1, 0) if self.hash else (self.session, self.number + 1)

    def __str__(self) -> str:
        return f"{self.entry_id}:{self.time_us}:{self.hash}:{self.log_id};"


class AssembledSession(NamedTuple):
    """The decisions of a closed session, both as stored and decoded. Both lists end with `closed`."""

    entries: list[Entry]
    decisions: list[Decision]
    closed: SessionClosed


class SessionAssembler:
    """The continuity check on the decisions stream: indexes, session numbers, the hash chain and the log id.

    It starts behind the decision `after`, or else at the first of `session`.
    """

    def __init__(self, session: int, after: Cursor | None, cross_logs: bool) -> None:
        self.expected = after.following if after else (session, 0)
        self.last = self._previous = after
        self._entries: list[Entry] = []
        self._decisions: list[Decision] = []
        self._cross_logs = cross_logs

    def assemble(self, entries: Iterable[Entry]) -> Iterator[AssembledSession]:
        """The sessions that these entries close.

        A session that raises is not consumed, so its error is raised again.
        """
        for run in split_sessions(entries):
            decisions = self._decode_in_order(run)
            if isinstance(last := decisions[-1], SessionClosed):
                self._check_chain(last)
                whole = AssembledSession(self._entries + run, self._decisions + decisions, last)
                self.last = self._previous = Cursor.of(last)
                self.expected, self._entries, self._decisions = (last.session + 1, 0), [], []
                yield whole
            else:
                self._entries += run
                self._decisions += decisions
                self.last, self.expected = Cursor.of(last), (last.session, last.index + 1)

    def _decode_in_order(self, run: list[Entry]) -> list[Decision]:
        (session, index), decisions = self.expected, []
        for entry in run:
            decision = decode_decision(entry)
            if decision.index != index or decision.session != session:
                raise GapError(f"decision {index} of session {session} is missing; the next entry is {entry.id}")
            decisions.append(decision)
            index += 1
        return decisions

    def _check_chain(self, closed: SessionClosed) -> None:
        before = self._previous
        if before and before.hash and closed.previous_hash != before.hash:
            raise lost_error(before, resume_at=closed.session)
        if before and closed.log_id != before.log_id and not self._cross_logs:
            raise NewLogError(
                f"session {closed.session} starts the new log {closed.log_id}, so decisions after session "
                f"{closed.session - 1} in the log {before.log_id} may be lost; resume with start={closed.session}",
                closed.session,
            )


def split_sessions(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """Runs of decisions that each end with a SessionClosed, except perhaps the last."""
    run = []
    for entry in entries:
        run.append(entry)
        if entry.type == CLOSING_TYPE:
            yield run
            run = []
    if run:
        yield run


def take_changes(closed: SessionClosed, changes: Iterator[Entry]) -> list[Entry] | None:
    """The changes that the session applied, taken from the iterator. None if some are missing."""
    applied = list(islice(changes, max(closed.change_count, 0)))
    reached = applied[-1].id if applied else closed.changes_after
    return applied if reached == closed.changes_through and len(applied) >= closed.change_count else None


def trimmed_error(missing: str, resume_at: int, first_missing: int | None = None) -> TrimmedError:
    return TrimmedError(
        f"{missing} is missing, since the log now begins with session {resume_at}; "
        f"read what came before from an archive, or resume with start={resume_at}",
        resume_at,
        first_missing,
    )


def lost_error(last: Cursor, resume_at: int) -> NewLogError:
    return NewLogError(
        f"the decision {last.entry_id} of log {last.log_id} was read earlier, but is no longer there: Redis lost "
        f"entries, or the cursor belongs to another cluster; resume with start={resume_at}",
        resume_at,
        lost=True,
    )
