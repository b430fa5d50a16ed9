"""Folding nodes, and the settings and the ConfigMap that decide what cards they have."""

from tephra_daemon.cache.cards import Inventory
from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.fold.pods import drop_node_if_empty, refold
from tephra_daemon.cache.indexes import set_member
from tephra_daemon.cache.model import NodeState
from tephra_daemon.cache.resources import clamped
from tephra_daemon.cache.settings import is_selected
from tephra_daemon.cache.sharing import Sharing
from tephra_events.model.objects import ConfigMap, Node


def set_node(cluster: Cluster, name: str, spec: Node | None) -> None:
    unselected = spec is not None and not is_selected(spec, cluster.settings.node_selector)
    if unselected and name in cluster.unselected:
        return
    set_member(cluster.unselected, name, unselected)
    spec, sharing = None if unselected else spec, cluster.shapes.sharing
    node, cards = cluster.node(name), sharing.inventory(spec) if sharing and spec else None
    offered = sharing.offered(cards) if sharing and cards else {}
    allocatable = clamped({**offered, **spec.allocatable} if spec else {})
    cluster.note_node_change(node, spec, allocatable)
    node.spec, node.allocatable, node.cards_fault = spec, allocatable, sharing.fault(spec) if sharing and spec else ""
    node.version += 1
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
        refold(cluster, (task for shape, tasks in cluster.index.by_shape.items() if shape.devices for task in tasks))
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
