"""Coscheduling's PodGroup and Kubernetes' own, as the PodGroup that the log has."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from msgspec.structs import replace

from tephra_events.fields import Fields
from tephra_events.manifests.annotations import PHASE, PRIORITY_CLASS, QUEUE
from tephra_events.manifests.group_names import SUFFIXES, split_name
from tephra_events.manifests.volcano import PHASES, to_pod_group
from tephra_events.model.kinds import KUBERNETES_GROUP, Kind
from tephra_events.model.objects import AnyObject, Pod, PodGroup

UNSUPPORTED_FIELDS: dict[str, Any] = {
    "schedulingConstraints": {"topology": [{"key": "unknown"}]},
    "resourceClaims": [{"name": "unknown"}],
    "parentCompositePodGroupName": "unknown",
}
"""The fields of Kubernetes' PodGroup that Tephra cannot judge, each with what a written manifest has in its place."""


class MemberTerms(NamedTuple):
    """What a pod says about its job that these PodGroups have no field for. The oldest pod sorts first."""

    created_us: int
    name: str
    queue: str
    priority_class: str

    @classmethod
    def of(cls, pod: Pod) -> "MemberTerms":
        return cls(pod.created_us or 0, pod.name, pod.queue, pod.priority_class)


def to_other_group(kind: Kind, item: Fields) -> PodGroup:
    """The group as a PodGroup. Its status is not read, since neither API says whether a job has been admitted."""
    spec, annotations = item.map("spec"), item.map("metadata").map("annotations")
    if spec.has("queue"):
        spec.fail("queue", f"only Volcano's PodGroup has this field; use the annotation {QUEUE}")
    terms: dict[str, Any] = {"queue": annotations.text(QUEUE), "priorityClassName": annotations.text(PRIORITY_CLASS)}
    unsupported: tuple[str, ...] = ()
    if kind is KUBERNETES_GROUP:
        terms["minMember"] = _min_count(spec)
        terms["priorityClassName"] = spec.text("priorityClassName", terms["priorityClassName"])
        unsupported = tuple(f"spec.{field}" for field in UNSUPPORTED_FIELDS if spec.raw.get(field))
    else:
        terms |= {field: spec.raw.get(field) for field in ("minMember", "minResources")}
    group = to_pod_group(Fields({"metadata": item.raw.get("metadata"), "spec": terms}))
    phase = next((phase for phase in PHASES if phase == annotations.text(PHASE)), group.phase)
    return replace(group, name=group.name + SUFFIXES[kind], phase=phase, unsupported=unsupported)


def with_member_terms(group: PodGroup, members: Collection[MemberTerms]) -> PodGroup:
    """A queue or priority class that the group lacks is that of the oldest pod which names one."""
    queue = min((member for member in members if member.queue), default=group).queue
    priority_class = min((member for member in members if member.priority_class), default=group).priority_class
    return replace(group, queue=group.queue or queue, priority_class=group.priority_class or priority_class)


def joined_with_pods(objects: list[AnyObject]) -> list[AnyObject]:
    """The objects of some files, in which these groups have taken their queue and priority class from their pods."""
    members: dict[str, list[MemberTerms]] = {key: [] for key in other_group_keys(objects)}
    if not members:
        return objects
    for pod in objects:
        if isinstance(pod, Pod) and (key := f"{pod.namespace}/{pod.group}") in members:
            members[key].append(MemberTerms.of(pod))
    return [
        with_member_terms(found, members[found.key]) if isinstance(found, PodGroup) and found.key in members else found
        for found in objects
    ]


def other_group_keys(objects: Iterable[AnyObject]) -> set[str]:
    return {found.key for found in objects if isinstance(found, PodGroup) and split_name(found.name)[1]}


def _min_count(spec: Fields) -> int:
    policy = spec.map("schedulingPolicy")
    if policy.has("gang"):
        return policy.map("gang").integer("minCount", least=1) or policy.map("gang").fail("minCount", "is required")
    return 1 if policy.has("basic") else spec.fail("schedulingPolicy", "must have `gang: {minCount: N}` or `basic: {}`")
