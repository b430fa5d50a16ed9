"""The map of one resource on the nodes, by rack and owner."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from msgspec import Struct

from tephra_daemon.cache.cluster import Cluster
from tephra_daemon.cache.model import ON_NODE_NOW, RELEASING, RESERVED, NodeState, Task
from tephra_daemon.scheduler.topology.domains import network_of
from tephra_events.model.devices import cards_among
from tephra_events.model.dra import CLASS_PREFIX
from tephra_replay.console.viewer import HIDDEN, Viewer
from tephra_replay.console.views.base import Scope, View, chosen, resources_of
from tephra_replay.devices.cards import card_views
from tephra_replay.devices.dra import devices_on
from tephra_replay.views import node_state

HYPERNODE = "HyperNode"
_ZONE = "topology.kubernetes.io/zone"
_MOST_LABELS = 100
_OTHER_SCHEDULER, _NO_POD = "(other schedulers)", "(a claim with no pod)"

Owner = Literal["queue", "namespace", "job"]
PartState = Literal["free", "used", "terminating", "reserved", "unusable"]


class Part(NamedTuple):
    """Some of a node's resource. A shared GPU or a device counts as 1, and a pod's share of it as less."""

    amount: float
    state: PartState
    owner: str = ""


class NodeCell(Struct, frozen=True):
    """A node's parts in order. `free` leaves out what is free on a GPU that is partly in use."""

    name: str
    state: str
    total: float
    free: float
    parts: list[Part]


class Rack(Struct, frozen=True):
    """The nodes of one HyperNode, or with one value of a label. The name is empty for those that have neither."""

    name: str
    nodes: list[NodeCell]


class NodeMap(Struct, frozen=True, kw_only=True):
    """The nodes that offer `resource`. `groupings` are the choices for `group`."""

    resource: str
    resources: list[str]
    counts_cards: bool
    """Whether some amounts are in shared GPUs, and not in the resource's own unit."""
    group: str
    groupings: list[str]
    racks: list[Rack]
    owners: dict[str, float]
    """How much each owner has allocated, largest first."""
    free_on_idle_nodes: float
    free_on_used_nodes: float
    free_on_shared_cards: float
    """The three `free_on` fields count only the nodes that can take pods."""


class Nodes(View, frozen=True):
    """The node map. `group` is a label's key, or `HyperNode` for the lowest tier of the network."""

    resource: str = ""
    group: str = ""
    owner: Owner = "queue"

    def answer(self, scope: Scope) -> NodeMap:
        cluster, resources = scope.engine.cluster, resources_of(scope.engine)
        resource, groupings = chosen(self.resource, resources), _groupings(cluster)
        group = self.group or next((key for key in groupings if _rank(key)), "")
        rack_of, parts = _racks(cluster, group), _Parts(cluster, resource, self.owner, scope.viewer)
        racks: defaultdict[str, list[NodeCell]] = defaultdict(list)
        for _, node in sorted(cluster.nodes.items()):
            if node.spec and (cell := parts.cell_of(node)).total:
                racks[rack_of(node)].append(cell)
        cells, owners = [cell for nodes in racks.values() for cell in nodes], defaultdict[str, float](int)
        for part in (part for cell in cells for part in cell.parts if part.owner):
            owners[part.owner] += part.amount
        ready = [cell for cell in cells if cell.state == "Ready"]
        idle, whole = sum(cell.free for cell in ready if cell.free == cell.total), sum(cell.free for cell in ready)
        free = sum(part.amount for cell in ready for part in cell.parts if part.state == "free")
        return NodeMap(
            resource=resource,
            resources=resources,
            counts_cards=any(_has_cards(node, resource) for node in cluster.nodes.values()),
            group=group,
            groupings=groupings,
            racks=[Rack(name, racks[name]) for name in sorted(racks, key=lambda name: (not name, name))],
            owners={name: round(owners[name], 3) for name in sorted(owners, key=lambda name: -owners[name])},
            free_on_idle_nodes=idle,
            free_on_used_nodes=whole - idle,
            free_on_shared_cards=round(free - whole, 3),
        )


def _groupings(cluster: Cluster) -> list[str]:
    keys = {key for node in cluster.nodes.values() if node.spec for key in node.spec.labels}
    keys |= {HYPERNODE} if cluster.hypernodes.by_name else set()
    return sorted(keys, key=lambda key: (-_rank(key), key))[:_MOST_LABELS]


