"""Volcano's PodGroup and Queue."""

from typing import get_args

from msgspec.structs import replace

from tephra_events.fields import Fields
from tephra_events.manifests import annotations as keys
from tephra_events.manifests.annotations import (
    boolean,
    duration,
    hierarchy,
    min_run_time,
    portion,
    preemptable,
    role_groups,
)
from tephra_events.manifests.conversion_cache import ConversionCache
from tephra_events.manifests.metadata import identity, namespaced_identity
from tephra_events.manifests.network import to_network_limit, to_sub_group_policy
from tephra_events.manifests.placement import to_node_groups
from tephra_events.manifests.resources import amounts, quota_amounts
from tephra_events.model import objects

PHASES: tuple[objects.JobPhase, ...] = get_args(objects.JobPhase)
_templates: ConversionCache[objects.PodGroup] = ConversionCache()


def to_pod_group(item: Fields) -> objects.PodGroup:
    metadata, spec = item.map("metadata"), item.map("spec")
    annotations, labels = metadata.map("annotations"), metadata.text_map("labels")
    return replace(
        _templates.get((spec.raw, annotations.raw), lambda: _template_group(spec, annotations)),
        **namespaced_identity(metadata),
        phase=item.map("status").choice("phase", PHASES, "Pending"),
        preemptable=preemptable(annotations, labels),
    )


def _template_group(spec: Fields, annotations: Fields) -> objects.PodGroup:
    roles = spec.map("minTaskMember")
    return objects.PodGroup(
        name="",
        min_member=spec.integer("minMember", least=0),
        min_role_member={role: roles.integer(role, least=0) for role in roles.names()},
        min_resources=amounts(spec.map("minResources")) if spec.has("minResources") else None,
        queue=spec.text("queue"),
        priority_class=spec.text("priorityClassName"),
        network=to_network_limit(spec),
        sub_groups=tuple(map(to_sub_group_policy, spec.maps("subGroupPolicy"))),
        min_quota=quota_amounts(spec.map("minResources"), only_prefixed=True),
        run_time_us=duration(annotations.text(keys.RUN_TIME)),
        sla_wait_us=duration(annotations.text(keys.SLA_WAIT), annotations.text("sla-waiting-time")),
        min_available=portion(annotations.text(keys.MIN_AVAILABLE)),
        max_unavailable=portion(annotations.text(keys.MAX_UNAVAILABLE)),
        role_affinity=role_groups(annotations.text(keys.ROLE_AFFINITY)),
        role_anti_affinity=role_groups(annotations.text(keys.ROLE_ANTI_AFFINITY)),
        movable=boolean(annotations, keys.MOVABLE),
        role_order=tuple(annotations.comma_list(keys.ROLE_ORDER)),
    )


def to_queue(item: Fields) -> objects.Queue:
    spec, annotations = item.map("spec"), item.map("metadata").map("annotations")
    return objects.Queue(
        **identity(item.map("metadata")),
        weight=spec.integer("weight", 1, least=0) or 1,
        priority=spec.integer("priority"),
        capability=amounts(spec.map("capability")),
        guarantee=amounts(spec.map("guarantee").map("resource")),
        deserved=amounts(spec.map("deserved")),
        reclaimable=spec.flag("reclaimable", True),
        parent=spec.text("parent"),
        state=item.map("status").choice("state", get_args(objects.QueueState), "Open"),
        fifo=spec.choice("dequeueStrategy", ("traverse", "fifo"), "traverse") == "fifo",
        node_groups=to_node_groups(spec.map("affinity")) if spec.has("affinity") else None,
        hierarchy=hierarchy(annotations),
        min_run_time_us=min_run_time(annotations),
        movable=boolean(annotations, keys.MOVABLE),
    )
