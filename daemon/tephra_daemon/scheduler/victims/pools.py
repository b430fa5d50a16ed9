"""Which pool serves a preemptor: the queues that may lose pods to it, and the pods that are out of bounds for now."""

from collections import Counter
from collections.abc import Hashable

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.backoffs import Backoffs
from tephra_daemon.cache.model import BOUND, QueueState, Task
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.scheduler.framework.interface import Key
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_daemon.scheduler.victims.filter import VictimFilter
from tephra_daemon.scheduler.victims.pool import VictimPool
from tephra_events.model.objects import Node
from tephra_events.model.quantity import PODS

_MOST_POOLS = 32


class VictimPools:
    """A cache of victim pools. It lasts as long as the policy and the set of known nodes."""

    def __init__(self, cluster: Cluster, policy: Policy, *, keep: bool) -> None:
        self._cluster, self._policy, self._keep = cluster, policy, keep
        self._pools: dict[Hashable, VictimPool] = {}
        self._priorities: dict[str, tuple[QueueState, int, frozenset[int]]] = {}

    def for_preemptor(self, victim_filter: VictimFilter, now_us: int) -> tuple[VictimPool, Counter[str]]:
        """The pool, and the pods of other queues that are out of reach. Call it before the filter judges anyone."""
        cluster, preemptor = self._cluster, victim_filter.preemptor
        if preemptor.reclaims:
            preemptor.note_lacks()
        ranks, protected = (
            self._other_queues(victim_filter) if preemptor.reclaims else ({preemptor.queue: 0}, Counter())
        )
        unevictable = self.unevictable(now_us)
        priorities = sorted({priority for queue in ranks for priority in self._priorities_in(queue)})
        own = preemptor.job if preemptor.job.counts[BOUND] and not preemptor.reclaims else None
        # The cluster's total is in the key because job order may rest on shares.
        total = tuple(cluster.total().present().items())
        key = (
            victim_filter.preemptor_class(),
            frozenset(ranks.items()),
            frozenset(unevictable.items()),
            tuple(priorities),
            own,
            total,
        )
        pool = self._pools.pop(key, None) or VictimPool(self._policy, ranks, priorities)
        if self._keep:
            self._pools[key] = pool
        if len(self._pools) > _MOST_POOLS:
            del self._pools[next(iter(self._pools))]
        pool.refresh(victim_filter, unevictable)
        return pool, protected

    def unevictable(self, now_us: int) -> dict[Task, str]:
        """Pods whose eviction was just refused, and pods that someone for whom capacity is reserved must be near."""
        cluster = self._cluster
        unevictable = {}
        leaning = (
            (t.shape, t.node.spec) for job in cluster.reserving for t in job.reserved if t.shape.affinity_set and t.node
        )
        places = {(shape, _domains(shape, node)): None for shape, node in leaning}
        for shape in {shape: None for shape, _ in places}:
            for task in cluster.members(shape.affinity_set):
                if task.status is BOUND and task.node and (shape, _domains(shape, task.node.spec)) in places:
                    unevictable[task] = "a reservation"
        refused = (task for task in Backoffs.of(cluster).active if task.status is BOUND and task.backs_off(now_us))
        return unevictable | dict.fromkeys(refused, "backoff")

    def _priorities_in(self, queue: QueueState) -> frozenset[int]:
        known = self._priorities.get(queue.name)
        if known is None or known[0] is not queue or known[1] != queue.edits:
            known = self._priorities[queue.name] = queue, queue.edits, frozenset(job.priority for job in queue.jobs)
        return known[2]

    def _other_queues(self, victim_filter: VictimFilter) -> tuple[dict[QueueState, int], Counter[str]]:
        """Queues lose pods in the reverse of the order in which they are served."""
        keys: dict[QueueState, Key] = {}
        preemptor = victim_filter.preemptor
        protected: Counter[str] = Counter()
        for queue in self._cluster.queues.values():
            if queue.spec and queue is not preemptor.queue and queue.allocated[PODS]:
                protectors = (plugin.name for plugin in victim_filter.plugins if not plugin.may_lose(queue))
                if protector := next(protectors, None) if queue.spec.reclaimable else "reclaimable: false":
                    protected[protector] += queue.allocated[PODS]
                elif preemptor.within is not None and queue not in preemptor.within:
                    protected["another subtree"] += queue.allocated[PODS]
                else:
                    distance = sum(plugin.distance(preemptor, queue) for plugin in victim_filter.plugins)
                    keys[queue] = (-distance, *self._policy.queue_rank(queue))
        ranks = {key: rank for rank, key in enumerate(sorted(set(keys.values()), reverse=True))}
        return {queue: ranks[key] for queue, key in keys.items()}, protected


def _domains(shape: Shape, node: Node | None) -> tuple[str | None, ...]:
    return tuple(node.labels.get(term.topology_key) for term in shape.constraints.affinity) if node else ()
