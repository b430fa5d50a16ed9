"""What the nodes really use, as far as that is known and recent."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.table import Floats
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_events.model.objects import NodeUsage
from tephra_events.model.quantity import CPU, MEMORY
from tephra_events.model.times import MINUTE_US

_GOOD_FOR_US = 5 * MINUTE_US


class NodeMetrics:
    """The nodes' measured usage of the last five minutes."""

    def __init__(self, cluster: Cluster, now_us: int) -> None:
        self._cluster = cluster
        recent = (usage for usage in cluster.objects(NodeUsage).values() if now_us <= usage.measured_us + _GOOD_FOR_US)
        self.recent = sorted(recent, key=lambda usage: (usage.measured_us, usage.name))

    @cached_property
    def percents(self) -> dict[str, Floats]:
        """By resource and row. A node that lacks either figure has NaN for both, which fails every comparison."""
        cpu = {node: percent for usage in self.recent for node, percent in usage.cpu.items()}
        memory = {node: percent for usage in self.recent for node, percent in usage.memory.items()}
        names = [node.name if node.name in cpu and node.name in memory else None for node in self._cluster.table.nodes]
        return {
            resource: np.array([np.nan if name is None else given[name] for name in names], np.float64)
            for resource, given in ((CPU, cpu), (MEMORY, memory))
        }


class UsagePlugin(Plugin):
    """The base of the plugins that read measured usage."""

    reads_usage = True

    def begin(self, cluster: Cluster, now_us: int) -> None:
        super().begin(cluster, now_us)
        self.metrics = NodeMetrics(cluster, now_us)

    def timers(self, cluster: Cluster, after_us: int) -> Iterator[int]:
        return (usage.measured_us + _GOOD_FOR_US + 1 for usage in cluster.objects(NodeUsage).values())
