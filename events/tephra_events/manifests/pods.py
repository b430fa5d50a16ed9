"""A Pod manifest to a Pod."""

import re
from typing import get_args

from tephra_events.fields import INT32_MAX, Fields
from tephra_events.manifests.metadata import namespaced_identity
from tephra_events.manifests.placement import to_constraints
from tephra_events.manifests.resources import pod_request
from tephra_events.manifests.volumes import claim_names
from tephra_events.objects import Pod, PodPhase

_PHASES: tuple[PodPhase, ...] = get_args(PodPhase)
_TRUE = ("1", "t", "T", "true", "True", "TRUE")


def to_pod(item: Fields) -> Pod:
    metadata, spec, status = item.map("metadata"), item.map("spec"), item.map("status")
    annotations, labels = metadata.map("annotations"), metadata.text_map("labels")
    request = pod_request(spec, status)
    preemptable = annotations.text("volcano.sh/preemptable") or labels.get("volcano.sh/preemptable", "true")
    return Pod(
        **namespaced_identity(metadata),
        requests=request.requests,
        scoring_requests=request.scoring_requests,
        labels=labels,
        scheduler=spec.text("schedulerName"),
        group=annotations.text("scheduling.k8s.io/group-name"),
        queue=annotations.text("scheduling.volcano.sh/queue-name"),
        role=annotations.text("volcano.sh/task-spec") or labels.get("volcano.sh/task-spec", ""),
        owner=_owner(metadata),
        priority=_priority(spec, annotations),
        priority_class=spec.text("priorityClassName"),
        preemptable=preemptable in _TRUE,
        preempts=spec.text("preemptionPolicy") != "Never" if spec.has("preemptionPolicy") else None,
        constraints=to_constraints(spec, labels),
        images=tuple(container.text("image") for container in spec.maps("initContainers") + spec.maps("containers")),
        claims=claim_names(spec, metadata.text("name")),
        gates=tuple(gate.required_text("name") for gate in spec.maps("schedulingGates")),
        unsupported=_unsupported(spec),
        node=spec.text("nodeName"),
        nominated_node=status.text("nominatedNodeName"),
        phase=status.choice("phase", _PHASES, "Pending"),
        terminating=metadata.has("deletionTimestamp"),
        preempted=any(_marks_a_victim(condition) for condition in status.maps("conditions")),
    )


def _priority(spec: Fields, annotations: Fields) -> int | None:
    override = annotations.text("volcano.sh/task-priority")
    if re.fullmatch(r"[-+]?[0-9]{1,10}", override) and -INT32_MAX - 1 <= int(override) <= INT32_MAX:
        return int(override)
    return spec.integer("priority") if spec.has("priority") else None


def _marks_a_victim(condition: Fields) -> bool:
    """As kube-scheduler does, or as Volcano does."""
    found = condition.text("type"), condition.text("reason"), condition.text("status").lower()
    return found in (("DisruptionTarget", "PreemptionByScheduler", "true"), ("Ready", "Evict", "false"))


def _owner(metadata: Fields) -> str:
    for reference in metadata.maps("ownerReferences"):
        if reference.flag("controller"):
            return f"{reference.text('kind')}/{reference.text('name')}"
    return ""


def _unsupported(spec: Fields) -> tuple[str, ...]:
    return ("spec.resourceClaims",) if spec.maps("resourceClaims") else ()
