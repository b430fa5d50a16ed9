"""A cache for conversions. Most objects of a cluster repeat a few templates, so each is converted once."""

from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec

_Value = TypeVar("_Value")
_MAX_ENTRIES = 4096
_MAX_KEY_BYTES = 8192


class ConversionCache(Generic[_Value]):
    """A bounded cache, keyed by parts of a document. An error is not cached, so it always names its own place."""

    def __init__(self) -> None:
        self._values: dict[bytes, _Value] = {}

    def get(self, inputs: object, make: Callable[[], _Value]) -> _Value:
        """`inputs` are all the parts of a document that `make` reads."""
        try:
            key = msgspec.msgpack.encode(inputs)
        except (TypeError, ValueError, OverflowError, RecursionError):
            return make()
        value = self._values.get(key)
        if value is None:
            value = make()
            if len(self._values) >= _MAX_ENTRIES:
                self._values.clear()
            if len(key) <= _MAX_KEY_BYTES:
                self._values[key] = value
        return value
