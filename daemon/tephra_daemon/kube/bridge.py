"""The bridge's life: check its access, stand by for the lease, serve, and start again whenever it is in doubt."""

import asyncio
import time
from contextlib import aclosing, suppress

import structlog

from tephra_daemon.kube import metrics
from tephra_daemon.kube.checked_lease import LEASE_NAME, CheckedLease
from tephra_daemon.kube.client.access import check_access
from tephra_daemon.kube.client.api import Api
from tephra_daemon.kube.client.credentials import Credentials
from tephra_daemon.kube.leadership import Leadership, ModeChangedError, Options
from tephra_daemon.kube.other_scheduler import OtherScheduler
from tephra_daemon.service.log.lease import FencedError
from tephra_daemon.service.process.signals import stopping_signals
from tephra_events.errors import BrokenChainError, GapError, UnreachableError
from tephra_events.redis_log.retry import ExponentialBackoff
from tephra_events.redis_log.streams import Log

STANDBY_POLL_S = 0.2
LONGEST_STALL_S = 120
FIRST_RETRY_S, LONGEST_RETRY_S = 0.2, 10.0

logger = structlog.get_logger()


class Bridge:
    """The process that connects a Kubernetes cluster to a log. Only the holder of its lease is active."""

    def __init__(self, log: Log, credentials: Credentials, options: Options) -> None:
        self._log, self._credentials, self._options = log, credentials, options
        self._stopping = asyncio.Event()
        self._leadership: Leadership | None = None
        self._other: OtherScheduler | None = None
        self._standing_by = False
        self._heartbeat_s = time.monotonic()
        metrics.ACTS.set(options.act)
        metrics.LEADER.set_function(lambda: self._leadership is not None)
        metrics.READY.set_function(lambda: self.ready)

    @property
    def alive(self) -> bool:
        return time.monotonic() - self._heartbeat_s < LONGEST_STALL_S

    @property
    def ready(self) -> bool:
        return leadership.ready if (leadership := self._leadership) else self._standing_by

    async def run(self) -> None:
        """Raises UnreachableError only if Redis or Kubernetes is out of reach at the start. Later it keeps trying."""
        options = self._options
        self._heartbeat()
        await asyncio.to_thread(self._log.last_id, "decisions")
        async with aclosing(Api(self._credentials, options.requests_per_second, may_write=options.act)) as api:
            await check_access(api, act=options.act)
            self._stop_on_signals()
            logger.info("connected", kubernetes=api.address, cluster=self._log.cluster)
            await self._serve(api)
        logger.info("stopped")

    def _heartbeat(self) -> None:
        self._heartbeat_s = time.monotonic()
        asyncio.get_running_loop().call_later(1, self._heartbeat)

    def _stop_on_signals(self) -> None:
        for number in stopping_signals():
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)

    async def _serve(self, api: Api) -> None:
        if self._options.act and not self._options.allow_other_scheduler:
            self._other = OtherScheduler(api, self._options.volcano_namespace)
        backoff = ExponentialBackoff(FIRST_RETRY_S, LONGEST_RETRY_S, reset_after_s=60)
        while not self._stopping.is_set():
            began_s = time.monotonic()
            try:
                await self._stand_by_and_serve(api)
            except (UnreachableError, FencedError, GapError, BrokenChainError) as error:
                retry_s = backoff.step(time.monotonic() - began_s)
                logger.warning("starting again from the cluster and the log", cause=str(error), retry_in_s=retry_s)
                await self._sleep(retry_s)

    async def _stand_by_and_serve(self, api: Api) -> None:
        lease = CheckedLease(self._log)
        try:
            if await self._stand_by(lease):
                await self._serve_with(lease, api)
                await asyncio.to_thread(self._log.unpin, LEASE_NAME)
        finally:
            self._leadership, self._standing_by = None, False
            await asyncio.to_thread(lease.release)

    async def _serve_with(self, lease: CheckedLease, api: Api) -> None:
        """Serve until stopped.

        The lease is kept when another scheduler comes or goes, since a standby has not seen its signs.
        """
        while True:
            self._leadership = Leadership(self._log, lease, api, self._options, self._other)
            with suppress(ModeChangedError):
                return await self._leadership.serve(self._stopping)

    async def _stand_by(self, lease: CheckedLease) -> bool:
        while not self._stopping.is_set():
            if await asyncio.to_thread(lease.acquire):
                return True
            if not self._standing_by:
                logger.info("standing by: another bridge holds the lease", cluster=self._log.cluster)
            self._standing_by = True
            await self._sleep(STANDBY_POLL_S)
        return False

    async def _sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopping.wait(), seconds)
