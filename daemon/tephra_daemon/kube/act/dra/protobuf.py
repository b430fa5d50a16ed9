"""Setting a few fields of a claim in Kubernetes' protobuf encoding, and leaving every other byte as it is.

The API server keeps opaque configuration immutable by comparing its bytes, and JSON gives them back reformatted. So
if a claim was created with a space in them, as Python's client sends it, only an update in protobuf is accepted.
"""

from collections.abc import Iterator

from tephra_daemon.kube.client.api import ApiError, Json

_MAGIC = b"k8s\0"
_VARINT, _DELIMITED = 0, 2
# The field numbers of Kubernetes' generated.proto files, which never change.
_RAW = 2
_PARTS = {"metadata": 1, "status": 3}
_FIELDS = {"resourceVersion": 6, "annotations": 12, "finalizers": 14, "reservedFor": 2}
_CONSUMER = {"apiGroup": 1, "resource": 3, "name": 4, "uid": 5}


def with_fields(encoded: bytes, part: str, fields: Json) -> bytes:
    """`part` is `metadata` or `status`, and `fields` are as in a manifest. Raises ApiError."""
    if not encoded.startswith(_MAGIC):
        raise ApiError("the answer is not in protobuf")
    envelope = encoded.removeprefix(_MAGIC)
    claim = _get(envelope, _RAW)
    inner = _get(claim, _PARTS[part])
    for name, value in fields.items():
        inner = _set(inner, _FIELDS[name], _payloads(value))
    return _MAGIC + _set(envelope, _RAW, [_set(claim, _PARTS[part], [inner])])


def _payloads(value: Json | list[Json] | list[str] | str) -> list[bytes]:
    if isinstance(value, str):
        return [value.encode()]
    if isinstance(value, dict):
        return [_field(1, key.encode()) + _field(2, text.encode()) for key, text in value.items()]
    return [item.encode() if isinstance(item, str) else _consumer(item) for item in value]


def _consumer(consumer: Json) -> bytes:
    return b"".join(_field(number, consumer.get(name, "").encode()) for name, number in _CONSUMER.items())


def _get(message: bytes, number: int) -> bytes:
    return b"".join(payload for found, payload, _ in _split(message) if found == number)


def _set(message: bytes, number: int, payloads: list[bytes]) -> bytes:
    others = (whole for found, _, whole in _split(message) if found != number)
    return b"".join((*others, *(_field(number, payload) for payload in payloads)))


def _split(message: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each field's number, its payload, and all its bytes. These messages have no field of a fixed width."""
    start = 0
    while start < len(message):
        tag, at = _read_varint(message, start)
        size, at = _read_varint(message, at)
        end = at + (size if tag & 7 == _DELIMITED else 0)
        if tag & 7 not in (_VARINT, _DELIMITED) or end > len(message):
            raise ApiError("the answer is not a claim in protobuf")
        yield tag >> 3, message[at:end], message[start:end]
        start = end


def _read_varint(message: bytes, start: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for count, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    raise ApiError("the answer is not a claim in protobuf")


def _field(number: int, payload: bytes) -> bytes:
    return _varint(number << 3 | _DELIMITED) + _varint(len(payload)) + payload


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
