"""nodeorder's scorers that read only the node. Each yields its scorer, or nothing if it has nothing to say."""

from collections.abc import Iterator

import numpy as np

from tephra_daemon.cache import node_masks as masks
from tephra_daemon.cache.capacity import Load, ScalarOrArray
from tephra_daemon.cache.shapes import SCORING_NAMES, Shape
from tephra_daemon.cache.table import Floats, Ints, NodeTable
from tephra_daemon.scheduler.placement.score_math import LoadScorer, Ops, added, on_every_node, weighted
from tephra_daemon.scheduler.placement.views import Preference
from tephra_events.model.quantity import CPU, MEMORY

_GPU = "nvidia.com/gpu"
_LEAST_IMAGE_BYTES = 23 * 2**20
_MOST_IMAGE_BYTES = 1000 * 2**20


def requested(table: NodeTable, least_weight: int, most_weight: int) -> Iterator[LoadScorer]:
    everywhere = all(on_every_node(table, name) for name in SCORING_NAMES)

    def score(load: Load, ops: Ops) -> ScalarOrArray:
        least, most, present = [], [], 0
        for name, scoring_name in SCORING_NAMES.items():
            allocatable = divisor = load.allocatable[name]
            used = ops.min(load.with_reserved[scoring_name], allocatable)
            if not everywhere:
                divisor, present = ops.max(allocatable, 1), present + (allocatable > 0)
            if least_weight:
                least.append((allocatable - used) * 100 // divisor)
            if most_weight:
                most.append(used * 100 // divisor)
        present = len(SCORING_NAMES) if everywhere else ops.max(present, 1)
        total = weighted(added(least) // present, least_weight) if least_weight else 0
        return total + weighted(added(most) // present, most_weight) if most_weight else total

    if least_weight or most_weight:
        yield score


def balanced(shape: Shape, table: NodeTable, weight: int) -> Iterator[LoadScorer]:
    names = [name for name in (CPU, MEMORY, _GPU) if name != _GPU or shape.amounts[name]]
    counted = [(name, shape.amounts[name], on_every_node(table, name)) for name in names]
    # A node that lacks what the pod requests has no capacity for it, so its score is never read.
    all_present = all(amount or everywhere for _, amount, everywhere in counted)

    def score(load: Load, ops: Ops) -> ScalarOrArray:
        fractions = []
        for name, amount, everywhere in counted:
            allocatable = load.allocatable[name]
            used = (
                load.with_reserved[name] if amount and load.at_rest else ops.min(load.with_reserved[name], allocatable)
            )
            fractions.append(used / (allocatable if everywhere else ops.max(allocatable, 1)))
        if all_present:
            deviation = _deviation_of_all(fractions, ops)
        else:
            deviation = _deviation(fractions, [load.allocatable[name] > 0 for name in names], ops)
        return weighted(ops.floor((1.0 - deviation) * 100.0), weight)

    if weight and any(amount for _, amount, _ in counted):
        yield score


def _deviation_of_all(fractions: list[ScalarOrArray], ops: Ops) -> ScalarOrArray:
    """`_deviation` with none absent. It gives the same bits in half the steps."""
    if len(fractions) == 2:
        return abs(fractions[0] - fractions[1]) / 2
    mean = (fractions[0] + fractions[1] + fractions[2]) / 3
    first, second, third = fractions[0] - mean, fractions[1] - mean, fractions[2] - mean
    return ops.sqrt((first * first + second * second + third * third) / 3)


def _deviation(fractions: list[ScalarOrArray], present: list[ScalarOrArray], ops: Ops) -> ScalarOrArray:
    """The population standard deviation of those that are present. The others are zero."""
    if len(fractions) == 2:
        return abs(fractions[0] - fractions[1]) / 2 * (present[0] & present[1])
    count = ops.max(0 + present[0] + present[1] + present[2], 1)
    mean = (fractions[0] + fractions[1] + fractions[2]) / count
    squares = 0.0
    for fraction, there in zip(fractions, present, strict=True):
        distance = fraction - mean
        squares = squares + distance * distance * there
    return ops.sqrt(squares / count)


def image_locality(shape: Shape, table: NodeTable, weight: int) -> Iterator[Floats]:
    """An image counts for less the fewer nodes have it, so that pods do not all herd to one node."""
    names = (name if ":" in name.rpartition("/")[2] else f"{name}:latest" for name in shape.images)
    holders = [table.images()[name] for name in names if name in table.images()]
    if not (weight and holders):
        return
    total = np.zeros(table.size)
    for sizes in holders:
        total[list(sizes)] += np.floor(np.array(list(sizes.values()), np.float64) * (len(sizes) / table.size))
    most = _MOST_IMAGE_BYTES * len(shape.images)
    yield 100 * (np.clip(total, _LEAST_IMAGE_BYTES, most) - _LEAST_IMAGE_BYTES) // (most - _LEAST_IMAGE_BYTES) * weight


def node_affinity(shape: Shape, table: NodeTable, weight: int) -> Iterator[Preference]:
    raw = np.zeros(table.size, np.int64)
    for term in shape.constraints.preferred_nodes:
        raw += masks.term_mask(term, table) * max(term.weight, 0)
    if weight and raw.any():
        yield lambda rows: _percent_of_most(raw[rows]) * weight


def taints(shape: Shape, table: NodeTable, weight: int) -> Iterator[Preference]:
    raw = masks.untolerated_counts(shape.constraints, table, lambda taint: not masks.repels(taint))
    if weight and raw.any():
        yield lambda rows: (100 - _percent_of_most(raw[rows])) * weight


def _percent_of_most(raw: Ints) -> Floats:
    return (raw * 100 // max(int(raw.max()), 1)).astype(np.float64)
