"""Who could be evicted for a class of claims. A pool is kept between claims, and redoes only the jobs that changed."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from tephra_daemon.cache.model import HOLDING, Job, NodeState, QueueState, Task
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.scheduler.plugin import Key
from tephra_daemon.scheduler.policy import Policy
from tephra_daemon.scheduler.victims.bounds import Bound, bounds_on
from tephra_daemon.scheduler.victims.claim import Order, Victim
from tephra_daemon.scheduler.victims.jury import Jury
from tephra_daemon.scheduler.victims.price_list import PriceList

cheapest_first = attrgetter("weight", "order")

_LEVEL_BITS = 24  # no set has this many bits' worth of pods, so one level never carries into the next
_MOST_SHAPES = 16
_INVERTED = bytes(range(255, -1, -1))


class _Candidates(NamedTuple):
    version: int
    victims: list[Victim]
    protected: list[str]


class Pool:
    """Plugins that judge queues are not asked here, since their votes change with every eviction."""

    def __init__(self, policy: Policy, ranks: Mapping[QueueState, int], priorities: list[int]) -> None:
        self._policy, self._ranks = policy, ranks
        self._priorities = {priority: rank for rank, priority in enumerate(priorities)}
        self._jobs: dict[Job, _Candidates] = {}
        self._queue_versions: dict[QueueState, int] = {}
        self._on_node: dict[NodeState, dict[Victim, None]] = {}
        self._nodes_of: dict[Victim, list[NodeState]] = {}
        self._spare: dict[Job, int] = {}
        self._bounds: dict[Shape, PriceList] = {}

    @property
    def size(self) -> int:
        return len(self._nodes_of)

    def victims(self) -> list[Victim]:
        return sorted((victim for entry in self._jobs.values() for victim in entry.victims), key=cheapest_first)

    def has_any(self, jury: Jury) -> bool:
        """Whether the plugins that judge queues leave any victim at all."""
        return any(jury.objection(victim) is None for victim in self._nodes_of)

    def on(self, node: NodeState | None) -> list[Victim]:
        return sorted(self._on_node.get(node, ()), key=cheapest_first) if node else []

    def protected(self) -> Counter[str]:
        protected: Counter[str] = Counter()
        for entry in self._jobs.values():
            protected.update(entry.protected)
        return protected

    def bounds(self, shape: Shape) -> PriceList:
        """For every node with victims."""
        if shape not in self._bounds:
            if len(self._bounds) >= _MOST_SHAPES:
                del self._bounds[next(iter(self._bounds))]
            self._bounds[shape] = PriceList(partial(self.bounds_on, shape=shape))
        self._bounds[shape].refresh(self._on_node)
        return self._bounds[shape]

    def bounds_on(self, node: NodeState, shape: Shape) -> list[Bound]:
        return bounds_on(node, shape, self.on(node), self._spare)

    def refresh(self, jury: Jury, barred: Mapping[Task, str]) -> None:
        """Call it with nothing evicted for the claim yet."""
        stale = [queue for queue in self._ranks if self._queue_versions.get(queue) != queue.version]
        if not stale:
            return
        for job in [job for job, entry in self._jobs.items() if entry.version != job.version]:
            self._forget(job)
        for queue in stale:
            self._queue_versions[queue] = queue.version
            for job in queue.jobs:
                if job not in self._jobs and job.counts[HOLDING]:
                    self._learn(job, queue, jury, barred)

    def _forget(self, job: Job) -> None:
        self._spare.pop(job, None)
        for victim in self._jobs.pop(job).victims:
            for node in self._nodes_of.pop(victim):
                del self._on_node[node][victim]
                if not self._on_node[node]:
                    del self._on_node[node]
                self._drop_bounds(node)

    def _learn(self, job: Job, queue: QueueState, jury: Jury, barred: Mapping[Task, str]) -> None:
        if job is jury.claim.job and jury.claim.below_minimum:
            return  # swapping its own pods brings it no nearer to its minimum
        victims, protected = _candidates(job, queue, jury, barred)
        self._jobs[job] = _Candidates(job.version, victims, protected)
        if jury.keeps_gangs:
            self._spare[job] = job.ready_count - job.min_member
        self._weigh(job, queue, victims)
        for victim in victims:
            self._nodes_of[victim] = list({task.node: None for task in victim.tasks if task.node and task.node.spec})
            for node in self._nodes_of[victim]:
                self._on_node.setdefault(node, {})[victim] = None
                if self._bounds:
                    self._drop_bounds(node)

    def _drop_bounds(self, node: NodeState) -> None:
        for known in self._bounds.values():
            known.drop(node)

    def _weigh(self, job: Job, queue: QueueState, victims: list[Victim]) -> None:
        """Law 5: spare pods before whole gangs, then by queue, then by priority, then fewer pods."""
        policy = self._policy
        # Where gangs are not protected, a pod that its job can do without is still the better choice.
        needed = policy.binds_whole and job.ready_count <= job.min_member
        of_job = (needed, *_reversed(policy.job_rank(job))) if victims else ()
        for victim in victims:
            tier = victim.whole * len(self._ranks) + self._ranks[queue]
            level = tier * len(self._priorities) + self._priorities[job.priority]
            victim.weight = len(victim.tasks) << (_LEVEL_BITS * level)
            first = min(map(policy.task_key, victim.tasks)) if victim.whole else policy.task_key(victim.tasks[0])
            victim.order = of_job + _reversed(first)


def _candidates(job: Job, queue: QueueState, jury: Jury, barred: Mapping[Task, str]) -> tuple[list[Victim], list[str]]:
    running = sorted((task for task in job.tasks if task.status is HOLDING), key=attrgetter("key"))
    victims: list[Victim] = []
    objections: list[str] = []
    barriers = [barrier_of(task, barred) for task in running]
    for task, barrier in zip(running, barriers, strict=True):
        victim = Victim(job, queue, (task,), whole=False)
        if objection := barrier or jury.objection(victim, ask_queues=False):
            objections.append(objection)
        else:
            victims.append(victim)
    if jury.keeps_gangs and job.min_member and job is not jury.claim.job and not any(barriers):
        gang = Victim(job, queue, running, whole=True)
        objection = jury.objection(gang, ask_queues=False)
        if objection is None:
            return [*victims, gang], []
        objections = [objection] * len(objections)  # without that, they could have gone with their gang
    return victims, objections


def barrier_of(task: Task, barred: Mapping[Task, str]) -> str | None:
    if not task.pod.preemptable:
        return "preemptable: false"
    if not (task.pod.node or task.bind):
        return "a bind in this session"
    return barred.get(task)


def _reversed(key: Key) -> Order:
    return tuple([part.encode().translate(_INVERTED) + b"\xff" if isinstance(part, str) else -part for part in key])
