"""The right to act for a cluster, which one process at a time has."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tephra_daemon.service.process.runtime import Runtime
from tephra_events.errors import InputError, TephraError, UnreachableError
from tephra_events.redis_log.streams import Log

LEASE_MS = 4000
RENEW_EVERY_S = 1.0
_ASK_EVERY_S = 0.1
LONGEST_STEP_S = 600
"""A holder that has not checked its lease for this long is taken to hang, and loses it."""

# A full Redis needs a leader too, since only a leader trims.
_ACQUIRE = """#!lua flags=allow-oom
if redis.call('SET', KEYS[1], ARGV[1], 'NX', 'PX', ARGV[2]) then return redis.call('INCR', KEYS[2]) end
return 0
"""
_RENEW = "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('PEXPIRE', KEYS[1], ARGV[2]) or 0"
_RELEASE = "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0"


class FencedError(TephraError):
    """Nothing was written, since this process no longer leads."""


class Lease:
    """The leader election lock, for one leader epoch. A thread renews it, so that a long session does not lose it."""

    def __init__(self, log: Log, name: str = "lease", runtime: Runtime | None = None) -> None:
        self._log, self._runtime = log, runtime or Runtime()
        self.key = log.key(name)
        self.token = f"{self._runtime.token()} {socket.gethostname()} pid {os.getpid()}"
        self.epoch = 0
        self._epoch_key = log.key("epoch" if name == "lease" else f"{name}-epoch")
        self._expired = False
        self._checked_s = 0.0

    def acquire(self) -> bool:
        self.epoch = self._call(_ACQUIRE, 2, self.key, self._epoch_key, self.token, LEASE_MS)
        if self.epoch:
            self._checked_s = self._runtime.monotonic()
            self._runtime.spawn("lease", self._keep_renewing)
        return bool(self.epoch)

    def check(self) -> None:
        """Call it at every step. It is only a hint: a write is safe if Redis itself compares the token."""
        self._checked_s = self._runtime.monotonic()
        if self._expired:
            raise FencedError("the lease has expired")

    def release(self) -> bool:
        """Returns whether Redis answered. If it did not, the lease expires by itself."""
        self._expired = True
        try:
            self._call(_RELEASE, 1, self.key, self.token)
        except UnreachableError:
            return False
        return True

    def _keep_renewing(self) -> None:
        while not self._expired:
            self._runtime.sleep(RENEW_EVERY_S)
            hung = self._runtime.monotonic() - self._checked_s > LONGEST_STEP_S
            with suppress(UnreachableError):  # the holder meets the same failure, and deals with it
                if hung or not self._call(_RENEW, 1, self.key, self.token, LEASE_MS):
                    self._expired = True

    def _call(self, script: str, *words: str | int) -> int:
        return int(self._log.connection.call("EVAL", script, *words))


@contextmanager
def leased(log: Log, runtime: Runtime, advice: str) -> Iterator[Lease]:
    """The daemons' lease, for a command. It outwaits a holder that has died, and raises InputError for a live one."""
    lease, deadline_s = Lease(log, runtime=runtime), runtime.monotonic() + LEASE_MS / 1000 + RENEW_EVERY_S
    while not lease.acquire():
        if runtime.monotonic() > deadline_s:
            raise InputError(f"a daemon leads cluster {log.cluster} ({lease_holder(log)}), {advice}")
        runtime.sleep(_ASK_EVERY_S)
    try:
        yield lease
    finally:
        lease.release()


def lease_holder(log: Log, name: str = "lease") -> str | None:
    """The host and process id of the lease's holder."""
    token = log.connection.call("GET", log.key(name))
    return None if token is None else str(token.decode(errors="replace").partition(" ")[2] or "unknown")
