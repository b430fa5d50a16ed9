"""What the cluster has and what its queues ask for, as a session opens. Only demand that could run counts."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from msgspec.structs import replace

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.restarts import Restarts
from tephra_daemon.cache.model import Job, QueueState, Task
from tephra_daemon.cache.resources import Pairs, Resources
from tephra_daemon.cache.shapes import NodeSelection, Shape
from tephra_daemon.scheduler.framework.admitted import AdmittedJobs
from tephra_daemon.scheduler.framework.job_classes import JobClasses
from tephra_daemon.scheduler.framework.node_pools import NodePools
from tephra_daemon.scheduler.framework.templates import waiting_pods
from tephra_daemon.scheduler.placement.interface import FilterPlugin
from tephra_events.model.quantity import PODS
from tephra_events.model.reasons import Details, Reason


class Demand:
    """The cluster's total, and what each queue's jobs request or soon will."""

    def __init__(
        self, cluster: Cluster, filters: Sequence[FilterPlugin], now_us: int, classes: JobClasses, *, reclaims: bool
    ) -> None:
        self.reclaims = reclaims
        """Whether a queue can take back what it has lent."""
        self.cluster, self.total, self.classes = cluster, cluster.total(), classes
        self._filters = filters
        self.admitted = AdmittedJobs(cluster, now_us, classes)
        self._excluded: dict[QueueState | None, list[tuple[Shape, int]]] = {}
        for template, of_template in classes.excluding.items():
            for alike in of_template:
                pods = ((shape, count * len(alike.members)) for shape, count in template.standing.excluded)
                self._excluded.setdefault(alike.queue, []).extend(pods)
        self._restarts, self._now_us = Restarts.of(cluster), now_us
        awaited = self._restarts.awaited(now_us)
        self.restarting = {cluster.queues[name]: amounts for name, amounts in awaited.items() if name in cluster.queues}
        """By queue, what evicted jobs will request once their pods have been made again."""
        self._podless: dict[QueueState, Resources] = {}
        self.admitted_podless: dict[QueueState, Counter[Pairs]] = {}
        """By queue, the admitted jobs that have no pods yet, counted by the least that they will request."""
        self._count_podless()

    def never_fits(self, job: Job) -> Details | None:
        """Why the cluster could not hold the job's minimum even when empty, if it could not."""
        obstacle = self.classes.standing(job).never_fits
        if obstacle is None or obstacle.pod is None:
            return obstacle and obstacle.details
        return replace(obstacle.details, subject=waiting_pods(job)[obstacle.pod].key)

    def note_admitted(self, job: Job) -> None:
        self.admitted.add(job)
        if (
            job.queue
            and (request := self._podless_request(job))
            and not self._restarts.is_in_force(job.key, self._now_us)
        ):
            self.admitted_podless.setdefault(job.queue, Counter())[request] += 1

    @cached_property
    def pools(self) -> NodePools:
        queues = (queue for queue in self.cluster.queues.values() if queue.spec)
        return NodePools(self.cluster, self._filters, {queue: self.requested_on(queue) for queue in queues})

    def requested_on(self, queue: QueueState) -> Mapping[NodeSelection, Resources]:
        """By the pods that exist."""
        if queue not in self._excluded:
            return queue.requested_on
        requested = {selection: Resources(amounts) for selection, amounts in queue.requested_on.items()}
        for shape, pods in self._excluded[queue]:
            requested[shape.selection].add(shape.demand, -pods)
        return {selection: amounts for selection, amounts in requested.items() if amounts[PODS]}

    def expected(self, queue: QueueState) -> Resources:
        """By the pods that controllers have yet to make."""
        expected = Resources(self.restarting.get(queue, ()))
        if queue in self._podless:
            expected.add(self._podless[queue].items())
        return expected

    def note_evicted(self, tasks: Iterable[Task]) -> None:
        """It leaves the earlier `restarting` as it was, so that assigning that back undoes it."""
        before, self.restarting = self.restarting, dict(self.restarting)
        for task in tasks:
            if task.job and (queue := task.job.queue):
                if self.restarting.get(queue) is before.get(queue):
                    self.restarting[queue] = Resources(before.get(queue, ()))
                self.restarting[queue].add(task.shape.request)

    def requested(self, queue: QueueState) -> Resources:
        requested = self.expected(queue)
        for amounts in self.requested_on(queue).values():
            requested.add(amounts.items())
        return requested

    def _count_podless(self) -> None:
        """A job that restarts is counted among those."""
        requests = (
            (alike, self._podless_request(alike.first)) for alike in self.classes.active if not alike.template.shapes
        )
        podless = [(alike, alike.queue, request) for alike, request in requests if request and alike.queue]
        if not podless:
            return
        keys = (key for key in self._restarts.expected if self._restarts.is_in_force(key, self._now_us))
        restarting = Counter(map(self.classes.of, filter(None, map(self.cluster.jobs.get, keys))))
        for alike, queue, request in podless:
            if jobs := len(alike.members) - restarting.get(alike, 0):
                (self._podless.get(queue) or self._podless.setdefault(queue, Resources())).add(request, jobs)
            if jobs and alike.state.phase != "Pending":
                self.admitted_podless.setdefault(queue, Counter())[request] += jobs

    def _podless_request(self, job: Job) -> Pairs | None:
        if job.tasks or not (job.group and job.group.min_resources) or job.reason == Reason.RESOURCE_QUOTA:
            return None
        if self.classes.standing(job).stuck or self.admitted.has_timed_out(job):
            return None
        return tuple(sorted({**job.group.min_resources, PODS: job.min_member}.items()))
