"""A Pod manifest to a Pod."""

import re
from typing import get_args

from tephra_events.fields import INT32_MAX, Fields
from tephra_events.manifests.annotations import GROUP, QUEUE, ROLE, RUN_TIME, duration, preemptable
from tephra_events.manifests.demand import demand_of
from tephra_events.manifests.metadata import moment, namespaced_identity
from tephra_events.manifests.volumes import claim_names
from tephra_events.objects import Pod, PodPhase
from tephra_events.record import MAX_INTEGER, MAX_TIME_US
from tephra_events.times import SECOND_US

_PHASES: tuple[PodPhase, ...] = get_args(PodPhase)
_COOLDOWN = "volcano.sh/cooldown-time"


def to_pod(item: Fields) -> Pod:
    metadata, spec, status = item.map("metadata"), item.map("spec"), item.map("status")
    annotations, labels = metadata.map("annotations"), metadata.text_map("labels")
    conditions = status.maps("conditions")
    demand = demand_of(spec, status, labels, annotations)
    return Pod(
        **namespaced_identity(metadata),
        requests=dict(demand.request.requests),
        scoring_requests=dict(demand.request.scoring_requests),
        labels=labels,
        scheduler=spec.text("schedulerName"),
        group=annotations.text(GROUP),
        queue=annotations.text(QUEUE),
        role=annotations.text(ROLE) or labels.get(ROLE, ""),
        owner=owner_of(metadata),
        priority=_priority(spec, annotations),
        priority_class=spec.text("priorityClassName"),
        preemptable=preemptable(annotations, labels) is not False,
        preempts=spec.text("preemptionPolicy") != "Never" if spec.has("preemptionPolicy") else None,
        constraints=demand.constraints,
        images=demand.images,
        claims=claim_names(spec, metadata.text("name")) if spec.has("volumes") else (),
        gates=demand.gates,
        unsupported=demand.unsupported,
        node=spec.text("nodeName"),
        nominated_node=status.text("nominatedNodeName"),
        phase=status.choice("phase", _PHASES, "Pending"),
        terminating=metadata.has("deletionTimestamp"),
        preempted=any(map(_marks_a_victim, conditions)),
        guaranteed=status.text("qosClass") == "Guaranteed",
        run_time_us=_run_time(spec, annotations),
        started_us=moment(status, "startTime"),
        cooldown_until_us=_cooldown_end(labels.get(_COOLDOWN, annotations.text(_COOLDOWN)), conditions),
    )


def _run_time(spec: Fields, annotations: Fields) -> int | None:
    """A deadline is often far above the time that a pod is expected to take, so the shorter counts."""
    if not (spec.has("activeDeadlineSeconds") or annotations.has(RUN_TIME)):
        return None
    deadline_us = min(spec.integer("activeDeadlineSeconds", least=0, most=MAX_INTEGER) * SECOND_US, MAX_TIME_US)
    return min(filter(None, (deadline_us, duration(annotations.text(RUN_TIME)))), default=None)


def _cooldown_end(cooldown: str, conditions: list[Fields]) -> int | None:
    cooldown_us = duration(cooldown) if cooldown else None
    if cooldown_us is None:
        return None
    for condition in conditions:
        if condition.text("type") == "PodScheduled" and condition.text("status").lower() == "true":
            return min((moment(condition, "lastTransitionTime") or 0) + cooldown_us, MAX_TIME_US)
    return None


def _priority(spec: Fields, annotations: Fields) -> int | None:
    override = annotations.text("volcano.sh/task-priority")
    if override and re.fullmatch(r"[-+]?[0-9]{1,10}", override) and -INT32_MAX - 1 <= int(override) <= INT32_MAX:
        return int(override)
    return spec.integer("priority") if spec.has("priority") else None


def _marks_a_victim(condition: Fields) -> bool:
    """As kube-scheduler does, or as Volcano does."""
    found = condition.text("type"), condition.text("reason"), condition.text("status").lower()
    return found in (("DisruptionTarget", "PreemptionByScheduler", "true"), ("Ready", "Evict", "false"))


def owner_of(metadata: Fields) -> str:
    """The controlling object, as `Kind/name`."""
    for reference in metadata.maps("ownerReferences"):
        if reference.flag("controller"):
            return f"{reference.text('kind')}/{reference.text('name')}"
    return ""
