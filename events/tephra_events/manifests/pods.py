"""A Pod manifest to a Pod."""

from msgspec.structs import replace

from tephra_events.fields import Fields
from tephra_events.manifests.annotations import GROUP, ROLE, duration, preemptable
from tephra_events.manifests.metadata import moment, name_and_namespace, owner_of
from tephra_events.manifests.pod_template import nameless_pod
from tephra_events.manifests.volumes import claim_names
from tephra_events.model.objects import Pod
from tephra_events.model.record import MAX_TIME_US

_COOLDOWN = "volcano.sh/cooldown-time"


def to_pod(item: Fields) -> Pod:
    metadata, spec, status = item.map("metadata"), item.map("spec"), item.map("status")
    annotations, labels = metadata.map("annotations"), metadata.text_map("labels")
    name, namespace = name_and_namespace(metadata)
    template = nameless_pod(spec, status, labels, annotations)
    cooldown = labels.get(_COOLDOWN, annotations.text(_COOLDOWN))
    return replace(
        template,
        name=name,
        namespace=namespace,
        uid=metadata.text("uid"),
        created_us=moment(metadata, "creationTimestamp"),
        requests=dict(template.requests),
        scoring_requests=dict(template.scoring_requests),
        labels=labels,
        group=annotations.text(GROUP),
        role=annotations.text(ROLE) or labels.get(ROLE, ""),
        owner=owner_of(metadata),
        preemptable=preemptable(annotations, labels) is not False,
        claims=claim_names(spec, name) if "volumes" in spec.raw else (),
        node=spec.text("nodeName"),
        nominated_node=status.text("nominatedNodeName"),
        terminating=metadata.has("deletionTimestamp"),
        started_us=moment(status, "startTime"),
        cooldown_until_us=_cooldown_end(cooldown, status) if cooldown else None,
    )


def _cooldown_end(cooldown: str, status: Fields) -> int | None:
    cooldown_us = duration(cooldown)
    if cooldown_us is None:
        return None
    for condition in status.maps("conditions"):
        if condition.text("type") == "PodScheduled" and condition.text("status").lower() == "true":
            return min((moment(condition, "lastTransitionTime") or 0) + cooldown_us, MAX_TIME_US)
    return None
