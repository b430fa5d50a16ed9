"""The queues as a tree by `parent`, with what each subtree holds. It lasts until a queue object changes."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from tephra_daemon.cache.model import QueueState
from tephra_daemon.cache.resources import Resources
from tephra_events.model.reasons import Reason

ROOT = "root"


class QueueTree:
    """The hierarchy of queues. It is rebuilt when a queue object changes."""

    def __init__(self, queues: Mapping[str, QueueState]) -> None:
        self.root = queues[ROOT]
        self.children: dict[QueueState, list[QueueState]] = {}
        self.ancestors: dict[QueueState, tuple[QueueState, ...]] = {self.root: ()}
        """Nearest first, for the queues that hang from the root. Parents are listed before their children."""
        self.below: dict[QueueState, set[QueueState]] = {}
        self._queues = queues
        for name in sorted(queues):
            if name != ROOT and (parent := self._parent(queues[name])):
                self.children.setdefault(parent, []).append(queues[name])
        reached = [self.root]
        for parent in reached:
            for child in self.children.get(parent, ()):
                self.ancestors[child] = (parent, *self.ancestors[parent])
                reached.append(child)
        for queue in queues.values():
            queue.totals = [queue.allocated]
        for queue in reached:
            self.below[queue] = set()
            for holder in (queue, *self.ancestors[queue]):
                self.below[holder].add(queue)

    @cached_property
    def allocated(self) -> dict[QueueState, Resources]:
        """What each queue that hangs from the root, and all below it, are allocated. From then on the fold keeps it."""
        allocated = {queue: Resources() for queue in self.ancestors}
        for queue, ancestors in self.ancestors.items():
            for holder in (queue, *ancestors):
                allocated[holder].add(queue.allocated.items())
                queue.totals.append(allocated[holder])
        return allocated

    @cached_property
    def min_run_times_us(self) -> dict[QueueState, int]:
        """Of the queues that have one, be it inherited."""
        times = ((queue, self._inherited(queue, "min_run_time_us")) for queue in self._queues.values())
        return {queue: time_us for queue, time_us in times if time_us}

    @cached_property
    def movable(self) -> set[QueueState]:
        return {queue for queue in self._queues.values() if self._inherited(queue, "movable")}

    def _inherited(self, queue: QueueState, field: str) -> Any:
        given = (getattr(one.spec, field) for one in (queue, *self.ancestors.get(queue, ())) if one.spec)
        return next((value for value in given if value is not None), None)

    def fault(self, queue: QueueState) -> tuple[Reason, str] | None:
        """Why the queue can have no jobs, and the queue at fault."""
        if queue in self.ancestors:
            return (Reason.QUEUE_NOT_LEAF, queue.name) if queue in self.children else None
        seen = set()
        while queue not in seen:
            seen.add(queue)
            parent = self._parent(queue)
            if parent is None:
                return Reason.QUEUE_ORPHANED, queue.spec.parent if queue.spec else queue.name
            queue = parent
        return Reason.QUEUE_CYCLE, queue.name

    def _parent(self, queue: QueueState) -> QueueState | None:
        parent = self._queues.get(queue.spec.parent or ROOT) if queue.spec else None
        return parent if parent and parent.spec else None
