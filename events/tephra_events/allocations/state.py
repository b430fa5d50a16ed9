"""What is known of each pod and job while a history is read."""

from dataclasses import dataclass, field

from tephra_events.model.decisions import Bind, Evict
from tephra_events.model.devices import VGPU_CORES, VGPU_MEMORY, VGPU_NUMBER, VGPU_PERCENTAGE, Devices, of_kind
from tephra_events.model.objects import Pod
from tephra_events.model.record import Amounts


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
    """It outlasts the PodGroup for as long as the pod is on a node."""
    bind: Bind | None = None
    eviction: Evict | None = None
    claimed: Amounts = field(default_factory=dict)
    """The DRA devices that it is billed for, under `deviceclass/<class>`."""

    @property
    def node(self) -> str:
        """The node on which its requests are allocated, if any."""
        return "" if has_finished(self.pod) else self.pod.node or (self.bind.node if self.bind else "")

    @property
    def devices(self) -> Devices:
        return self.bind.devices if self.bind else self.pod.devices

    @property
    def used(self) -> Amounts:
        """Its requests and DRA devices. Requests for vGPUs are replaced by the sum over the GPUs that it was given."""
        requests = {**self.pod.requests, **self.claimed} if self.claimed else self.pod.requests
        devices = of_kind(self.devices, "vgpu")
        if not (devices and requests.keys() & {VGPU_NUMBER, VGPU_MEMORY, VGPU_PERCENTAGE}):
            return requests
        memory, cores = sum(one.memory for one in devices), sum(one.cores for one in devices)
        taken = {VGPU_NUMBER: len(devices), VGPU_MEMORY: memory, VGPU_CORES: cores, VGPU_PERCENTAGE: 0}
        return {name: amount for name, amount in {**requests, **taken}.items() if amount}


def has_finished(pod: Pod) -> bool:
    return pod.phase in ("Succeeded", "Failed")
