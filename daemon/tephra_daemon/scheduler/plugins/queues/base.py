"""What proportion and capacity have in common: ceilings, shares, admission, and the rule against ping-pong."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from msgspec.structs import replace

from tephra_daemon.cache.model import Job, QueueState
from tephra_daemon.cache.resources import Resources, clamped
from tephra_daemon.scheduler.framework.demand import Demand
from tephra_daemon.scheduler.framework.plugin import ENTITLE, VETO, Key, Limit, Plugin, Vote
from tephra_daemon.scheduler.framework.preemptor import AssumedEvictions, Preemptor, Victim
from tephra_daemon.scheduler.framework.quota import closed, exceeded, loggable
from tephra_daemon.scheduler.waits import Wait, without_pods
from tephra_events.model.decisions import Grounds
from tephra_events.model.objects import Queue
from tephra_events.model.quantity import CPU, MEMORY, PODS
from tephra_events.model.reasons import Reason

Deserved = Mapping[str, Fraction | int]
"""Only the resources of which a queue deserves something."""


class Standing(NamedTuple):
    """A queue that a claim is measured against, and what it will hold with the claim."""

    queue: QueueState
    after: Resources


class QueuePlugin(Plugin, ABC):
    reads_beyond_job = True

    def open(self, demand: Demand) -> None:
        super().open(demand)
        self._limits: dict[QueueState, Sequence[Limit]] = {}
        self._within: tuple[Preemptor, QueueState, bool] | None = None
        self._guaranteed = Resources()
        for queue in demand.cluster.queues.values():
            if queue.spec and queue.spec.guarantee:
                self._guaranteed.add(clamped(queue.spec.guarantee).items())

    @abstractmethod
    def deserved(self, queue: QueueState) -> Deserved: ...

    @abstractmethod
    def allowance(self, queue: QueueState, resource: str) -> int:
        """The most that the queue may be allocated."""

    @abstractmethod
    def can_give_up(self, claim: Preemptor, victim: Victim, held: Resources) -> bool:
        """Whether the victim's queue, which holds `held`, has no right to keep it."""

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

    def held(self, queue: QueueState) -> Resources:
        """What counts against its deserved."""
        return queue.allocated

    def share(self, queue: QueueState, held: Resources) -> float:
        """Whole numbers are divided once, so that equal shares are equal floats."""
        return max([held[name] * d.denominator / d.numerator for name, d in self.deserved(queue).items()], default=0.0)

    def queue_order(self, queue: QueueState) -> Key:
        return -spec_of(queue).priority, self.share(queue, queue.allocated)

    def limits(self, queue: QueueState) -> Sequence[Limit]:
        if queue not in self._limits:
            allowed = {name: self.allowance(queue, name) for name in queue.requested if name != PODS}
            self._limits[queue] = self._with_capability(queue, allowed)
        return self._limits[queue]

    def admits(self, job: Job, could_start: Callable[[], bool]) -> Wait | bool:
        """Pods beyond their job's minResources could be reclaimed, so they do not count."""
        queue, wanted = job.queue, without_pods((job.group and job.group.min_resources) or {})
        if queue is None:
            return False
        promised = self.demand.unmet(queue)
        promised.add(queue.covered.items())
        limits = self._with_capability(queue, {name: self.ceiling(queue, name) for name in wanted})
        return closed(queue) or exceeded(queue.name, limits, promised, wanted) or True

    def may_reclaim(self, claim: Preemptor) -> Wait | None:
        queue = claim.queue
        own = [limit for limit in self.limits(queue) if not limit.owner]
        return closed(queue) or exceeded(queue.name, own, queue.allocated, claim.request)

    def standing(self, claim: Preemptor, victim: Victim) -> Standing:
        return Standing(claim.queue, claim.queue_after)

    def reclaimable(self, claim: Preemptor, victim: Victim, taken: AssumedEvictions) -> Vote:
        held = taken.left_to_queue(victim.queue)
        if not self.can_give_up(claim, victim, held):
            return VETO
        standing = self.standing(claim, victim)
        if self._stays_within(claim, standing) or not self.deserved(victim.queue):
            return ENTITLE if self.deserved(standing.queue) else VETO
        # The claimant will itself be open to reclaim, and each victim will come back to its queue without the others.
        held.add(victim.request.items(), -1)
        returning = (gone.first_back() for gone in (*taken.gone_from(victim.queue), victim))
        for gone in {frozenset(gone.request.items()): gone for gone in returning}.values():
            with_it = Resources(held)
            with_it.add(gone.request.items())
            if not (self.can_give_up(claim, gone, with_it) and self._settles(claim, standing, gone, with_it)):
                return VETO
        return ENTITLE

    def grounds(self, claim: Preemptor, victim: Victim, grounds: Grounds) -> Grounds:
        queue, deserved = victim.queue, self.deserved(victim.queue)
        names = without_pods(victim.request)
        return replace(
            grounds,
            share=self.share(queue, queue.allocated) if deserved else None,
            claimant_share=self.share(claim.queue, claim.queue_after) if self.deserved(claim.queue) else None,
            allocated={name: loggable(queue.allocated[name]) for name in names},
            deserved={name: loggable(math.floor(deserved.get(name, 0))) for name in names},
        )

    def stated(self, queue: QueueState, resource: str) -> bool:
        """Whether the queue's deserved covers the resource, be it with zero."""
        return resource in self.deserved(queue)

    def _stays_within(self, claim: Preemptor, standing: Standing) -> bool:
        if self._within is None or self._within[0] is not claim or self._within[1] is not standing.queue:
            deserved = self.deserved(standing.queue)
            wanted = without_pods(claim.request)
            self._within = claim, standing.queue, all(standing.after[name] <= deserved.get(name, 0) for name in wanted)
        return self._within[2]

    def _settles(self, claim: Preemptor, standing: Standing, victim: Victim, held: Resources) -> bool:
        """Law 8: the victim, once it is back, must not be able to do the same to the claimant."""
        ours, theirs = self.deserved(standing.queue), self.deserved(victim.queue)
        over_in_lacking = False
        for name in claim.lacking(victim):
            if name in ours or name in theirs:
                after, deserved = standing.after[name], ours.get(name, 0)
                # The claimant's queue may end up over in what it lacked only if the victim's was further over.
                if after > deserved and held[name] * deserved <= after * theirs.get(name, 0):
                    return False
                over_in_lacking = over_in_lacking or held[name] > theirs.get(name, 0)
        if over_in_lacking:
            return True
        # Each queue may be over in something else, and then only the one that is further over gives way.
        pressure = self._pressure(standing.queue, standing.after, claim.request)
        return pressure <= 1 or pressure < self._pressure(victim.queue, held, victim.request)

    def _pressure(self, queue: QueueState, held: Resources, used: Resources) -> Fraction | float:
        """The queue's share, in the resources that some pods use."""
        deserved = self.deserved(queue)
        names = [name for name in used if self.stated(queue, name)]
        return max((Fraction(held[n]) / deserved[n] if n in deserved else math.inf for n in names), default=math.inf)

    def _with_capability(self, queue: QueueState, allowed: Mapping[str, int]) -> list[Limit]:
        share = Limit(Reason.QUEUE_SHARE, allowed, hard=False)
        capability = self.capability(queue)
        return [Limit(Reason.QUEUE_CAPABILITY, capability, hard=True), share] if capability else [share]


def spec_of(queue: QueueState) -> Queue:
    return queue.spec or Queue(name=queue.name)
