"""Which pods are *essential*: those whose eviction restarts or ends their whole job.

A pod's own manifest may say so. The pods of a Volcano Job do not carry its policies, so `owners` joins them with it.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from tephra_events.fields import Fields
from tephra_events.manifests.annotations import ESSENTIAL, boolean

_EVICTION_EVENTS = frozenset(("PodEvicted", "*"))
_DEFAULT_MAX_RETRY = 3
_WHOLE_JOB_ACTIONS = ("RestartJob", "AbortJob", "TerminateJob", "CompleteJob")


@dataclass(frozen=True)
class JobPolicies:
    """The actions that a Volcano Job's `policies` take on an eviction."""

    by_task: Mapping[str, str]
    """The action of each task that has its own policy for an eviction."""
    otherwise: str
    on_last_retry: bool

    def is_essential(self, task: str) -> bool:
        return self.by_task.get(task, self.otherwise) in _WHOLE_JOB_ACTIONS

    def would_fail(self, task: str) -> bool:
        """Whether an eviction would fail the job.

        The restart of a pod, task or partition counts against `maxRetry` too.
        """
        return self.on_last_retry and self.by_task.get(task, self.otherwise).startswith("Restart")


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
    own = {task_name(task, index): _action(task) for index, task in enumerate(spec.maps("tasks"))}
    retries, most = job.map("status").integer("retryCount"), spec.integer("maxRetry") or _DEFAULT_MAX_RETRY
    by_task = {task: action for task, action in own.items() if action is not None}
    return JobPolicies(by_task, _action(spec) or "", on_last_retry=is_on_last_retry(retries, most))


def is_on_last_retry(retries: int, max_retry: int) -> bool:
    """Whether a job has restarted, and the next restart would fail it. A `maxRetry` of 1 asks to fail at the first."""
    return retries >= max(max_retry - 1, 1)


def _action(holder: Fields) -> str | None:
    """The action of the first policy that matches an eviction, if any does.

    A `timeout` only delays the action. A replacement that ran in time would cancel it, but its capacity has been taken.
    """
    for policy in holder.maps("policies"):
        if _EVICTION_EVENTS.intersection((policy.text("event"), *policy.texts("events"))):
            return policy.text("action")
    return None
