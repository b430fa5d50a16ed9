"""Archive files: a checkpoint and the sessions after it, compressed and checksummed."""

import copy
import mmap
import os
import re
import struct
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

import msgspec

from tephra_events.archives.salvage import intact_sessions
from tephra_events.encoding.codec import FORMAT_VERSION, newer_format_error
from tephra_events.encoding.history import RecordedSession
from tephra_events.encoding.stored_checkpoints import PackedCheckpoint
from tephra_events.errors import DamagedArchiveError, GapError, InputError
from tephra_events.model.checkpoint import Checkpoint, Position

MAGIC = b"\x89TEPHRA\n"
MAX_FRAME_BYTES = 2**30

_CHECKPOINT, _SESSIONS, _MARKER, _END = b"C", b"S", b"M", b"E"
_HEADER = struct.Struct(">8sII")  # magic, format version, CRC-32 of both
_FRAME = struct.Struct(">cII")  # kind, stored length, CRC-32 of the kind and the stored bytes
_TARGET_FRAME_BYTES = 2**20
_MARKER_HEAD = re.compile(_MARKER + rb"\0\0[\0-\x0f]")  # a marker is short
_STREAM_ID = re.compile(r"[0-9]{1,20}-[0-9]{1,20}")
_TRUNCATED = "it is truncated"
_Value = TypeVar("_Value")


class _Marker(NamedTuple):
    """The frame before each later checkpoint. It lets a reader choose a checkpoint without unpacking any."""

    sessions_before: int
    position: Position


class _Start(NamedTuple):
    offset: int
    sessions_before: int


class _PositionOnly(msgspec.Struct):
    position: Position = Position()


class _Frame(NamedTuple):
    kind: bytes
    stored: bytes
    offset: int
    damage: str = ""

    @property
    def end(self) -> int:
        return self.offset + _FRAME.size + len(self.stored)


def write_archive(
    path: Path, checkpoint: Checkpoint | PackedCheckpoint, sessions: Iterable[RecordedSession | Checkpoint]
) -> int:
    """Write a whole archive or none: an existing file is replaced only at the end. Returns the number of sessions.

    A checkpoint among the sessions is the state at that place, and lets a reader start there.
    """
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


def _write(
    file: BinaryIO, checkpoint: Checkpoint | PackedCheckpoint, sessions: Iterable[RecordedSession | Checkpoint]
) -> int:
    file.write(_header(FORMAT_VERSION))
    _write_frame(file, _CHECKPOINT, checkpoint)
    count, size = 0, 0
    waiting: list[RecordedSession] = []
    for part in sessions:
        if not isinstance(part, Checkpoint):
            count += 1
            waiting.append(part)
            size += sum(len(entry.data) for entries in part for entry in entries)
        if waiting and (size >= _TARGET_FRAME_BYTES or isinstance(part, Checkpoint)):
            _write_frame(file, _SESSIONS, waiting)
            waiting, size = [], 0
        if isinstance(part, Checkpoint):
            _write_frame(file, _MARKER, _Marker(count, part.position))
            _write_frame(file, _CHECKPOINT, part)
    if waiting:
        _write_frame(file, _SESSIONS, waiting)
    _write_frame(file, _END, count)
    return count


def _header(version: int) -> bytes:
    return _HEADER.pack(MAGIC, version, zlib.crc32(MAGIC + version.to_bytes(4)))


def _write_frame(file: BinaryIO, kind: bytes, value: object) -> None:
    if isinstance(value, PackedCheckpoint):
        stored, size = value
    else:
        plain = msgspec.msgpack.encode(value, order="deterministic")
        stored, size = zlib.compress(plain, level=3), len(plain)
    if size > MAX_FRAME_BYTES:
        raise InputError(f"a session or checkpoint of {size} bytes is over the limit of {MAX_FRAME_BYTES}")
    file.write(_FRAME.pack(kind, len(stored), zlib.crc32(stored, zlib.crc32(kind))))
    file.write(stored)


def _read_frame(file: BinaryIO, offset: int) -> _Frame:
    file.seek(offset)
    head = file.read(_FRAME.size)
    if len(head) < _FRAME.size:
        return _Frame(b"", b"", offset, _TRUNCATED)
    kind, length, checksum = _FRAME.unpack(head)
    stored = file.read(min(length, MAX_FRAME_BYTES))
    if len(stored) < length:
        return _Frame(kind, stored, offset, _TRUNCATED)
    intact = zlib.crc32(stored, zlib.crc32(kind)) == checksum
    return _Frame(kind, stored, offset, "" if intact else "a checksum does not match")


def _marker_offsets(file: BinaryIO) -> list[int]:
    """The offsets of the markers, found by following the frame headers.

    If the headers do not lead to the end of the file, one is damaged, so all that looks like a marker is returned.
    """
    offsets, offset, kind = [], _HEADER.size, b""
    while kind != _END and len(head := os.pread(file.fileno(), _FRAME.size, offset)) == _FRAME.size:
        kind, length, _ = _FRAME.unpack(head)
        if kind == _MARKER:
            offsets.append(offset)
        offset += _FRAME.size + length
    if kind == _END and offset == os.fstat(file.fileno()).st_size:
        return offsets
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return [found.start() for found in _MARKER_HEAD.finditer(content)]


