"""How past use shifts the shares of sibling queues, under the fairshare plugin's `queueShift`.

A queue's *excess* is how much more it has used than its part of what its siblings and it have used together, as a
fraction of what they could have. Its *factor* is 1 - queueShift * excess / (w * (1 - w)), where w is that part. So two
queues give way to each other at the same excess, whatever their weights, and a short history shifts little.
"""

from collections.abc import Mapping
from math import fsum

from tephra_daemon.cache.decay import mean_life_s
from tephra_daemon.cache.features.past_use import PastUses
from tephra_daemon.cache.model import QueueState
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.framework.demand import Demand

UNSHIFTED = 100
"""Factors are whole percentages."""
_MOST = 100 * UNSHIFTED


class Shifts:
    """The factors of one session."""

    def __init__(self, demand: Demand, now_us: int) -> None:
        settings = demand.cluster.settings.fair_share
        self._demand, self._settings = demand, settings if settings and settings.queue_shift else None
        self._used = PastUses.of(demand.cluster).of_queues(now_us) if self._settings else {}
        self.resource = settings.resource if settings else ""
        self.factors: dict[QueueState, int] = {}
        """Of the queues that compete, as far as they have been asked for."""

    def __bool__(self) -> bool:
        return self._settings is not None

    def among(
        self, weights: Mapping[QueueState, int], capacity: int, *, with_subtrees: bool = False
    ) -> dict[QueueState, int]:
        """For the siblings that have a weight and ask for the resource. `capacity` is what they share."""
        below = self._demand.cluster.queue_tree.below if with_subtrees else {}
        members = {queue: below.get(queue, (queue,)) for queue, weight in weights.items() if weight > 0}
        used = {
            queue: fsum(self._used.get(one.name, 0.0) for one in queues)
            for queue, queues in members.items()
            if any(self._demand.requested(one)[self.resource] for one in queues)
        }
        if not (self._settings and capacity and len(used) > 1):
            return {}
        total_weight, total_used = sum(weights[queue] for queue in used), fsum(used.values())
        most_used, factors = capacity * mean_life_s(self._settings.half_life_us), {}
        for queue, seconds in used.items():
            part = weights[queue] / total_weight
            excess = (seconds - part * total_used) / most_used
            shift = self._settings.queue_shift * excess / max(part * (1 - part), 2**-60)
            factors[queue] = max(0, min(round(UNSHIFTED * (1 - shift)), _MOST))
        self.factors |= factors
        return factors


def shifted_amounts(
    above: Mapping[QueueState, Resources], factors: Mapping[QueueState, int]
) -> dict[QueueState, Resources]:
    """What the queues with factors deserve above their guarantees, divided anew. Each resource's sum stays."""
    shifted = {queue: Resources(amounts) for queue, amounts in above.items()}
    for name in {name for queue in factors for name in above[queue]}:
        total = sum(above[queue][name] for queue in factors)
        if weighted := sum(above[queue][name] * factor for queue, factor in factors.items()):
            for queue, factor in factors.items():
                shifted[queue][name] = (2 * total * above[queue][name] * factor + weighted) // (2 * weighted)
    return shifted
