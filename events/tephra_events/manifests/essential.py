"""Which pods are *essential*: those whose eviction restarts or ends their whole job.

A pod's own manifest may say so. The pods of a Volcano Job do not carry its policies, so they are joined with the Job.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from tephra_events.fields import Fields
from tephra_events.manifests.annotations import ESSENTIAL, boolean
from tephra_events.manifests.metadata import controller_of, name_and_namespace
from tephra_events.model.kinds import VOLCANO_JOB
from tephra_events.model.objects import Pod

_EVICTION_EVENTS = frozenset(("PodEvicted", "*"))
_WHOLE_JOB_ACTIONS = ("RestartJob", "AbortJob", "TerminateJob", "CompleteJob")


@dataclass(frozen=True)
class JobPolicies:
    """What a Volcano Job's `policies` do on an eviction: whether they restart or end the whole job."""

    key: str
    uid: str
    by_task: Mapping[str, bool]
    """For the tasks that have a policy of their own for an eviction."""
    otherwise: bool

    def is_essential(self, task: str) -> bool:
        return self.by_task.get(task, self.otherwise)


class JobReference(NamedTuple):
    """The Volcano Job whose policies decide whether a pod is essential."""

    key: str
    uid: str


def is_driver_or_head(labels: Mapping[str, str]) -> bool:
    """Whether these are the labels of a Spark driver or a Ray head."""
    return labels.get("spark-role") == "driver" or labels.get("ray.io/node-type") == "head"


def declared_essential(annotations: Fields, labels: Mapping[str, str]) -> bool | None:
    """What a pod's own metadata says, if anything. The annotation overrides the labels."""
    explicit = boolean(annotations, ESSENTIAL)
    return True if explicit is None and is_driver_or_head(labels) else explicit


def task_name(task: Fields, index: int) -> str:
    """The name of a Volcano Job's task, with the default that the webhook gives."""
    return task.text("name", f"default{index}")


def to_job_policies(job: Fields) -> JobPolicies:
    """The policies of a Volcano Job's manifest. Raises InputError."""
    metadata, spec = job.map("metadata"), job.map("spec")
    name, namespace = name_and_namespace(metadata)
    own = {task_name(task, index): _stops_job(task) for index, task in enumerate(spec.maps("tasks"))}
    by_task = {task: stops for task, stops in own.items() if stops is not None}
    return JobPolicies(f"{namespace}/{name}", metadata.text("uid"), by_task, otherwise=bool(_stops_job(spec)))


def deciding_job(pod: Pod, metadata: Fields) -> JobReference | None:
    """The Volcano Job that controls a pod, unless the pod's own metadata has settled whether it is essential."""
    kind, _, name = pod.owner.partition("/")
    if kind != VOLCANO_JOB.name or declared_essential(metadata.map("annotations"), pod.labels) is not None:
        return None
    controller = controller_of(metadata)
    group, slash, _ = controller.text("apiVersion").partition("/")
    is_volcanos = group == VOLCANO_JOB.group if slash else bool(pod.role)
    return JobReference(f"{pod.namespace}/{name}", controller.text("uid")) if is_volcanos else None


def under_policies(pod: Pod, job: JobReference, policies: JobPolicies | None) -> Pod:
    """The pod, as essential as its Job makes it. A later Job of the same name has no say."""
    is_another = policies is not None and bool(job.uid and policies.uid) and job.uid != policies.uid
    essential = policies is not None and not is_another and policies.is_essential(pod.role)
    return pod if essential == pod.essential else replace(pod, essential=essential)


def _stops_job(holder: Fields) -> bool | None:
    """Whether the first policy that matches an eviction acts on the whole job. None if no policy matches.

    A `timeout` only delays the action: a replacement that runs in time would call it off, but its room has been taken.
    """
    for policy in holder.maps("policies"):
        if _EVICTION_EVENTS.intersection((policy.text("event"), *policy.texts("events"))):
            return policy.text("action") in _WHOLE_JOB_ACTIONS
    return None
