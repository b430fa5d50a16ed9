"""The leader's loop: apply the changes that arrive, run the sessions that are due, and commit each."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

import structlog

from tephra_daemon.engine import Engine, Outcome
from tephra_daemon.release import this_release
from tephra_daemon.scheduler.config.parser import HELM_DEFAULT, parse_config
from tephra_daemon.scheduler.plugins.python_plugin import PluginError
from tephra_daemon.service.config_file.python_plugins import with_installed_versions
from tephra_daemon.service.leader.committer import Committer
from tephra_daemon.service.leader.context import Context
from tephra_daemon.service.leader.repair import report_rewritten_keys
from tephra_daemon.service.leader.source_timeouts import SourceTimeouts
from tephra_daemon.service.leader.takeover import LeaderRecord
from tephra_daemon.service.log.lease import Lease
from tephra_daemon.service.log.lost_keys import LEADER_KEYS, LostKeysError, lost_keys
from tephra_daemon.service.log.recovery import EngineReplica, Loss
from tephra_daemon.service.log.writer import Writer
from tephra_daemon.service.process.gc_tuning import gc_paused
from tephra_events.encoding.codec import Entry
from tephra_events.model.changes import Abandoned, Change, Configure
from tephra_events.model.times import SECOND_US
from tephra_events.plugins.versions import versions_in
from tephra_events.redis_log.client import PAGE_ENTRIES
from tephra_events.redis_log.streams import Log, latest_change_time_us, time_of_id

SOURCE = "tephra"
LONGEST_WAIT_MS = 500
"""How long a read blocks, and so how soon a signal is noticed."""
MOST_CHANGES_PER_SESSION = 200_000
"""After this many changes a session runs, even if more are waiting."""
_CHECKPOINTS_PER_BOUND = 8
_BACKLOG_AT_ONCE = 20_000

logger = structlog.get_logger()


class Leader:
    """The scheduling loop of one leader epoch.

    After FencedError or UnreachableError the engine may be ahead of the log.
    """

    def __init__(self, context: Context, log: Log, lease: Lease, replica: EngineReplica, engine: Engine) -> None:
        self._context, self._log, self._lease, self._replica, self._engine = context, log, lease, replica, engine
        self._writer = Writer(log, lease)
        self._committer = Committer(context, self._writer, lease)
        self._timeouts = SourceTimeouts(context.options.sync_timeout_us)
        self._checkpointed = log.starts()[-1]
        self._checkpoint_due_s: float | None = None
        self._config_loads = 0
        self._latest_change_us = 0
        self._backlog_end: str | None = None
        """The last change that was waiting when the reading fell behind. Later ones do not delay the session."""
        self._overdue = False
        self._oldest_change_us: int | None = None

    def apply_backlog(self) -> None:
        engine, clock = self._engine, self._context.runtime.monotonic
        entries, before, began_s = self._log.entries("changes", engine.last_change), engine.change_count, clock()
        with gc_paused():
            while page := list(islice(entries, _BACKLOG_AT_ONCE)):
                if self._redated(page):
                    entries = self._log.entries("changes", engine.last_change)
                else:
                    self._apply(page, page)
        if (applied := engine.change_count - before) >= _BACKLOG_AT_ONCE:
            logger.info("backlog applied", changes=applied, seconds=round(clock() - began_s, 3))

    def serve(self, record: LeaderRecord) -> None:
        context, engine = self._context, self._engine
        while not context.stopping:
            self._lease.check()
            context.step(self._log, engine)
            if context.config.loads != self._config_loads:
                self.publish_config(file_changed=True)
            self._checkpoint_if_due()
            if self._redated(page := self._log.read("changes", engine.last_change, wait_ms=self._wait_ms())):
                continue
            self._check_keys(record)  # after the read, so that no session follows from changes with a hole in them
            self._apply_page(page)
            context.metrics.held.set(len(engine.sources.holds))
            if engine.held:
                self._abandon_expired_sources()
                continue
            self._timeouts.clear()
            if self._overdue:
                self._run_session_if_due(record.log_id)

    def publish_config(self, *, file_changed: bool, loss: Loss | None = None) -> None:
        """Publish the configuration, if it differs from the log's.

        The file counts only if it has changed, and later than the log's configuration did. A failover therefore cannot
        undo a pause.
        """
        engine, wanted, since_us = self._engine, self._context.config.document, self._context.config.since_us
        self.apply_backlog()
        last = loss if loss and loss.configured_us > engine.configured_us else engine
        newer = wanted if file_changed and last.configured_us <= (since_us or 0) else None
        config = with_installed_versions(parse_config(newer or last.config or wanted or HELM_DEFAULT))
        if wanted and config != wanted:
            logger.warning("--config is not published, because the log has a newer one; touch the file to publish it")
        if config != engine.config or self._has_other_plugins():
            self._publish([Configure(source=SOURCE, config=config)])
            self.apply_backlog()
            logger.info("configuration published", actions=config["actions"])
        self._config_loads = self._context.config.loads

    def _has_other_plugins(self) -> bool:
        """Whether a Python plugin has come or gone since the last session.

        A session is then due even without a change.
        """
        here = versions_in(self._engine.plugins)
        closed = self._log.closing() if here and not self._engine.change_count else None
        return closed is not None and versions_in(closed.plugins) != here

    def _publish(self, changes: list[Change]) -> None:
        self._committer.until_written(partial(self._writer.publish, changes))

    def _check_keys(self, record: LeaderRecord) -> None:
        if not (lost := lost_keys(self._log, self._replica.tail, as_leader=True)):
            return
        if not LEADER_KEYS.issuperset(lost):
            raise LostKeysError(lost)
        self._writer.store_record(record)
        report_rewritten_keys(self._context, lost, through_session=self._engine.position.session)

    def _redated(self, page: list[Entry]) -> bool:
        """Whether ids in the future were found and replaced, so that the page must be read again.

        A change's id is its time, and Redis gives no later change a lower one, so all would have that one time.
        """
        if page and page[-1].time_us > self._latest_change_us:
            self._latest_change_us = latest_change_time_us(self._log.now_us(), self._engine.last_change)
        if not page or page[-1].time_us <= self._latest_change_us:
            return False
        if (count := self._writer.redate(self._latest_change_us)) is None:
            self._latest_change_us = page[-1].time_us
            logger.error(
                "cannot replace an id in the future: allow the daemon XDEL and XSETID in Redis", id=page[-1].id
            )
            return False
        self._context.metrics.redated.inc(count)
        logger.warning("changes with an id in the future were given new ids", changes=count, id=page[-1].id)
        return True

    def _wait_ms(self) -> int:
        due_us = self._engine.next_session_us()
        if due_us is None:
            return LONGEST_WAIT_MS
        if due_us <= self._engine.position.time_us:
            return 0
        return min(LONGEST_WAIT_MS, (due_us - self._log.now_us()) // 1000 + 1)

    def _apply(self, page: list[Entry], wanted: Iterable[Entry]) -> None:
        """`wanted` is the page, or its first entries."""
        before = self._engine.change_count
        if self._oldest_change_us is None:
            self._oldest_change_us = page[0].time_us
        with self._context.interruption.allowed():
            skipped_changes = self._engine.fold_all(wanted)
        for skipped in skipped_changes:
            logger.warning("change skipped", id=skipped.id, reason=skipped.message)
        self._replica.note_changes(page[: self._engine.change_count - before])

    def _apply_page(self, page: list[Entry]) -> None:
        reaches_end = len(page) < PAGE_ENTRIES
        if not (reaches_end or self._backlog_end):
            self._backlog_end = self._log.last_id("changes")
        if page:
            self._apply(page, self._until_overdue(page))
        self._overdue |= reaches_end

    def _until_overdue(self, page: list[Entry]) -> Iterator[Entry]:
        """The page's entries until an overdue session may run.

        In a flood of batches, few pages end between two batches.
        """
        engine = self._engine
        for entry in page:
            yield entry
            self._overdue |= entry.id == self._backlog_end or engine.change_count >= MOST_CHANGES_PER_SESSION
            if self._overdue and not engine.held:
                return

    def _run_session_if_due(self, log_id: str) -> None:
        engine, clock = self._engine, self._context.runtime.monotonic
        self._backlog_end, self._overdue = None, False
        due_us = engine.next_session_us()
        if due_us is None or due_us > max(now_us := self._log.now_us(), engine.position.time_us):
            return
        began_s = clock()
        with self._context.interruption.allowed():
            outcome = engine.run_session(now_us, log_id, self._lease.epoch, this_release().name)
        took_s = clock() - began_s
        self._committer.commit(outcome.entries, outcome.closed)
        self._replica.acknowledge(outcome.entries)
        oldest_us = self._oldest_change_us
        waited_s = None if oldest_us is None else max(0, now_us - oldest_us) / SECOND_US + clock() - began_s
        self._oldest_change_us = None
        self._report(outcome, took_s, waited_s)

    def _checkpoint_if_due(self) -> None:
        engine, replica, retention_worker = self._engine, self._replica, self._context.retention_worker
        if engine.change_count or retention_worker.checkpoint or engine.position.session == self._checkpointed.session:
            return
        retention, now_s = self._context.options.retention, self._context.runtime.monotonic()
        if self._checkpoint_due_s is None:
            self._checkpoint_due_s = now_s + retention.checkpoint_every_us / SECOND_US
        many_entries = replica.entries_since_checkpoint >= retention.entries_between_checkpoints(
            len(engine.cluster.tasks)
        )
        if (
            now_s >= self._checkpoint_due_s
            or (many_entries and now_s >= retention_worker.cooldown_until_s)
            or replica.bytes_since_checkpoint >= retention.most_bytes // _CHECKPOINTS_PER_BOUND
        ):
            retention_worker.checkpoint = engine.snapshot()
            self._checkpointed, self._checkpoint_due_s = engine.position, None
            replica.entries_since_checkpoint = replica.bytes_since_checkpoint = 0

    def _abandon_expired_sources(self) -> None:
        now_us, last_change = self._log.now_us(), self._engine.last_change
        read_through_us = now_us if self._log.last_id("changes") == last_change else time_of_id(last_change)
        if expired := self._timeouts.expired(self._engine.sources.holds, now_us, min(now_us, read_through_us)):
            self._publish([Abandoned(source=SOURCE, silent_source=source) for source in expired])
            self._context.metrics.abandoned.inc(len(expired))

    def _report(self, outcome: Outcome, took_s: float, waited_s: float | None) -> None:
        closed = outcome.closed
        for fault in outcome.faults:
            if isinstance(fault.error, PluginError):
                self._context.plugin_log.note_failure(fault.error, closed.session, self._context.runtime.monotonic())
            else:
                where = {"session": closed.session, "job": fault.job, "action": fault.action}
                logger.error(
                    "a fault in Tephra was caught and its statement undone; please report it",
                    **where,
                    exc_info=fault.error,
                )
        counts = Counter(type(decision).__name__ for decision in outcome.decisions)
        self._context.metrics.observe_session(outcome, counts, took_s, waited_s)
        del counts[type(closed).__name__]
        (logger.info if counts else logger.debug)(
            "session committed", session=closed.session, changes=closed.change_count, **counts
        )
