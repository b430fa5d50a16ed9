"""Volcano's Job, with the defaults and the checks of its webhook."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from tephra_events.fields import Fields
from tephra_events.manifests.annotations import (
    COOLDOWN,
    ESSENTIAL,
    GROUP,
    NUMA_POLICY,
    PREEMPTABLE,
    REVOCABLE_ZONE,
    ROLE,
    boolean,
)
from tephra_events.manifests.essential import JobPolicies, task_name, to_job_policies
from tephra_events.manifests.network import to_network_limit
from tephra_events.manifests.numa import POLICIES
from tephra_events.manifests.typos import reject_confused_fields, reject_typos
from tephra_events.manifests.volcano import to_pod_group
from tephra_events.manifests.workloads.base import (
    VOLCANO_JOB_LABEL,
    Replicas,
    Workload,
    count,
    first_to_start,
    pod_template,
)
from tephra_events.model.constraints import Requirement, SubGroupPolicy
from tephra_events.model.objects import AnyObject, Pod, PodGroup

_PARTITION = "volcano.sh/partition-id"
_INHERITED = (PREEMPTABLE, COOLDOWN, REVOCABLE_ZONE)
_OVER = ("Aborting", "Aborted", "Completing", "Completed", "Terminating", "Terminated", "Failed")


class _Role(NamedTuple):
    name: str
    template: Fields
    replicas: int
    minimum: int
    partitions: SubGroupPolicy | None
    essential: bool
    numa_policy: str


class VolcanoJob(Workload):
    """Volcano's Job: one PodGroup, with a role for each task."""

    def replicas(self) -> list[Replicas]:
        return [Replicas(role.template, role.replicas) for role in self._roles()]

    def expand(self, priorities: Mapping[str, int], group_name: str) -> list[AnyObject]:
        roles = self._roles()
        minimum, total = self.spec.integer("minAvailable", least=0), sum(role.replicas for role in roles)
        if minimum > total:
            self.spec.fail("minAvailable", f"{minimum} is more than the {total} replicas of its tasks; lower it")
        if not total or self.item.map("status").map("state").text("phase") in _OVER:
            return []
        claims, names = self._claims()
        pods = {
            role.name: [self._member(role, index, group_name, names) for index in range(role.replicas)]
            for role in roles
        }
        group = self._group(group_name, roles, minimum or sum(role.minimum for role in roles))
        ranked = [role for role in roles if role.replicas]
        ranked.sort(key=lambda role: -priorities.get(pods[role.name][0].priority_class, 0))
        counts = first_to_start([(role.minimum, role.replicas) for role in ranked], group.min_member)
        first = zip(ranked, counts, strict=True)
        group = self._with_min_resources(group, ((pods[role.name][0], Replicas(role.template, n)) for role, n in first))
        return [group, *claims, *(pod for members in pods.values() for pod in members)]

    def controls(self, pod: Pod) -> bool:
        return super().controls(pod) and bool(pod.role)

    def generated(self, pod: Pod) -> bool:
        return re.fullmatch(rf"{re.escape(f'{self.name}-{pod.role}')}-[0-9]+", pod.name) is not None

    def generated_claims(self, pod: Pod) -> Iterable[str]:
        return (name for name in pod.claims if re.fullmatch(rf"{re.escape(self.name)}-pvc-[0-9]+", name))

    def _roles(self) -> list[_Role]:
        reject_typos(self.spec, ("minAvailable", "tasks", "queue", "schedulerName", "networkTopology", "policies"))
        reject_confused_fields(self.spec, "VolcanoJob")
        roles: dict[str, _Role] = {}
        policies = to_job_policies(self.item)
        for index, task in enumerate(self.spec.maps("tasks")):
            reject_typos(
                task, ("replicas", "minAvailable", "template", "partitionPolicy", "policies", "topologyPolicy")
            )
            name, replicas = task_name(task, index), count(task, "replicas", 0)
            if name in roles:
                task.fail("name", f"{name!r} is the name of another task too; rename one")
            partitions = _partitions(task, name, replicas)
            whole = partitions.min_groups * partitions.size if partitions else 0
            minimum = task.integer("minAvailable", whole or replicas, least=0)
            if minimum > replicas:
                task.fail("minAvailable", f"{minimum} is more than the task's {replicas} replicas; lower it")
            template = pod_template(task)
            essential = _is_essential(template, name, policies)
            numa_policy = task.choice("topologyPolicy", ("", *POLICIES), "")
            roles[name] = _Role(name, template, replicas, minimum, partitions, essential, numa_policy)
        return list(roles.values()) or self.spec.fail("tasks", "is required")

    def _claims(self) -> tuple[list[AnyObject], list[str]]:
        """The PVCs that the job creates, and the names of all PVCs that its pods mount."""
        made: list[AnyObject] = []
        names = []
        for index, volume in enumerate(self.spec.maps("volumes")):
            names.append(volume.text("volumeClaimName", f"{self.name}-pvc-{index}"))
            if not volume.text("volumeClaimName"):
                made.append(self._claim({"spec": volume.map("volumeClaim").raw}, volume.path, names[-1]))
        return made, names

    def _member(self, role: _Role, index: int, group_name: str, claims: list[str]) -> Pod:
        own_labels, own_annotations = self.metadata.map("labels"), self.metadata.map("annotations")
        labels = {key: own_labels.text(key) for key in _INHERITED if own_labels.has(key)} | {
            VOLCANO_JOB_LABEL: self.name,
            "volcano.sh/job-namespace": self.namespace,
            "volcano.sh/queue-name": self.spec.text("queue", "default"),
            "volcano.sh/task-index": str(index),
            ROLE: role.name,
        }
        if role.partitions:
            labels[_PARTITION] = str(index // role.partitions.size)
        annotations = {key: own_annotations.text(key) for key in _INHERITED if own_annotations.has(key)}
        given = role.template.map("spec")
        spec = {
            "schedulerName": given.text("schedulerName") or self.spec.text("schedulerName", "volcano"),
            "priorityClassName": given.text("priorityClassName") or self.spec.text("priorityClassName"),
        }
        annotations |= {GROUP: group_name, ROLE: role.name} | ({ESSENTIAL: "true"} if role.essential else {})
        annotations |= {NUMA_POLICY: role.numa_policy} if role.numa_policy else {}
        name = f"{self.name}-{role.name}-{index}"
        pod = self._pod(role.template, name, labels, annotations, **spec)
        return replace(pod, claims=tuple(dict.fromkeys((*pod.claims, *claims)))) if claims else pod

    def _group(self, name: str, roles: list[_Role], minimum: int) -> PodGroup:
        metadata = {key: self.metadata.raw.get(key) for key in ("namespace", "labels", "annotations")} | {"name": name}
        spec = {key: self.spec.raw.get(key) for key in ("queue", "priorityClassName", "networkTopology")}
        return replace(
            to_pod_group(Fields({"metadata": metadata, "spec": spec})),
            min_member=minimum,
            min_role_member={role.name: role.minimum for role in roles},
            sub_groups=tuple(role.partitions for role in roles if role.partitions),
        )


def _is_essential(template: Fields, role: str, policies: JobPolicies) -> bool:
    """Whether the policies make a role's pods essential. The template's annotation overrides them."""
    explicit = boolean(template.map("metadata").map("annotations"), ESSENTIAL)
    return policies.is_essential(role) and explicit is not False


def _partitions(task: Fields, role: str, replicas: int) -> SubGroupPolicy | None:
    if not task.has("partitionPolicy"):
        return None
    given = task.map("partitionPolicy")
    total, size = given.integer("totalPartitions", least=1), given.integer("partitionSize", least=1)
    if not size or total * size != replicas:
        task.fail("partitionPolicy", f"totalPartitions times partitionSize must be the {replicas} replicas")
    return SubGroupPolicy(
        name=role,
        selector=(Requirement(key=ROLE, values=(role,)),),
        keys=(_PARTITION,),
        size=size,
        min_groups=given.integer("minPartitions", least=0, most=total),
        network=to_network_limit(given),
    )
