"""What a consumer may be given to read."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from tephra_events.history import History

if TYPE_CHECKING:
    from tephra_events.streams import Log

Source = History | str | os.PathLike[str]


def open_source(source: Source, cluster: str = "default") -> History:
    """A Log for a Redis URL, an Archive for a file, and Segments for a folder of the daemon's archives."""
    if isinstance(source, str) and "://" in source:
        return as_log(source, cluster)
    if not isinstance(source, str | os.PathLike):
        return source
    if Path(source).is_dir():
        from tephra_events.segments import Segments

        return Segments(Path(source))
    from tephra_events.archive import Archive

    return Archive(Path(source))


def as_log(log: "Log | str", cluster: str) -> "Log":
    from tephra_events.streams import Log

    return Log(log, cluster) if isinstance(log, str) else log
