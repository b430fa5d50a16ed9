"""Reading sessions from Redis.

Every page starts with the last entry of the page before. So one atomic read shows whether that entry is still there,
and no reconnection, however quiet, can hide a loss.
"""

from tephra_events.consuming import lookup
from tephra_events.consuming.assembler import Session, Trail, lost_error, readable_changes, trimmed_error
from tephra_events.consuming.cursors import Cursor, Origin
from tephra_events.encoding.codec import Entry, decode_decision
from tephra_events.errors import LogError, TrimmedError
from tephra_events.model.changes import Change
from tephra_events.model.decisions import SessionClosed
from tephra_events.redis_log import streams
from tephra_events.redis_log.streams import Log, id_before, sortable_id


class LiveFeed:
    def __init__(self, log: Log, origin: Origin, *, follow: bool, changes: bool, cross_logs: bool) -> None:
        self._log, self._changes, self._not_before_us = log, changes, origin.time_us or 0
        newest = log.closing() if origin.now else None
        after = Cursor.of(newest) if newest else origin.after
        first = 1 if origin.now or origin.after else lookup.session_at(log, origin)
        self.beginning = Origin(after=after) if after else origin if origin.time_us else Origin(session=first)
        self._trail = Trail(first, after, cross_logs)
        lookup.warn_if_empty(log)
        self._last_session = None if follow else lookup.newest_session(log)
        self._ready: list[Session] = []

    def next_sessions(self) -> list[Session] | None:
        if not self._ready and not self._read_page():
            if self._last_session is not None:
                return None
            last = self._trail.last
            lookup.wait_for_more(self._log, last.entry_id if last else id_before(self._trail.expected[0]))
            self._read_page()
        given = self._with_changes(self._ready) if self._changes else self._ready
        self._ready = self._ready[len(given) :]
        return given

    def _read_page(self) -> bool:
        """Whether there was one."""
        page = self._page()
        if self._last_session is not None and page and sortable_id(page[-1].id)[0] > self._last_session:
            page = [entry for entry in page if sortable_id(entry.id)[0] <= self._last_session]
        try:
            for session in self._trail.follow(page):
                if session.time_us >= self._not_before_us:
                    self._ready.append(session)
        except LogError:
            if not self._ready:  # else the next page meets it again, once these are handed out
                raise
        return bool(page)

    def _page(self) -> list[Entry]:
        last, expected = self._trail.last, self._trail.expected
        first = last.entry_id if last else f"{expected[0]}-0"
        page = lookup.between(self._log, "decisions", first, "+", streams.PAGE_ENTRIES + 1)
        if last and page and page[0].id == first and Cursor.of(decode_decision(page[0])) == last:
            return page[1:]
        if last and not self._was_trimmed(last):
            raise lost_error(last, self._first_session_instead_of(last))
        if page and sortable_id(page[0].id) != expected:
            raise trimmed_error(f"session {expected[0]}", lookup.oldest_whole_session(self._log), expected[0])
        return page

    def _was_trimmed(self, last: Cursor) -> bool:
        oldest = lookup.oldest_id(self._log)
        return oldest is not None and oldest > (last.session, last.number)

    def _first_session_instead_of(self, last: Cursor) -> int:
        """Time never decreases in a log, so all that replaced the lost sessions is at least as late as they were."""
        later = lookup.first_session_that(
            self._log, lambda d: d.time_us > last.time_us or (d.time_us == last.time_us and d.log_id != last.log_id)
        )
        return min(later, last.session)

    def _with_changes(self, sessions: list[Session]) -> list[Session]:
        """Those before a trimmed one come first, since its error says that only it and later ones are missing."""
        whole = []
        try:
            for session in sessions:
                whole.append(session._replace(changes=self._changes_of(session.closed)))
        except TrimmedError:
            if not whole:
                raise
        return whole

    def _changes_of(self, closed: SessionClosed) -> list[Change]:
        entries: list[Entry] = []
        while len(entries) < closed.change_count:
            after = entries[-1].id if entries else closed.changes_after
            page = lookup.between(self._log, "changes", f"({after}", closed.changes_through, streams.PAGE_ENTRIES)
            if not page:
                resume_at = max(closed.session + 1, lookup.oldest_whole_session(self._log))
                raise trimmed_error(f"a change that session {closed.session} folded", resume_at, closed.session)
            entries += page
        return readable_changes(entries)
