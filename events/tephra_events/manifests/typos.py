"""Rejecting misspelt and misplaced fields, with which a pod would be scheduled as if it asked for nothing.

Other unknown fields are let through, since Kubernetes adds some with every release.
"""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from tephra_events.fields import Fields
from tephra_events.model.dra import CLASS_PREFIX

_POD = (
    "containers",
    "initContainers",
    "nodeSelector",
    "schedulerName",
    "tolerations",
    "affinity",
    "nodeName",
    "resourceClaims",
    "schedulingGroup",
)
_CONTAINER = ("resources",)
_MISPLACED = ("requests", "limits")
_SPEC = {
    "Pod": _POD,
    "PodGroup": ("minMember", "minTaskMember", "minResources", "queue"),
    "Queue": ("weight", "capability", "deserved", "guarantee", "reclaimable"),
    "Node": ("taints", "unschedulable"),
}
_METADATA = ("namespace", "labels", "annotations")
_NODE_STATUS = ("allocatable", "capacity")
_CONFUSED_FIELDS = {
    "Queue": {"capacity": "capability"},
    "PodGroup": {"minAvailable": "minMember", "queueName": "queue"},
    "VolcanoJob": {"minMember": "minAvailable", "queueName": "queue"},
}
"""Common wrong names in a spec that are too different from the right name to be found as misspellings."""
_CUTOFF = 0.85
_CACHE_SIZE = 1024

_checked: set[tuple[object, ...]] = set()


def check_typos(item: Fields, kind: str) -> None:
    """Check a manifest that has been converted, and so has the right structure."""
    raw = item.raw
    spec = (raw.get("spec") or {}) if kind in _SPEC else {}
    if kind == "Pod":
        inner = [*(spec.get("containers") or ()), *(spec.get("initContainers") or ())]
    else:
        inner = [raw.get("status")] if kind == "Node" else [spec.get("guarantee")]
    keys = kind, tuple(raw), tuple(raw["metadata"]), tuple(spec), *[tuple(part or ()) for part in inner]
    if keys in _checked:
        return
    check_metadata_typos(item)
    if kind == "Pod":
        check_pod_typos(item)
    elif kind in _SPEC:
        reject_typos(item.map("spec"), _SPEC[kind])
        reject_confused_fields(item.map("spec"), kind)
        _check_nesting(item, kind)
    if len(_checked) < _CACHE_SIZE:
        _checked.add(keys)


def check_metadata_typos(item: Fields) -> None:
    metadata = item.map("metadata")
    reject_typos(metadata, _METADATA)
    _reject_misplaced(item, [key for key in _METADATA if key not in metadata.raw], "indent it under metadata")


def _check_nesting(item: Fields, kind: str) -> None:
    spec = item.map("spec")
    if kind == "Node":
        reject_typos(item.map("status"), _NODE_STATUS)
        absent = [key for key in _NODE_STATUS if key not in item.map("status").raw]
        for holder in (item, spec):
            _reject_misplaced(holder, absent, "put it under status")
    elif kind == "Queue" and "resource" not in (guarantee := spec.map("guarantee")).raw:
        reject_typos(guarantee, ("resource",))
        _reject_misplaced(
            guarantee,
            [key for key in guarantee.raw if key not in dropped_guarantees(item)],
            "put it under guarantee.resource",
        )


def dropped_guarantees(queue: Fields) -> list[str]:
    """Volcano's own guide puts device classes beside `guarantee.resource`, where the API server drops them."""
    return [key for key in queue.map("spec").map("guarantee").names() if key.startswith(CLASS_PREFIX)]


def check_pod_typos(pod: Fields) -> None:
    spec = pod.map("spec")
    reject_typos(spec, _POD)
    for container in spec.maps("containers") + spec.maps("initContainers"):
        reject_typos(container, _CONTAINER)
        _reject_misplaced(container, _MISPLACED, "indent it under resources")


def reject_confused_fields(spec: Fields, kind: str) -> None:
    for key, meant in _CONFUSED_FIELDS.get(kind, {}).items():
        if key in spec.raw and meant not in spec.raw:
            spec.fail(key, f"unknown field; did you mean {meant!r}?")


def _reject_misplaced(fields: Fields, keys: Iterable[str], advice: str) -> None:
    for key in keys:
        if key in fields.raw:
            fields.fail(key, f"unknown field; {advice}")


def reject_typos(fields: Fields, known: tuple[str, ...]) -> None:
    for key, meant in _near_misses(tuple(fields.raw), known).items():
        fields.fail(key, f"unknown field; did you mean {meant!r}?")


@lru_cache(maxsize=_CACHE_SIZE)
def _near_misses(keys: tuple[Any, ...], known: tuple[str, ...]) -> Mapping[str, str]:
    absent = {name.lower(): name for name in known if name not in keys}
    return {key: absent[near] for key in keys for near in get_close_matches(key[:60].lower(), absent, 1, _CUTOFF)}
