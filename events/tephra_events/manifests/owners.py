"""What a pod takes from the object that controls it: what its eviction would do, and the settings of its group."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from tephra_events.fields import Fields
from tephra_events.manifests.annotations import GROUP_MIN_MEMBER, MOVABLE, boolean, whole_number
from tephra_events.manifests.essential import JobPolicies, declared_essential, to_job_policies
from tephra_events.manifests.metadata import controller_of, name_and_namespace
from tephra_events.model.kinds import DAEMON_SET, JOB, KINDS, VOLCANO_JOB, Kind
from tephra_events.model.objects import GroupTerms, Pod

OWNER_KINDS = (VOLCANO_JOB, JOB, DAEMON_SET, KINDS["ReplicaSet"], KINDS["StatefulSet"])
"""Volcano's Jobs, and the kinds whose annotations Volcano's controller reads when it makes a pod's group."""
TEMPLATE_HASH = "pod-template-hash"
EXPANDED_DEPLOYMENT = "deploy"
"""What stands for the hash in the name of the ReplicaSet to which a Deployment in a file is expanded."""
_BY_GROUP_AND_NAME = {(kind.group, kind.name): kind for kind in OWNER_KINDS}
_GROUP_OF_VOLCANO_JOB = re.compile(r"(.+)-([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")


@dataclass(frozen=True)
class Owner:
    """An object that controls pods, reduced to what they take from it."""

    key: str
    uid: str
    min_member: int | None = None
    policies: JobPolicies | None = None
    movable: bool | None = None


class OwnerReference(NamedTuple):
    """A pod's reference to its controller. `kind` is None unless it is one of `OWNER_KINDS`."""

    kind: Kind | None
    key: str
    uid: str
    decides_essential: bool
    """False if the pod's own metadata says whether it is essential."""

    def refers_to(self, owner: Owner) -> bool:
        """Whether it refers to this object, and not to an earlier one of the same name."""
        return not (self.uid and owner.uid) or self.uid == owner.uid


def owner_kind(api_version: str, name: str, *, has_tasks: bool) -> Kind | None:
    """With no API group, a Job is Volcano's if it has tasks."""
    group, slash, _ = api_version.partition("/")
    if slash:
        return _BY_GROUP_AND_NAME.get((group, name))
    return next((kind for kind in OWNER_KINDS if kind.name == name and (has_tasks or kind is not VOLCANO_JOB)), None)


def to_owner(kind: Kind, item: Fields) -> Owner:
    """Raises InputError."""
    metadata = item.map("metadata")
    name, namespace = name_and_namespace(metadata)
    if kind is VOLCANO_JOB:
        return Owner(f"{namespace}/{name}", metadata.text("uid"), policies=to_job_policies(item))
    annotations = metadata.map("annotations")
    minimum, movable = whole_number(annotations, GROUP_MIN_MEMBER), boolean(annotations, MOVABLE)
    return Owner(f"{namespace}/{name}", metadata.text("uid"), min_member=minimum, movable=movable)


def owner_reference(pod: Pod, metadata: Fields) -> OwnerReference | None:
    """None if the pod has no controller, or could take nothing from it."""
    if not pod.owner:
        return None
    controller, (kind_name, _, name) = controller_of(metadata), pod.owner.partition("/")
    kind = owner_kind(controller.text("apiVersion"), kind_name, has_tasks=bool(pod.role))
    if kind is not VOLCANO_JOB and (pod.group or not gets_group(pod.scheduler)):
        return None
    decides_essential = declared_essential(metadata.map("annotations"), pod.labels) is None
    return OwnerReference(kind, f"{pod.namespace}/{name}", controller.text("uid"), decides_essential)


def gets_group(scheduler: str) -> bool:
    """Whether a controller's pods for this scheduler are put in a group if they name none."""
    return scheduler not in ("", "default-scheduler")


def under_owner(pod: Pod, reference: OwnerReference, owner: Owner | None) -> Pod:
    """The pod as it was read, with what its owner adds. If that is nothing, it is returned itself."""
    if owner is None or not reference.refers_to(owner):
        return pod
    if policies := owner.policies:
        pod = replace(pod, last_retry=True) if policies.would_fail(pod.role) else pod
        return replace(pod, essential=True) if reference.decides_essential and policies.is_essential(pod.role) else pod
    if pod.movable is None and owner.movable is not None:  # it has no PodGroup to say so
        pod = replace(pod, movable=owner.movable)
    if owner.min_member is None:
        return pod
    uid = reference.uid or owner.uid or pod.owner.lower().replace("/", "-")  # a file may give no UIDs
    return replace(pod, group_terms=replace(pod.group_terms or GroupTerms(), uid=uid, min_member=owner.min_member))


def volcano_job_of(group_key: str) -> tuple[str, str] | None:
    """The key and UID of the Volcano Job after which a PodGroup is named, if its name has that form."""
    found = _GROUP_OF_VOLCANO_JOB.fullmatch(group_key)
    return (found[1], found[2]) if found and not found[1].endswith("/podgroup") else None


def workload_of(pod: Pod) -> str | None:
    """The `namespace/name` of a pod's controller, or of the Deployment behind that."""
    kind, _, name = pod.owner.partition("/")
    if kind == "ReplicaSet":
        name = name.removesuffix(f"-{pod.labels.get(TEMPLATE_HASH, EXPANDED_DEPLOYMENT)}")
    return f"{pod.namespace}/{name}" if name else None
