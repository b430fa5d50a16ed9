"""Free capacity that is set aside against all borrowers together: unused guarantees, and what coming pods need."""

from collections.abc import Callable, Mapping, Sequence

from tephra_daemon.cache.model import QueueState
from tephra_daemon.cache.queue_tree import ROOT
from tephra_daemon.cache.resources import Resources, clamped
from tephra_daemon.scheduler.framework.demand import Demand
from tephra_daemon.scheduler.framework.quota import ADMISSION, GUARANTEE, RESTART, Limit, Subtree
from tephra_daemon.scheduler.waits import without_pods
from tephra_events.model.quantity import PODS
from tephra_events.model.reasons import Reason


class SetAsides:
    """The limits that follow from what other queues are owed. They change with every placement."""

    def __init__(self, demand: Demand, guaranteed: Resources, deserved: Callable[[QueueState], Resources]) -> None:
        self._demand, self._deserved = demand, deserved
        self._admitted: tuple[int, dict[QueueState, Resources]] = -1, {}
        self._queues = [queue for queue in demand.cluster.queues.values() if queue.spec]
        self._guaranteed = [queue for queue in self._queues if guarantee_of(queue)] if guaranteed else []
        # A guarantee may be meant for nodes that only its queue's pods tolerate, and that queue may have none just now.
        self.capacity = {name: demand.pools.total(name) + demand.pools.unused(name) for name in guaranteed}
        """Of the cluster, in the resources of which something is guaranteed."""

    def of_cluster(self, queue: QueueState) -> list[Limit]:
        """For queues without a hierarchy."""
        unused = Resources()
        for other in self._guaranteed:
            if other is not queue:
                unused.add(guarantee_of(other).less(other.allocated).present().items())
        limits = [set_aside(GUARANTEE, self._all(queue), self.capacity, unused, guarantee_of(queue))] if unused else []
        return limits + self.for_coming_pods(queue)

    def for_coming_pods(self, queue: QueueState) -> list[Limit]:
        """A job that borrowed this capacity would be reclaimed as soon as those pods have been made (law 16)."""
        restarting = self._demand.restarting
        limits = self._owed(RESTART, queue, restarting)
        if admitted := self._admitted_without_pods():
            both = {other: Resources(restarting.get(other, ())) for other in (*restarting, *admitted)}
            for other, amounts in admitted.items():
                both[other].add(amounts.items())
            limits += self._owed(ADMISSION, queue, both)
        return limits

    def _admitted_without_pods(self) -> dict[QueueState, Resources]:
        """The requests of those that could reclaim: each is no larger than its queue's deserved."""
        demand = self._demand
        if demand.reclaims and self._admitted[0] != demand.admitted.additions:
            totals: dict[QueueState, Resources] = {}
            for queue, jobs in demand.podless.items():
                deserved = self._deserved(queue)
                for job, request in jobs.items():
                    if job.phase != "Pending" and all(n <= deserved.get(name, n) for name, n in request.items()):
                        totals.setdefault(queue, Resources()).add(without_pods(request).items())
            self._admitted = demand.admitted.additions, totals
        return self._admitted[1]

    def _owed(self, why: str, queue: QueueState, coming: Mapping[QueueState, Resources]) -> list[Limit]:
        owed = Resources()
        for other, amounts in coming.items():
            if other is not queue:
                unused = self._deserved(other).less(other.allocated).present()
                owed.add((name, min(amount, amounts[name])) for name, amount in unused.items() if name != PODS)
        if not any(owed.values()):
            return []
        capacity = {name: self._demand.pools.total(name) for name in owed}
        return [set_aside(why, self._all(queue), capacity, owed, self._deserved(queue))]

    def _all(self, queue: QueueState) -> Subtree:
        return Subtree(ROOT, self._queues, self._allocated, queue.allocated)

    def _allocated(self) -> Resources:
        total = Resources()
        for queue in self._queues:
            total.add(queue.allocated.items())
        return total


def guarantee_of(queue: QueueState) -> Resources:
    return clamped(queue.spec.guarantee if queue.spec else {})


def set_aside(why: str, owner: Subtree, capacity: Mapping[str, int], owed: Resources, own: Resources) -> Limit:
    """The owner's queues must leave what is `owed` free. That never keeps a queue from its `own` entitlement."""
    others = owner.total().less(owner.own)
    amounts = {name: max(capacity[name] - amount, others[name] + own[name]) for name, amount in owed.present().items()}
    return Limit(Reason.QUEUE_SHARE, amounts, False, owner, why)


def with_set_asides(limits: Sequence[Limit], set_asides: list[Limit]) -> Sequence[Limit]:
    """They come after the capabilities and before the ceilings, since they say more than a ceiling does."""
    if not set_asides:
        return limits
    return [*(limit for limit in limits if limit.hard), *set_asides, *(limit for limit in limits if not limit.hard)]
