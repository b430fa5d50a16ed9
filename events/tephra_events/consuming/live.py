"""Reading sessions from Redis."""

from tephra_events.consuming.cursors import Origin
from tephra_events.consuming.feeds import Session, to_session
from tephra_events.encoding.assembler import AssembledSession, Cursor, SessionAssembler, take_changes, trimmed_error
from tephra_events.errors import LogError
from tephra_events.model.times import format_time
from tephra_events.redis_log import lookup
from tephra_events.redis_log.follower import SessionFollower
from tephra_events.redis_log.streams import Log


class LiveFeed:
    """The feed of a log in Redis."""

    def __init__(self, log: Log, origin: Origin, *, follow: bool, changes: bool, cross_logs: bool) -> None:
        self._log, self._changes, self._not_before_us = log, changes, origin.time_us or 0
        newest = log.closing() if origin.now else None
        after = Cursor.of(newest) if newest else origin.after
        first = 1 if origin.now or origin.after else session_at(log, origin)
        self.beginning = Origin(after=after) if after else origin if origin.time_us else Origin(session=first)
        self._follower = SessionFollower(log, SessionAssembler(first, after, cross_logs))
        lookup.warn_if_empty(log)
        self._last_session = None if follow else lookup.newest_session(log)
        self._ready: list[AssembledSession] = []

    def next_sessions(self) -> list[Session] | None:
        if not self._ready and not self._read_page():
            if self._last_session is not None:
                return None
            self._follower.wait()
            self._read_page()
        given = self._with_changes() if self._changes and self._ready else [to_session(s, None) for s in self._ready]
        del self._ready[: len(given)]
        return given

    def _read_page(self) -> bool:
        """Read a page of decisions. Returns whether there was one."""
        sessions = self._follower.read(self._last_session)
        try:
            for session in sessions or ():
                if session.closed.time_us >= self._not_before_us:
                    self._ready.append(session)
        except LogError:
            if not self._ready:  # else the next page meets it again, once these are handed out
                raise
        return sessions is not None

    def _with_changes(self) -> list[Session]:
        """The ready sessions with their changes.

        One whose changes were trimmed raises once the others are handed out.
        """
        first, whole = self._ready[0].closed, []
        changes = self._log.entries("changes", first.changes_after)
        for session in self._ready:
            if (applied := take_changes(session.closed, changes)) is None:
                break
            whole.append(to_session(session, applied))
        if not whole:
            resume_at = max(first.session + 1, lookup.oldest_whole_session(self._log))
            raise trimmed_error(f"a change that session {first.session} applied", resume_at, first.session)
        return whole


def session_at(log: Log, origin: Origin) -> int:
    if origin.now:
        return lookup.newest_session(log) + 1
    if (time_us := origin.time_us) is None:
        return origin.session or log.first_session()
    session = lookup.first_session_that(log, lambda decision: decision.time_us >= time_us)
    # Trimming leaves the end of the session before the first, which tells whether anything that late is gone.
    if 1 < session == lookup.oldest_whole_session(log) and (
        (end := log.closing(session - 1)) is None or end.time_us >= time_us
    ):
        raise trimmed_error(f"what was decided at {format_time(time_us)}", session)
    return session
