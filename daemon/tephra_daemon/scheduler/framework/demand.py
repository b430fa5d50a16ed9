"""What the cluster has and what its queues ask for, as a session opens, without the jobs that can never run."""

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import Job, QueueState
from tephra_daemon.cache.resources import Resources
from tephra_events.model.reasons import Details


class Demand:
    """The cluster's total, and its queues' requests less those of jobs that can never fit or are unsupported."""

    def __init__(
        self, cluster: Cluster, total: Resources, never_fit: dict[Job, Details], unsupported: list[Job]
    ) -> None:
        self.cluster, self.total, self.never_fit = cluster, total, never_fit
        self._infeasible: dict[QueueState | None, list[Job]] = {}
        for job in (*never_fit, *unsupported):
            self._infeasible.setdefault(job.queue, []).append(job)
        self._excused: dict[QueueState | None, list[Job]] = {}

    def excuse(self, job: Job) -> None:
        """Capacity is earmarked for the job, so its minResources need not keep others from being admitted."""
        self._excused.setdefault(job.queue, []).append(job)

    def requested(self, queue: QueueState) -> Resources:
        requested = Resources(queue.requested)
        for job in self._infeasible.get(queue, ()):
            for task in job.pending:
                requested.add(task.shape.request, -1)
        return requested

    def min_unused(self, queue: QueueState) -> Resources:
        """The minResources of the queue's admitted jobs that no pod uses yet."""
        min_unused = Resources(queue.min_unused)
        for job in (*self._infeasible.get(queue, ()), *self._excused.get(queue, ())):
            min_unused.add(job.min_unused.items(), -1)
        return min_unused
