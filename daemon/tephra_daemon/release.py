"""The release that is running: its name in the log, and a copy of its code that Python can run."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import NamedTuple

VERSION = "0.2.0"

_PACKAGES = ("tephra_cli", "tephra_daemon", "tephra_events", "tephra_replay")
_MAIN = b"from tephra_cli.entry import main\n\nmain()\n"
_NAME = re.compile(r"[0-9][0-9A-Za-z.]{0,40}\+[0-9a-f]{12}")


class Release(NamedTuple):
    """One build of Tephra. Its name is its version and a digest of its files, such as `0.2.0+3f9a1c0b7d2e`."""

    name: str
    files: Mapping[str, bytes]


@cache
def this_release() -> Release:
    """The files are read once, since an upgrade may replace them under a running daemon."""
    found = {"__main__.py": _MAIN} | dict(item for name in _PACKAGES for item in _files_in(files(name), name))
    return Release(f"{VERSION}+{digest_of(found)}", found)


def digest_of(contents: Mapping[str, bytes]) -> str:
    digest = hashlib.sha256()
    for name in sorted(contents):
        digest.update(b"%b\0%d\0%b" % (name.encode(), len(contents[name]), contents[name]))
    return digest.hexdigest()[:12]


def copies_folder(archive_folder: Path) -> Path:
    return archive_folder / "releases"


def copy_path(archive_folder: Path, name: str) -> Path | None:
    """Where a daemon keeps that release. The name comes from a log, so one of any other form has no path."""
    return copies_folder(archive_folder) / f"{name}.pyz" if _NAME.fullmatch(name) else None


def _files_in(folder: Traversable, prefix: str) -> Iterator[tuple[str, bytes]]:
    for item in folder.iterdir():
        if item.name == "__pycache__" or item.name.startswith("."):
            continue
        if item.is_dir():
            yield from _files_in(item, f"{prefix}/{item.name}")
        else:
            yield f"{prefix}/{item.name}", item.read_bytes()
