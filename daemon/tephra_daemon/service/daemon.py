"""The daemon's life: recover from the log, stand by, lead, and start again whenever it is in doubt."""

import secrets
import time
from collections.abc import Callable, Mapping
from typing import Any

import structlog

from tephra_daemon.engine import Engine
from tephra_daemon.service.leader import Leader
from tephra_daemon.service.lease import FencedError, Lease
from tephra_events.checkpoint import Position
from tephra_events.errors import BrokenChainError, GapError, LogError, MalformedEntryError, UnreachableError
from tephra_events.streams import Log

STANDBY_POLL_S = 0.2
FIRST_RETRY_S, LONGEST_RETRY_S = 0.2, 5.0

logger = structlog.get_logger()


class Daemon:
    def __init__(self, config: Mapping[str, Any] | None, hold_timeout_us: int) -> None:
        self.ready = False
        self._config, self._hold_timeout_us = config, hold_timeout_us
        self._stopping = False
        self._known = Position()
        """The latest session that this process has seen in the log."""

    def stop(self) -> None:
        """Safe in a signal handler. A session that has begun is still committed."""
        self._stopping = True

    def run(self, log: Log, revive_redis: Callable[[], None] = lambda: None) -> None:
        """Raises UnreachableError only if Redis is out of reach from the start. Later it retries for ever."""
        log.last_id("decisions")
        started_us, retry_s = log.now_us(), FIRST_RETRY_S
        while not self._stopping:
            term_began = time.monotonic()
            try:
                self._serve_one_term(log, started_us)
            except (UnreachableError, FencedError) as error:
                # A commit whose reply was lost may or may not be in the log. Only the log can say.
                retry_s = FIRST_RETRY_S if time.monotonic() - term_began > 60 else min(2 * retry_s, LONGEST_RETRY_S)
                logger.warning("starting again from the log", cause=str(error), retry_in_s=retry_s)
                self._sleep(retry_s)
                revive_redis()
            except (BrokenChainError, GapError, MalformedEntryError) as error:
                advice = "restore Redis from a backup, or start a new log under another --cluster"
                raise LogError(f"cannot recover from a damaged log: {error}; {advice}") from None
        logger.info("stopped")

    def _serve_one_term(self, log: Log, started_us: int) -> None:
        engine, lease = Engine(log.checkpoint()), Lease(log)
        try:
            self._stand_by(log, engine, lease)
            if self._stopping:
                return
            leader = Leader(log, lease, engine, self._log_id(engine.position), self._hold_timeout_us)
            leader.publish_config(self._config, started_us)
            logger.info("leading", cluster=log.cluster, epoch=lease.epoch, session=engine.position.session)
            try:
                leader.serve(lambda: self._stopping)
            finally:
                if leader.committed.log_id == leader.log_id:
                    self._known = leader.committed
        finally:
            self.ready = False
            lease.release()

    def _log_id(self, position: Position) -> str:
        """If Redis has lost sessions, their numbers are used again. A new log id keeps the decisions' ids unique."""
        if position == self._known and position.log_id:
            return position.log_id
        log_id = secrets.token_hex(8)
        if position != self._known:
            logger.error(
                "Redis has lost acknowledged sessions; producers should send their objects again",
                last_seen=self._known.session,
                last_in_log=position.session,
                new_log_id=log_id,
            )
        return log_id

    def _stand_by(self, log: Log, engine: Engine, lease: Lease) -> None:
        """Follow the log until the lease is ours, and then to its end."""
        self._catch_up(log, engine)
        self.ready = True
        if not (self._stopping or lease.acquire()):
            logger.info("standing by: another daemon holds the lease", cluster=log.cluster)
            while not (self._stopping or lease.acquire()):
                self._sleep(STANDBY_POLL_S)
                self._catch_up(log, engine)
        self._catch_up(log, engine)

    def _catch_up(self, log: Log, engine: Engine) -> None:
        for session in log.sessions(engine.position):
            if self._stopping:
                return
            follows_known = engine.position == self._known
            engine.recover(session)
            if follows_known:
                self._known = engine.position

    def _sleep(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self._stopping and time.monotonic() < deadline:
            time.sleep(min(seconds, STANDBY_POLL_S))
