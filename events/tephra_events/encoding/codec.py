"""Events to stream entries and back."""

from collections.abc import Iterable
from typing import Any, NamedTuple, NoReturn, TypeVar, get_args

import msgspec

from tephra_events.encoding.nesting import deeper_than
from tephra_events.errors import InputError, MalformedEntryError, NewerFormatError
from tephra_events.model.changes import Change, Put
from tephra_events.model.decisions import Decision
from tephra_events.model.record import MAX_TIME_US

FORMAT_VERSION = 1
MAX_CHANGE_BYTES = 4 * 2**20
MAX_CHANGE_DEPTH = 64

_VERSION = b"%d" % FORMAT_VERSION
_Event = TypeVar("_Event")
_encoder = msgspec.msgpack.Encoder(order="deterministic")


class Entry(NamedTuple):
    """One stream entry exactly as stored, whether or not it is valid. A missing field is empty."""

    id: str
    v: bytes
    type: bytes
    data: bytes

    @property
    def time_us(self) -> int:
        """When a change was appended: its stream id starts with the time in milliseconds."""
        time_us = int(self.id.partition("-")[0]) * 1000
        return time_us if time_us < MAX_TIME_US else MAX_TIME_US


def _decoders(union: Any) -> dict[bytes, msgspec.msgpack.Decoder[Any]]:
    return {kind.__name__.encode(): msgspec.msgpack.Decoder(kind) for kind in get_args(union)}


_CHANGES: dict[bytes, msgspec.msgpack.Decoder[Change]] = _decoders(Change)
_DECISIONS: dict[bytes, msgspec.msgpack.Decoder[Decision]] = _decoders(Decision)
_TYPES = {kind: kind.__name__.encode() for kind in get_args(Decision)}


def encode(event: Change | Decision, entry_id: str = "*") -> Entry:
    """The event as a stream entry. The id `*` lets Redis choose the id."""
    return Entry(entry_id, _VERSION, type(event).__name__.encode(), _encoder.encode(event))


def encode_decision(decision: Decision) -> Entry:
    """A decision's stream id is its session and index, so it cannot be appended twice."""
    return Entry(f"{decision.session}-{decision.index}", _VERSION, _TYPES[type(decision)], _encoder.encode(decision))


def decode_change(entry: Entry) -> Change:
    """Raises MalformedEntryError, or NewerFormatError."""
    if entry.v != _VERSION:
        _refuse_version(entry)
    if len(entry.data) > MAX_CHANGE_BYTES:
        raise MalformedEntryError(f"entry {entry.id} has {len(entry.data)} bytes; the limit is {MAX_CHANGE_BYTES}")
    if deeper_than(entry.data, MAX_CHANGE_DEPTH):
        raise MalformedEntryError(f"entry {entry.id} is nested deeper than the limit of {MAX_CHANGE_DEPTH} levels")
    return _decode(entry, _CHANGES)


def readable_change(entry: Entry) -> Change | None:
    """The change, or None for a malformed one, which the engine skips. Raises NewerFormatError."""
    try:
        return decode_change(entry)
    except MalformedEntryError:
        return None


def decode_decision(entry: Entry) -> Decision:
    """Raises MalformedEntryError, or NewerFormatError."""
    if entry.v != _VERSION:
        _refuse_version(entry)
    return _decode(entry, _DECISIONS)


def to_json(event: Change | Decision) -> str:
    """One line of JSON, with the same keys as the stored data. Raises MalformedEntryError."""
    try:
        return msgspec.json.encode(event, order="deterministic").decode()
    except TypeError as error:  # a Configure can contain any msgpack value
        raise MalformedEntryError(f"this {type(event).__name__} has no JSON form: {error}") from None


def is_newer(version: bytes) -> bool:
    """`version` is as stored, and need not be a number."""
    return version.isdigit() and len(version) < 10 and int(version) > FORMAT_VERSION


def refuse_newer_format(subject: str, version: bytes) -> None:
    if is_newer(version):
        raise newer_format_error(subject, int(version))


def newer_format_error(subject: str, version: int) -> NewerFormatError:
    return NewerFormatError(
        f"{subject} has format version {version}, and this release reads up to {FORMAT_VERSION}: upgrade Tephra"
    )


def _refuse_version(entry: Entry) -> NoReturn:
    refuse_newer_format(f"entry {entry.id}", entry.v)
    raise MalformedEntryError(f"entry {entry.id} has no valid field 'v'")


def _decode(entry: Entry, decoders: dict[bytes, msgspec.msgpack.Decoder[_Event]]) -> _Event:
    decoder = decoders.get(entry.type)
    if decoder is None:
        raise MalformedEntryError(f"entry {entry.id} has the unknown type {entry.type[:60].decode(errors='replace')!r}")
    try:
        return decoder.decode(entry.data)
    except (msgspec.DecodeError, ValueError, TypeError, OverflowError, RecursionError) as error:
        cause = str(error)[:300]
        raise MalformedEntryError(f"entry {entry.id} is not a valid {entry.type.decode()}: {cause}") from None


def refuse_unreadable(changes: Iterable[Change]) -> None:
    for change in changes:
        try:
            decode_change(encode(change))
        except (MalformedEntryError, TypeError, ValueError, OverflowError) as error:
            what = f"{change.object.kind} {change.object.key}" if isinstance(change, Put) else type(change).__name__
            raise InputError(f"{what[:200]} cannot be logged: {str(error).replace('entry *', 'it', 1)}") from None
