"""Each resource is packed or spread, as configured."""

from collections.abc import Iterator
from typing import NamedTuple

from tephra_daemon.cache.capacity import Load, ScalarOrArray
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import NodeTable
from tephra_daemon.scheduler.framework.arguments import Argument
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.placement.inter_pod import InterPodRule
from tephra_daemon.scheduler.placement.interface import FilterPlugin, ScorePlugin
from tephra_daemon.scheduler.placement.pod_counts import PodCountCache, TaskClass
from tephra_daemon.scheduler.placement.score_math import LoadScorer, Ops, if_it_fits_now
from tephra_daemon.scheduler.placement.views import Scoring
from tephra_daemon.scheduler.plugins.nodes._scarce import Avoidance, Proportional, proportions
from tephra_events.fields import Fields
from tephra_events.model.quantity import CPU, MEMORY

_WEIGHT, _DEFAULT_WEIGHT = "resourceStrategyFitWeight", 10


class _Strategy(NamedTuple):
    packs: bool
    weight: int


class StrategyFit(Plugin, FilterPlugin, ScorePlugin):
    """Volcano's resource-strategy-fit plugin, with its sra and proportional policies."""

    name = "resource-strategy-fit"
    summary = "Packs or spreads each resource, and saves scarce devices for the pods that need them"
    arguments = (
        Argument(_WEIGHT, str(_DEFAULT_WEIGHT), "The weight of the score by `resources`"),
        Argument(
            "resources",
            "cpu and memory, spread",
            "A map from resource to `type` (`MostAllocated` or `LeastAllocated`) and `weight`. A name may end in `*`",
        ),
        Argument(
            "sra",
            "off",
            "`enable`, `resources`, `weight` (0 unless given), `resourceWeight`: prefer nodes without those resources",
        ),
        Argument(
            "proportional",
            "off",
            "`enable`, `resources`, `resourceProportion`: keep `NAME.cpu` cores and `NAME.memory` GB per idle unit",
        ),
    )

    def __init__(self, arguments: Fields) -> None:
        self._weight = weight if (weight := arguments.integer(_WEIGHT, _DEFAULT_WEIGHT)) >= 0 else _DEFAULT_WEIGHT
        listed = arguments.map("resources")
        self._strategies = {name: _strategy(listed, name) for name in listed.names()}
        self._strategies = self._strategies or dict.fromkeys((CPU, MEMORY), _Strategy(packs=False, weight=1))
        self._avoidance = Avoidance(arguments.map("sra"))
        self._ratios = proportions(arguments.map("proportional"))

    def inter_pod_rules(self, task_class: TaskClass, count_cache: PodCountCache) -> Iterator[InterPodRule]:
        if self._ratios and not any(name in task_class.shape.amounts for name in self._ratios):
            yield Proportional(task_class.shape, count_cache.table, self._ratios)

    def node_scoring(self, shape: Shape, table: NodeTable) -> Scoring:
        return Scoring(by_load=[*self._fit(shape)], fixed=[*self._avoidance.scores(shape, table)])

    def _fit(self, shape: Shape) -> Iterator[LoadScorer]:
        terms = {name: strategy for name, _ in shape.request if (strategy := self._for(shape, name))}
        total_weight, scale = sum(strategy.weight for strategy in terms.values()), 100 * self._weight

        def score(load: Load, ops: Ops) -> ScalarOrArray:
            total = 0.0
            for name, (packs, weight) in terms.items():
                allocatable, used = load.allocatable[name], load.used[name]
                total = total + (used if packs else allocatable - used) * float(weight) / ops.max(allocatable, 1)
            return if_it_fits_now(total / total_weight * scale, load, terms)

        if total_weight > 0 and scale:
            yield score

    def _for(self, shape: Shape, name: str) -> _Strategy | None:
        """The pod's own, else the exact name's, else that of the longest prefix."""
        if own := shape.constraints.fit_strategy:
            return next(
                (_Strategy(own.most_allocated, weight) for listed, weight in own.weights if listed == name), None
            )
        prefixes = (key for key in self._strategies if key.endswith("*") and name.startswith(key[:-1]))
        return self._strategies.get(name) or self._strategies.get(max(prefixes, key=len, default=name))


def _strategy(listed: Fields, name: str) -> _Strategy:
    if "*" in name[:-1] or name == "*":
        listed.fail(name, "a * may only end a name, after a prefix")
    given = listed.map(name)
    given.refuse_unknown(("type", "weight"), "key")
    kind = given.choice("type", ("MostAllocated", "LeastAllocated"), "LeastAllocated")
    return _Strategy(kind == "MostAllocated", max(given.integer("weight", 1), 1))
