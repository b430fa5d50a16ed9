"""The engine with no Redis: changes and sessions are kept in memory, and can be written as an archive."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from tephra_daemon.engine import Engine, Outcome
from tephra_events.archive import write_archive
from tephra_events.changes import Change
from tephra_events.checkpoint import Checkpoint
from tephra_events.codec import Entry, encode
from tephra_events.decisions import Skipped
from tephra_events.history import History, RecordedSession


class OfflineRun:
    def __init__(self, earlier: History | None = None, *, shortcuts: bool = True) -> None:
        self._earlier = earlier
        self._start = earlier.checkpoint() if earlier else Checkpoint()
        self.engine = Engine(self._start, shortcuts=shortcuts)
        for session in earlier.sessions() if earlier else ():
            self.engine.recover(session)
        self._sessions: list[RecordedSession] = []
        self._changes: list[Entry] = []

    def fold(self, changes: Iterable[Change], now_us: int) -> list[Skipped]:
        """Entries get ids as Redis would give them. Returns those that were skipped."""
        last_ms, sequence = map(int, self.engine.last_change.split("-"))
        now_ms = max(now_us // 1000, last_ms)
        first = sequence + 1 if now_ms == last_ms else 0
        entries = [encode(change, f"{now_ms}-{number}") for number, change in enumerate(changes, first)]
        self._changes += entries
        return [skipped for entry in entries if (skipped := self.engine.fold(entry))]

    def run_session(self, now_us: int) -> Outcome:
        outcome = self.engine.run_session(now_us, self.engine.position.log_id or self._new_log_id(now_us), epoch=0)
        self._sessions.append(RecordedSession(self._changes, outcome.entries))
        self._changes = []
        return outcome

    def checkpoint(self) -> Checkpoint:
        return self._start

    def sessions(self) -> Iterator[RecordedSession]:
        return chain(self._earlier.sessions() if self._earlier else (), self._sessions)

    def write(self, path: Path) -> None:
        write_archive(path, self.checkpoint(), self.sessions())

    def _new_log_id(self, now_us: int) -> str:
        """Not random, so that the same input gives the same output."""
        last = self._changes[-1].data if self._changes else b""
        return hashlib.sha256(b"%d %d %b" % (now_us, len(self._changes), last)).hexdigest()[:16]
