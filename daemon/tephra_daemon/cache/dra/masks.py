"""Sets of a node's devices, as bit masks."""

from collections.abc import Iterable
from functools import reduce
from operator import or_


def members(mask: int) -> list[int]:
    """In order."""
    found = []
    while mask:
        found.append((mask & -mask).bit_length() - 1)
        mask &= mask - 1
    return found


def union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)
