"""Who could be evicted. A pool is kept from one preemptor to the next, and redoes only the jobs that changed."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial
from operator import attrgetter

from msgspec import Struct

from tephra_daemon.cache.model import BOUND, Job, NodeState, QueueState, Task
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_daemon.scheduler.framework.preemptor import Victim, cheapest_first
from tephra_daemon.scheduler.placement.sub_groups import by_sub_job
from tephra_daemon.scheduler.victims.bounds import LowerBound, bounds_on
from tephra_daemon.scheduler.victims.filter import VictimFilter
from tephra_daemon.scheduler.victims.node_costs import NodeEvictionCosts
from tephra_daemon.scheduler.victims.weights import Weights

NOT_PREEMPTABLE = "preemptable: false"

_MOST_SHAPES = 16
_BY_KEY = attrgetter("key")


class _Candidates(Struct):
    version: int
    victims: list[Victim]
    protected: dict[Task, str]


class VictimPool:
    """The possible victims of a class of preemptors. Plugins that read beyond the job are asked only later."""

    def __init__(self, policy: Policy, queues: Collection[QueueState], weights: Weights) -> None:
        self._policy, self._queues, self._weights = policy, queues, weights
        self.spanning: dict[Victim, None] = {}
        """The victims that have pods on several nodes."""
        self._jobs: dict[Job, _Candidates] = {}
        self._moves = 0
        self._edits: list[int] | None = None
        self._on_node: dict[NodeState, dict[Victim, None]] = {}
        self._sorted_on: dict[NodeState, list[Victim]] = {}
        self._nodes_of: dict[Victim, list[NodeState]] = {}
        self._spare: dict[Job, int] = {}
        self._table = policy.cluster.table
        self._bounds: dict[Shape, NodeEvictionCosts] = {}

    @property
    def size(self) -> int:
        return len(self._nodes_of)

    def victims(self) -> list[Victim]:
        return cheapest_first(self._nodes_of)

    def has_any(self, victim_filter: VictimFilter) -> bool:
        """Whether the plugins that were not asked yet leave any victim at all."""
        # The latest are of the jobs that have just lost pods, and those are the likeliest to lose more.
        return any(victim_filter.objection(victim) is None for victim in reversed(self._nodes_of))

    def on(self, node: NodeState) -> list[Victim]:
        """The cheapest first. The caller must not change the list."""
        if node not in self._sorted_on:
            self._sorted_on[node] = cheapest_first(self._on_node.get(node, ()))
        return self._sorted_on[node]

    def protected(self) -> dict[Task, str]:
        """The pods that are part of no victim, with what protects each."""
        return {task: why for entry in self._jobs.values() for task, why in entry.protected.items()}

    def bounds(self, shape: Shape) -> NodeEvictionCosts:
        """For every node with victims."""
        table = self._policy.cluster.table
        if table is not self._table:
            self._table, self._bounds = table, {}
        if shape not in self._bounds:
            if len(self._bounds) >= _MOST_SHAPES:
                del self._bounds[next(iter(self._bounds))]
            self._bounds[shape] = NodeEvictionCosts(table, self._on_node, partial(self.bounds_on, shape=shape))
        self._bounds[shape].refresh()
        return self._bounds[shape]

    def bounds_on(self, node: NodeState, shape: Shape) -> list[LowerBound]:
        return bounds_on(node, shape, self.on(node), self._spare)

    def refresh(self, victim_filter: VictimFilter, unevictable: Mapping[Task, str]) -> None:
        """Call it with nothing evicted for the preemptor yet."""
        for job in self._perhaps_changed():
            entry = self._jobs.get(job)
            if entry and entry.version == job.version:
                continue
            if entry:
                self._forget(job)
            if job.queue and job.queue in self._queues and job.counts[BOUND]:
                self._learn(job, job.queue, victim_filter, unevictable)

    def _perhaps_changed(self) -> list[Job]:
        """Within a session only statements change jobs, so most preemptors need not look at them all."""
        cluster, edits = self._policy.cluster, [queue.edits for queue in self._queues]
        moved = cluster.moved_since(self._moves) if edits == self._edits else None
        self._moves, self._edits = cluster.moves, edits
        return [*self._jobs, *(job for queue in self._queues for job in queue.jobs)] if moved is None else moved

    def _forget(self, job: Job) -> None:
        self._spare.pop(job, None)
        for victim in self._jobs.pop(job).victims:
            self.spanning.pop(victim, None)
            for node in self._nodes_of.pop(victim):
                del self._on_node[node][victim]
                if not self._on_node[node]:
                    del self._on_node[node]
                self._note_change(node)

    def _learn(self, job: Job, queue: QueueState, victim_filter: VictimFilter, unevictable: Mapping[Task, str]) -> None:
        if job is victim_filter.preemptor.job and victim_filter.preemptor.below_minimum:
            return  # swapping its own pods brings it no nearer to its minimum
        victims, protected = _candidates(job, queue, victim_filter, unevictable)
        self._jobs[job] = _Candidates(job.version, victims, protected)
        if victim_filter.keeps_gangs:
            self._spare[job] = job.ready_count - job.min_member
        self._weigh(job, queue, victims)
        for victim in victims:
            nodes = self._nodes_of[victim] = victim.nodes()
            if len(nodes) > 1:
                self.spanning[victim] = None
            for node in nodes:
                self._on_node.setdefault(node, {})[victim] = None
                if self._sorted_on or self._bounds:
                    self._note_change(node)

    def _note_change(self, node: NodeState) -> None:
        self._sorted_on.pop(node, None)
        for costs in self._bounds.values():
            costs.drop(node)

    def _weigh(self, job: Job, queue: QueueState, victims: list[Victim]) -> None:
        if not victims:
            return
        policy = self._policy
        self._weights.weigh(job, queue, victims)
        of_job = (not policy.binds_whole or job.ready_count > job.min_member, *policy.job_rank(job))
        for victim in victims:
            victim.rank = of_job + min(map(policy.task_key, victim.tasks))


def _candidates(
    job: Job, queue: QueueState, victim_filter: VictimFilter, unevictable: Mapping[Task, str]
) -> tuple[list[Victim], dict[Task, str]]:
    victims, protected, exposed = [], dict[Task, str](), set[Task]()
    for victim in _units(job, queue, victim_filter):
        objection = victim_filter.objection(victim, job_only=True)
        # The later and larger unit's objection stands: without it, the pod could have gone with the others.
        if objection := objection or next(filter(None, (why_unevictable(t, unevictable) for t in victim.tasks)), None):
            protected |= dict.fromkeys(victim.tasks, objection)
        else:
            victims.append(victim)
            exposed.update(victim.tasks)
    return victims, {task: why for task, why in protected.items() if task not in exposed}


def _units(job: Job, queue: QueueState, victim_filter: VictimFilter) -> Iterator[Victim]:
    """Each running pod, each sub-group, and the whole job if there is a pod that it would not survive."""
    running = sorted((task for task in job.tasks if task.status is BOUND), key=_BY_KEY)
    yield from (Victim(job, queue, (task,), whole=False) for task in running)
    if job is victim_filter.preemptor.job:
        return
    keeps_gangs = victim_filter.keeps_gangs
    for sub_job, tasks in by_sub_job(running).items() if keeps_gangs and job.sub_jobs else ():
        if sub_job.policy and len(tasks) > 1:
            yield Victim(job, queue, tasks, whole=False)
    if (keeps_gangs and (job.min_member or job.sub_jobs)) or any(task.pod.essential for task in running):
        yield Victim(job, queue, running, whole=True)


def why_unevictable(task: Task, unevictable: Mapping[Task, str]) -> str:
    """Empty if nothing stands in the way. An entry of `unevictable` overrides the lack of a logged Bind."""
    if not task.pod.preemptable:
        return NOT_PREEMPTABLE
    return unevictable.get(task, "" if task.pod.node or task.bind else "a bind in this session")
