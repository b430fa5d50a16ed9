"""A Pod manifest to a Pod."""

import re
from typing import get_args

from tephra_events.fields import INT32_MAX, Fields
from tephra_events.manifests.annotations import RUN_TIME, duration, preemptable
from tephra_events.manifests.metadata import moment, namespaced_identity
from tephra_events.manifests.placement import to_constraints
from tephra_events.manifests.resources import pod_request
from tephra_events.manifests.volumes import claim_names
from tephra_events.objects import Pod, PodPhase
from tephra_events.record import MAX_INTEGER, MAX_TIME_US
from tephra_events.times import SECOND_US

_PHASES: tuple[PodPhase, ...] = get_args(PodPhase)
_COOLDOWN = "volcano.sh/cooldown-time"


def to_pod(item: Fields) -> Pod:
    metadata, spec, status = item.map("metadata"), item.map("spec"), item.map("status")
    annotations, labels = metadata.map("annotations"), metadata.text_map("labels")
    request = pod_request(spec, status)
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
        preemptable=preemptable(annotations, labels) is not False,
        preempts=spec.text("preemptionPolicy") != "Never" if spec.has("preemptionPolicy") else None,
        constraints=to_constraints(spec, labels, annotations),
        images=tuple(container.text("image") for container in spec.maps("initContainers") + spec.maps("containers")),
        claims=claim_names(spec, metadata.text("name")),
        gates=tuple(gate.required_text("name") for gate in spec.maps("schedulingGates")),
        unsupported=_unsupported(spec),
        node=spec.text("nodeName"),
        nominated_node=status.text("nominatedNodeName"),
        phase=status.choice("phase", _PHASES, "Pending"),
        terminating=metadata.has("deletionTimestamp"),
        preempted=any(_marks_a_victim(condition) for condition in status.maps("conditions")),
        guaranteed=status.text("qosClass") == "Guaranteed",
        run_time_us=_run_time(spec, annotations),
        started_us=moment(status, "startTime"),
        cooldown_until_us=_cooldown_end(labels.get(_COOLDOWN, annotations.text(_COOLDOWN)), status),
    )


def _run_time(spec: Fields, annotations: Fields) -> int | None:
    """A deadline is often far above the time that a pod is expected to take, so the shorter counts."""
    deadline_us = min(spec.integer("activeDeadlineSeconds", least=0, most=MAX_INTEGER) * SECOND_US, MAX_TIME_US)
    return min(filter(None, (deadline_us, duration(annotations.text(RUN_TIME)))), default=None)


def _cooldown_end(cooldown: str, status: Fields) -> int | None:
    cooldown_us = duration(cooldown)
    if cooldown_us is None:
        return None
    for condition in status.maps("conditions"):
        if condition.text("type") == "PodScheduled" and condition.text("status").lower() == "true":
            return min((moment(condition, "lastTransitionTime") or 0) + cooldown_us, MAX_TIME_US)
    return None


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
