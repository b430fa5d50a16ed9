"""Looking at Redis and the log every few seconds, apart from the main loop, so that a scrape never waits for Redis."""

from contextlib import suppress

import structlog

from tephra_daemon.service.log.health import read_health
from tephra_daemon.service.log.server import ServerInfo, inspect_server
from tephra_daemon.service.metrics import Metrics
from tephra_daemon.service.process.runtime import Runtime
from tephra_events.errors import TephraError
from tephra_events.redis_log.streams import Log

_EVERY_S = 5

logger = structlog.get_logger()


class Monitor:
    """A background check of Redis's settings and the log's health."""

    def __init__(self, metrics: Metrics, retention_bytes: int) -> None:
        self._metrics, self._retention_bytes = metrics, retention_bytes
        self._known: ServerInfo | None = None

    def run(self, log: Log, runtime: Runtime, *, with_health: bool) -> None:
        while True:
            health = None
            with suppress(TephraError):  # the main loop meets the same failure, and reports it
                self.inspect(log)
                health = read_health(log) if with_health else None
            self._metrics.health = health
            runtime.sleep(_EVERY_S)

    def inspect(self, log: Log) -> ServerInfo:
        server = inspect_server(log)
        known, self._known, self._metrics.unsafe_settings = self._known, server, list(server.unsafe_settings)
        if server != known:
            for setting, advice in server.unsafe_settings.items():
                logger.error("UNSAFE REDIS SETTING", setting=setting, why=advice, redis=log.connection.address)
            if 0 < server.max_bytes <= self._retention_bytes:
                logger.warning("Redis can fill before the log is trimmed; raise maxmemory above --retention-size")
        return server
