"""The fit of a pod that asks for several kinds of device. No kind takes anything from another."""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from functools import reduce
from itertools import chain, islice, product

import numpy as np

from tephra_daemon.cache.devices.interface import DeviceFit, DeviceOrder, KindFit, Shortfall
from tephra_daemon.cache.model import Free, NodeState, Task
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Floats, Ints, Mask, NodeTable
from tephra_events.model.devices import Devices, of_kind

_MOST_SHORTFALLS = 128


class CombinedFit(DeviceFit):
    """All of some fits at once."""

    def __init__(self, fits: Sequence[KindFit]) -> None:
        self._fits = fits

    @property
    def counts_exactly(self) -> bool:
        return all(fit.counts_exactly for fit in self._fits)

    @property
    def resources(self) -> tuple[str, ...]:
        return tuple(name for fit in self._fits for name in fit.resources)

    def node_rules(self, table: NodeTable, admitted: Mask) -> Iterator[tuple[str, Mask]]:
        return (rule for fit in self._fits for rule in fit.node_rules(table, admitted))

    def preferences(self, table: NodeTable) -> Iterator[Callable[[Ints], Floats]]:
        return (preference for fit in self._fits for preference in fit.preferences(table))

    def slots_on(self, node: NodeState, when: Free, gone: Collection[Task] = ()) -> int:
        return min([fit.slots_on(node, when, gone) for fit in self._fits])

    def slots(self, table: NodeTable, when: Free, rows: Ints | slice) -> Ints:
        slots: Ints = reduce(np.minimum, [fit.slots(table, when, rows) for fit in self._fits])
        return slots

    def assignments(
        self, node: NodeState, when: Free, order: DeviceOrder | None, beside: Sequence[Shape] = ()
    ) -> Iterator[Devices]:
        def from_kind(index: int) -> Iterator[Devices]:
            if index == len(self._fits):
                return iter(((),))
            own = self._fits[index].assignments(node, when, order, beside)
            return (devices + rest for devices in own for rest in from_kind(index + 1))

        return from_kind(0) if self.slots_on(node, when) else iter(())

    def is_free(self, node: NodeState, when: Free, devices: Devices) -> bool:
        return all(fit.is_free(node, when, of_kind(devices, *fit.kinds)) for fit in self._fits)

    def shortfall(self, node: NodeState, devices: Devices) -> Shortfall:
        return [lack for fit in self._fits for lack in fit.shortfall(node, of_kind(devices, *fit.kinds))]

    def shortfalls(self, node: NodeState, weigh: Callable[[Shortfall], int | None]) -> Iterator[Shortfall]:
        each = product(*(fit.shortfalls(node, weigh) for fit in self._fits))
        return (list(chain(*parts)) for parts in islice(each, _MOST_SHORTFALLS))

    def node_class(self, node: NodeState) -> Hashable:
        return tuple(fit.node_class(node) for fit in self._fits)
