"""The daemon's life: recover from the log, stand by, lead, and start again whenever it is in doubt."""

import sys
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

import structlog
from msgspec.structs import replace

from tephra_daemon.engine import Engine
from tephra_daemon.service.leader import takeover
from tephra_daemon.service.leader.committer import Committer
from tephra_daemon.service.leader.config_watch import ConfigWatch
from tephra_daemon.service.leader.context import Context, Options
from tephra_daemon.service.leader.high_water_mark import read_high_water_mark, write_high_water_mark
from tephra_daemon.service.leader.loop import SOURCE, Leader
from tephra_daemon.service.leader.monitor import Monitor
from tephra_daemon.service.leader.newer_format import NewerFormatWait
from tephra_daemon.service.leader.repair import repair_log
from tephra_daemon.service.leader.retention import RetentionWorker, store_checkpoint
from tephra_daemon.service.leader.takeover import LeaderRecord
from tephra_daemon.service.log.lease import LONGEST_STEP_S, FencedError, Lease
from tephra_daemon.service.log.lost_keys import LostKeysError
from tephra_daemon.service.log.recovery import EngineReplica, Loss, sequenced_sources
from tephra_daemon.service.log.server import ServerInfo, inspect_server
from tephra_daemon.service.log.writer import Writer
from tephra_daemon.service.metrics import Metrics
from tephra_daemon.service.process.interruption import Interrupted
from tephra_daemon.service.process.runtime import Runtime
from tephra_events.errors import (
    BrokenChainError,
    GapError,
    LogError,
    MalformedEntryError,
    NewerFormatError,
    UnreachableError,
)
from tephra_events.model.changes import SyncRequested
from tephra_events.model.checkpoint import START_ID
from tephra_events.redis_log.retry import ExponentialBackoff
from tephra_events.redis_log.streams import Log

STANDBY_POLL_S = 0.2
FIRST_RETRY_S, LONGEST_RETRY_S = 0.1, 2.0
_DAMAGE = (BrokenChainError, GapError, MalformedEntryError)

logger = structlog.get_logger()


