"""Keeps a job's pods close in the network, and packs domains so that whole ones stay free."""

from collections.abc import Iterator, Mapping

import numpy as np

from tephra_daemon.cache.model import SubJob, Task
from tephra_daemon.cache.shapes import Shape
from tephra_daemon.cache.table import Floats, Ints, NodeTable
from tephra_daemon.scheduler.framework.arguments import Argument, unneeded
from tephra_daemon.scheduler.framework.interface import HyperNodeScorePlugin
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.placement.interface import ScorePlugin
from tephra_daemon.scheduler.placement.views import Preference
from tephra_daemon.scheduler.plugins.nodes.binpack import resource_weights, weight_arguments
from tephra_daemon.scheduler.topology.domains import Network, network_of, terms_of
from tephra_events.fields import Fields

_PACK = "hypernode.binpack"
_DEFAULT_FADING = 0.8
_MOST_TIERS = 64


class NetworkTopologyAware(Plugin, ScorePlugin, HyperNodeScorePlugin):
    """Volcano's network-topology-aware plugin. It only scores: hard limits hold without it."""

    name = "network-topology-aware"
    summary = "Puts a job in the lowest and fullest network domain that it fits in, with its pods close together"
    arguments = (
        Argument("weight", "1", "The plugin's weight"),
        *weight_arguments(_PACK),
        Argument(f"{_PACK}.normal-pod.enable", "true", "Whether pods with no network terms prefer fuller domains"),
        Argument(
            f"{_PACK}.normal-pod.fading",
            str(_DEFAULT_FADING),
            "For such pods, each tier's weight relative to the tier below",
        ),
        *unneeded("Domains are tried cheapest first, within `searchBudget`", "hypernode.gradient.evict.max-hypernodes"),
    )
    prefers_low_tiers = True

    def __init__(self, arguments: Fields) -> None:
        self._scale = 100 * (weight if (weight := arguments.integer("weight", 1)) >= 0 else 1)
        self._weights = resource_weights(arguments, _PACK)
        self._packs_others = arguments.flag(f"{_PACK}.normal-pod.enable", True)
        fading = arguments.number(f"{_PACK}.normal-pod.fading", _DEFAULT_FADING, most=1000)
        self._fading = fading if fading >= 0 else _DEFAULT_FADING

    def domain_scores(self, request: Mapping[str, int]) -> Floats:
        return self._fullness(network_of(self.cluster), request) * self._scale

    def task_state(self, task: Task) -> SubJob | bool | None:
        if not (self.cluster.hypernodes.by_name and self._scale):
            return None
        sub_job = task.sub_job
        return (
            sub_job if sub_job and terms_of(sub_job if sub_job.policy else sub_job.job) else self._packs_others or None
        )

    def task_scoring(self, task_state: SubJob | bool, shape: Shape, table: NodeTable) -> Iterator[Preference]:
        network = network_of(self.cluster)
        if isinstance(task_state, SubJob):
            yield lambda rows: _closeness(network, task_state, rows) * self._scale
        else:
            tiers = self._tier_weights(network)
            yield lambda rows: self._packing(network, tiers, shape, rows) * self._scale

    def _fullness(self, network: Network, request: Mapping[str, int]) -> Floats:
        """With the request added. Zero where it does not fit."""
        totals, weights = (
            network.totals,
            {name: self._weights[name] for name in sorted(request) if self._weights.get(name)},
        )
        fullness, fits = np.zeros(len(network.domains)), np.ones(len(network.domains), np.bool_)
        for name, weight in weights.items():
            allocatable, left = totals.allocatable(name), totals.free(name) - min(request[name], 2**62)
            fullness += (allocatable - np.maximum(left, 0)) / np.maximum(allocatable, 1) * weight
            fits &= left >= 0
        return fullness * fits / max(sum(weights.values()), 1)

    def _tier_weights(self, network: Network) -> dict[int, float]:
        """They add up to one."""
        lowest, top = network.domains[0].tier, network.top.tier
        tiers = (
            range(lowest, top + 1) if top - lowest < _MOST_TIERS else sorted(set(network.tiers.tolist()))[:_MOST_TIERS]
        )
        weights, weight, total = {}, 1.0, 0.0
        for tier in tiers:
            weights[tier], total, weight = weight, total + weight, weight * self._fading
        return {tier: weight / total for tier, weight in weights.items()}

    def _packing(self, network: Network, tiers: Mapping[int, float], shape: Shape, rows: Ints) -> Floats:
        """A tier in which a node has no domain counts as full, which draws these pods away from the network."""
        fullness = np.append(self._fullness(network, dict(shape.request)), 1.0)
        scores = np.zeros(len(rows))
        for tier, weight in tiers.items():
            scores += (fullness * weight)[network.at_tier(tier)[rows]]
        return scores


def _closeness(network: Network, sub_job: SubJob, rows: Ints) -> Floats:
    """By the lowest tier that joins the node to the sub-job's pods. Among the best, a leaf with more of them wins."""
    scores, lowest, top = np.zeros(len(rows)), network.domains[0].tier, network.top.tier
    placed = {node: count for node, count in sub_job.nodes.items() if node.spec}
    if not placed or lowest == top:
        return scores
    for domain in reversed(list(network.listed(network.around(placed)))):
        scores[domain.mask[rows]] = (top - domain.tier) / (top - lowest)
    leaves, none = network.at_tier(lowest), len(network.domains)
    scores[leaves[rows] == none] = 0
    best = scores == scores.max()
    if np.count_nonzero(best) > 1:
        colocated = np.bincount(leaves[[node.row for node in placed]], list(placed.values()), none + 1)
        colocated[none] = 0
        scores += best * colocated[leaves[rows]] / sum(sub_job.counts)
    return scores
