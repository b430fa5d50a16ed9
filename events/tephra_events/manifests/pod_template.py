"""What a pod has in common with the others of its template, whatever their names, nodes, env and mounts."""

import re
from collections.abc import Mapping
from typing import Any, get_args

from tephra_events.fields import INT32_MAX, Fields
from tephra_events.manifests.annotations import NUMA_POLICY, PLACEMENT_KEYS, QUEUE, QUEUE_GATE, RUN_TIME, duration
from tephra_events.manifests.cards import CARD_TERM_KEYS, containers
from tephra_events.manifests.conversion_cache import ConversionCache
from tephra_events.manifests.dra.pod_claims import declared_claims
from tephra_events.manifests.placement import to_constraints
from tephra_events.manifests.resources import is_guaranteed, pod_request, whole_cpus
from tephra_events.model.objects import Pod, PodPhase
from tephra_events.model.record import MAX_INTEGER, MAX_TIME_US
from tephra_events.model.times import SECOND_US

_PHASES: tuple[PodPhase, ...] = get_args(PodPhase)
_TASK_PRIORITY = "volcano.sh/task-priority"

# The conversion sees only the fields listed here, so it cannot depend on one that is not in the cache's key.
_FieldMask = Mapping[str, "_FieldMask | None"]
_CONTAINER: _FieldMask = dict.fromkeys(("name", "image", "resources", "ports", "restartPolicy"))
_CONTAINER_STATUS: _FieldMask = dict.fromkeys(("name", "resources", "allocatedResources"))
_SPEC: _FieldMask = {
    "containers": _CONTAINER,
    "initContainers": _CONTAINER,
    **dict.fromkeys(("resources", "overhead", "resourceClaims", "schedulingGates", "hostNetwork")),
    **dict.fromkeys(("nodeSelector", "affinity", "tolerations", "topologySpreadConstraints")),
    **dict.fromkeys(("schedulerName", "priority", "priorityClassName", "preemptionPolicy", "activeDeadlineSeconds")),
}
_STATUS: _FieldMask = {
    "containerStatuses": _CONTAINER_STATUS,
    "initContainerStatuses": _CONTAINER_STATUS,
    "conditions": dict.fromkeys(("type", "reason", "status")),
    **dict.fromkeys(("resize", "phase", "qosClass", "resources", "allocatedResources")),
}
_ANNOTATIONS: _FieldMask = dict.fromkeys(
    (*PLACEMENT_KEYS, *CARD_TERM_KEYS, QUEUE, QUEUE_GATE, RUN_TIME, NUMA_POLICY, _TASK_PRIORITY)
)

_templates: ConversionCache[Pod] = ConversionCache()


def template_pod(spec: Fields, status: Fields, labels: Mapping[str, str], annotations: Fields) -> Pod:
    parts = _masked(spec.raw, _SPEC), _masked(status.raw, _STATUS), _masked(annotations.raw, _ANNOTATIONS)
    own = labels if "affinity" in parts[0] or "topologySpreadConstraints" in parts[0] else {}
    return _templates.get(
        (parts, own),
        lambda: _convert(
            Fields(parts[0], spec.path), Fields(parts[1], status.path), own, Fields(parts[2], annotations.path)
        ),
    )


def _convert(spec: Fields, status: Fields, labels: Mapping[str, str], annotations: Fields) -> Pod:
    request = pod_request(spec, status)
    gates = [gate.required_text("name") for gate in spec.maps("schedulingGates")]
    queue_gated = QUEUE_GATE in gates and annotations.text(QUEUE_GATE) == "true"
    pins_cpus, numa_policy = is_guaranteed(spec, status), annotations.text(NUMA_POLICY)
    return Pod(
        name="",
        requests=request.requests,
        scoring_requests=request.scoring_requests,
        scheduler=spec.text("schedulerName"),
        queue=annotations.text(QUEUE),
        priority=_priority(spec, annotations),
        priority_class=spec.text("priorityClassName"),
        preempts=spec.text("preemptionPolicy") != "Never" if spec.has("preemptionPolicy") else None,
        constraints=to_constraints(spec, labels, annotations),
        images=tuple(container.text("image") for container in spec.maps("initContainers") + spec.maps("containers")),
        gates=tuple(gate for gate in gates if not (queue_gated and gate == QUEUE_GATE)),
        queue_gated=queue_gated,
        phase=status.choice("phase", _PHASES, "Pending"),
        preempted=any(map(_is_preemption_condition, status.maps("conditions"))),
        guaranteed=status.text("qosClass") == "Guaranteed",
        run_time_us=_run_time(spec, annotations),
        containers=containers(spec),
        resource_claims=declared_claims(spec),
        pinned_cpus=whole_cpus(spec) if pins_cpus else (),
        numa_policy=numa_policy if pins_cpus and numa_policy != "none" else "",
    )


def _run_time(spec: Fields, annotations: Fields) -> int | None:
    """A deadline is often far above the time that a pod is expected to take, so the shorter counts."""
    deadline_us = min(spec.integer("activeDeadlineSeconds", least=0, most=MAX_INTEGER) * SECOND_US, MAX_TIME_US)
    return min(filter(None, (deadline_us, duration(annotations.text(RUN_TIME)))), default=None)


def _priority(spec: Fields, annotations: Fields) -> int | None:
    override = annotations.text(_TASK_PRIORITY)
    if re.fullmatch(r"[-+]?[0-9]{1,10}", override) and -INT32_MAX - 1 <= int(override) <= INT32_MAX:
        return int(override)
    return spec.integer("priority") if spec.has("priority") else None


def _is_preemption_condition(condition: Fields) -> bool:
    """Whether kube-scheduler or Volcano has marked the pod as a victim with this condition."""
    found = condition.text("type"), condition.text("reason"), condition.text("status").lower()
    return found in (("DisruptionTarget", "PreemptionByScheduler", "true"), ("Ready", "Evict", "false"))


def _masked(given: Mapping[str, Any], mask: _FieldMask) -> dict[str, Any]:
    """A mask within a mask is that of a list's items. A value of the wrong type is left for the conversion."""
    kept = {}
    for key, value in given.items():
        if key in mask:
            inner = mask[key]
            if inner and isinstance(value, list):
                value = [_masked(item, inner) if isinstance(item, dict) else item for item in value]
            kept[key] = value
    return kept
