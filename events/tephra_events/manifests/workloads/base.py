"""What all workloads have in common."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from msgspec.structs import replace

from tephra_events.fields import Fields
from tephra_events.manifests.cards import overridden_memory
from tephra_events.manifests.dra.pod_claims import with_implied_claims
from tephra_events.manifests.metadata import MAX_NAME_LENGTH, namespaced_identity
from tephra_events.manifests.pods import to_pod
from tephra_events.manifests.resources import pod_limits
from tephra_events.manifests.typos import check_metadata_typos, check_pod_typos
from tephra_events.manifests.volumes import to_claim
from tephra_events.model.objects import AnyObject, ConfigMap, PersistentVolumeClaim, Pod, PodGroup
from tephra_events.model.quantity import PODS
from tephra_events.model.record import MAX_INTEGER

MAX_REPLICAS = 200_000
VOLCANO_JOB_LABEL = "volcano.sh/job-name"
_Texts = Mapping[str, str]


class Replicas(NamedTuple):
    """A pod template, and how many pods are made from it."""

    template: Fields
    number: int


class Workload(ABC):
    """A manifest from which a controller would create pods.

    Its pods have fixed names where a controller's would be random, so that the same file names the same pods.
    """

    suffix: ClassVar[str] = ""
    """It keeps apart the objects of workloads that have the same name and different kinds."""
    needs_template: ClassVar[bool] = True
    """False if the manifest may be given only for its selector."""

    def __init__(self, item: Fields, place: str) -> None:
        self.item, self.metadata, self.spec = item, item.map("metadata"), item.map("spec")
        identity = namespaced_identity(self.metadata)
        check_metadata_typos(item)
        self.kind, self.namespace, self.name = item.text("kind"), identity["namespace"], identity["name"]
        self.place = f"{place}: {self.kind} {self.namespace}/{self.name}"
        self._created_us = identity["created_us"]
        self.pod_prefix = f"{self.name}-{self.suffix}" if self.suffix else self.name
        """The start of its pods' names."""
        self.group_name = self.pod_prefix
        self.owner = f"{self.kind}/{self.name}"
        """What its pods give as their controller."""
        self.label_value = self.name
        """What its pods have in a label, if its operator gives them one that names it."""
        self.device_configs: Sequence[ConfigMap] = ()
        """The ConfigMaps among the same manifests, which may rename the vGPU resources."""
        self.expanded = False
        self.objects: list[AnyObject] = []
        """What it was expanded to."""

    @property
    def has_template(self) -> bool:
        """Whether it is expanded even when it is to be deleted."""
        return self.spec.has("template") or self.spec.has("tasks")

    @abstractmethod
    def replicas(self) -> list[Replicas]:
        """The pods that its controller wants now. Raises InputError."""

    @abstractmethod
    def expand(self, priorities: Mapping[str, int], group_name: str) -> list[AnyObject]:
        """`priorities` are by PriorityClass. Raises InputError."""

    def controls(self, pod: Pod) -> bool:
        """Whether it controls a pod of its namespace."""
        return pod.owner == self.owner

    def generated(self, pod: Pod) -> bool:
        """Whether a pod that it controls has a name that an expansion gives, and so is not a real controller's."""
        return re.fullmatch(rf"{re.escape(self.pod_prefix)}-[0-9]+", pod.name) is not None

    def generated_group(self, pod: Pod) -> bool:
        """Whether an expansion has made the group of one of its pods."""
        return pod.group == self.group_name

    def stands_for(self, other: "Workload") -> bool:
        """Whether its controller has made that workload of its namespace, whose pods are then among its own."""
        return False

    def note(self) -> str:
        """What a user should know about its expansion, if anything."""
        return ""

    def alternative(self) -> "Workload | None":
        """The workload of another API group that a manifest with only a kind and metadata may mean."""
        return None

    def generated_claims(self, pod: Pod) -> Iterable[str]:
        return ()

    def _pod(self, template: Fields, name: str, labels: _Texts, annotations: _Texts, **spec: str) -> Pod:
        """A pod from the template, with these labels, annotations and fields added."""
        if len(name) > MAX_NAME_LENGTH or "/" in name:
            self.metadata.fail("name", f"gives a pod a name with a '/' or more than {MAX_NAME_LENGTH} characters")
        given = template.map("metadata")
        metadata = {
            "name": name,
            "namespace": self.namespace,
            "labels": {**given.map("labels").raw, **labels},
            "annotations": {**given.map("annotations").raw, **annotations},
        }
        pod = to_pod(Fields({"metadata": metadata, "spec": {**template.map("spec").raw, **spec}}, template.path))
        return replace(with_implied_claims(pod), owner=self.owner, created_us=self._created_us)

    def _claim(self, template: Mapping[str, Any], path: str, name: str) -> PersistentVolumeClaim:
        metadata = {**Fields(template, path).map("metadata").raw, "name": name, "namespace": self.namespace, "uid": ""}
        return to_claim(Fields({"metadata": metadata, "spec": template.get("spec")}, path))

    def _with_min_resources(self, group: PodGroup, members: Iterable[tuple[Pod, Replicas]]) -> PodGroup:
        """Gives the group the minResources of so many of each pod, under the names that quotas use too.

        GPU memory that a percentage overrides is never taken, but a ResourceQuota counts it as it is written.
        """
        overridden: Counter[str] = Counter()
        requests: Counter[str] = Counter()
        quota: Counter[str] = Counter()
        for pod, (template, number) in members:
            requests.update({name: amount * number for name, amount in {**pod.requests, PODS: 1}.items()})
            overridden.update({name: n * number for name, n in overridden_memory(pod, self.device_configs).items()})
            quota.update({f"limits.{name}": limit * number for name, limit in pod_limits(template.map("spec")).items()})
        quota.update({"count/pods" if name == PODS else f"requests.{name}": n for name, n in requests.items()})
        requests.subtract(overridden)
        return replace(group, created_us=self._created_us, min_resources=_capped(requests), min_quota=_capped(quota))


def count(holder: Fields, key: str, default: int, least: int = 0) -> int:
    """A number of replicas."""
    return holder.integer(key, default, least=least, most=MAX_REPLICAS)


def has_condition(item: Fields, *types: str) -> bool:
    conditions = item.map("status").maps("conditions")
    return any(one.text("type") in types and one.text("status").lower() == "true" for one in conditions)


def first_to_start(roles: Sequence[tuple[int, int]], minimum: int) -> list[int]:
    """How many of each role make up the job's minimum: the roles' own minimums if they fit in it, then by rank.

    Each role is given as its minimum and its replicas.
    """
    counts = [least for least, _ in roles]
    if sum(counts) > minimum:
        counts = [0] * len(roles)
    left = minimum - sum(counts)
    for index, (_, replicas) in enumerate(roles):
        more = min(left, replicas - counts[index])
        counts[index] += more
        left -= more
    return counts


def pod_template(holder: Fields, key: str = "template") -> Fields:
    template = holder.map(key)
    check_pod_typos(template)
    if not template.map("spec").maps("containers"):
        template.map("spec").fail("containers", "is required")
    return template


def _capped(amounts: Mapping[str, int]) -> dict[str, int]:
    return {name: min(amount, MAX_INTEGER) for name, amount in amounts.items() if amount}
