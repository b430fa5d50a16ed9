"""Queues share the cluster by weight. What no queue can use within its share is lent to the others."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tephra_daemon.cache.model import QueueState
from tephra_daemon.cache.resources import Resources
from tephra_daemon.cache.table import Mask
from tephra_daemon.scheduler.framework.demand import Demand
from tephra_daemon.scheduler.framework.node_pools import NodePools
from tephra_daemon.scheduler.framework.preemptor import Preemptor
from tephra_daemon.scheduler.framework.quota import Deserved, Limit, exceeded
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_daemon.scheduler.plugins.queues.base import QueuePlugin, spec_of
from tephra_daemon.scheduler.plugins.queues.set_aside import guarantee_of
from tephra_daemon.scheduler.plugins.queues.shifts import UNSHIFTED
from tephra_daemon.scheduler.plugins.queues.water_fill import Amount, QueueDemand, Wants, fill_pools, water_fill
from tephra_daemon.scheduler.waits import Wait, without_pods
from tephra_events.fields import Fields
from tephra_events.model.quantity import PODS
from tephra_events.model.reasons import Reason


class _Requests(NamedTuple):
    """What a queue asks for: by the pools that could supply it, and on nodes that are in no pool."""

    by_pools: list[tuple[tuple[int, ...], Resources]]
    outside: Resources
    guarantee: Resources


class _Asked:
    """A queue's requests, and its demand for each resource. It is kept for as long as its inputs stay the same."""

    def __init__(self, inputs: object, requests: _Requests) -> None:
        self.inputs, self.requests = inputs, requests
        totals = (*(total for _, total in requests.by_pools), requests.outside, requests.guarantee)
        self.names = {name for total in totals for name in total}
        self.demands: dict[str, tuple[QueueDemand, Wants, int]] = {}
        """With what it wants of the pools, and what it runs outside them."""


