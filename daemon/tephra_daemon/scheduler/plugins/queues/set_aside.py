"""Free capacity that is set aside against all borrowers together: unused guarantees, and what coming pods need."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from tephra_daemon.cache.model import QueueState
from tephra_daemon.cache.queue_tree import ROOT
from tephra_daemon.cache.resources import Resources, clamped
from tephra_daemon.scheduler.framework.demand import Demand
from tephra_daemon.scheduler.framework.quota import ADMISSION, GUARANTEE, RESTART, Limit, Subtree
from tephra_events.model.quantity import PODS
from tephra_events.model.reasons import Reason


class _Total:
    """An amount for each queue, and their sum."""

    def __init__(self) -> None:
        self._by_queue: dict[QueueState, Mapping[str, int]] = {}
        self.sum = Resources()

    def set(self, queue: QueueState, amounts: Mapping[str, int]) -> None:
        if amounts != (old := self._by_queue.get(queue, {})):
            self.sum.add(old.items(), -1)
            self.sum.add(amounts.items())
            self._by_queue[queue] = amounts

    def of_others_than(self, queue: QueueState) -> Resources:
        own = self._by_queue.get(queue, {})
        return Resources({name: rest for name, amount in self.sum.items() if (rest := amount - own.get(name, 0)) > 0})


class SetAsides:
    """The limits that follow from what other queues are owed. They change with every placement."""

    def __init__(self, demand: Demand, guaranteed: Resources, deserved: Callable[[QueueState], Resources]) -> None:
        self._demand, self._deserved = demand, deserved
        self._queues = [queue for queue in demand.cluster.queues.values() if queue.spec]
        self._guaranteed = [queue for queue in self._queues if guarantee_of(queue)] if guaranteed else []
        # A guarantee may be meant for nodes that only its queue's pods tolerate, and that queue may have none just now.
        self.capacity = {name: demand.pools.total(name) + demand.pools.unused(name) for name in guaranteed}
        """Of the cluster, in the resources of which something is guaranteed."""
        self._shared = Resources()
        """What the pools have, by resource, once it has been asked for."""
        self._admitted: tuple[int, dict[QueueState, Resources]] = -1, {}
        self._allocated, self._owed = _Total(), {why: _Total() for why in (GUARANTEE, RESTART, ADMISSION)}
        self._versions: dict[QueueState, int] = {}
        self._moves, self._limits = -1, dict[QueueState, list[Limit]]()
        self._coming: tuple[Mapping[QueueState, Resources], ...] = {}, {}

    def of_cluster(self, queue: QueueState) -> list[Limit]:
        """For queues without a hierarchy."""
        limits = []
        if self._guaranteed and (unused := self._current(GUARANTEE).of_others_than(queue)):
            limits.append(set_aside(GUARANTEE, self._all(queue), self.capacity, unused, guarantee_of(queue)))
        return limits + self.for_coming_pods(queue)

    def for_coming_pods(self, queue: QueueState) -> list[Limit]:
        """A job that borrowed this capacity would be reclaimed as soon as those pods have been made (law 16)."""
        if not (self._demand.restarting or self._demand.admitted_podless):
            return []
        self._catch_up()
        if queue not in self._limits:
            limits = self._limits[queue] = []
            for why, coming in zip((RESTART, ADMISSION), self._coming, strict=True):
                if coming and (amounts := self._owed[why].of_others_than(queue)):
                    for name in amounts.keys() - self._shared.keys():
                        self._shared[name] = self._demand.pools.total(name)
                    limits.append(set_aside(why, self._all(queue), self._shared, amounts, self._deserved(queue)))
        return self._limits[queue]

    def _current(self, why: str) -> _Total:
        self._catch_up()
        return self._owed[why]

    def _catch_up(self) -> None:
        """Only the queues that have changed are counted again."""
        restarting, admitted, versions = self._demand.restarting, self._admitted_without_pods(), self._versions
        if restarting is not self._coming[0] or admitted is not self._coming[1]:
            if admitted and not self._coming[1]:
                versions.clear()
            for old, new in zip(self._coming, (restarting, admitted), strict=True):
                for queue in () if old is new else (*old, *new):
                    if old.get(queue) != new.get(queue):
                        versions.pop(queue, None)
        elif self._moves == self._demand.cluster.moves:
            return
        self._moves, self._coming, self._limits = self._demand.cluster.moves, (restarting, admitted), {}
        for queue in [queue for queue in self._queues if versions.get(queue) != queue.version]:
            versions[queue] = queue.version
            self._count(queue, restarting.get(queue), admitted.get(queue))

    def _count(self, queue: QueueState, restarting: Resources | None, admitted: Resources | None) -> None:
        self._allocated.set(queue, dict(queue.allocated))
        if self._guaranteed:
            self._owed[GUARANTEE].set(queue, guarantee_of(queue).less(queue.allocated).present())
        owed = self._within_deserved(queue, restarting)
        self._owed[RESTART].set(queue, owed)
        if self._demand.admitted_podless:
            owed = self._within_deserved(queue, _sum((restarting or {}, admitted))) if admitted else owed
            self._owed[ADMISSION].set(queue, owed)

    def _within_deserved(self, queue: QueueState, wanted: Resources | None) -> dict[str, int]:
        """No queue is owed more than it deserves."""
        deserved, allocated = self._deserved(queue) if wanted else {}, queue.allocated
        unused = ((name, amount - allocated[name]) for name, amount in deserved.items() if name != PODS)
        return {name: min(amount, wanted[name]) for name, amount in unused if wanted and amount > 0}

    def _admitted_without_pods(self) -> dict[QueueState, Resources]:
        """The requests of those that could reclaim: each is no larger than its queue's deserved."""
        demand = self._demand
        if demand.admitted_podless and demand.reclaims and self._admitted[0] != demand.admitted.additions:
            totals: dict[QueueState, Resources] = {}
            for queue, requests in demand.admitted_podless.items():
                deserved = self._deserved(queue)
                for request, jobs in requests.items():
                    if all(amount <= deserved.get(name, amount) for name, amount in request):
                        totals.setdefault(queue, Resources()).add(request, jobs)
            self._admitted = demand.admitted.additions, totals
        return self._admitted[1]

    def _all(self, queue: QueueState) -> Subtree:
        return Subtree(ROOT, self._queues, self._all_allocated, queue.allocated)

    def _all_allocated(self) -> Resources:
        self._catch_up()
        return self._allocated.sum


def _sum(parts: Iterable[Mapping[str, int]]) -> Resources:
    total = Resources()
    for part in parts:
        total.add(part.items())
    return total


def guarantee_of(queue: QueueState) -> Resources:
    return clamped(queue.spec.guarantee if queue.spec else {})


def set_aside(why: str, owner: Subtree, capacity: Mapping[str, int], owed: Resources, own: Resources) -> Limit:
    """The owner's queues must leave what is `owed` free. That never keeps a queue from its `own` entitlement."""
    total, held = owner.total(), owner.own
    amounts = {
        name: max(capacity[name] - amount, total[name] - held[name] + own[name])
        for name, amount in owed.items()
        if amount > 0
    }
    return Limit(Reason.QUEUE_SHARE, amounts, False, owner, why)


def with_set_asides(limits: Sequence[Limit], set_asides: list[Limit]) -> Sequence[Limit]:
    """They come after the capabilities and before the ceilings, since they say more than a ceiling does."""
    if not set_asides:
        return limits
    return [limit for limit in limits if limit.hard] + set_asides + [limit for limit in limits if not limit.hard]
