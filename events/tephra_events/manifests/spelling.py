"""A misspelt field in a file would be passed over in silence, and its pod be scheduled as if it asked for nothing.

Other unknown fields are let through, since Kubernetes adds some with every release.
"""

from collections.abc import Mapping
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
_LIKENESS = 0.85
_MOST_REMEMBERED = 1024

_well_spelt: set[tuple[object, ...]] = set()


def check_spelling(item: Fields, kind: str) -> None:
    """Of a manifest that has been converted, and so has the right structure."""
    spec = item.raw.get("spec")
    if not (spec and kind in _SPEC):
        return
    containers = [*(spec.get("containers") or ()), *(spec.get("initContainers") or ())] if kind == "Pod" else ()
    keys = kind, tuple(spec), *[tuple(container or ()) for container in containers]
    if keys in _well_spelt:
        return
    if kind == "Pod":
        check_pod_spelling(item)
    else:
        refuse_misspelt(item.map("spec"), _SPEC[kind])
    if len(_well_spelt) < _MOST_REMEMBERED:
        _well_spelt.add(keys)


def check_pod_spelling(pod: Fields) -> None:
    spec = pod.map("spec")
    refuse_misspelt(spec, _POD)
    for container in spec.maps("containers") + spec.maps("initContainers"):
        refuse_misspelt(container, _CONTAINER)
        for key in _MISPLACED:
            if key in container.raw:
                container.fail(key, "unknown field; indent it under resources")


def refuse_misspelt(fields: Fields, known: tuple[str, ...]) -> None:
    for key, meant in _near_misses(tuple(fields.raw), known).items():
        fields.fail(key, f"unknown field; did you mean {meant!r}?")


@lru_cache(maxsize=_MOST_REMEMBERED)
def _near_misses(keys: tuple[Any, ...], known: tuple[str, ...]) -> Mapping[str, str]:
    absent = {name.lower(): name for name in known if name not in keys}
    return {key: absent[near] for key in keys for near in get_close_matches(key[:60].lower(), absent, 1, _LIKENESS)}
