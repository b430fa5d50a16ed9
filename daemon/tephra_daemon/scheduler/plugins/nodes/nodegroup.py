"""A queue's pods run only on the groups of nodes that the queue names."""

from collections.abc import Iterator

import numpy as np

from tephra_daemon.cache.model import QueueState, Task
from tephra_daemon.cache.shapes import NodeSelection, Shape
from tephra_daemon.cache.table import Floats, Mask, NodeTable
from tephra_daemon.scheduler.framework.arguments import Argument
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.placement.interface import FilterPlugin, ScorePlugin
from tephra_daemon.scheduler.placement.views import NodeRule
from tephra_events.fields import Fields
from tephra_events.model.constraints import NodeGroups

_LABEL = "volcano.sh/nodegroup-name"
_NONE = NodeGroups()


class NodeGroup(Plugin, FilterPlugin, ScorePlugin):
    """Volcano's nodegroup plugin: a queue's affinity to labelled groups of nodes."""

    name = "nodegroup"
    summary = "Restricts a queue's pods to the node groups in its `spec.affinity`"
    arguments = (
        Argument("strict", "true", "Whether a queue that names no group is excluded from nodes that are in no group"),
        Argument("enablePreferredOrder", "false", "Whether earlier preferred groups score higher"),
    )

    def __init__(self, arguments: Fields) -> None:
        self._strict, self._ordered = arguments.flag("strict", True), arguments.flag("enablePreferredOrder")

    def task_state(self, task: Task) -> NodeGroups:
        return self._groups_of(task.job.queue) if task.job and task.job.queue else _NONE

    def node_pool(self, queue: QueueState, selection: NodeSelection, table: NodeTable) -> Iterator[Mask]:
        return (rule.passed for rule in self.task_rules(self._groups_of(queue), table))

    def _groups_of(self, queue: QueueState) -> NodeGroups:
        queues = self._deciders(queue)
        return next((q.spec.node_groups for q in queues if q.spec and q.spec.node_groups is not None), _NONE)

    def _deciders(self, queue: QueueState) -> tuple[QueueState, ...]:
        return (queue,)

    def task_rules(self, task_state: NodeGroups, table: NodeTable) -> Iterator[NodeRule]:
        groups = table.domains(_LABEL)
        yield NodeRule(
            "NodeGroup", np.array([self._allows(task_state, group) for group in (*groups.values, None)])[groups.ids]
        )

    def task_scoring(self, task_state: NodeGroups, shape: Shape, table: NodeTable) -> Iterator[Floats]:
        groups = table.domains(_LABEL)
        if task_state != _NONE:
            yield np.array([*(self._score(task_state, group) for group in groups.values), 0.0])[groups.ids]

    def broken_rule(self, task: Task) -> str | None:
        group = task.node.spec.labels.get(_LABEL) if task.node and task.node.spec else None
        return None if self._allows(self.task_state(task), group) else "NodeGroup"

    def _allows(self, groups: NodeGroups, group: str | None) -> bool:
        """Unlike in Volcano, only what is required excludes, and no preference opens a group that is excluded."""
        if group is None:
            return not (self._strict or groups.required)
        if groups == _NONE or group in groups.forbidden:
            return False
        return group in groups.required or not groups.required

    def _score(self, groups: NodeGroups, group: str) -> float:
        if group in groups.avoided:
            return -1.0
        score = 100.0 * (group in groups.required)
        if group in groups.preferred:
            count = len(groups.preferred)
            score += 50 * (count - groups.preferred.index(group)) / count if self._ordered else 50
        return score


class NodeGroupTree(NodeGroup):
    """The nodegroup plugin with `enableHierarchy`: a queue with no affinity takes its nearest ancestor's."""

    hierarchical = True

    def _deciders(self, queue: QueueState) -> tuple[QueueState, ...]:
        return (queue, *self.cluster.queue_tree.ancestors.get(queue, ()))
