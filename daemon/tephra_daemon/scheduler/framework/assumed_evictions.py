"""The victims that a vote takes to be gone already."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from tephra_daemon.cache.indexes import set_member
from tephra_daemon.cache.model import (
    BOUND,
    SUCCEEDED,
    Job,
    QueueState,
    SubJob,
)
from tephra_daemon.cache.resources import Resources
from tephra_daemon.scheduler.framework.preemptor import Preemptor
from tephra_daemon.scheduler.framework.victim import Victim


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

    def restarting(self, preemptor: Preemptor, victim: Victim) -> Resources:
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
