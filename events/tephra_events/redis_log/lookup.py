"""Finding things in the streams in Redis."""

from bisect import bisect_left
from collections.abc import Callable

from tephra_events.encoding.codec import Entry, decode_decision
from tephra_events.model.decisions import Decision
from tephra_events.redis_log.client import Stream, StreamClient, entry_of, sortable_id
from tephra_events.redis_log.retry import logger

WAIT_MS = 500
"""How long one read blocks, and so how soon a consumer notices that it was closed."""


def xrange(log: StreamClient, name: str, first: str, last: str, most: int) -> list[tuple[bytes, list[bytes]]]:
    """redis-py leaves the reply to a command in bytes as it is. Its conversion would cost more than the decoding."""
    return list(log.connection.call(b"XRANGE", log.key(name), first, last, "COUNT", most))


def between(log: StreamClient, stream: Stream, first: str, last: str, most: int) -> list[Entry]:
    return [entry_of(entry_id, flat) for entry_id, flat in xrange(log, stream, first, last, most)]


def wait_for_more(log: StreamClient, after: str, wait_ms: int = WAIT_MS) -> None:
    log.connection.call("XREAD", "COUNT", 1, "BLOCK", wait_ms, "STREAMS", log.key("decisions"), after)


def oldest_id(log: StreamClient) -> tuple[int, ...] | None:
    return next((sortable_id(entry.id) for entry in between(log, "decisions", "-", "+", 1)), None)


def oldest_whole_session(log: StreamClient) -> int:
    session, index = oldest_id(log) or (1, 0)
    return max(session + 1 if index else session, log.first_session())


def newest_session(log: StreamClient) -> int:
    return sortable_id(log.last_id("decisions"))[0]


def warn_if_empty(log: StreamClient) -> None:
    """A misspelt cluster looks like one whose daemon has not started yet."""
    if not newest_session(log):
        logger.warning("cluster %s has no decisions yet in the Redis at %s", log.cluster, log.connection.address)


def first_session_that(log: StreamClient, test: Callable[[Decision], bool]) -> int:
    """The first session that passes a test which stays true once it is true. If none does, the next session."""

    def passes(session: int) -> bool:
        return all(test(decode_decision(entry)) for entry in between(log, "decisions", f"{session}-0", "+", 1))

    first = oldest_whole_session(log)
    return first + bisect_left(range(first, newest_session(log) + 1), True, key=passes)
