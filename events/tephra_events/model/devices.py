"""GPU cards that pods share: what a node has, what a container asks for, and what a pod is given."""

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

DeviceKind = Literal["vgpu", "gpushare"]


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
    """One container's part of one card."""

    device: Name
    """The card's UUID, or under gpushare its index."""
    kind: DeviceKind = "vgpu"
    container: str = ""
    position: Count = 0
    memory: Count = 0
    """What the container may use, with any percentage worked out. A MIG instance may be larger."""
    cores: Count = 0
    instance: str = ""
    """The MIG instance, as its geometry's group and its position in that: `group2-3`."""


Devices = tuple[Device, ...]


class MigGeometry(Record, frozen=True, kw_only=True):
    """One way to cut a card into MIG instances."""

    group: str
    instances: Annotated[tuple[Count, ...], Meta(max_length=MOST_INSTANCES)] = ()
    """The MiB of each, by position."""


class MigModels(Record, frozen=True, kw_only=True):
    """The geometries of the cards whose type contains one of `models`."""

    models: tuple[str, ...] = ()
    geometries: tuple[MigGeometry, ...] = ()
