"""What a pod asks of a node. Pods of one template share it, whatever their names, nodes, env and mounts."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tephra_events.constraints import Constraints
from tephra_events.fields import Fields
from tephra_events.manifests.annotations import ABOUT_PLACEMENT
from tephra_events.manifests.memo import Memo
from tephra_events.manifests.placement import to_constraints
from tephra_events.manifests.resources import PodRequest, pod_request

# The conversion sees only the fields listed here, so it cannot depend on one that is not in the memo's key.
_Shape = Mapping[str, "_Shape | None"]
_CONTAINER: _Shape = dict.fromkeys(("name", "image", "resources", "ports", "restartPolicy"))
_REPORT: _Shape = dict.fromkeys(("name", "resources", "allocatedResources"))
_SPEC: _Shape = {
    "containers": _CONTAINER,
    "initContainers": _CONTAINER,
    **dict.fromkeys(("resources", "overhead", "resourceClaims", "schedulingGates", "hostNetwork")),
    **dict.fromkeys(("nodeSelector", "affinity", "tolerations", "topologySpreadConstraints")),
}
_STATUS: _Shape = {
    "containerStatuses": _REPORT,
    "initContainerStatuses": _REPORT,
    "conditions": dict.fromkeys(("type", "reason")),
    "resize": None,
}
_ANNOTATIONS: _Shape = dict.fromkeys(ABOUT_PLACEMENT)


class Demand(NamedTuple):
    request: PodRequest
    constraints: Constraints
    images: tuple[str, ...]
    gates: tuple[str, ...]
    unsupported: tuple[str, ...]


_known: Memo[Demand] = Memo()


def demand_of(spec: Fields, status: Fields, labels: Mapping[str, str], annotations: Fields) -> Demand:
    parts = _only(spec.raw, _SPEC), _only(status.raw, _STATUS), _only(annotations.raw, _ANNOTATIONS)
    own = labels if "affinity" in parts[0] or "topologySpreadConstraints" in parts[0] else {}
    return _known.get(
        (parts, own),
        lambda: _demand(
            Fields(parts[0], spec.path), Fields(parts[1], status.path), own, Fields(parts[2], annotations.path)
        ),
    )


def _demand(spec: Fields, status: Fields, labels: Mapping[str, str], annotations: Fields) -> Demand:
    return Demand(
        request=pod_request(spec, status),
        constraints=to_constraints(spec, labels, annotations),
        images=tuple(container.text("image") for container in spec.maps("initContainers") + spec.maps("containers")),
        gates=tuple(gate.required_text("name") for gate in spec.maps("schedulingGates")),
        unsupported=("spec.resourceClaims",) if spec.maps("resourceClaims") else (),
    )


def _only(given: Mapping[str, Any], shape: _Shape) -> dict[str, Any]:
    """A shape within a shape is that of a list's items. A value of the wrong type is left for the conversion."""
    kept = {}
    for key, value in given.items():
        if key in shape:
            inner = shape[key]
            if inner and isinstance(value, list):
                value = [_only(item, inner) if isinstance(item, dict) else item for item in value]
            kept[key] = value
    return kept
