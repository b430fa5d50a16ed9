"""A cluster's log in Redis: two streams, and the checkpoints that they are read from."""

import copy
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tephra_events.archives.archive import Archive
from tephra_events.archives.segments import Boundary, Segment, leading_to, segments_in
from tephra_events.encoding.assembler import split_sessions, take_changes
from tephra_events.encoding.codec import MAX_CHANGE_BYTES, Entry, encode
from tephra_events.encoding.history import CLOSING_TYPE, RecordedSession, decode_closing
from tephra_events.encoding.stored_checkpoints import PackedCheckpoint, keep_packed, unpack
from tephra_events.errors import GapError, InputError, NewLogError, TrimmedError
from tephra_events.model.changes import Change
from tephra_events.model.checkpoint import Checkpoint, Position
from tephra_events.model.decisions import Decision, SessionClosed
from tephra_events.redis_log.client import Stream, StreamClient, entry_of, id_before
from tephra_events.redis_log.connection import Connection
from tephra_events.redis_log.follower import sessions_after

_MOST_AHEAD_US = 10_000_000


class Log(StreamClient):
    """One cluster's log in Redis. Every method raises UnreachableError if Redis fails."""

    def __init__(self, url: str, cluster: str = "default") -> None:
        check_cluster_name(cluster)
        self.cluster = cluster
        self.connection = Connection(url)

    def publish(self, changes: Iterable[Change]) -> list[str]:
        """Append the changes, all or none. Returns their stream ids."""
        commands: list[tuple[str | bytes, ...]] = []
        for change in changes:
            entry = encode(change)
            if len(entry.data) > MAX_CHANGE_BYTES:
                raise InputError(f"a change has {len(entry.data)} bytes; the limit is {MAX_CHANGE_BYTES}")
            commands.append(("XADD", self.key("changes"), "*", "v", entry.v, "type", entry.type, "data", entry.data))
        return [entry_id.decode() for entry_id in self.connection.transaction(commands)]

    def holds(self, stream: Stream, entry: Entry) -> bool:
        """Whether an entry that was read earlier is still there, unchanged."""
        found = self.connection.call(b"XRANGE", self.key(stream), entry.id, entry.id)
        return [entry_of(*item) for item in found] == [entry]

    def now_us(self) -> int:
        """Redis's clock, which also stamps the changes, and is the same for every daemon."""
        seconds, microseconds = self.connection.call("TIME")
        return int(seconds) * 1_000_000 + int(microseconds)

    def starts(self) -> Sequence[Position]:
        """Where reading can start, oldest first: at each checkpoint, and at the beginning if nothing is trimmed yet."""
        stored = self.connection.call("HGETALL", self.key("positions"))
        trimmed = self.first_session() - 1
        found = [unpack(stored[n], Position, int(n)) for n in sorted(stored, key=int) if int(n) >= trimmed]
        if trimmed and not (found and found[0].session == trimmed):
            if self.connection.call("HGETALL", self.key("positions")) != stored:
                return self.starts()  # the leader stored a checkpoint and trimmed to it between the two reads
            raise GapError(f"cluster {self.cluster} is trimmed through session {trimmed}, and has no checkpoint there")
        return found if trimmed else [Position(), *found]

    def checkpoint(self, start: Position | None = None) -> Checkpoint:
        """The state at one of `starts`, or else before the oldest session."""
        session = (start or self.starts()[0]).session
        return unpack(self.stored_checkpoint(session), Checkpoint, session) if session else Checkpoint()

    def checkpoint_to_copy(self, start: Position) -> Checkpoint | PackedCheckpoint:
        """As `checkpoint`, for `write_archive`."""
        return keep_packed(self.stored_checkpoint(start.session), start.session) if start.session else Checkpoint()

    def stored_checkpoint(self, session: int) -> bytes:
        stored: bytes | None = self.connection.call("HGET", self.key("checkpoints"), session)
        if stored is None:
            raise GapError(f"the checkpoint of session {session} is missing from cluster {self.cluster}")
        return stored

    def since(self, start: Position) -> "LiveHistory":
        return LiveHistory(self).since(start)

    def sessions(self, after: Position | None = None) -> Iterator[RecordedSession]:
        """The closed sessions after a position, each with its changes. Raises GapError if entries are missing.

        Their contents are not checked, so that verification can say what is wrong with a damaged one.
        """
        start = after or self.starts()[0]
        changes = self.entries("changes", start.last_change)
        runs = split_sessions(self.entries("decisions", id_before(start.session + 1)))
        for expected, run in enumerate(runs, start.session + 1):
            if run[-1].type == CLOSING_TYPE:
                if (closed := decode_closing(run[-1])).session != expected:
                    raise GapError(self._missing(expected))
                yield self._recorded(run, closed, changes)

    def follow(
        self, position: Position, *, wait_ms: int = 0, cross_logs: bool = False
    ) -> Iterator[tuple[RecordedSession, list[Decision]]]:
        """The sessions that continue the chain from a position, each with its decisions decoded.

        It waits up to `wait_ms` for the first, and ends with the one that is the newest then. Raises TrimmedError,
        NewLogError or another GapError, as a Reader does.
        """
        changes = self.entries("changes", position.last_change)
        reached = position.session
        try:
            for entries, decisions, closed in sessions_after(self, position, wait_ms, cross_logs):
                yield self._recorded(entries, closed, changes), decisions
                reached = closed.session
        except TrimmedError as error:
            error.args = (self._missing(reached + 1),)  # without the advice, which is for a Reader
            raise
        except NewLogError as error:
            lost = f"session {reached} is no longer in Redis"
            error.args = (lost if error.lost else "the log has a new id, so Redis has lost entries",)
            raise

    def _missing(self, session: int) -> str:
        return f"session {session} is missing from the decisions of cluster {self.cluster}"

    def _recorded(self, decisions: list[Entry], closed: SessionClosed, changes: Iterator[Entry]) -> RecordedSession:
        if (applied := take_changes(closed, changes)) is None:
            raise GapError(f"changes that session {closed.session} applied are missing from cluster {self.cluster}")
        return RecordedSession(applied, decisions)

    def pin(self, name: str, session: int) -> None:
        """Record that a reader has handled everything through this session. Nothing later is trimmed."""
        self.connection.call("HSET", self.key("pins"), name, session)

    def unpin(self, name: str) -> bool:
        """Returns whether there was such a pin."""
        return bool(self.connection.call("HDEL", self.key("pins"), name))

    def pins(self) -> dict[str, int]:
        stored = self.connection.call("HGETALL", self.key("pins"))
        return {name.decode(errors="replace"): int(stored[name]) for name in sorted(stored) if stored[name].isdigit()}

    def sync_request(self) -> str:
        """A token that changes whenever the leader wants every source to sync. Read it just before a sync."""
        return str((self.connection.call("GET", self.key("sync-request")) or b"").decode())

    def single(self) -> "Log":
        """The same log through one socket, which fails rather than connect again. It is for one thread."""
        self.last_id("decisions")  # in a Redis Cluster, this finds the node
        single = copy.copy(self)
        single.connection = self.connection.single()
        return single

    def close(self) -> None:
        self.connection.close()


