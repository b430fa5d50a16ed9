"""What the deviceshare plugin's settings and the device ConfigMap make of nodes and pods."""

from collections.abc import Iterator, Mapping
from itertools import count

from tephra_daemon.cache.cards import (
    ALL_CORES,
    FIRST_RULE,
    SAME_JOB,
    Ask,
    CardKind,
    CardRequest,
    CardUse,
    Instance,
    Inventory,
)
from tephra_daemon.cache.indexes import count_in
from tephra_daemon.cache.resources import MAX_QUANTITY
from tephra_daemon.cache.settings import SharingSettings
from tephra_events.folding.objects import job_key
from tephra_events.model.devices import GPU_MEMORY, GPU_NUMBER, Card, Container, MigGeometry
from tephra_events.model.objects import ConfigMap, Node, Pod

_DEFAULTS = ConfigMap(name="none")
_MOST_SHARES = 2**20


class Sharing:
    """GPU sharing in one cluster, under one configuration. It knows which kinds of card the nodes have."""

    def __init__(self, settings: SharingSettings, config: ConfigMap | None) -> None:
        self.settings, self.config = settings, config or _DEFAULTS
        self.kinds: dict[CardKind, int] = {}
        """The healthy cards, counted."""

    def inventory(self, node: Node) -> Inventory | None:
        if self.settings.mode != "vgpu":
            cards = {c.name: CardKind("NVIDIA", c.memory, _MOST_SHARES, c.healthy) for c in node.gpushare_cards}
            return Inventory("gpushare", cards) if cards else None
        names = self.config.count_resource, self.config.memory_resource, self.config.cores_resource
        if not (node.vgpu_cards and all(map(node.allocatable.get, names))) or self.fault(node):
            return None
        cut = {card.name: self._instances(card) for card in node.vgpu_cards if node.vgpu_cards[-1].mig}
        cut = cut if all(cut.values()) else {}
        return Inventory("vgpu", {card.name: _kind_of(card, cut.get(card.name, ())) for card in node.vgpu_cards})

    def fault(self, node: Node) -> str:
        """Why the node's cards cannot be used."""
        if self.config.fault and self.settings.mode == "vgpu" and node.vgpu_cards and node.vgpu_cards[-1].mig:
            return f"the MIG geometries in the ConfigMap {self.config.key} cannot be read: {self.config.fault}"
        return node.cards_fault

    def offered(self, inventory: Inventory) -> dict[str, int]:
        """No node lists the percentage, though Volcano's controller puts it into a group's minResources."""
        return {self.config.percentage_resource: 100 * len(inventory.names)} if inventory.kind == "vgpu" else {}

    def exchange(self, old: Inventory | None, new: Inventory | None) -> bool:
        """Count a node's new cards in place of its old ones. Returns whether the cluster has other kinds now."""
        before = set(self.kinds)
        for inventory, step in ((old, -1), (new, 1)):
            for use in inventory.unused if inventory else ():
                count_in(self.kinds, use.kind, step * use.kind.healthy)
        return before != self.kinds.keys()

    def request(self, pod: Pod) -> CardRequest | None:
        if self.settings.mode == "vgpu":
            return self._vgpu_request(pod)
        name = GPU_MEMORY if self.settings.mode == "gpu-memory" else GPU_NUMBER
        if not (amount := pod.requests.get(name)):
            return None
        ask = Ask(1, memory=amount) if name == GPU_MEMORY else Ask(amount, cores=ALL_CORES)
        return CardRequest("gpushare", (ask,), ((0, ""),), (), (name,))

    def _vgpu_request(self, pod: Pod) -> CardRequest | None:
        config = self.config
        names = config.count_resource, config.memory_resource, config.percentage_resource
        if not any(map(pod.requests.get, names)):
            return None
        given = pod.containers or (Container(limits=pod.requests),)
        asking = [c for c in given if c.limits.get(config.count_resource, 1) and any(map(c.limits.get, names))]
        if not asking:
            return None
        asks = tuple(self._ask(container.limits, pod) for container in asking)
        charged = tuple(self._charged(asks, asking))
        resources = (config.memory_resource, *[config.cores_resource] * any(ask.cores for ask in asks))
        job = job_key(pod) if pod.constraints.card_spread else ""
        return CardRequest("vgpu", asks, tuple((c.position, c.name) for c in asking), charged, resources, job)

    def _ask(self, limits: Mapping[str, int], pod: Pod) -> Ask:
        config, rules = self.config, pod.constraints
        memory, percent = limits.get(config.memory_resource, 0), limits.get(config.percentage_resource, 0)
        matched = (all(pod.labels.get(key) == value for key, value in rule) for rule in self.settings.exclusive_rules)
        return Ask(
            cards=limits.get(config.count_resource, 1),
            memory=0 if percent else memory,
            percent=percent or (0 if memory else 100),
            cores=limits.get(config.cores_resource, 0),
            types=tuple(map(str.upper, rules.card_types)),
            avoided_types=tuple(map(str.upper, rules.avoided_card_types)),
            mode=rules.card_mode,
            marks=SAME_JOB * rules.card_spread + sum(FIRST_RULE << i for i, matches in enumerate(matched) if matches),
        )

    def _charged(self, asks: tuple[Ask, ...], containers: list[Container]) -> Iterator[tuple[str, int]]:
        """A container's memory, cores and percentage are those of each of its cards."""
        config = self.config
        percents = [container.limits.get(config.percentage_resource, 0) for container in containers]
        for name, each in (
            (config.count_resource, [1] * len(asks)),
            (config.memory_resource, list(map(self._least_memory, asks))),
            (config.cores_resource, [ask.cores for ask in asks]),
            (config.percentage_resource, percents),
        ):
            yield name, sum(ask.cards * amount for ask, amount in zip(asks, each, strict=True))

    def _least_memory(self, ask: Ask) -> int:
        suited = [kind for kind in self.kinds if ask.suits(kind)]
        plain = (ask.memory_on(kind) for kind in suited if not kind.instances)
        cut = (instance.charge for kind in suited for instance in ask.instances_on(CardUse(kind)))
        return min((*plain, *cut), default=ask.memory)

    def _instances(self, card: Card) -> tuple[Instance, ...]:
        entry = next((e for e in self.config.mig if any(model in card.type for model in e.models)), None)
        return tuple(one for geometry in (entry.geometries if entry else ()) for one in self._cut(card, geometry))

    def _cut(self, card: Card, geometry: MigGeometry) -> list[Instance]:
        """A card may report a little less memory than its instances add up to. They are then charged in proportion."""
        sizes = [memory // self.config.memory_factor for memory in geometry.instances]
        whole, group = max(sum(sizes), card.memory, 1), geometry.group
        ranked = sorted(zip(sizes, count()))
        return [Instance(group, f"{group}-{position}", size, size * card.memory // whole) for size, position in ranked]


def _kind_of(card: Card, instances: tuple[Instance, ...]) -> CardKind:
    memory, shares = min(card.memory, MAX_QUANTITY), min(card.shares, _MOST_SHARES)
    return CardKind(card.type.upper(), memory, shares, card.healthy, instances)
