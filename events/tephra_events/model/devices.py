"""GPU cards that pods share, and the devices of any kind that a pod is given."""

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
    """One GPU in a node's inventory. Under gpushare its name is its index, and it has only memory and health."""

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
    """One container's part of one card or NUMA node, or one DRA device of a claim."""

    device: Name
    """A card's UUID or under gpushare its index, a DRA device's `driver/pool/name`, or a NUMA node's id."""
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
    """How many of a NUMA node's the kubelet is expected to pin."""
    revision: Count = 0
    """That of the Numatopology from which they were picked."""


Devices = tuple[Device, ...]


def of_kind(devices: Devices, *kinds: DeviceKind) -> Devices:
    return tuple([device for device in devices if device.kind in kinds]) if devices else ()


def cards_among(devices: Devices) -> Devices:
    return of_kind(devices, "vgpu", "gpushare")


class MigGeometry(Record, frozen=True, kw_only=True):
    """One way to cut a card into MIG instances."""

    group: str
    instances: Annotated[tuple[Count, ...], Meta(max_length=MOST_INSTANCES)] = ()
    """The MiB of each, by position."""


class MigModels(Record, frozen=True, kw_only=True):
    """The geometries of the cards whose type contains one of `models`."""

    models: tuple[str, ...] = ()
    geometries: tuple[MigGeometry, ...] = ()
