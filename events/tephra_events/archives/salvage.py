"""The sessions that can still be read from a damaged frame of an archive. Each one's own hash vouches for it."""

import zlib
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from tephra_events.encoding.chain import SessionHash
from tephra_events.encoding.history import RecordedSession
from tephra_events.errors import LogError

_STEP_BYTES = 256  # what was inflated in the step that meets the damage is lost
# The msgpack types that a list of sessions is made of, and how many bytes hold the length of each.
_TEXTS = {0xC4: 1, 0xC5: 2, 0xC6: 4, 0xD9: 1, 0xDA: 2, 0xDB: 4}
_LISTS = {0xDC: 2, 0xDD: 4}


def intact_sessions(stored: bytes, most_bytes: int) -> Iterator[RecordedSession]:
    """Up to the first that is not."""
    plain = _inflated(stored, most_bytes)
    with suppress(LookupError, ValueError, msgspec.DecodeError, LogError):
        start, count = _step(plain, 0)
        for _ in range(count):
            end = _end_of_value(plain, start)
            session = msgspec.msgpack.decode(plain[start:end], type=RecordedSession)
            if not _matches_its_hash(session):
                return
            yield session
            start = end


def _inflated(stored: bytes, most_bytes: int) -> bytearray:
    inflater, plain = zlib.decompressobj(), bytearray()
    with suppress(zlib.error):
        for start in range(0, len(stored), _STEP_BYTES):
            plain += inflater.decompress(stored[start : start + _STEP_BYTES])
            if inflater.eof or len(plain) > most_bytes:
                break
    return plain


def _end_of_value(plain: bytearray, offset: int) -> int:
    left = 1
    while left:
        offset, items = _step(plain, offset)
        left += items - 1
    return offset


def _step(plain: bytearray, offset: int) -> tuple[int, int]:
    """Past a text, or past a list's head. Returns the new offset, and how many items the list has."""
    tag, offset = plain[offset], offset + 1
    if 0x90 <= tag <= 0x9F:
        return offset, tag - 0x90
    if 0xA0 <= tag <= 0xBF:
        return offset + tag - 0xA0, 0
    end = offset + (_LISTS.get(tag) or _TEXTS[tag])
    length = int.from_bytes(plain[offset:end])
    return (end, length) if tag in _LISTS else (end + length, 0)


def _matches_its_hash(session: RecordedSession) -> bool:
    closed, last = session.closed, session.decisions[-1]
    # The hash does not cover these parts of the closing entry.
    keys = msgspec.msgpack.decode(last.data, type=dict[str, msgspec.Raw])
    if last.id != f"{closed.session}-{closed.index}" or keys.keys() - {"type", *closed.__struct_fields__}:
        return False
    digest = SessionHash(closed.previous_hash)
    for entry in (*session.changes, *session.decisions[:-1]):
        digest.add(entry)
    return digest.seal(closed) == closed.hash
