"""The record that an AllocationReader yields."""

from msgspec import Struct

from tephra_events.model.record import Amounts
from tephra_events.model.times import HOUR_US


class Allocation(Struct, frozen=True, kw_only=True, gc=False):
    """An interval within the period in which one pod had its requests allocated on a node.

    A pod has several if its job, queue, node or requests changed while it ran.
    """

    pod: str
    pod_uid: str
    job: str
    queue: str
    """Empty if the history does not say, because it never shows the pod's PodGroup."""
    node: str
    requests: Amounts
    """For vGPUs, the sum over the pod's GPUs. DRA devices count under `deviceclass/<class>`."""
    start_us: int
    end_us: int
    lost_us: int = 0
    """The unsaved work that evictions in this interval cost the pod. It may have been done before `start_us`."""
    ongoing: bool = False
    """Whether the pod's requests were still allocated when the period ended."""
    confirmed: bool = True
    """False if it rests on a Bind that could still be refused when the history ended."""

    @property
    def namespace(self) -> str:
        return self.pod.partition("/")[0]

    @property
    def hours(self) -> float:
        return (self.end_us - self.start_us) / HOUR_US
