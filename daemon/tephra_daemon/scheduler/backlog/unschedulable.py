"""The parked classes, indexed by what would wake them, as in kube-scheduler's pool of unschedulable pods.

A class is parked if the nodes have too little for its pods or its queue is at a capability, and evicting could not
help. It wakes when a node that has changed could take one of its pods, when what counts against its queue's
capabilities changes, or when evicting could help it, which is first asked of a queue's least demanding. A job on
reserved nodes is parked until one of its pods fits somewhere now. One that cannot be tried at all wakes only with the
objects that could change that.

Waking a class for nothing costs time and changes no decision, since it is judged again in its turn.
"""

from collections.abc import Callable, Iterable
from functools import reduce

from tephra_daemon.cache.indexes import discard_from
from tephra_daemon.cache.model import Free, Job, QueueState
from tephra_daemon.cache.table import NodeTable
from tephra_daemon.scheduler.backlog.shapes import AwaitedShapes
from tephra_daemon.scheduler.framework.job_classes import JobClass, JobClasses
from tephra_daemon.scheduler.framework.policy import Policy
from tephra_daemon.scheduler.framework.preemptor import LeastRequest

MightEvict = Callable[[QueueState, LeastRequest], bool]


class _ParkedInQueue:
    def __init__(self, quota_used: list[dict[str, int]], least: LeastRequest) -> None:
        self.quota_used, self.least = quota_used, least
        self.classes: dict[JobClass, LeastRequest] = {}


class ParkedClasses:
    """The classes that no session looks at. All others are the `active` ones of `JobClasses`."""

    def __init__(self, classes: JobClasses, policy: Policy) -> None:
        self._classes, self._policy = classes, policy
        classes.on_removal, classes.on_judged = self._forget, self.wake
        self._by_queue: dict[QueueState, _ParkedInQueue] = {}
        self._reserving: dict[QueueState, dict[JobClass, None]] = {}
        self._parked: dict[JobClass, bool] = {}
        """With whether each waits for capacity."""
        self._later, self._now = AwaitedShapes(Free.LATER), AwaitedShapes(Free.NOW)
        self._seen: tuple[NodeTable, int] | None = None

    @property
    def has_any(self) -> bool:
        return bool(self._by_queue or self._reserving)

    def queues(self) -> list[QueueState]:
        """Those with a class that a session's own decisions could wake."""
        return [*self._by_queue, *self._reserving]

    def least_requests(self) -> dict[QueueState, LeastRequest]:
        """Each is at most that of any of the queue's parked jobs that have pods to place."""
        return {queue: parked.least for queue, parked in self._by_queue.items()}

    def park_stuck(self, job_class: JobClass, queue: QueueState, least: LeastRequest, *, lacks_nodes: bool) -> None:
        """Call `wake_for_nodes` and `wake_in` first, in the same state."""
        parked = self._by_queue.get(queue)
        if parked is None:
            parked = self._by_queue[queue] = _ParkedInQueue(self._quota_used(queue), least._replace(units={}))
        parked.classes[job_class], parked.least = least, parked.least.merged(least)
        if lacks_nodes:
            self._later.add(job_class)
        self.park(job_class, for_capacity=True)

    def park_reserved(self, job_class: JobClass, queue: QueueState) -> None:
        """Call `wake_for_nodes` first, in the same state."""
        self._reserving.setdefault(queue, {})[job_class] = None
        self._now.add(job_class)
        self.park(job_class, for_capacity=True)

    def park(self, job_class: JobClass, *, for_capacity: bool = False) -> None:
        """Until `wake_all`, or until something else wakes it."""
        self._parked[job_class] = for_capacity
        del self._classes.active[job_class]

    def wake(self, classes: Iterable[JobClass]) -> list[JobClass]:
        """Returns those of them that were parked."""
        woken = [job_class for job_class in classes if job_class in self._parked]
        for job_class in woken:
            self._forget(job_class)
            self._classes.active[job_class] = None
        return woken

    def wake_all(self) -> None:
        self.wake(self._parked)

    def wake_for_nodes(self, table: NodeTable) -> list[JobClass]:
        """In any queue. No capacity may be hidden."""
        seen, self._seen = self._seen, (table, table.version)
        if seen is None or seen == self._seen:
            return []
        rows = table.touched_since(seen[1], local=False) if seen[0] is table else None
        return self.wake({**self._later.fitting(table, rows), **self._now.fitting(table, rows)})

    def wake_for_jobs(self, jobs: Iterable[Job]) -> list[JobClass]:
        """Within a pass, for jobs that may have lost pods or reservations to others."""
        return self.wake(
            {job_class: None for job_class in filter(None, map(self._classes.of, jobs)) if self._parked.get(job_class)}
        )

    def wake_in(self, queue: QueueState, might_evict: MightEvict) -> list[JobClass]:
        parked = self._by_queue.get(queue)
        if parked and parked.quota_used != self._quota_used(queue):
            return self.wake(parked.classes)
        if not (parked and might_evict(queue, parked.least)):
            return []
        woken = self.wake([job_class for job_class, least in parked.classes.items() if might_evict(queue, least)])
        if woken and parked.classes:
            parked.least = reduce(LeastRequest.merged, parked.classes.values())._replace(units={})
        return woken

    def _quota_used(self, queue: QueueState) -> list[dict[str, int]]:
        return [limit.counted(queue.allocated).present() for limit in self._policy.limits(queue, hard_only=True)]

    def _forget(self, job_class: JobClass) -> None:
        if job_class not in self._parked:
            return
        del self._parked[job_class]
        self._later.discard(job_class)
        self._now.discard(job_class)
        if queue := job_class.queue:
            discard_from(self._reserving, queue, job_class)
        if queue and (parked := self._by_queue.get(queue)):
            parked.classes.pop(job_class, None)
            if not parked.classes:
                del self._by_queue[queue]
