"""The parts of a node that a decision names, and whether they can take a pod: cards, DRA devices, and pinned CPUs.

A node's totals say whether it might fit. For a shape that asks for devices, its `DeviceFit` says whether it does.
What is in use follows from the devices of tasks and from logged objects, so it is undone and restored with those.
"""

from functools import lru_cache

from tephra_daemon.cache.devices.card_fit import CardFit
from tephra_daemon.cache.devices.claim_fit import ClaimFit
from tephra_daemon.cache.devices.combined import CombinedFit
from tephra_daemon.cache.devices.interface import DeviceFit, KindFit
from tephra_daemon.cache.devices.numa_fit import NumaFit
from tephra_daemon.cache.shapes import DeviceRequests, Shape


def device_fit(shape: Shape) -> DeviceFit:
    """For a shape that has `devices`."""
    fits = kind_fits(shape)
    return fits[0] if len(fits) == 1 else CombinedFit(fits)


def kind_fits(shape: Shape) -> tuple[KindFit, ...]:
    """One for each kind of device that it asks for."""
    return _fits(shape.devices) if shape.devices else ()


@lru_cache(maxsize=4096)
def _fits(asked: DeviceRequests) -> tuple[KindFit, ...]:
    cards, claims, cpus, _ = asked
    fits = (CardFit(cards) if cards else None, ClaimFit(claims) if claims else None, NumaFit(cpus) if cpus else None)
    return tuple(filter(None, fits))
