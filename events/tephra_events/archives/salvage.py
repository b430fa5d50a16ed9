"""The sessions that can still be read from a damaged frame of an archive. Each is checked against its own hash."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO

import msgspec

from tephra_events.encoding.chain import checksum, session_hash
from tephra_events.encoding.history import RecordedSession
from tephra_events.errors import LogError

_STEP_BYTES = 256  # what was inflated in the step that meets the damage is lost


def intact_sessions(stored: bytes, most_bytes: int) -> Iterator[RecordedSession]:
    """The frame's sessions, up to the first damaged one."""
    import msgpack  # only damage needs it, so no command loads it at start-up

    plain = _inflated(stored, most_bytes)
    unpacker = msgpack.Unpacker(BytesIO(plain), max_buffer_size=len(plain))
    with suppress(LookupError, ValueError, msgpack.UnpackException, msgspec.DecodeError, LogError):
        for _ in range(unpacker.read_array_header()):
            start = unpacker.tell()
            unpacker.skip()
            session = msgspec.msgpack.decode(plain[start : unpacker.tell()], type=RecordedSession)
            if not _matches_its_hash(session):
                return
            yield session


def _inflated(stored: bytes, most_bytes: int) -> bytes:
    inflater, plain = zlib.decompressobj(), BytesIO()
    with suppress(zlib.error):
        for start in range(0, len(stored), _STEP_BYTES):
            plain.write(inflater.decompress(stored[start : start + _STEP_BYTES]))
            if inflater.eof or plain.tell() > most_bytes:
                break
    return plain.getvalue()


def _matches_its_hash(session: RecordedSession) -> bool:
    closed, last = session.closed, session.decisions[-1]
    # The hash does not cover these parts of the closing entry.
    keys = msgspec.msgpack.decode(last.data, type=dict[str, msgspec.Raw])
    if last.id != f"{closed.session}-{closed.index}" or keys.keys() - {"type", *closed.__struct_fields__}:
        return False
    if closed.checksum not in (0, checksum(closed)):
        return False
    return session_hash(closed.previous_hash, (*session.changes, *session.decisions[:-1]), closed) == closed.hash
