"""The nodes as numpy columns, a row each in name order.

A table lasts until a node is added or removed. Pods that come and go, and a node object that changes, only add that
node's row to a journal, from which the columns and whatever follows them catch up when they are next read.
"""

from array import array
from collections.abc import Callable, Hashable, Iterable
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from tephra_daemon.cache.model import NodeState
from tephra_daemon.cache.resources import MAX_QUANTITY, Resources
from tephra_events.model.constraints import Taint
from tephra_events.model.objects import Node

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

_Derived = TypeVar("_Derived")
_OVERFULL = 2 * MAX_QUANTITY  # more than any node holds, and small enough to add up in 64 bits


class Domains(NamedTuple):
    """Nodes grouped by their value of one label. Those without it have the id `len(values)`."""

    ids: Ints
    values: dict[str, int]
    labelled: Mask


class Columns(dict[str, Ints]):
    """One total of every node, a column for each resource that has been asked for."""

    def __init__(self, totals: list[Resources]) -> None:
        super().__init__()
        self._totals = totals

    def __missing__(self, name: str) -> Ints:
        amounts = [total.get(name, 0) for total in self._totals]
        if max(amounts, default=0) > _OVERFULL:
            amounts = [min(amount, _OVERFULL) for amount in amounts]
        column = self[name] = np.array(amounts, np.int64)
        return column

    def replace(self, row: int, total: Resources) -> None:
        self._totals[row] = total
        self.refresh(row)

    def refresh(self, row: int) -> None:
        total = self._totals[row]
        for name, column in self.items():
            amount = total.get(name, 0)
            column[row] = amount if amount < _OVERFULL else _OVERFULL


class NodeTable:
    """The known nodes as numpy columns. Call `sync` before reading any but `allocatable`."""

    def __init__(self, nodes: Iterable[NodeState]) -> None:
        self.nodes = sorted((node for node in nodes if node.spec), key=attrgetter("name"))
        self.specs: list[Node] = [node.spec for node in self.nodes if node.spec]
        self.size = len(self.nodes)
        self.ready_total = Resources()
        for row, (node, spec) in enumerate(zip(self.nodes, self.specs, strict=True)):
            node.row = row
            self.ready_total.add(node.allocatable.items(), spec.ready)
        self.ready = np.array([spec.ready for spec in self.specs], np.bool_)
        self.uncordoned = np.array([not spec.cordoned for spec in self.specs], np.bool_)
        self.allocatable = Columns([node.allocatable for node in self.nodes])
        self.used = Columns([node.used for node in self.nodes])
        self.committed = Columns([node.committed for node in self.nodes])
        self.reserved = Columns([node.reserved for node in self.nodes])
        self.foreign = Columns([node.foreign for node in self.nodes])
        self.edition = object()
        """It is replaced whenever a node object changes."""
        self.version = self.all_touched = 0
        self._synced = 0
        self._journal = array("q")
        self._domains: dict[str | None, Domains] = {}
        self._taint_classes: tuple[Ints, list[tuple[Taint, ...]]] | None = None
        self._images: dict[str, dict[int, int]] | None = None
        self._derived: dict[Hashable, tuple[Hashable, Any]] = {}

    def derived(self, key: Hashable, make: Callable[[], _Derived], stamp: object = 0) -> _Derived:
        """A value that is kept until a node object changes, or until it is asked for with another stamp."""
        if key not in self._derived or self._derived[key][0] != stamp:
            self._derived[key] = stamp, make()
        return cast(_Derived, self._derived[key][1])

    def update(self, node: NodeState, spec: Node, allocatable: Resources) -> None:
        """A known node's object is about to change to this."""
        row, old = node.row, self.specs[node.row]
        self.ready_total.add(node.allocatable.items(), -old.ready)
        self.ready_total.add(allocatable.items(), spec.ready)
        self.specs[row], self.ready[row], self.uncordoned[row] = spec, spec.ready, not spec.cordoned
        self.allocatable.replace(row, allocatable)
        for label in [key for key in self._domains if key is not None and old.labels.get(key) != spec.labels.get(key)]:
            del self._domains[label]
        self._taint_classes = self._taint_classes if old.taints == spec.taints else None
        self._images = self._images if old.images == spec.images else None
        self._derived, self.edition = {}, object()
        self.touch(row)

    def adds_up(self, name: str) -> bool:
        """Whether 64 bits hold the sum of all nodes' amounts of a resource."""
        return self.derived(("adds up", name), lambda: int(self.allocatable[name].max(initial=0)) * self.size < 2**62)

    def touch(self, row: int) -> None:
        if len(self._journal) > 2 * self.size + 64:
            self.sync()
            del self._journal[: -self.size]
        self._journal.append(row)
        self.version += 1

    def touch_all(self) -> None:
        """For a change to DRA devices that shows on other nodes than its own, though in no total."""
        if self.size:
            self.touch(0)  # the journal has an entry for each version
            self.all_touched = self.version

    def touched_since(self, version: int, *, local: bool = True) -> "array[int] | None":
        """None if the journal no longer goes back that far. Rows may repeat. A `local` reader ignores `touch_all`."""
        if not local and version < self.all_touched:
            return None
        behind = self.version - version
        return self._journal[len(self._journal) - behind :] if behind <= len(self._journal) else None

    def sync(self) -> None:
        if self._synced != self.version:
            for row in dict.fromkeys(self.touched_since(self._synced) or ()):
                for columns in (self.used, self.committed, self.reserved, self.foreign):
                    if columns:
                        columns.refresh(row)
            self._synced = self.version

    def domains(self, label: str | None) -> Domains:
        """The label None stands for the node's name."""
        if label not in self._domains:
            given = [spec.name if label is None else spec.labels.get(label) for spec in self.specs]
            values = {value: i for i, value in enumerate(v for v in dict.fromkeys(given) if v is not None)}
            ids = np.array([len(values) if value is None else values[value] for value in given], np.int64)
            self._domains[label] = Domains(ids, values, ids < len(values))
        return self._domains[label]

    def taint_classes(self) -> tuple[Ints, list[tuple[Taint, ...]]]:
        """The distinct lists of taints, and the index of each node's."""
        if self._taint_classes is None:
            classes: dict[tuple[Taint, ...], int] = {}
            ids = np.array([classes.setdefault(spec.taints, len(classes)) for spec in self.specs], np.int64)
            self._taint_classes = ids, list(classes)
        return self._taint_classes

    def images(self) -> dict[str, dict[int, int]]:
        """Each image's size, by the row of each node that has it."""
        if self._images is None:
            self._images = {}
            for row, spec in enumerate(self.specs):
                for name, size in spec.images.items():
                    self._images.setdefault(name, {})[row] = size
        return self._images
