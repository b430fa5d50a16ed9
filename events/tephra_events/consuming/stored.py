"""Reading sessions from an archive, or any other History that has an end."""

from collections.abc import Iterator

from tephra_events.consuming.cursors import Origin
from tephra_events.consuming.feeds import Session, to_session
from tephra_events.encoding.assembler import Cursor, SessionAssembler, lost_error, trimmed_error
from tephra_events.encoding.codec import decode_decision
from tephra_events.encoding.history import History, RecordedSession
from tephra_events.errors import TephraError

_BATCH_ENTRIES = 2000


class StoredFeed:
    """The feed of an archive, or of any other History that has an end."""

    def __init__(self, history: History, origin: Origin, *, changes: bool, cross_logs: bool) -> None:
        self._origin, self._changes, self._cross_logs = origin, changes, cross_logs
        first, *later = [history.checkpoint().position] if origin == Origin() else history.starts()
        self._before = next(
            (start for start in reversed(later) if origin.is_after(start.session, start.time_us)), first
        )
        rest = history if self._before == first else history.since(self._before)
        self._sessions = iter(()) if origin.now else self._read(rest)
        self.beginning = Origin(session=first.session + 1) if origin == Origin() else origin
        if origin.now:
            end = (later or [first])[-1]
            self.beginning = Origin(session=end.session + sum(1 for _ in history.since(end).sessions()) + 1)
        self._error: TephraError | None = None

    def next_sessions(self) -> list[Session] | None:
        batch: list[Session] = []
        size = 0
        try:
            while size < _BATCH_ENTRIES and (session := next(self._sessions, None)):
                batch.append(session)
                size += 1 + len(session.decisions) + len(session.changes)
        except TephraError as error:
            self._error = error
        if self._error and not batch:
            raise self._error
        return batch or None

    def _read(self, history: History) -> Iterator[Session]:
        self._check_reach()
        after, assembler = self._origin.after, None
        for number, recorded in enumerate(history.sessions(), self._before.session + 1):
            entries = recorded.decisions
            if assembler is None:
                if not self._has_begun(number, recorded):
                    continue
                assembler = SessionAssembler(number, after, self._cross_logs)
                if after and after.session == number:
                    found = entries[after.number : after.number + 1]
                    if [Cursor.of(decode_decision(entry)) for entry in found] != [after]:
                        raise lost_error(after, resume_at=number)
                    entries = entries[after.number + 1 :]
            for session in assembler.assemble(entries):
                yield to_session(session, recorded.changes if self._changes else None)

    def _check_reach(self) -> None:
        origin, before = self._origin, self._before
        wanted = origin.after.following[0] if origin.after else origin.session
        if wanted is not None and wanted <= before.session:
            raise trimmed_error(f"session {wanted}", before.session + 1, wanted)
        if origin.time_us is not None and before.session and origin.time_us <= before.time_us:
            raise trimmed_error(f"session {before.session}, which is not before that time,", before.session + 1)

    def _has_begun(self, number: int, recorded: RecordedSession) -> bool:
        time_us = 0 if self._origin.time_us is None else recorded.closed.time_us
        return not self._origin.is_after(number, time_us)
