"""All that a leader writes to the log. Redis checks the lease in the same step as each write.

A script that fails does not roll back, so in each of them all that can fail comes before the first write. A full Redis
refuses a script at its first write or not at all.
"""

from collections.abc import Sequence

import msgspec

from tephra_daemon.service.log.lease import FencedError, Lease
from tephra_daemon.service.log.tail import Contents
from tephra_events.encoding.codec import Entry, encode
from tephra_events.encoding.history import decode_closing
from tephra_events.encoding.stored_checkpoints import pack_position
from tephra_events.errors import MalformedEntryError, UnreachableError
from tephra_events.model.changes import Change, EntrySkipped
from tephra_events.model.checkpoint import Position
from tephra_events.model.decisions import SessionClosed
from tephra_events.redis_log.client import id_before
from tephra_events.redis_log.streams import Log

LOG_KEYS = ("decisions", "changes", "staged", "term", "sync-request", "checkpoints", "positions", "trimmed")
"""A Redis that has none of these keys has nothing of the cluster's log."""
_KEYS = (*LOG_KEYS, "pins", "epoch", "skipped")
_HIGHEST_ID = f"{2**64 - 1}-{2**64 - 1}"
_PRELUDE = """
local lease, decisions, changes, staged, term, sync_request, checkpoints, positions, trimmed, pins, epoch, skipped =
    unpack(KEYS)
local leads = redis.call('GET', lease) == ARGV[1]
local deposed = 'the lease has passed to another daemon'
local function closing(through, from)
    local last = redis.call('XREVRANGE', decisions, through, from, 'COUNT', 1)[1]
    if not last then return '' end
    for i = 1, #last[2], 2 do
        if last[2][i] == 'data' then return cmsgpack.unpack(last[2][i + 1]).hash, last[1] end
    end
end
-- Lua fails on some thousand arguments, and an entry needs three fields.
local function fields_of(entry) return unpack(entry[2], 1, math.min(#entry[2], 2000)) end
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
# The scripts below may exceed maxmemory, since a leader needs them before it can free any memory.
_STORE_RECORD = f"""#!lua flags=allow-oom{_PRELUDE}
if not leads then return deposed end
if ARGV[4] then append(changes, '*', 4) end
-- Without a sync request the log is new, and a source that is older than the log has to sync too.
if ARGV[4] or redis.call('EXISTS', sync_request) == 0 then
    redis.call('SET', sync_request, string.sub(ARGV[1], 1, 16))
