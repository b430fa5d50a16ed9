"""Kubernetes' filters. Capacity, the pod count included, is checked whether or not this plugin is on."""

from collections.abc import Iterator

import numpy as np

from tephra_daemon.cache import node_masks as masks
from tephra_daemon.cache.matching import matches_any_term, ports_clash, tolerates
from tephra_daemon.cache.model import ALLOCATED, BOUND, QueueState, Task
from tephra_daemon.cache.podsets import contains
from tephra_daemon.cache.shapes import NodeSelection, Shape
from tephra_daemon.cache.storage import Affinity
from tephra_daemon.cache.table import Mask, NodeTable
from tephra_daemon.scheduler.framework.arguments import Argument, refused, unneeded
from tephra_daemon.scheduler.framework.plugin import Plugin
from tephra_daemon.scheduler.placement.inter_pod import (
    AffinityRule,
    AntiAffinityRule,
    InterPodRule,
    ReservedSpreadRule,
    TopologySpreadRule,
    spread_eligible,
    with_all_keys,
)
from tephra_daemon.scheduler.placement.interface import FilterPlugin
from tephra_daemon.scheduler.placement.pod_counts import PodCountCache, TaskClass
from tephra_daemon.scheduler.placement.views import NodeRule
from tephra_daemon.scheduler.placement.volume_binding import VolumeBinding
from tephra_daemon.scheduler.placement.volume_limits import attach_limits
from tephra_events.fields import Fields
from tephra_events.model.constraints import Constraints, Taint
from tephra_events.model.objects import Node

_CORDON = Taint(key="node.kubernetes.io/unschedulable")
_NOT_READY = Taint(key="node.kubernetes.io/not-ready")
_SWITCHES = (
    *("NodeAffinity", "TaintToleration", "NodePorts", "PodAffinity", "PodTopologySpread"),
    *("NodeVolumeLimits", "VolumeZone"),
)
_NOT_HONOURED = (
    *refused("Volcano has moved it to `deviceshare`", "predicate.GPUSharingEnable", "predicate.GPUNumberEnable"),
    *refused("Use `proportional` of `resource-strategy-fit`", "predicate.ProportionalEnable"),
    *unneeded("Identical pods always share their results", "predicate.CacheEnable"),
    *unneeded("Resource claims are always allocated", "predicate.DynamicResourceAllocationEnable"),
    *unneeded("The search for devices is bounded in steps", "dynamicresources.filterTimeoutSeconds"),
    *unneeded("Claims are always bound to volumes", "predicate.VolumeBindingEnable"),
    *unneeded("No session waits for a volume", "volumebinding.bindTimeoutSeconds"),
    *unneeded(
        "Volcano too scores by storage only behind a feature gate", "volumebinding.weight", "volumebinding.shape"
    ),
)


