"""The files that commands write: whole or not at all, and never in the place of a log or an input."""

import stat
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tephra_events.archives.archive import MAGIC
from tephra_events.archives.segments import segments_in
from tephra_events.errors import InputError


def check_destination(path: Path, inputs: Iterable[Path | None], *, for_archive: bool = False) -> None:
    """Refuse a path that cannot or must not be written. Call it before the work, which may be long."""
    try:
        problem = _why_unsafe(path, inputs, for_archive)
    except OSError as error:
        problem = f"cannot write it: {error.strerror}"
    if problem:
        raise InputError(f"{path}: {problem}")


def write_text(path: Path, text: str) -> None:
    check_destination(path, ())
    try:
        if path.exists() and not path.is_file():
            path.write_text(text, encoding="utf-8")  # a pipe or a terminal cannot be replaced
            return
        with tempfile.TemporaryDirectory(dir=path.resolve().parent, prefix=".tephra-") as scratch:
            draft = Path(scratch, "draft")
            draft.write_text(text, encoding="utf-8")
            draft.replace(path.resolve())
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}") from None


def _why_unsafe(path: Path, inputs: Iterable[Path | None], for_archive: bool) -> str | None:
    if not path.parent.is_dir():
        return f"there is no folder {path.parent}"
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(mode):
        return "it is a folder"
    if not stat.S_ISREG(mode):
        return "an archive must be a file, not a pipe or a device" if for_archive else None
    with path.open("rb") as file:
        start = file.read(len(MAGIC))
    if any(given and _is_same(given, path) for given in inputs):
        return f"that is {'the archive' if start == MAGIC else 'one of the files'} being read, so it is not replaced"
    if any(segment.path == path for segment in segments_in(path.parent)):
        return "it is a segment of a daemon's log, so it is not replaced"
    if start and (start == MAGIC) != for_archive:
        return f"it exists and is {'not ' * for_archive}a Tephra archive, so it is not replaced"
    return None


def _is_same(given: Path, path: Path) -> bool:
    with suppress(OSError):  # its reader will say what is wrong with it
        return given.samefile(path)
    return False
