"""Shared GPUs, which field names call cards, and the devices of any kind that a pod is given."""

from typing import Annotated, Literal

from msgspec import Meta

from tephra_events.model.record import Amounts, Count, Name, Record

VGPU_NUMBER, VGPU_MEMORY, VGPU_CORES, VGPU_PERCENTAGE = (
    f"volcano.sh/vgpu-{name}" for name in ("number", "memory", "cores", "memory-percentage")
)
GPU_NUMBER, GPU_MEMORY = "volcano.sh/gpu-number", "volcano.sh/gpu-memory"
MOST_CARDS = 64
"""On one node."""
MOST_INSTANCES = 64
"""In one MIG geometry."""

DeviceKind = Literal["vgpu", "gpushare", "dra", "numa"]


class Card(Record, frozen=True, kw_only=True):
    """One shared GPU of a node. Under gpushare its name is its index, and it has only memory and health."""

    name: Name
    memory: Count
    shares: Count = 0
    type: str = ""
    healthy: bool = True
    mig: bool = False


Cards = Annotated[tuple[Card, ...], Meta(max_length=MOST_CARDS)]


class Container(Record, frozen=True, kw_only=True):
    """A container's limits on extended resources."""

    name: str = ""
    position: Count = 0
    """Its index in `spec.containers`."""
    limits: Amounts = {}


class Device(Record, frozen=True, kw_only=True, order=True):
    """One container's part of a shared GPU or of a NUMA node, or one DRA device of a ResourceClaim."""

    device: Name
    """A GPU's UUID (its index under gpushare), a DRA device's `driver/pool/name`, or a NUMA node's id."""
    kind: DeviceKind = "vgpu"
    container: str = ""
    position: Count = 0
    memory: Count = 0
    """What the container may use, with any percentage worked out. A MIG instance may be larger."""
    cores: Count = 0
    instance: str = ""
    """The MIG instance, as its geometry's group and its position in that: `group2-3`."""
    claim: str = ""
    """The name of the entry in the pod's `spec.resourceClaims`."""
    request: str = ""
    """The claim's request, or `request/sub-request`."""
    device_class: str = ""
    admin_access: bool = False
    cpus: Count = 0
    """How many of the NUMA node's CPUs the kubelet is expected to pin."""
    revision: Count = 0
    """The revision of the Numatopology from which the CPUs were picked."""


Devices = tuple[Device, ...]


def of_kind(devices: Devices, *kinds: DeviceKind) -> Devices:
    return tuple([device for device in devices if device.kind in kinds]) if devices else ()


def cards_among(devices: Devices) -> Devices:
    return of_kind(devices, "vgpu", "gpushare")


class MigGeometry(Record, frozen=True, kw_only=True):
    """One way to divide a GPU into MIG instances."""

    group: str
    instances: Annotated[tuple[Count, ...], Meta(max_length=MOST_INSTANCES)] = ()
    """The memory of each instance in MiB, by position."""


class MigModels(Record, frozen=True, kw_only=True):
    """The MIG geometries of the GPUs whose type contains one of `models`."""

    models: tuple[str, ...] = ()
    geometries: tuple[MigGeometry, ...] = ()
