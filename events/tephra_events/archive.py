"""Archive files: a checkpoint and the sessions after it, compressed and checksummed."""

import os
import struct
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from tephra_events.checkpoint import Checkpoint
from tephra_events.codec import FORMAT_VERSION
from tephra_events.errors import DamagedArchiveError, InputError, NewerFormatError
from tephra_events.history import RecordedSession

MAGIC = b"\x89TEPHRA\n"
MAX_FRAME_BYTES = 2**30

_CHECKPOINT, _SESSIONS, _END = b"C", b"S", b"E"
_HEADER = struct.Struct(">8sII")  # magic, format version, CRC-32 of both
_FRAME = struct.Struct(">cII")  # kind, stored length, CRC-32 of the kind and the stored bytes
_TARGET_FRAME_BYTES = 2**20
_Value = TypeVar("_Value")


def write_archive(path: Path, checkpoint: Checkpoint, sessions: Iterable[RecordedSession]) -> int:
    """Write a whole archive or none: an existing file is replaced only at the end. Returns the number of sessions."""
    try:
        if path.exists() and not _replaceable(path):
            raise InputError(f"{path}: it exists and is not a Tephra archive, so it is not replaced")
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".tephra-") as scratch:
            draft = Path(scratch, "archive")
            with draft.open("wb") as file:
                count = _write(file, checkpoint, sessions)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
    except OSError as error:
        raise InputError(f"{path}: cannot write the archive: {error.strerror}") from None
    return count


def _replaceable(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) in (MAGIC, b"")


def _write(file: BinaryIO, checkpoint: Checkpoint, sessions: Iterable[RecordedSession]) -> int:
    file.write(_header(FORMAT_VERSION))
    _write_frame(file, _CHECKPOINT, checkpoint)
    count, size = 0, 0
    waiting: list[RecordedSession] = []
    for session in sessions:
        count += 1
        waiting.append(session)
        size += sum(len(entry.data) for entries in session for entry in entries)
        if size >= _TARGET_FRAME_BYTES:
            _write_frame(file, _SESSIONS, waiting)
            waiting, size = [], 0
    if waiting:
        _write_frame(file, _SESSIONS, waiting)
    _write_frame(file, _END, count)
    return count


def _header(version: int) -> bytes:
    return _HEADER.pack(MAGIC, version, zlib.crc32(MAGIC + version.to_bytes(4)))


def _write_frame(file: BinaryIO, kind: bytes, value: object) -> None:
    plain = msgspec.msgpack.encode(value, order="deterministic")
    if len(plain) > MAX_FRAME_BYTES:
        raise InputError(f"a session or checkpoint of {len(plain)} bytes is over the limit of {MAX_FRAME_BYTES}")
    stored = zlib.compress(plain, level=3)
    file.write(_FRAME.pack(kind, len(stored), zlib.crc32(kind + stored)) + stored)


class Archive:
    """Reads an archive. Damage raises DamagedArchiveError when the reading gets there."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def checkpoint(self) -> Checkpoint:
        kind, stored, offset = next(self._frames())
        if kind != _CHECKPOINT:
            raise self._damaged(offset, "it does not start with a checkpoint")
        return self._unpack(stored, offset, Checkpoint)

    def sessions(self) -> Iterator[RecordedSession]:
        count = 0
        for kind, stored, offset in self._frames():
            if kind == _SESSIONS:
                for session in self._unpack(stored, offset, list[RecordedSession]):
                    if not session.decisions:
                        raise self._damaged(offset, "a session has no end")
                    count += 1
                    yield session
            elif kind == _END and self._unpack(stored, offset, int) != count:
                raise self._damaged(offset, "sessions are missing")

    def _frames(self) -> Iterator[tuple[bytes, bytes, int]]:
        try:
            with self.path.open("rb") as file:
                self._check_header(file.read(_HEADER.size))
                kind, offset = b"", _HEADER.size
                while kind != _END:
                    kind, stored = self._read_frame(file, offset)
                    yield kind, stored, offset
                    offset += _FRAME.size + len(stored)
                if file.read(1):
                    raise self._damaged(offset, "there is data after its end")
        except OSError as error:
            raise InputError(f"{self.path}: cannot read the archive: {error.strerror}") from None

    def _check_header(self, header: bytes) -> None:
        if not header.startswith(MAGIC):
            raise DamagedArchiveError(f"{self.path}: not a Tephra archive, or its first bytes are damaged")
        version = int.from_bytes(header[len(MAGIC) : len(MAGIC) + 4])
        if header != _header(version):
            raise self._damaged(0, "its header is corrupt")
        if version > FORMAT_VERSION:
            raise NewerFormatError(
                f"{self.path} has format version {version}, and this release reads up to {FORMAT_VERSION}: "
                "upgrade Tephra"
            )

    def _read_frame(self, file: BinaryIO, offset: int) -> tuple[bytes, bytes]:
        head = file.read(_FRAME.size)
        if len(head) < _FRAME.size:
            raise self._damaged(offset, "it is cut short")
        kind, length, checksum = _FRAME.unpack(head)
        stored = file.read(min(length, MAX_FRAME_BYTES))
        if len(stored) < length:
            raise self._damaged(offset, "it is cut short")
        if zlib.crc32(kind + stored) != checksum:
            raise self._damaged(offset, "a checksum does not match")
        return kind, stored

    def _unpack(self, stored: bytes, offset: int, shape: type[_Value]) -> _Value:
        try:
            return msgspec.msgpack.decode(zlib.decompressobj().decompress(stored, MAX_FRAME_BYTES), type=shape)
        except (zlib.error, msgspec.DecodeError, ValueError, RecursionError) as error:
            raise self._damaged(offset, str(error)) from None

    def _damaged(self, offset: int, cause: str) -> DamagedArchiveError:
        return DamagedArchiveError(f"{self.path}: the archive is damaged at byte {offset}: {cause}")
