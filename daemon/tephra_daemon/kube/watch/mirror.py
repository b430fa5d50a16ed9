"""The state that the daemon has, rebuilt from the log by the same engine. It says what is unsettled and who waits."""

import asyncio
import time
from collections.abc import AsyncIterator
from itertools import islice
from typing import NamedTuple

import structlog

from tephra_daemon.engine import Engine
from tephra_daemon.kube.watch.informer_cache import SOURCE
from tephra_daemon.service.log.recovery import latest_engine
from tephra_events.encoding.codec import Entry, is_newer, readable_change
from tephra_events.encoding.history import RecordedSession
from tephra_events.model.changes import Refused
from tephra_events.model.decisions import Bind, Decision, Evict, JobStatus
from tephra_events.plugins.versions import logged_versions, what_to_install
from tephra_events.redis_log.client import sortable_id
from tephra_events.redis_log.streams import Log

_WAIT_MS = 500
_SESSIONS_AT_ONCE = 100
_CHANGES_BETWEEN_YIELDS = 500
REFRESH_S = 3.0
"""The least time between two refreshes of the messages."""
_REFRESH_SHARE, _REFRESHED_PODS_PER_S = 0.005, 10
"""A long backlog is refreshed less often, to bound the bridge's time and its writes."""

logger = structlog.get_logger()

DecisionId = tuple[str, int, int]


class AppliedSession(NamedTuple):
    """A session that the mirror has applied. With no decisions, it is a refresh of the messages."""

    decisions: list[Decision]
    jobs: list[str]
    """The jobs that the session's changes or decisions touched."""


class Mirror:
    """The bridge's read-only copy of the scheduler's state."""

    def __init__(self, log: Log, *, with_messages: bool) -> None:
        """Blocks while it recovers."""
        self._log = log
        self.engine = latest_engine(log)
        self.cluster = self.engine.cluster
        self._missing_plugins: set[str] = set()
        self.messages = self._fresh_messages() if with_messages else {}
        """The message that says why each job waits."""
        self._with_messages = with_messages
        self._refreshed_session, self._refresh_at_s = self.engine.position.session, time.monotonic() + REFRESH_S
        position = self.engine.sources.positions.get(SOURCE)
        self.last_epoch = position.epoch if position else 0
        self._refused: set[DecisionId] = set()
        for entry in log.entries("changes", self.engine.last_change):
            self._note_pending_change(entry)

    def has_applied(self, change_id: str) -> bool:
        """Whether a closed session has applied this change."""
        return sortable_id(self.engine.position.last_change) >= sortable_id(change_id)

    def is_unsettled(self, decision: Bind | Evict) -> bool:
        return decision.id in self.cluster.unsettled and decision.id not in self._refused

    def unsettled(self) -> list[Bind | Evict]:
        """The unsettled decisions, in the order of the log. An eviction that is seen to be under way is left out."""
        tasks = dict.fromkeys(self.cluster.unsettled.values())
        found = (d for task in tasks for d in (task.bind, None if task.pod.terminating else task.eviction))
        return sorted((d for d in found if d and self.is_unsettled(d)), key=lambda d: (d.session, d.index))

    async def follow(self) -> AsyncIterator[AppliedSession]:
        """Each session as it closes. Raises LogError if Redis has lost entries."""
        while True:
            sessions = islice(self._log.follow(self.engine.position, wait_ms=_WAIT_MS), _SESSIONS_AT_ONCE)
            for session, decisions in await asyncio.to_thread(list, sessions):
                yield await self._apply(session, decisions)
            if self._with_messages and (reworded := self._refresh_messages()):
                yield AppliedSession([], reworded)

    def _refresh_messages(self) -> list[str]:
        """Returns the jobs whose messages have changed. The log has a new message only when the reason code changes."""
        began_s, session = time.monotonic(), self.engine.position.session
        if session == self._refreshed_session or began_s < self._refresh_at_s:
            return []
        fresh = {job: text for job, text in self._fresh_messages().items() if text != self.messages.get(job)}
        self.messages |= fresh
        pods = sum(len(self.cluster.jobs[job].pending) or 1 for job in fresh)
        pause_s = max(REFRESH_S, (time.monotonic() - began_s) / _REFRESH_SHARE, pods / _REFRESHED_PODS_PER_S)
        self._refreshed_session, self._refresh_at_s = session, began_s + pause_s
        return list(fresh)

    def _fresh_messages(self) -> dict[str, str]:
        """Without a plugin, a session here would be paused. The logged messages then stay as they are."""
        missing = self.engine.missing_plugins
        for name in sorted(missing.keys() - self._missing_plugins):
            advice = what_to_install(name, logged_versions(self.engine.config).get(name, ""))
            logger.warning(
                "the messages of waiting jobs are not refreshed: a plugin is missing",
                cause=missing[name],
                advice=advice,
            )
        self._missing_plugins = set(missing)
        return {} if missing else _messages(self.engine)

    def _note_pending_change(self, entry: Entry) -> None:
        """The last bridge may have reported a refusal that no session has applied yet.

        An entry of a newer format is the daemon's to report, and no session applies it.
        """
        if is_newer(entry.v) or (change := readable_change(entry)) is None:
            return
        if isinstance(change, Refused):
            self._refused.add((change.log_id, change.session, change.index))
        if change.source == SOURCE:
            self.last_epoch = max(self.last_epoch, change.epoch or 0)

    async def _apply(self, session: RecordedSession, decisions: list[Decision]) -> AppliedSession:
        for start in range(0, len(session.changes), _CHANGES_BETWEEN_YIELDS):
            if start:
                await asyncio.sleep(0)
            self.engine.fold_all(session.changes[start : start + _CHANGES_BETWEEN_YIELDS])
        jobs = {job.key: None for job in self.cluster.touched}
        self.engine.close_as_recorded(session.decisions, decisions)
        for decision in decisions:
            if job := getattr(decision, "job", None):
                jobs[job] = None
            if isinstance(decision, JobStatus):
                self.messages[decision.job] = decision.message
        if len(self.messages) > 2 * len(self.cluster.waiting) + 1000:
            self.messages = {job.key: self.messages.get(job.key, "") for job in self.cluster.waiting}
        return AppliedSession(decisions, list(jobs))


def _messages(engine: Engine) -> dict[str, str]:
    """Why each job waits now, in words. The state has only the codes."""
    jobs = engine.cluster.jobs
    decisions = engine.preview(0) if engine.cluster.waiting else []
    engine.cluster.drop_table()  # or it would be kept up to date for sessions that never run here
    return {d.job: d.message for d in decisions if isinstance(d, JobStatus) and d.reason == jobs[d.job].reason}
