"""Which group a pod names, and what the log calls the PodGroups of other APIs than Volcano's.

The log has one kind of PodGroup. One of another API has a suffix after its name, as in `train@coscheduling`. No name in
Kubernetes has an `@`, so groups of one name and different APIs stay apart.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from tephra_events.fields import Fields
from tephra_events.manifests.annotations import GROUP
from tephra_events.manifests.metadata import controller_of
from tephra_events.model.kinds import COSCHEDULING_GROUP, KUBERNETES_GROUP, Kind
from tephra_events.model.objects import implied_group_name

COSCHEDULING_LABEL = "scheduling.x-k8s.io/pod-group"
SUFFIXES = {COSCHEDULING_GROUP: "@coscheduling", KUBERNETES_GROUP: "@kubernetes"}


class Reference(NamedTuple):
    """A place in which a pod names a group of a kind that Tephra cannot read."""

    section: Literal["labels", "annotations", "spec"]
    key: str
    kind: str

    @property
    def words(self) -> str:
        """The text that comes before the group's name in the pod's `unsupported`."""
        return f"the {self.kind} "


UNREADABLE = (
    Reference("spec", "workloadRef", "Kubernetes 1.35 Workload"),
    Reference("annotations", "pod-group-name", "KAI PodGroup"),
    Reference("annotations", "gang.scheduling.koordinator.sh/name", "Koordinator gang"),
    Reference("annotations", "godel.bytedance.com/pod-group-name", "Godel PodGroup"),
    Reference("annotations", "yunikorn.apache.org/task-group-name", "YuniKorn task group"),
    Reference("labels", "pod-group.scheduling.sigs.k8s.io", "scheduling.sigs.k8s.io PodGroup"),
    Reference("labels", "pod-group.scheduling.sigs.k8s.io/name", "label-only coscheduling group"),
)
_KEYS = frozenset((COSCHEDULING_LABEL, "schedulingGroup", *(reference.key for reference in UNREADABLE)))


class Membership(NamedTuple):
    """The logged name of a pod's group, or else the words for a group that cannot be read."""

    group: str = ""
    unsupported: tuple[str, ...] = ()


def split_name(logged: str) -> tuple[str, Kind | None]:
    """A group's name or key without its suffix, and the kind for which that stands. Volcano's has none."""
    for kind, suffix in SUFFIXES.items():
        if logged.endswith(suffix):
            return logged.removesuffix(suffix), kind
    return logged, None


def membership(metadata: Fields, annotations: Fields, labels: Mapping[str, str], spec: Fields) -> Membership:
    """The group that a pod names. Volcano's annotation comes first, unless Volcano's controller added it by default."""
    annotated = annotations.text(GROUP)
    if _KEYS.isdisjoint(labels) and _KEYS.isdisjoint(annotations.raw) and _KEYS.isdisjoint(spec.raw):
        return Membership(annotated)
    implied = (implied_group_name(holder.text("uid")) for holder in (metadata, controller_of(metadata)))
    if annotated and annotated not in implied:
        return Membership(annotated)
    if spec.has("schedulingGroup"):
        return Membership(spec.map("schedulingGroup").required_text("podGroupName") + SUFFIXES[KUBERNETES_GROUP])
    if name := labels.get(COSCHEDULING_LABEL):
        return Membership(name + SUFFIXES[COSCHEDULING_GROUP])
    for reference in UNREADABLE:
        holder = {"labels": Fields(labels), "annotations": annotations, "spec": spec}[reference.section]
        if name := holder.map(reference.key).text("name") if holder is spec else holder.text(reference.key):
            return Membership(unsupported=(reference.words + name[:300],))
    return Membership(annotated)


def names_group(template: Fields) -> bool:
    """Whether the pods of this template name a group of any kind."""
    metadata = template.map("metadata")
    return any(membership(metadata, metadata.map("annotations"), metadata.text_map("labels"), template.map("spec")))
