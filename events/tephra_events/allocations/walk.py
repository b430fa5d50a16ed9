"""Reading a history from the right checkpoint, with no session missing or changed."""

from collections.abc import Sequence
from functools import partial
from itertools import islice, pairwise

from tephra_events.allocations.ledger import Ledger
from tephra_events.allocations.period import Cut
from tephra_events.encoding.chain import session_hash
from tephra_events.encoding.codec import readable_change
from tephra_events.encoding.history import History, RecordedSession
from tephra_events.errors import BrokenChainError, GapError
from tephra_events.model.changes import Withdrawn
from tephra_events.model.checkpoint import Position
from tephra_events.model.decisions import SessionClosed

_WITHDRAWN = Withdrawn.__name__.encode()


class Walk:
    """A ledger moving through a history. It starts at the latest of `starts` that gives every pod's queue."""

    def __init__(self, history: History, starts: Sequence[Position]) -> None:
        orphans = None
        for count in range(len(starts), 0, -1):
            rest = history.since(starts[count - 1])
            checkpoint = rest.checkpoint()
            self.ledger = Ledger(checkpoint, partial(_ends_in_trial, history, starts[:count]))
            # Only an earlier checkpoint has the queue of a pod whose PodGroup has gone.
            orphans = self.ledger.orphans() if orphans is None else orphans & self.ledger.orphans()
            if not orphans:
                break
        self.last: Position | SessionClosed = checkpoint.position
        """The last session that was applied."""
        self._sessions = rest.sessions()
        self._next: tuple[RecordedSession, SessionClosed] | None = None

    def peek(self) -> SessionClosed | None:
        """The next session. Raises a LogError if it does not continue the chain."""
        if self._next is None and (session := next(self._sessions, None)):
            self._next = session, _checked(session, self.last)
        return self._next[1] if self._next else None

    def step(self, cut: Cut) -> bool:
        """Apply the next session if it lies before the cut. If the cut is a session, nothing after it is read."""
        if cut.session == self.last.session or not ((closed := self.peek()) and self._next and cut.follows(closed)):
            return False
        self.ledger.apply(*self._next)
        self.last, self._next = closed, None
        return True


def _checked(session: RecordedSession, before: Position | SessionClosed) -> SessionClosed:
    closed, expected = session.closed, before.session + 1
    if (closed.session, closed.previous_hash) != (expected, before.hash):
        raise GapError(f"session {expected} is missing, or is not the one that followed session {before.session}")
    if closed.hash != session_hash(before.hash, (*session.changes, *session.decisions[:-1]), closed):
        raise BrokenChainError(f"session {expected}: its stored changes and decisions do not match its hash")
    return closed


def _ends_in_trial(history: History, starts: Sequence[Position]) -> bool:
    """Whether the last Withdrawn before the last of these checkpoints says that the bridge is only observing."""
    for start, end in reversed(list(pairwise(starts))):
        sessions = islice(history.since(start).sessions(), end.session - start.session)
        changes = (readable_change(e) for session in sessions for e in session.changes if e.type == _WITHDRAWN)
        if withdrawals := [change for change in changes if isinstance(change, Withdrawn)]:
            return withdrawals[-1].observing
    return False
