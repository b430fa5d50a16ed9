"""A failure that may come once for every pod, logged without drowning the log."""

import math
import time

import structlog

_EVERY_S = 30

logger = structlog.get_logger()


class Complaints:
    def __init__(self, text: str) -> None:
        self._text, self._count, self._last_s = text, 0, -math.inf

    def add(self, error: Exception) -> None:
        self._count += 1
        if time.monotonic() - self._last_s >= _EVERY_S:
            logger.warning(self._text, cause=str(error), times=self._count)
            self._count, self._last_s = 0, time.monotonic()
