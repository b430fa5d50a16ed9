"""From an operator's gangs to pods and PodGroups."""

import hashlib
from collections.abc import Iterator, Mapping
from functools import cached_property

from msgspec.structs import replace

from tephra_events.fields import Fields
from tephra_events.manifests.annotations import GROUP, ROLE
from tephra_events.manifests.group_names import names_group
from tephra_events.manifests.metadata import owner_of
from tephra_events.manifests.owners import gets_group
from tephra_events.manifests.volcano import to_pod_group
from tephra_events.manifests.workloads.base import Replicas, Workload, first_to_start
from tephra_events.manifests.workloads.operators.gangs import Gang, NoPods, Role, with_exclusive_domain
from tephra_events.manifests.workloads.operators.table import Operator
from tephra_events.model.objects import AnyObject, Pod, PodGroup

EXPANDED_LABEL = "tephra/expanded"
"""It tells these pods from the real operator's, which may have the same names."""
_WITH_GROUP, _WITHOUT_GROUP = "pod-and-group", "pod"


class OperatorWorkload(Workload):
    """A manifest of one of the kinds in the table of operators."""

    def __init__(self, item: Fields, place: str, operator: Operator) -> None:
        super().__init__(item, place)
        self._operator = operator
        self.group_name = operator.group_name.format(self.name)
        self.label_value = item.map("status").text(operator.label_from, self.name)

    @property
    def has_template(self) -> bool:
        return False  # its pods are found by their owner, so deleting it needs no expansion

    def replicas(self) -> list[Replicas]:
        return [Replicas(role.template, role.replicas * gang.copies) for gang in self._gangs for role in gang.roles]

    def expand(self, priorities: Mapping[str, int], group_name: str) -> list[AnyObject]:
        made: list[AnyObject] = []
        for gang in self._gangs:
            if roles := [role for role in gang.roles if role.replicas]:
                for index in range(gang.copies):
                    made += self._objects_of(gang._replace(roles=roles), index, priorities)
        keys = [(found.kind, found.name) for found in made]
        if len(set(keys)) < len(keys):
            self.item.fail("spec", "two of its worker groups or replicated jobs have one name; rename one")
        return made

    def note(self) -> str:
        if not self.objects:
            return f"has no pods, since {self._read.cause if isinstance(self._read, NoPods) else 'it has no replicas'}"
        unnamed = [pod for pod in self.objects if isinstance(pod, Pod) and not pod.scheduler]
        if any(map(self.generated_group, unnamed)):
            return "names no scheduler, so it is expanded as if its operator had gang scheduling by Volcano turned on"
        if (field := self._operator.scheduler_field) and not all(pod.group for pod in unnamed):
            return f"names no scheduler, so its pods go to the default scheduler; set {field} to volcano"
        return ""

    def controls(self, pod: Pod) -> bool:
        return super().controls(pod) or (
            pod.owner.partition("/")[0] == self._operator.through and self._has_label(pod.labels)
        )

    def stands_for(self, other: Workload) -> bool:
        """A LeaderWorkerSet's workers have a StatefulSet that belongs to their leader pod."""
        is_labelled = bool(owner_of(other.metadata)) and self._has_label(other.metadata.text_map("labels"))
        return other.kind == self._operator.through and (owner_of(other.metadata) == self.owner or is_labelled)

    def generated(self, pod: Pod) -> bool:
        return EXPANDED_LABEL in pod.labels

    def generated_group(self, pod: Pod) -> bool:
        return pod.labels.get(EXPANDED_LABEL) == _WITH_GROUP

    @cached_property
    def _read(self) -> list[Gang] | NoPods:
        return self._operator.gangs(self.item)

    @property
    def _gangs(self) -> list[Gang]:
        return [] if isinstance(self._read, NoPods) else self._read

    def _has_label(self, labels: Mapping[str, str]) -> bool:
        return labels.get(self._operator.name_label) == self.label_value

    def _objects_of(self, gang: Gang, index: int, priorities: Mapping[str, int]) -> list[AnyObject]:
        """One copy of a gang. Its group is made only if some of its pods are put in it."""
        suffix = "".join(f"-{part}" for part in (gang.name, str(index) if gang.index_label else "") if part)
        labels = {self._operator.name_label: self.label_value}
        labels |= {gang.index_label: str(index)} if gang.index_label else {}
        roles = gang.roles
        if gang.exclusive:
            value = hashlib.sha256(f"{self.namespace}/{self.name}{suffix}".encode()).hexdigest()[:40]
            labels[gang.exclusive.label] = value
            roles = [r._replace(template=with_exclusive_domain(r.template, gang.exclusive, value)) for r in roles]
        pods = [list(self._pods_of(role, suffix, labels)) for role in roles]
        members = [(role, own[0]) for role, own in zip(roles, pods, strict=True) if self._joins_group(role)]
        members.sort(key=lambda member: -priorities.get(member[1].priority_class, 0))
        groups = [self._group(gang, self.group_name + suffix, members)] if members else []
        return [*groups, *(pod for own in pods for pod in own)]

    def _joins_group(self, role: Role) -> bool:
        scheduler = role.template.map("spec").text("schedulerName")
        is_grouped = gets_group(scheduler) if scheduler else self._operator.sets_scheduler
        return is_grouped and not names_group(role.template)

    def _pods_of(self, role: Role, suffix: str, labels: Mapping[str, str]) -> Iterator[Pod]:
        joins = self._joins_group(role)
        annotations = {GROUP: self.group_name + suffix, ROLE: role.name} if joins else {}
        labels = {**labels, **role.labels, EXPANDED_LABEL: _WITH_GROUP if joins else _WITHOUT_GROUP}
        prefix = "-".join(filter(None, (self.name + suffix, role.name)))
        for index in range(role.first_index, role.first_index + role.replicas):
            numbered = {role.index_label: str(index)} if role.index_label else {}
            yield self._pod(role.template, f"{prefix}-{index}", {**labels, **numbered}, annotations)

    def _group(self, gang: Gang, name: str, members: list[tuple[Role, Pod]]) -> PodGroup:
        """`members` has one pod of each role, with the highest priority first.

        An operator gives no role a minimum, but makes some pods only when others run. Here all are made at once, so
        the roles' minimums keep an executor from starting in the place of its driver.
        """
        metadata = {"name": name, "namespace": self.namespace, "annotations": dict(gang.annotations)}
        minimums = {role.name: role.minimum for role, _ in members if role.minimum}
        group = to_pod_group(Fields({"metadata": metadata, "spec": {**gang.spec, "minTaskMember": minimums}}))
        if group.min_resources is not None:
            return replace(group, created_us=self._created_us)
        first = first_to_start([(role.minimum, role.replicas) for role, _ in members], group.min_member)
        counted = (
            (pod, Replicas(role.template, number if role.counted is None else role.counted))
            for (role, pod), number in zip(members, first, strict=True)
        )
        return self._with_min_resources(group, counted)
