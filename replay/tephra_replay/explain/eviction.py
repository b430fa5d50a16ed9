"""Why a pod was evicted and not another: the filter is asked again, and other pods are tried in its place."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.devices.claim_uses import stays
from tephra_daemon.cache.model import BOUND, NodeState, Task
from tephra_daemon.scheduler.budget import SearchBudget
from tephra_daemon.scheduler.framework.quota import excess
from tephra_daemon.scheduler.framework.victim import Victim, cheapest_first
from tephra_daemon.scheduler.packing.search import pack
from tephra_daemon.scheduler.victims.filter import VictimFilter, VictimSet
from tephra_daemon.scheduler.victims.planner import stage_evictions
from tephra_daemon.scheduler.victims.pool import VictimPool
from tephra_daemon.scheduler.victims.units import why_unevictable
from tephra_daemon.scheduler.victims.weights import WorkLost
from tephra_daemon.scheduler.waits import without_pods
from tephra_daemon.service.queue_uses import QueueUse
from tephra_events.model.decisions import Evict, Reserve
from tephra_events.model.devices import Device, Devices, cards_among, of_kind
from tephra_events.model.protections import describe_protection
from tephra_events.model.quantity import PODS
from tephra_replay.explain.trace import Attempt, Trace
from tephra_replay.formatting import some

_MOST_NEIGHBOURS = 5
_MOST_ELSEWHERE = 4


class Spared(Struct, frozen=True):
    """A pod that was not evicted, standing for its job. `would_do` says whether evicting it would have helped."""

    pod: str
    node: str
    job: str | None
    queue: str | None
    priority: int | None
    would_do: bool | None
    why: str


class Eviction(Struct, frozen=True):
    """Why a pod was evicted, and why others were not."""

    decision: Evict
    claimed: dict[str, int] = {}
    claimed_pods: int = 0
    victims: list[str] = []
    """All the pods that were evicted for that preemptor."""
    candidates: int = 0
    """Pods that could have been evicted, each taken alone."""
    protected: dict[str, int] = {}
    spared: list[Spared] = []
    freed_devices: Devices = ()
    """The shared GPUs that the pod had, and those of its DRA devices that no other pod or claim keeps."""
    shifts: list[QueueUse] = []
    """Its queue and the preemptor's, if the pod was evicted only because past usage had shifted their shares."""

    @property
    def was_outranked(self) -> bool:
        """Whether the preemptor had a higher priority. Reclaim does not need that."""
        own, theirs = self.decision.grounds.priority, self.decision.grounds.claimant_priority
        return own is not None and theirs is not None and own < theirs


def eviction(trace: Trace, decision: Evict) -> Eviction | None:
    """None if the session now comes out differently. Rewinds the trace."""
    attempt = next(
        (t for t in trace.attempts for d in t.decisions if isinstance(d, Evict) and d.pod == decision.pod), None
    )
    if attempt is None:
        return None
    if attempt.victim_filter is None or attempt.job.key != decision.for_job:
        victims = [d.pod for d in attempt.decisions if isinstance(d, Evict)]
        freed = _freed(trace.session.cluster, decision.pod, victims)
        return Eviction(decision, victims=victims, freed_devices=freed)
    return _VictimComparison(trace, attempt, attempt.victim_filter, decision).findings()


def _freed(cluster: Cluster, pod: str, victims: Sequence[str]) -> Devices:
    """Pinned CPUs are left out, since only the kubelet knows which they were."""

    def is_kept(device: Device) -> bool:
        others = (one for one in cluster.claims.use.holders.get(device.device, ()) if stays(one))
        return device.admin_access or any(not (isinstance(one, Task) and one.key in victims) for one in others)

    devices = cluster.tasks[pod].devices
    return (*cards_among(devices), *(device for device in of_kind(devices, "dra") if not is_kept(device)))


