"""Charts of the queues and of the waiting jobs over time, for the report and the console."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tephra_events.model.quantity import CPU, PODS, is_in_bytes
from tephra_replay.page.blocks import Axis, Chart, Series, Style, Unit
from tephra_replay.samples import Key, Measure, Samples

MOST_QUEUES = 24
_MOST_STACKED = 9
_BLUE, _ORANGE, _GREEN, _PINK, _GREY = 0, 1, 2, 5, 9
_ALWAYS: dict[Measure, tuple[Style, int]] = {
    "requested": ("line", _GREY),
    "allocated": ("area", _BLUE),
    "deserved": ("dashed", _ORANGE),
}
_IF_ANY: dict[Measure, tuple[Style, int]] = {"guaranteed": ("dashed", _GREEN), "borrowed": ("line", _PINK)}

_Values = NDArray[np.float64]


class SampleCharts(NamedTuple):
    """The charts of some samples, with a point at each of `xs`."""

    samples: Samples
    xs: Sequence[int]
    axis: Axis = "time"

    def resources(self) -> list[str]:
        """Those that queues asked for. Accelerators come first, since they are the scarce resource."""
        names = {key.resource for key in self.samples if key.measure == "requested"} - {PODS}
        return sorted(names, key=lambda name: ("/" not in name, name))

    def queues(self, resource: str) -> list[str]:
        """Those that asked for the resource, the one that asked for most first."""
        names = {key.owner for key in self.samples if key.measure == "requested" and key.resource == resource}
        peaks = {name: self._amounts("requested", name, resource).max(initial=0) for name in names}
        return sorted(filter(peaks.get, names), key=lambda name: (-peaks[name], name))

    def queue(self, name: str, resource: str) -> Chart:
        amounts = {measure: self._amounts(measure, name, resource) for measure in _ALWAYS | _IF_ANY}
        looks = _ALWAYS | {measure: look for measure, look in _IF_ANY.items() if amounts[measure].any()}
        series = [Series(measure, amounts[measure].tolist(), *look) for measure, look in looks.items()]
        return Chart(name, self.xs, series, self.axis, _unit_of(resource))

    def use(self, resource: str) -> Chart:
        """The allocation of each queue's jobs, stacked, under the cluster's capacity."""
        names = {key.owner for key in self.samples if key.measure == "own" and key.resource == resource}
        held = _stacked({name: self._amounts("own", name, resource) for name in names})
        capacity = Series("capacity", self._amounts("capacity", "", resource).tolist(), "dashed", _GREY)
        return Chart("", self.xs, [*held, capacity], self.axis, _unit_of(resource))

    def waiting(self, sees: Callable[[str], bool] = lambda _namespace: True) -> Chart:
        """It has no series if no job waited."""
        by_reason: defaultdict[str, _Values] = defaultdict(lambda: np.zeros(len(self.xs)))
        for key in self.samples:
            if key.measure == "waiting" and sees(key.owner):
                by_reason[key.resource] += self.samples.values(key, self.xs)
        return Chart("", self.xs, _stacked(by_reason), self.axis)

    def _amounts(self, measure: Measure, owner: str, resource: str) -> _Values:
        values = self.samples.values(Key(measure, owner, resource), self.xs)
        return np.round(values / 1000 if resource == CPU else values, 3)


def _stacked(by_name: Mapping[str, _Values]) -> list[Series]:
    """The largest few, by name so that they keep their colors, and one for the rest."""
    names = sorted((name for name in by_name if by_name[name].any()), key=lambda name: (-by_name[name].sum(), name))
    series = [Series(name, by_name[name].tolist(), "area") for name in sorted(names[:_MOST_STACKED])]
    if rest := names[_MOST_STACKED:]:
        series.append(Series(f"{len(rest)} others", np.sum([by_name[name] for name in rest], 0).tolist(), "area"))
    return series


def _unit_of(resource: str) -> Unit:
    return "bytes" if is_in_bytes(resource) else "count"
