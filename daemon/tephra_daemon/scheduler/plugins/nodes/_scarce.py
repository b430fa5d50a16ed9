"""resource-strategy-fit's two ways to save scarce devices for the pods that need them."""

from collections.abc import Iterator, Mapping

import numpy as np

from tephra_daemon.cache.capacity import FreeColumns
from tephra_daemon.cache.model import Free
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Floats, Mask, NodeTable
from tephra_daemon.scheduler.placement.inter_pod import InterPodRule
from tephra_daemon.scheduler.placement.pod_counts import PodCounts, When
from tephra_events.fields import Fields
from tephra_events.model.quantity import CPU, MEMORY

_UNITS = {CPU: 1000, MEMORY: 10**9}


class Avoidance:
    """The sra policy: nodes that have scarce resources score lower."""

    def __init__(self, given: Fields) -> None:
        given.refuse_unknown(("enable", "resources", "weight", "resourceWeight"), "key of sra")
        names, weights = given.comma_list("resources"), given.map("resourceWeight")
        weights.refuse_unknown(names, "resource (list it in resources to weigh it)")
        self._weight = given.integer("weight") * given.flag("enable")
        self._weights = {name: weight if (weight := weights.integer(name, 1)) >= 0 else 1 for name in names}

    def scores(self, shape: Shape, table: NodeTable) -> Iterator[Floats]:
        total = sum(self._weights.values())
        if self._weight and total:
            owned = sum((table.allocatable[name] > 0) * weight for name, weight in self._weights.items())
            usable = np.logical_and.reduce([table.allocatable[name] > 0 for name, _ in shape.request])
            yield (1 - owned / total) * 100 * self._weight * usable


def proportions(given: Fields) -> dict[str, dict[str, float]]:
    """The CPU and memory to keep for each idle unit, by resource."""
    given.refuse_unknown(("enable", "resources", "resourceProportion"), "key of proportional")
    names, ratios = given.comma_list("resources"), given.map("resourceProportion")
    ratios.refuse_unknown([f"{name}.{kept}" for name in names for kept in _UNITS], "proportion (list its resource)")
    found = {
        name: {
            kept: unit * (r if (r := ratios.number(f"{name}.{kept}", 1)) >= 0 else 1) for kept, unit in _UNITS.items()
        }
        for name in names
    }
    return found if given.flag("enable") else {}


class Proportional(InterPodRule):
    """The proportional policy: a pod that needs no device must leave enough CPU and memory for the idle ones."""

    name = "KeptForDevices"
    lasting = False

    def __init__(self, shape: Shape, table: NodeTable, ratios: Mapping[str, Mapping[str, float]]) -> None:
        super().__init__(PodCounts(0, ()), counts_itself=False)
        self._shape, self._table, self._ratios = shape, table, ratios

    def allows(self, when: When) -> Mask:
        free = FreeColumns(self._table, Free.LATER if when is When.LATER else Free.NOW)
        allowed = np.ones(self._table.size, np.bool_)
        for device, ratios in self._ratios.items():
            for name, ratio in ratios.items():
                allowed &= (free[device] <= 0) | (free[name] - self._shape.amounts[name] >= free[device] * ratio)
        return allowed

    def capacity(self, slots: Floats) -> int:
        return int((slots * self.allows(When.LATER)).sum())
