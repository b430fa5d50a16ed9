"""Earmarked capacity, as the job whose turn it is sees it."""

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.dra.masks import union
from tephra_daemon.cache.features.base import Feature
from tephra_daemon.cache.model import NodeState
from tephra_daemon.cache.resources import Pairs


class EarmarkedCapacity(Feature):
    """The capacity that is hidden from one job. It counts as committed on its nodes, and only within a session."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.amounts: dict[NodeState, Pairs] = {}
        self.closed_rows: frozenset[int] = frozenset()
        """The nodes on which the job may not evict either."""

    def replace(self, amounts: dict[NodeState, Pairs], closed_rows: frozenset[int] = frozenset()) -> None:
        for by_node, step in ((self.amounts, -1), (amounts, 1)):
            for node, pairs in by_node.items():
                node.committed.add(pairs, step)
                # A pod whose class is not known until it has devices is not kept off by the totals.
                node.dra.earmarked = union(node.dra.classes.get(name, 0) for name, _ in pairs if step > 0)
                self.cluster.touch_node(node)
        self.amounts, self.closed_rows = amounts, closed_rows
