"""A cluster's log in Redis: two streams, and the checkpoints that they are read from."""

import copy
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Literal

from tephra_events.archives.archive import Archive
from tephra_events.archives.segments import Boundary, Segment, leading_to, segments_in
from tephra_events.encoding.codec import MAX_CHANGE_BYTES, Entry, encode
from tephra_events.encoding.history import CLOSING_TYPE, RecordedSession, decode_closing
from tephra_events.encoding.stored_checkpoints import PackedCheckpoint, left_packed, unpack
from tephra_events.errors import GapError, InputError
from tephra_events.model.changes import Change
from tephra_events.model.checkpoint import START_ID, Checkpoint, Position
from tephra_events.model.decisions import SessionClosed
from tephra_events.redis_log.connection import Connection

Stream = Literal["changes", "decisions"]
PAGE_ENTRIES = 2000
_USUAL_FIELDS = [b"v", b"type", b"data"]


class Log:
    """One cluster's log in Redis. Every method raises UnreachableError if Redis fails."""

    def __init__(self, url: str, cluster: str = "default") -> None:
        check_cluster_name(cluster)
        self.cluster = cluster
        self.connection = Connection(url)

    def key(self, name: str) -> str:
        """The braces are a hash tag, which keeps all of a cluster's keys in one Redis Cluster slot."""
        return f"tephra:{{{self.cluster}}}:{name}"

    def publish(self, changes: Iterable[Change]) -> list[str]:
        """Append the changes, all or none. Returns their stream ids."""
        commands: list[tuple[str | bytes, ...]] = []
        for change in changes:
            entry = encode(change)
            if len(entry.data) > MAX_CHANGE_BYTES:
                raise InputError(f"a change has {len(entry.data)} bytes; the limit is {MAX_CHANGE_BYTES}")
            commands.append(("XADD", self.key("changes"), "*", "v", entry.v, "type", entry.type, "data", entry.data))
        return [entry_id.decode() for entry_id in self.connection.transaction(commands)]

    def read(self, stream: Stream, after: str, *, wait_ms: int = 0) -> list[Entry]:
        """The next page of entries. If there is none, wait up to `wait_ms` for one."""
        blocking = ("BLOCK", wait_ms) if wait_ms > 0 else ()
        # Named in bytes, the command's reply is not reshaped by redis-py, which takes longer than reading it.
        reply = self.connection.call(b"XREAD", "COUNT", PAGE_ENTRIES, *blocking, "STREAMS", self.key(stream), after)
        return [entry_of(entry_id, flat) for entry_id, flat in (reply[0][1] if reply else ())]

    def entries(self, stream: Stream, after: str = START_ID) -> Iterator[Entry]:
        """The entries after `after`, up to the one that is the last when the reading starts."""
        last = self.last_id(stream)
        while sortable_id(after) < sortable_id(last) and (page := self.read(stream, after)):
            for entry in page:
                yield entry
                if entry.id == last:
                    return
            after = page[-1].id

    def last_id(self, stream: Stream) -> str:
        newest = self.connection.call("XREVRANGE", self.key(stream), "+", "-", "COUNT", 1)
        return str(newest[0][0].decode()) if newest else START_ID

    def holds(self, stream: Stream, entry: Entry) -> bool:
        """Whether an entry that was read earlier is still there, unchanged."""
        found = self.connection.call(b"XRANGE", self.key(stream), entry.id, entry.id)
        return [entry_of(*item) for item in found] == [entry]

    def now_us(self) -> int:
        """Redis's clock, which also stamps the changes, and is the same for every daemon."""
        seconds, microseconds = self.connection.call("TIME")
        return int(seconds) * 1_000_000 + int(microseconds)

    def closing(self, session: int | None = None) -> SessionClosed | None:
        """The end of a session, or of the last one. None if Redis does not hold it."""
        last, first = ("+", "-") if session is None else (id_before(session + 1), f"{session}-0")
        found = self.connection.call(b"XREVRANGE", self.key("decisions"), last, first, "COUNT", 1)
        return decode_closing(entry_of(*found[0])) if found else None

    def first_session(self) -> int:
        """The oldest session that the leader has not trimmed."""
        return int(self.connection.call("GET", self.key("trimmed")) or 0) + 1

    def starts(self) -> Sequence[Position]:
        """Where a reading can start, oldest first: at each checkpoint, and at nothing if nothing is trimmed yet."""
        stored = self.connection.call("HGETALL", self.key("positions"))
        trimmed = self.first_session() - 1
        kept = [unpack(stored[n], Position, int(n)) for n in sorted(stored, key=int) if int(n) >= trimmed]
        if trimmed and not (kept and kept[0].session == trimmed):
            if self.connection.call("HGETALL", self.key("positions")) != stored:
                return self.starts()  # the leader stored a checkpoint and trimmed to it between the two reads
            raise GapError(f"cluster {self.cluster} is trimmed through session {trimmed}, and has no checkpoint there")
        return kept if trimmed else [Position(), *kept]

    def checkpoint(self, start: Position | None = None) -> Checkpoint:
        """The state at one of `starts`, or else before the oldest session."""
        session = (start or self.starts()[0]).session
        return unpack(self._stored_checkpoint(session), Checkpoint, session) if session else Checkpoint()

    def checkpoint_to_copy(self, start: Position) -> Checkpoint | PackedCheckpoint:
        """As `checkpoint`, for `write_archive`."""
        return left_packed(self._stored_checkpoint(start.session), start.session) if start.session else Checkpoint()

    def _stored_checkpoint(self, session: int) -> bytes:
        stored: bytes | None = self.connection.call("HGET", self.key("checkpoints"), session)
        if stored is None:
            raise GapError(f"the checkpoint of session {session} is missing from cluster {self.cluster}")
        return stored

    def since(self, start: Position) -> "LiveHistory":
        return LiveHistory(self).since(start)

    def sessions(self, after: Position | None = None) -> Iterator[RecordedSession]:
        """The closed sessions after a position, each with its changes. Raises GapError if entries are missing."""
        start = after or self.starts()[0]
        expected = start.session + 1
        changes = self.entries("changes", start.last_change)
        decisions: list[Entry] = []
        for entry in self.entries("decisions", id_before(expected)):
            decisions.append(entry)
            if entry.type != CLOSING_TYPE:
                continue
            closed = decode_closing(entry)
            if closed.session != expected:
                raise GapError(f"session {expected} is missing from the decisions of cluster {self.cluster}")
            folded = list(islice(changes, max(closed.change_count, 0)))
            if (folded[-1].id if folded else closed.changes_after) != closed.changes_through:
                raise GapError(f"changes that session {expected} folded are missing from cluster {self.cluster}")
            yield RecordedSession(folded, decisions)
            expected, decisions = expected + 1, []

    def pin(self, name: str, session: int) -> None:
        """Say that a reader has handled all through this session. Nothing later is trimmed until it moves on."""
        self.connection.call("HSET", self.key("pins"), name, session)

    def unpin(self, name: str) -> bool:
        """Returns whether there was such a pin."""
        return bool(self.connection.call("HDEL", self.key("pins"), name))

    def pins(self) -> dict[str, int]:
        stored = self.connection.call("HGETALL", self.key("pins"))
        return {name.decode(errors="replace"): int(stored[name]) for name in sorted(stored) if stored[name].isdigit()}

    def sync_request(self) -> str:
        """Changes whenever the leader wants every source to sync. Read it before a sync, and compare from then on."""
        return str((self.connection.call("GET", self.key("sync-request")) or b"").decode())

    def single(self) -> "Log":
        """The same log through one socket, which fails rather than connect again. It is for one thread."""
        self.last_id("decisions")  # in a Redis Cluster, this finds the node
        single = copy.copy(self)
        single.connection = self.connection.single()
        return single

    def close(self) -> None:
        self.connection.close()


