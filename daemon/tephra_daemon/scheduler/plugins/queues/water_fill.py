"""Weighted max-min fairness in one resource: exact, and within the pools of nodes that each queue can use."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from fractions import Fraction
from math import lcm
from typing import NamedTuple

Amount = Fraction | int
Wants = Mapping[tuple[int, ...], int]
"""What a queue requests, by the pools that could supply it."""

_SOURCE, _SINK = "source", "sink"


class QueueDemand(NamedTuple):
    """A queue's weight, and the bounds on what it deserves of one resource."""

    weight: int
    least: int
    most: int


def water_fill(total: Amount, demands: Sequence[QueueDemand]) -> list[Amount]:
    """Each gets level times weight, kept within its bounds, at the level at which the total is used up."""
    if sum(demand.most for demand in demands) <= total:
        return [demand.most for demand in demands]
    # Levels are counted in units of 1/scale, in which every bend is at a whole number.
    scale = lcm(*{demand.weight for demand in demands})
    bends = [(least * scale // weight, weight) for weight, least, _ in demands]
    bends += [(most * scale // weight, -weight) for weight, _, most in demands]
    level, slope, left = 0, 0, max(0, total - sum([demand.least for demand in demands])) * scale
    for bend, change in sorted(bends):
        if slope > 0 and (bend - level) * slope >= left:
            break
        left -= (bend - level) * slope
        level, slope = bend, slope + change
    top, bottom = (level * slope + left, slope * scale) if slope > 0 else (level, scale)
    return [
        least
        if top * weight <= least * bottom
        else most
        if top * weight >= most * bottom
        else Fraction(top * weight, bottom)
        for weight, least, most in demands
    ]


def fill_pools(capacities: Sequence[int], demands: Sequence[QueueDemand], wants: Sequence[Wants]) -> list[Amount]:
    """As `water_fill`. Queues whose pools cannot supply their amounts share those pools, and the others the rest."""
    amounts: dict[int, Amount] = {}
    groups = [list(range(len(demands)))]
    while groups:
        group = groups.pop()
        supplied, _ = _max_flow(capacities, wants, amounts | {queue: demands[queue].most for queue in group})
        total = max(Fraction(0), supplied - sum(amounts.values()))
        filled = dict(zip(group, water_fill(total, [demands[queue] for queue in group]), strict=True))
        _, unmet = _max_flow(capacities, wants, amounts | filled)
        tight = [queue for queue in group if queue in unmet]
        if 0 < len(tight) < len(group):
            groups += [queue for queue in group if queue not in unmet], tight
        else:
            amounts |= filled
    return [amounts[queue] for queue in range(len(demands))]


def _max_flow(
    capacities: Sequence[int], wants: Sequence[Wants], amounts: Mapping[int, Amount]
) -> tuple[Fraction, set[Hashable]]:
    """The most that the pools can supply of the queues' amounts, and the queues that compete with an unmet one."""
    scale = lcm(*(amount.denominator for amount in amounts.values()))
    left: defaultdict[Hashable, defaultdict[Hashable, int]] = defaultdict(lambda: defaultdict(int))
    for queue, amount in amounts.items():
        left[_SOURCE][queue] = int(amount * scale)
        for pools, wanted in wants[queue].items():
            left[queue][pools] = wanted * scale
            for pool in pools:
                left[pools][f"pool {pool}"] += wanted * scale + 1
                left[f"pool {pool}"][_SINK] = capacities[pool] * scale
    flow = 0
    while _SINK in (reached_from := _reachable(left)):
        path: list[tuple[Hashable, Hashable]] = [(reached_from[_SINK], _SINK)]
        while (start := path[-1][0]) != _SOURCE:
            path.append((reached_from[start], start))
        step = min(left[start][end] for start, end in path)
        for start, end in path:
            left[start][end] -= step
            left[end][start] += step
        flow += step
    return Fraction(flow, scale), set(reached_from)


def _reachable(left: Mapping[Hashable, Mapping[Hashable, int]]) -> dict[Hashable, Hashable]:
    """Breadth first from the source: where each vertex was reached from."""
    reached_from: dict[Hashable, Hashable] = {_SOURCE: _SOURCE}
    line: list[Hashable] = [_SOURCE]
    for start in line:
        for end, amount in left[start].items():
            if amount and end not in reached_from:
                reached_from[end] = start
                line.append(end)
    return reached_from