class Predicates(Plugin, FilterPlugin):
    """Volcano's predicates plugin: kube-scheduler's Filter plugins, each with a switch."""

    name = "predicates"
    summary = (
        "Filters nodes by cordons, readiness, selectors, affinity, taints, host ports, topology spread and volumes"
    )
    arguments = (
        *(Argument(f"predicate.{rule}Enable", "true", "Whether this filter applies") for rule in _SWITCHES),
        *_NOT_HONOURED,
    )

    def __init__(self, arguments: Fields) -> None:
        flags = (arguments.flag(f"predicate.{name}Enable", True) for name in _SWITCHES)
        self._nodes, self._taints, self._ports, self._pods, self._spread, self._attach_limits, self._zones = flags

    def node_rules(self, shape: Shape, table: NodeTable) -> Iterator[NodeRule]:
        rules = shape.constraints
        yield from self._selection_rules(rules, table)
        if self._spread and (required := [spread for spread in rules.spread if spread.required]):
            yield NodeRule("TopologyKeyMissing", with_all_keys(required, table))
        for name, terms in self._volume_terms(shape):
            yield NodeRule(name, masks.any_term_mask(terms, table))

    def node_pool(self, queue: QueueState, selection: NodeSelection, table: NodeTable) -> Iterator[Mask]:
        return (rule.passed for rule in self._selection_rules(selection.rules, table))

    def _selection_rules(self, rules: Constraints, table: NodeTable) -> Iterator[NodeRule]:
        if not tolerates(rules.tolerations, _NOT_READY):
            yield NodeRule("NotReady", table.ready)
        if not tolerates(rules.tolerations, _CORDON):
            yield NodeRule("Cordoned", table.uncordoned)
        if self._nodes and (rules.node_selector or rules.node_affinity is not None):
            yield NodeRule("NodeAffinity", masks.affinity_mask(rules, table))
        if self._taints:
            yield NodeRule("Taints", np.equal(masks.untolerated_counts(rules, table, masks.repels), 0))

    def inter_pod_rules(self, task_class: TaskClass, count_cache: PodCountCache) -> Iterator[InterPodRule]:
        if self._ports and task_class.shape.ports:
            clashing, nodes = count_cache.of_ports(task_class.shape), count_cache.table.domains(None)
            yield AntiAffinityRule("HostPorts", clashing, nodes, counts_itself=True)
        if self._pods:
            yield from _pod_affinity_rules(task_class, count_cache)
        if self._spread:
            yield from _spread_rules(task_class, count_cache)
        if self._attach_limits:
            yield from attach_limits(count_cache.cluster, task_class.mounts)
        if task_class.unbound:
            yield VolumeBinding(count_cache.cluster, task_class.unbound)

    def broken_rule(self, task: Task) -> str | None:
        node = task.node.spec if task.node else None
        if task.node is None or node is None:
            return "NodeMissing"
        rules = task.shape.constraints
        if (node.cordoned and not tolerates(rules.tolerations, _CORDON)) or not (
            node.ready or tolerates(rules.tolerations, _NOT_READY)
        ):
            return "Cordoned or NotReady"
        if self._nodes and not masks.matches_affinity(rules, node):
            return "NodeAffinity"
        if self._taints and any(masks.repels(t) and not tolerates(rules.tolerations, t) for t in node.taints):
            return "Taints"
        for name, terms in self._volume_terms(task.shape) if task.pod.claims else ():
            if not matches_any_term(terms, node):
                return name
        if rules.host_ports or self.cluster.shapes.by_affinity_term:
            present = (t for t in task.node.tasks if t is not task and (task.status is BOUND or ALLOCATED[t.status]))
            return min(filter(None, (self._clash(task, other, node) for other in present)), default=None)
        return None

    def _volume_terms(self, shape: Shape) -> Iterator[tuple[str, Affinity]]:
        yield from (("VolumeZone", terms) for terms in shape.storage.zones if self._zones)
        yield from (("VolumeNodeAffinity", terms) for terms in shape.storage.affinities)

    def _clash(self, task: Task, other: Task, node: Node) -> str | None:
        if self._ports and ports_clash(task.shape.ports, other.shape.ports):
            return "HostPorts"
        for first, second in ((task, other), (other, task)) if self._pods else ():
            for pods, key, weight in first.shape.affinity_terms:
                if weight is None and key in node.labels and contains(pods, second.pod, self.cluster.namespaces):
                    return "PodAntiAffinity"
        return None


def _pod_affinity_rules(task_class: TaskClass, count_cache: PodCountCache) -> Iterator[InterPodRule]:
    shape, table = task_class.shape, count_cache.table
    if shape.affinity_set:
        keys = [table.domains(term.topology_key) for term in shape.constraints.affinity]
        yield AffinityRule(
            count_cache.of_members(shape.affinity_set), keys, shape.affinity_set in task_class.memberships
        )
    for pods, key, weight in shape.affinity_terms:
        if weight is None:
            yield AntiAffinityRule(
                "PodAntiAffinity", count_cache.of_members(pods), table.domains(key), pods in task_class.memberships
            )
    for term in count_cache.terms_selecting(task_class):
        if term.weight is None:
            domains = table.domains(term.topology_key)
            yield AntiAffinityRule(
                "PodAntiAffinity", count_cache.of_term_owners(term), domains, term in shape.affinity_terms
            )


def _spread_rules(task_class: TaskClass, count_cache: PodCountCache) -> Iterator[InterPodRule]:
    rules, table = task_class.shape.constraints, count_cache.table
    required = [spread for spread in rules.spread if spread.required]
    if task_class.reserved_domains:
        yield ReservedSpreadRule(table, task_class.reserved_domains)
    for spread, pods in zip(rules.spread, task_class.shape.spread_sets, strict=True):
        if spread.required:
            eligible = with_all_keys(required, table) & spread_eligible(spread, rules, table)
            domains = table.domains(spread.topology_key)
            yield TopologySpreadRule(
                count_cache.of_members(pods), spread, domains, eligible, pods in task_class.memberships
            )
