"""A log's lag, size and readers in Redis. `tephra status` and the metrics both show them."""

from typing import Any, NamedTuple

from msgspec import Struct

from tephra_daemon.service.log.backlog import last_applied_change
from tephra_events.errors import UnreachableError
from tephra_events.model.decisions import SessionClosed
from tephra_events.model.times import SECOND_US
from tephra_events.redis_log.streams import Log, time_of_id

# Each stream is taken to be like its two ends, and every checkpoint like the newest. Redis stores an entry's field
# names only once for many entries, and its id and lengths in about 20 bytes.
_ESTIMATE = """
local total = 0
for i = 1, 2 do
    local bytes, count = 0, 0
    for _, ends in ipairs({{'XRANGE', '-', '+'}, {'XREVRANGE', '+', '-'}}) do
        for _, entry in ipairs(redis.call(ends[1], KEYS[i], ends[2], ends[3], 'COUNT', 250)) do
            bytes, count = bytes + 20, count + 1
            for value = 2, #entry[2], 2 do bytes = bytes + #entry[2][value] end
        end
    end
    if count > 0 then total = total + bytes / count * redis.call('XLEN', KEYS[i]) end
end
local sessions, newest = redis.call('HKEYS', KEYS[3]), nil
for _, session in ipairs(sessions) do
    if not newest or tonumber(session) > tonumber(newest) then newest = session end
end
if newest then total = total + #sessions * #redis.call('HGET', KEYS[3], newest) end
return math.floor(total)
"""


class ConsumerLag(Struct, frozen=True):
    """A consumer group, or a reader that has pinned the log."""

    name: str
    kind: str
    lag_sessions: int
    pending: int = 0
    """Delivered and not yet acknowledged."""
    dead: int = 0
    trimmed_past: bool = False
    """Whether decisions that it has not read have left Redis."""


class Health(NamedTuple):
    """A snapshot of a log's lag, size and readers."""

    session: int
    lag_s: float
    """The age of the oldest change that is in no session yet."""
    ids_ahead_s: float
    """How far the id of the newest change is ahead of Redis's clock."""
    first_session: int
    checkpoint_session: int
    memory_bytes: int
    readers: list[ConsumerLag]


def read_health(log: Log) -> Health:
    closed, starts = log.closing(), log.starts()
    session = closed.session if closed else 0
    groups = log.connection.call("XINFO GROUPS", log.key("decisions")) if closed else []
    pins = [ConsumerLag(name, "pin", max(0, session - pinned)) for name, pinned in log.pins().items()]
    return Health(
        session=session,
        lag_s=lag_s(log, closed),
        ids_ahead_s=max(0, time_of_id(log.last_id("changes")) - log.now_us()) / SECOND_US,
        first_session=starts[0].session + 1,
        checkpoint_session=starts[-1].session,
        memory_bytes=memory_bytes(log),
        readers=[*(_group(log, group, session, starts[0].session) for group in groups), *pins],
    )


def lag_s(log: Log, last: SessionClosed | None) -> float:
    """The age of the oldest change after the `last` session, which is 0 only if there is no such change.

    An id in the future tells no age, so the age of the last session is used in its place.
    """
    through = last_applied_change(last)
    if not (waiting := log.connection.call("XRANGE", log.key("changes"), f"({through}", "+", "COUNT", 1)):
        return 0
    sent_us, now_us = time_of_id(waiting[0][0].decode()), log.now_us()
    return max(1, now_us - (last.time_us if last and sent_us > now_us else sent_us)) / SECOND_US


def memory_bytes(log: Log) -> int:
    """The log's size. Redis blocks while it counts, so it samples only about the first 20 MB of a stream."""
    keys = [log.key(name) for name in ("changes", "decisions", "checkpoints")]
    try:
        return sum(log.connection.call("MEMORY", "USAGE", key, "SAMPLES", 5000) or 0 for key in keys)
    except UnreachableError:  # some managed servers have no MEMORY; one that is down fails again here
        return int(log.connection.call("EVAL", _ESTIMATE, len(keys), *keys))


def _group(log: Log, group: dict[str, Any], session: int, trimmed: int) -> ConsumerLag:
    """A consumer group's lag. Redis's own figure for it is wrong or missing after a trim."""
    name = group["name"].decode(errors="replace")
    after = b"(" + group["last-delivered-id"]
    unread = log.connection.call("XRANGE", log.key("decisions"), after, "+", "COUNT", 1)
    delivered = int(group["last-delivered-id"].partition(b"-")[0])
    behind = max(1, session - delivered) if unread else 0
    dead = log.connection.call("XLEN", log.key(f"dead:{name}"))
    return ConsumerLag(name, "group", behind, group["pending"], dead, trimmed_past=delivered < trimmed)