def check_cluster_name(cluster: str) -> None:
    check_name("cluster", cluster)


def check_name(kind: str, name: str) -> None:
    """Raise InputError unless the name can be part of a Redis key."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", name):
        raise InputError(f"{name!r} is not a valid {kind} name: use up to 100 letters, digits, '.', '_' and '-'")


def time_of_id(change_id: str) -> int:
    return Entry(change_id, b"", b"", b"").time_us


def latest_change_time_us(now_us: int, last_change: str) -> int:
    """The latest time that a change's id may have. The leader replaces a later id.

    It is never earlier than the last change that the leader has applied.
    """
    return max(now_us + _MOST_AHEAD_US, time_of_id(last_change))


class LiveHistory:
    """A cluster's segments and then its streams. What is trimmed during the reading is taken from its segment."""

    def __init__(self, log: Log, folder: Path | str | None = None) -> None:
        self.log, self._folder = log, None if folder is None else Path(folder)
        self._live = list(log.starts())
        self._run = self._archived(self._live[0], after=0)
        found = segments_in(self._folder) if self._folder else []
        self.left_out = sum(s.end.session <= self._live[0].session for s in found) - len(self._run)
        """How many older segments lie before a gap, or belong to another log."""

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
        later: LiveHistory = copy.copy(self)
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
