"""The terms of a victim search: the preemptor, its possible victims, and those that are assumed gone."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from tephra_daemon.cache.capacity import ALL_ROWS, FreeColumns
from tephra_daemon.cache.devices import device_fit
from tephra_daemon.cache.indexes import set_member
from tephra_daemon.cache.model import (
    BOUND,
    RELEASING,
    RESERVED,
    SUCCEEDED,
    Free,
    Job,
    NodeState,
    QueueState,
    SubJob,
    Task,
)
from tephra_daemon.cache.resources import Resources
from tephra_daemon.cache.table import Mask
from tephra_daemon.scheduler.placement.placer import Placer
from tephra_daemon.scheduler.placement.selections import total_request
from tephra_events.model.objects import Pod
from tephra_events.model.quantity import PODS

Rank = tuple[float | str, ...]

_BY_RANK, _BY_WEIGHT, _BY_COST = attrgetter("rank"), attrgetter("weight"), attrgetter("cost")


class Victim:
    """What is evicted as one: a pod, or all the running pods of a sub-group or, if it is `whole`, of a job."""

    __slots__ = ("_by_node", "cost", "essential", "job", "queue", "rank", "request", "tasks", "weight", "whole")

    def __init__(self, job: Job, queue: QueueState, tasks: Sequence[Task], *, whole: bool) -> None:
        self.job, self.queue, self.tasks, self.whole = job, queue, tasks, whole
        self.request = total_request(tasks) if len(tasks) > 1 else tasks[0].shape.amounts
        self.essential = tasks[0].pod.essential if len(tasks) == 1 else any(task.pod.essential for task in tasks)
        self.cost = 0
        """Its weight among the victims of its own level."""
        self.weight = 0
        """In the search at hand. Weights add up so that the lighter of two sets is the one that law 5 prefers."""
        self.rank: Rank = ()
        """Its place in the order in which jobs and tasks are served. As in Volcano, the last goes first in a tie."""
        self._by_node = _by_node(tasks) if len(tasks) > 1 else None

    def nodes(self) -> list[NodeState]:
        """Those of its pods' nodes that are known."""
        if self._by_node is not None:
            return [node for node in self._by_node if node.spec]
        node = self.tasks[0].node
        return [node] if node and node.spec else []

    @property
    def is_gang(self) -> bool:
        return self.whole and len(self.tasks) > 1

    def smallest_restartable(self) -> "Victim":
        """The least of it that can start again by itself: the smallest pods that make its job's minimum."""
        if len(self.tasks) <= self.job.min_member or not self.whole:
            return self
        smallest = sorted(self.tasks, key=lambda task: (task.shape.request, task.key))[: self.job.min_member]
        return Victim(self.job, self.queue, smallest, whole=True)

    def frees(self, node: NodeState) -> Resources:
        here = self._by_node.get(node, ()) if self._by_node else self.tasks
        if len(here) == 1 and here[0].node is node and here[0].status is BOUND:
            return here[0].shape.amounts
        return total_request([task for task in here if task.node is node and task.status is BOUND])


def _by_node(tasks: Sequence[Task]) -> dict[NodeState, list[Task]]:
    found: dict[NodeState, list[Task]] = {}
    for task in tasks:
        if task.node:
            found.setdefault(task.node, []).append(task)
    return found


def is_system_pod(pod: Pod) -> bool:
    return pod.namespace == "kube-system" or pod.priority_class in ("system-cluster-critical", "system-node-critical")


def is_evicted(task: Task) -> bool:
    """Whether Tephra has evicted it, in this session or an earlier one, and it has not gone yet."""
    return task.status is RELEASING and (task.eviction is not None or not task.pod.terminating)


def cheapest_first(victims: Iterable[Victim]) -> list[Victim]:
    return sorted(sorted(victims, key=_BY_RANK, reverse=True), key=_BY_WEIGHT)


def cheapest_in_level(victims: Iterable[Victim]) -> list[Victim]:
    return sorted(sorted(victims, key=_BY_RANK, reverse=True), key=_BY_COST)


