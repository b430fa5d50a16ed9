"""Kubernetes' scorers. Each gives 0 to 100, times its weight. One that would score all nodes alike is left out."""

from collections.abc import Iterator

from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import NodeTable
from tephra_daemon.scheduler.framework.arguments import Argument
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.placement.interface import ScorePlugin
from tephra_daemon.scheduler.placement.pod_counts import PodCountCache, TaskClass
from tephra_daemon.scheduler.placement.views import Preference, Scoring
from tephra_daemon.scheduler.plugins.nodes import _inter_pod_scores, _node_scores
from tephra_events.fields import Fields

_DEFAULT_WEIGHTS = {
    "leastrequested": 1,
    "mostrequested": 0,
    "balancedresource": 1,
    "nodeaffinity": 2,
    "podaffinity": 2,
    "tainttoleration": 3,
    "imagelocality": 1,
    "podtopologyspread": 2,
}


class NodeOrder(Plugin, ScorePlugin):
    """Volcano's nodeorder plugin: kube-scheduler's Score plugins, each with a weight."""

    name = "nodeorder"
    summary = "Scores nodes as kube-scheduler does"
    arguments = tuple(
        Argument(f"{scorer}.weight", str(weight), "The scorer's weight; 0 turns it off")
        for scorer, weight in _DEFAULT_WEIGHTS.items()
    )

    def __init__(self, arguments: Fields) -> None:
        self._weights = {name: arguments.integer(f"{name}.weight", given) for name, given in _DEFAULT_WEIGHTS.items()}

    def node_scoring(self, shape: Shape, table: NodeTable) -> Scoring:
        weights = self._weights
        return Scoring(
            by_load=[
                *_node_scores.requested(table, weights["leastrequested"], weights["mostrequested"]),
                *_node_scores.balanced(shape, table, weights["balancedresource"]),
            ],
            fixed=[*_node_scores.image_locality(shape, table, weights["imagelocality"])],
            preferences=[
                *_node_scores.node_affinity(shape, table, weights["nodeaffinity"]),
                *_node_scores.taints(shape, table, weights["tainttoleration"]),
            ],
        )

    def inter_pod_scores(self, task_class: TaskClass, count_cache: PodCountCache) -> Iterator[Preference]:
        yield from _inter_pod_scores.pod_affinity(task_class, count_cache, self._weights["podaffinity"])
        yield from _inter_pod_scores.topology_spread(task_class, count_cache, self._weights["podtopologyspread"])
