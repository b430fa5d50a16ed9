"""A Node manifest to a Node."""

from typing import get_args

from tephra_events.fields import Fields
from tephra_events.manifests.cards import inventory
from tephra_events.manifests.metadata import identity
from tephra_events.manifests.resources import amounts
from tephra_events.model.constraints import Effect, Taint
from tephra_events.model.objects import Node
from tephra_events.model.quantity import CPU, MEMORY, PODS, parse_milli
from tephra_events.model.record import MAX_INTEGER

_DEFAULT_POD_LIMIT = 110
_OVERSUBSCRIPTION = {CPU: "volcano.sh/oversubscription-cpu", MEMORY: "volcano.sh/oversubscription-memory"}


def to_node(item: Fields) -> Node:
    metadata, spec, status = item.map("metadata"), item.map("spec"), item.map("status")
    allocatable = {PODS: _DEFAULT_POD_LIMIT} | amounts(status.map("allocatable") or status.map("capacity"))
    annotations = metadata.map("annotations")
    for resource, key in _OVERSUBSCRIPTION.items():
        if annotations.has(key):
            extra = annotations.parsed(key, parse_milli) // 1000
            allocatable[resource] = min(allocatable.get(resource, 0) + extra, MAX_INTEGER)
    ready = [c.text("status").lower() for c in status.maps("conditions") if c.text("type") == "Ready"]
    return Node(
        **identity(metadata),
        allocatable=allocatable,
        # The kubelet sets this label, and hand-written nodes often lack it.
        labels={"kubernetes.io/hostname": metadata.text("name")} | metadata.text_map("labels"),
        taints=tuple(_taint(taint) for taint in spec.maps("taints")),
        cordoned=spec.flag("unschedulable"),
        ready=all(value == "true" for value in ready),
        images={
            name: image.integer("sizeBytes", least=0, most=2**53)
            for image in status.maps("images")
            for name in image.texts("names")
        },
        **inventory(annotations, status.map("capacity") or status.map("allocatable")),
    )


def _taint(taint: Fields) -> Taint:
    effect: Effect = taint.choice("effect", get_args(Effect), "NoSchedule")
    return Taint(key=taint.required_text("key"), value=taint.text("value"), effect=effect)
