"""What proportion and capacity have in common: ceilings, shares, admission, and the rule against ping-pong."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from msgspec.structs import replace

from tephra_daemon.cache.model import Job, QueueState
from tephra_daemon.cache.resources import Resources, clamped
from tephra_daemon.scheduler.framework.assumed_evictions import AssumedEvictions
from tephra_daemon.scheduler.framework.demand import Demand
from tephra_daemon.scheduler.framework.interface import (
    ENTITLE,
    VETO,
    AdmissionPlugin,
    Key,
    OrderPlugin,
    QuotaPlugin,
    VictimPlugin,
    Vote,
)
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.framework.preemptor import Preemptor
from tephra_daemon.scheduler.framework.quota import GUARANTEE, Deserved, Entitlement, Limit, closed, exceeded, loggable
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_daemon.scheduler.plugins.queues.set_aside import SetAsides, with_set_asides
from tephra_daemon.scheduler.plugins.queues.shifts import UNSHIFTED, Shifts
from tephra_daemon.scheduler.waits import Wait, without_pods
from tephra_events.model.decisions import Grounds
from tephra_events.model.objects import Queue
from tephra_events.model.quantity import CPU, MEMORY, PODS
from tephra_events.model.reasons import Reason


class QueueUsage(NamedTuple):
    """The queue that a preemptor is measured against, and its allocation once the preemptor is placed."""

    queue: QueueState
    after: Resources


class QueuePlugin(Plugin, OrderPlugin, AdmissionPlugin, QuotaPlugin, VictimPlugin):
    """The base of proportion and capacity, which differ in what a queue deserves and may be allocated."""

    reads_beyond_job = True
    _whole_deserved: dict[QueueState, Resources]
    """A subclass empties it whenever deserved may have changed."""

    def open(self, demand: Demand) -> None:
        super().open(demand)
        self._limits: dict[QueueState, Sequence[Limit]] = {}
        self.shifts = Shifts(demand, self.now_us)
        self._within: tuple[Preemptor, QueueState, bool] | None = None
        self._guaranteed = Resources()
        for queue in demand.cluster.queues.values():
            if queue.spec and queue.spec.guarantee:
                self._guaranteed.add(clamped(queue.spec.guarantee).items())
        self._set_asides = SetAsides(demand, self._guaranteed, self.whole_deserved)

    @abstractmethod
    def deserved(self, queue: QueueState) -> Deserved: ...

    @abstractmethod
    def allowance(self, queue: QueueState, resource: str) -> int:
        """The most that the queue may be allocated."""

    @abstractmethod
    def can_give_up(self, preemptor: Preemptor, victim: Victim, allocated: Resources) -> bool:
        """Whether the victim's queue, which holds `allocated`, has no right to keep it."""

    def whole_deserved(self, queue: QueueState) -> Resources:
        """Rounded down."""
        if queue not in self._whole_deserved:
            self._whole_deserved[queue] = Resources(
                {n: d.numerator // d.denominator for n, d in self.deserved(queue).items()}
            )
        return self._whole_deserved[queue]

    def keeps_guarantee(self, victim: Victim, allocated: Resources) -> bool:
        """Whether the victim's queue, which holds `allocated`, may lose it as far as its guarantee goes."""
        return True

    def capability(self, queue: QueueState) -> Resources:
        """As in Volcano, CPU or memory given as zero is not capped."""
        given = spec_of(queue).capability
        return clamped({name: amount for name, amount in given.items() if amount or name not in (CPU, MEMORY)})

    def ceiling(self, queue: QueueState, resource: str) -> int:
        """The capability, or less if the rest of the cluster is guaranteed to others."""
        unguaranteed = max(0, self.demand.total[resource] - self._guaranteed[resource])
        spec = spec_of(queue)
        ceiling = unguaranteed + (clamped(spec.guarantee)[resource] if spec.guarantee else 0)
        return min(ceiling, self.capability(queue).get(resource, ceiling)) if spec.capability else ceiling

    def allocated(self, queue: QueueState) -> Resources:
        """What counts against its deserved."""
        return queue.allocated

    def share(self, queue: QueueState, allocated: Resources) -> float:
        """Whole numbers are divided once, so that equal shares are equal floats."""
        return max(
            [allocated[name] * d.denominator / d.numerator for name, d in self.deserved(queue).items()], default=0.0
        )

    def entitlement(self, queue: QueueState) -> Entitlement:
        allocated, deserved = self.allocated(queue), self.deserved(queue)
        return Entitlement(allocated, deserved, self.share(queue, allocated) if deserved else None, applies=True)

    def queue_order(self, queue: QueueState) -> Key:
        return -spec_of(queue).priority, self.share(queue, queue.allocated), *self._by_past_use(queue)

    def _by_past_use(self, queue: QueueState) -> Key:
        """Queues that hold nothing have equal shares. Ask for its share first."""
        return (-self.shifts.factors.get(queue, UNSHIFTED),) if self.shifts else ()

    def capabilities(self, queue: QueueState) -> Sequence[Limit]:
        capability = self.capability(queue) if spec_of(queue).capability else None
        return [Limit(Reason.QUEUE_CAPABILITY, capability, hard=True)] if capability else []

    def limits(self, queue: QueueState) -> Sequence[Limit]:
        if queue not in self._limits:
            allowed = {name: self.allowance(queue, name) for name in queue.requested if name != PODS}
            self._limits[queue] = self._with_capability(queue, allowed)
        return with_set_asides(self._limits[queue], self._set_asides.of_cluster(queue))

    def admits(self, job: Job, could_start: Callable[[], bool]) -> Wait | bool:
        """Pods beyond their job's minResources could be reclaimed, so they do not count."""
        queue, wanted = job.queue, without_pods((job.group and job.group.min_resources) or {})
        if queue is None:
            return False
        inqueue = self.demand.admitted.min_unused(queue, job, could_start)
        inqueue.add(queue.min_used.items())
        limits = self._with_capability(queue, {name: self.ceiling(queue, name) for name in wanted})
        return closed(queue) or exceeded(queue.name, limits, inqueue, wanted) or True

    def may_reclaim(self, preemptor: Preemptor) -> Wait | None:
        queue = preemptor.queue
        own = [limit for limit in self.limits(queue) if not limit.owner]
        return closed(queue) or exceeded(queue.name, own, preemptor.queue_kept, preemptor.request)

    def usage(self, preemptor: Preemptor, victim: Victim) -> QueueUsage:
        return QueueUsage(preemptor.queue, preemptor.queue_after)

    def reclaimable(self, preemptor: Preemptor, victim: Victim, assumed: AssumedEvictions) -> Vote:
        allocated = assumed.left_to_queue(victim.queue)
        if not self.keeps_guarantee(victim, allocated):
            return VETO
        allocated.add(assumed.restarting(preemptor, victim).items())
        if not self.can_give_up(preemptor, victim, allocated):
            return VETO
        if preemptor.own_quota and not self._settles_with_own_victims(preemptor, victim, allocated):
            return VETO
        usage = self.usage(preemptor, victim)
        if self._stays_within(preemptor, usage) or not self.deserved(victim.queue):
            return ENTITLE if self.deserved(usage.queue) else VETO
        # The preemptor will itself be open to reclaim, and each victim will come back to its queue without the others.
        allocated.add(victim.request.items(), -1)
        returning = (gone.smallest_restartable() for gone in (*assumed.gone_from(victim.queue), victim))
        for gone in {frozenset(gone.request.items()): gone for gone in returning}.values():
            with_it = Resources(allocated)
            with_it.add(gone.request.items())
            if not (self.can_give_up(preemptor, gone, with_it) and self._settles(preemptor, usage, gone, with_it)):
                return VETO
        return ENTITLE

    def protection(self, queue: QueueState, victim: Victim | None, assumed: AssumedEvictions) -> str:
        guarantee = spec_of(queue).guarantee
        if not guarantee:
            return self.name
        deserved = self.deserved(queue)
        sets_deserved = any(amount >= deserved.get(name, 0) > 0 for name, amount in guarantee.items())
        left = assumed.left_to_queue(queue)
        only_guarantee = victim and self.share(queue, left) > 1 and not self.keeps_guarantee(victim, left)
        return GUARANTEE if sets_deserved or only_guarantee else self.name

    def grounds(self, preemptor: Preemptor, victim: Victim, grounds: Grounds) -> Grounds:
        queue, deserved = victim.queue, self.deserved(victim.queue)
        names = without_pods(victim.request)
        return replace(
            grounds,
            share=self.share(queue, queue.allocated) if deserved else None,
            claimant_share=self.share(preemptor.queue, preemptor.queue_after)
            if self.deserved(preemptor.queue)
            else None,
            allocated={name: loggable(queue.allocated[name]) for name in names},
            deserved={name: loggable(math.floor(deserved.get(name, 0))) for name in names},
        )

    def stated(self, queue: QueueState, resource: str) -> bool:
        """Whether the queue's deserved covers the resource, be it with zero."""
        return resource in self.deserved(queue)

    def deserved_with(self, preemptor: Preemptor, queue: QueueState) -> Deserved:
        """What the preemptor's queue, or an ancestor, deserves once its demand has all of the preemptor's request."""
        return self.deserved(queue)

    def _stays_within(self, preemptor: Preemptor, usage: QueueUsage) -> bool:
        if self._within is None or self._within[0] is not preemptor or self._within[1] is not usage.queue:
            deserved = self.deserved_with(preemptor, usage.queue)
            wanted = without_pods(preemptor.request)
            self._within = preemptor, usage.queue, all(usage.after[name] <= deserved.get(name, 0) for name in wanted)
        return self._within[2]

    def _settles(self, preemptor: Preemptor, usage: QueueUsage, victim: Victim, allocated: Resources) -> bool:
        """Law 8: the victim, once it is back, must not be able to do the same to the preemptor."""
        ours, theirs = self.deserved(usage.queue), self.deserved(victim.queue)
        over_in_lacking = False
        for name in preemptor.lacking(victim):
            if name in ours or name in theirs:
                after, deserved = usage.after[name], ours.get(name, 0)
                # The preemptor's queue may end up over in what it lacked only if the victim's was further over.
                if after > deserved and allocated[name] * deserved <= after * theirs.get(name, 0):
                    return False
                over_in_lacking = over_in_lacking or allocated[name] > theirs.get(name, 0)
        if over_in_lacking:
            return True
        # Each queue may be over in something else, and then only the one that is further over gives way.
        share = self._share_in(usage.queue, usage.after, preemptor.request)
        return share <= 1 or share < self._share_in(victim.queue, allocated, victim.request)

    def _settles_with_own_victims(self, preemptor: Preemptor, victim: Victim, allocated: Resources) -> bool:
        """Law 8: what it also preempts comes back and borrows, and the victim must not be able to reclaim for that."""
        if self._share_in(victim.queue, allocated.less(victim.request), victim.request) >= 1:
            return True
        with_them = Resources(preemptor.queue_after)
        with_them.add(preemptor.own_quota.items())
        ours = self._share_in(preemptor.queue, with_them, preemptor.request)
        return ours < self._share_in(victim.queue, allocated, victim.request)

    def _share_in(self, queue: QueueState, allocated: Resources, used: Resources) -> Fraction | float:
        """The queue's share, in the resources that some pods use."""
        deserved = self.deserved(queue)
        names = [name for name in used if self.stated(queue, name)]
        return max(
            (Fraction(allocated[n]) / deserved[n] if n in deserved else math.inf for n in names), default=math.inf
        )

    def _with_capability(self, queue: QueueState, allowed: Mapping[str, int]) -> list[Limit]:
        return [*self.capabilities(queue), Limit(Reason.QUEUE_SHARE, allowed, hard=False)]


def spec_of(queue: QueueState) -> Queue:
    return queue.spec or Queue(name=queue.name)
