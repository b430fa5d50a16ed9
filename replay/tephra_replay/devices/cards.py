"""Shared GPUs and the device ConfigMap as plain figures, for printing and for JSON."""

from msgspec import Struct

from tephra_daemon.cache.cards import ALL_CORES, CardUse
from tephra_daemon.cache.devices.card_uses import uses_on
from tephra_daemon.cache.model import ON_NODE_NOW, Free, NodeState
from tephra_daemon.cache.settings import SharingSettings
from tephra_daemon.service.card_states import card_state
from tephra_events.manifests.cards import ASSIGNMENT, GPU_INDEX
from tephra_events.model.devices import cards_among
from tephra_events.model.objects import ConfigMap


class CardView(Struct, frozen=True):
    """A shared GPU and its use, with pipelined and terminating pods. Under gpushare it has no type or shares."""

    name: str
    node: str
    state: str
    type: str = ""
    memory: int = 0
    memory_used: int = 0
    cores_used: int = 0
    shares: int | None = None
    shares_used: int = 0
    mig: bool = False
    geometry: str = ""
    """The MIG geometry that it keeps while it is in use."""
    pods: tuple[str, ...] = ()
    fault: str = ""
    """Only in the one row that stands for a node whose GPUs cannot be read."""

    def cells(self) -> dict[str, str]:
        """The cells of a table, as used/total, by heading."""
        cells = {"MEMORY": f"{self.memory_used}/{self.memory}"}
        if self.shares is not None:
            cells |= {"CORES": f"{self.cores_used}/{ALL_CORES}", "SHARES": f"{self.shares_used}/{self.shares}"}
        return cells

    @property
    def mig_text(self) -> str:
        return self.geometry or ("unpartitioned" if self.mig else "")


class ConfigMapView(Struct, frozen=True):
    """A device ConfigMap. It is `Unused` unless deviceshare names it."""

    name: str
    state: str
    resources: list[str]
    """The names for a container's GPUs, memory, percentage and cores."""
    memory_factor: int
    mig_models: list[str]
    fault: str


def card_views(node: NodeState, settings: SharingSettings | None) -> tuple[CardView, ...]:
    """In the order of its inventory."""
    if not (settings and node.spec and (cards := node.cards)):
        return ()
    types = {card.name: card.type for card in node.spec.vgpu_cards if cards.kind == "vgpu"}
    pods: list[set[str]] = [set() for _ in cards.names]
    for task in node.tasks:
        for device in cards_among(task.devices):
            if (index := cards.index_of(device)) is not None:
                pods[index].add(task.key)
    return tuple(
        CardView(
            name=name,
            node=node.name,
            state=card_state(use, settings).title(),
            type=types.get(name, ""),
            memory=use.kind.memory,
            memory_used=use.memory,
            cores_used=use.cores,
            shares=use.kind.shares if types else None,
            shares_used=use.shares,
            mig=bool(use.kind.instances),
            geometry=_geometry(use),
            pods=tuple(sorted(keys)),
        )
        for name, use, keys in zip(cards.names, uses_on(node, Free.NOW), pods, strict=True)
    )


def pods_off_cards(node: NodeState) -> tuple[str, ...]:
    """The node's pods that ask for shared GPUs but are assigned none of its own, so what they use looks free."""
    if (cards := node.cards) is None:
        return ()
    asking = (task for task in node.tasks if task.shape.cards and ON_NODE_NOW[task.status])
    off = (task for task in asking if all(cards.index_of(one) is None for one in cards_among(task.devices)))
    return tuple(sorted(task.key for task in off))


def off_cards_cause(*, gpushare: bool) -> str:
    annotation = GPU_INDEX if gpushare else ASSIGNMENT
    return f"{annotation} is missing, cannot be read or names an unknown GPU"


def _geometry(use: CardUse) -> str:
    """A GPU has two while a pipelined pod needs another geometry than the terminating pods have."""
    return ",".join(dict.fromkeys(one.group for one in use.kind.instances if one.name in use.instances))


def config_map_view(config: ConfigMap, settings: SharingSettings | None) -> ConfigMapView:
    is_read = settings is not None and settings.mode == "vgpu" and settings.config_map == config.key
    return ConfigMapView(
        name=config.key,
        state="Invalid" if config.fault else "InUse" if is_read else "Unused",
        resources=[config.count_resource, config.memory_resource, config.percentage_resource, config.cores_resource],
        memory_factor=config.memory_factor,
        mig_models=[model for entry in config.mig for model in entry.models],
        fault=config.fault,
    )