end
redis.call('SET', term, ARGV[2])
redis.call('SET', epoch, ARGV[3], 'NX')
return 'done'
"""
_STORE_CHECKPOINT = f"""#!lua flags=allow-oom{_PRELUDE}
if not leads then return deposed end
if closing(ARGV[2], ARGV[3] .. '-0') ~= ARGV[4] then return 'the log does not have the session of this checkpoint' end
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
_REWRITE = f"""#!lua flags=allow-oom{_PRELUDE}
if not leads then return deposed end
if ARGV[2] == '1' and redis.call('EXISTS', unpack(KEYS, 2, {len(LOG_KEYS) + 1})) > 0 then return 0 end
local at = 5
local function take(width, write)
    local count, first = tonumber(ARGV[at]), at + 1
    for i = first, first + (count - 1) * width, width do write(i) end
    at = first + math.max(count, 0) * width
end
local function replace(stream, since)
    if tonumber(ARGV[at]) >= 0 then redis.call('DEL', stream, staged) end
    take(4, function(i) append(stream, ARGV[i], i + 1) end)
    for _, entry in ipairs(since) do redis.call('XADD', stream, entry[1], fields_of(entry)) end
end
-- What producers have sent since the loss stays.
local count = tonumber(ARGV[at])
local since = count > 0 and redis.call('XRANGE', changes, '(' .. ARGV[at + 4 * count - 3], '+') or {{}}
replace(changes, since)
replace(decisions, {{}})
redis.call('DEL', checkpoints, positions, trimmed)
take(3, function(i)
    redis.call('HSET', checkpoints, ARGV[i], ARGV[i + 1])
    redis.call('HSET', positions, ARGV[i], ARGV[i + 2])
end)
if ARGV[3] ~= '0' then redis.call('SET', trimmed, ARGV[3]) end
redis.call('SET', term, ARGV[4])
return 1
"""
_MAY = """
local function may(command)
    local known, allowed = pcall(redis.acl_check_cmd, command, changes, '0-1')
    return known and allowed
end
"""
# Redis takes a lower last id only once it has forgotten the highest deleted one.
_REDATE = f"""#!lua flags=allow-oom{_PRELUDE}{_MAY}
if not leads then return deposed end
if not (may('XDEL') and may('XSETID')) then return -1 end
local ahead = redis.call('XRANGE', changes, ARGV[2], '+')
if #ahead == 0 then return 0 end
for _, entry in ipairs(ahead) do redis.call('XDEL', changes, entry[1]) end
local last = redis.call('XREVRANGE', changes, '+', '-', 'COUNT', 1)[1]
redis.call('XSETID', changes, '{_HIGHEST_ID}', 'MAXDELETEDID', '0-1')
redis.call('XSETID', changes, last and last[1] or '0-1')
for _, entry in ipairs(ahead) do redis.call('XADD', changes, '*', fields_of(entry)) end
return #ahead
"""
_SKIP = f"""#!lua flags=allow-oom{_PRELUDE}{_MAY}
if not leads then return deposed end
if not may('XDEL') then return -1 end
for i = 2, #ARGV, 4 do
    for _, entry in ipairs(redis.call('XRANGE', changes, ARGV[i], ARGV[i])) do
        append(changes, '*', i + 1)
        redis.call('XADD', skipped, '*', 'id', entry[1], fields_of(entry))
        redis.call('XDEL', changes, entry[1])
    end
end
return 0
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

    def store_record(self, record: msgspec.Struct, request: Change | None = None) -> None:
        """The request for a sync and the record that it was made are written together or not at all."""
        self._run(
            _STORE_RECORD, msgspec.json.encode(record), self._lease.epoch, *(encode(request)[1:] if request else ())
        )

    def store_checkpoint(self, at: Position, checkpoint: bytes) -> None:
        self._run(_STORE_CHECKPOINT, id_before(at.session + 1), at.session, at.hash, checkpoint, pack_position(at))

    def trim(self, through: Position) -> None:
        """Drop all that is older than a stored checkpoint."""
        self._run(_TRIM, id_before(through.session + 1), through.session, through.hash, through.last_change)

    def rewrite(self, contents: Contents, record: msgspec.Struct, *, only_if_empty: bool = False) -> bool:
        """Replace the log in one step, with a record for the next leader. Returns whether it was written."""
        words: list[str | bytes | int] = [int(only_if_empty), contents.trimmed, msgspec.json.encode(record)]
        for entries in (contents.changes, contents.decisions):
            words += [-1] if entries is None else [len(entries), *(field for entry in entries for field in entry)]
        words.append(len(contents.checkpoints))
        for position, checkpoint in contents.checkpoints.items():
            words += position.session, checkpoint, pack_position(position)
        return bool(self._run(_REWRITE, *words))

    def redate(self, later_than_us: int) -> int | None:
        """Append the changes with a later id again, with ids of now. Returns how many, or None if Redis forbids it."""
        count = self._run(_REDATE, f"{later_than_us // 1000 + 1}-0")
        return None if count < 0 else count

    def skip(self, records: Sequence[EntrySkipped]) -> None:
        """Move the entries that they name to the stream `skipped`, and append the records to the changes."""
        if self._run(_SKIP, *(field for record in records for field in encode(record, record.entry_id))) < 0:
            raise UnreachableError(f"Redis at {self._log.connection.address} does not allow this user to run XDEL")

    def _run(self, script: str, *words: str | bytes | int) -> int:
        """A script answers with a number or `done`, or else with why it has written nothing."""
        keys = self._lease.key, *map(self._log.key, _KEYS)
        answer = self._log.connection.call("EVAL", script, len(keys), *keys, self._lease.token, *words)
        if isinstance(answer, int):
            return answer
        if answer != b"done":
            raise FencedError(answer.decode())
        return 0
