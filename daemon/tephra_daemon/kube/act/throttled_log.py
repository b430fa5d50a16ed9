"""Logging a failure that may come once for every pod."""

import math
import time

import structlog

_EVERY_S = 30

logger = structlog.get_logger()


class ThrottledLogger:
    """A warning that is logged at most every 30 seconds, with the number of times that it occurred."""

    def __init__(self, text: str) -> None:
        self._text, self._count, self._last_s = text, 0, -math.inf

    def warn(self, error: Exception) -> None:
        self._count += 1
        if time.monotonic() - self._last_s >= _EVERY_S:
            logger.warning(self._text, cause=str(error), times=self._count)
            self._count, self._last_s = 0, time.monotonic()