class Daemon:
    """The scheduler process: a standby until it gets the lease, and then the leader."""

    def __init__(self, log: Log, options: Options, config: ConfigWatch, runtime: Runtime | None = None) -> None:
        self._log, self._runtime = log, runtime or Runtime()
        self.ready = False
        self.metrics = metrics = Metrics()
        self._replica, self._monitor = EngineReplica(keeps_tail=True), Monitor(metrics, options.retention.most_bytes)
        retention_worker = RetentionWorker(log, options.retention, self._runtime, self._replica)
        self._context = Context(options, self._runtime, config, metrics, retention_worker)
        self._context.heartbeat_s = self._runtime.monotonic()
        self._reported_loss: Loss | None = None
        self._newer_format, self._led_last = NewerFormatWait(metrics), False
        self._own_record = LeaderRecord()
        """The record that this daemon last stored, unless another daemon may have led since on the same server."""
        metrics.config_valid.set_function(lambda: config.valid)
        metrics.redis_full.set_function(lambda: retention_worker.redis_full)
        metrics.retention_failing.set_function(lambda: bool(retention_worker.failure))
        metrics.archive_bytes.set_function(lambda: retention_worker.archive_bytes)

    @property
    def alive(self) -> bool:
        return self._runtime.monotonic() - self._context.heartbeat_s < LONGEST_STEP_S

    @property
    def leads(self) -> bool:
        return self._context.retention_worker.writer is not None

    def stop(self) -> None:
        """Safe in a signal handler. A session that has begun is still committed, unless it is interrupted."""
        self._context.stopping = True

    def interrupt(self) -> None:
        """Abandon the running session, from a signal handler and after `stop`. The next leader decides it again."""
        self._context.interruption.interrupt()

    def run(self, revive_redis: Callable[[], None] = lambda: None) -> None:
        """Raises UnreachableError only if Redis is out of reach from the start. Later it retries for ever."""
        self._start()
        backoff = ExponentialBackoff(FIRST_RETRY_S, LONGEST_RETRY_S, reset_after_s=30)
        while not self._context.stopping:
            began_s = self._context.heartbeat_s = self._runtime.monotonic()
            try:
                self._stand_by_and_lead()
            except Interrupted:
                logger.warning("takeover abandoned, because the daemon is stopping")
            except NewerFormatError as error:
                self._newer_format.begin(error)
                self._sleep(backoff.step(self._runtime.monotonic() - began_s))
            except LostKeysError as error:
                logger.error("the log must be repaired", cause=str(error))
                self._sleep(FIRST_RETRY_S)  # only briefly, since this daemon may have the only copy
            except (UnreachableError, FencedError) as error:
                # A commit whose reply was lost may or may not be in the log. Only the log can say.
                self.metrics.redis_up.set(isinstance(error, FencedError))
                retry_s = backoff.step(self._runtime.monotonic() - began_s)
                if not self._context.stopping:
                    logger.warning("starting again from the log", cause=str(error), retry_in_s=retry_s)
                    self._sleep(retry_s)
                    revive_redis()
            except _DAMAGE as error:
                advice = "delete the cluster's keys and run `tephra restore`, as the runbook says"
                raise LogError(f"cannot recover from a damaged log: {error}; {advice}") from None
        write_high_water_mark(self._context.options.retention.folder, self._replica.high_water_mark)
        logger.info("stopped")

    def _start(self) -> None:
        context, log = self._context, self._log
        has_no_session = log.last_id("decisions") == START_ID  # an unreachable Redis ends the start here
        with suppress(LogError):  # the main loop meets the same entry, and reports it
            context.date_config(log)
        self._monitor.inspect(log)
        # A folder may have been used with another Redis before.
        high_water_mark, record = read_high_water_mark(context.options.retention.folder), takeover.last_record(log)
        if record and record.log_id == high_water_mark.log_id:
            self._replica.high_water_mark = high_water_mark
        elif high_water_mark.session and not record and has_no_session:
            self._report_empty_redis(high_water_mark.session)
        with suppress(OSError):  # the worker tries again, and reports it
            context.retention_worker.prepare_folder(log.now_us())
        self._runtime.spawn("retention", context.retention_worker.run)
        with_health = context.options.serves_metrics
        self._runtime.spawn("monitor", lambda: self._monitor.run(log, self._runtime, with_health=with_health))

    def _report_empty_redis(self, last_seen: int) -> None:
        """A new log starts, since a bridge sends the cluster again and refusing would stop scheduling needlessly."""
        self.metrics.losses.inc()
        advice = "to get the old log back, see `tephra restore --help`"
        logger.error(
            "Redis has no log, though this daemon has seen one; starting a new log",
            last_seen=last_seen,
            advice=advice,
        )

    def _stand_by_and_lead(self) -> None:
        lease = Lease(self._log, runtime=self._runtime)
        try:
            with closing(self._log.single()) as log:
                server = self._monitor.inspect(log)
                self.metrics.redis_up.set(1)
                pause = partial(self._sleep, STANDBY_POLL_S)
                repair_log(self._context, log, self._replica.tail, led_last=self._led_last, pause=pause)
                if not self._context.stopping:
                    self._stand_by(log, server, lease)
                if not self._context.stopping:
                    self._lead(log, server, lease)
        except _DAMAGE:
            self._replica.refuse_lost_keys(self._log)  # they may have gone since the last check, and can be repaired
            raise
        finally:
            self.ready, self._context.retention_worker.writer = False, None
            self.metrics.leader.set(0)
            self.metrics.held.set(0)
            self.metrics.observe_deferred(0)
            if not (self._context.stopping and isinstance(sys.exception(), UnreachableError)):  # it would only wait
                self._release(lease)

    def _release(self, lease: Lease) -> None:
        """Release the lease, and forget this daemon's record unless the Redis server has changed since.

        On the same server another daemon can lead unseen, and a later failover can lose every trace of that leader.
        """
        if lease.release() and self._own_record.holder and not self._context.stopping:
            own, self._own_record = self._own_record, LeaderRecord()
            with suppress(UnreachableError):
                if inspect_server(self._log).run_id != own.server:
                    self._own_record = own

    def _stand_by(self, log: Log, server: ServerInfo, lease: Lease) -> None:
        """Follow the log until the lease is ours."""
        context = self._context
        self._replica.check(log)
        engine = self._catch_up(log)
        self.ready = True
        while not context.stopping and self._newer_format.goes_on(log, engine.last_change):
            self._sleep(STANDBY_POLL_S)
            context.step(log, engine := self._catch_up(log))
        last = takeover.last_record(log)
        if last and last.server != server.run_id and last.holder != self._own_record.holder and not last.stopped:
            self._sleep(LONGEST_RETRY_S)  # the last leader goes first: only it can tell that no session was lost
        if not (context.stopping or lease.acquire()):
            logger.info("standing by: another daemon holds the lease", cluster=log.cluster)
            self._led_last = False
            while not (context.stopping or lease.acquire()):
                self._sleep(STANDBY_POLL_S)
                context.step(log, self._catch_up(log))

    def _lead(self, log: Log, server: ServerInfo, lease: Lease) -> None:
        context, writer = self._context, Writer(log, lease)
        self._commit_staged(log, writer, lease)
        self._replica.check(log)
        engine = self._catch_up(log)
        if context.stopping:
            return
        leader, record = self._take_over(log, server, lease, engine)
        logger.info(
            "leading", cluster=log.cluster, epoch=lease.epoch, session=engine.position.session, log_id=record.log_id
        )
        try:
            leader.serve(record)
        except Interrupted:
            logger.warning("session abandoned, because the daemon is stopping", session=engine.position.session + 1)
        writer.store_record(replace(record, file=context.config.digest, stopped=True))

    def _take_over(self, log: Log, server: ServerInfo, lease: Lease, engine: Engine) -> tuple[Leader, LeaderRecord]:
        """Write what must precede the leader's first session: its record, a sync request and the configuration."""
        context, writer = self._context, Writer(log, lease)
        loss, last = self._replica.loss, takeover.last_record(log)
        plan = takeover.plan_takeover(
            log, server, loss, self._own_record.holder, replicated=context.options.wait_replicas > 0
        )
        if plan.upgraded:
            store_checkpoint(writer, *engine.snapshot())
        leader = Leader(context, log, lease, self._replica, engine)
        leader.apply_backlog()
        record = takeover.next_record(last, plan.log_id or self._runtime.token(), server, lease.token)
        writer.store_record(record, self._sync_request(plan.cause or takeover.cause_in_backlog(last, engine), engine))
        self._own_record, self._replica.loss = record, None
        leader.apply_backlog()
        self._show_leading(lease)
        same_file = last.file == context.config.digest if last else loss is not None
        leader.publish_config(file_changed=context.config.edited or not same_file, loss=loss)
        writer.store_record(record := replace(record, file=context.config.digest))
        return leader, record

    def _show_leading(self, lease: Lease) -> None:
        self._context.retention_worker.writer = Writer(self._log, lease)
        self._led_last = True
        self.metrics.terms.inc()
        self.metrics.leader.set(1)

    def _commit_staged(self, log: Log, writer: Writer, lease: Lease) -> None:
        """Commit the last leader's staged session, which readers may have seen on a primary that then failed."""
        staged, last = writer.staged(), log.closing()
        if staged and staged[1].previous_hash == (last.hash if last else ""):
            Committer(self._context, writer, lease).commit(*staged)
            logger.info("committed the session that the last leader had staged", session=staged[1].session)

    def _sync_request(self, cause: str | None, engine: Engine) -> SyncRequested | None:
        if cause is None:
            return None
        loss = self._replica.loss
        asked = sorted({*sequenced_sources(engine), *(loss.sources if loss else ())})
        logger.warning("asking for a sync", cause=cause, waiting_for=asked)
        return SyncRequested(source=SOURCE, asked=tuple(asked), cause=cause)

    def _catch_up(self, log: Log) -> Engine:
        replica = self._replica
        engine = replica.catch_up(log, lambda: self._context.stopping)
        if (loss := replica.loss) and loss is not self._reported_loss:
            self._reported_loss = loss
            self.metrics.losses.inc()
            sessions = {"last_seen": loss.position.session, "last_in_log": engine.position.session}
            logger.error(f"{takeover.LOST}; every producer must send its objects again", **sessions)
        if loss and engine.position.time_us > loss.position.time_us and engine.position.log_id != loss.position.log_id:
            replica.loss = None  # another leader has opened a new log
        return engine

    def _sleep(self, seconds: float) -> None:
        deadline_s = self._runtime.monotonic() + seconds
        while not self._context.stopping and self._runtime.monotonic() < deadline_s:
            self._runtime.sleep(min(seconds, STANDBY_POLL_S))