class AssumedEvictions:
    """Victims that are counted as gone, beyond any that are staged."""

    def __init__(self, staged: Sequence[Victim]) -> None:
        self._staged = staged
        self._counted: dict[Victim, None] = {}
        self._pods: dict[Job, int] = {}
        self._of_job: defaultdict[Job, Resources] = defaultdict(Resources)
        self._of_queue: defaultdict[QueueState, Resources] = defaultdict(Resources)
        # Steps that are not in those totals yet. Most filters read only one of the two, or neither.
        self._job_steps: list[tuple[Victim, int]] = []
        self._queue_steps: list[tuple[Victim, int]] = []
        self._of_role: defaultdict[tuple[Job, str], int] = defaultdict(int)
        self._of_sub_job: defaultdict[SubJob | None, int] = defaultdict(int)

    def count(self, victim: Victim, step: int) -> None:
        set_member(self._counted, victim, step > 0)
        self._pods[victim.job] = self._pods.get(victim.job, 0) + step * len(victim.tasks)
        self._job_steps.append((victim, step))
        self._queue_steps.append((victim, step))
        if victim.job.sub_jobs:
            for task in victim.tasks:
                self._of_sub_job[task.sub_job] += step
        if victim.job.role_minimums:
            for task in victim.tasks:
                self._of_role[victim.job, task.pod.role] += step

    def gone_from(self, queue: QueueState) -> list[Victim]:
        """The queue's victims for this preemptor so far, staged or not."""
        return [victim for victim in (*self._staged, *self._counted) if victim.queue is queue]

    def counted(self) -> Iterable[Victim]:
        return self._counted

    def pods_of(self, job: Job) -> int:
        return self._pods.get(job, 0)

    def left_to_job(self, job: Job) -> Resources:
        for victim, step in self._job_steps:
            self._of_job[victim.job].add(victim.request.items(), step)
        self._job_steps.clear()
        return job.allocated.less(self._of_job.get(job, {}))

    def left_to_queue(self, queue: QueueState) -> Resources:
        for victim, step in self._queue_steps:
            self._of_queue[victim.queue].add(victim.request.items(), step)
        self._queue_steps.clear()
        return queue.allocated.less(self._of_queue.get(queue, {}))

    def restarting(self, preemptor: "Preemptor", victim: Victim) -> Resources:
        """The gangs of the victim's queue that have gone and, by totals alone, could restart on what is left."""
        restarting = Resources()
        if preemptor.left_over is None:
            return restarting
        left = Resources(preemptor.left_over)
        for gone in (*self._staged, *self._counted, victim):
            left.add(gone.request.items())
        for gone in self.gone_from(victim.queue):
            if gone.is_gang and all(amount <= left[name] for name, amount in gone.request.items()):
                left.add(gone.request.items(), -1)
                restarting.add(gone.request.items())
        return restarting

    def can_spare(self, victim: Victim) -> bool:
        """Whether the job survives it, with the minimums of all its roles and sub-groups."""
        job, tasks = victim.job, victim.tasks
        if len(tasks) > 1:
            tasks = [task for task in tasks if task.status is BOUND] or tasks
        if victim.whole or victim.essential or job.ready_count - self.pods_of(job) - len(tasks) < job.min_member:
            return False
        if (sub_job := tasks[0].sub_job) and not self._sub_job_can_spare(sub_job, len(tasks)):
            return False
        if not job.role_minimums:
            return True
        going = Counter(task.pod.role for task in tasks)
        return not job.role_gaps() and all(self._role_can_spare(job, role, pods) for role, pods in going.items())

    def _role_can_spare(self, job: Job, role: str, pods: int) -> bool:
        counts = job.role_counts[role]
        return counts[BOUND] + counts[SUCCEEDED] - self._of_role[job, role] - pods >= job.role_minimums.get(role, 0)

    def _sub_job_can_spare(self, sub_job: SubJob, pods: int) -> bool:
        """A sub-group keeps its size, or goes whole if it is broken or its policy has more than it needs."""

        def left(one: SubJob) -> int:
            return one.counts[BOUND] + one.counts[SUCCEEDED] - self._of_sub_job[one]

        if sub_job.job.policy_gaps():
            return False
        if sub_job.policy is None or left(sub_job) - pods >= (size := max(sub_job.policy.size, 1)):
            return True
        if pods < sub_job.counts[BOUND] - self._of_sub_job[sub_job]:
            return False
        others = (one for one in sub_job.job.sub_jobs.values() if one.key[0] == sub_job.key[0] and one is not sub_job)
        return sum(left(other) >= size for other in others) >= sub_job.policy.min_groups


