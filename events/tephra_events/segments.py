"""Archive segments: a log's sessions from one checkpoint to the next, in a file each, read as one history."""

import copy
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tephra_events.archive import Archive
from tephra_events.checkpoint import Checkpoint, Position
from tephra_events.errors import GapError, InputError
from tephra_events.history import RecordedSession

if TYPE_CHECKING:
    from tephra_events.streams import Log

_NAME = re.compile(r"([0-9]{12,})-([0-9]{12,})-([0-9]+)-([0-9]+)-([0-9a-f]{12})-([0-9a-f]{12})\.tephra")


class Boundary(NamedTuple):
    """A session, and enough of its hash to tell it from that of a history which Redis has lost."""

    session: int
    mark: str

    @classmethod
    def at(cls, position: Position) -> "Boundary":
        return cls(position.session, position.hash[:12].zfill(12))


class Segment(NamedTuple):
    """Its name says what it holds, so that nothing need be opened to find a session."""

    path: Path
    start: Boundary
    end: Boundary
    start_us: int
    end_us: int

    @classmethod
    def between(cls, folder: Path, start: Position, end: Position) -> "Segment":
        first, last = Boundary.at(start), Boundary.at(end)
        name = f"{first.session + 1:012}-{last.session:012}-{start.time_us}-{end.time_us}-{first.mark}-{last.mark}"
        return cls(folder / f"{name}.tephra", first, last, start.time_us, end.time_us)

    @property
    def position(self) -> Position:
        """Of its checkpoint; only the session and the time are set."""
        return Position(session=self.start.session, time_us=self.start_us)


def segments_in(folder: Path) -> list[Segment]:
    """Oldest first."""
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
    """The unbroken run of segments that ends there."""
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
        """Segments that lie before a gap, or belong to another log."""

    def checkpoint(self) -> Checkpoint:
        return Archive(self._run[0].path).checkpoint()

    def sessions(self) -> Iterator[RecordedSession]:
        for segment in self._run:
            yield from Archive(segment.path).sessions()

    def starts(self) -> Sequence[Position]:
        return [segment.position for segment in self._run]

    def since(self, start: Position) -> "Segments":
        later = copy.copy(self)
        later._run = [segment for segment in self._run if segment.start.session >= start.session]
        return later


class LiveHistory:
    """A cluster's segments and then its streams. What is trimmed during the reading is taken from its segment."""

    def __init__(self, log: "Log", folder: Path | str | None = None) -> None:
        self.log, self._folder = log, None if folder is None else Path(folder)
        self._live = list(log.starts())
        self._run = self._archived(self._live[0], after=0)
        found = segments_in(self._folder) if self._folder else []
        self.left_out = sum(s.end.session <= self._live[0].session for s in found) - len(self._run)
        """Older segments that lie before a gap, or belong to another log."""

    def checkpoint(self) -> Checkpoint:
        if not self._run:
            try:
                return self.log.checkpoint(self._live[0])
            except GapError as gap:
                self._run, start = self._trimmed_since(self._live[0].session, gap)
                self._live = [start]
        return Archive(self._run[0].path).checkpoint()

    def sessions(self) -> Iterator[RecordedSession]:
        run, reached, done = self._run, self._live[0], 0
        while True:
            for segment in run:
                yield from (s for s in Archive(segment.path).sessions() if not done or s.closed.session > done)
            done = reached.session
            try:
                for session in self.log.sessions(reached):
                    done += 1
                    yield session
                return
            except GapError as gap:
                run, reached = self._trimmed_since(done, gap)

    def starts(self) -> Sequence[Position]:
        return [*(segment.position for segment in self._run), *self._live]

    def since(self, start: Position) -> "LiveHistory":
        later = copy.copy(self)
        later._run = [segment for segment in self._run if segment.start.session >= start.session]
        later._live = [position for position in self._live if position.session >= start.session]
        return later

    def _archived(self, end: Position, after: int) -> list[Segment]:
        run = leading_to(Boundary.at(end), segments_in(self._folder)) if self._folder else []
        return [segment for segment in run if segment.end.session > after]

    def _trimmed_since(self, done: int, gap: GapError) -> tuple[list[Segment], Position]:
        """The segments that bridge a gap, and where Redis now starts."""
        start = self.log.starts()[0]
        run = self._archived(start, after=done)
        if not run or run[0].start.session > done:
            raise gap
        return run, start
