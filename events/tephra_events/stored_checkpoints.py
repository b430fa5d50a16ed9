"""Checkpoints as Redis stores them: the format version, a colon, and zlib-compressed msgpack."""

import zlib
from typing import TypeVar

import msgspec

from tephra_events.checkpoint import Checkpoint, Position
from tephra_events.codec import FORMAT_VERSION
from tephra_events.errors import MalformedEntryError, NewerFormatError

_Value = TypeVar("_Value", Checkpoint, Position)


def pack(value: Checkpoint | Position) -> bytes:
    return b"%d:%b" % (FORMAT_VERSION, zlib.compress(msgspec.msgpack.encode(value), level=1))


def unpack(stored: bytes, shape: type[_Value], session: int) -> _Value:
    version, _, payload = stored.partition(b":")
    if version.isdigit() and len(version) < 10 and int(version) > FORMAT_VERSION:
        raise NewerFormatError(
            f"the checkpoint of session {session} has format version {int(version)}, "
            f"and this release reads up to {FORMAT_VERSION}: upgrade Tephra"
        )
    try:
        return msgspec.msgpack.decode(zlib.decompress(payload), type=shape)
    except (zlib.error, msgspec.DecodeError) as error:
        raise MalformedEntryError(f"the checkpoint of session {session} is damaged: {error}") from None
