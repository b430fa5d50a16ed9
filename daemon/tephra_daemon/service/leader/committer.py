"""Getting a session into the log, however long Redis is full or its replicas are behind."""

from collections.abc import Callable, Sequence
from functools import partial

import structlog

from tephra_daemon.service.leader.context import Context
from tephra_daemon.service.log.lease import FencedError, Lease
from tephra_daemon.service.log.writer import Writer
from tephra_events.encoding.codec import Entry
from tephra_events.model.decisions import SessionClosed
from tephra_events.redis_log.connection import RedisFullError

_RETRY_MS = 500

logger = structlog.get_logger()


class Committer:
    """The leader's write path, which waits while Redis is full or its replicas are behind."""

    def __init__(self, context: Context, writer: Writer, lease: Lease) -> None:
        self._context, self._writer, self._lease = context, writer, lease

    def commit(self, entries: Sequence[Entry], closed: SessionClosed) -> None:
        """Append a session.

        Readers see an entry before the replicas have it, so the session is first staged for those.
        """
        if self._context.options.wait_replicas:
            self.until_written(partial(self._writer.stage, entries, closed))
            self._wait_for_replicas()
        self.until_written(partial(self._writer.commit, entries, closed))

    def until_written(self, write: Callable[[], None]) -> None:
        if not _written(write):
            logger.error("Redis is full; nothing is decided until it has free memory")
            self._wait_until(partial(self._written_after_a_pause, write), self._show_full)
            logger.info("Redis has free memory again")

    def _written_after_a_pause(self, write: Callable[[], None]) -> bool:
        self._context.runtime.sleep(_RETRY_MS / 1000)
        return _written(write)

    def _show_full(self, full: bool) -> None:
        self._context.retention_worker.redis_full = full

    def _wait_for_replicas(self) -> None:
        wanted = self._context.options.wait_replicas
        count = partial(self._writer.replicas_with_all, wanted, _RETRY_MS)
        if (found := count()) < wanted:
            logger.error("a session waits for replicas", wanted=wanted, found=found)
            self._wait_until(lambda: count() >= wanted, self._context.metrics.replicas_short.set)
            logger.info("the replicas have caught up")

    def _wait_until(self, succeeds: Callable[[], bool], show_waiting: Callable[[bool], None]) -> None:
        """Try until `succeeds`, which must pause by itself.

        The daemon counts as alive, and can be stopped or deposed.
        """
        context = self._context
        show_waiting(True)
        try:
            while True:
                context.heartbeat_s = context.runtime.monotonic()
                self._lease.check()
                if context.stopping:
                    raise FencedError("the daemon is stopping")
                if succeeds():
                    return
        finally:
            show_waiting(False)


def _written(write: Callable[[], None]) -> bool:
    try:
        write()
    except RedisFullError:
        return False
    return True
