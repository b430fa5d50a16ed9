"""Which pool serves a preemptor: the queues that may lose pods to it, and the pods that are out of bounds for now."""

from collections import ChainMap
from collections.abc import Hashable, Sequence

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.backoffs import Backoffs
from tephra_daemon.cache.model import BOUND, QueueState, Task
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.scheduler.framework.interface import Key
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_daemon.scheduler.framework.preemptor import AssumedEvictions
from tephra_daemon.scheduler.victims.filter import VictimFilter
from tephra_daemon.scheduler.victims.pool import VictimPool
from tephra_daemon.scheduler.victims.weights import Weights
from tephra_events.model.objects import Node
from tephra_events.model.quantity import PODS
from tephra_events.model.times import MINUTE_US

NOT_RECLAIMABLE = "reclaimable: false"

_MOST_POOLS = 32


class VictimPools:
    """A cache of victim pools. It lasts as long as the policy and the set of known nodes."""

    def __init__(self, cluster: Cluster, policy: Policy, *, keep: bool) -> None:
        self._cluster, self._policy, self._keep = cluster, policy, keep
        self._pools: dict[Hashable, VictimPool] = {}
        self._priorities: dict[str, tuple[QueueState, int, frozenset[int]]] = {}
        self._as_bound: dict[Task, str] = {}

    def for_preemptor(self, victim_filter: VictimFilter, now_us: int) -> tuple[VictimPool, dict[QueueState, str]]:
        """The pool, and the other queues that are out of reach. Call it before the filter judges anyone."""
        cluster, preemptor, scope = self._cluster, victim_filter.preemptor, victim_filter.scope
        if scope.reclaim:
            preemptor.note_lacks()
        ranks, protected = self._other_queues(victim_filter) if scope.reclaim else ({}, {})
        if scope.preempt:
            ranks[preemptor.queue] = max(ranks.values(), default=-1) + 1
        unevictable = self.unevictable(now_us)
        priorities = sorted({priority for queue in ranks for priority in self._priorities_in(queue)})
        own = preemptor.job if preemptor.job.counts[BOUND] and scope.preempt else None
        # The cluster's total is in the key because job order may rest on shares.
        total = tuple(cluster.total().present().items())
        key = (
            victim_filter.preemptor_class(),
            frozenset(ranks.items()),
            frozenset(unevictable.items()),
            tuple(priorities),
            own,
            total,
            now_us // MINUTE_US if cluster.settings.victim_cost == "work" else 0,
        )
        pool = self._pools.pop(key, None) or VictimPool(
            self._policy, ranks, Weights(cluster, now_us, ranks, priorities)
        )
        if self._keep:
            self._pools[key] = pool
        if len(self._pools) > _MOST_POOLS:
            del self._pools[next(iter(self._pools))]
        pool.refresh(victim_filter, ChainMap(unevictable, self._as_bound) if self._as_bound else unevictable)
        return pool, protected

    def count_as_bound(self, tasks: Sequence[Task]) -> None:
        """For looking ahead: these may be victims, though the log has no Bind for them. It replaces the last list."""
        for job in {task.job: None for task in (*self._as_bound, *tasks) if task.job}:
            self._cluster.touch(job)
        self._as_bound = dict.fromkeys(tasks, "")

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

    def _other_queues(self, victim_filter: VictimFilter) -> tuple[dict[QueueState, int], dict[QueueState, str]]:
        """Queues lose pods in the reverse of the order in which they are served."""
        keys: dict[QueueState, Key] = {}
        preemptor = victim_filter.preemptor
        protected, nobody = {}, AssumedEvictions(())
        for queue in self._cluster.queues.values():
            if queue.spec and queue is not preemptor.queue and queue.allocated[PODS]:
                protectors = (plugin for plugin in victim_filter.reclaimers if not plugin.may_lose(queue))
                if protector := next(protectors, None):
                    protected[queue] = protector.protection(queue, None, nobody)
                elif not queue.spec.reclaimable:
                    protected[queue] = NOT_RECLAIMABLE
                elif preemptor.within is not None and queue not in preemptor.within:
                    protected[queue] = "another subtree"
                else:
                    distance = sum(plugin.distance(preemptor, queue) for plugin in victim_filter.reclaimers)
                    keys[queue] = (-distance, *self._policy.queue_rank(queue))
        ranks = {key: rank for rank, key in enumerate(sorted(set(keys.values()), reverse=True))}
        return {queue: ranks[key] for queue, key in keys.items()}, protected


def _domains(shape: Shape, node: Node | None) -> tuple[str | None, ...]:
    return tuple(node.labels.get(term.topology_key) for term in shape.constraints.affinity) if node else ()
