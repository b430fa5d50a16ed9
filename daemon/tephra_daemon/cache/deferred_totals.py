"""Resource totals that are put off while many changes are folded, and then added for all pods of a shape at once."""

from collections import defaultdict

from tephra_daemon.cache.model import Job, NodeState, Status
from tephra_daemon.cache.shapes import Shape


class DeferredTotals:
    """Pods that have moved but are not in the totals yet, counted by shape and change of status."""

    def __init__(self) -> None:
        self.on_nodes: defaultdict[tuple[NodeState, Shape, Status, Status], int] = defaultdict(int)
        self.in_jobs: defaultdict[tuple[Job, Shape, Status, Status], int] = defaultdict(int)

    def settle(self) -> None:
        """A job that has changed queue meanwhile took its totals along as they were, so the rest goes there too."""
        for (node, shape, old, new), pods in self.on_nodes.items():
            node.shift_totals(shape, old, new, pods)
        for (job, shape, old, new), pods in self.in_jobs.items():
            job.shift_totals(shape, old, new, pods)
