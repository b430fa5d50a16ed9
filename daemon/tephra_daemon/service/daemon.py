"""The daemon's life: recover from the log, stand by, lead, and start again whenever it is in doubt."""

from collections.abc import Callable
from contextlib import closing, suppress

import structlog
from msgspec.structs import replace

from tephra_daemon.engine import Engine
from tephra_daemon.service import takeover
from tephra_daemon.service.committer import Committer
from tephra_daemon.service.config_watch import ConfigWatch
from tephra_daemon.service.context import Context, Options
from tephra_daemon.service.health import Health, survey
from tephra_daemon.service.leader import SOURCE, Leader
from tephra_daemon.service.lease import LONGEST_STEP_S, FencedError, Lease
from tephra_daemon.service.metrics import Metrics
from tephra_daemon.service.recovery import Follower, numbering_sources
from tephra_daemon.service.retention import Housekeeper, store_checkpoint
from tephra_daemon.service.runtime import Runtime
from tephra_daemon.service.server import Server, inspect_server
from tephra_daemon.service.writer import Writer
from tephra_events.changes import SyncRequested
from tephra_events.errors import (
    BrokenChainError,
    GapError,
    LogError,
    MalformedEntryError,
    TephraError,
    UnreachableError,
)
from tephra_events.streams import Log

STANDBY_POLL_S = 0.2
FIRST_RETRY_S, LONGEST_RETRY_S = 0.1, 2.0
_CALM_S = 30
"""After a term of this length, the retries start quickly again."""

logger = structlog.get_logger()


