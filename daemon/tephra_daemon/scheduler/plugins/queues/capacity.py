"""Each queue deserves a stated amount. It may borrow up to its ceiling, and what it borrows can be reclaimed."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from tephra_daemon.cache.model import QueueState
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.framework.arguments import Argument, unneeded
from tephra_daemon.scheduler.framework.demand import Demand
from tephra_daemon.scheduler.framework.interface import Key
from tephra_daemon.scheduler.framework.preemptor import Preemptor
from tephra_daemon.scheduler.framework.quota import Deserved, Limit, exceeded
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_daemon.scheduler.plugins.queues.base import QueuePlugin, QueueUsage, spec_of
from tephra_daemon.scheduler.plugins.queues.set_aside import guarantee_of
from tephra_daemon.scheduler.plugins.queues.shifts import shifted_amounts
from tephra_daemon.scheduler.waits import Wait, without_pods
from tephra_events.fields import Fields
from tephra_events.model.quantity import CPU, MEMORY, PODS
from tephra_events.model.reasons import Details, Reason


class Capacity(QueuePlugin):
    """Volcano's capacity plugin, for queues without a hierarchy."""

    name = "capacity"
    summary = "Gives each queue its `deserved` amount, and lets it borrow up to its `capability`"
    arguments = (
        Argument("ancestorReclaimLevel", "0", "With `enableHierarchy`, how many levels of ancestors count in reclaim"),
        *unneeded("A queue's DRA devices always count", "capacity.DynamicResourceAllocationEnable"),
        *unneeded("A claim for consumable capacity waits as `Unsupported`", "capacity.DRAConsumableCapacityEnable"),
    )

    def __init__(self, arguments: Fields) -> None:
        self._levels = max(arguments.integer("ancestorReclaimLevel"), 0)

    def open(self, demand: Demand) -> None:
        super().open(demand)
        self._deserved: dict[QueueState, dict[str, int]] = {}
        self._whole_deserved = {}
        self._shifted: dict[QueueState, Resources] | None = None

    def deserved(self, queue: QueueState) -> Deserved:
        if queue not in self._deserved:
            if self._shifted is None:
                self._shifted = self._shift() if self.shifts else {}
            amounts = guarantee_of(queue)
            amounts.add((self._shifted[queue] if queue in self._shifted else self._above_guarantee(queue)).items())
            self._deserved[queue] = amounts.present()
        return self._deserved[queue]

    def _above_guarantee(self, queue: QueueState) -> Resources:
        stated = Resources({name: self._clipped(queue, name, n) for name, n in spec_of(queue).deserved.items()})
        return Resources(stated.less(guarantee_of(queue)).present())

    def _shift(self) -> dict[QueueState, Resources]:
        """What each queue deserves above its guarantee, once past use has shifted that."""
        return self._shift_among({q: self._above_guarantee(q) for q in self.cluster.queues.values() if q.spec})

    def _shift_among(self, above: dict[QueueState, Resources]) -> dict[QueueState, Resources]:
        """The weights are the stated amounts."""
        resource = self.shifts.resource
        weights = {queue: self._above_guarantee(queue)[resource] + guarantee_of(queue)[resource] for queue in above}
        capacity = min(sum(weights.values()), self.demand.total[resource])
        return shifted_amounts(above, self.shifts.among(weights, capacity, with_subtrees=self.hierarchical))

    def within_deserved(self, queue: QueueState, request: Mapping[str, int]) -> bool:
        after = Resources(self.allocated(queue))
        after.add(request.items())
        used = [name for name in request if name != PODS]
        return not (used and self._is_borrowed(queue, used, after))

    def allowance(self, queue: QueueState, resource: str) -> int:
        return self.ceiling(queue, resource)

    def share(self, queue: QueueState, allocated: Resources) -> float:
        return super().share(queue, allocated) if self.deserved(queue) else 1.0

    def queue_order(self, queue: QueueState) -> Key:
        return *super().queue_order(queue), not self.deserved(queue)

    def may_reclaim(self, preemptor: Preemptor) -> Wait | None:
        """The queue must stay within its deserved in at least one resource that the preemptor asks for."""
        queue, wanted = preemptor.queue, without_pods(preemptor.request)
        deserved = {name: self.whole_deserved(queue)[name] for name in wanted}
        refusal = super().may_reclaim(preemptor)
        if refusal or self.entitled_queue(preemptor):
            return refusal
        limit = Limit(Reason.QUEUE_DESERVED, deserved, hard=False)
        return exceeded(queue.name, [limit], queue.allocated, wanted) or Wait(limit.reason, Details(subject=queue.name))

    def entitled_queue(self, preemptor: Preemptor) -> QueueUsage | None:
        """The queue whose deserved entitles the preemptor."""
        own = QueueUsage(preemptor.queue, preemptor.queue_after)
        return own if self._entitles(own, preemptor) else None

    def _entitles(self, usage: QueueUsage, preemptor: Preemptor) -> bool:
        deserved = self.deserved(usage.queue)
        return any(usage.after[name] <= deserved.get(name, 0) for name in without_pods(preemptor.request))

    def may_lose(self, queue: QueueState) -> bool:
        """Any resource that its deserved leaves out may be all that some pod requests."""
        deserved = self.deserved(queue)
        return any(amount > deserved.get(name, 0) for name, amount in without_pods(queue.allocated).items())

    def reclaim_ceiling(self, queue: QueueState, lenders: Sequence[QueueState], resource: str) -> int | None:
        """It may pass its deserved only as far as it stays less far over than some lender is (law 8)."""
        most = deserved = self.whole_deserved(queue)[resource]
        for lender in lenders:
            if not (theirs := self.whole_deserved(lender)[resource]):
                return None
            most = max(most, (lender.allocated[resource] * deserved - 1) // theirs)
        return most

    def can_give_up(self, preemptor: Preemptor, victim: Victim, allocated: Resources) -> bool:
        used = without_pods(victim.request)
        return any(name in preemptor.request for name in used) and self._is_borrowed(victim.queue, used, allocated)

    def keeps_guarantee(self, victim: Victim, allocated: Resources) -> bool:
        guarantee = spec_of(victim.queue).guarantee
        return all(allocated[name] - victim.request[name] >= amount for name, amount in guarantee.items())

    def _covers(self, queue: QueueState, used: Iterable[str]) -> bool:
        return any(name in self.deserved(queue) for name in used)

    def _is_borrowed(self, queue: QueueState, used: Collection[str], allocated: Resources) -> bool:
        """Whether the queue deserves none of these resources, or holds more than it deserves of one."""
        deserved = self.deserved(queue)
        over = (allocated[name] > deserved.get(name, 0) for name in used if self.stated(queue, name))
        return not self._covers(queue, used) or any(over)

    def stated(self, queue: QueueState, resource: str) -> bool:
        """As in Volcano, CPU or memory given as zero is as good as left out."""
        return super().stated(queue, resource) or (
            resource in spec_of(queue).deserved and resource not in (CPU, MEMORY)
        )

    def _clipped(self, queue: QueueState, resource: str, deserved: int) -> int:
        return min(deserved, self.ceiling(queue, resource))
