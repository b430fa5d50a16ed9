"""What proportion and capacity have in common: ceilings, shares, admission, and the rule against ping-pong."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction

from msgspec.structs import replace

from tephra_daemon.cache.model import Job, QueueState
from tephra_daemon.cache.resources import Resources, clamped
from tephra_daemon.scheduler.demand import Demand
from tephra_daemon.scheduler.plugin import Key, Limit, Plugin, Vote
from tephra_daemon.scheduler.quota import exceeded, loggable
from tephra_daemon.scheduler.victims.claim import Claim, Taken, Victim
from tephra_daemon.scheduler.waits import Wait, without_pods
from tephra_events.decisions import Grounds
from tephra_events.objects import Queue
from tephra_events.quantity import CPU, MEMORY, PODS
from tephra_events.reasons import Details, Reason

Deserved = Mapping[str, Fraction | int]
"""Only the resources of which a queue deserves something."""


class QueuePlugin(Plugin, ABC):
    judges_queues = True

    def open(self, demand: Demand) -> None:
        super().open(demand)
        self._limits: dict[QueueState, Sequence[Limit]] = {}
        self._guaranteed = Resources()
        for queue in demand.cluster.queues.values():
            self._guaranteed.add(clamped(spec_of(queue).guarantee).items())

    @abstractmethod
    def deserved(self, queue: QueueState) -> Deserved: ...

    @abstractmethod
    def allowance(self, queue: QueueState, resource: str) -> int:
        """The most that the queue may be allocated."""

    @abstractmethod
    def can_give_up(self, claim: Claim, victim: Victim, held: Resources) -> bool:
        """Whether the victim's queue, which holds `held`, has no right to keep it."""

    def capability(self, queue: QueueState) -> Resources:
        """As in Volcano, CPU or memory given as zero is not capped."""
        given = spec_of(queue).capability
        return clamped({name: amount for name, amount in given.items() if amount or name not in (CPU, MEMORY)})

    def ceiling(self, queue: QueueState, resource: str) -> int:
        """The capability, or less if the rest of the cluster is guaranteed to others."""
        unguaranteed = max(0, self.demand.total[resource] - self._guaranteed[resource])
        ceiling = unguaranteed + clamped(spec_of(queue).guarantee)[resource]
        return min(ceiling, self.capability(queue).get(resource, ceiling))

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
        return _closed(queue) or exceeded(queue.name, limits, promised, wanted) or True

    def may_reclaim(self, claim: Claim) -> Wait | None:
        queue = claim.queue
        return _closed(queue) or exceeded(queue.name, self.limits(queue), queue.allocated, claim.request)

    def reclaimable(self, claim: Claim, victim: Victim, taken: Taken) -> Vote:
        held = taken.left_to_queue(victim.queue)
        allowed = self.can_give_up(claim, victim, held) and self._settles(claim, victim, held)
        return Vote.ENTITLE if allowed else Vote.VETO

    def grounds(self, claim: Claim, victim: Victim, grounds: Grounds) -> Grounds:
        queue, deserved = victim.queue, self.deserved(victim.queue)
        names = without_pods(victim.request)
        return replace(
            grounds,
            share=self.share(queue, queue.allocated) if deserved else None,
            claimant_share=self.share(claim.queue, claim.queue_after) if self.deserved(claim.queue) else None,
            allocated={name: loggable(queue.allocated[name]) for name in names},
            deserved={name: loggable(math.floor(deserved.get(name, 0))) for name in names},
        )

    def _settles(self, claim: Claim, victim: Victim, held: Resources) -> bool:
        """Law 8: the claimant's queue may end up over in what it lacked only if the victim's was further over."""
        ours, theirs = self.deserved(claim.queue), self.deserved(victim.queue)
        if not theirs:
            return bool(ours)
        for name in claim.lacking(victim):
            after = claim.queue_after[name]
            if after <= ours.get(name, 0) or (name in ours and name not in theirs):
                continue
            if name in theirs:
                further_over = held[name] * ours.get(name, 0) > after * theirs[name]
            else:
                further_over = self.share(victim.queue, held) > self.share(claim.queue, claim.queue_after)
            if not further_over:
                return False
        return True

    def _with_capability(self, queue: QueueState, allowed: Mapping[str, int]) -> list[Limit]:
        share = Limit(Reason.QUEUE_SHARE, allowed, hard=False)
        capability = self.capability(queue)
        return [Limit(Reason.QUEUE_CAPABILITY, capability, hard=True), share] if capability else [share]


def spec_of(queue: QueueState) -> Queue:
    return queue.spec or Queue(name=queue.name)


def _closed(queue: QueueState) -> Wait | None:
    return None if spec_of(queue).state == "Open" else Wait(Reason.QUEUE_CLOSED, Details(subject=queue.name))
