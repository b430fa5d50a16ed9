"""Finding things in the streams in Redis."""

from bisect import bisect_left
from collections.abc import Callable

from tephra_events.consuming.assembler import trimmed_error
from tephra_events.consuming.cursors import Origin
from tephra_events.encoding.codec import Entry, decode_decision
from tephra_events.model.decisions import Decision
from tephra_events.model.times import format_time
from tephra_events.redis_log.retry import logger
from tephra_events.redis_log.streams import Log, Stream, entry_of, sortable_id

WAIT_MS = 500
"""How long one read blocks, and so how soon a consumer notices that it was closed."""


def stored(log: Log, name: str, first: str, last: str, most: int) -> list[tuple[bytes, list[bytes]]]:
    """redis-py leaves the reply to a command in bytes as it is. Its conversion would cost more than the decoding."""
    return list(log.connection.call(b"XRANGE", log.key(name), first, last, "COUNT", most))


def between(log: Log, stream: Stream, first: str, last: str, most: int) -> list[Entry]:
    return [entry_of(entry_id, flat) for entry_id, flat in stored(log, stream, first, last, most)]


def wait_for_more(log: Log, after: str, wait_ms: int = WAIT_MS) -> None:
    log.connection.call("XREAD", "COUNT", 1, "BLOCK", wait_ms, "STREAMS", log.key("decisions"), after)


def oldest_id(log: Log) -> tuple[int, ...] | None:
    return next((sortable_id(entry.id) for entry in between(log, "decisions", "-", "+", 1)), None)


def oldest_whole_session(log: Log) -> int:
    session, index = oldest_id(log) or (1, 0)
    return max(session + 1 if index else session, log.first_session())


def newest_session(log: Log) -> int:
    return sortable_id(log.last_id("decisions"))[0]


def warn_if_empty(log: Log) -> None:
    """A misspelt cluster looks like one whose daemon has not started yet."""
    if not newest_session(log):
        logger.warning("cluster %s has no decisions yet in the Redis at %s", log.cluster, log.connection.address)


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
    # Trimming leaves the end of the session before the first, which tells whether anything that late is gone.
    if 1 < session == oldest_whole_session(log) and (
        (end := log.closing(session - 1)) is None or end.time_us >= time_us
    ):
        raise trimmed_error(f"what was decided at {format_time(time_us)}", session)
    return session
