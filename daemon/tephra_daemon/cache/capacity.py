"""What a node can take and what it lacks, for one node and for columns of nodes.

All else reads a node's free capacity through this, except the audit of a statement, which must catch a fault here.
"""

from collections.abc import Collection, Iterable, Mapping
from functools import reduce
from operator import and_
from typing import Any, Self

import numpy as np
from msgspec import Struct

from tephra_daemon.cache.devices import device_fit
from tephra_daemon.cache.model import Free, NodeState, Task
from tephra_daemon.cache.resources import MAX_QUANTITY, Pairs, Resources
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Ints, Mask, NodeTable

ALL_ROWS = slice(None)
MAX_SLOTS = 2**31

ScalarOrArray = Any
"""A figure of one node, or an array with one for each of several nodes."""


class Load(Struct):
    """One node, or several, with one more pod of a shape. This is what scorers read."""

    allocatable: Mapping[str, ScalarOrArray]
    used: Mapping[str, ScalarOrArray]
    """By the pods on it now, terminating ones included, and the new one."""
    with_reserved: Mapping[str, ScalarOrArray]
    at_rest: bool
    """No pod is terminating or reserved and nothing is earmarked, so what fits now fits later."""
    fits_now: ScalarOrArray
    fits_later: ScalarOrArray


def free_on(node: NodeState, resource: str) -> int:
    """What is free later. It is negative on an overcommitted node."""
    return node.allocatable[resource] - node.committed[resource]


def slots_on(node: NodeState, shape: Shape, freed: Resources | None = None, gone: Collection[Task] = ()) -> int:
    """How many pods of the shape the node can take later, if this much more is freed by these tasks' end."""
    allocatable, committed, slots = node.allocatable, node.committed, MAX_QUANTITY
    for name, amount in shape.request:
        fitting = (allocatable[name] - committed[name] + (freed[name] if freed else 0)) // amount
        if fitting < slots:
            slots = fitting
    if slots > 0 and shape.devices:
        return min(slots, device_fit(shape).slots_on(node, Free.LATER, gone))
    return slots if slots > 0 else 0


def slots_now_on(node: NodeState, shape: Shape) -> int:
    """How many pods of the shape fit beside those on the node now, by totals, whatever is reserved there."""
    return max(0, min([(node.allocatable[name] - node.used[name]) // amount for name, amount in shape.request]))


def deficit_on(node: NodeState, shape: Shape, pods: int) -> dict[str, int]:
    """What must be freed for the node's totals to take this many pods in all."""
    return {name: short for name, amount in shape.request if (short := pods * amount - free_on(node, name)) > 0}


def load_on(node: NodeState, shape: Shape, counted: Pairs, at_rest: bool) -> Load | None:
    """The node with these amounts added, or None if the pod will not fit."""
    allocatable, now = node.allocatable, True
    for name, amount in shape.request:
        if node.committed[name] + amount > allocatable[name]:
            return None
        now = now and (at_rest or node.used[name] + amount <= allocatable[name])
    if shape.devices:
        if not device_fit(shape).slots_on(node, Free.LATER):
            return None
        now = now and (at_rest or device_fit(shape).slots_on(node, Free.NOW) > 0)
    used = {name: node.used.get(name, 0) + amount for name, amount in counted}
    with_reserved = used if at_rest else {name: amount + node.reserved.get(name, 0) for name, amount in used.items()}
    return Load(allocatable, used, with_reserved, at_rest, now, True)


def load_on_rows(
    table: NodeTable, rows: Ints | slice, shape: Shape, counted: Pairs, limited: Iterable[str], at_rest: bool
) -> Load:
    """As `load_on`, for many nodes. `limited` are the resources whose allocatable is read."""
    table.sync()
    allocatable = {name: table.allocatable[name][rows] for name in limited}
    used = with_reserved = {name: table.used[name][rows] + amount for name, amount in counted}
    now = later = reduce(and_, [used[name] <= allocatable[name] for name in shape.amounts])
    if not at_rest:
        later = reduce(and_, [table.committed[name][rows] + n <= allocatable[name] for name, n in shape.request])
        with_reserved = {name: amounts + table.reserved[name][rows] for name, amounts in used.items()}
    if shape.devices:
        later = later & (device_fit(shape).slots(table, Free.LATER, rows) > 0)
        now = later if at_rest else now & (device_fit(shape).slots(table, Free.NOW, rows) > 0)
    return Load(allocatable, used, with_reserved, at_rest, now, later)


class FreeColumns(dict[str, Ints]):
    """What some nodes have free, by resource. It is worked out on first use, and holds until a task moves."""

    def __init__(self, table: NodeTable, when: Free = Free.LATER, rows: Ints | slice = ALL_ROWS) -> None:
        self._table, self._when, self._rows = table, when, rows

    def __missing__(self, name: str) -> Ints:
        table, when, rows = self._table, self._when, self._rows
        table.sync()  # it may have last caught up with moves that were rolled back since
        free = table.allocatable[name][rows]
        if when is not Free.WHEN_EMPTY:
            free = free - (table.used if when is Free.NOW else table.committed)[name][rows]
        self[name] = free
        return free

    def taken(self, names: Iterable[str]) -> Self:
        """With these resources worked out now, so that they hold whatever moves later."""
        self.update({name: self[name] for name in names})
        return self

    def slots(self, shape: Shape, admitted: Mask) -> Ints:
        """How many pods of the shape each node can take. `admitted` has a value for every node of the table."""
        slots: Ints = admitted[self._rows].astype(np.int64) * MAX_SLOTS
        for name, amount in shape.request:
            slots = np.minimum(slots, self[name] // amount)
        if shape.devices:
            slots = np.minimum(slots, device_fit(shape).slots(self._table, self._when, self._rows))
        return np.maximum(slots, 0)

    def total(self, name: str, among: Mask | slice = ALL_ROWS, unit: int = 1) -> int:
        """What these nodes have free between them, counting whole units on each. It may not fit 64 bits."""
        free = np.maximum(self[name], 0)[among]
        units = free if unit == 1 else free // unit
        return unit * int(units.sum() if self._table.adds_up(name) else sum(units.tolist()))