class _VictimComparison:
    """The chosen victims against others, in the state from just before the evictions."""

    def __init__(self, trace: Trace, attempt: Attempt, victim_filter: VictimFilter, decision: Evict) -> None:
        self._session = session = trace.session
        tasks, steps = session.cluster.tasks, session.staging.steps
        self._decision, self._task, self._filter, self._preemptor = (
            decision,
            tasks[decision.pod],
            victim_filter,
            victim_filter.preemptor,
        )
        self._evicted = {tasks[d.pod]: d for d in attempt.decisions if isinstance(d, Evict)}
        self._pipelined_to = {session.cluster.nodes[d.node] for d in attempt.decisions if isinstance(d, Reserve)}
        trace.rewind(next(index for index in attempt.steps if steps[index].task in self._evicted), attempt)
        self._pool = VictimPool(session.victims, self._filter, session.placer.table)
        self._offered = self._pool.victims()
        went = [v for v in self._offered if all(self._went(task, v.whole) for task in v.tasks)]
        largest = {task: victim for victim in sorted(went, key=lambda v: len(v.tasks)) for task in victim.tasks}
        self._chosen = [victim for victim in went if largest[victim.tasks[0]] is victim]

    def findings(self) -> Eviction:
        objections = {victim: self._filter.objection(victim) for victim in self._offered}
        allowed = [victim for victim, objection in objections.items() if objection is None]
        exposed = {task for victim in allowed for task in victim.tasks}
        objected = {task: why for v, why in objections.items() if why for task in v.tasks if task not in exposed}
        protected = Counter((*self._pool.reach.protected().values(), *objected.values()))
        for queue, rule in self._pool.reach.out_of_reach.items():
            protected[rule] += queue.allocated[PODS]
        others = [victim for victim in allowed if not any(task in self._evicted for task in victim.tasks)]
        return Eviction(
            decision=self._decision,
            claimed=without_pods(self._preemptor.request),
            claimed_pods=len(self._preemptor.tasks),
            victims=[task.key for task in self._evicted],
            candidates=len(exposed),
            protected=dict(sorted(protected.items())),
            spared=[*self._neighbours(others, objected), *self._elsewhere(others)],
            freed_devices=_freed(self._session.cluster, self._task.key, [task.key for task in self._evicted]),
        )

    def _went(self, task: Task, whole: bool) -> bool:
        return task in self._evicted and self._evicted[task].whole_gang == whole

    def _neighbours(self, others: Sequence[Victim], objected: dict[Task, str]) -> Iterator[Spared]:
        node, victim_of = self._task.node, {task: victim for victim in reversed(others) for task in victim.tasks}
        staying = (t for t in (node.tasks if node else ()) if t.status is BOUND and t not in self._evicted)
        by_job = {task.job or task: task for task in sorted(staying, key=lambda task: task.key, reverse=True)}
        for task in sorted(by_job.values(), key=lambda task: (task.job is None, task.key))[:_MOST_NEIGHBOURS]:
            victim = victim_of.get(task)
            yield self._tried(task, victim) if victim else _spared(task, None, self._protection(task, objected))

    def _elsewhere(self, others: Sequence[Victim]) -> Iterator[Spared]:
        """The cheapest on each of a few nodes. Those that the preemptor may use come first."""
        by_node: dict[NodeState, list[tuple[Task, Victim]]] = {}
        for victim in others:
            for task in victim.tasks:
                if task.node and task.node.spec and task.node is not self._task.node:
                    by_node.setdefault(task.node, []).append((task, victim))
        usable = np.logical_or.reduce([fit.view.admitted for fit in self._preemptor.groups])
        taken = {task.node for task in self._evicted}
        for node in sorted(by_node, key=lambda node: (not usable[node.row], node in taken))[:_MOST_ELSEWHERE]:
            (task, victim), there = by_node[node][0], list(dict.fromkeys(victim for _, victim in by_node[node]))
            spared = self._tried(task, victim)
            if spared.would_do is not False:
                yield spared
            elif usable[node.row]:
                yield self._node_tried(task, there)
            else:
                yield _spared(task, False, "the preemptor may not use that node")

    def _protection(self, task: Task, objected: dict[Task, str]) -> str:
        job, preemptor = task.job, self._preemptor
        if job is None or job.queue is None:
            return "it is not in a queue that Tephra schedules"
        own, scope = job.queue is preemptor.queue, self._filter.scope
        if not (scope.preempt if own else scope.reclaim):
            return (
                "reclaim does not evict from the preemptor's own queue"
                if own
                else "preempt does not evict from other queues"
            )
        if blocker := why_unevictable(task, self._session.victims.unevictable(), self._session.cluster.settings):
            return _protected_by(blocker)
        if not own and job.queue.spec and not job.queue.spec.reclaimable:
            return "its queue has reclaimable: false"
        alone = objected.get(task) or self._filter.objection(Victim(job, job.queue, (task,), whole=False))
        return _protected_by(alone) if alone else "its queue or job may not lose a pod to this preemptor"

    def _tried(self, task: Task, other: Victim) -> Spared:
        """Try `other` as a victim in place of the evicted pod."""
        own = [victim for victim in self._chosen if self._task in victim.tasks]
        victims = [*(victim for victim in self._chosen if victim not in own), other]
        if not self._fits_without(victims):
            return _spared(task, False, "evicting it instead would not have freed enough")
        if not self._filter.allows(victims):
            return _spared(task, None, "it may not be evicted together with the other victims")
        return _spared(task, True, f"evicting it would have worked too, but {self._preference(own, [other])}")

    def _node_tried(self, task: Task, there: list[Victim]) -> Spared:
        """Try freeing as much of the task's node as is needed, so that the evicted pod could have stayed."""
        # Another gang that is also on another of the preemptor's nodes is evicted in any case.
        freed = {victim: self._pipelined_to.intersection(victim.nodes()) for victim in self._chosen}
        own = [victim for victim in self._chosen if freed[victim] == {self._task.node} or self._task in victim.tasks]
        rest = [victim for victim in self._chosen if victim not in own]
        # If the pod went with its gang, the one node has to replace all those that were freed of that gang.
        replaced = sorted({node.name for victim in own for node in freed[victim]}) or [self._decision.node]
        for order in (there, sorted(there, key=lambda victim: not victim.whole)):
            allowed = VictimSet(self._filter)
            instead = [victim for victim in (*rest, *order) if allowed.add(victim) and victim not in rest]
            if self._fits_without([*rest, *instead]):
                for victim in reversed(cheapest_first(instead)):
                    fewer = [other for other in instead if other is not victim]
                    instead = fewer if self._fits_without([*rest, *fewer]) else instead
                worked = f"freeing its node instead of {some(replaced)} would have worked too"
                return _spared(task, False, f"{worked}, but {self._preference(own, instead)}")
        if len(replaced) > 1:
            nodes = f"the {len(replaced)} nodes that {self._decision.job} had to leave ({some(replaced)})"
            return _spared(task, False, f"its node alone could not have replaced {nodes}")
        return _spared(task, False, "the evictable pods on its node would not have freed enough")

    def _fits_without(self, victims: list[Victim]) -> bool:
        session, preemptor = self._session, self._preemptor
        start = session.staging.mark()
        stage_evictions(session.staging, victims)
        budget = SearchBudget(session.cluster.settings.search_budget + len(preemptor.tasks))
        # Victims from other queues can free only what an ancestor limits.
        preempts = self._filter.scope.preempt
        limits = [limit for limit in session.policy.limits(preemptor.queue) if limit.owner or preempts]
        fits = not excess(limits, preemptor.queue.allocated, preemptor.request) and pack(
            session.staging, session.placer, preemptor.tasks, budget, now=False
        )
        session.staging.rollback(start)
        return fits

    def _preference(self, own: list[Victim], other: list[Victim]) -> str:
        """Why the search preferred the chosen victims to the others, in words."""
        weights = [sum(victim.weight for victim in victims) for victims in (own, other)]
        if not own or weights[1] < weights[0]:
            return "the search did not try that"
        if weights[1] == weights[0]:
            return "it costs the same, and the victim order breaks ties"
        ours, theirs = (max(victims, key=lambda victim: victim.weight) for victims in (own, other))
        if theirs.whole and not ours.whole:
            return f"that would have evicted all of {theirs.job.key}"
        if self._queue_rank(theirs) != self._queue_rank(ours):
            return f"queue {ours.queue.name} loses pods before queue {theirs.queue.name}"
        if theirs.job.priority != ours.job.priority:
            return f"{theirs.job.key} has a priority above {ours.job.priority}"
        if self._session.cluster.settings.victim_cost == "work":
            cost = WorkLost(self._session.cluster, self._session.now_us)
            work = [sum(cost(task) for victim in victims for task in victim.tasks) for victims in (own, other)]
            if work[1] > work[0]:
                return f"that would have lost {work[1] / work[0]:.3g} times as much work"
        pods = [sum(len(victim.tasks) for victim in victims) for victims in (own, other)]
        if pods[1] > pods[0]:
            return f"that would have evicted {pods[1]} pods instead of {pods[0]}"
        return "that would have evicted more of the important pods"

    def _queue_rank(self, victim: Victim) -> tuple[object, ...]:
        return (
            victim.queue is self._preemptor.queue,
            self._filter.distance(victim.queue),
            self._session.policy.queue_rank(victim.queue),
        )


def _protected_by(rule: str) -> str:
    words = describe_protection(rule, "the preemptor")
    return f"it is {'protected' if words.startswith(('by ', 'because ')) else 'one of the protected pods'} {words}"


def _spared(task: Task, would_do: bool | None, why: str) -> Spared:
    job = task.job
    node = task.node.name if task.node else ""
    queue = job.queue.name if job and job.queue else None
    return Spared(task.key, node, job.key if job else None, queue, job.priority if job else None, would_do, why)
