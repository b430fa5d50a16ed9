"""A driver's pool of devices: its slices of the highest generation."""

from collections.abc import Collection
from operator import attrgetter
from typing import NamedTuple

from tephra_daemon.cache.dra.selectors import selector
from tephra_events.model.dra import NodeAccess, SliceDevice, device_id
from tephra_events.model.objects import ResourceSlice

_MOST_REMEMBERED = 256


class PoolDevice(NamedTuple):
    """A device of a pool."""

    id: str
    spec: SliceDevice
    access: NodeAccess | None
    """With none, no node reaches it."""


class Selection(NamedTuple):
    """The devices that a selector is true of, and those on which it gives an error."""

    matching: int
    failing: int


class Pool:
    """The devices and counters of one pool, in order of slice name. It is replaced whenever a slice changes."""

    def __init__(self, slices: Collection[ResourceSlice]) -> None:
        generation = max(one.generation for one in slices)
        current = sorted((one for one in slices if one.generation == generation), key=attrgetter("name"))
        self.driver, self.key = current[0].driver, pool_key(current[0])
        self.devices = [
            PoolDevice(device_id(one.driver, one.pool, device.name), device, one.access or device.access)
            for one in current
            for device in one.devices
        ]
        self.counters = {
            (set_name, name): amount
            for one in current
            for set_name, counters in sorted(one.counter_sets.items())
            for name, amount in sorted(counters.items())
        }
        listed = (*(one.access for one in current), *(device.access for device in self.devices))
        self.accesses = [access for access in dict.fromkeys(listed) if access]
        self.node = self.accesses[0].node if len(self.accesses) == 1 else ""
        """The only node that reaches it, if it names one."""
        self.is_plain = bool(self.node) and not any(device.spec.consumes for device in self.devices)
        """Whether taking one of its devices costs no other node, and no other device, anything."""
        self.fault = self._fault(current)
        self._selections: dict[str, Selection] = {}

    def _fault(self, slices: list[ResourceSlice]) -> str:
        if any(one.slice_count != len(slices) for one in slices):
            return "in a pool whose slices are not all there"
        if len({device.id for device in self.devices}) < len(self.devices):
            return "in a pool that repeats a device's name"
        return ""

    def selection(self, expression: str) -> Selection:
        if expression not in self._selections:
            if len(self._selections) > _MOST_REMEMBERED:
                self._selections.clear()
            answers = [selector(expression).answer(self.driver, device.spec) for device in self.devices]
            self._selections[expression] = Selection(
                sum([1 << index for index, answer in enumerate(answers) if answer is True]),
                sum([1 << index for index, answer in enumerate(answers) if isinstance(answer, str)]),
            )
        return self._selections[expression]

    def selected(self, expressions: tuple[str, ...]) -> Selection:
        """A selector is asked only about the devices that have passed those before it."""
        matching, failing = (1 << len(self.devices)) - 1, 0
        for expression in expressions:
            if matching:
                one = self.selection(expression)
                matching, failing = matching & one.matching, failing | (matching & one.failing)
        return Selection(matching, failing)


def pool_key(one: ResourceSlice) -> str:
    return f"{one.driver}/{one.pool}"
