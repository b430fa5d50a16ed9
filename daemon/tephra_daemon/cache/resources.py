"""Vectors of resource amounts.

Comparing two vectors is a partial order, so there is no `<` here: ask which resources are lacking.
"""

from collections.abc import Iterable, Mapping

MAX_QUANTITY = 2**53
"""Above it a request is unschedulable and a limit is clamped, so that floats hold every amount exactly."""

Pairs = tuple[tuple[str, int], ...]


class Resources(dict[str, int]):
    """A running total. A missing resource reads as zero."""

    __slots__ = ()

    def __missing__(self, name: str) -> int:
        return 0

    def add(self, amounts: Iterable[tuple[str, int]], times: int = 1) -> None:
        get = self.get  # much quicker than indexing, on a subclass
        for name, amount in amounts:
            self[name] = get(name, 0) + amount * times

    def less(self, amounts: Mapping[str, int]) -> "Resources":
        """A new vector, which may go below zero."""
        left = Resources(self)
        left.add(amounts.items(), -1)
        return left

    def present(self) -> dict[str, int]:
        """The positive amounts, in name order. Which zeros a total holds depends on its history."""
        return {name: self[name] for name in sorted(self) if self[name] > 0}


def clamped(limits: Mapping[str, int]) -> Resources:
    return Resources({name: min(amount, MAX_QUANTITY) for name, amount in limits.items()})
