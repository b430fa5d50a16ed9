"""Shared GPUs in manifests: a node's inventory, a pod's constraints and assignment, and the device ConfigMap."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tephra_events.errors import InputError
from tephra_events.fields import Fields
from tephra_events.manifests.documents import parse_documents
from tephra_events.manifests.metadata import namespaced_identity
from tephra_events.manifests.resources import amounts
from tephra_events.model.devices import (
    GPU_MEMORY,
    GPU_NUMBER,
    MOST_CARDS,
    MOST_INSTANCES,
    Card,
    Container,
    Device,
    Devices,
    MigGeometry,
    MigModels,
    cards_among,
)
from tephra_events.model.objects import ConfigMap, Pod

REGISTER, UNHEALTHY = "volcano.sh/node-vgpu-register", "volcano.sh/gpu-unhealthy-ids"
ASSIGNMENT, GPU_INDEX = "volcano.sh/vgpu-ids-new", "volcano.sh/gpu-index"
USE_TYPES, AVOID_TYPES = "nvidia.com/use-gputype", "nvidia.com/nouse-gputype"
MODE, GROUP_POLICY = "volcano.sh/vgpu-mode", "volcano.sh/vgpu-podgroup-policy"
CARD_TERM_KEYS = (USE_TYPES, AVOID_TYPES, MODE, GROUP_POLICY)
CONFIG_KEY = "device-config.yaml"
RESOURCE_KEYS = {
    "count_resource": "resourceCountName",
    "memory_resource": "resourceMemoryName",
    "percentage_resource": "resourceMemoryPercentageName",
    "cores_resource": "resourceCoreName",
}

_NUMBER = "([0-9]{1,15})"
_WHOLE_NUMBER = re.compile(_NUMBER), "a whole number from 0, of at most 15 digits"
_CARD_FIELDS = {
    "uuid": (re.compile(r"[^;\[\]]{1,200}"), "1 to 200 characters without ; or brackets"),
    "shares": _WHOLE_NUMBER,
    "memory": _WHOLE_NUMBER,
    "type": (re.compile(".{0,200}", re.DOTALL), "at most 200 characters"),
    "healthy": (re.compile("true|false", re.IGNORECASE), "true or false"),
}
"""A mode may follow. Device plugins before v1.10 give none."""
_MOST_QUOTED = 30
_DEFAULT_NAMES = ConfigMap(name="none")
_ASSIGNED = re.compile(rf"([^,\[]{{1,200}})(?:\[([^,]{{1,200}})\])?,[^,]*,{_NUMBER},{_NUMBER}")


def inventory(annotations: Fields, capacity: Fields) -> dict[str, Any]:
    """A Node's fields for its shared GPUs. If the inventory cannot be read, the node is still used, without them."""
    if REGISTER not in annotations.raw and GPU_NUMBER not in capacity.raw:
        return {}
    try:
        return {"vgpu_cards": _registered(annotations), "gpushare_cards": _indexed(annotations, amounts(capacity))}
    except InputError as error:
        return {"cards_fault": str(error)}


def _registered(annotations: Fields) -> tuple[Card, ...]:
    entries, cards = [entry for part in annotations.text(REGISTER).split(":") if (entry := part.strip())], {}
    if len(entries) > MOST_CARDS:
        annotations.fail(REGISTER, f"lists more than the limit of {MOST_CARDS} GPUs")
    for number, entry in enumerate(entries, 1):
        if fault := _card_fault(values := entry.split(",")):
            annotations.fail(REGISTER, f"GPU {number} {fault}")
        name, shares, memory, kind, healthy, *mode = values
        if name in cards:
            annotations.fail(REGISTER, f"GPU {number} has the UUID of an earlier one")
        is_healthy = healthy.lower() == "true"
        cards[name] = Card(
            name=name, shares=int(shares), memory=int(memory), type=kind, healthy=is_healthy, mig=mode == ["mig"]
        )
    return tuple(cards.values())


def _card_fault(values: list[str]) -> str:
    if len(values) - len(_CARD_FIELDS) not in (0, 1):
        return "is not written as uuid,shares,memory,type,healthy,mode"
    for (field, (pattern, wanted)), value in zip(_CARD_FIELDS.items(), values, strict=False):
        if not pattern.fullmatch(value):
            quoted = value[:_MOST_QUOTED] + "..." * (len(value) > _MOST_QUOTED)
            return f"has {field}={quoted!r}, which must be {wanted}"
    return ""


