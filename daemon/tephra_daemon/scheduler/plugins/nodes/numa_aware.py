"""NUMA alignment of pinned CPUs. The cache keeps the picks and says what fits; this has the score."""

from functools import partial

import numpy as np

from tephra_daemon.cache.devices.numa_fit import NumaFit
from tephra_daemon.cache.model import Task
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Floats, Ints, NodeTable
from tephra_daemon.scheduler.framework.arguments import Argument
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.placement.interface import FilterPlugin, ScorePlugin
from tephra_daemon.scheduler.placement.views import Scoring
from tephra_events.fields import Fields


class NumaAware(Plugin, FilterPlugin, ScorePlugin):
    """Volcano's numa-aware plugin."""

    name = "numa-aware"
    summary = "Places a Guaranteed pod only where the kubelet's topology policy admits its CPUs"
    arguments = (Argument("weight", "1", "The weight of the score, which prefers fewer NUMA nodes"),)
    aligns_cpus = True

    def __init__(self, arguments: Fields) -> None:
        self._weight = arguments.integer("weight", 1, least=0)

    def broken_rule(self, task: Task) -> str | None:
        numa, policy = task.node.numa if task.node else None, task.pod.numa_policy
        return "NumaPolicy" if policy and not (numa and numa.static_cpu_manager and numa.policy == policy) else None

    def node_scoring(self, shape: Shape, table: NodeTable) -> Scoring:
        if not (shape.cpus and shape.cpus.policy and shape.cpus.containers and self._weight):
            return Scoring()
        return Scoring(preferences=[partial(self._scores, NumaFit(shape.cpus), table)])

    def _scores(self, fit: NumaFit, table: NodeTable, rows: Ints) -> Floats:
        spans = fit.spans(table)[rows]
        scores: Floats = ((100 - 100 * spans // spans.max(initial=1)) * self._weight).astype(np.float64)
        return scores
