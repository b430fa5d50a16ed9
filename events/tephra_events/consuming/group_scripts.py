"""The steps of a consumer group that must be atomic, as Lua.

KEYS are the decisions, the group's cursor and its dead letters. ARGV starts with the group and the member.

XREADGROUP silently skips trimmed entries, so READ checks for a gap first. The entry that was delivered last
may itself be trimmed by then, so the cursor keeps its id, its log id and the id that must follow it.
"""

_COMMON = """
local stream, cursor, dead, group, member = KEYS[1], KEYS[2], KEYS[3], ARGV[1], ARGV[2]
local LAST_INDEX = '18446744073709551615'

local function map(flat)
    local fields = {}
    for i = 1, #flat, 2 do fields[flat[i]] = flat[i + 1] end
    return fields
end

local function stored(id)
    local entry = redis.call('XRANGE', stream, id, id)[1]
    return entry and map(entry[2])
end

local function delivered()
    if redis.call('EXISTS', stream) == 0 then return nil end
    for _, flat in ipairs(redis.call('XINFO', 'GROUPS', stream)) do
        local found = map(flat)
        if found.name == group then return found['last-delivered-id'], found.pending end
    end
end

local function owned(id)
    return redis.call('XPENDING', stream, group, id, id, 1, member)[1]
end

-- A script that fails does not roll back, so the letter is written before the entry is let go.
local function dead_letter(id, attempts, by, cause)
    local fields = stored(id) or {}
    redis.call('XADD', dead, '*', 'v', fields.v or '', 'type', fields.type or '', 'data', fields.data or '',
        'id', id, 'attempts', attempts, 'member', by, 'error', cause)
    redis.call('XACK', stream, group, id)
end
"""

JOIN = f"""{_COMMON}
if not delivered() then
    if ARGV[3] == '' then return 0 end
    redis.call('DEL', cursor)
    redis.call('XGROUP', 'CREATE', stream, group, ARGV[3], 'MKSTREAM')
end
for _, flat in ipairs(redis.call('XINFO', 'CONSUMERS', stream, group)) do
    local other = map(flat)
    if other.pending == 0 and other.idle > 3600000 then
        redis.call('XGROUP', 'DELCONSUMER', stream, group, other.name)
    end
end
return 1
"""
"""ARGV[3] is the id at which to create a missing group. If it is empty, a missing group returns 0."""

READ = f"""{_COMMON}
local count, idle_ms, most_attempts, cross_logs = ARGV[3], ARGV[4], tonumber(ARGV[5]), ARGV[6] == '1'
local after, pending = delivered()
if not after then return {{'gone'}} end

local function trimmed(id)
    local oldest = redis.call('XPENDING', stream, group, '-', '+', 1)[1]
    return {{'trimmed', oldest and not stored(oldest[1]) and oldest[1] or id}}
end

-- One at a time, so that an entry which kills its member does not use up the attempts of those behind it.
local stale = redis.call('XPENDING', stream, group, 'IDLE', idle_ms, '-', '+', 1)[1]
if stale then
    local id, owner, attempts = stale[1], stale[2], stale[4]
    if not stored(id) then return trimmed(id) end
    -- A first delivery came in a batch, and may never have reached the handler.
    if attempts >= math.max(most_attempts, 2) then
        dead_letter(id, attempts, owner, 'its member died, or did not answer in time')
        return {{'entries', 0, {{}}}}
    end
    return {{'entries', attempts + 1, redis.call('XCLAIM', stream, group, member, 0, id)}}
end

local function log_id_of(fields)
    local ok, data = pcall(cmsgpack.unpack, fields.data or '')
    return ok and type(data) == 'table' and type(data.log_id) == 'string' and data.log_id or nil
end

local function following(id, fields)
    local session, index = string.match(id, '(%d+)-(%d+)')
    if index == LAST_INDEX or id == '0-0' or fields.type == 'SessionClosed' then
        return string.format('%d-0', session + 1)
    end
    return string.format('%s-%d', session, index + 1)
end

local page = redis.call('XRANGE', stream, '(' .. after, '+', 'COUNT', count)
if #page == 0 then return {{'idle', after, pending}} end

local known = map(redis.call('HGETALL', cursor))
local expected, log_id = known.following, known.log_id
if known.id ~= after then
    local fields = stored(after) or {{}}
    expected, log_id = following(after, fields), log_id_of(fields)
end
local good = 0
for _, entry in ipairs(page) do
    local id, fields = entry[1], map(entry[2])
    local its_log = log_id
    if not log_id or string.sub(id, -2) == '-0' then its_log = log_id_of(fields) or log_id end
    if id ~= expected then
        if good == 0 then return trimmed(expected) end
        break
    elseif log_id and its_log ~= log_id and not cross_logs then
        if good == 0 then return {{'new log', id, log_id, its_log}} end
        break
    end
    good, expected, log_id = good + 1, following(id, fields), its_log
end
local entries = redis.call('XREADGROUP', 'GROUP', group, member, 'COUNT', good, 'STREAMS', stream, '>')[1][2]
redis.call('HSET', cursor, 'id', page[good][1], 'following', expected)
if log_id then redis.call('HSET', cursor, 'log_id', log_id) end
return {{'entries', 1, entries}}
"""

ACK = f"""{_COMMON}
for i = 3, #ARGV, 2 do
    -- After Redis has lost entries, the id may stand for another decision.
    local fields = stored(ARGV[i])
    if not fields or (fields.data or '') == ARGV[i + 1] then redis.call('XACK', stream, group, ARGV[i]) end
end
"""
"""The rest of ARGV is the id and the data of each entry."""

FAIL = f"""{_COMMON}
local id, most_attempts, idle_ms, cause = ARGV[3], tonumber(ARGV[4]), ARGV[5], ARGV[6]
local mine = owned(id)
if mine and (mine[4] >= most_attempts or not stored(id)) then
    dead_letter(id, mine[4], member, cause)
    return 1
end
if mine then redis.call('XCLAIM', stream, group, member, 0, id, 'IDLE', idle_ms, 'JUSTID') end
return 0
"""
"""Sets the entry's idle time so that it is taken over when its pause ends. Returns 1 for a dead letter."""

KEEP = f"""{_COMMON}
local kept = {{}}
for i = 5, #ARGV do
    local id = ARGV[i]
    local mine = owned(id)
    if mine then
        kept[#kept + 1] = id
        -- XCLAIM would forget an entry that has been trimmed.
        if stored(id) then
            local attempts = math.max(mine[4] - ARGV[4], 0)
            redis.call('XCLAIM', stream, group, member, 0, id, 'IDLE', ARGV[3], 'RETRYCOUNT', attempts, 'JUSTID')
        end
    end
end
return kept
"""
"""Sets the idle time of entries, and takes ARGV[4] off their attempts. Returns those that are still the member's."""

RESUME = f"""{_COMMON}
local after = delivered()
if not after then return 0 end
local oldest = redis.call('XRANGE', stream, '-', '+', 'COUNT', 1)[1]
repeat
    local lost = redis.call('XPENDING', stream, group, '-', oldest and '(' .. oldest[1] or '+', 1000)
    for _, entry in ipairs(lost) do
        dead_letter(entry[1], entry[4], entry[2], 'it was trimmed before it was handled')
    end
until #lost == 0
local first = redis.call('XRANGE', stream, '(' .. after, '+', 'COUNT', 1)[1]
if first then
    redis.call('DEL', cursor)
    redis.call('HSET', cursor, 'id', after, 'following', first[1])
end
return 1
"""
"""Accepts whatever entry comes next. Returns 0 if the group is missing."""
