"""The parts of a node that a decision names, and whether they can take a pod.

A node's totals say whether it might fit. For a shape that asks for devices, its `DeviceFit` says whether it does.
What is in use follows from the devices of the node's tasks, so it is undone and restored with those.
"""

from tephra_daemon.cache.devices.card_fit import CardFit
from tephra_daemon.cache.devices.interface import DeviceFit
from tephra_daemon.cache.shapes import Shape


def device_fit(shape: Shape) -> DeviceFit:
    """For a shape that has `devices`."""
    assert shape.devices
    return CardFit(shape.devices)
