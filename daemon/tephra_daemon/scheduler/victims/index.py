"""The running jobs by queue and priority, kept up to date from one search and one session to the next."""

from collections.abc import Hashable, Mapping, Sequence

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.backoffs import Backoffs
from tephra_daemon.cache.model import BOUND, Job, QueueState, Task
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.scheduler.framework.assumed_evictions import AssumedEvictions
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_daemon.scheduler.victims.bands import Band, Terms
from tephra_daemon.scheduler.victims.weights import Costs
from tephra_events.model.objects import Node
from tephra_events.model.quantity import PODS
from tephra_events.model.times import MINUTE_US

NOT_RECLAIMABLE = "reclaimable: false"


class VictimIndex:
    """Who could be evicted, whoever the preemptor is. It lasts as long as the policy and the set of known nodes."""

    def __init__(self, cluster: Cluster, policy: Policy, *, keep: bool) -> None:
        self._cluster, self._policy, self._keep = cluster, policy, keep
        self._bands: dict[QueueState, dict[int, Band]] = {}
        self._members: dict[Job, tuple[Band, int]] = {}
        self._seen: int | None = None
        self._total: Mapping[str, int] = {}
        self._costs: tuple[Hashable, Costs] | None = None
        self._unevictable: dict[Task, str] = {}
        self._as_bound: dict[Task, str] = {}
        self._protections: dict[str, dict[QueueState, tuple[int, str]]] = {}
        self._vetoed: tuple[int, set[Victim]] = -1, set()

    def open(self, now_us: int, total: Mapping[str, int]) -> None:
        """Call it as a session opens. Shares, and so votes and costs, rest on the cluster's total."""
        self._now_us, self._protections, self._vetoed = now_us, {}, (-1, set())
        if total != self._total:
            self._total, self._seen, self._costs = total, None, None

    def bands(self, queue: QueueState) -> Mapping[int, Band]:
        """By priority, as of the last `catch_up`."""
        return self._bands.get(queue, {})

    def catch_up(self) -> None:
        """Call it with no eviction staged."""
        journal = self._cluster.changed_jobs
        if self._seen == journal.version and self._keep:
            return
        changed = journal.since(self._seen) if self._keep else None
        self._seen = journal.version
        if changed is None:
            self._bands, self._members, changed = {}, {}, list(self._cluster.jobs.values())
        for job in changed:
            if job not in self._members or self._members[job][1] != job.version:
                self._file(job)

    def terms(self) -> Terms:
        """For a search that is about to start. It catches up first."""
        self.catch_up()
        unevictable = self._as_bound | self.unevictable() if self._as_bound else self.unevictable()
        if unevictable != self._unevictable:
            for job in {task.job for task, _ in unevictable.items() ^ self._unevictable.items()}:
                if job and job in self._members:
                    self._file(job)
            self._unevictable = unevictable
        minute = self._now_us // MINUTE_US if self._cluster.settings.victim_cost == "work" else 0
        if self._costs is None or self._costs[0] != minute:
            self._costs = minute, Costs(self._cluster, self._now_us)
        return Terms(self._policy, self._costs[1], unevictable)

    def count_as_bound(self, tasks: Sequence[Task]) -> None:
        """For looking ahead: these may be victims, though the log has no Bind for them. It replaces the last list."""
        self._as_bound = dict.fromkeys(tasks, "")

    def unevictable(self) -> dict[Task, str]:
        """Pods whose eviction was just refused, and pods that someone for whom capacity is reserved must be near."""
        cluster, now_us = self._cluster, self._now_us
        refused = (task for task in Backoffs.of(cluster).active if task.status is BOUND and task.backs_off(now_us))
        return (_leaned_on(cluster) if cluster.shapes.pod_sets else {}) | dict.fromkeys(refused, "backoff")

    def vetoed(self) -> set[Victim]:
        """The victims that a search has found protected against any preemptor, since a task last moved."""
        if self._vetoed[0] != self._cluster.moves or not self._keep:
            self._vetoed = self._cluster.moves, set()
        return self._vetoed[1]

    def protections(self, action: str) -> dict[QueueState, str]:
        """Each queue that holds anything, with what keeps the action from reclaiming from it, if anything does."""
        known, found = self._protections.setdefault(action, {}), {}
        for queue in self._cluster.queues.values():
            if queue.spec and queue.allocated[PODS]:
                version, rule = known.get(queue, (-1, ""))
                if version != queue.version:
                    known[queue] = queue.version, (rule := self.protection(action, queue))
                found[queue] = rule
        return found

    def protection(self, action: str, queue: QueueState) -> str:
        for plugin in (plugin for tier in self._policy.victim_tiers[action] for plugin in tier):
            if not plugin.may_lose(queue):
                return plugin.protection(queue, None, AssumedEvictions(()))
        return "" if queue.spec and queue.spec.reclaimable else NOT_RECLAIMABLE

    def _file(self, job: Job) -> None:
        band = self._members.pop(job)[0] if job in self._members else None
        if band:
            band.remove(job)
        if job.queue and job.counts[BOUND]:
            bands = self._bands.setdefault(job.queue, {})
            if job.priority not in bands:
                bands[job.priority] = Band(job.queue, job.priority)
            bands[job.priority].add(job)
            self._members[job] = bands[job.priority], job.version
        if band and not band.jobs:
            del self._bands[band.queue][band.priority]
            if not self._bands[band.queue]:
                del self._bands[band.queue]


def _leaned_on(cluster: Cluster) -> dict[Task, str]:
    reserved = (task for job in cluster.reserving for task in job.reserved)
    places = {(t.shape, _domains(t.shape, t.node.spec)): None for t in reserved if t.shape.affinity_set and t.node}
    return {
        task: "a reservation"
        for shape in {shape: None for shape, _ in places}
        for task in cluster.members(shape.affinity_set)
        if task.status is BOUND and task.node and (shape, _domains(shape, task.node.spec)) in places
    }


def _domains(shape: Shape, node: Node | None) -> tuple[str | None, ...]:
    return tuple(node.labels.get(term.topology_key) for term in shape.constraints.affinity) if node else ()
