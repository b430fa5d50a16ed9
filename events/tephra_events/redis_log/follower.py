"""Following the decisions stream, for consumers, standby daemons and the bridge alike.

Every page starts with the last entry of the page before. So one atomic read shows whether that entry is still there,
and a reconnection cannot hide a loss.
"""

from collections.abc import Iterator

from tephra_events.encoding.assembler import AssembledSession, Cursor, SessionAssembler, lost_error, trimmed_error
from tephra_events.encoding.codec import Entry, decode_decision
from tephra_events.model.checkpoint import Position
from tephra_events.redis_log import client, lookup
from tephra_events.redis_log.client import StreamClient, id_before, sortable_id


class SessionFollower:
    """A place in the decisions stream, from which it reads whole sessions that continue the chain."""

    def __init__(self, log: StreamClient, assembler: SessionAssembler) -> None:
        self._log, self._assembler = log, assembler

    def wait(self, wait_ms: int = lookup.WAIT_MS) -> None:
        """Block until there is an entry to read, or the time is up."""
        last = self._assembler.last
        lookup.wait_for_more(self._log, last.entry_id if last else id_before(self._assembler.expected[0]), wait_ms)

    def read(self, through: int | None = None) -> Iterator[AssembledSession] | None:
        """The sessions that the next page closes, up to the session `through`. None if there is no such page."""
        page = self._page()
        if through is not None and page and sortable_id(page[-1].id)[0] > through:
            page = [entry for entry in page if sortable_id(entry.id)[0] <= through]
        return self._assembler.assemble(page) if page else None

    def _page(self) -> list[Entry]:
        last, expected = self._assembler.last, self._assembler.expected
        first = last.entry_id if last else f"{expected[0]}-0"
        page = lookup.between(self._log, "decisions", first, "+", client.PAGE_ENTRIES + 1)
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


def sessions_after(log: StreamClient, position: Position, wait_ms: int, cross_logs: bool) -> Iterator[AssembledSession]:
    """The sessions after a position, up to the one that is the newest when the wait ends."""
    after = None
    if position.session:
        closed = log.closing(position.session)  # only for its index, which a position does not keep
        index = closed.index if closed else 0
        after = Cursor(position.log_id, position.session, index, position.time_us, position.hash)
    follower = SessionFollower(log, SessionAssembler(1, after, cross_logs))
    if wait_ms > 0:
        follower.wait(wait_ms)
    newest = lookup.newest_session(log)
    while (sessions := follower.read(newest)) is not None:
        yield from sessions
