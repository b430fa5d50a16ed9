"""The last session that a daemon has seen, on its own disk. It shows a starting daemon that Redis has lost sessions."""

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
    """The file is not synced, since a torn or missing one costs a warning at most."""
    if folder and high_water_mark.session:
        with suppress(OSError):
            (folder / _NAME).write_bytes(msgspec.json.encode(high_water_mark))
