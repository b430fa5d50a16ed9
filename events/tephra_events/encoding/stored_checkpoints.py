"""Checkpoints as Redis stores them: the format version, a colon, and zlib-compressed msgpack."""

import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple, TypeVar

import msgspec

from tephra_events.encoding.codec import FORMAT_VERSION, refuse_newer_format
from tephra_events.errors import MalformedEntryError
from tephra_events.model.checkpoint import Checkpoint, Position, Stored

_Value = TypeVar("_Value")
_OBJECTS_AT_ONCE = 500
_BYTES_AT_ONCE = 2**14
_ARRAY_32 = b"\xdd"  # the objects' header is always this wide, and Packer would choose the narrowest


class PackedCheckpoint(NamedTuple):
    """A checkpoint that is still compressed, to copy to an archive. Decoding a large one would block every thread."""

    compressed: bytes
    plain_bytes: int


def pack_position(position: Position) -> bytes:
    return _packed([msgspec.msgpack.encode(position)])


def pack_checkpoint(rest: Checkpoint, objects: Iterable[Stored]) -> bytes:
    """Pack `rest`, which has no objects, with these. They are encoded a few at a time, so that other threads run."""
    return _packed(_checkpoint_parts(rest, iter(objects)))


def _checkpoint_parts(rest: Checkpoint, objects: Iterator[Stored]) -> Iterator[bytes]:
    import msgpack  # only a leader needs it, so no command loads it at start-up

    packer, encoder = msgpack.Packer(), msgspec.msgpack.Encoder()
    chunks = deque(iter(lambda: list(islice(objects, _OBJECTS_AT_ONCE)), []))
    fields = msgspec.msgpack.decode(encoder.encode(rest), type=dict[str, msgspec.Raw])
    yield packer.pack_map_header(len(fields) + 1)
    yield from (packer.pack(name) + bytes(value) for name, value in fields.items())
    yield packer.pack("objects") + _ARRAY_32 + sum(map(len, chunks)).to_bytes(4)
    while chunks:
        yield b"".join(map(encoder.encode, chunks.popleft()))


def _packed(parts: Iterable[bytes]) -> bytes:
    compressor = zlib.compressobj(level=1)
    return b"".join([b"%d:" % FORMAT_VERSION, *map(compressor.compress, parts), compressor.flush()])


def unpack(stored: bytes, shape: type[_Value], session: int) -> _Value:
    with _damage_reported(session):
        return msgspec.msgpack.decode(zlib.decompress(_payload(stored, session)), type=shape)


def keep_packed(stored: bytes, session: int) -> PackedCheckpoint:
    """A stored checkpoint, checked against zlib's checksum but not decoded."""
    payload, inflater = _payload(stored, session), zlib.decompressobj()
    with _damage_reported(session):
        steps = range(0, len(payload), _BYTES_AT_ONCE)
        size = sum(len(inflater.decompress(payload[at : at + _BYTES_AT_ONCE])) for at in steps)
        if not inflater.eof or inflater.unused_data:
            raise ValueError("it does not end where it should")
    return PackedCheckpoint(payload, size)


def _payload(stored: bytes, session: int) -> bytes:
    version, _, payload = stored.partition(b":")
    refuse_newer_format(f"the checkpoint of session {session}", version)
    return payload


@contextmanager
def _damage_reported(session: int) -> Iterator[None]:
    try:
        yield
    except (zlib.error, msgspec.DecodeError, ValueError, RecursionError) as error:
        raise MalformedEntryError(f"the checkpoint of session {session} is damaged: {error}") from None
