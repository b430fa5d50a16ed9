"""Keeping Redis's memory bounded: store checkpoints, archive the sessions between them, and trim what is archived.

Only the leader stores checkpoints and trims. Every daemon archives the sessions that it finds in Redis, so its folder
lacks those that the leader trimmed while the daemon was down or behind.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import structlog

from tephra_daemon.release import Release
from tephra_daemon.service.leader.archiving import archive, prune
from tephra_daemon.service.leader.high_water_mark import write_high_water_mark
from tephra_daemon.service.leader.release_copies import keep_copy, prune_copies
from tephra_daemon.service.log.health import memory_bytes
from tephra_daemon.service.log.lease import FencedError
from tephra_daemon.service.log.recovery import EngineReplica, latest_engine
from tephra_daemon.service.log.writer import Writer
from tephra_daemon.service.process.runtime import Runtime
from tephra_events.archives.segments import Segment, segments_in
from tephra_events.encoding.history import events_between_checkpoints
from tephra_events.encoding.stored_checkpoints import pack_checkpoint
from tephra_events.errors import GapError, TephraError, UnreachableError
from tephra_events.model.checkpoint import Checkpoint, Position, Stored
from tephra_events.model.times import MINUTE_US, SECOND_US
from tephra_events.redis_log.streams import Log

_TICK_S = 0.25
_MOST_PODS_WRITTEN_PER_ENTRY = 8
_COOLDOWN_FACTOR = 10
_LONGEST_COOLDOWN_S = 15

logger = structlog.get_logger()


@dataclass(frozen=True)
class Retention:
    """The limits on how much of the log is kept, in Redis and on disk."""

    age_us: int
    most_bytes: int
    folder: Path | None
    """The folder for archive segments. Without one, trimmed sessions are gone."""
    archive_age_us: int
    archive_bytes: int
    checkpoint_entries: int = 20_000
    """The entries between two checkpoints, which a restart must apply. A very large cluster or a flood exceeds it."""
    release: Release | None = None
    """The release to keep a copy of in the folder."""

    def entries_between_checkpoints(self, pods: int) -> int:
        """A checkpoint costs as much as its pods, so those of a very large cluster must be further apart."""
        return max(min(events_between_checkpoints(pods), self.checkpoint_entries), pods // _MOST_PODS_WRITTEN_PER_ENTRY)

    @property
    def checkpoint_every_us(self) -> int:
        return min(10 * MINUTE_US, self.age_us // 4)

    @property
    def reconcile_every_s(self) -> float:
        return max(_TICK_S, min(5.0, self.checkpoint_every_us / SECOND_US))


class RetentionWorker:
    """The thread that stores checkpoints, archives and trims, so that no disk holds up a session."""

    def __init__(self, log: Log, retention: Retention, runtime: Runtime, replica: EngineReplica) -> None:
        self._replica, self._saved_mark, self._failed_before = replica, Position(), False
        self._log, self._retention, self._runtime = log, retention, runtime
        self.writer: Writer | None = None
        """Set while this daemon leads."""
        self.checkpoint: tuple[Checkpoint, Iterable[Stored]] | None = None
        """The checkpoint to store. The leader sets it when it is None, and the worker clears it."""
        self.cooldown_until_s = 0.0
        """Until then no number of entries calls for a checkpoint, or a flood would leave no time for sessions."""
        self.redis_full = False
        """Whether Redis is full. The leader's engine is then ahead of the log, and cannot give a checkpoint."""
        self.failure: str | None = None
        """Why the log cannot be archived or trimmed."""
        self.archive_bytes = 0

    def prepare_folder(self, now_us: int) -> None:
        """Make the folder, with the copy of this release in it. Raises OSError."""
        if folder := self._retention.folder:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self._retention.release:
                keep_copy(folder, self._retention.release, now_us)

    def run(self) -> None:
        due_s = 0.0
        while True:
            self._runtime.sleep(_TICK_S)
            if self.checkpoint or self._runtime.monotonic() >= due_s:
                self._reconcile_and_report()
                due_s = self._runtime.monotonic() + self._retention.reconcile_every_s

    def _reconcile_and_report(self) -> None:
        try:
            failure = self._reconcile()
        except FencedError:
            return
        except UnreachableError as error:
            # The main loop reports an outage. It is reported here only if the daemon goes on leading.
            again, self._failed_before = self._failed_before, True
            failure = str(error) if again and self.writer else self.failure
        except (TephraError, OSError) as error:
            failure = str(error)
        except Exception as error:
            failure = f"a fault in Tephra; please report it: {error!r}"
        if failure and failure != self.failure:
            logger.error("the log cannot be archived or trimmed, so it keeps growing", cause=failure)
        elif self.failure and not failure:
            logger.info("the log is archived and trimmed again")
        self.failure = failure

    def _reconcile(self) -> str | None:
        log, writer = self._log, self.writer
        if checkpoint := self.checkpoint:
            try:
                if writer:
                    self._store(writer, *checkpoint)
            finally:
                self.checkpoint = None
        if writer and self.redis_full and log.starts()[-1].session < self._replica.high_water_mark.session:
            store_checkpoint(writer, *latest_engine(log).snapshot())
        starts = log.starts()
        try:
            return self._archive_and_trim(writer, starts)
        finally:  # a full disk must not fill the daemon's memory too
            with suppress(GapError):  # the main loop deals with a lost checkpoint
                self._replica.shorten_tail(log, starts)

    def _archive_and_trim(self, writer: Writer | None, starts: Sequence[Position]) -> str | None:
        log, now_us = self._log, self._log.now_us()
        self._maintain_folder(starts, now_us)
        pinned = None
        for start, end in pairwise(starts):
            self._archive(start, end)
            if writer and not pinned and self._outside_bounds(end, now_us):
                pinned = next((name for name, session in log.pins().items() if session < end.session), None)
                if not pinned:
                    self._archive(start, end, recheck=True)
                    writer.trim(end)
                    logger.info("log trimmed", through_session=end.session)
        self._failed_before = False
        return pinned and f"the reader {pinned} is behind, and has pinned the log"

    def _store(self, writer: Writer, checkpoint: Checkpoint, objects: Iterable[Stored]) -> None:
        began_s = self._runtime.monotonic()
        store_checkpoint(writer, checkpoint, objects)
        now_s = self._runtime.monotonic()
        self.cooldown_until_s = now_s + min(_COOLDOWN_FACTOR * (now_s - began_s), _LONGEST_COOLDOWN_S)

    def _outside_bounds(self, end: Position, now_us: int) -> bool:
        retention = self._retention
        return end.time_us + retention.age_us <= now_us or memory_bytes(self._log) > retention.most_bytes

    def _archive(self, start: Position, end: Position, *, recheck: bool = False) -> None:
        folder = self._retention.folder
        try:
            written = folder and archive(self._log, folder, start, end, recheck=recheck)
        except GapError:
            if self._log.first_session() <= end.session:
                raise
            logger.warning("the leader trimmed sessions before this daemon had archived them", through=end.session)
            return
        if written:
            logger.info("segment archived", file=str(written))

    def _maintain_folder(self, starts: Sequence[Position], now_us: int) -> None:
        retention = self._retention
        if folder := retention.folder:
            self.prepare_folder(now_us)
            if (mark := self._replica.high_water_mark) != self._saved_mark:
                write_high_water_mark(folder, mark)
                self._saved_mark = mark
            needed = {Segment.between(folder, *ends).path for ends in pairwise(starts)}
            bounds = {"age_us": retention.archive_age_us, "most_bytes": retention.archive_bytes}
            self.archive_bytes = prune(folder, needed, now_us, **bounds)
            if retention.release:
                oldest_us = min([starts[0].time_us, *(segment.start_us for segment in segments_in(folder))])
                prune_copies(folder, retention.release, oldest_us)


def store_checkpoint(writer: Writer, checkpoint: Checkpoint, objects: Iterable[Stored]) -> None:
    """Store an engine's snapshot, which is a checkpoint and its objects."""
    stored = pack_checkpoint(checkpoint, objects)
    writer.store_checkpoint(checkpoint.position, stored)
    logger.info("checkpoint stored", session=checkpoint.position.session, bytes=len(stored))
