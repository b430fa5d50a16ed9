"""Retries: exponential backoff, and repeating requests while Redis cannot be reached."""

import logging
import math
import re
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from tephra_events.errors import UnreachableError

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 1.0
_FINAL = re.compile(r"NOPERM|no permissions|ACL failure|can't (access|run)|WRONGTYPE|NOGROUP|unknown command")
"""Errors that are not worth retrying."""
_Result = TypeVar("_Result")
_Other = TypeVar("_Other")

logger = logging.getLogger("tephra_events")


class ExponentialBackoff:
    """A delay between attempts that doubles up to `longest_s`. An attempt longer than `reset_after_s` resets it."""

    def __init__(self, first_s: float, longest_s: float, reset_after_s: float = math.inf) -> None:
        self._first_s, self._longest_s, self._reset_after_s = first_s, longest_s, reset_after_s
        self.delay_s = first_s

    def step(self, lasted_s: float = 0) -> float:
        """Note an attempt that has ended. Returns the new delay."""
        self.delay_s = self._first_s if lasted_s > self._reset_after_s else min(2 * self.delay_s, self._longest_s)
        return self.delay_s


class RetryPolicy:
    """Retries requests during an outage, for `retry_for_s` or for ever if that is None. Each outage is logged once."""

    def __init__(self, retry_for_s: float | None) -> None:
        self.closed = threading.Event()
        self._retry_for_s = math.inf if retry_for_s is None else retry_for_s
        self._failing_since: float | None = None

    def attempt(self, request: Callable[[], _Result], otherwise: _Other) -> _Result | _Other:
        """Make the request once. If it fails and is worth repeating, pause and return `otherwise`."""
        try:
            result = request()
        except UnreachableError as error:
            self._pause_or_raise(error)
            return otherwise
        self._failing_since = None
        return result

    def call(self, request: Callable[[], _Result]) -> _Result:
        """Repeat the request until it succeeds or the time is up. It must be harmless to repeat."""
        results: list[_Result] = []
        while not results:
            if self.closed.is_set():
                return request()
            results = self.attempt(lambda: [request()], [])
        return results[0]

    def _pause_or_raise(self, error: UnreachableError) -> None:
        now, since = time.monotonic(), self._failing_since
        failing_s = 0 if since is None else now - since
        if failing_s >= self._retry_for_s or _FINAL.search(str(error)):
            self._failing_since = None
            raise error
        if since is None and not self.closed.is_set():
            self._failing_since = now
            logger.warning("%s; trying again", error)
        self.closed.wait(min(max(failing_s, _FIRST_PAUSE_S), _LONGEST_PAUSE_S))
