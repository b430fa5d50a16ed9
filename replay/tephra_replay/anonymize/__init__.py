"""A history with every name replaced, in which the engine makes the same decisions.

The log is read twice: once to learn the names, and once to replace them. Each renamed session is then decided again.
That proves that it still verifies, and gives messages and details that cannot hold a real name.
A *category* is a set of names that are compared with each other, such as those of nodes. Each has its own *aliases*.
"""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from tephra_daemon.engine import Engine
from tephra_events.archives.archive import write_archive
from tephra_events.encoding.chain import SessionHash
from tephra_events.encoding.codec import Entry, decode_change, decode_decision, encode, encode_decision
from tephra_events.encoding.history import CheckpointSchedule, RecordedSession, with_checkpoints
from tephra_events.errors import InputError, MalformedEntryError
from tephra_events.model.checkpoint import Checkpoint
from tephra_events.model.decisions import Decision, SessionClosed
from tephra_replay.anonymize.fields import Renamer, without_free_text
from tephra_replay.anonymize.names import NameMap
from tephra_replay.delegation import parts_by_release
from tephra_replay.export import exported_by
from tephra_replay.releases import Maker
from tephra_replay.seeker import HistorySeeker, Span, stamp_of
from tephra_replay.verify import verify_session


def export_anonymous(seeker: HistorySeeker, span: Span, path: Path) -> int:
    """One release's aliases are not another's, so the work is passed on only if one made all of the span."""
    part, *more = parts_by_release(seeker, span)
    if part.maker and not more:
        with exported_by(seeker, part.maker, span, "--anonymize") as theirs:
            if theirs:
                return write_archive(path, theirs.checkpoint(), with_checkpoints(theirs))
    names, original = NameMap(), seeker.engine_after(span.first - 1)
    start, rename, others = original.checkpoint(), Renamer(names), dict[Maker, int]()
    rename(start)
    for session in seeker.play(span, "reading the names"):
        original.recover(session)  # or a new hash would vouch for a log that fails its own
        for entry in session.changes:
            _renamed_change(entry, rename)
        for entry in session.decisions:
            rename(decode_decision(entry))
        if not (maker := Maker.of(session.closed)).has_this_engine:
            others[maker] = session.closed.session
    for maker, last in others.items():
        advice = "export them separately" + ("" if seeker.releases.find(maker) else ", with --engine")
        seeker.notes.append(f"the sessions up to {last} that {maker} ran will fail `verify` once anonymized; {advice}")
    names.assign()
    rewriter = _Rewriter(seeker, span, rename, rename(start))
    return write_archive(path, rewriter.engine.checkpoint(), rewriter.parts())


def _renamed_change(entry: Entry, rename: Renamer) -> Entry:
    try:
        return encode(rename(decode_change(entry)), entry.id)
    except MalformedEntryError:
        return Entry(entry.id, b"", b"", b"")  # skipped, as the original was


class _Rewriter:
    """The second pass, which renames each session, decides it again and gives it a new hash."""

    def __init__(self, seeker: HistorySeeker, span: Span, rename: Renamer, start: Checkpoint) -> None:
        self._seeker, self._span, self._rename = seeker, span, rename
        self.engine = Engine(start)

    def parts(self) -> Iterator[RecordedSession | Checkpoint]:
        spacing = CheckpointSchedule()
        for session in self._seeker.play(self._span, "replacing the names"):
            if spacing.take(len(self.engine.cluster.tasks)):
                yield self.engine.checkpoint()
            spacing.count(session)
            yield self._rewritten(session)

    def _rewritten(self, session: RecordedSession) -> RecordedSession:
        engine, closed = self.engine, self._rename(session.closed)
        changes = [_renamed_change(entry, self._rename) for entry in session.changes]
        engine.fold_all(changes)
        decisions = self._decided_again(closed, [self._rename(decode_decision(e)) for e in session.decisions[:-1]])
        entries, digest = [encode_decision(decision) for decision in decisions], SessionHash(engine.position.hash)
        for entry in (*changes, *entries):
            digest.add(entry)
        closed = digest.sealed(replace(closed, previous_hash=engine.position.hash))
        entries.append(encode_decision(closed))
        engine.close_as_recorded(entries, [*decisions, closed])
        return RecordedSession(changes, entries)

    def _decided_again(self, closed: SessionClosed, renamed: list[Decision]) -> list[Decision]:
        draft = self.engine.decide(stamp_of(closed))
        if draft.decisions == renamed or [without_free_text(decision) for decision in draft.decisions] == renamed:
            return draft.decisions
        draft.undo()
        if closed.session not in self._unverified:
            raise InputError(
                f"--anonymize: session {closed.session} is decided differently once anonymized, so nothing was written"
            )
        return renamed

    @cached_property
    def _unverified(self) -> set[int]:
        """The sessions that differ under their real names too. They keep their recorded decisions, without texts."""
        engine = self._seeker.engine_after(self._span.first - 1)
        differences = (verify_session(engine, session) for session in self._seeker.play(self._span, "verifying"))
        return {difference.session for difference in differences if difference}
