"""What the cluster has and what its queues ask for, as a session opens. Only demand that could run counts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.restarts import Restarts
from tephra_daemon.cache.model import Job, QueueState, Task
from tephra_daemon.cache.resources import Resources
from tephra_daemon.cache.shapes import NodeSelection
from tephra_daemon.scheduler.framework.admitted import AdmittedJobs
from tephra_daemon.scheduler.framework.node_pools import NodePools
from tephra_daemon.scheduler.placement.interface import FilterPlugin
from tephra_events.model.quantity import PODS
from tephra_events.model.reasons import Details, Reason


class Demand:
    """The cluster's total, and what each queue's jobs request or soon will."""

    def __init__(
        self,
        cluster: Cluster,
        filters: Sequence[FilterPlugin],
        now_us: int,
        never_fit: dict[Job, Details],
        blocked: Mapping[Job, Sequence[Task]],
        *,
        reclaims: bool,
    ) -> None:
        """`blocked` has the pending tasks that no amount of capacity would start."""
        self.reclaims = reclaims
        """Whether a queue can take back what it has lent."""
        self.cluster, self.total, self.never_fit = cluster, cluster.total(), never_fit
        self._filters = filters
        self._stuck = {job for job, tasks in blocked.items() if len(tasks) == len(job.pending)}.union(never_fit)
        self.admitted = AdmittedJobs(cluster, now_us, self._stuck)
        self._excluded: dict[QueueState | None, list[Task]] = {}
        for job, tasks in {**blocked, **{job: list(job.pending) for job in never_fit}}.items():
            self._excluded.setdefault(job.queue, []).extend(tasks)
        self._restarts = Restarts.of(cluster).in_force(now_us)
        self.restarting = self._restarting()
        """By queue, what evicted jobs will request once their pods have been made again."""
        self.podless = self._without_pods()
        """By queue, the jobs that have no pods yet, with the least that they will request."""

    @cached_property
    def pools(self) -> NodePools:
        queues = (queue for queue in self.cluster.queues.values() if queue.spec)
        return NodePools(self.cluster, self._filters, {queue: self.requested_on(queue) for queue in queues})

    def requested_on(self, queue: QueueState) -> Mapping[NodeSelection, Resources]:
        """By the pods that exist."""
        if queue not in self._excluded:
            return queue.requested_on
        requested = {selection: Resources(amounts) for selection, amounts in queue.requested_on.items()}
        for task in self._excluded[queue]:
            requested[task.shape.selection].add(task.shape.request, -1)
        return {selection: amounts for selection, amounts in requested.items() if amounts[PODS]}

    def expected(self, queue: QueueState) -> Resources:
        """By the pods that controllers have yet to make."""
        expected = Resources(self.restarting.get(queue, ()))
        for request in self.podless.get(queue, {}).values():
            expected.add(request.items())
        return expected

    def note_evicted(self, tasks: Iterable[Task]) -> None:
        """It leaves the earlier `restarting` as it was, so that assigning that back undoes it."""
        self.restarting = dict(self.restarting)
        for task in tasks:
            if task.job and (queue := task.job.queue):
                self.restarting[queue] = Resources(self.restarting.get(queue, ()))
                self.restarting[queue].add(task.shape.request)

    def requested(self, queue: QueueState) -> Resources:
        requested = self.expected(queue)
        for amounts in self.requested_on(queue).values():
            requested.add(amounts.items())
        return requested

    def _restarting(self) -> dict[QueueState, Resources]:
        restarts, found = Restarts.of(self.cluster), defaultdict[QueueState, Resources](Resources)
        for key, restart in self._restarts.items():
            if queue := self.cluster.queues.get(restart.queue):
                found[queue].add(restarts.awaited(key).items())
        return dict(found)

    def _without_pods(self) -> dict[QueueState, dict[Job, Mapping[str, int]]]:
        found: dict[QueueState, dict[Job, Mapping[str, int]]] = {}
        for job in self.cluster.waiting:
            if job.tasks or not (job.queue and job.group and job.group.min_resources) or job.key in self._restarts:
                continue
            if not (job in self._stuck or job.reason == Reason.RESOURCE_QUOTA or self.admitted.has_timed_out(job)):
                found.setdefault(job.queue, {})[job] = {**job.group.min_resources, PODS: job.min_member}
        return found
