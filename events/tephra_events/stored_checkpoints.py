"""Checkpoints as Redis stores them: the format version, a colon, and zlib-compressed msgpack."""

import zlib
from collections.abc import Iterable
from itertools import chain
from typing import TypeVar

import msgspec

from tephra_events.checkpoint import Checkpoint, Position, Stored
from tephra_events.codec import FORMAT_VERSION
from tephra_events.errors import MalformedEntryError, NewerFormatError

_Value = TypeVar("_Value")
_OBJECTS_AT_ONCE = 500
_LONG_LIST = b"\xdd"


class UnreadCheckpoint(Checkpoint, frozen=True, kw_only=True):
    """For copying. Its objects are left as bytes: decoding them would hold up every thread for a second."""

    objects: msgspec.Raw = msgspec.Raw(b"\x90")  # type: ignore[assignment]
    jobs: msgspec.Raw = msgspec.Raw(b"\x80")  # type: ignore[assignment]


def pack_position(position: Position) -> bytes:
    return _packed([msgspec.msgpack.encode(position)])


def pack_checkpoint(rest: Checkpoint, objects: Iterable[Stored]) -> bytes:
    """`rest` has no objects of its own. They are encoded a few at a time, so that other threads get their turn."""
    encoder, listed = msgspec.msgpack.Encoder(), list(objects)
    keys = msgspec.msgpack.decode(encoder.encode(rest), type=dict[str, msgspec.Raw])
    head = encoder.encode({**keys, "objects": None})[:-1] + _LONG_LIST + len(listed).to_bytes(4)
    steps = (listed[at : at + _OBJECTS_AT_ONCE] for at in range(0, len(listed), _OBJECTS_AT_ONCE))
    return _packed(chain([head], (b"".join(map(encoder.encode, step)) for step in steps)))


def _packed(parts: Iterable[bytes]) -> bytes:
    compressor = zlib.compressobj(level=1)
    return b"".join([b"%d:" % FORMAT_VERSION, *map(compressor.compress, parts), compressor.flush()])


def unpack(stored: bytes, shape: type[_Value], session: int) -> _Value:
    version, _, payload = stored.partition(b":")
    if version.isdigit() and len(version) < 10 and int(version) > FORMAT_VERSION:
        raise NewerFormatError(
            f"the checkpoint of session {session} has format version {int(version)}, "
            f"and this release reads up to {FORMAT_VERSION}: upgrade Tephra"
        )
    try:
        return msgspec.msgpack.decode(zlib.decompress(payload), type=shape)
    except (zlib.error, msgspec.DecodeError, ValueError, RecursionError) as error:
        raise MalformedEntryError(f"the checkpoint of session {session} is damaged: {error}") from None
