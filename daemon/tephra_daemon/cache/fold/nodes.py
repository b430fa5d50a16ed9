"""Folding nodes, and the settings and the ConfigMap that decide what devices they have."""

from tephra_daemon.cache.cards import Inventory
from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.dra.inventory import NO_DEVICES
from tephra_daemon.cache.fold.pods import drop_node_if_empty, refold
from tephra_daemon.cache.indexes import set_member
from tephra_daemon.cache.model import NodeState
from tephra_daemon.cache.resources import clamped
from tephra_daemon.cache.settings import is_selected
from tephra_daemon.cache.sharing import Sharing
from tephra_events.model.objects import ConfigMap, Node, Numatopology


def set_node(cluster: Cluster, name: str, spec: Node | None) -> None:
    unselected = spec is not None and not is_selected(spec, cluster.settings.node_selector)
    if unselected and name in cluster.unselected:
        return
    set_member(cluster.unselected, name, unselected)
    spec, sharing = None if unselected else spec, cluster.shapes.sharing
    node, cards = cluster.node(name), sharing.inventory(spec) if sharing and spec else None
    offered = sharing.offered(cards) if sharing and cards else {}
    dra = cluster.claims.catalog.inventory(spec) if spec else NO_DEVICES
    classes = {name: dra.counters.most_among(devices) for name, devices in dra.classes.items()}
    allocatable = clamped({**offered, **spec.allocatable, **classes} if spec else {})
    cluster.note_node_change(node, spec, allocatable)
    node.spec, node.allocatable, node.cards_fault = spec, allocatable, sharing.fault(spec) if sharing and spec else ""
    node.numa = cluster.objects(Numatopology).get(name)
    node.version += 1
    old_dra, node.dra = node.dra, dra
    if (old_dra.index, old_dra.classes) != (dra.index, dra.classes):
        refold(cluster, (task for task in node.tasks if task.pod.resource_claims))
    set_member(cluster.unready, node, not (unselected or (spec and spec.ready)))
    if sharing:
        _set_cards(cluster, sharing, node, cards)
    drop_node_if_empty(cluster, node)


def _set_cards(cluster: Cluster, sharing: Sharing, node: NodeState, cards: Inventory | None) -> None:
    """What a pod is charged follows from its own cards, and while it has none from the kinds that there are."""
    old, node.cards = node.cards, cards
    if (old and (old.names, old.unused)) == (cards and (cards.names, cards.unused)):
        return
    if sharing.exchange(old, cards):
        refold(cluster, (task for shape, tasks in cluster.index.by_shape.items() if shape.cards for task in tasks))
    else:
        refold(cluster, (task for task in node.tasks if task.devices))


def update_sharing(cluster: Cluster) -> None:
    """Call it when the settings or a ConfigMap have changed."""
    old, settings = cluster.shapes.sharing, cluster.settings.sharing
    new = Sharing(settings, cluster.objects(ConfigMap).get(settings.config_map)) if settings else None
    if (old and (old.settings, old.config)) == (new and (new.settings, new.config)):
        return
    cluster.shapes.sharing = new
    for node in cluster.nodes.values():
        node.cards = None
    for node in [node for node in cluster.nodes.values() if node.spec]:
        set_node(cluster, node.name, node.spec)
    refold(cluster, (task for task in cluster.tasks.values() if any("/" in name for name in task.shape.amounts)))


def set_numa(cluster: Cluster, name: str) -> None:
    """Call it when the node's Numatopology has changed. Its free CPUs change often, and no cached rule reads them."""
    node, new = cluster.nodes.get(name), cluster.objects(Numatopology).get(name)
    if node and node.spec and _layout(node.numa) != _layout(new):
        set_node(cluster, name, node.spec)
    elif node:
        node.numa = new
        cluster.touch_node(node)


def _layout(numa: Numatopology | None) -> object:
    return numa and (numa.static_cpu_manager, numa.policy, [(one.cpus, one.reserved) for one in numa.numa_nodes])


def update_numa_awareness(cluster: Cluster) -> None:
    if cluster.shapes.numa_aware != cluster.settings.numa_aware:
        cluster.shapes.numa_aware = cluster.settings.numa_aware
        refold(cluster, (task for task in cluster.tasks.values() if task.pod.pinned_cpus or task.pod.numa_policy))
