"""Putting a question about some sessions to the release that ran them.

That release gets an *excerpt*: a temporary archive with those sessions as they are stored, after the last stored
checkpoint before them. So it starts from a state that it wrote itself, and this code keeps no old rule.
"""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from tephra_events.archives.archive import write_archive
from tephra_events.encoding.history import RecordedSession
from tephra_events.errors import LogError
from tephra_events.model.checkpoint import Checkpoint
from tephra_replay.releases import Maker, ReleaseFailedError
from tephra_replay.seeker import HistorySeeker, Span

_Answer = TypeVar("_Answer")


class Part(NamedTuple):
    """Sessions in a row. They have a `maker` if one other release made them all and is there to be asked."""

    span: Span
    maker: Maker | None = None


def parts_by_release(seeker: HistorySeeker, span: Span) -> list[Part]:
    """What cannot be read falls to the last part, whose reader reports it."""
    if not seeker.releases:
        return [Part(span)]
    firsts: list[tuple[int, Maker | None]] = []
    reached = span.first - 1
    with suppress(LogError):
        for session in seeker.sessions(span):
            made_by = Maker.of(session.closed)
            maker, reached = made_by if seeker.releases.find(made_by) else None, reached + 1
            if not firsts or firsts[-1][1] != maker:
                firsts.append((reached, maker))
                seeker.show_progress(lambda: "finding the releases that ran the sessions")
    if reached < span.last and not (firsts and firsts[-1][1] is None):
        firsts.append((reached + 1, None))
    lasts = [*(first - 1 for first, _ in firsts[1:]), span.last]
    return [Part(Span(first, last), maker) for (first, maker), last in zip(firsts, lasts, strict=True)]


def ask(
    seeker: HistorySeeker,
    maker: Maker,
    span: Span,
    words: Sequence[object],
    shape: type[_Answer],
    *,
    last_checkpoint: bool = False,
) -> _Answer | None:
    """The answer of `tephra replay WORDS`. None if there is no other release to ask, or it fails, as a note says."""
    release = seeker.releases.find(maker)
    if release is None:
        return None
    with scratch_folder() as scratch:
        excerpt = scratch / "excerpt.tephra"
        write_archive(excerpt, seeker.checkpoint_before(span.first), _stored(seeker, span, last_checkpoint))
        seeker.show_progress(lambda: f"asking {maker}")
        try:
            # With an empty data folder, it passes the question on to no further release.
            return release.answer(["replay", words[0], excerpt, f"--data-dir={scratch}", *words[1:]], shape)
        except ReleaseFailedError as error:
            seeker.notes.append(f"{maker} could not be asked: {error}")
            return None


def note_missing(seeker: HistorySeeker, maker: Maker, sessions: str, consequence: str) -> None:
    """Add a note on what is left out without the release that ran these sessions, and on how to get that release."""
    if seeker.releases.find(maker):
        seeker.notes.append(f"{maker} ran {sessions} and cannot answer this question, so {consequence}")
    else:
        advice = seeker.releases.advice(maker)
        seeker.notes.append(f"{maker} ran {sessions} and is not installed, so {consequence}; {advice}")


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tephra-") as scratch:
        yield Path(scratch)


def _stored(seeker: HistorySeeker, span: Span, last_checkpoint: bool) -> Iterator[RecordedSession | Checkpoint]:
    first = seeker.start_before(span.first).session + 1
    for number, session in enumerate(seeker.sessions(Span(first, span.last)), first):
        yield session
        if (number < span.last or last_checkpoint) and (checkpoint := seeker.checkpoint_after(number)):
            yield checkpoint
