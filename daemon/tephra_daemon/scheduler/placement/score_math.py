"""Arithmetic that works alike on one node and on a column of nodes.

Each score is written once, with operators and the few functions here. One changed row is then refreshed with plain
Python numbers, which is far quicker than numpy on a single element, and many rows with numpy. Both give the same
bits, since every operation is exact or correctly rounded.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from operator import add, and_
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from tephra_daemon.cache.table import NodeTable

ScalarOrArray = Any
"""A number, or an array of numbers."""


class Ops(NamedTuple):
    min: Callable[[ScalarOrArray, ScalarOrArray], ScalarOrArray]
    max: Callable[[ScalarOrArray, ScalarOrArray], ScalarOrArray]
    floor: Callable[[ScalarOrArray], ScalarOrArray]
    sqrt: Callable[[ScalarOrArray], ScalarOrArray]


SCALAR = Ops(min, max, math.floor, math.sqrt)
VECTOR = Ops(np.minimum, np.maximum, np.floor, np.sqrt)


class Load(Struct):
    """One node, or several, as it would be with one more pod of a shape. A score counts only where that has room."""

    allocatable: Mapping[str, ScalarOrArray]
    used: Mapping[str, ScalarOrArray]
    """By the pods on it now, terminating ones included, and the new one."""
    claimed: Mapping[str, ScalarOrArray]
    """`used`, and the room that reservations hold."""
    at_rest: bool
    """No pod is terminating and no room is held, so neither total is above `allocatable` in what the pod requests."""


LoadScorer = Callable[[Load, Ops], ScalarOrArray]


def weighted(lane: ScalarOrArray, weight: float) -> ScalarOrArray:
    """Most weights are 1, and each step costs as much on a few nodes as on hundreds."""
    return lane if weight == 1 else lane * weight


def added(lanes: Iterable[ScalarOrArray]) -> ScalarOrArray:
    """From left to right. Python's `sum` rounds floats differently from one version to the next."""
    return reduce(add, lanes)


def if_it_fits_now(score: ScalarOrArray, load: Load, names: Iterable[str]) -> ScalarOrArray:
    """Zero where terminating pods still hold some of these resources that the pod needs."""
    if load.at_rest:
        return score
    return score * reduce(and_, [load.used[name] <= load.allocatable[name] for name in names])


def on_every_node(table: NodeTable, resource: str) -> bool:
    """If so, a scorer need not guard against dividing by zero."""
    return table.derived(("on every node", resource), lambda: bool(table.allocatable[resource].all()))
