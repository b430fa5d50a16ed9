"""Shared GPUs as parts of manifests."""

import json

from tephra_events.manifests import cards as keys
from tephra_events.manifests.writers.values import Manifest, omit_empty, quantities
from tephra_events.model.devices import GPU_MEMORY, GPU_NUMBER, MigGeometry, cards_among
from tephra_events.model.objects import ConfigMap, Node, Pod


def node_annotations(node: Node) -> Manifest:
    register = "".join(
        f"{c.name},{c.shares},{c.memory},{c.type},{str(c.healthy).lower()},{'mig' if c.mig else 'hami-core'}:"
        for c in node.vgpu_cards
    )
    unhealthy = ",".join(card.name for card in node.gpushare_cards if not card.healthy)
    return omit_empty(**{keys.REGISTER: "unreadable" if node.cards_fault else register, keys.UNHEALTHY: unhealthy})


def node_capacity(node: Node) -> Manifest:
    """Only gpushare reads a node's capacity."""
    cards = node.gpushare_cards
    return quantities({GPU_NUMBER: len(cards), GPU_MEMORY: sum(card.memory for card in cards)}) if cards else {}


def pod_annotations(pod: Pod) -> dict[str, str]:
    rules = pod.constraints
    annotations = {
        keys.USE_TYPES: ",".join(rules.card_types),
        keys.AVOID_TYPES: ",".join(rules.avoided_card_types),
        keys.MODE: rules.card_mode,
        keys.GROUP_POLICY: "spread" if rules.card_spread else "",
    }
    if cards := cards_among(pod.devices):
        annotations[keys.GPU_INDEX if cards[0].kind == "gpushare" else keys.ASSIGNMENT] = keys.assignment_text(cards)
    return annotations


def device_config_manifest(config: ConfigMap) -> Manifest:
    known = [
        {"models": list(entry.models), "allowedGeometries": list(map(_geometry, entry.geometries))}
        for entry in config.mig
    ]
    names = {key: getattr(config, field) for field, key in keys.RESOURCE_KEYS.items()}
    nvidia = names | {"gpuMemoryFactor": config.memory_factor, "knownMigGeometries": known}
    return {"data": {keys.CONFIG_KEY: "unreadable" if config.fault else json.dumps({"nvidia": nvidia})}}


def _geometry(geometry: MigGeometry) -> Manifest:
    return {"group": geometry.group, "geometries": [{"memory": memory, "count": 1} for memory in geometry.instances]}