def _rank(key: str) -> int:
    """How well a grouping stands for a rack. The highest rank is the default."""
    return 3 if key == HYPERNODE else 2 if key.lower().endswith("rack") else 1 if key == _ZONE else 0


def _racks(cluster: Cluster, group: str) -> Callable[[NodeState], str]:
    if group != HYPERNODE:
        return lambda node: node.spec.labels.get(group, "") if node.spec else ""
    network = network_of(cluster)
    return lambda node: next(network.listed(network.around([node]))).name


class _Parts:
    """The division of nodes into parts, for one resource and one kind of owner."""

    def __init__(self, cluster: Cluster, resource: str, owner: Owner, viewer: Viewer) -> None:
        self._cluster, self._resource, self._owner, self._viewer = cluster, resource, owner, viewer

    def cell_of(self, node: NodeState) -> NodeCell:
        if self._resource.startswith(CLASS_PREFIX):
            units = list(self._devices(node))
        elif _has_cards(node, self._resource):
            units = list(self._cards(node))
        else:
            units = [[part] for part in self._amounts(node)]
        free = sum(unit[0].amount for unit in units if len(unit) == 1 and unit[0].state == "free")
        parts = [part for unit in units for part in unit]
        return NodeCell(node.name, node_state(node), round(sum(part.amount for part in parts)), free, parts)

    def _amounts(self, node: NodeState) -> Iterator[Part]:
        """The parts of a plain resource. Pipelined pods show only where no terminating pod remains."""
        left = node.allocatable[self._resource]
        used = Counter[tuple[PartState, str]]()
        for task in node.tasks if node.used[self._resource] or node.reserved[self._resource] else ():
            if (amount := task.shape.amounts.get(self._resource)) and (state := _state_of(task)):
                used[state, self._owner_of(task)] += amount
        for (state, owner), amount in sorted(used.items(), key=lambda item: (item[0][0] == "reserved", item[0][1])):
            if shown := min(amount, left):
                yield Part(shown, state, owner)
                left -= shown
        if left:
            yield Part(left, "free")

    def _cards(self, node: NodeState) -> Iterator[list[Part]]:
        """The parts of each shared GPU, by memory. The rest of a GPU that takes no more pods is unusable."""
        for index, card in enumerate(card_views(node, self._cluster.settings.sharing)):
            parts, left = [], 1.0
            for task in (self._cluster.tasks[key] for key in card.pods):
                own = (one for one in cards_among(task.devices) if node.cards and node.cards.index_of(one) == index)
                memory = sum(one.memory or card.memory for one in own)
                if share := round(min(left, memory / card.memory if card.memory else 1), 4):
                    parts.append(Part(share, _state_of(task) or "used", self._owner_of(task)))
                    left = round(left - share, 4)
            yield [*parts, Part(left, "free" if card.state in ("Idle", "Shared") else "unusable")] if left else parts

    def _devices(self, node: NodeState) -> Iterator[list[Part]]:
        for device in devices_on(node):
            if self._resource.removeprefix(CLASS_PREFIX) not in device.classes:
                continue
            if device.pods:
                task = self._cluster.tasks[device.pods[0]]
                yield [Part(1, _state_of(task) or "used", self._owner_of(task))]
            elif device.claims:
                yield [Part(1, "used", _NO_POD)]
            else:
                yield [Part(1, "free" if device.state == "Idle" else "unusable")]

    def _owner_of(self, task: Task) -> str:
        if not (job := task.job):
            return _OTHER_SCHEDULER
        if self._owner == "queue":
            return job.queue.name if job.queue else _OTHER_SCHEDULER
        if not self._viewer.sees(job.key):
            return HIDDEN
        return job.key if self._owner == "job" else job.key.partition("/")[0]


def _has_cards(node: NodeState, resource: str) -> bool:
    return bool(node.cards) and "gpu" in resource and not resource.startswith(CLASS_PREFIX)


def _state_of(task: Task) -> PartState | None:
    if task.status is RESERVED:
        return "reserved"
    return "terminating" if task.status is RELEASING else "used" if ON_NODE_NOW[task.status] else None
