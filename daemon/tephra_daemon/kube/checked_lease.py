"""The bridge's lease. Kubernetes cannot compare a fencing token, so the bridge checks the lease before it writes."""

import threading
import time
from contextlib import suppress

from tephra_daemon.service.log.lease import LEASE_MS, FencedError, Lease
from tephra_events.errors import UnreachableError
from tephra_events.redis_log.streams import Log

LEASE_NAME = "bridge"
"""The name of the bridge's lease, and of its pin on the log."""
_CONFIRM_EVERY_S = 0.5
_TIME_LEFT = "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('PTTL', KEYS[1]) or 0"


class CheckedLease:
    """A lease with a local deadline, which a thread keeps confirming against Redis."""

    def __init__(self, log: Log) -> None:
        self._log, self._lease = log, Lease(log, LEASE_NAME)
        self._deadline_s = 0.0
        self._released = threading.Event()

    @property
    def epoch(self) -> int:
        return self._lease.epoch

    def acquire(self) -> bool:
        asked_s = time.monotonic()
        if not self._lease.acquire():
            return False
        self._deadline_s = asked_s + LEASE_MS / 1000
        threading.Thread(target=self._keep_confirming, name="lease-check", daemon=True).start()
        return True

    def check(self) -> None:
        """Raises FencedError, also in a process that has just woken from a freeze or is cut off from Redis."""
        self._lease.check()
        if time.monotonic() >= self._deadline_s:
            raise FencedError("the lease may have run out")

    def release(self) -> None:
        self._released.set()
        self._lease.release()

    def _keep_confirming(self) -> None:
        while not self._released.wait(_CONFIRM_EVERY_S):
            asked_s = time.monotonic()
            with suppress(UnreachableError):
                left_ms = self._log.connection.call("EVAL", _TIME_LEFT, 1, self._lease.key, self._lease.token)
                self._deadline_s = asked_s + left_ms / 1000