class Daemon:
    def __init__(self, log: Log, options: Options, config: ConfigWatch, runtime: Runtime | None = None) -> None:
        self._log, self._runtime = log, runtime or Runtime()
        self.ready = False
        self.metrics = metrics = Metrics(self._survey)
        housekeeper = Housekeeper(log, options.retention, self._runtime)
        self._context = Context(options, self._runtime, config, metrics, housekeeper)
        self._context.stepped_s = self._runtime.monotonic()
        self._follower = Follower()
        self._server: Server | None = None
        self._last_holder = ""
        metrics.config_valid.set_function(lambda: config.valid)
        metrics.retention_failing.set_function(lambda: bool(housekeeper.trouble))
        metrics.archive_bytes.set_function(lambda: housekeeper.archive_bytes)

    @property
    def alive(self) -> bool:
        return self._runtime.monotonic() - self._context.stepped_s < LONGEST_STEP_S

    @property
    def leads(self) -> bool:
        return self._context.housekeeper.writer is not None

    def stop(self) -> None:
        """Safe in a signal handler. A session that has begun is still committed."""
        self._context.stopping = True

    def run(self, revive_redis: Callable[[], None] = lambda: None) -> None:
        """Raises UnreachableError only if Redis is out of reach from the start. Later it retries for ever."""
        self._log.last_id("decisions")
        self._context.config.since_us = self._log.now_us()
        self._inspect(self._log)
        self._runtime.spawn("housekeeping", self._context.housekeeper.run)
        retry_s = FIRST_RETRY_S
        while not self._context.stopping:
            began_s = self._context.stepped_s = self._runtime.monotonic()
            try:
                self._serve_one_term()
            except (UnreachableError, FencedError) as error:
                # A commit whose reply was lost may or may not be in the log. Only the log can say.
                self.metrics.redis_up.set(isinstance(error, FencedError))
                calm = self._runtime.monotonic() - began_s > _CALM_S
                retry_s = FIRST_RETRY_S if calm else min(2 * retry_s, LONGEST_RETRY_S)
                if not self._context.stopping:
                    logger.warning("starting again from the log", cause=str(error), retry_in_s=retry_s)
                    self._sleep(retry_s)
                    revive_redis()
            except (BrokenChainError, GapError, MalformedEntryError) as error:
                advice = "restore Redis from a backup, or start a new log under another --cluster"
                raise LogError(f"cannot recover from a damaged log: {error}; {advice}") from None
        logger.info("stopped")

    def _serve_one_term(self) -> None:
        lease = Lease(self._log, runtime=self._runtime)
        try:
            with closing(self._log.single()) as log:
                server = self._inspect(log)
                self._stand_by(log, server, lease)
                if not self._context.stopping:
                    self._lead(log, server, lease)
        finally:
            self.ready, self._context.housekeeper.writer = False, None
            self.metrics.leader.set(0)
            self.metrics.held.set(0)
            lease.release()

    def _inspect(self, log: Log) -> Server:
        known, server = self._server, inspect_server(log)
        if server != known:
            for setting, advice in server.hazards.items():
                logger.error("UNSAFE REDIS SETTING", setting=setting, why=advice, redis=log.connection.address)
            if 0 < server.max_bytes <= self._context.options.retention.most_bytes:
                logger.warning("Redis's maxmemory is not above --retention-size, so it can fill before it is trimmed")
        self._server, self.metrics.hazards = server, list(server.hazards)
        self.metrics.redis_up.set(1)
        return server

    def _stand_by(self, log: Log, server: Server, lease: Lease) -> None:
        """Follow the log until the lease is ours."""
        context = self._context
        self._follower.check(log)
        self._catch_up(log)
        self.ready = True
        term = takeover.last_term(log)
        if term and term.server != server.run_id and term.holder != self._last_holder and not term.stopped:
            self._sleep(LONGEST_RETRY_S)  # the last leader goes first: only it can tell that no session was lost
        if not (context.stopping or lease.acquire()):
            logger.info("standing by: another daemon holds the lease", cluster=log.cluster)
            while not (context.stopping or lease.acquire()):
                self._sleep(STANDBY_POLL_S)
                context.step(log, self._catch_up(log))

    def _lead(self, log: Log, server: Server, lease: Lease) -> None:
        context, follower, writer = self._context, self._follower, Writer(log, lease)
        self._commit_staged(log, writer, lease)
        follower.check(log)
        engine = self._catch_up(log)
        if context.stopping:
            return
        loss, replicated = follower.loss, context.options.wait_replicas > 0
        found = takeover.examine(log, server, loss, self._last_holder, replicated=replicated)
        if found.upgraded:
            store_checkpoint(writer, engine.checkpoint())
        leader = Leader(context, log, lease, follower, engine)
        leader.fold_backlog()
        log_id = found.log_id or self._runtime.token()
        term = takeover.Term(log_id=log_id, server=server.run_id, holder=lease.token, release=takeover.RELEASE)
        writer.note_term(term, self._sync_request(found.cause, engine, log_id))
        self._last_holder, follower.loss = lease.token, None
        leader.fold_backlog()
        context.housekeeper.writer = Writer(self._log, lease)
        self.metrics.terms.inc()
        self.metrics.leader.set(1)
        leader.publish_config(loss.config if loss and found.cause == takeover.LOST else None)
        logger.info("leading", cluster=log.cluster, epoch=lease.epoch, session=engine.position.session, log_id=log_id)
        leader.serve(log_id)
        writer.note_term(replace(term, stopped=True))

    def _commit_staged(self, log: Log, writer: Writer, lease: Lease) -> None:
        """Readers may have seen that session on a primary which failed before its replicas had the commit too."""
        staged, last = writer.staged(), log.closing()
        if staged and staged[1].previous_hash == (last.hash if last else ""):
            Committer(self._context, writer, lease).commit(*staged)
            logger.info("the last leader's staged session is committed", session=staged[1].session)

    def _sync_request(self, cause: str | None, engine: Engine, log_id: str) -> SyncRequested | None:
        if cause is None:
            return None
        loss = self._follower.loss
        asked = sorted({*numbering_sources(engine), *(loss.sources if loss else ())})
        if loss and cause == takeover.LOST:
            self.metrics.losses.inc()
            sessions = {"last_seen": loss.position.session, "last_in_log": engine.position.session}
            logger.error(f"{cause}; every producer must send its objects again", **sessions, new_log_id=log_id)
        logger.warning("asking for a sync", cause=cause, waiting_for=asked)
        return SyncRequested(source=SOURCE, asked=tuple(asked), cause=cause)

    def _catch_up(self, log: Log) -> Engine:
        return self._follower.catch_up(log, lambda: self._context.stopping)

    def _survey(self) -> Health | None:
        """A scrape must not wait for a Redis that is known to be down."""
        with suppress(TephraError):
            return survey(self._log) if self.ready else None
        return None

    def _sleep(self, seconds: float) -> None:
        deadline_s = self._runtime.monotonic() + seconds
        while not self._context.stopping and self._runtime.monotonic() < deadline_s:
            self._runtime.sleep(min(seconds, STANDBY_POLL_S))
