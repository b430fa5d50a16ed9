"""The last session that a daemon has seen, on its own disk. With it, a daemon that starts can tell an older Redis."""

from contextlib import suppress
from pathlib import Path

import msgspec

from tephra_events.model.checkpoint import Position

_NAME = "last-seen.json"


def read_high_water_mark(folder: Path | None) -> Position:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((folder / _NAME).read_bytes(), type=Position) if folder else Position()
    return Position()


def write_high_water_mark(folder: Path | None, high_water_mark: Position) -> None:
    """It is only evidence: one that is torn or missing costs a warning at most, so it is not synced."""
    if folder and high_water_mark.session:
        with suppress(OSError):
            (folder / _NAME).write_bytes(msgspec.json.encode(high_water_mark))
