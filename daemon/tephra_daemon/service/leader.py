"""The leader's loop: fold the changes that arrive, run the sessions that are due, commit each."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import structlog

from tephra_daemon.engine import Engine, Outcome
from tephra_daemon.scheduler.config import HELM_DEFAULT, parse_config
from tephra_daemon.service.lease import Lease
from tephra_events.changes import Abandoned, Configure
from tephra_events.codec import Entry
from tephra_events.streams import PAGE_ENTRIES, Log

SOURCE = "tephra"
LONGEST_WAIT_MS = 500
"""How long a read blocks, and so how soon a signal is noticed."""
MOST_CHANGES_PER_SESSION = 200_000
"""A flood of changes delays a session only so long."""
_QUIET_HOLD_US = 2_000_000

logger = structlog.get_logger()


class Leader:
    def __init__(self, log: Log, lease: Lease, engine: Engine, log_id: str, hold_timeout_us: int) -> None:
        self._log, self._lease, self._engine, self.log_id = log, lease, engine, log_id
        self._hold_timeout_us = hold_timeout_us
        self._reported_holds: dict[str, int] = {}
        self.committed = engine.position
        """The last session that Redis has acknowledged."""

    def publish_config(self, wanted: Mapping[str, Any] | None, wanted_since_us: int) -> None:
        """The log's own stays if none is wanted or it is the newer, so that a failover cannot undo a pause."""
        engine = self._engine
        self._fold(self._log.entries("changes", engine.last_change))
        current = wanted if engine.configured_us <= wanted_since_us else None
        config = current or engine.config or parse_config(HELM_DEFAULT).document
        if wanted and config != wanted:
            logger.warning("--config is not published: the log's configuration was set after this daemon started")
        if config != engine.config:
            self._log.publish([Configure(source=SOURCE, config=config)])
            self._fold(self._log.entries("changes", engine.last_change))
            logger.info("configuration published", actions=config["actions"])

    def serve(self, stopping: Callable[[], bool]) -> None:
        """Raises FencedError or UnreachableError, after which the engine is ahead of the log and must be dropped."""
        engine = self._engine
        while not stopping():
            self._lease.check()
            page = self._log.read("changes", engine.last_change, wait_ms=self._wait_ms())
            self._fold(page)
            if engine.held:
                self._abandon_silent_sources()
            elif len(page) < PAGE_ENTRIES or engine.change_count >= MOST_CHANGES_PER_SESSION:
                self._run_session_if_due()

    def _wait_ms(self) -> int:
        due_us = self._engine.next_session_us()
        if due_us is None:
            return LONGEST_WAIT_MS
        if due_us <= self._engine.position.time_us:
            return 0
        return min(LONGEST_WAIT_MS, (due_us - self._log.now_us()) // 1000 + 1)

    def _fold(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if skipped := self._engine.fold(entry):
                logger.warning("change skipped", id=skipped.id, reason=skipped.message)

    def _run_session_if_due(self) -> None:
        due_us = self._engine.next_session_us()
        if due_us is None:
            return
        now_us = self._log.now_us()
        if due_us <= max(now_us, self._engine.position.time_us):
            outcome = self._engine.run_session(now_us, self.log_id, self._lease.epoch)
            self._lease.commit(outcome.entries, outcome.closed.previous_hash, outcome.closed.hash)
            self.committed = self._engine.position
            _report(outcome)

    def _abandon_silent_sources(self) -> None:
        """Silence is judged only with nothing left to read, since the source's next change may be waiting."""
        now_us, engine = self._log.now_us(), self._engine
        for source, hold in engine.sources.holds.items():
            if now_us - hold.since_us > _QUIET_HOLD_US and self._reported_holds.get(source) != hold.since_us:
                self._reported_holds[source] = hold.since_us
                logger.warning("sessions wait for a sync, batch or watch", source=source, changes=engine.change_count)
        silent = [s for s, hold in engine.sources.holds.items() if hold.last_heard_us + self._hold_timeout_us <= now_us]
        if silent and self._log.last_id("changes") == engine.last_change:
            self._log.publish(Abandoned(source=SOURCE, silent_source=source) for source in silent)
            logger.warning("no longer waiting for a sync, batch or watch", sources=silent)


def _report(outcome: Outcome) -> None:
    closed = outcome.closed
    for fault in outcome.faults:
        logger.error(
            "statement undone", session=closed.session, job=fault.job, action=fault.action, exc_info=fault.error
        )
    counts = Counter(type(decision).__name__ for decision in outcome.decisions[:-1])
    (logger.info if counts else logger.debug)(
        "session committed", session=closed.session, changes=closed.change_count, **counts
    )
