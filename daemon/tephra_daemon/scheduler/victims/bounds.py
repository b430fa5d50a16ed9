"""The least that it could cost to free room on a node, so that only promising nodes are worked out in full."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from tephra_daemon.cache.model import Job, NodeState
from tephra_daemon.cache.resources import Resources
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.scheduler.victims.claim import Order, Victim

MOST_AT_ONCE = 8
"""A node that is to take more pods than this is asked again."""


class Bound(NamedTuple):
    """Room for `pods` more pods than the node has room for now weighs at least `weight`."""

    weight: int
    order: Order
    row: int
    pods: int


def slots_on(node: NodeState, shape: Shape, freed: Resources | None = None) -> int:
    """How many pods of the shape the node will have room for."""
    slots = min(
        (node.allocatable[name] - node.committed[name] + (freed[name] if freed else 0)) // amount
        for name, amount in shape.request
    )
    return max(slots, 0)


def deficit_on(node: NodeState, shape: Shape, pods: int) -> dict[str, int]:
    """What must be freed for the node to have room for this many pods in all."""
    short = ((name, pods * amount + node.committed[name] - node.allocatable[name]) for name, amount in shape.request)
    return {name: amount for name, amount in short if amount > 0}


def bounds_on(node: NodeState, shape: Shape, victims: Sequence[Victim], spare: Mapping[Job, int]) -> list[Bound]:
    """`victims` are in order of weight. `spare` is the most single pods that a job can lose."""
    frees = [victim.frees(node) for victim in victims]
    weights = [0, *accumulate(victim.weight for victim in victims)]
    sums: dict[str, tuple[list[int], list[int]]] = {}
    room = slots_on(node, shape)
    bounds: list[Bound] = []
    for pods in range(1, MOST_AT_ONCE + 1):
        fewest = heaviest = 0
        for name, deficit in deficit_on(node, shape, room + pods).items():
            if name not in sums:
                amounts = [freed[name] for freed in frees]
                sums[name] = list(accumulate(_largest_first(victims, amounts, spare))), list(accumulate(amounts))
            by_size, by_weight = sums[name]
            if not by_size or by_size[-1] < deficit:
                return bounds
            fewest = max(fewest, bisect_left(by_size, deficit) + 1)
            heaviest = max(heaviest, bisect_left(by_weight, deficit))
        bounds.append(Bound(victims[heaviest].weight + weights[fewest - 1], victims[0].order, node.row, pods))
    return bounds


def _largest_first(victims: Sequence[Victim], amounts: list[int], spare: Mapping[Job, int]) -> list[int]:
    """Without the single pods that are more than their job can spare."""
    counted: Counter[Job] = Counter()
    kept = []
    for index in sorted(range(len(amounts)), key=amounts.__getitem__, reverse=True):
        victim = victims[index]
        counted[victim.job] += not victim.whole
        if victim.whole or counted[victim.job] <= spare.get(victim.job, len(victims)):
            kept.append(amounts[index])
    return kept
