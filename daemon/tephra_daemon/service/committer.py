"""Getting a session into the log, however long Redis is full or its replicas are behind."""

from collections.abc import Callable, Sequence
from functools import partial

import structlog

from tephra_daemon.service.context import Context
from tephra_daemon.service.lease import FencedError, Lease
from tephra_daemon.service.writer import Writer
from tephra_events.codec import Entry
from tephra_events.connection import RedisFullError
from tephra_events.decisions import SessionClosed

_RETRY_MS = 500

logger = structlog.get_logger()


class Committer:
    def __init__(self, context: Context, writer: Writer, lease: Lease) -> None:
        self._context, self._writer, self._lease = context, writer, lease

    def commit(self, entries: Sequence[Entry], closed: SessionClosed) -> None:
        """A primary shows an entry before its replicas have it, so they are waited for before it is appended."""
        if self._context.options.wait_replicas:
            self.until_written(partial(self._writer.stage, entries, closed))
            self._wait_for_replicas()
        self.until_written(partial(self._writer.commit, entries, closed))

    def until_written(self, write: Callable[[], None]) -> None:
        housekeeper, reported = self._context.housekeeper, False
        try:
            while not _written(write):
                if not reported:
                    housekeeper.redis_full = reported = True
                    logger.error("Redis is full; nothing is decided until it has room")
                self._go_on_waiting()
                self._context.runtime.sleep(_RETRY_MS / 1000)
        finally:
            housekeeper.redis_full = False
        if reported:
            logger.info("Redis has room again")

    def _wait_for_replicas(self) -> None:
        short, reported = self._context.metrics.replicas_short, False
        wanted = self._context.options.wait_replicas
        try:
            while (found := self._writer.replicas_with_all(wanted, _RETRY_MS)) < wanted:
                if not reported:
                    logger.error("a session waits for replicas", wanted=wanted, found=found)
                    short.set(reported := True)
                self._go_on_waiting()
        finally:
            if reported:
                short.set(0)
        if reported:
            logger.info("the replicas have caught up")

    def _go_on_waiting(self) -> None:
        self._context.stepped_s = self._context.runtime.monotonic()
        self._lease.check()
        if self._context.stopping:
            raise FencedError("the daemon is stopping")


def _written(write: Callable[[], None]) -> bool:
    try:
        write()
    except RedisFullError:
        return False
    return True
