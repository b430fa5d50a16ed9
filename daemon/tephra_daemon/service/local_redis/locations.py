"""Where a private Redis and the archive live, and how the other commands find them."""

import hashlib
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from tephra_events.errors import InputError, UnreachableError

_LONGEST_SOCKET_PATH = 100  # the kernel's limit is 104 bytes on macOS and 108 on Linux
_START_GRACE_S = 6  # for a script that runs `tephra run &` and goes straight on


def default_data_dir() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "tephra"


def archive_folder(data_dir: Path, cluster: str) -> Path:
    return data_dir / "archive" / cluster


def socket_path(data_dir: Path) -> Path:
    path = data_dir.resolve() / "redis" / "redis.sock"
    if len(bytes(path)) <= _LONGEST_SOCKET_PATH:
        return path
    parent = next(p for p in (Path("/tmp"), Path(tempfile.gettempdir())) if p.is_dir())
    folder = parent / f"tephra-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise InputError(f"{folder} is not private to this user; give a shorter --data-dir")
    return folder / f"{hashlib.sha256(bytes(path)).hexdigest()[:16]}.sock"


def socket_url(data_dir: Path) -> str:
    return f"unix://{quote(bytes(socket_path(data_dir)))}"


def remember_data_dir(cluster: str, data_dir: Path) -> None:
    """Let the other commands find the data folder. With a read-only home directory they need --data-dir."""
    with suppress(OSError):
        _pointer(cluster).parent.mkdir(parents=True, exist_ok=True)
        _pointer(cluster).write_bytes(bytes(data_dir.resolve()))


def find_private_redis(cluster: str, data_dir: Path | None) -> str:
    """The URL of the Redis in `data_dir`, or else of the one that `tephra run` last started for the cluster."""
    deadline = time.monotonic() + _START_GRACE_S
    while not socket_path(folder := data_dir or remembered_data_dir(cluster)).exists():
        if time.monotonic() > deadline:
            raise UnreachableError(f"no Redis is running in {folder}: start `tephra run`, or give --redis URL")
        time.sleep(0.05)
    return socket_url(folder)


def remembered_data_dir(cluster: str) -> Path:
    try:
        return Path(os.fsdecode(_pointer(cluster).read_bytes()))
    except OSError:
        return default_data_dir()


def _pointer(cluster: str) -> Path:
    return default_data_dir() / "clusters" / cluster


def own_archive_folders(data_dir: Path | None) -> list[Path]:
    """Every cluster's archive folder in `data_dir`, or else in the data folders that this user's daemons have used."""
    remembered = (remembered_data_dir(pointer.name) for pointer in _listed(_pointer("any").parent))
    data_dirs = [data_dir] if data_dir else dict.fromkeys((*remembered, default_data_dir()))
    return [folder for one in data_dirs for folder in _listed(archive_folder(one, "any").parent)]


def _listed(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []
