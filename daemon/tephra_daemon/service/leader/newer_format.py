"""Waiting at an entry of a newer format version, without the lease, so that a daemon that can read it may lead."""

import structlog

from tephra_daemon.service.log.backlog import newer_changes
from tephra_daemon.service.metrics import Metrics
from tephra_events.encoding.codec import Entry
from tephra_events.errors import NewerFormatError
from tephra_events.redis_log.client import sortable_id
from tephra_events.redis_log.streams import Log

logger = structlog.get_logger()


class NewerFormatWait:
    """Whether this daemon has met something in the log that it cannot read, and whether that is still in its way."""

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._cause: str | None = None
        self._change: Entry | None = None

    def begin(self, error: NewerFormatError) -> None:
        if str(error) != self._cause:
            advice = "upgrade Tephra, or run `tephra status` to see whether `tephra skip` can skip the entry"
            logger.error("this daemon schedules nothing: it cannot read the log", cause=str(error), advice=advice)
        self._cause = str(error)
        self._metrics.newer_format.set(1)

    def goes_on(self, log: Log, last_change: str) -> bool:
        """Whether the wait must go on.

        Call it once the closed sessions have been read, which end with `last_change`.
        """
        if self._cause is None:
            return False
        change = self._change
        if not (change and sortable_id(change.id) > sortable_id(last_change) and log.holds("changes", change)):
            self._change = next(newer_changes(log, last_change), None)
        if self._change is None:
            logger.info("no entry of a newer format blocks scheduling any more")
            self._cause = None
            self._metrics.newer_format.set(0)
        return self._change is not None
