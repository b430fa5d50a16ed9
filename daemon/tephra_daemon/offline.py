"""The engine with no Redis: changes and sessions are kept in memory, and can be written as an archive."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from tephra_daemon.engine import Engine, Outcome
from tephra_daemon.release import this_release
from tephra_events.archives.archive import write_archive
from tephra_events.encoding.codec import Entry, encode
from tephra_events.encoding.history import CheckpointSchedule, History, MemoryHistory, RecordedSession, with_checkpoints
from tephra_events.model.changes import Change
from tephra_events.model.checkpoint import Checkpoint
from tephra_events.model.decisions import Skipped


class OfflineRun(MemoryHistory):
    """An engine together with the in-memory history of its sessions."""

    def __init__(self, earlier: History | None = None, *, shortcuts: bool = True) -> None:
        super().__init__(earlier or Checkpoint())
        latest = self.since(self.starts()[-1])
        self.engine, self._spacing = Engine(latest.checkpoint(), shortcuts=shortcuts), CheckpointSchedule()
        for session in latest.sessions():
            self.engine.recover(session)
            self._spacing.count(session)
        self._changes: list[Entry] = []
        self._release = this_release().name

    def fold(self, changes: Iterable[Change], now_us: int) -> list[Skipped]:
        """Entries get ids as Redis would give them. Returns those that were skipped."""
        # Here and not as a session ends, so that it is no part of the session's time.
        if not self.engine.change_count and self._spacing.take(len(self.engine.cluster.tasks)):
            self.append(self.engine.checkpoint())
        last_ms, sequence = map(int, self.engine.last_change.split("-"))
        now_ms = max(now_us // 1000, last_ms)
        first = sequence + 1 if now_ms == last_ms else 0
        entries = [encode(change, f"{now_ms}-{number}") for number, change in enumerate(changes, first)]
        self._changes += entries
        return self.engine.fold_all(entries)

    def run_session(self, now_us: int) -> Outcome:
        log_id = self.engine.position.log_id or self._new_log_id(now_us)
        outcome = self.engine.run_session(now_us, log_id, 0, self._release)
        session = RecordedSession(self._changes, outcome.entries)
        self.append(session)
        self._spacing.count(session)
        self._changes = []
        return outcome

    def write(self, path: Path) -> None:
        write_archive(path, self.checkpoint(), with_checkpoints(self))

    def _new_log_id(self, now_us: int) -> str:
        """Not random, so that the same input gives the same output."""
        last = self._changes[-1].data if self._changes else b""
        return hashlib.sha256(b"%d %d %b" % (now_us, len(self._changes), last)).hexdigest()[:16]
