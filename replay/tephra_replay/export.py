"""A span of a history as one archive that needs nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from tephra_daemon.engine import ENGINE_VERSION, Engine
from tephra_events.archives.archive import Archive, write_archive
from tephra_events.encoding.history import CheckpointSchedule, RecordedSession
from tephra_events.errors import BrokenChainError, MalformedEntryError
from tephra_events.model.checkpoint import Checkpoint
from tephra_replay.delegation import ask, note_missing, scratch_folder
from tephra_replay.releases import Maker
from tephra_replay.seeker import HistorySeeker, Span


class _Written(Struct):
    """What `export -o json` prints."""

    sessions: int


def export(seeker: HistorySeeker, span: Span, path: Path) -> int:
    start = _first_checkpoint(seeker, span.first)
    return write_archive(path, start, _with_checkpoints(seeker, span, Engine(start)))


@contextmanager
def exported_by(seeker: HistorySeeker, maker: Maker, span: Span, *flags: str) -> Iterator[Archive | None]:
    """A temporary archive that another release has written, if it could."""
    with scratch_folder() as scratch:
        path = scratch / "theirs.tephra"
        words = "export", f"--since={span.first}", f"--until={span.last}", f"--out={path}", *flags
        yield Archive(path) if ask(seeker, maker, span, words, _Written) else None


def _first_checkpoint(seeker: HistorySeeker, first: int) -> Checkpoint:
    """The state before that session, as the engine that made it had it."""
    if not (maker := seeker.maker(first)).has_this_engine:
        if stored := seeker.checkpoint_after(first - 1):
            return stored
        with exported_by(seeker, maker, Span(first, first)) as theirs:
            if theirs:
                return theirs.checkpoint()
        note_missing(seeker, maker, f"session {first}", "the copy starts from the state that this release computes")
    return seeker.engine_after(first - 1).checkpoint()


def _with_checkpoints(seeker: HistorySeeker, span: Span, engine: Engine) -> Iterator[RecordedSession | Checkpoint]:
    """A log that fails its hash is still copied whole, since that is the evidence.

    Only its own checkpoints are of use to another engine, so beside its sessions the stored ones are copied.
    """
    spacing, sessions, last_engine = CheckpointSchedule(), seeker.play(span, "exporting"), None
    for session in sessions:
        closed = session.closed
        if last_engine is None or last_engine == closed.engine == ENGINE_VERSION:
            if spacing.take(len(engine.cluster.tasks)):
                yield engine.checkpoint()
        elif stored := seeker.checkpoint_after(closed.session - 1):
            engine, spacing = Engine(stored), CheckpointSchedule()
            yield stored
        yield session
        spacing.count(session)
        last_engine = closed.engine
        try:
            engine.recover(session)
        except (BrokenChainError, MalformedEntryError) as error:
            seeker.notes.append(f"the copy will fail `verify`, as the log itself does: {error}")
            yield from sessions
