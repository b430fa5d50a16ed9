"""The least that it could cost to free capacity on a node, so that only promising nodes are worked out in full."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import accumulate

from tephra_daemon.cache.capacity import free_on, slots_on
from tephra_daemon.cache.model import BOUND, Job, NodeState
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_daemon.scheduler.placement.selections import total_request

MOST_AT_ONCE = 8
"""A node that is to take more pods than this is asked again."""


def least_weights(
    node: NodeState, shape: Shape, victims: Sequence[Victim], weights: Sequence[int], spare: Mapping[Job, int]
) -> list[int]:
    """Lower bounds on the weight of the victims that let the node take one more pod, two more, and so on.

    `victims` are in order of weight. `spare` is the most single pods that a job can lose.
    """
    if shape.devices:
        return _by_devices(node, shape, victims, weights)
    frees = [victim.frees(node) for victim in victims]
    slots, most = slots_on(node, shape), MOST_AT_ONCE
    if len(victims) == 1:
        return [weights[0]] * min(slots_on(node, shape, frees[0]) - slots, most)
    fewest, heaviest = [0] * most, [0] * most
    for name, amount in shape.request:
        unused = free_on(node, name) - slots * amount
        if unused >= most * amount:
            continue
        amounts = [freed[name] for freed in frees]
        by_weight = list(accumulate(amounts))
        if not amounts or unused + by_weight[-1] < amount:
            return []
        by_size = [0, *accumulate(_largest_first(victims, amounts, spare))]
        most = min(most, (unused + by_size[-1]) // amount)
        for index in range(most):
            if (deficit := (index + 1) * amount - unused) > 0:
                fewest[index] = max(fewest[index], bisect_left(by_size, deficit))
                heaviest[index] = max(heaviest[index], bisect_left(by_weight, deficit))
    sums = [0, *accumulate(weights)]
    return [weights[heaviest[index]] + sums[fewest[index] - 1] for index in range(most)]


def slots_after(node: NodeState, shape: Shape, victims: Sequence[Victim]) -> int:
    """Their pods on other nodes count too, since those may share a device with one on this node."""
    gone = {task: None for victim in victims for task in victim.tasks if task.status is BOUND}
    return slots_on(node, shape, total_request([task for task in gone if task.node is node]), gone)


def _by_devices(node: NodeState, shape: Shape, victims: Sequence[Victim], weights: Sequence[int]) -> list[int]:
    """If the lightest few victims together are not enough, any set that is has a heavier one."""

    def gain(count: int) -> int:
        return slots_after(node, shape, victims[:count]) - slots

    slots = slots_on(node, shape)
    if (most := min(gain(len(victims)), MOST_AT_ONCE)) <= 0:
        return []
    return [weights[bisect_left(range(1, len(victims)), 1, key=gain)]] * most


def _largest_first(victims: Sequence[Victim], amounts: list[int], spare: Mapping[Job, int]) -> list[int]:
    """Without the single pods that are more than their job can spare."""
    if not spare:
        return sorted(amounts, reverse=True)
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


def weights_per_pod(weights: Sequence[int], most: int) -> list[int]:
    """From a node's least weights, the least for each pod that it could take. Past the last it may take `most` more."""
    each = [weight // pods for pods, weight in enumerate(weights, 1)]
    return each + each[-1:] * (most - 1) if len(each) == MOST_AT_ONCE else each
