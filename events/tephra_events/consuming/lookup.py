"""Finding things in the streams in Redis."""

from bisect import bisect_left
from collections.abc import Callable

from tephra_events.codec import Entry, decode_decision
from tephra_events.consuming.places import Origin
from tephra_events.consuming.trail import trimmed_error
from tephra_events.decisions import Decision
from tephra_events.streams import Log, Stream, sortable_id
from tephra_events.times import format_time

WAIT_MS = 500
"""How long one read blocks, and so how soon a consumer notices that it was closed."""


def entry_of(entry_id: bytes, fields: dict[bytes, bytes]) -> Entry:
    return Entry(entry_id.decode(), fields.get(b"v", b""), fields.get(b"type", b""), fields.get(b"data", b""))


def between(log: Log, stream: Stream, first: str, last: str, most: int) -> list[Entry]:
    return [entry_of(*item) for item in log.connection.call("XRANGE", log.key(stream), first, last, "COUNT", most)]


def wait_for_more(log: Log, after: str, wait_ms: int = WAIT_MS) -> None:
    log.connection.call("XREAD", "COUNT", 1, "BLOCK", wait_ms, "STREAMS", log.key("decisions"), after)


def oldest_id(log: Log) -> tuple[int, ...] | None:
    return next((sortable_id(entry.id) for entry in between(log, "decisions", "-", "+", 1)), None)


def oldest_whole_session(log: Log) -> int:
    session, index = oldest_id(log) or (1, 0)
    return session + 1 if index else session


def newest(log: Log) -> Decision | None:
    found = log.connection.call("XREVRANGE", log.key("decisions"), "+", "-", "COUNT", 1)
    return decode_decision(entry_of(*found[0])) if found else None


def newest_session(log: Log) -> int:
    return sortable_id(log.last_id("decisions"))[0]


def first_session_that(log: Log, holds: Callable[[Decision], bool]) -> int:
    """For a test that stays true once it is true. If no session passes, the one that comes next."""

    def passes(session: int) -> bool:
        return all(holds(decode_decision(entry)) for entry in between(log, "decisions", f"{session}-0", "+", 1))

    first = oldest_whole_session(log)
    return first + bisect_left(range(first, newest_session(log) + 1), True, key=passes)


def session_at(log: Log, origin: Origin) -> int:
    if origin.now:
        return newest_session(log) + 1
    if (time_us := origin.time_us) is None:
        return origin.session or log.first_session()
    session = first_session_that(log, lambda decision: decision.time_us >= time_us)
    if 1 < session == oldest_whole_session(log):
        raise trimmed_error(f"what was decided at {format_time(time_us)}", session)
    return session
