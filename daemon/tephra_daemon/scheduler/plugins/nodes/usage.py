"""Nodes that are really busy take no more pods, and quiet ones are preferred."""

from collections.abc import Iterator

import numpy as np

from tephra_daemon.cache.model import Task
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Floats, NodeTable
from tephra_daemon.scheduler.framework.arguments import Argument
from tephra_daemon.scheduler.placement.interface import FilterPlugin, ScorePlugin
from tephra_daemon.scheduler.placement.views import NodeRule
from tephra_daemon.scheduler.plugins.nodes._node_metrics import UsagePlugin
from tephra_events.fields import Fields
from tephra_events.model.quantity import CPU, MEMORY


class Usage(UsagePlugin, FilterPlugin, ScorePlugin):
    """Volcano's usage plugin: it filters and scores nodes by their measured CPU and memory use."""

    name = "usage"
    summary = "Excludes nodes whose measured usage is high, and prefers those where it is low"
    arguments = (
        Argument("usage.weight", "5", "The plugin's weight"),
        Argument("cpu.weight", "1", "The weight of CPU"),
        Argument("memory.weight", "1", "The weight of memory"),
        Argument("thresholds", "80 each", "`cpu` and `mem`: a node that uses more than this percentage takes no pod"),
    )

    def __init__(self, arguments: Fields) -> None:
        thresholds = arguments.map("thresholds")
        thresholds.refuse_unknown(("cpu", "mem"), "threshold")
        self._most = {
            name: thresholds.number(key, 80, least=0, most=100) for name, key in ((CPU, "cpu"), (MEMORY, "mem"))
        }
        self._weight = arguments.integer("usage.weight", 5)
        self._weights = {name: arguments.integer(f"{name}.weight", 1, least=0) for name in (CPU, MEMORY)}

    def task_state(self, task: Task) -> bool | None:
        return True if self.metrics.recent else None

    def task_rules(self, task_state: bool, table: NodeTable) -> Iterator[NodeRule]:
        for name, percents in self.metrics.percents.items():
            yield NodeRule(f"High {name} usage", ~(percents > self._most[name]), lasting=False)

    def task_scoring(self, task_state: bool, shape: Shape, table: NodeTable) -> Iterator[Floats]:
        if total := sum(self._weights.values()):
            cpu, memory = ((100 - self.metrics.percents[name]) * self._weights[name] for name in (CPU, MEMORY))
            yield np.nan_to_num((cpu + memory) / total * self._weight)
