"""What a consumer may be given to read."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, TypeGuard

from tephra_events.archives.archive import Archive
from tephra_events.archives.segments import Segments
from tephra_events.encoding.history import History
from tephra_events.errors import InputError

if TYPE_CHECKING:
    from tephra_events.redis_log.streams import Log

Source = History | str | os.PathLike[str]


def open_source(source: Source, cluster: str = "default", archives: str | os.PathLike[str] | None = None) -> History:
    """A Log for a Redis URL, an Archive for a file, and Segments for a folder of the daemon's archives.

    With that folder as `archives`, a log in Redis becomes a LiveHistory: the archives, and then Redis.
    """
    if isinstance(source, str) and "://" in source:
        source = as_log(source, cluster)
    if archives is not None:
        if not (is_log(source) and Path(archives).is_dir()):
            raise InputError(f"{archives}: `archives` must be a folder, and can be used only with a log in Redis")
        from tephra_events.redis_log.streams import LiveHistory

        return LiveHistory(source, Path(archives))
    if not isinstance(source, str | os.PathLike):
        if not hasattr(source, "sessions"):
            raise InputError(f"a {type(source).__name__} cannot be read; give a Redis URL, a Log or an archive's path")
        return source
    if Path(source).is_dir():
        return Segments(Path(source))
    if re.fullmatch(r"[\w.-]+:[0-9]+", str(source)) and not Path(source).exists():
        raise InputError(f"{source}: there is no such archive; for a Redis, write redis://{source}")
    return Archive(Path(source))


def is_log(source: object) -> TypeGuard["Log"]:
    """Whether it is a log in Redis. `isinstance` would import Redis even to read an archive."""
    return hasattr(source, "connection")


def as_log(log: "Log | str", cluster: str) -> "Log":
    from tephra_events.redis_log.streams import Log

    return Log(log, cluster) if isinstance(log, str) else log
