"""Pods are evicted from nodes that are really busy, if nodes that are really quiet can take them."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from tephra_daemon.cache.capacity import slots_on
from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.features.evictions import EvictionHistory
from tephra_daemon.cache.model import BOUND, NodeState, Task
from tephra_daemon.cache.resources import Resources
from tephra_daemon.cache.table import Mask
from tephra_daemon.scheduler.framework.arguments import Argument, refused, unneeded
from tephra_daemon.scheduler.framework.interface import ShufflePlugin, Shuffler
from tephra_daemon.scheduler.framework.victim import Victim
from tephra_daemon.scheduler.plugins.nodes._node_metrics import UsagePlugin
from tephra_events.fields import Fields, describe
from tephra_events.model.decisions import Grounds
from tephra_events.model.quantity import CPU, MEMORY

_STRATEGY = "lowNodeUtilization"
_BANDS = ("thresholds", "targetThresholds")
_IGNORED = ("thresholdPriorityClassName", "thresholdPriority", "nodeFit")


class _Bands(NamedTuple):
    low: dict[str, float]
    high: dict[str, float]


class Rescheduling(UsagePlugin, ShufflePlugin):
    """Volcano's rescheduling plugin, with its one strategy, lowNodeUtilization."""

    name = "rescheduling"
    summary = "With `shuffle`, moves pods from nodes whose measured use is high to those where it is low"
    arguments = (
        Argument("interval", "5m", "The least time between two rounds of evictions"),
        Argument(
            "strategies",
            "none",
            f"A list of `name: {_STRATEGY}`. `params` has `thresholds` and `targetThresholds` of `cpu` and `memory`",
        ),
        *unneeded("Usage is always a ten-minute average", "metricsPeriod"),
        *unneeded("It has no effect in Volcano either", *(f"strategies > params > {band} > pods" for band in _BANDS)),
        *unneeded("It has no effect in Volcano either", *(f"strategies > params > {key}" for key in _IGNORED)),
        *refused(
            "Volcano describes it but ignores it, and moves pods of every queue and label",
            "queueSelector",
            "labelSelector",
        ),
    )

    def __init__(self, arguments: Fields) -> None:
        self._interval_us = arguments.duration("interval", "5m")
        self._strategies = [_bands(strategy) for strategy in arguments.maps("strategies")]

    def timers(self, cluster: Cluster, after_us: int) -> Iterator[int]:
        if (last_us := EvictionHistory.of(cluster).shuffled_us.get(self.name)) is not None:
            yield last_us + self._interval_us

    def shuffle(self, shuffler: Shuffler) -> None:
        last_us = EvictionHistory.of(self.cluster).shuffled_us.get(self.name)
        if self.metrics.recent and (last_us is None or last_us + self._interval_us <= self.now_us):
            for bands in self._strategies:
                self._rebalance(shuffler, bands)

    def _rebalance(self, shuffler: Shuffler, bands: _Bands) -> None:
        table, use = self.cluster.table, self.metrics.percents
        low = table.uncordoned & table.ready & (use[CPU] < bands.low[CPU]) & (use[MEMORY] < bands.low[MEMORY])
        high = ~low & ((use[CPU] > bands.high[CPU]) | (use[MEMORY] > bands.high[MEMORY]))
        headroom = {n: math.fsum(((bands.high[n] - use[n]) * table.allocatable[n] / 100)[low].tolist()) for n in use}
        planned: dict[NodeState, Resources] = {}
        for row in sorted(np.flatnonzero(high).tolist(), key=lambda row: -(use[CPU][row] + use[MEMORY][row])):
            node, left = table.nodes[row], {name: float(use[name][row]) for name in use}
            grounds = Grounds(node_usage=dict(left))
            for task in sorted((task for task in node.tasks if _is_running(task)), key=_victim_order):
                if min(headroom.values()) <= 0 or all(left[name] < bands.high[name] for name in use):
                    break
                target = self._target(shuffler, task, low, planned)
                if target and shuffler.evict(task, grounds, partial(_message, grounds)):
                    planned.setdefault(target, Resources()).add(task.shape.request, -1)
                    for name in use:
                        headroom[name] -= task.shape.scoring[name]
                        left[name] -= task.shape.scoring[name] * 100 / max(node.allocatable[name], 1)

    def _target(
        self, shuffler: Shuffler, task: Task, low: Mask, planned: dict[NodeState, Resources]
    ) -> NodeState | None:
        """A quiet node with capacity for the pod, beside those that are already counting on it."""
        rows = np.flatnonzero(low & shuffler.target_nodes(task))
        nodes = (self.cluster.table.nodes[row] for row in rows)
        return next((node for node in nodes if slots_on(node, task.shape.asked, planned.get(node))), None)


def _message(grounds: Grounds, _: Victim) -> str:
    figures = " and ".join(f"{percent:.0f}% of its {name}" for name, percent in sorted(grounds.node_usage.items()))
    return f"its node uses {figures}, and the pod fits on a node with low usage"


def _is_running(task: Task) -> bool:
    return task.status is BOUND and task.job is not None and task.pod.phase == "Running"


def _victim_order(task: Task) -> tuple[float, bool, bool, str]:
    pod = task.pod
    return -math.inf if pod.priority is None else pod.priority, not task.shape.best_effort, pod.guaranteed, task.key


def _bands(strategy: Fields) -> _Bands:
    strategy.refuse_unknown(("name", "params"), "key")
    if (name := strategy.required_text("name")) != _STRATEGY:
        strategy.fail("name", f"only {_STRATEGY!r} exists, here as in Volcano, and not {describe(name)}")
    params = strategy.map("params")
    params.refuse_unknown((*_BANDS, *_IGNORED), "parameter")
    for band in _BANDS:
        params.map(band).refuse_unknown((CPU, MEMORY, "pods"), "threshold")
    return _Bands(*({n: params.map(band).number(n, 100, least=0, most=100) for n in (CPU, MEMORY)} for band in _BANDS))