class Archive:
    """An archive file. Reading yields all that is intact, and raises DamagedArchiveError when it reaches damage."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._start = _Start(_HEADER.size, 0)
        self._starts: dict[Position, _Start] = {}

    def checkpoint(self) -> Checkpoint:
        checkpoint = self._first(Checkpoint)
        self._check_ids([checkpoint.position.last_change], self._start.offset)
        return checkpoint

    def sessions(self) -> Iterator[RecordedSession]:
        count = self._start.sessions_before
        for frame in self._frames():
            if frame.kind == _SESSIONS and frame.damage:
                yield from intact_sessions(frame.stored, MAX_FRAME_BYTES)
            elif frame.kind == _SESSIONS:
                for session in self._unpack(frame, list[RecordedSession]):
                    if not session.decisions:
                        raise self._damage_error(frame.offset, "a session has no end")
                    self._check_ids([entry.id for entry in session.changes], frame.offset)
                    count += 1
                    yield session
            elif frame.kind == _END and self._unpack(frame, int) != count:
                raise self._damage_error(frame.offset, "sessions are missing")

    def check_checksums(self) -> None:
        """Check the whole file without unpacking it. Raises DamagedArchiveError."""
        for _ in self._frames():
            pass

    def starts(self) -> Sequence[Position]:
        """The position of each checkpoint, including those beyond a damaged place."""
        return [position for position, start in self._index().items() if start.offset >= self._start.offset]

    def since(self, start: Position) -> "Archive":
        if start not in self._index():
            raise GapError(f"{self.path}: there is no checkpoint after session {start.session}")
        later: Archive = copy.copy(self)
        later._start = self._starts[start]
        return later

    def _index(self) -> dict[Position, _Start]:
        if not self._starts:
            marked = {}
            with self._open() as file:
                for frame in (_read_frame(file, offset) for offset in _marker_offsets(file)):
                    with suppress(DamagedArchiveError):
                        marker = self._unpack(frame, _Marker)
                        marked[marker.position] = _Start(frame.end, marker.sessions_before)
            try:
                self._starts = {self._first(_PositionOnly).position: self._start} | marked
            except DamagedArchiveError:
                if not marked:
                    raise
                self._starts = {Position(): self._start} | marked  # reading from there raises the error again
        return self._starts

    def _first(self, shape: type[_Value]) -> _Value:
        frame = next(self._frames())
        if frame.kind != _CHECKPOINT and not frame.damage:
            raise self._damage_error(frame.offset, "it does not start with a checkpoint")
        return self._unpack(frame, shape)

    def _frames(self) -> Iterator[_Frame]:
        """The frames from the start on. A damaged frame is yielded, so that it can be salvaged, and then raises."""
        with self._open() as file:
            kind, offset = b"", self._start.offset
            while kind != _END:
                frame = _read_frame(file, offset)
                yield frame
                if frame.damage:
                    raise self._frame_error(frame)
                kind, offset = frame.kind, frame.end
            if file.read(1):
                raise self._damage_error(offset, "there is data after its end")

    @contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        try:
            with self.path.open("rb") as file:
                self._check_header(file.read(_HEADER.size))
                yield file
        except OSError as error:
            cause = error.strerror or "it must be a file, not a pipe"
            raise InputError(f"{self.path}: cannot read the archive: {cause}") from None

    def _check_header(self, header: bytes) -> None:
        if not header.startswith(MAGIC):
            raise DamagedArchiveError(f"{self.path}: not a Tephra archive, or its first bytes are damaged")
        version = int.from_bytes(header[len(MAGIC) : len(MAGIC) + 4])
        if header != _header(version):
            raise self._damage_error(0, "its header is corrupt")
        if version > FORMAT_VERSION:
            raise newer_format_error(str(self.path), version)

    def _check_ids(self, change_ids: Iterable[str], offset: int) -> None:
        """A change's time is read from its id. Redis guarantees the id's form, but another writer may not."""
        if not all(map(_STREAM_ID.fullmatch, change_ids)):
            raise self._damage_error(offset, "a change's id is not a stream id")

    def _unpack(self, frame: _Frame, shape: type[_Value]) -> _Value:
        if frame.damage:
            raise self._frame_error(frame)
        try:
            return msgspec.msgpack.decode(zlib.decompressobj().decompress(frame.stored, MAX_FRAME_BYTES), type=shape)
        except (zlib.error, msgspec.DecodeError, ValueError, RecursionError) as error:
            raise self._damage_error(frame.offset, str(error)) from None

    def _frame_error(self, frame: _Frame) -> DamagedArchiveError:
        if frame.damage == _TRUNCATED:
            return self._damage_error(frame.end if frame.kind else frame.offset, _TRUNCATED)
        place = f"between bytes {frame.offset} and {frame.end}"
        return DamagedArchiveError(f"{self.path}: the archive is damaged {place}: {frame.damage}")

    def _damage_error(self, offset: int, cause: str) -> DamagedArchiveError:
        return DamagedArchiveError(f"{self.path}: the archive is damaged at byte {offset}: {cause}")
