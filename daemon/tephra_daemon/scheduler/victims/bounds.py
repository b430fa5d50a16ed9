"""The least that it could cost to free capacity on a node, so that only promising nodes are worked out in full."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from tephra_daemon.cache.capacity import free_on, slots_on
from tephra_daemon.cache.model import Job, NodeState
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.scheduler.framework.preemptor import Order, Victim

MOST_AT_ONCE = 8
"""A node that is to take more pods than this is asked again."""


class LowerBound(NamedTuple):
    """A lower bound on the weight of the victims that let a node take `pods` more pods."""

    weight: int
    order: Order
    row: int
    pods: int


def bounds_on(node: NodeState, shape: Shape, victims: Sequence[Victim], spare: Mapping[Job, int]) -> list[LowerBound]:
    """`victims` are in order of weight. `spare` is the most single pods that a job can lose."""
    if not victims:
        return []
    frees = [victim.frees(node) for victim in victims]
    slots, most = slots_on(node, shape), MOST_AT_ONCE
    fewest, heaviest = [0] * most, [0] * most
    for name, amount in shape.request:
        unused = free_on(node, name) - slots * amount
        if unused >= most * amount:
            continue
        amounts = [freed[name] for freed in frees]
        by_size, by_weight = [0, *accumulate(_largest_first(victims, amounts, spare))], list(accumulate(amounts))
        most = min(most, (unused + by_size[-1]) // amount)
        for index in range(most):
            if (deficit := (index + 1) * amount - unused) > 0:
                fewest[index] = max(fewest[index], bisect_left(by_size, deficit))
                heaviest[index] = max(heaviest[index], bisect_left(by_weight, deficit))
        if most <= 0:
            return []
    weights, order = [0, *accumulate([victim.weight for victim in victims])], victims[0].order
    return [
        LowerBound(victims[heaviest[i]].weight + weights[fewest[i] - 1], order, node.row, i + 1) for i in range(most)
    ]


def _largest_first(victims: Sequence[Victim], amounts: list[int], spare: Mapping[Job, int]) -> list[int]:
    """Without the single pods that are more than their job can spare."""
    counted: dict[Job, int] = {}
    kept = []
    for index in sorted(range(len(amounts)), key=amounts.__getitem__, reverse=True):
        victim = victims[index]
        if not victim.whole:
            count = counted[victim.job] = counted.get(victim.job, 0) + 1
            if count > spare.get(victim.job, count):
                continue
        kept.append(amounts[index])
    return kept
