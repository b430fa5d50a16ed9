"""The copies of releases that a daemon keeps beside its archive segments, so that replay can run them.

A copy's modification time is that of the last archived session that it made, or else of its writing.
"""

import os
import tempfile
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tephra_daemon.release import Release, copies_folder, copy_path


def keep_copy(folder: Path, release: Release, now_us: int) -> None:
    """Write a copy of the release, unless it is there. Raises OSError."""
    path = copy_path(folder, release.name)
    if path is None or path.exists():
        return
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".tephra-") as scratch:
        draft = Path(scratch, path.name)
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as copy:
                for name, content in sorted(release.files.items()):
                    copy.writestr(name, content)
            file.flush()
            os.fsync(file.fileno())
        draft.chmod(0o644)
        _set_time(draft, now_us)
        draft.replace(path)


def mark_needed(folder: Path, names: Iterable[str], until_us: int) -> None:
    """Record that these releases made sessions up to that time."""
    for path in filter(None, (copy_path(folder, name) for name in names)):
        with suppress(FileNotFoundError):  # it ran on another machine
            _set_time(path, max(until_us, _time_us(path)))


def prune_copies(folder: Path, own: Release, oldest_us: int) -> None:
    """Delete the copies whose last session is older than the oldest session that is kept."""
    for path in copies_folder(folder).glob("*.pyz"):
        with suppress(FileNotFoundError):  # another daemon may share the folder
            if path.stem != own.name and _time_us(path) < oldest_us:
                path.unlink()


def _time_us(path: Path) -> int:
    return path.stat().st_mtime_ns // 1000


def _set_time(path: Path, time_us: int) -> None:
    """The time is rounded up, since some file systems keep only whole seconds."""
    seconds = -(-time_us // 1_000_000)
    os.utime(path, (seconds, seconds))
