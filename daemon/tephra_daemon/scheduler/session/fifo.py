"""Who is first in a queue whose jobs start strictly in order."""

from collections.abc import Callable
from heapq import heapify, heappop, heapreplace

from tephra_daemon.cache.model import Job, QueueState, Task
from tephra_daemon.scheduler.backlog.lines import Line, lines_of
from tephra_daemon.scheduler.framework.interface import Key
from tephra_daemon.scheduler.framework.job_classes import JobClass, JobClasses
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_daemon.scheduler.placement.selections import least_request
from tephra_daemon.scheduler.session.eligibility import is_unstarted


def is_fifo(queue: QueueState | None) -> bool:
    return bool(queue and queue.spec and queue.spec.fifo)


class FifoQueues:
    """The admitted jobs of each fifo queue that could start and have not. Such jobs are never parked."""

    def __init__(self, policy: Policy, classes: JobClasses, placeable: Callable[[Job], list[Task]]) -> None:
        self._policy, self._classes, self._placeable = policy, classes, placeable
        self._lines: dict[QueueState, list[tuple[Key, Line]]] = {}

    def forget(self, queue: QueueState) -> None:
        """It has admitted another job."""
        self._lines.pop(queue, None)

    def predecessor(self, job: Job) -> Job | None:
        """The first of them, if it is before this job."""
        first = self._first_in(job.queue)
        return first if first and self._policy.job_key(first) < self._policy.job_key(job) else None

    def is_first(self, job: Job) -> bool:
        return self._first_in(job.queue) is job

    def _first_in(self, queue: QueueState | None) -> Job | None:
        if queue is None or not is_fifo(queue):
            return None
        policy = self._policy
        lines = self._lines_in(queue)
        while lines and not is_unstarted((line := lines[0][1]).job, policy):
            if line.advance():
                heapreplace(lines, (policy.job_key(line.job), line))
            else:
                heappop(lines)
        return lines[0][1].job if lines else None

    def _lines_in(self, queue: QueueState) -> list[tuple[Key, Line]]:
        if queue not in self._lines:
            self._classes.catch_up()
            classes = [alike for alike in self._classes.active if alike.queue is queue and self._counts(alike, queue)]
            self._lines[queue] = [(self._policy.job_key(line.job), line) for line in lines_of(classes, {})]
            heapify(self._lines[queue])
        return self._lines[queue]

    def _counts(self, job_class: JobClass, queue: QueueState) -> bool:
        job, standing, policy = job_class.first, job_class.template.standing, self._policy
        if job.phase == "Pending" or not job.pending or standing.never_fits or standing.blocked:
            return False
        if not is_unstarted(job, policy):
            return False
        least = least_request(self._placeable(job), policy.bind_gap(job) or 1)
        limits = policy.limits(queue, hard_only=True)
        return all(amount <= limit.amounts.get(name, amount) for limit in limits for name, amount in least.items())
