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
    "PodGroup": ("minMember", "minTaskMember", "minResources", "queue"),
    "Queue": ("weight", "capability", "deserved", "guarantee", "reclaimable"),
    "Node": ("taints", "unschedulable"),
}
_LIKENESS = 0.85


def check_spelling(item: Fields, kind: str) -> None:
    """Of a manifest that has been converted, and so has the right structure."""
    if kind == "Pod":
        check_pod_spelling(item)
    elif kind in _SPEC:
        refuse_misspelt(item.map("spec"), _SPEC[kind])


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


@lru_cache(maxsize=1024)
def _near_misses(keys: tuple[Any, ...], known: tuple[str, ...]) -> Mapping[str, str]:
    absent = {name.lower(): name for name in known if name not in keys}
    return {key: absent[near] for key in keys for near in get_close_matches(key[:60].lower(), absent, 1, _LIKENESS)}
