"""The queues as a tree by `parent`, with what each subtree holds. It lasts until a queue object changes."""

from collections.abc import Mapping
from functools import cached_property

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
