"""The right to write decisions, and the commit that it fences."""

import secrets
import threading
from collections.abc import Sequence
from contextlib import suppress

from tephra_events.codec import Entry
from tephra_events.errors import TephraError, UnreachableError
from tephra_events.streams import Log

LEASE_MS = 4000
RENEW_EVERY_S = 1.0

_ACQUIRE = """
if redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) then return redis.call('INCR', KEYS[2]) end
return 0
"""
_RENEW = "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('PEXPIRE', KEYS[1], ARGV[2]) or 0"
_RELEASE = "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0"

# A script that fails does not roll back, so all that can fail comes before the first write.
_COMMIT = """
local last = redis.call('XREVRANGE', KEYS[2], '+', '-', 'COUNT', 1)[1]
local head = ''
if last then
    head = nil
    for i = 1, #last[2], 2 do
        if last[2][i] == 'data' then head = cmsgpack.unpack(last[2][i + 1]).hash end
    end
end
if head == ARGV[3] then return 'committed' end
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 'the lease has passed to another daemon' end
if head ~= ARGV[2] then return 'the log does not end with the session that this one follows' end
for i = 4, #ARGV, 4 do
    redis.call('XADD', KEYS[2], ARGV[i], 'v', ARGV[i + 1], 'type', ARGV[i + 2], 'data', ARGV[i + 3])
end
return 'committed'
"""


class FencedError(TephraError):
    """Nothing was written, since this daemon no longer leads."""


class Lease:
    """One term as leader. A thread renews it, so that a long session does not lose it."""

    def __init__(self, log: Log) -> None:
        self.epoch = 0
        self._log, self._key, self._token = log, log.key("lease"), secrets.token_hex(16)
        self._over = threading.Event()

    def acquire(self) -> bool:
        self.epoch = self._call(_ACQUIRE, 2, self._key, self._log.key("epoch"), self._token, LEASE_MS)
        if self.epoch:
            threading.Thread(target=self._keep_renewing, name="lease", daemon=True).start()
        return bool(self.epoch)

    def check(self) -> None:
        if self._over.is_set():
            raise FencedError("the lease has run out")

    def commit(self, entries: Sequence[Entry], previous_hash: str, new_hash: str) -> None:
        """Append a whole session, or raise FencedError. Repeating a commit that succeeded changes nothing."""
        fields = [field for entry in entries for field in entry]
        keys = self._key, self._log.key("decisions")
        answer = self._log.connection.call("EVAL", _COMMIT, 2, *keys, self._token, previous_hash, new_hash, *fields)
        if answer != b"committed":
            raise FencedError(answer.decode())

    def release(self) -> None:
        self._over.set()
        with suppress(UnreachableError):  # then it runs out by itself
            self._call(_RELEASE, 1, self._key, self._token)

    def _keep_renewing(self) -> None:
        while not self._over.wait(RENEW_EVERY_S):
            with suppress(UnreachableError):  # the loop meets the same failure, and deals with it
                if not self._call(_RENEW, 1, self._key, self._token, LEASE_MS):
                    self._over.set()

    def _call(self, script: str, *words: str | int) -> int:
        return int(self._log.connection.call("EVAL", script, *words))
