"""Kubernetes' own workloads. Their pods share the group that Volcano's controller would give them."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from tephra_events.fields import Fields
from tephra_events.manifests.annotations import GROUP, GROUP_MIN_MEMBER, network_limit, whole_number
from tephra_events.manifests.group_names import names_group
from tephra_events.manifests.owners import EXPANDED_DEPLOYMENT, TEMPLATE_HASH, gets_group
from tephra_events.manifests.selectors import equality_selector, label_selector
from tephra_events.manifests.typos import reject_typos
from tephra_events.manifests.volcano import to_pod_group
from tephra_events.manifests.workloads.base import (
    VOLCANO_JOB_LABEL,
    Replicas,
    Workload,
    count,
    has_condition,
    pod_template,
)
from tephra_events.manifests.workloads.volcano import VolcanoJob
from tephra_events.model import objects
from tephra_events.model.objects import AnyObject, Pod, PodGroup


class _SingleTemplateWorkload(Workload):
    def replicas(self) -> list[Replicas]:
        reject_typos(self.spec, ("replicas", "parallelism", "completions", "template", "suspend"))
        return [Replicas(pod_template(self.spec), self._wanted())]

    def expand(self, priorities: Mapping[str, int], group_name: str) -> list[AnyObject]:
        template, number = self.replicas()[0]
        grouped = not names_group(template) and gets_group(template.map("spec").text("schedulerName"))
        annotations = {GROUP: group_name} if grouped else {}
        pods = [
            self._pod(template, f"{self.pod_prefix}-{index}", self._labels(index), annotations)
            for index in self._indexes(number)
        ]
        return [self._group(template, pods[0], group_name), *pods] if grouped and pods else [*pods]

    def _wanted(self) -> int:
        return count(self.spec, "replicas", 1)

    def _indexes(self, number: int) -> range:
        return range(number)

    def _labels(self, index: int) -> dict[str, str]:
        return {}

    def _group(self, template: Fields, pod: Pod, name: str) -> PodGroup:
        own, of_pods = self.metadata.map("annotations"), template.map("metadata").map("annotations")
        minimum = 1 if (given := whole_number(own, GROUP_MIN_MEMBER)) is None else given
        metadata = {"name": name, "namespace": self.namespace, "annotations": {**own.raw, **of_pods.raw}}
        spec = {"minMember": minimum, "queue": pod.queue, "priorityClassName": pod.priority_class}
        group = to_pod_group(Fields({"metadata": metadata | {"labels": pod.labels}, "spec": spec}))
        group = replace(group, network=network_limit(of_pods))
        return self._with_min_resources(group, [(pod, Replicas(template, minimum))])


class ReplicaSet(_SingleTemplateWorkload):
    """A ReplicaSet, which expands to its replicas."""

    suffix, needs_template = "rs", False


class ReplicationController(_SingleTemplateWorkload):
    """A ReplicationController, which expands to its replicas."""

    suffix, needs_template = "rc", False


class Deployment(_SingleTemplateWorkload):
    """A Deployment, which also expands to a ReplicaSet, by whose selector its pods are spread."""

    suffix = EXPANDED_DEPLOYMENT

    def __init__(self, item: Fields, place: str) -> None:
        super().__init__(item, place)
        self.owner = f"ReplicaSet/{self.pod_prefix}"

    def expand(self, priorities: Mapping[str, int], group_name: str) -> list[AnyObject]:
        labels = self.spec.map("template").map("metadata").text_map("labels")
        selector = label_selector(self.spec, "selector") or equality_selector(labels)  # old API versions need none
        replica_set = objects.ReplicaSet(namespace=self.namespace, name=self.pod_prefix, selector=selector)
        return [replica_set, *super().expand(priorities, group_name)]

    def controls(self, pod: Pod) -> bool:
        return pod.owner in (self.owner, f"ReplicaSet/{self.name}-{pod.labels.get(TEMPLATE_HASH)}")


class StatefulSet(_SingleTemplateWorkload):
    """A StatefulSet, which expands to its replicas and their claims."""

    needs_template = False

    def __init__(self, item: Fields, place: str) -> None:
        super().__init__(item, place)
        self.group_name = f"{self.name}-sts"

    def replicas(self) -> list[Replicas]:
        """Claims count toward the size of what it expands to."""
        [(template, number)] = super().replicas()
        return [Replicas(template, number), *(Replicas(claim, number) for claim in self._claim_templates())]

    def expand(self, priorities: Mapping[str, int], group_name: str) -> list[AnyObject]:
        made: list[AnyObject] = []
        for found in super().expand(priorities, group_name):
            if isinstance(found, Pod):
                claims = [
                    self._claim(given.raw, given.path, f"{given.map('metadata').required_text('name')}-{found.name}")
                    for given in self._claim_templates()
                ]
                made += claims
                found = replace(found, claims=(*found.claims, *(claim.name for claim in claims)))
            made.append(found)
        return made

    def generated_claims(self, pod: Pod) -> Iterable[str]:
        return (name for name in pod.claims if name.endswith(f"-{pod.name}"))

    def _claim_templates(self) -> list[Fields]:
        return self.spec.maps("volumeClaimTemplates")

    def _indexes(self, number: int) -> range:
        start = self.spec.map("ordinals").integer("start", least=0)
        return range(start, start + number)

    def _labels(self, index: int) -> dict[str, str]:
        return {
            "statefulset.kubernetes.io/pod-name": f"{self.name}-{index}",
            "apps.kubernetes.io/pod-index": str(index),
        }


class Job(_SingleTemplateWorkload):
    """Kubernetes' Job, which expands to the pods that run at once."""

    suffix = "job"

    def controls(self, pod: Pod) -> bool:
        return super().controls(pod) and VOLCANO_JOB_LABEL not in pod.labels

    def alternative(self) -> Workload | None:
        is_certain = "/" in self.item.text("apiVersion") or self.spec.has("template")
        return None if is_certain else VolcanoJob(self.item, self.place)

    def _wanted(self) -> int:
        status = self.item.map("status")
        has_ended = has_condition(self.item, "Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")
        if self.spec.flag("suspend") or has_ended:
            return 0
        at_once, succeeded = count(self.spec, "parallelism", 1), status.integer("succeeded", least=0)
        if not self.spec.has("completions"):
            return 0 if succeeded else at_once
        return max(0, min(at_once, self.spec.integer("completions", least=0) - succeeded))

    def _labels(self, index: int) -> dict[str, str]:
        labels = {"job-name": self.name, "batch.kubernetes.io/job-name": self.name}
        if self.spec.text("completionMode") == "Indexed":
            labels["batch.kubernetes.io/job-completion-index"] = str(index)
        return labels
