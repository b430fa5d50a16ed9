"""A victim: the pods that are evicted as one."""

from collections.abc import Iterable, Sequence
from operator import attrgetter

from tephra_daemon.cache.model import (
    BOUND,
    RELEASING,
    Job,
    NodeState,
    QueueState,
    Task,
)
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.placement.selections import total_request
from tephra_events.model.objects import Pod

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
