"""Checkpoints as Redis stores them: the format version, a colon, and zlib-compressed msgpack."""

import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import NamedTuple, TypeVar

import msgspec

from tephra_events.encoding.codec import FORMAT_VERSION
from tephra_events.errors import MalformedEntryError, NewerFormatError
from tephra_events.model.checkpoint import Checkpoint, Position, Stored

_Value = TypeVar("_Value")
_OBJECTS_AT_ONCE = 500
_BYTES_AT_ONCE = 2**14
_LONG_LIST = b"\xdd"


class PackedCheckpoint(NamedTuple):
    """For copying to an archive, whose frames are packed alike. Decoding a large one would hold up every thread."""

    compressed: bytes
    plain_bytes: int


def pack_position(position: Position) -> bytes:
    return _packed([msgspec.msgpack.encode(position)])


def pack_checkpoint(rest: Checkpoint, objects: Iterable[Stored]) -> bytes:
    """`rest` has no objects of its own. They are encoded and let go a few at a time, so that other threads run."""
    encoder, unread = msgspec.msgpack.Encoder(), iter(objects)
    steps = deque(iter(lambda: list(islice(unread, _OBJECTS_AT_ONCE)), []))
    keys = msgspec.msgpack.decode(encoder.encode(rest), type=dict[str, msgspec.Raw])
    head = encoder.encode({**keys, "objects": None})[:-1] + _LONG_LIST + sum(map(len, steps)).to_bytes(4)
    return _packed(chain([head], (b"".join(map(encoder.encode, steps.popleft())) for _ in range(len(steps)))))


def _packed(parts: Iterable[bytes]) -> bytes:
    compressor = zlib.compressobj(level=1)
    return b"".join([b"%d:" % FORMAT_VERSION, *map(compressor.compress, parts), compressor.flush()])


def unpack(stored: bytes, shape: type[_Value], session: int) -> _Value:
    with _damage_reported(session):
        return msgspec.msgpack.decode(zlib.decompress(_payload(stored, session)), type=shape)


def left_packed(stored: bytes, session: int) -> PackedCheckpoint:
    """It is checked against zlib's checksum."""
    payload, inflater = _payload(stored, session), zlib.decompressobj()
    with _damage_reported(session):
        steps = range(0, len(payload), _BYTES_AT_ONCE)
        size = sum(len(inflater.decompress(payload[at : at + _BYTES_AT_ONCE])) for at in steps)
        if not inflater.eof or inflater.unused_data:
            raise ValueError("it does not end where it should")
    return PackedCheckpoint(payload, size)


def _payload(stored: bytes, session: int) -> bytes:
    version, _, payload = stored.partition(b":")
    if version.isdigit() and len(version) < 10 and int(version) > FORMAT_VERSION:
        raise NewerFormatError(
            f"the checkpoint of session {session} has format version {int(version)}, "
            f"and this release reads up to {FORMAT_VERSION}: upgrade Tephra"
        )
    return payload


@contextmanager
def _damage_reported(session: int) -> Iterator[None]:
    try:
        yield
    except (zlib.error, msgspec.DecodeError, ValueError, RecursionError) as error:
        raise MalformedEntryError(f"the checkpoint of session {session} is damaged: {error}") from None
