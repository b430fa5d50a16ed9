"""A PodGroup as a manifest of the API that it came from, and a pod's reference to it."""

from tephra_events.manifests.annotations import GROUP, PHASE, PRIORITY_CLASS, QUEUE
from tephra_events.manifests.group_names import COSCHEDULING_LABEL, UNREADABLE, split_name
from tephra_events.manifests.other_groups import UNSUPPORTED_FIELDS
from tephra_events.manifests.writers import volcano
from tephra_events.manifests.writers.values import Manifest, omit_empty
from tephra_events.model.kinds import COSCHEDULING_GROUP, KUBERNETES_GROUP
from tephra_events.model.objects import Pod, PodGroup


def group_manifest(group: PodGroup) -> Manifest:
    """The group in its own API. Settings for which only Volcano's PodGroup has a field become annotations."""
    (name, kind), manifest = split_name(group.name), volcano.group_manifest(group)
    if kind is None:
        return manifest
    terms = {QUEUE: group.queue, PHASE: "" if group.phase == "Pending" else group.phase}
    if kind is KUBERNETES_GROUP:
        policy = {"gang": {"minCount": max(group.min_member, 1)}}
        spec = omit_empty(schedulingPolicy=policy, priorityClassName=group.priority_class)
        spec |= {field: value for field, value in UNSUPPORTED_FIELDS.items() if f"spec.{field}" in group.unsupported}
    else:
        terms[PRIORITY_CLASS] = group.priority_class
        spec = {field: value for field, value in manifest["spec"].items() if field in ("minMember", "minResources")}
    annotations = manifest["metadata"].get("annotations", {}) | omit_empty(**terms)
    metadata = manifest["metadata"] | omit_empty(name=name, annotations=annotations)
    return {"apiVersion": kind.api_version, "metadata": metadata, "spec": spec}


def group_reference(pod: Pod) -> tuple[Manifest, Manifest]:
    """The annotations and the fields of the spec by which a pod names its group. Its labels are written anyway."""
    name, kind = split_name(pod.group)
    if kind is KUBERNETES_GROUP:
        return {}, {"schedulingGroup": {"podGroupName": name}}
    if kind is COSCHEDULING_GROUP and pod.labels.get(COSCHEDULING_LABEL) == name:
        return {}, {}
    for words in pod.unsupported:
        for reference in UNREADABLE:
            if reference.section != "labels" and (name := words.removeprefix(reference.words)) != words:
                is_field = reference.section == "spec"
                return ({}, {reference.key: {"name": name}}) if is_field else ({reference.key: name}, {})
    return {GROUP: pod.group}, {}
