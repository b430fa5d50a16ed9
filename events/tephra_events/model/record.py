"""What all logged values have in common."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, Struct

MAX_INTEGER = 2**63 - 1
MAX_TIME_US = 253_402_300_799_999_999  # the end of the year 9999

Count = Annotated[int, Meta(ge=0, le=MAX_INTEGER)]
Int32 = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]
Time = Annotated[int, Meta(ge=0, le=MAX_TIME_US)]
"""UTC microseconds since 1970."""
Name = Annotated[str, Meta(min_length=1, max_length=512)]
Amounts = Mapping[str, Count]
"""Quantities by resource name: CPU in millicores, all else in whole units."""


class Record(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """An immutable value, stored as a map with named keys. A key at its default is left out."""