def id_before(session: int) -> str:
    """The decisions after this stream id start with that session's first."""
    return f"{session - 1}-{2**64 - 1}"


def check_cluster_name(cluster: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", cluster):
        raise InputError(f"{cluster!r} is not a valid cluster name: use up to 100 letters, digits, '.', '_' and '-'")


def entry_of(entry_id: bytes, flat: list[bytes]) -> Entry:
    """From Redis's own reply, in which names and values take turns."""
    if flat[::2] == _USUAL_FIELDS:
        return tuple.__new__(Entry, (entry_id.decode(), flat[1], flat[3], flat[5]))  # twice as quick as Entry()
    fields = fields_of(flat)
    return Entry(entry_id.decode(), fields.get(b"v", b""), fields.get(b"type", b""), fields.get(b"data", b""))


def fields_of(flat: list[bytes]) -> dict[bytes, bytes]:
    return dict(zip(flat[::2], flat[1::2], strict=True))


def sortable_id(entry_id: str) -> tuple[int, ...]:
    return tuple(int(part) for part in entry_id.split("-"))


def time_of_id(change_id: str) -> int:
    return Entry(change_id, b"", b"", b"").time_us


class LiveHistory:
    """A cluster's segments and then its streams. What is trimmed during the reading is taken from its segment."""

    def __init__(self, log: Log, folder: Path | str | None = None) -> None:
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
