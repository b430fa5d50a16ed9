"""Queues share the cluster by weight, and none is allocated more than it deserves."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from tephra_daemon.cache.model import QueueState
from tephra_daemon.cache.resources import Resources, clamped
from tephra_daemon.scheduler.framework.demand import Demand
from tephra_daemon.scheduler.framework.preemptor import Preemptor, Victim
from tephra_daemon.scheduler.framework.quota import Deserved, Limit
from tephra_daemon.scheduler.plugins.queues.base import QueuePlugin, spec_of
from tephra_events.model.quantity import PODS


class QueueDemand(NamedTuple):
    """A queue's weight, and the bounds on what it deserves of one resource."""

    weight: int
    least: int
    most: int


class Proportion(QueuePlugin):
    """Volcano's proportion plugin. Deserved is the exact weighted water-fill."""

    name = "proportion"
    summary = "Shares the cluster by queue `weight`; a queue gets no more than its share"

    def open(self, demand: Demand) -> None:
        super().open(demand)
        self._deserved: dict[QueueState, dict[str, Fraction | int]] = {}
        self._divided = False
        if demand.cluster.waiting:
            self._divide()

    def deserved(self, queue: QueueState) -> Deserved:
        if not self._divided:
            self._divide()  # nothing waits, so only a report or a metric asks
        return self._deserved.get(queue, {})

    def allowance(self, queue: QueueState, resource: str) -> int:
        return math.floor(self.deserved(queue).get(resource, 0))

    def max_limits(self, queue: QueueState) -> Sequence[Limit]:
        return self._with_capability(
            queue, {name: self.ceiling(queue, name) for name in queue.requested if name != PODS}
        )

    def overused(self, queue: QueueState) -> bool:
        for name, amount in self.deserved(queue).items():
            if queue.allocated[name] * amount.denominator < amount.numerator:
                return False
        return True

    def may_lose(self, queue: QueueState) -> bool:
        return any(amount > self.allowance(queue, name) for name, amount in queue.allocated.items())

    def can_give_up(self, preemptor: Preemptor, victim: Victim, allocated: Resources) -> bool:
        """Unlike in Volcano, the queue must be over in something that the victim uses, or its going mends nothing."""
        return any(allocated[name] > self.allowance(victim.queue, name) for name in victim.request)

    def _divide(self) -> None:
        queues = [queue for queue in self.cluster.queues.values() if queue.spec and queue.jobs]
        requests = [self.demand.requested(queue) for queue in queues]
        guarantees = [clamped(spec_of(queue).guarantee) for queue in queues]
        self._deserved, self._divided = {queue: {} for queue in queues}, True
        for name in sorted({name for amounts in (*requests, *guarantees) for name in amounts}):
            demands = [
                QueueDemand(
                    spec_of(queue).weight, least[name], max(least[name], min(self.ceiling(queue, name), wanted[name]))
                )
                for queue, wanted, least in zip(queues, requests, guarantees, strict=True)
            ]
            for queue, amount in zip(queues, water_fill(self.demand.total[name], demands), strict=True):
                if amount:
                    self._deserved[queue][name] = amount


def water_fill(total: int, demands: Sequence[QueueDemand]) -> list[Fraction | int]:
    """Each gets level times weight, kept within its bounds, at the level at which the total is used up."""
    if sum(demand.most for demand in demands) <= total:
        return [demand.most for demand in demands]
    bends = sorted(
        (Fraction(bound, demand.weight), sign * demand.weight)
        for demand in demands
        for bound, sign in ((demand.least, 1), (demand.most, -1))
    )
    level, slope = Fraction(0), 0
    left = Fraction(max(0, total - sum(demand.least for demand in demands)))
    for bend, change in bends:
        if slope > 0 and (bend - level) * slope >= left:
            level += left / slope
            break
        left -= (bend - level) * slope
        level, slope = bend, slope + change
    return [max(Fraction(demand.least), min(level * demand.weight, Fraction(demand.most))) for demand in demands]
