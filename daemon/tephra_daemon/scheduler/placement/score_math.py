"""Arithmetic that works alike on one node and on a column of nodes.

Each score is written once, with operators and the few functions here. One changed row is then refreshed with plain
Python numbers, which is far quicker than numpy on a single element, and many rows with numpy. Both give the same
bits, since every operation is exact or correctly rounded.
"""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from operator import add, and_
from typing import NamedTuple

import numpy as np

from tephra_daemon.cache.capacity import Load, ScalarOrArray
from tephra_daemon.cache.table import NodeTable


class Ops(NamedTuple):
    """The functions that differ between numbers and arrays."""

    min: Callable[[ScalarOrArray, ScalarOrArray], ScalarOrArray]
    max: Callable[[ScalarOrArray, ScalarOrArray], ScalarOrArray]
    floor: Callable[[ScalarOrArray], ScalarOrArray]
    sqrt: Callable[[ScalarOrArray], ScalarOrArray]


SCALAR = Ops(min, max, math.floor, math.sqrt)
VECTOR = Ops(np.minimum, np.maximum, np.floor, np.sqrt)


LoadScorer = Callable[[Load, Ops], ScalarOrArray]


def weighted(value: ScalarOrArray, weight: float) -> ScalarOrArray:
    """Most weights are 1, and each step costs as much on a few nodes as on hundreds."""
    return value if weight == 1 else value * weight


def added(values: Iterable[ScalarOrArray]) -> ScalarOrArray:
    """From left to right. Python's `sum` rounds floats differently from one version to the next."""
    return reduce(add, values)


def if_it_fits_now(score: ScalarOrArray, load: Load, names: Iterable[str]) -> ScalarOrArray:
    """Zero where terminating pods still hold some of these resources that the pod needs."""
    if load.at_rest:
        return score
    return score * reduce(and_, [load.used[name] <= load.allocatable[name] for name in names])


def on_every_node(table: NodeTable, resource: str) -> bool:
    """If so, a scorer need not guard against dividing by zero."""
    return table.derived(("on every node", resource), lambda: bool(table.allocatable[resource].all()))
