"""Noticing that keys of a log have been deleted, and working out what must be written again.

A failover or an old backup leaves a log that is shorter but whole, which is not the concern of this module.
"""

from collections.abc import Sequence

from tephra_daemon.service.log.tail import Contents, Tail
from tephra_events.encoding.codec import FORMAT_VERSION, Entry
from tephra_events.errors import TephraError
from tephra_events.model.checkpoint import START_ID
from tephra_events.redis_log.client import Stream, sortable_id
from tephra_events.redis_log.streams import Log

LEADER_KEYS = frozenset({"term", "sync-request", "epoch"})
"""Every leader writes these when it takes over, so only a leader can miss them."""

_KEYS = ("changes", "decisions", "checkpoints", "positions", "trimmed", "term", "sync-request", "epoch")
# A producer makes a deleted stream anew, so a stream is judged by the oldest entry that the log needs of it.
_FIND = f"""
local changes, decisions, checkpoints, positions, trimmed, term, sync_request, epoch = unpack(KEYS)
local lost, needed_change, had_sessions = {{}}, ARGV[1], ARGV[2] == '1'
local function lacks(name, is_lost) if is_lost then lost[#lost + 1] = name end end
local function first_id(stream) return (redis.call('XRANGE', stream, '-', '+', 'COUNT', 1)[1] or {{}})[1] end

local through = redis.call('GET', trimmed)
local stored, listed = #redis.call('HKEYS', checkpoints), #redis.call('HKEYS', positions)
lacks('checkpoints', stored < listed or (through and redis.call('HEXISTS', checkpoints, through) == 0))
lacks('positions', listed < stored or (through and redis.call('HEXISTS', positions, through) == 0))

local oldest = redis.call('XREVRANGE', decisions, through or '1', through or '1', 'COUNT', 1)[1]
if oldest then
    local fields = {{}}
    for i = 1, #oldest[2], 2 do fields[oldest[2][i]] = oldest[2][i + 1] end
    local decoded, closed = pcall(cmsgpack.unpack, fields.data)
    if not (fields.v == '{FORMAT_VERSION}' and decoded and type(closed) == 'table' and closed.change_count) then
        return {{}}  -- the entry is damaged or of a newer format, and whoever reads it says which
    end
    needed_change = closed.changes_through
    -- A trim through the first session leaves its last change and its end.
    lacks('trimmed', not through and (
        first_id(decisions) ~= '1-0' or (closed.change_count > 1 and first_id(changes) == needed_change)))
elseif first_id(decisions) then
    lacks(through and 'decisions' or 'trimmed', true)
    needed_change = '{START_ID}'
else
    lacks('decisions', had_sessions or through or stored + listed > 0)
end
lacks('changes', needed_change ~= '{START_ID}' and #redis.call('XRANGE', changes, needed_change, needed_change) == 0)

if ARGV[3] == '1' then
    lacks('term', redis.call('EXISTS', term) == 0)
    lacks('sync-request', redis.call('EXISTS', sync_request) == 0)
    lacks('epoch', redis.call('EXISTS', epoch) == 0)
end
return lost
"""


class LostKeysError(TephraError):
    """Keys of the log have been deleted, and a daemon must write them again before any goes on."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(f"Redis has lost the log's {', '.join(names)}")


def lost_keys(log: Log, tail: Tail | None, *, as_leader: bool = False) -> list[str]:
    """The names of the lost keys. Without a tail, only those that the other keys show to be missing."""
    first_change = tail.changes[0].id if tail and tail.changes else START_ID
    words = first_change, int(bool(tail and tail.decisions)), int(as_leader)
    return sorted(
        name.decode() for name in log.connection.call("EVAL", _FIND, len(_KEYS), *map(log.key, _KEYS), *words)
    )


def replacement(log: Log, tail: Tail, lost: Sequence[str]) -> Contents:
    """What makes the log whole again. A stream is replaced only if it must be: consumer groups go with it."""
    contents, (_, _, last_change) = tail.contents(), tail.end
    changes, decisions = contents.changes or (), contents.decisions or ()
    has_changes = _has_both_ends(log, "changes", changes) if changes else "changes" not in lost
    has_decisions = _has_both_ends(log, "decisions", decisions) if decisions else not {"decisions", "trimmed"} & {*lost}
    if not has_changes and (closed := log.closing()):  # a session whose changes nobody has cannot stay
        has_decisions &= sortable_id(closed.changes_through) <= sortable_id(last_change)
    return contents._replace(changes=None if has_changes else changes, decisions=None if has_decisions else decisions)


def _has_both_ends(log: Log, stream: Stream, entries: Sequence[Entry]) -> bool:
    return log.holds(stream, entries[0]) and log.holds(stream, entries[-1])
