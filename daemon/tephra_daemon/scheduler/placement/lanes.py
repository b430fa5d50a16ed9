"""Arithmetic that works alike on one node and on a column of nodes.

Each score is written once, with operators and the few functions here. One changed row is then refreshed with plain
Python numbers, which is far quicker than numpy on a single element, and many rows with numpy. Both give the same
bits, since every operation is exact or correctly rounded.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from tephra_daemon.cache.table import Columns, Ints, NodeTable

Lane = Any
"""A number, or an array of numbers."""


class Ops(NamedTuple):
    min: Callable[[Lane, Lane], Lane]
    max: Callable[[Lane, Lane], Lane]
    floor: Callable[[Lane], Lane]
    sqrt: Callable[[Lane], Lane]


SCALAR = Ops(min, max, math.floor, math.sqrt)
VECTOR = Ops(np.minimum, np.maximum, np.floor, np.sqrt)


class Load(Protocol):
    """The totals of a NodeState, of a whole NodeTable, or of some Rows."""

    @property
    def allocatable(self) -> Mapping[str, Lane]: ...
    @property
    def used(self) -> Mapping[str, Lane]: ...
    @property
    def committed(self) -> Mapping[str, Lane]: ...
    @property
    def held(self) -> Mapping[str, Lane]: ...


LoadScorer = Callable[[Load, Ops], Lane]


class _Picked(dict[str, Ints]):
    def __init__(self, columns: Columns, rows: Ints) -> None:
        self._columns, self._rows = columns, rows

    def __missing__(self, name: str) -> Ints:
        picked = self[name] = self._columns[name][self._rows]
        return picked


_NOTHING: Mapping[str, Lane] = defaultdict(int)


class Rows:
    """`at_rest` says that no pod is terminating and no room is held, which saves reading two of the totals."""

    def __init__(self, table: NodeTable, rows: Ints, *, at_rest: bool = False) -> None:
        self.allocatable = _Picked(table.allocatable, rows)
        self.used = _Picked(table.used, rows)
        self.committed = self.used if at_rest else _Picked(table.committed, rows)
        self.held = _NOTHING if at_rest else _Picked(table.held, rows)


def on_every_node(table: NodeTable, resource: str) -> bool:
    """If so, a scorer need not guard against dividing by zero."""
    return table.derived(("on every node", resource), lambda: bool(table.allocatable[resource].all()))
