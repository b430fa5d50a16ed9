"""The queues as a tree by `parent`, with what each subtree holds. It lasts until a queue object changes."""

from collections.abc import Mapping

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
        self.allocated: dict[QueueState, Resources] = {}
        """What each of those queues and all below it are allocated. The fold keeps it up to date."""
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
            self._total(queue)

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

    def _total(self, queue: QueueState) -> None:
        self.allocated[queue], self.below[queue] = Resources(), set()
        for holder in (queue, *self.ancestors[queue]):
            self.allocated[holder].add(queue.allocated.items())
            self.below[holder].add(queue)
            queue.totals.append(self.allocated[holder])