class Scope(NamedTuple):
    """The action that may evict from the preemptor's own queue, and the one that may from others. One may be empty."""

    preempt: str
    reclaim: str

    @property
    def action(self) -> str:
        """The one that its statements are logged under."""
        return self.reclaim or self.preempt


class LeastRequest(NamedTuple):
    """What any preemptor of a job asks for at the least, and what the votes on its victims could read of it."""

    priority: int
    below_minimum: bool
    amounts: Mapping[str, int]
    """Without `pods`."""
    units: Mapping[str, int] = {}
    """What each pod requests, if they are alike."""
    swaps_own_pods: bool = False
    """Whether it might evict pods of its own, which have a lower priority."""

    def merged(self, other: "LeastRequest") -> "LeastRequest":
        """One that could evict whenever either can."""
        amounts = {
            name: min(amount, other.amounts[name]) for name, amount in self.amounts.items() if name in other.amounts
        }
        below_minimum, swaps = self.below_minimum or other.below_minimum, self.swaps_own_pods or other.swaps_own_pods
        return LeastRequest(max(self.priority, other.priority), below_minimum, amounts, {}, swaps)


class Preemptor:
    """Tasks of one job that must all be placed, in preempt or reclaim. Its figures are from before any eviction."""

    def __init__(
        self, job: Job, queue: QueueState, tasks: Sequence[Task], placer: Placer, request: Resources | None = None
    ) -> None:
        """A job that has no pods yet has no tasks, and gives its `request`. So does one whose devices charge more."""
        self.job, self.queue, self.tasks = job, queue, tasks
        self.groups = placer.group(tasks)
        self.request = request or total_request(tasks)
        self.beyond_demand = Resources(request.less(total_request(tasks)).present() if request and tasks else ())
        """The part of its request that its queue's demand leaves out."""
        self.below_minimum = job.gap(RESERVED) > 0
        self.optional = job.runs_without_more_pods
        self.job_after, self.queue_after = Resources(job.allocated), Resources(queue.allocated)
        self.job_after.add(self.request.items())
        self.queue_after.add(self.request.items())
        self.within: Collection[QueueState] | None = None
        """The only queues whose pods may go, if it needs quota that it shares with them."""
        self.own_quota: Mapping[str, int] = {}
        """The quota that it needs and that only the pods of its own queue can free."""
        self.left_over: Resources | None = None
        """What is free less its request, if victims that could restart on what is left count as staying."""
        self._table = placer.table
        self._free: FreeColumns | None = None

    @property
    def queue_kept(self) -> Resources:
        """What its queue will hold beside it."""
        return self.queue_after.less(self.request)

    def frees_quota(self, victim: Victim) -> bool:
        return victim.queue is self.queue or not self.own_quota

    def lacking(self, victim: Victim) -> list[str]:
        """What the preemptor is short of and the victim would free. With no shortage, all that both use."""
        shared = [name for name in self._lacks if name in victim.request]
        rows = [task.node.row for task in victim.tasks if task.node and task.node.spec]
        return [name for name in shared if any(self._lacks[name][row] for row in rows)] or shared

    def note_free(self) -> None:
        """Call it before anything is staged, if `lacking` may be asked."""
        self._free, self._whole_groups = FreeColumns(self._table).taken(self.request), self.groups
        shapes = (fit.shape for fit in self.groups if fit.shape.devices)
        self._device_slots = {shape: device_fit(shape).slots(self._table, Free.LATER, ALL_ROWS) for shape in shapes}

    @cached_property
    def _lacks(self) -> dict[str, Mask]:
        """A resource lacks on a node that has too little for one pod, and on all if they have too little together."""
        free = self._free
        if free is None:
            return {}
        names = [name for name in sorted(self.request) if name != PODS]
        lacks = {name: np.full(self._table.size, free.total(name) < self.request[name]) for name in names}
        for fit, tasks in self._whole_groups.items():
            large_enough = fit.view.empty_slots() > 0
            for name, amount in fit.shape.request:
                if name != PODS:
                    slots = np.maximum(free[name], 0) // amount
                    if fit.shape.devices and name in device_fit(fit.shape).resources:
                        slots = np.minimum(slots, self._device_slots[fit.shape])
                    together = np.minimum(slots[large_enough], len(tasks)).sum()
                    lacks[name] |= (slots == 0) | (together < len(tasks))
        return lacks
