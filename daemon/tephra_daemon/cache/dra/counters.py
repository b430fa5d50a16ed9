"""The shared counters that a node's devices draw on, as the parts of a MIG card do."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from msgspec import Struct

from tephra_daemon.cache.dra.masks import members, union

Draws = tuple[tuple[int, int], ...]
"""The index and amount of each counter that a device consumes."""


class Counters(Struct, frozen=True, cache_hash=True):
    """A node's counters. `draws` has an entry for each device, or none if no device consumes any."""

    limits: tuple[int, ...] = ()
    draws: tuple[Draws, ...] = ()

    def left(self, used: int) -> tuple[int, ...]:
        return _left(self, used) if self.draws else ()

    def overdrawn(self, used: int, taken: int) -> dict[int, int]:
        """By how much, for those that the `taken` devices draw on."""
        left = self.left(used | taken)
        drawn = (counter for device in members(taken) for counter, _ in self.draws[device]) if self.draws else ()
        return {counter: -left[counter] for counter in drawn if left[counter] < 0}

    def overdrawing(self, used: int) -> int:
        """The devices for which too little is left."""
        return _overdrawing(self, used) if self.draws else 0

    def short_of(self, left: Sequence[int], counters: Iterable[int]) -> int:
        """As `overdrawing`, in some of the counters."""
        drawers = _drawers(self)
        return union([devices for one in counters for amount, devices in drawers[one] if left[one] < amount])

    def most_among(self, devices: int, used: int = 0) -> int:
        """An upper bound on how many more of these can be allocated."""
        return _most_among(self, devices, used) if self.draws else devices.bit_count()


@lru_cache(maxsize=1024)
def interned_counters(counters: Counters) -> Counters:
    """Identical objects compare quickly."""
    return counters


@lru_cache(maxsize=16384)
def _left(counters: Counters, used: int) -> tuple[int, ...]:
    left = list(counters.limits)
    for device in members(used):
        for counter, amount in counters.draws[device]:
            left[counter] -= amount
    return tuple(left)


@lru_cache(maxsize=16384)
def _overdrawing(counters: Counters, used: int) -> int:
    return counters.short_of(_left(counters, used), range(len(counters.limits)))


@lru_cache(maxsize=1024)
def _drawers(counters: Counters) -> list[list[tuple[int, int]]]:
    """For each counter, the amounts that are drawn from it, each with the devices that do so."""
    found: list[dict[int, int]] = [{} for _ in counters.limits]
    for device, draws in enumerate(counters.draws):
        for counter, amount in draws:
            found[counter][amount] = found[counter].get(amount, 0) | 1 << device
    return [sorted(by_amount.items()) for by_amount in found]


@lru_cache(maxsize=16384)
def _most_among(counters: Counters, devices: int, used: int) -> int:
    """Each counter bounds the devices that draw on it. Those that rule out the most are taken first."""
    left, drawers, most = _left(counters, used), _drawers(counters), 0

    def bound(counter: int) -> tuple[int, int]:
        drawing = [(amount, some & devices) for amount, some in drawers[counter] if amount and some & devices]
        return union(some for _, some in drawing), max(left[counter], 0) // drawing[0][0] if drawing else 0

    def ruled_out(counter: int) -> int:
        covered, count = bound(counter)
        return covered.bit_count() - count

    for counter in sorted(range(len(left)), key=ruled_out, reverse=True):
        covered, count = bound(counter)
        if count < covered.bit_count():
            most, devices = most + count, devices & ~covered
    return most + devices.bit_count()
