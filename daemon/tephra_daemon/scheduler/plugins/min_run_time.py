"""A job that has only just started loses no more than its spare pods, for as long as its queue says."""

from collections.abc import Iterator
from heapq import nsmallest

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import BOUND, SUCCEEDED, Job, Task
from tephra_daemon.scheduler.framework.assumed_evictions import AssumedEvictions
from tephra_daemon.scheduler.framework.interface import VictimPlugin
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_events.fields import Fields
from tephra_events.model.record import MAX_TIME_US


class MinRunTime(Plugin, VictimPlugin):
    """The queues' annotation `tephra/min-run-time`. It holds under any configuration."""

    name = "minRunTime"
    reads_beyond_job = True  # it reads the time

    def __init__(self, arguments: Fields) -> None:
        self._ends_us: dict[Job, int] = {}
        self._seen: tuple[object, int | None] = None, None

    def begin(self, cluster: Cluster, now_us: int) -> None:
        super().begin(cluster, now_us)
        self._catch_up(cluster)

    def protects(self, victim: Victim, assumed: AssumedEvictions) -> bool:
        job = victim.job
        if self.protects_until_us(victim.tasks[0]) is None:
            return False
        left = job.counts[BOUND] - assumed.pods_of(job) - sum(task.status is BOUND for task in victim.tasks)
        return left < 1 or not assumed.can_spare(victim)

    def protects_until_us(self, task: Task) -> int | None:
        job = task.job
        if job is None or job.queue not in self.cluster.queue_tree.min_run_times_us:
            return None
        is_new = not (task.pod.node or task.bind)  # this session has placed it
        end_us = _end_us(self.cluster, job, self.now_us) if is_new else self._ends_us.get(job)
        return end_us if end_us and end_us > self.now_us else None

    def timers(self, cluster: Cluster, after_us: int) -> Iterator[int]:
        """No later session has an earlier time, so what has ended is forgotten here."""
        self._catch_up(cluster)
        if cluster.waiting:
            self._ends_us = {job: end_us for job, end_us in self._ends_us.items() if end_us > after_us}
            yield from nsmallest(1, self._ends_us.values())

    def _catch_up(self, cluster: Cluster) -> None:
        """Call it with nothing staged."""
        tree, journal = cluster.queue_tree, cluster.changed_jobs
        changed = journal.since(self._seen[1]) if tree is self._seen[0] and tree.min_run_times_us else None
        self._seen = tree, journal.version
        if changed is None:
            self._ends_us, changed = {}, [job for queue in tree.min_run_times_us for job in queue.jobs]
        for job in changed:
            self._ends_us.pop(job, None)
            if end_us := _end_us(cluster, job, 0):
                self._ends_us[job] = end_us


def _end_us(cluster: Cluster, job: Job, now_us: int) -> int | None:
    """A job starts with the last pod of its minimum, so one that restarts has its time anew."""
    least_us = cluster.queue_tree.min_run_times_us.get(job.queue) if job.queue else None
    if not (least_us and job.counts[BOUND]) or job.gap():
        return None
    starts_us = (_start_us(task, now_us) for task in job.tasks if task.status is BOUND)
    start_us = nsmallest(max(job.min_member - job.counts[SUCCEEDED], 1), starts_us)[-1]
    return min(start_us + least_us, MAX_TIME_US)


def _start_us(task: Task, now_us: int) -> int:
    pod = task.pod
    if pod.node:
        return pod.created_us or 0 if pod.started_us is None else pod.started_us
    return task.bind.time_us if task.bind else now_us
