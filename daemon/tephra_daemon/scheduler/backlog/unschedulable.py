"""The parked classes, indexed by what would wake them, as in kube-scheduler's pool of unschedulable pods.

A class is parked if the nodes have too little for its pods or its queue is at a capability, and evicting could not
help. It wakes when a node that has changed could take one of its pods, when what counts against its queue's
capabilities changes, or when evicting could help the least demanding of its queue's parked jobs. Waking a class for
nothing costs time and changes no decision, since it is judged again in its turn.
"""

from collections.abc import Callable, Collection, Iterable

from tephra_daemon.cache.model import QueueState
from tephra_daemon.cache.table import NodeTable
from tephra_daemon.scheduler.backlog.shapes import AwaitedShapes
from tephra_daemon.scheduler.framework.job_classes import JobClass, JobClasses
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_daemon.scheduler.framework.preemptor import LeastRequest

MightEvict = Callable[[QueueState, LeastRequest], bool]


class _ParkedInQueue:
    def __init__(self, quota_used: list[dict[str, int]], least: LeastRequest) -> None:
        self.quota_used, self.least = quota_used, least
        self.classes: dict[JobClass, None] = {}


class ParkedClasses:
    """The classes that no session looks at. All others are the `active` ones of `JobClasses`."""

    def __init__(self, classes: JobClasses, policy: Policy) -> None:
        self._classes, self._policy = classes, policy
        classes.on_removal = self._forget
        self._by_queue: dict[QueueState, _ParkedInQueue] = {}
        self._shapes = AwaitedShapes()
        self._seen: tuple[NodeTable, int] | None = None

    @property
    def queues(self) -> Collection[QueueState]:
        return self._by_queue

    def park(self, job_class: JobClass, queue: QueueState, least: LeastRequest, *, lacks_nodes: bool) -> None:
        """Call `wake_for_nodes` and `wake_in` first, in the same state."""
        parked = self._by_queue.get(queue)
        if parked is None:
            parked = self._by_queue[queue] = _ParkedInQueue(self._quota_used(queue), least._replace(units={}))
        parked.classes[job_class], parked.least = None, parked.least.merged(least)
        if lacks_nodes:
            self._shapes.add(job_class)
        del self._classes.active[job_class]

    def wake(self, classes: Iterable[JobClass]) -> list[JobClass]:
        """Returns those of them that were parked."""
        woken = [job_class for job_class in classes if job_class not in self._classes.active]
        for job_class in woken:
            self._forget(job_class)
            self._classes.active[job_class] = None
        return woken

    def wake_all(self) -> None:
        self.wake([job_class for parked in self._by_queue.values() for job_class in parked.classes])

    def wake_for_nodes(self, table: NodeTable) -> list[JobClass]:
        """In any queue. No capacity may be hidden."""
        seen, self._seen = self._seen, (table, table.version)
        if seen is None or seen == self._seen or not self._by_queue:
            return []
        return self.wake(self._shapes.fitting(table, table.touched_since(seen[1]) if seen[0] is table else None))

    def wake_in(self, queue: QueueState, might_evict: MightEvict) -> list[JobClass]:
        parked = self._by_queue.get(queue)
        if parked and (parked.quota_used != self._quota_used(queue) or might_evict(queue, parked.least)):
            return self.wake(list(parked.classes))
        return []

    def _quota_used(self, queue: QueueState) -> list[dict[str, int]]:
        return [limit.counted(queue.allocated).present() for limit in self._policy.limits(queue, hard_only=True)]

    def _forget(self, job_class: JobClass) -> None:
        if job_class.queue and job_class not in self._classes.active:
            self._shapes.discard(job_class)
            del self._by_queue[job_class.queue].classes[job_class]
            if not self._by_queue[job_class.queue].classes:
                del self._by_queue[job_class.queue]
