"""A misspelt field in a file would be passed over in silence, and its pod be scheduled as if it asked for nothing.

Other unknown fields are let through, since Kubernetes adds some with every release.
"""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from tephra_events.fields import Fields

_POD = ("containers", "initContainers", "nodeSelector", "schedulerName", "tolerations", "affinity", "nodeName")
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
_MIX_UPS = {
    "Queue": {"capacity": "capability"},
    "PodGroup": {"minAvailable": "minMember", "queueName": "queue"},
    "VolcanoJob": {"minMember": "minAvailable", "queueName": "queue"},
}
"""Fields of a spec that are too unlike what is meant for a near miss."""
_LIKENESS = 0.85
_MOST_REMEMBERED = 1024

_well_spelt: set[tuple[object, ...]] = set()


def check_spelling(item: Fields, kind: str) -> None:
    """Of a manifest that has been converted, and so has the right structure."""
    raw = item.raw
    spec = (raw.get("spec") or {}) if kind in _SPEC else {}
    if kind == "Pod":
        inner = [*(spec.get("containers") or ()), *(spec.get("initContainers") or ())]
    else:
        inner = [raw.get("status")] if kind == "Node" else [spec.get("guarantee")]
    keys = kind, tuple(raw), tuple(raw["metadata"]), tuple(spec), *[tuple(part or ()) for part in inner]
    if keys in _well_spelt:
        return
    check_metadata_spelling(item)
    if kind == "Pod":
        check_pod_spelling(item)
    elif kind in _SPEC:
        refuse_misspelt(item.map("spec"), _SPEC[kind])
        refuse_mix_ups(item.map("spec"), kind)
        _check_nesting(item, kind)
    if len(_well_spelt) < _MOST_REMEMBERED:
        _well_spelt.add(keys)


def check_metadata_spelling(item: Fields) -> None:
    metadata = item.map("metadata")
    refuse_misspelt(metadata, _METADATA)
    _refuse_misplaced(item, [key for key in _METADATA if key not in metadata.raw], "indent it under metadata")


def _check_nesting(item: Fields, kind: str) -> None:
    spec = item.map("spec")
    if kind == "Node":
        refuse_misspelt(item.map("status"), _NODE_STATUS)
        absent = [key for key in _NODE_STATUS if key not in item.map("status").raw]
        for holder in (item, spec):
            _refuse_misplaced(holder, absent, "put it under status")
    elif kind == "Queue" and "resource" not in (guarantee := spec.map("guarantee")).raw:
        refuse_misspelt(guarantee, ("resource",))
        _refuse_misplaced(guarantee, guarantee.raw, "put it under guarantee.resource")


def check_pod_spelling(pod: Fields) -> None:
    spec = pod.map("spec")
    refuse_misspelt(spec, _POD)
    for container in spec.maps("containers") + spec.maps("initContainers"):
        refuse_misspelt(container, _CONTAINER)
        _refuse_misplaced(container, _MISPLACED, "indent it under resources")


def refuse_mix_ups(spec: Fields, kind: str) -> None:
    for key, meant in _MIX_UPS.get(kind, {}).items():
        if key in spec.raw and meant not in spec.raw:
            spec.fail(key, f"unknown field; did you mean {meant!r}?")


def _refuse_misplaced(fields: Fields, keys: Iterable[str], advice: str) -> None:
    for key in keys:
        if key in fields.raw:
            fields.fail(key, f"unknown field; {advice}")


def refuse_misspelt(fields: Fields, known: tuple[str, ...]) -> None:
    for key, meant in _near_misses(tuple(fields.raw), known).items():
        fields.fail(key, f"unknown field; did you mean {meant!r}?")


@lru_cache(maxsize=_MOST_REMEMBERED)
def _near_misses(keys: tuple[Any, ...], known: tuple[str, ...]) -> Mapping[str, str]:
    absent = {name.lower(): name for name in known if name not in keys}
    return {key: absent[near] for key in keys for near in get_close_matches(key[:60].lower(), absent, 1, _LIKENESS)}
