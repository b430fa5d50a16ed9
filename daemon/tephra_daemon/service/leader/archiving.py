"""Writing a log's sessions to archive segments, and deleting the segments that are too old or too many."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tephra_daemon.service.leader.release_copies import mark_needed
from tephra_events.archives.archive import Archive, write_archive
from tephra_events.archives.segments import Segment, segments_in
from tephra_events.encoding.chain import session_hash
from tephra_events.encoding.history import RecordedSession
from tephra_events.errors import BrokenChainError, DamagedArchiveError, GapError, InputError
from tephra_events.model.checkpoint import Position
from tephra_events.redis_log.streams import Log

_STALE_DRAFT_US = 3_600_000_000


def archive(log: Log, folder: Path, start: Position, end: Position, *, recheck: bool = False) -> Path | None:
    """Write the sessions between two checkpoints to a segment, durably. Returns its path, unless it existed already."""
    path = Segment.between(folder, start, end).path
    try:
        if path.exists():
            if not recheck or _intact(path):
                return None
            path.unlink()
        releases: set[str] = set()
        write_archive(path, log.checkpoint_to_copy(start), _checked(log, start, end, releases))
        mark_needed(folder, releases, end.time_us)
        for parent in (folder, folder.parent):
            _sync_folder(parent)
    except OSError as error:
        raise InputError(f"{folder}: cannot write the archive: {error.strerror}") from None
    return path


def prune(folder: Path, needed: set[Path], now_us: int, *, age_us: int, most_bytes: int) -> int:
    """Delete the segments that are over the limits, oldest first. Returns the size of the rest.

    The `needed` segments are kept: their sessions are still in Redis, so they would only be written again.
    """
    segments = segments_in(folder)
    sizes = [_size(segment.path) for segment in segments]
    total = sum(sizes)
    for segment, size in zip(segments, sizes, strict=True):
        if segment.path not in needed and (total > most_bytes or segment.end_us + age_us < now_us):
            with suppress(FileNotFoundError):  # another daemon may share the folder
                segment.path.unlink()
            total -= size
    for draft in folder.glob(".tephra-*"):  # a crash leaves these
        with suppress(FileNotFoundError):
            if draft.stat().st_mtime_ns // 1000 + _STALE_DRAFT_US < now_us:
                shutil.rmtree(draft, ignore_errors=True)
    return total


def _checked(log: Log, start: Position, end: Position, releases: set[str]) -> Iterator[RecordedSession]:
    """The sessions between two checkpoints, checked against their hashes. Their releases are added to `releases`.

    A failover may change the history during the reading, and a segment with the wrong history must not be kept.
    """
    reached = start.hash
    for session in islice(log.sessions(start), end.session - start.session):
        closed = session.closed
        reached = session_hash(reached, (*session.changes, *session.decisions[:-1]), closed)
        if reached != closed.hash:
            raise BrokenChainError(f"session {closed.session}: its stored changes and decisions do not match its hash")
        releases.add(closed.release)
        yield session
    if reached != end.hash:
        raise GapError(f"the sessions that lead to the checkpoint of session {end.session} are missing")


def _intact(path: Path) -> bool:
    try:
        Archive(path).check_checksums()
    except DamagedArchiveError:
        return False
    return True


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def _sync_folder(folder: Path) -> None:
    """A file's new name survives a power cut only once its folder is synced."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
