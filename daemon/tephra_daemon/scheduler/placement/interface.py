"""The plugin protocols that placement uses: which nodes can take a pod, and which of them is best."""

from collections.abc import Hashable, Iterable
from typing import Any, ClassVar, Protocol

from tephra_daemon.cache.cards import Ask, CardUse
from tephra_daemon.cache.model import QueueState, Task
from tephra_daemon.cache.shapes import NodeSelection, Shape
from tephra_daemon.cache.table import Floats, Mask, NodeTable
from tephra_daemon.scheduler.placement.inter_pod import InterPodRule
from tephra_daemon.scheduler.placement.pod_counts import PodCountCache, TaskClass
from tephra_daemon.scheduler.placement.views import NodeRule, Preference, Scoring


class PlacementPlugin(Protocol):
    """What filter and score plugins have in common."""

    name: ClassVar[str]

    def task_state(self, task: Task) -> Hashable:
        """All that `task_rules` and `task_scoring` read of a task, or None to skip them. It holds for one session."""
        return None


class FilterPlugin(PlacementPlugin, Protocol):
    """A plugin that rules nodes out, like a Filter plugin of kube-scheduler."""

    def node_rules(self, shape: Shape, table: NodeTable) -> Iterable[NodeRule]:
        """Rules that read only the shape and the node objects. They are cached until a node object changes."""
        return ()

    def node_pool(self, queue: QueueState, selection: NodeSelection, table: NodeTable) -> Iterable[Mask]:
        """The nodes that such pods of the queue may use at all. Only those count toward the queue's share."""
        return ()

    def inter_pod_rules(self, task_class: TaskClass, count_cache: PodCountCache) -> Iterable[InterPodRule]:
        """Rules that depend on where other pods are."""
        return ()

    def task_rules(self, task_state: Any, table: NodeTable) -> Iterable[NodeRule]:
        """Rules that read anything else, such as the queue, the time or other objects. They need `task_state`."""
        return ()

    def broken_rule(self, task: Task) -> str | None:
        """The rule that a placed task breaks, if any, read from its node's own objects with no cache in between."""
        return None


class ScorePlugin(PlacementPlugin, Protocol):
    """A plugin that ranks the nodes that pass, like a Score plugin of kube-scheduler. All scores are added up."""

    def node_scoring(self, shape: Shape, table: NodeTable) -> Scoring:
        """Scores that read only the shape and the node. They are cached like `node_rules`."""
        return Scoring()

    def inter_pod_scores(self, task_class: TaskClass, count_cache: PodCountCache) -> Iterable[Preference]:
        """Scores that depend on where other pods are."""
        return ()

    def task_scoring(self, task_state: Any, shape: Shape, table: NodeTable) -> Iterable[Floats | Preference]:
        """Scores that read anything else. They need `task_state`."""
        return ()

    def card_order(self, ask: Ask, use: CardUse) -> tuple[int, ...]:
        """A key for a card of the chosen node that can take a container. The least is best."""
        return ()
