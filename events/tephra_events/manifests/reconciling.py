"""The changes that apply or delete some manifests, given what their workloads have made before."""

from collections.abc import Collection, Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

from tephra_events.manifests.expansion import ControlledPods
from tephra_events.manifests.files import Manifests
from tephra_events.manifests.other_groups import other_group_keys
from tephra_events.manifests.workloads import Workload
from tephra_events.model.objects import AnyObject, PersistentVolumeClaim, Pod, PodGroup

Key = tuple[str, str, str]
"""A kind, a name that is unique within it, and a UID or nothing."""

_template_fields = attrgetter(
    "requests",
    "constraints",
    "images",
    "claims",
    "labels",
    "scheduler",
    "group",
    "priority_class",
    "resource_claims",
    "numa_policy",
)


class Plan(NamedTuple):
    """The deletes and puts of one `apply`, and how many workloads it left unexpanded."""

    deletes: list[Key]
    puts: list[AnyObject]
    unexpanded: int


def to_apply(manifests: Manifests, present: Iterable[AnyObject], schedulers: Collection[str]) -> Plan:
    """Pods beyond a workload's count are deleted, and those whose template has changed are made anew."""
    objects = _without_foreign_groups(manifests.objects, schedulers)
    if not manifests.workloads:
        return Plan([], objects, 0)
    present = list(present)
    pods, claims = ControlledPods(present), {c.key for c in present if isinstance(c, PersistentVolumeClaim)}
    groups = {group.key for group in present if isinstance(group, PodGroup)}
    deletes: list[Key] = []
    left_out: set[int] = set()
    unexpanded = manifests.unexpanded
    given = {found.key for found in manifests.objects if isinstance(found, Pod)}
    for workload in filter(lambda workload: workload.expanded, manifests.workloads):
        old = pods.of(workload)
        if not all(map(workload.generated, old)):
            left_out.update(map(id, workload.objects))
            unexpanded += 1
            continue
        deletes += _outdated(workload, old, given)
        for found in _not_to_put(workload, claims, schedulers):
            left_out.add(id(found))
            if isinstance(found, PodGroup) and found.key in groups and any(pod.group == found.name for pod in old):
                deletes.append((found.kind, found.key, ""))
    return Plan(deletes, [found for found in objects if id(found) not in left_out], unexpanded)


def to_delete(manifests: Manifests, present: Iterable[AnyObject]) -> list[Key]:
    """The objects to delete, including all that each workload was expanded to, whatever its manifest now says."""
    keys = [(found.kind, found.key, found.uid) for found in manifests.objects]
    pods = ControlledPods(present if manifests.workloads else ())
    named = {(kind, key) for kind, key, _ in keys}
    for given in manifests.workloads:
        workload = _resolve(given, pods)
        made = (key for pod in pods.of(workload) if workload.generated(pod) for key in _generated_with(workload, pod))
        keys += [(kind, key, "") for kind, key in dict.fromkeys(made) if (kind, key) not in named]
    return keys


def not_found(manifests: Manifests, present: Collection[AnyObject]) -> tuple[list[AnyObject], list[Workload]]:
    """The objects to delete that the cluster lacks, and the workloads to delete that have no pods in it."""
    uids = {(found.kind, found.key): found.uid for found in present}
    made = {id(found) for workload in manifests.workloads for found in workload.objects}
    given = ((found, uids.get((found.kind, found.key))) for found in manifests.objects if id(found) not in made)
    pods = ControlledPods(present if manifests.workloads else ())
    return (
        [found for found, uid in given if uid is None or found.uid not in ("", uid)],
        [workload for workload in manifests.workloads if not pods.of(_resolve(workload, pods))],
    )


def _without_foreign_groups(objects: list[AnyObject], schedulers: Collection[str]) -> list[AnyObject]:
    """Other schedulers use coscheduling's and Kubernetes' PodGroups too, and theirs would use quota here."""
    if not (keys := other_group_keys(objects)):
        return objects
    named = {(f"{pod.namespace}/{pod.group}", _is_served(pod, schedulers)) for pod in objects if isinstance(pod, Pod)}
    foreign = {key for key in keys if (key, False) in named and (key, True) not in named}
    return [found for found in objects if not (isinstance(found, PodGroup) and found.key in foreign)]


def _is_served(pod: Pod, schedulers: Collection[str]) -> bool:
    """Whether Tephra schedules a pod that names a group, and so needs no schedulerName."""
    return not pod.scheduler or pod.scheduler in schedulers


def _resolve(workload: Workload, pods: ControlledPods) -> Workload:
    return workload if pods.of(workload) else workload.alternative() or workload


def _outdated(workload: Workload, old: list[Pod], given: Collection[str]) -> Iterator[Key]:
    new = {found.key: found for found in workload.objects if isinstance(found, Pod)}
    for pod in old:
        if pod.key not in given or (pod.key in new and _template_fields(pod) != _template_fields(new[pod.key])):
            yield "Pod", pod.key, pod.uid
    made = {pod.group for pod in old if workload.generated_group(pod)}
    for group in sorted(made - {pod.group for pod in new.values()}):
        yield "PodGroup", f"{workload.namespace}/{group}", ""


def _not_to_put(workload: Workload, claims: Collection[str], schedulers: Collection[str]) -> Iterator[AnyObject]:
    """A claim may have been bound since it was made, and the pods of another scheduler get no group."""
    ours = any(isinstance(pod, Pod) and _is_served(pod, schedulers) for pod in workload.objects)
    foreign = not ours and any(isinstance(pod, Pod) for pod in workload.objects)
    for found in workload.objects:
        if isinstance(found, PersistentVolumeClaim) and found.key in claims:
            yield found
        if isinstance(found, PodGroup) and foreign:
            yield found


def _generated_with(workload: Workload, pod: Pod) -> Iterator[tuple[str, str]]:
    yield "Pod", pod.key
    if workload.generated_group(pod):
        yield "PodGroup", f"{pod.namespace}/{pod.group}"
    if workload.kind == "Deployment":
        yield "ReplicaSet", f"{pod.namespace}/{workload.pod_prefix}"
    for claim in workload.generated_claims(pod):
        yield "PersistentVolumeClaim", f"{pod.namespace}/{claim}"
