"""A span of a history as one archive that needs nothing else."""

from collections.abc import Iterator
from pathlib import Path

from tephra_daemon.engine import Engine
from tephra_events.archives.archive import write_archive
from tephra_events.encoding.history import CheckpointSchedule, RecordedSession
from tephra_events.errors import BrokenChainError, MalformedEntryError
from tephra_events.model.checkpoint import Checkpoint
from tephra_replay.seeker import HistorySeeker, Span


def export(seeker: HistorySeeker, span: Span, path: Path) -> int:
    engine = seeker.engine_after(span.first - 1)
    return write_archive(path, engine.checkpoint(), _with_new_checkpoints(seeker, span, engine))


def _with_new_checkpoints(seeker: HistorySeeker, span: Span, engine: Engine) -> Iterator[RecordedSession | Checkpoint]:
    """A log that fails its hash is still copied whole, since that is the evidence."""
    spacing, sessions = CheckpointSchedule(), seeker.play(span, "exporting")
    for session in sessions:
        if spacing.take(len(engine.cluster.tasks)):
            yield engine.checkpoint()
        yield session
        spacing.count(session)
        try:
            engine.recover(session)
        except (BrokenChainError, MalformedEntryError) as error:
            seeker.notes.append(f"the copy will not verify, because the log does not: {error}")
            yield from sessions
