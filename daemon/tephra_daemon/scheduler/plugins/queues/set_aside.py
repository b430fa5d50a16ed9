"""Free capacity that is set aside against all borrowers together: unused guarantees, and what coming pods need."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from tephra_daemon.cache.model import QueueState
from tephra_daemon.cache.queue_tree import ROOT
from tephra_daemon.cache.resources import Resources, clamped
from tephra_daemon.scheduler.framework.demand import Demand
from tephra_daemon.scheduler.framework.quota import ADMISSION, GUARANTEE, RESTART, Limit, Subtree
from tephra_daemon.scheduler.waits import without_pods
from tephra_events.model.reasons import Reason


class _Owed(NamedTuple):
    """What queues are owed for one cause: each by itself, and all together."""

    why: str
    by_queue: Mapping[QueueState, Resources]
    total: Resources

    def to_others_than(self, queue: QueueState) -> Resources:
        return Resources(self.total.less(self.by_queue.get(queue, {})).present())


class _Totals(NamedTuple):
    """What is owed, and what all queues are allocated, in one state of the session."""

    guarantees: _Owed
    coming_pods: list[_Owed]
    allocated: Resources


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
        self._totals: tuple[object, _Totals] | None = None

    def of_cluster(self, queue: QueueState) -> list[Limit]:
        """For queues without a hierarchy."""
        limits = []
        if self._guaranteed and (unused := self._current().guarantees.to_others_than(queue)):
            limits.append(set_aside(GUARANTEE, self._all(queue), self.capacity, unused, guarantee_of(queue)))
        return limits + self.for_coming_pods(queue)

    def for_coming_pods(self, queue: QueueState) -> list[Limit]:
        """A job that borrowed this capacity would be reclaimed as soon as those pods have been made (law 16)."""
        limits = []
        coming = self._demand.restarting or self._admitted_without_pods()
        for owed in self._current().coming_pods if coming else ():
            if amounts := owed.to_others_than(queue):
                self._shared |= {name: self._demand.pools.total(name) for name in amounts if name not in self._shared}
                limits.append(set_aside(owed.why, self._all(queue), self._shared, amounts, self._deserved(queue)))
        return limits

    def _current(self) -> _Totals:
        """They are kept until the state changes, since most attempts move no task."""
        demand = self._demand
        state = demand.cluster.moves, demand.admitted.additions, demand.restarting
        if self._totals is None or self._totals[0] != state:
            unused = {q: Resources(guarantee_of(q).less(q.allocated).present()) for q in self._guaranteed}
            coming = [self._owed(RESTART, demand.restarting)]
            if admitted := self._admitted_without_pods():
                coming.append(self._owed(ADMISSION, demand.restarting, admitted))
            allocated = _sum(queue.allocated for queue in self._queues)
            self._totals = state, _Totals(_Owed(GUARANTEE, unused, _sum(unused.values())), coming, allocated)
        return self._totals[1]

    def _owed(self, why: str, *coming: Mapping[QueueState, Resources]) -> _Owed:
        """No queue is owed more than it deserves."""
        by_queue = {}
        for queue in {queue: None for requests in coming for queue in requests}:
            wanted = _sum(requests[queue] for requests in coming if queue in requests)
            unused = without_pods(self._deserved(queue).less(queue.allocated))
            by_queue[queue] = Resources({name: min(amount, wanted[name]) for name, amount in unused.items()})
        return _Owed(why, by_queue, _sum(by_queue.values()))

    def _admitted_without_pods(self) -> dict[QueueState, Resources]:
        """The requests of those that could reclaim: each is no larger than its queue's deserved."""
        demand = self._demand
        if demand.reclaims and self._admitted[0] != demand.admitted.additions:
            totals: dict[QueueState, Resources] = {}
            for queue, requests in demand.admitted_podless.items():
                deserved = self._deserved(queue)
                for request, jobs in requests.items():
                    if all(amount <= deserved.get(name, amount) for name, amount in request):
                        totals.setdefault(queue, Resources()).add(request, jobs)
            self._admitted = demand.admitted.additions, totals
        return self._admitted[1]

    def _all(self, queue: QueueState) -> Subtree:
        return Subtree(ROOT, self._queues, lambda: self._current().allocated, queue.allocated)


def _sum(parts: Iterable[Mapping[str, int]]) -> Resources:
    total = Resources()
    for part in parts:
        total.add(part.items())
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
