"""Archive segments: a log's sessions from one checkpoint to the next, in a file each, read as one history."""

import copy
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tephra_events.archives.archive import Archive
from tephra_events.encoding.history import RecordedSession
from tephra_events.errors import InputError
from tephra_events.model.checkpoint import Checkpoint, Position

_NAME = re.compile(r"([0-9]{12,})-([0-9]{12,})-([0-9]+)-([0-9]+)-([0-9a-f]{12})-([0-9a-f]{12})\.tephra")


class Boundary(NamedTuple):
    """A session, and enough of its hash to tell it from a lost session that had the same number."""

    session: int
    hash_prefix: str

    @classmethod
    def at(cls, position: Position) -> "Boundary":
        return cls(position.session, position.hash[:12].zfill(12))


class Segment(NamedTuple):
    """One segment file. Its name says what it contains, so that a session is found without opening any file."""

    path: Path
    start: Boundary
    end: Boundary
    start_us: int
    end_us: int

    @classmethod
    def between(cls, folder: Path, start: Position, end: Position) -> "Segment":
        first, last = Boundary.at(start), Boundary.at(end)
        name = f"{first.session + 1:012}-{last.session:012}-{start.time_us}-{end.time_us}"
        path = folder / f"{name}-{first.hash_prefix}-{last.hash_prefix}.tephra"
        return cls(path, first, last, start.time_us, end.time_us)

    @property
    def position(self) -> Position:
        """The position of its checkpoint. Only the session and the time are set."""
        return Position(session=self.start.session, time_us=self.start_us)


def segments_in(folder: Path) -> list[Segment]:
    """The segments in a folder, oldest first."""
    try:
        named = [(path, found) for path in folder.iterdir() if (found := _NAME.fullmatch(path.name))]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise InputError(f"{folder}: cannot read the archive segments: {error.strerror}") from None
    segments = [
        Segment(path, Boundary(int(n[1]) - 1, n[5]), Boundary(int(n[2]), n[6]), int(n[3]), int(n[4]))
        for path, n in named
    ]
    return sorted(segments, key=lambda segment: (segment.end_us, segment.end))


def leading_to(end: Boundary, segments: Sequence[Segment]) -> list[Segment]:
    """The unbroken run of segments that ends at `end`."""
    by_end = {segment.end: segment for segment in segments if segment.start < segment.end}
    run: list[Segment] = []
    while end in by_end:
        run.append(by_end[end])
        end = run[-1].start
    return run[::-1]


class Segments:
    """The newest unbroken run of segments in a folder."""

    def __init__(self, folder: Path | str) -> None:
        found = segments_in(Path(folder))
        if not found:
            raise InputError(
                f"{folder}: there are no archive segments; a daemon writes them to DIR/archive/CLUSTER "
                "at each checkpoint, and its latest sessions are only in Redis"
            )
        self._run = leading_to(found[-1].end, found)
        self.left_out = len(found) - len(self._run)
        """How many segments lie before a gap, or belong to another log."""
        run = set(self._run)
        self.newest_left_out = next((segment for segment in reversed(found) if segment not in run), None)

    def checkpoint(self) -> Checkpoint:
        return Archive(self._run[0].path).checkpoint()

    def sessions(self) -> Iterator[RecordedSession]:
        for segment in self._run:
            yield from Archive(segment.path).sessions()

    def starts(self) -> Sequence[Position]:
        return [segment.position for segment in self._run]

    def since(self, start: Position) -> "Segments":
        later: Segments = copy.copy(self)
        later._run = [segment for segment in self._run if segment.start.session >= start.session]
        return later
