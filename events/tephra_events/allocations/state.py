"""What is known of each pod and job while a history is read."""

from dataclasses import dataclass, field

from tephra_events.model.decisions import Bind, Evict
from tephra_events.model.objects import Pod


@dataclass(eq=False, slots=True)
class TrackedJob:
    """A job that has pods. Its minimum and queue are brought up to date once in each session."""

    key: str
    pods: dict["TrackedPod", None] = field(default_factory=dict)
    minimum: int = 1
    queue: str = ""
    """Empty while it has no group."""


@dataclass(eq=False, slots=True)
class TrackedPod:
    """A pod, with the decisions about it that are not yet settled. Another scheduler's pod has no job."""

    pod: Pod
    job: TrackedJob | None = None
    queue: str = ""
    """It outlasts the PodGroup for as long as the pod holds its requests."""
    bind: Bind | None = None
    eviction: Evict | None = None

    @property
    def node(self) -> str:
        """Where it holds its requests, if anywhere."""
        return "" if has_finished(self.pod) else self.pod.node or (self.bind.node if self.bind else "")


def has_finished(pod: Pod) -> bool:
    return pod.phase in ("Succeeded", "Failed")
