"""Reading the two streams, with no check for gaps."""

from collections.abc import Iterator
from typing import Literal

from tephra_events.encoding.codec import Entry
from tephra_events.encoding.history import decode_closing
from tephra_events.model.checkpoint import START_ID
from tephra_events.model.decisions import SessionClosed
from tephra_events.redis_log.connection import Connection

Stream = Literal["changes", "decisions"]
PAGE_ENTRIES = 2000
_USUAL_FIELDS = [b"v", b"type", b"data"]


class StreamClient:
    """The part of a Log that reads its streams entry by entry."""

    cluster: str
    connection: Connection

    def key(self, name: str) -> str:
        """The Redis key. The braces are a hash tag, which keeps all of a cluster's keys in one Redis Cluster slot."""
        return f"tephra:{{{self.cluster}}}:{name}"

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

    def closing(self, session: int | None = None) -> SessionClosed | None:
        """The SessionClosed of a session, or of the last session. None if it is not in Redis."""
        last, first = ("+", "-") if session is None else (id_before(session + 1), f"{session}-0")
        found = self.connection.call(b"XREVRANGE", self.key("decisions"), last, first, "COUNT", 1)
        return decode_closing(entry_of(*found[0])) if found else None

    def first_session(self) -> int:
        """The oldest session that the leader has not trimmed."""
        return int(self.connection.call("GET", self.key("trimmed")) or 0) + 1


def id_before(session: int) -> str:
    """The decisions after this stream id start with that session's first."""
    return f"{session - 1}-{2**64 - 1}"


def entry_of(entry_id: bytes, flat: list[bytes]) -> Entry:
    """An entry from Redis's raw reply, in which names and values alternate."""
    if flat[::2] == _USUAL_FIELDS:
        return tuple.__new__(Entry, (entry_id.decode(), flat[1], flat[3], flat[5]))  # twice as quick as Entry()
    fields = fields_of(flat)
    return Entry(entry_id.decode(), fields.get(b"v", b""), fields.get(b"type", b""), fields.get(b"data", b""))


def fields_of(flat: list[bytes]) -> dict[bytes, bytes]:
    return dict(zip(flat[::2], flat[1::2], strict=True))


def sortable_id(entry_id: str) -> tuple[int, ...]:
    return tuple(int(part) for part in entry_id.split("-"))