class Proportion(QueuePlugin):
    """Volcano's proportion plugin. Deserved is the exact weighted water-fill of the capacity that queues can use."""

    name = "proportion"
    summary = "Shares the cluster by queue `weight`, and lends what a queue cannot use"
    borrowers_go_last = reclaims_within_deserved = True

    def __init__(self, arguments: Fields) -> None:
        self._asked: dict[QueueState, _Asked] = {}
        self._divided: dict[QueueState, _Asked] = {}
        """What the queues asked for as the session opened, in name order."""
        self._basis: object = None
        self._last: tuple[object, dict[QueueState, dict[str, Amount]]] = None, {}
        self._dedicated: dict[QueueState, Mask] = {}
        self._beyond_weight: dict[QueueState, list[str]] = {}
        """The resources of which a queue deserves more than its weight gives, since others cannot use its nodes."""

    def open(self, demand: Demand) -> None:
        self._deserved: dict[QueueState, dict[str, Amount]] | None = None
        super().open(demand)
        if demand.cluster.waiting:
            self._deserved = self._divide()
        else:
            self._whole_deserved = {}

    def deserved(self, queue: QueueState) -> Deserved:
        if self._deserved is None:  # it is put off if nothing waits, since then only a report or a metric asks
            self._deserved = self._divide()
        return self._deserved.get(queue, {})

    def allowance(self, queue: QueueState, resource: str) -> int:
        lends = self.cluster.settings.lend_shares
        return self.ceiling(queue, resource) if lends else self.whole_deserved(queue)[resource]

    def within_deserved(self, queue: QueueState, request: Mapping[str, int]) -> bool:
        allocated, deserved = queue.allocated, self.whole_deserved(queue)
        return not [
            name for name, amount in request.items() if allocated[name] + amount > deserved[name] and name != PODS
        ]

    def preferred_nodes(self, queue: QueueState, request: Mapping[str, int]) -> Mask | None:
        names = self._beyond_weight.get(queue, ())
        return self._dedicated.get(queue) if any(name in request for name in names) else None

    def max_limits(self, queue: QueueState) -> Sequence[Limit]:
        return self._with_capability(
            queue, {name: self.ceiling(queue, name) for name in queue.requested if name != PODS}
        )

    def overused(self, queue: QueueState) -> bool:
        for name, amount in self.deserved(queue).items():
            if queue.allocated[name] * amount.denominator < amount.numerator:
                return False
        return True

    def may_reclaim(self, preemptor: Preemptor) -> Wait | None:
        queue, wanted = preemptor.queue, without_pods(preemptor.request)
        deserved = self.deserved_with(preemptor, queue)
        share = Limit(Reason.QUEUE_SHARE, {name: int(deserved.get(name, 0)) for name in wanted}, hard=False)
        refusal = super().may_reclaim(preemptor)
        if refusal and refusal.reason is not Reason.QUEUE_SHARE:
            return refusal
        if preemptor.beyond_demand:
            refusal = None  # it rests on a share that leaves out part of the request
        return exceeded(queue.name, [share], preemptor.queue_kept, wanted) or refusal

    def deserved_with(self, preemptor: Preemptor, queue: QueueState) -> Deserved:
        deserved = self.deserved(queue)
        if not preemptor.beyond_demand:
            return deserved
        requests, pools = self._divided[queue].requests, self.demand.pools
        more = pools.open_to.get((queue, preemptor.tasks[0].shape.selection), ()), preemptor.beyond_demand
        asked = self._divided | {queue: _Asked(None, requests._replace(by_pools=[*requests.by_pools, more]))}
        index = list(asked).index(queue)
        return {**deserved, **{name: self._fill(name, asked)[0][index] for name in preemptor.beyond_demand}}

    def may_lose(self, queue: QueueState) -> bool:
        deserved = self.whole_deserved(queue)
        return bool([name for name, amount in queue.allocated.items() if amount > deserved[name]])

    def can_give_up(self, preemptor: Preemptor, victim: Victim, allocated: Resources) -> bool:
        """Unlike in Volcano, the queue must be over in something that the victim uses, or the eviction is useless."""
        deserved = self.whole_deserved(victim.queue)
        return any(allocated[name] > deserved[name] for name in victim.request)

    def _divide(self) -> dict[QueueState, dict[str, Amount]]:
        pools, cluster = self.demand.pools, self.cluster
        if (basis := (pools.layout, cluster.queue_tree, self.demand.total)) != self._basis:
            self._basis, self._asked = basis, {}
        asked = {queue: self._asked_by(queue) for _, queue in sorted(cluster.queues.items()) if queue.spec}
        self._divided = asked
        if self.shifts:
            self.shifts.among(
                {queue: spec_of(queue).weight for queue in asked}, self.demand.total[self.shifts.resource]
            )
        if (inputs := (asked, cluster.foreign_moves, self.shifts.factors)) != self._last[0]:
            names = sorted(set().union(*[one.names for one in asked.values()]))
            self._last = inputs, self._fill_all(names, {queue: one for queue, one in asked.items() if one.names})
        return self._last[1]

    def _asked_by(self, queue: QueueState) -> _Asked:
        demand, known = self.demand, self._asked.get(queue)
        requested, expected, outside = (
            demand.requested_on(queue),
            demand.expected(queue),
            demand.pools.outside.get(queue),
        )
        if known is None or known.inputs != (requested, expected, outside):
            copy = {selection: Resources(amounts) for selection, amounts in requested.items()}
            known = self._asked[queue] = _Asked((copy, expected, outside), self._requests(queue))
        return known

    def _fill_all(self, names: list[str], asked: dict[QueueState, _Asked]) -> dict[QueueState, dict[str, Amount]]:
        deserved: dict[QueueState, dict[str, Amount]] = {queue: {} for queue in asked}
        self._beyond_weight, self._whole_deserved = {}, {}
        for name in names:
            for queue, amount, by_weight in zip(asked, *self._fill(name, asked), strict=True):
                if amount:
                    deserved[queue][name] = amount
                if amount is not by_weight and amount > by_weight:
                    self._beyond_weight.setdefault(queue, []).append(name)
        requests = {queue: one.requests for queue, one in asked.items()} if self._beyond_weight else {}
        self._dedicated = _dedicated(self.demand.pools, requests) if requests else {}
        return deserved

    def _requests(self, queue: QueueState) -> _Requests:
        """Pods that are yet to be made are taken to use the pools that the queue's other pods can, or else any."""
        pools, outside = self.demand.pools, Resources()
        running_outside, by_pools = pools.outside.get(queue, {}), []
        for selection, amounts in self.demand.requested_on(queue).items():
            outside.add(running_outside.get(selection, {}).items())
            by_pools.append((pools.open_to[queue, selection], amounts.less(running_outside.get(selection, {}))))
        if expected := self.demand.expected(queue):
            by_pools.append((tuple(sorted({pool for some, _ in by_pools for pool in some})) or pools.all, expected))
        return _Requests(by_pools, outside, guarantee_of(queue))

    def _demand_of(self, queue: QueueState, asked: _Asked, name: str) -> tuple[QueueDemand, Wants, int]:
        """What runs outside the pools cannot be shared, so a queue deserves at least that."""
        requests, everywhere, wanted = asked.requests, self.demand.pools.all, dict[tuple[int, ...], int]()
        for some, amounts in requests.by_pools:
            if some and amounts[name] > 0:
                wanted[some] = wanted.get(some, 0) + amounts[name]
        outside = requests.outside[name]
        least, total = max(requests.guarantee[name], outside), sum(wanted.values()) + outside
        if least > total:
            wanted[everywhere] = wanted.get(everywhere, 0) + least - total
        most = max(least, min(self.ceiling(queue, name), total))
        asked.demands[name] = QueueDemand(spec_of(queue).weight, least, most), wanted, outside
        return asked.demands[name]

    def _fill(self, name: str, asked: dict[QueueState, _Asked]) -> tuple[list[Amount], list[Amount]]:
        """What each queue deserves, and what it would if all could use every node."""
        capacities = list(self.demand.pools.capacities(name))
        found = [one.demands.get(name) or self._demand_of(queue, one, name) for queue, one in asked.items()]
        demands = [demand for demand, _, _ in found]
        total = sum(capacities) + sum([outside for _, _, outside in found])
        if factors := self.shifts.factors:
            demands = _shifted(total, demands, [factors.get(queue, UNSHIFTED) for queue in asked])
        by_weight = water_fill(total, demands)
        if len(capacities) <= 1:
            return by_weight, by_weight
        wants = []
        for _, wanted, outside in found:
            wants.append({**wanted, (len(capacities),): outside} if outside else wanted)
            capacities += [outside] if outside else []
        return fill_pools(capacities, demands, wants), by_weight


def _shifted(total: int, demands: list[QueueDemand], factors: list[int]) -> list[QueueDemand]:
    """A queue whose factor is zero deserves its guarantee, and what the others leave."""
    pairs = list(zip(demands, factors, strict=True))
    left = max(0, total - sum([demand.most if factor else demand.least for demand, factor in pairs]))
    return [
        QueueDemand(weight * factor, least, most) if factor else QueueDemand(weight, least, min(most, least + left))
        for (weight, least, most), factor in pairs
    ]


def _dedicated(pools: NodePools, asked: Mapping[QueueState, _Requests]) -> dict[QueueState, Mask]:
    """The nodes that only one queue can use, for the queues that can use others too."""
    usable = {queue: {pool for some, _ in requests.by_pools for pool in some} for queue, requests in asked.items()}
    users = Counter(pool for some in usable.values() for pool in some)
    own = {queue: {pool for pool in some if users[pool] == 1} for queue, some in usable.items()}
    return {queue: pools.mask(some) for queue, some in own.items() if some and some != usable[queue]}