def _indexed(annotations: Fields, capacity: Mapping[str, int]) -> tuple[Card, ...]:
    count, unhealthy = capacity.get(GPU_NUMBER, 0), annotations.comma_list(UNHEALTHY)
    if count > MOST_CARDS:
        raise InputError(f"{GPU_NUMBER} is more than the limit of {MOST_CARDS} GPUs")
    names = map(str, range(count))
    return tuple(Card(name=n, memory=capacity.get(GPU_MEMORY, 0) // count, healthy=n not in unhealthy) for n in names)


def card_terms(annotations: Fields) -> dict[str, Any]:
    """A pod's Constraints on its GPUs. As in Volcano, types are not trimmed, and a list to use overrides the other."""
    use, avoid = (tuple(annotations.text(k).split(",")) if annotations.has(k) else () for k in (USE_TYPES, AVOID_TYPES))
    return {
        "card_types": use,
        "avoided_card_types": () if use else avoid,
        "card_mode": annotations.text(MODE),
        "card_spread": annotations.text(GROUP_POLICY) == "spread",
    }


def containers(spec: Fields) -> tuple[Container, ...]:
    """The containers that may ask for shared GPUs.

    The ConfigMap may rename the vGPU resources, so any extended resource counts. A pod with one container and no
    Volcano resource needs no entry.
    """
    main, init = spec.maps("containers"), spec.maps("initContainers")
    found = tuple(
        Container(name=container.text("name"), position=position, limits=limits)
        for position, container in enumerate(main)
        if (limits := _extended_limits(container))
    )
    if any(map(_extended_limits, init)):
        return found or (Container(),)
    is_plain = len(main) == 1 and not any(name.startswith("volcano.sh/") for one in found for name in one.limits)
    return () if is_plain else found


def _extended_limits(container: Fields) -> dict[str, int]:
    return {name: amount for name, amount in amounts(container.map("resources").map("limits")).items() if "/" in name}


def overridden_memory(pod: Pod, configs: Iterable[ConfigMap]) -> dict[str, int]:
    """The GPU memory in a pod's request that percentages override, under its default name and those in `configs`."""
    found, limits = {}, [one.limits for one in pod.containers] or [pod.requests]
    for names in (_DEFAULT_NAMES, *configs):
        given = (one for one in limits if one.get(names.count_resource, 1))
        if memory := sum(one.get(names.memory_resource, 0) for one in given if one.get(names.percentage_resource)):
            found[names.memory_resource] = min(memory, pod.requests.get(names.memory_resource, 0))
    return found


def assignment(annotations: Fields, spec: Fields, requests: Mapping[str, int]) -> Devices:
    """The GPUs that a pod's annotations assign to it, without entries that cannot be read.

    If the pod has both annotations, its request tells which of them is stale.
    """
    if ASSIGNMENT in annotations.raw and not (GPU_INDEX in annotations.raw and {GPU_MEMORY, GPU_NUMBER} & {*requests}):
        return tuple(_assigned(annotations.text(ASSIGNMENT), [one.text("name") for one in spec.maps("containers")]))
    indexes = (index for index in annotations.comma_list(GPU_INDEX)[:MOST_CARDS] if re.fullmatch(_NUMBER, index))
    return tuple(Device(device=index, kind="gpushare", memory=requests.get(GPU_MEMORY, 0)) for index in indexes)


def _assigned(text: str, names: list[str]) -> Iterator[Device]:
    for position, (name, part) in enumerate(zip(names, text.split(";"), strict=False)):
        for match in filter(None, map(_ASSIGNED.fullmatch, part.split(":")[:MOST_CARDS])):
            card, instance, memory, cores = match.groups("")
            yield Device(
                device=card, container=name, position=position, memory=int(memory), cores=int(cores), instance=instance
            )


def assignment_text(devices: Devices) -> str:
    """The annotation's value. The device plugin goes by position, so a container without GPUs has an empty part."""
    devices = cards_among(devices)
    if devices[0].kind == "gpushare":
        return ",".join(one.device for one in devices)
    parts = [""] * (max(one.position for one in devices) + 1)
    for one in devices:
        parts[one.position] += f"{one.device}{one.instance and f'[{one.instance}]'},NVIDIA,{one.memory},{one.cores}:"
    return ";".join(parts)


def to_device_config(item: Fields) -> ConfigMap | None:
    """The device plugin's ConfigMap, or None for any other.

    Other programs use the same key, so content that cannot be read is no error.
    """
    if not (isinstance(data := item.raw.get("data"), dict) and CONFIG_KEY in data):
        return None
    names = namespaced_identity(item.map("metadata"))
    try:
        documents = parse_documents(item.map("data").text(CONFIG_KEY).encode(), CONFIG_KEY)
        given = Fields(documents[0] if documents else None).map("nvidia")
        resources: dict[str, Any] = {field: given.text(key) for field, key in RESOURCE_KEYS.items() if given.text(key)}
        factor = given.integer("gpuMemoryFactor", 1, least=0) or 1
        mig = tuple(map(_models, given.maps("knownMigGeometries")))
        return ConfigMap(**names, **resources, memory_factor=factor, mig=mig)
    except InputError as error:
        return ConfigMap(**names, fault=str(error)[:300])


def _models(entry: Fields) -> MigModels:
    return MigModels(models=entry.texts("models"), geometries=tuple(map(_geometry, entry.maps("allowedGeometries"))))


def _geometry(allowed: Fields) -> MigGeometry:
    instances: list[int] = []
    for one in allowed.maps("geometries"):
        instances += [one.integer("memory", least=0)] * one.integer("count", least=0, most=MOST_INSTANCES)
        if len(instances) > MOST_INSTANCES:
            allowed.fail("geometries", f"has more than the limit of {MOST_INSTANCES} instances")
    if not re.fullmatch(r"[^,:;\[\]]{1,100}", group := allowed.text("group")):
        allowed.fail("group", "must be a name without , : ; or brackets")
    return MigGeometry(group=group, instances=tuple(instances))
