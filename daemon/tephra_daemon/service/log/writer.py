"""All that a leader writes to the log. Redis checks the lease in the same step as each write.

A script that fails does not roll back, so in each of them all that can fail comes before the first write. A full Redis
refuses a script at its first write or not at all.
"""

from collections.abc import Sequence

import msgspec

from tephra_daemon.service.log.lease import FencedError, Lease
from tephra_events.encoding.codec import Entry, encode
from tephra_events.encoding.history import decode_closing
from tephra_events.errors import MalformedEntryError
from tephra_events.model.changes import Change
from tephra_events.model.checkpoint import Position
from tephra_events.model.decisions import SessionClosed
from tephra_events.redis_log.client import id_before
from tephra_events.redis_log.streams import Log

_KEYS = ("decisions", "changes", "staged", "term", "sync-request", "checkpoints", "positions", "trimmed", "pins")
_PRELUDE = """
local lease, decisions, changes, staged, term, sync_request, checkpoints, positions, trimmed, pins = unpack(KEYS)
local leads = redis.call('GET', lease) == ARGV[1]
local deposed = 'the lease has passed to another daemon'
local function closing(through, from)
    local last = redis.call('XREVRANGE', decisions, through, from, 'COUNT', 1)[1]
    if not last then return '' end
    for i = 1, #last[2], 2 do
        if last[2][i] == 'data' then return cmsgpack.unpack(last[2][i + 1]).hash, last[1] end
    end
end
local function append(stream, id, at)
    return redis.call('XADD', stream, id, 'v', ARGV[at], 'type', ARGV[at + 1], 'data', ARGV[at + 2])
end
"""
_FOLLOWS = """
local head = closing('+', '-')
if head == ARGV[3] then return 'done' end
if not leads then return deposed end
if head ~= ARGV[2] then return 'the log does not end with the session that this one follows' end
"""
_COMMIT = f"""{_PRELUDE}{_FOLLOWS}
for i = 4, #ARGV, 4 do append(decisions, ARGV[i], i + 1) end
redis.call('DEL', staged)
return 'done'
"""
_STAGE = f"""{_PRELUDE}{_FOLLOWS}
redis.call('SET', staged, ARGV[4])
return 'done'
"""
_PUBLISH = f"""{_PRELUDE}
if not leads then return deposed end
for i = 2, #ARGV, 3 do append(changes, '*', i) end
return 'done'
"""
# The next three may go past maxmemory, since they are the way to free memory.
_OPEN_TERM = f"""#!lua flags=allow-oom{_PRELUDE}
if not leads then return deposed end
if ARGV[3] then append(changes, '*', 3) end
-- Where there is none the log is new, and a source that is older than the log has to sync too.
if ARGV[3] or redis.call('EXISTS', sync_request) == 0 then
    redis.call('SET', sync_request, string.sub(ARGV[1], 1, 16))
end
redis.call('SET', term, ARGV[2])
return 'done'
"""
_STORE_CHECKPOINT = f"""#!lua flags=allow-oom{_PRELUDE}
if not leads then return deposed end
if closing(ARGV[2], ARGV[3] .. '-0') ~= ARGV[4] then return 'the log does not hold the session of this checkpoint' end
redis.call('HSET', checkpoints, ARGV[3], ARGV[5])
redis.call('HSET', positions, ARGV[3], ARGV[6])
return 'done'
"""
# The last entry of each stream stays, so that a commit or a reader can still check what it follows.
_TRIM = f"""#!lua flags=allow-oom{_PRELUDE}
if not leads then return deposed end
local session, hash, id = tonumber(ARGV[3]), closing(ARGV[2], ARGV[3] .. '-0')
if hash ~= ARGV[4] or redis.call('HEXISTS', checkpoints, ARGV[3]) == 0 then return 'that checkpoint has gone' end
for _, pinned in ipairs(redis.call('HVALS', pins)) do
    if (tonumber(pinned) or session) < session then return 'a reader has pinned these sessions' end
end
local stored = redis.call('HKEYS', positions)
redis.call('XTRIM', changes, 'MINID', ARGV[5])
redis.call('XTRIM', decisions, 'MINID', id)
redis.call('SET', trimmed, ARGV[3])
for _, older in ipairs(stored) do
    if tonumber(older) < session then
        redis.call('HDEL', positions, older)
        redis.call('HDEL', checkpoints, older)
    end
end
return 'done'
"""


class Writer:
    """The leader's fenced writes. Each raises FencedError if another daemon leads, or the log has moved on."""

    def __init__(self, log: Log, lease: Lease) -> None:
        self._log, self._lease = log, lease

    def commit(self, entries: Sequence[Entry], closed: SessionClosed) -> None:
        """Append a whole session. Repeating a commit that succeeded changes nothing."""
        self._run(_COMMIT, closed.previous_hash, closed.hash, *(field for entry in entries for field in entry))

    def stage(self, entries: Sequence[Entry], closed: SessionClosed) -> None:
        """Store a session where replicas get it and readers do not. The next leader commits it if this one cannot."""
        self._run(_STAGE, closed.previous_hash, closed.hash, msgspec.msgpack.encode(entries))

    def staged(self) -> tuple[Sequence[Entry], SessionClosed] | None:
        stored = self._log.connection.call("GET", self._log.key("staged"))
        try:
            entries = msgspec.msgpack.decode(stored, type=list[Entry]) if stored else []
        except msgspec.DecodeError as error:
            raise MalformedEntryError(f"the staged session is damaged: {error}") from None
        return (entries, decode_closing(entries[-1])) if entries else None

    def replicas_with_all(self, wanted: int, wait_ms: int) -> int:
        """How many replicas have all that was written through this socket. Only a `single` log can tell."""
        return int(self._log.connection.call("WAIT", wanted, wait_ms))

    def publish(self, changes: Sequence[Change]) -> None:
        self._run(_PUBLISH, *(field for change in changes for field in encode(change)[1:]))

    def store_term(self, term: msgspec.Struct, request: Change | None = None) -> None:
        """The request for a sync and the record that it was made are written together or not at all."""
        self._run(_OPEN_TERM, msgspec.json.encode(term), *(encode(request)[1:] if request else ()))

    def store_checkpoint(self, at: Position, checkpoint: bytes, position: bytes) -> None:
        self._run(_STORE_CHECKPOINT, id_before(at.session + 1), at.session, at.hash, checkpoint, position)

    def trim(self, through: Position) -> None:
        """Drop all that is older than a stored checkpoint."""
        self._run(_TRIM, id_before(through.session + 1), through.session, through.hash, through.last_change)

    def _run(self, script: str, *words: str | bytes | int) -> None:
        keys = self._lease.key, *map(self._log.key, _KEYS)
        answer = self._log.connection.call("EVAL", script, len(keys), *keys, self._lease.token, *words)
        if answer != b"done":
            raise FencedError(answer.decode())
