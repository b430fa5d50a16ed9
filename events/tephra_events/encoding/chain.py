"""The hash that ties each session's stored bytes to the session before it."""

import hashlib
import zlib
from collections.abc import Iterable

from msgspec import msgpack
from msgspec.structs import replace

from tephra_events.encoding.codec import Entry
from tephra_events.model.decisions import SessionClosed


class SessionHash:
    """The running hash of one session. Add its changes, then its decisions up to SessionClosed, then seal it."""

    def __init__(self, previous_hash: str) -> None:
        self._digest = hashlib.sha256(_netstring(previous_hash.encode()))

    def add(self, entry: Entry) -> None:
        entry_id, v, kind, data = entry
        parts = (len(entry_id), entry_id.encode(), len(v), v, len(kind), kind, len(data), data)
        self._digest.update(b"%d:%b,%d:%b,%d:%b,%d:%b," % parts)

    def seal(self, closed: SessionClosed) -> str:
        """The hash for `closed`, whose own `hash` is not read."""
        fields = (
            closed.log_id,
            closed.session,
            closed.index,
            closed.time_us,
            closed.epoch,
            closed.engine,
            closed.changes_after,
            closed.changes_through,
            closed.change_count,
            closed.skipped_count,
        )
        digest = self._digest.copy()
        for field in fields:
            digest.update(_netstring(str(field).encode()))
        return digest.hexdigest()

    def sealed(self, closed: SessionClosed) -> SessionClosed:
        return replace(closed, hash=self.seal(closed), checksum=checksum(closed))


def checksum(closed: SessionClosed) -> int:
    """A CRC-32 of the keys that could not be added to the hash without breaking it for older readers."""
    unhashed = closed.skipped, closed.searches_deferred, closed.search_backoffs, closed.release, closed.plugins
    return zlib.crc32(msgpack.encode(unhashed))


def session_hash(previous_hash: str, entries: Iterable[Entry], closed: SessionClosed) -> str:
    """`entries` are the session's changes, then its decisions up to SessionClosed."""
    digest = SessionHash(previous_hash)
    for entry in entries:
        digest.add(entry)
    return digest.seal(closed)


def _netstring(data: bytes) -> bytes:
    return b"%d:%b," % (len(data), data)
