"""Which pods are *essential*: those whose eviction restarts or ends their whole job.

A pod's own manifest may say so. The pods of a Volcano Job do not carry its policies, so `owners` joins them with it.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from tephra_events.fields import Fields
from tephra_events.manifests.annotations import ESSENTIAL, boolean

_EVICTION_EVENTS = frozenset(("PodEvicted", "*"))
_WHOLE_JOB_ACTIONS = ("RestartJob", "AbortJob", "TerminateJob", "CompleteJob")


@dataclass(frozen=True)
class JobPolicies:
    """What a Volcano Job's `policies` do on an eviction: whether they restart or end the whole job."""

    by_task: Mapping[str, bool]
    """For the tasks that have a policy of their own for an eviction."""
    otherwise: bool

    def is_essential(self, task: str) -> bool:
        return self.by_task.get(task, self.otherwise)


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
    spec = job.map("spec")
    own = {task_name(task, index): _stops_job(task) for index, task in enumerate(spec.maps("tasks"))}
    by_task = {task: stops for task, stops in own.items() if stops is not None}
    return JobPolicies(by_task, otherwise=bool(_stops_job(spec)))


def _stops_job(holder: Fields) -> bool | None:
    """Whether the first policy that matches an eviction acts on the whole job. None if no policy matches.

    A `timeout` only delays the action: a replacement that runs in time would call it off, but its room has been taken.
    """
    for policy in holder.maps("policies"):
        if _EVICTION_EVENTS.intersection((policy.text("event"), *policy.texts("events"))):
            return policy.text("action") in _WHOLE_JOB_ACTIONS
    return None
