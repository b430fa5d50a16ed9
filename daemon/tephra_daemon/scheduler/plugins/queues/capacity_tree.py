"""capacity with `enableHierarchy`: a queue's ancestors limit it too, and their deserved can count in reclaim."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import pairwise

from tephra_daemon.cache.model import Job, QueueState
from tephra_daemon.cache.queue_tree import QueueTree
from tephra_daemon.cache.resources import MAX_QUANTITY, Resources
from tephra_daemon.scheduler.framework.assumed_evictions import AssumedEvictions
from tephra_daemon.scheduler.framework.demand import Demand
from tephra_daemon.scheduler.framework.interface import VETO, Key, Vote
from tephra_daemon.scheduler.framework.preemptor import Preemptor
from tephra_daemon.scheduler.framework.quota import GUARANTEE, Limit, Subtree, closed, exceeded
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_daemon.scheduler.plugins.queues.base import QueueUsage, spec_of
from tephra_daemon.scheduler.plugins.queues.capacity import Capacity
from tephra_daemon.scheduler.plugins.queues.set_aside import guarantee_of, set_aside, with_set_asides
from tephra_daemon.scheduler.waits import Wait, without_pods
from tephra_events.model.dra import CLASS_PREFIX
from tephra_events.model.quantity import PODS
from tephra_events.model.reasons import Details, Reason

_UNLIMITED = 2**20 * MAX_QUANTITY


class CapacityTree(Capacity):
    """The capacity plugin for queues in a tree by `spec.parent`."""

    hierarchical = True

    def open(self, demand: Demand) -> None:
        super().open(demand)
        self._ceilings: dict[str, dict[QueueState, int]] = {}
        self._orders: dict[QueueState, tuple[Resources, Key]] = {}
        self._entitled: dict[Preemptor, QueueUsage | None] = {}
        self._depth = max(map(len, self._tree.ancestors.values()))

    @property
    def _tree(self) -> QueueTree:
        return self.cluster.queue_tree

    def queue_fault(self, queue: QueueState) -> Wait | None:
        fault = self._tree.fault(queue)
        return fault and Wait(fault[0], Details(subject=fault[1]))

    def queue_order(self, queue: QueueState) -> Key:
        """Two queues are told apart where their paths from the root part."""
        path = self._ancestry(queue)[::-1] or [queue]
        key: Key = (-spec_of(queue).priority,)
        for member in (*path, *[queue] * (self._depth - len(path))):
            key += self._order_of(member)
        return key

    def subtree_root(self, queue: QueueState) -> QueueState:
        return (self._ancestry(queue) or [queue])[-1]

    def _order_of(self, queue: QueueState) -> Key:
        allocated, known = self.allocated(queue), self._orders.get(queue)
        if known is None or known[0] != allocated:
            order = self.share(queue, allocated), not self.deserved(queue), *self._by_past_use(queue)
            known = self._orders[queue] = Resources(allocated), order
        return known[1]

    def _shift(self) -> dict[QueueState, Resources]:
        """From the root down. What a queue gains or loses, its children do in proportion."""
        shifted: dict[QueueState, Resources] = {}
        for parent in (queue for queue in self._tree.ancestors if queue in self._tree.children):
            stated = self._above_guarantee(parent)
            above = {child: self._above_guarantee(child) for child in self._tree.children[parent]}
            for amounts in above.values() if parent in shifted else ():
                amounts.update({name: amounts[name] * shifted[parent][name] // n for name, n in stated.items()})
            shifted |= self._shift_among(above)
        return shifted

    def ceiling(self, queue: QueueState, resource: str) -> int:
        """The size of the cluster plays no part. If the root has a capability, what it leaves out is capped at zero."""
        if resource not in self._ceilings:
            tree = self._tree
            top = self.capability(tree.root)
            # As in Volcano, device classes are capped apart from all else, and only where they are listed.
            others = [name for name in without_pods(top) if not name.startswith(CLASS_PREFIX)]
            is_capped = resource in top if resource.startswith(CLASS_PREFIX) else bool(others)
            ceilings = self._ceilings[resource] = {tree.root: top[resource] if is_capped else _UNLIMITED}
            for parent in tree.ancestors:
                guarantees = {child: guarantee_of(child)[resource] for child in tree.children.get(parent, ())}
                rest = max(0, ceilings[parent] - sum(guarantees.values()))
                for child, guarantee in guarantees.items():
                    most = _UNLIMITED if ceilings[parent] == _UNLIMITED else rest + guarantee
                    ceilings[child] = min(most, self.capability(child).get(resource, most))
        return self._ceilings[resource].get(queue, 0)

    def capabilities(self, queue: QueueState) -> Sequence[Limit]:
        return [limit for limit in self._own_limits(queue) if limit.hard]

    def limits(self, queue: QueueState) -> Sequence[Limit]:
        set_asides = self._guarantees(queue) + self._set_asides.for_coming_pods(queue)
        return with_set_asides(self._own_limits(queue), set_asides)

    def _own_limits(self, queue: QueueState) -> Sequence[Limit]:
        if queue not in self._limits:
            names = [name for name in queue.requested if name != PODS]
            self._limits[queue] = self._along_path(queue, names, queue.allocated, self.allocated)
        return self._limits[queue]

    def _guarantees(self, queue: QueueState) -> list[Limit]:
        """Under each ancestor, what is guaranteed to the queues beside the path and not used stays free."""
        tree, cluster, limits, owed = self._tree, self._set_asides.capacity, [], Resources()
        for member, parent in pairwise((queue, *tree.ancestors.get(queue, ()))) if cluster else ():
            for sibling in tree.children[parent]:
                if sibling is not member:
                    owed.add(self._unused_guarantee(sibling).items())
            if owed.present():
                capacity = {name: min(self.ceiling(parent, name), cluster[name]) for name in owed}
                owner = Subtree(parent.name, tree.below[parent], partial(self.allocated, parent), queue.allocated)
                limits.append(set_aside(GUARANTEE, owner, capacity, owed, guarantee_of(queue)))
        return limits

    def _unused_guarantee(self, queue: QueueState) -> dict[str, int]:
        """Its own, or its children's if that is more. `below` has no order, which sums and maxima do not need."""
        unused: dict[QueueState, Resources] = {}
        for member in sorted(self._tree.below[queue], key=lambda member: -len(self._tree.ancestors[member])):
            total = unused[member] = Resources()
            for child in self._tree.children.get(member, ()):
                total.add(unused[child].items())
            for name, amount in guarantee_of(member).less(self.allocated(member)).present().items():
                total[name] = max(total[name], amount)
        return unused[queue]

    def within_deserved(self, queue: QueueState, request: Mapping[str, int]) -> bool:
        within = super().within_deserved
        return any(within(member, request) for member in self._ancestry(queue)[: self._levels + 1])

    def admits(self, job: Job, could_start: Callable[[], bool]) -> Wait | bool:
        queue, wanted = job.queue, without_pods((job.group and job.group.min_resources) or {})
        if queue is None:
            return False
        inqueue_in = cache(partial(self._inqueue, job, could_start))
        inqueue = inqueue_in(queue)
        limits = self._along_path(queue, list(wanted), inqueue, inqueue_in)
        return closed(queue) or self.queue_fault(queue) or exceeded(queue.name, limits, inqueue, wanted) or True

    def _inqueue(self, job: Job, could_start: Callable[[], bool], top: QueueState) -> Resources:
        inqueue = Resources()
        for queue in self._tree.below.get(top, (top,)):
            inqueue.add(self.demand.admitted.min_unused(queue, job, could_start).items())
            inqueue.add(queue.min_used.items())
        return inqueue

    def _along_path(
        self, queue: QueueState, names: list[str], own: Resources, total_of: Callable[[QueueState], Resources]
    ) -> list[Limit]:
        """Every capability comes before any ceiling, since a capability is the better thing to be told."""
        capabilities, ceilings = [], []
        for member in (queue, *self._tree.ancestors.get(queue, ())):
            capability = self.capability(member)
            allowed = {name: most for name in names if (most := self.ceiling(member, name)) < _UNLIMITED}
            if member is self._tree.root:
                capability.update(allowed)
            if capability or allowed:
                subtree = Subtree(member.name, self._tree.below.get(member, ()), partial(total_of, member), own)
                owner = None if member is queue else subtree
                capabilities.append(Limit(Reason.QUEUE_CAPABILITY, capability, True, owner))
                ceilings.append(Limit(Reason.QUEUE_SHARE, allowed, False, owner))
        return [limit for limit in capabilities + ceilings if limit.amounts]

    def may_reclaim(self, preemptor: Preemptor) -> Wait | None:
        return self.queue_fault(preemptor.queue) or super().may_reclaim(preemptor)

    def entitled_queue(self, preemptor: Preemptor) -> QueueUsage | None:
        for queue in self._ancestry(preemptor.queue)[: self._levels + 1]:
            after = self.allocated(queue).less(preemptor.queue.allocated)
            after.add(preemptor.queue_after.items())
            if self._entitles(QueueUsage(queue, after), preemptor):
                return QueueUsage(queue, after)
        return None

    def usage(self, preemptor: Preemptor, victim: Victim) -> QueueUsage:
        """An ancestor's deserved says nothing between two queues below it: each could use it against the other."""
        if preemptor not in self._entitled:
            self._entitled = {preemptor: self.entitled_queue(preemptor)}
        entitled_queue = self._entitled[preemptor]
        return (
            entitled_queue
            if entitled_queue and victim.queue not in self._tree.below[entitled_queue.queue]
            else super().usage(preemptor, victim)
        )

    def reclaim_ceiling(self, queue: QueueState, lenders: Sequence[QueueState], resource: str) -> int | None:
        return None if self._levels else super().reclaim_ceiling(queue, lenders, resource)

    def distance(self, preemptor: Preemptor, queue: QueueState) -> int:
        theirs = self._ancestry(queue)
        return sum(member not in theirs for member in self._ancestry(preemptor.queue))

    def reclaimable(self, preemptor: Preemptor, victim: Victim, assumed: AssumedEvictions) -> Vote:
        ours, theirs = (self._ancestry(queue)[1 : self._levels + 1] for queue in (preemptor.queue, victim.queue))
        used = without_pods(victim.request)
        related = any(ancestor in ours for ancestor in theirs)
        if related and not (self._covers(victim.queue, used) or self._covers(preemptor.queue, preemptor.request)):
            return VETO
        for level, ancestor in enumerate(theirs):
            if ancestor not in ours[level : level + 1] and not self._is_borrowed(
                ancestor, used, self._left(ancestor, assumed)
            ):
                return VETO
        return super().reclaimable(preemptor, victim, assumed)

    def _left(self, ancestor: QueueState, assumed: AssumedEvictions) -> Resources:
        left = Resources(self.allocated(ancestor))
        for gone in assumed.counted():
            left.add(gone.request.items(), -(gone.queue in self._tree.below[ancestor]))
        return left

    def _ancestry(self, queue: QueueState) -> list[QueueState]:
        """The queue and its ancestors, without the root."""
        return [queue, *self._tree.ancestors[queue]][:-1] if queue in self._tree.ancestors else []

    def allocated(self, queue: QueueState) -> Resources:
        return self._tree.allocated.get(queue, queue.allocated)

    def _clipped(self, queue: QueueState, resource: str, deserved: int) -> int:
        return min(deserved, MAX_QUANTITY)
